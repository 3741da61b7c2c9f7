"""The way into the joins: from any goals to the graphs of their proofs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nsprolog.ground.examples import ExampleDirectives, predicate_of
from nsprolog.ground.faults import name_and_arity
from nsprolog.ground.formula import Choice
from nsprolog.ground.store import Predicate
from nsprolog.ground.theory import Theory
from nsprolog.limits import Budget
from nsprolog.proofs.joins.batch import Joined, join, pattern_of, unproved
from nsprolog.proofs.joins.catalog import Catalog
from nsprolog.proofs.joins.engine import TooLarge
from nsprolog.proofs.joins.indexes import Column
from nsprolog.proofs.joins.labels import LabelCatalog
from nsprolog.proofs.joins.purity import Unsupported
from nsprolog.syntax.terms import Term


class Joiner:
    """The joins of one version of a program.

    A graph has one label for each of its choices, unless `outcome_count` says how many.

    >>> from nsprolog import Program
    >>> theory = Program.from_string("0.5::e(a,b). 0.5::e(b,c). p(X,Z) :- e(X,Y), e(Y,Z).").theory
    >>> goals = [theory.term("p(a,Z)"), theory.term("p(b,Z)")]
    >>> [part.graph for part in Joiner(theory).ground(goals, Budget())]
    [<ProofGraph: 1 choices, 1 atoms, 1 rules, 1 roots>]
    """

    def __init__(
        self,
        theory: Theory,
        outcome_count: Callable[[Choice], int] | None = None,
        labels: type[LabelCatalog] = LabelCatalog,
    ) -> None:
        self._theory, self._outcome_count, self._labels = theory, outcome_count, labels
        self._decoders = ExampleDirectives(theory).decoders
        self._hidden: set[Predicate] = set()
        self._refused: set[Any] = set()
        self._renew()

    def fact_count(self, query: Term) -> int | None:
        """The number of facts on which a goal may draw, or `None` if it cannot be joined."""
        purity = self.catalog.purity
        try:
            if kind_of(query) in self._refused or purity.has_evidence:
                return None
            return purity.fact_count(purity.predicate(query, self._theory.user))
        except Unsupported:
            return None

    def ground(
        self,
        queries: Sequence[Term],
        budget: Budget,
        each: bool = True,
        hidden: Sequence[Sequence[Term]] | None = None,
    ) -> list[Joined] | None:
        """The answers of some goals, as from `join`; or `None` if the joins cannot take them.

        There is a part for each `kind_of` goal, and several if its goals are too many at once.
        `hidden` has the facts that each goal does not see.
        """
        hidden = hidden or [()] * len(queries)
        tables = {predicate_of(self._theory, fact) for facts in hidden for fact in facts}
        if self.catalog.is_full or not tables <= self._hidden:
            self._hidden = self._hidden | tables
            self._renew()
        kinds: dict[Any, list[int]] = {}
        parts: list[Joined] = []
        kind, self.catalog.budget = None, budget
        try:
            for place, query in enumerate(queries):
                kinds.setdefault(kind_of(query), []).append(place)
            for kind, places in kinds.items():
                size, decoder = len(places), self._decoders.get(kind[0])
                while chunk := places[:size]:
                    goals, unseen = ([row[at] for at in chunk] for row in (queries, hidden))
                    try:
                        with budget.stage("grounding"):
                            part = join(self.catalog, goals, unseen, each, decoder)  # type: ignore[arg-type]
                    except TooLarge:
                        self.catalog.tables.clear()
                        if not (size := len(chunk) // 2):
                            return None
                    else:
                        parts.append(part._replace(goals=np.array(chunk, np.int32)[part.goals]))
                        del places[:size]
        except BaseException as fault:
            self._renew()
            if not isinstance(fault, Unsupported):
                raise
            self._refused.add(kind)
            return None
        return parts

    def unproved(self, query: Term, arguments: Column) -> Joined:
        """Answers like `query`, with these symbols as arguments, that have no proof."""
        key = name_and_arity(query)
        return unproved(self.catalog, key[0], arguments, self._decoders.get(key))

    def _renew(self) -> None:
        self.catalog = Catalog(self._theory, self._hidden, self._labels)
        self.catalog.labels.outcome_count = self._outcome_count


def kind_of(query: Term) -> Any:
    """A goal's predicate, and which of its arguments are bound."""
    return name_and_arity(query), pattern_of(query)
