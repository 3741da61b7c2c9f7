"""Compiled goal shapes, and the examples that fill them in."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from nsprolog.circuit import ONE, ZERO
from nsprolog.errors import Position
from nsprolog.inference.questions import Compiled
from nsprolog.model.goals import Shape
from nsprolog.model.sharing.slots import fill, fill_each, tensor_slot
from nsprolog.model.tensor_terms import Constant, Embedding, Fill, Lookup, Slot
from nsprolog.model.translation import Translator
from nsprolog.syntax.terms import Term


class Origin(NamedTuple):
    """What a template was compiled for.

    program: the program's text, and the version of its clauses.
    setting: all else that has a say in its circuit and graph; or `None` if a subquery has put
        learned weights into it, so that it holds only while they stay as they are.
    """

    program: tuple[str, int]
    setting: str | None


class Template:
    """A circuit, with the graph that computes its labels from an example's constants and tensors.

    `nodes` holds the graph's node for each choice of the circuit. `contests` has those of the
    shapes that this template answers, once they have been needed.
    """

    def __init__(self, compiled: Compiled, translator: Translator, origin: Origin) -> None:
        self.circuit, self.answers, self.origin = compiled.circuit, compiled.answers, origin
        self.graph, self.nodes = translator.graph(compiled.choices)
        self.outcome_counts = compiled.circuit.outcome_counts
        self.contests: dict[Shape, list[Contest]] = {}
        self._lookups = [
            (operation, reads)
            for node, (_, reads, _) in enumerate(self.graph.nodes)
            if isinstance(operation := self.graph.operation(node), Lookup | Embedding)
        ]

    def lookups(self, values: Sequence[Any]) -> Iterator[tuple[str | None, tuple[Term, ...]]]:
        """Each source and index that an example reads. An embedding has `None` as its source."""
        for operation, reads in self._lookups:
            index = tuple([self._term(read, values) for read in reads])
            if not any(part is None or isinstance(part, Tensor) for part in index):
                yield operation.source if isinstance(operation, Lookup) else None, index

    def _term(self, node: int, values: Sequence[Any]) -> Any:
        operation, detail = self.graph.operation(node), self.graph.nodes[node][2]
        if type(operation) is Slot:
            return values[detail]
        if type(operation) is Fill and not any(
            isinstance(values[n], Tensor) for n in operation.slots
        ):
            return fill(operation.term, values.__getitem__)
        return detail if type(operation) is Constant else None


class Contest(NamedTuple):
    """Roots of a template that split the worlds between them, and those in which a goal holds.

    `own` are places in `roots`. `has_rivals` says that the others are other values of the goal's
    result, and not just its negation. A lone root that `is_probability` is not normalised.
    """

    template: Template
    roots: tuple[int, ...]
    own: tuple[int, ...]
    has_rivals: bool
    is_probability: bool = False


class Prepared(NamedTuple):
    """A goal that is ready to evaluate: its template, its roots there, and what fills the slots."""

    template: Template
    roots: Sequence[int]
    values: tuple[Any, ...]
    shape: Shape
    position: Position | None = None

    @property
    def answers(self) -> list[Term]:
        """The answer at each of its roots."""
        constants = [
            tensor_slot(number) if isinstance(value, Tensor) else value
            for number, value in enumerate(self.values)
        ]
        return fill_each(
            [self.template.answers[root] for root in self.roots], constants.__getitem__
        )

    @property
    def possible(self) -> bool:
        """Whether the goal holds in some world that fits the evidence."""
        return any(self.template.circuit.roots[root] != ZERO for root in self.roots)

    @property
    def certain(self) -> bool:
        """Whether the goal holds in every world."""
        return any(self.template.circuit.roots[root] == ONE for root in self.roots)
