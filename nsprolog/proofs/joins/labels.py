"""The distinct labels that joins have met. Atoms whose weights are equal share one."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from nsprolog.circuit import FIRST_LABEL
from nsprolog.ground.clauses import Clause
from nsprolog.ground.formula import Choice
from nsprolog.ground.store import Rule
from nsprolog.ground.weights import ground_weight
from nsprolog.proofs.joins.indexes import Column
from nsprolog.proofs.joins.plans import weight_variables
from nsprolog.proofs.joins.purity import Unsupported
from nsprolog.proofs.joins.symbols import Memo, Symbols
from nsprolog.syntax.terms import Term, Var, substitute

NO_LABEL = -1


class LabelCatalog:
    """`choices` has, for each label, a choice with its weights and the head that it is for.

    A graph has one label for each, unless `outcome_count` says how many its choice has.
    """

    def __init__(self, symbols: Symbols) -> None:
        self.choices: list[tuple[Choice, int]] = []
        self.outcome_count: Callable[[Choice], int] | None = None
        self._symbols = symbols
        self._memos: dict[tuple[Clause, int], Memo] = {}

    def of(self, clause: Clause, head: int, values: Column) -> Column:
        """The labels for some values [variables, n] of the variables in a clause's weights."""
        if (clause, head) not in self._memos:
            self._memos[clause, head] = Memo(len(values), 1, partial(self._new, clause, head))
        return self._memos[clause, head].single(values)

    def variables(self, clause: Clause) -> list[Var]:
        """Those whose values tell a clause's labels apart."""
        return weight_variables(clause)

    def of_facts(self, facts: Sequence[Rule]) -> Column:
        """The label of each ground fact, or `NO_LABEL`."""
        labels = np.full(len(facts), NO_LABEL, np.int32)
        shared: dict[Any, int] = {}
        for number, fact in enumerate(facts):
            if weights := fact.weights:
                is_number = isinstance(weights[0], float)
                if not is_number and weight_variables(fact.clause):
                    raise Unsupported
                key = (weights, fact.head) if is_number and len(weights) == 1 else fact
                if key not in shared:
                    shared[key] = self.add(fact.clause, fact.head, weights)
                labels[number] = shared[key]
        return labels

    def add(self, clause: Clause, head: int, weights: Sequence[Term]) -> int:
        """A new label, for a head of a clause whose weights are these."""
        parsed = tuple(map(ground_weight, weights))
        self.choices.append((Choice(clause.heads, parsed, clause.position, clause.number), head))
        return len(self.choices) - 1

    def layout(self, labels: Column) -> tuple[list[int], Any]:
        """The outcome counts of a graph with these labels, and the node of each label there."""
        if self.outcome_count is None:
            return [1] * len(labels), FIRST_LABEL + np.arange(len(labels))
        pairs = [self.choices[number] for number in labels.tolist()]
        counts = [self.outcome_count(choice) for choice, _ in pairs]
        heads = np.array([head - count for (_, head), count in zip(pairs, counts)], int)
        return counts, FIRST_LABEL + np.cumsum(counts, dtype=int) + heads

    def _new(self, clause: Clause, head: int, values: Column) -> tuple[Column, list[Column]]:
        names, labels = weight_variables(clause), []
        for row in self._symbols.rows(values):
            given = dict(zip(names, row))
            weights = [substitute(w, lambda v: given.get(v, v)) for w in clause.weights]  # noqa: B023
            labels.append(self.add(clause, head, weights))
        return np.arange(len(labels), dtype=np.int32), [np.array(labels, np.int32)]
