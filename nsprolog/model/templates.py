"""Compiled goal shapes, and the examples that fill them in."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from nsprolog.circuit import ZERO, Circuit
from nsprolog.errors import Position
from nsprolog.ground.formula import Choice
from nsprolog.model.graph import SLOT
from nsprolog.model.sharing.slots import fill
from nsprolog.model.translation import TERM, Translator
from nsprolog.syntax.terms import Term


class Ground(NamedTuple):
    """A circuit with its choices, in order, and the answer at each of its roots."""

    circuit: Circuit
    choices: list[Choice]
    answers: list[Term]


class Template:
    """A circuit, with the graph that computes its labels from an example's constants and tensors.

    `nodes` holds the graph's node for each choice of the circuit.
    """

    def __init__(self, ground: Ground, translator: Translator) -> None:
        self.circuit = ground.circuit
        self.answers = ground.answers
        self.graph, self.nodes = translator.graph(ground.choices)
        self.is_labelled = any(map(translator.is_labelled, ground.choices))
        self.outcome_counts = ground.circuit.outcome_counts
        self._lookups = [
            (operation, reads)
            for operation, reads, _ in self.graph.nodes
            if operation[0] in ("source", "embed")
        ]

    def lookups(self, values: Sequence[Any]) -> Iterator[tuple[str | None, tuple[Term, ...]]]:
        """Each source and index that an example reads. An embedding has `None` as its source."""
        for operation, reads in self._lookups:
            index = tuple([self._term(read, values) for read in reads])
            if not any(part is None or isinstance(part, Tensor) for part in index):
                yield operation[1] if operation[0] == "source" else None, index

    def _term(self, node: int, values: Sequence[Any]) -> Any:
        operation, _, detail = self.graph.nodes[node]
        if operation == SLOT:
            return values[detail]
        if operation[0] == "fill" and not any(isinstance(values[n], Tensor) for n in operation[2]):
            return fill(operation[1], values.__getitem__)
        return detail if operation == TERM else None


class Prepared(NamedTuple):
    """A goal that is ready to evaluate: its template, its roots there, and what fills the slots."""

    template: Template
    roots: range
    values: tuple[Any, ...]
    position: Position | None = None

    @property
    def possible(self) -> bool:
        """Whether the goal holds in some world that fits the evidence."""
        return any(self.template.circuit.roots[root] != ZERO for root in self.roots)
