"""A program as the joins see it: what lasts from one batch of goals to the next."""

from collections.abc import Iterator, Set
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nsprolog.ground.arithmetic import COMPARISONS, as_term, evaluate
from nsprolog.ground.grounder import Grounder
from nsprolog.ground.store import Predicate
from nsprolog.ground.theory import Theory
from nsprolog.ground.unify import fresh_copy, unify
from nsprolog.limits import Budget
from nsprolog.proofs.joins.indexes import Column, Groups, Numbering, block
from nsprolog.proofs.joins.labels import LabelCatalog
from nsprolog.proofs.joins.plans import (
    Builtin,
    Pattern,
    Plan,
    plans,
)
from nsprolog.proofs.joins.purity import Purity, Unsupported, is_fact
from nsprolog.proofs.joins.sharing import CallSharing
from nsprolog.proofs.joins.symbols import Memo, Symbols, memo_of
from nsprolog.syntax.terms import (
    Term,
    Var,
    is_fixed,
    make_list,
    parts_of,
    split_list,
    struct,
    substitute,
)

_MOST_KEPT = 3_000_000


class FactIndex(NamedTuple):
    """A predicate's facts by their bound arguments.

    A row has the other arguments, the number of its atom, and its label or `NO_LABEL`.
    """

    keys: Numbering
    rows: Groups


class Catalog:
    """The indexes, plans and memos of one version of a program.

    hidden: the predicates of which examples may hide facts.
    tables: those that hold for every batch, since they have no values and nothing is hidden.
    """

    def __init__(
        self,
        theory: Theory,
        hidden: Set[Predicate] = frozenset(),
        labels: type[LabelCatalog] = LabelCatalog,
    ) -> None:
        self.theory, self.purity = theory, Purity(theory, hidden)
        self.symbols = Symbols()
        self.labels = labels(self.symbols)
        self.tables: dict[tuple[Predicate, Pattern], Any] = {}
        self.sharing = CallSharing(self.purity, self.plans)
        self.budget = Budget(theory.limits)
        self._plans: dict[tuple[Predicate, Pattern], list[Plan]] = {}
        self._columns: dict[Predicate, tuple[Column, Numbering]] = {}
        self._facts: dict[tuple[Predicate, Pattern], FactIndex] = {}
        self._memos: dict[Builtin, Memo] = {}

    @property
    def is_full(self) -> bool:
        """Whether so much has been remembered, beside the facts, that it is time to start anew."""
        kept = sum(memo.solutions.count + memo.inputs.count for memo in self._memos.values())
        kept += sum(table.rows.count + table.calls.count for table in self.tables.values())
        facts = sum(columns.size for columns, _ in self._columns.values())
        return kept + len(self.symbols.terms) > _MOST_KEPT + 10 * facts

    def plans(self, predicate: Predicate, pattern: Pattern) -> list[Plan]:
        """The plans of a predicate's rules, other than its facts."""
        if (predicate, pattern) not in self._plans:
            rules = [rule for rule in predicate.living() if not is_fact(rule)]
            valued = self.purity.has_values(predicate)
            found = [
                x
                for rule in rules
                for x in plans(rule, pattern, self.purity, valued, self.labels.variables)
            ]
            self._plans[predicate, pattern] = found
        return self._plans[predicate, pattern]

    def facts(self, predicate: Predicate, pattern: Pattern) -> FactIndex:
        """The index of a predicate's facts for one pattern of call."""
        if (predicate, pattern) not in self._facts:
            columns, is_key = self._table(predicate)[0], np.array([*pattern, False, False])
            facts = FactIndex(Numbering(sum(pattern)), Groups(len(is_key) - sum(pattern)))
            facts.rows.add(facts.keys.add(columns[is_key]), columns[~is_key])
            self._facts[predicate, pattern] = facts
        return self._facts[predicate, pattern]

    def atoms(self, predicate: Predicate, args: Column) -> Column:
        """The number of the atom with each row of arguments, or -1 if it is no fact."""
        return self._table(predicate)[1].find(args)

    def has_repeats(self, predicate: Predicate) -> bool:
        """Whether a predicate states some fact twice."""
        columns, atoms = self._table(predicate)
        return atoms.count < columns.shape[1]

    def memo(self, step: Builtin) -> Memo:
        """The solutions of a builtin."""
        if step not in self._memos:
            solve = partial(self._solutions, step)
            self._memos[step] = memo_of(self.symbols, len(step.inputs), len(step.outputs), solve)
        return self._memos[step]

    def _table(self, predicate: Predicate) -> tuple[Column, Numbering]:
        if predicate not in self._columns:
            facts = list(filter(is_fact, predicate.living()))
            args = [self.symbols.of(column) for column in zip(*(fact.args for fact in facts))]
            args = args if facts else [np.empty(0, np.int32)] * predicate.key[1]
            labels = self.labels.of_facts(facts)
            atoms = Numbering(len(args))
            columns = block([*args, atoms.add(block(args, len(facts))), labels], len(facts))
            self._columns[predicate] = columns, atoms
        return self._columns[predicate]

    def _solutions(self, step: Builtin, *inputs: Term) -> Iterator[list[Term]]:
        given = dict(zip(step.inputs, inputs))
        whole = struct("-", (make_list(step.outputs), step.goal))
        goal: Any
        outputs, goal = parts_of(fresh_copy(substitute(whole, lambda v: given.get(v, v))))
        name, found = goal.name, [outputs]
        if name in COMPARISONS:
            found *= COMPARISONS[name](*map(evaluate, goal.args))
        elif name == "is":
            found = [make_list([as_term(evaluate(goal.args[1]))])]
        elif name == "=":
            found = [substitute(outputs)] if unify(goal.args[0], goal.args[1], []) else []
        else:
            listing = struct("findall", (outputs, goal, Var()))
            (answer,) = Grounder(self.theory, self.budget).answers(listing)
            found = split_list(answer.term.args[2])[0]  # type: ignore[union-attr]
        for solution in found:
            if not is_fixed(solution):
                raise Unsupported
            yield split_list(solution)[0]
