"""Under worlds, the joins take over a goal whose search tries far more than it keeps."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from nsprolog.circuit import FIRST_LABEL, ONE, ZERO
from nsprolog.ground.choices import instance_variables
from nsprolog.ground.clauses import Clause
from nsprolog.ground.formula import FALSE, TRUE, Body
from nsprolog.ground.grounder import Answer, Grounder
from nsprolog.ground.store import Rule
from nsprolog.ground.unify import Terms
from nsprolog.proofs.joins.indexes import Column
from nsprolog.proofs.joins.joiner import Joiner
from nsprolog.proofs.joins.labels import NO_LABEL, LabelCatalog
from nsprolog.proofs.joins.purity import Unsupported
from nsprolog.proofs.joins.symbols import Symbols
from nsprolog.syntax.terms import Real, Term, Var, in_standard_order


class _Outcomes(LabelCatalog):
    """A label for each head of each ground instance, since no two choices are one under worlds."""

    def __init__(self, symbols: Symbols) -> None:
        super().__init__(symbols)
        self.instances: list[Rule | tuple[Clause, Terms, int]] = []

    def variables(self, clause: Clause) -> list[Var]:
        super().variables(clause)  # it refuses a neural disjunction
        return instance_variables(clause)

    def of_facts(self, facts: Sequence[Rule]) -> Column:
        if any(
            self.variables(x.clause) for x in facts if [*map(type, x.weights)] not in ([], [Real])
        ):
            raise Unsupported
        first = len(self.instances)
        self.instances += facts
        labels = [at if fact.weights else NO_LABEL for at, fact in enumerate(facts, first)]
        return np.array(labels, np.int32)

    def _new(self, clause: Clause, head: int, values: Column) -> tuple[Column, list[Column]]:
        first, places = len(self.instances), np.arange(values.shape[1], dtype=np.int32)
        self.instances += [(clause, row, head) for row in self._symbols.rows(values)]
        return places, [places + first]

    def literal(self, grounder: Grounder, label: int) -> int:
        """A label's node in the grounder's formula."""
        if isinstance(found := self.instances[label], tuple):
            return grounder.choice(*found[:2]) + found[2]
        return grounder.choice(found.clause, ()) + found.head


def joined_answers(grounder: Grounder, goal: Term) -> list[Answer] | None:
    """The instances of a goal that have a proof, or `None` if the joins cannot take it."""
    if (parts := Joiner(grounder.theory, labels=_Outcomes).ground([goal], grounder.budget)) is None:
        return None
    (part,), formula = parts, grounder.formula
    outcomes, labels, first = part.catalog.labels, part.labels.tolist(), len(formula.nodes)
    assert isinstance(outcomes, _Outcomes)
    first_atom = FIRST_LABEL + len(labels)
    atoms: list[list[Body]] = [[] for _ in range(first_atom, part.graph.node_count)]
    formula.nodes += atoms

    @cache
    def literal(node: int) -> int:
        if node >= first_atom:
            return node - first_atom + first
        constant = {ZERO: FALSE, ONE: TRUE}.get(node)
        return constant or outcomes.literal(grounder, labels[node - FIRST_LABEL])

    for heads, factors, _ in (rules for stratum in part.graph.strata for rules in stratum.rules):
        bodies = zip(*(map(literal, column.tolist()) for column in factors))
        for head, body in zip(heads.tolist(), bodies):
            atoms[head - first_atom].append(() if body == (TRUE,) else tuple(dict.fromkeys(body)))
    answers = map(Answer, part.terms(), map(literal, part.graph.roots.tolist()))
    return in_standard_order(answers, lambda answer: answer.term)
