"""Which goals the joins can take, and what they must know about a predicate before they run it."""

from collections.abc import Iterator, Set
from typing import NamedTuple

from nsprolog.ground.arithmetic import COMPARISONS
from nsprolog.ground.clauses import Rule
from nsprolog.ground.code import IN_PLACE
from nsprolog.ground.columns import RowRule
from nsprolog.ground.store import Module, Predicate
from nsprolog.ground.theory import Theory
from nsprolog.syntax.terms import Struct, Term, arguments, is_fixed, operands

# Builtins and library predicates that have no effect and call no goal.
_PURE = {
    *COMPARISONS,
    *"""true fail false = is == \\== \\= @< @=< @> @>= =.. compare arg functor atom atomic number
    integer float compound is_list between succ plus numlist atom_concat atom_length atom_chars
    atom_number length member memberchk append nth0 nth1 last reverse select sum_list max_list
    min_list msort sort embed add mul dot rbf sigmoid max mean stack cat list_to_tensor one_hot
    tensor_index""".split(),
}
_CONNECTIVES = {(",", 2), (";", 2), ("->", 2), ("\\+", 1)}
_DEEPEST = 100


class Unsupported(Exception):
    """The joins cannot ground this, so the tabled grounder must."""


def counted(goal: Term) -> tuple[Term, ...]:
    """The goal within a negation, or the goal and the result of a count; otherwise nothing."""
    count = arguments(goal, "aggregate_all", 3)
    if count[:1] == ("count",):
        return count[1:]
    return arguments(goal, "\\+", 1) or arguments(goal, "not", 1)


class _Traits(NamedTuple):
    calls: frozenset[Predicate]
    counts: frozenset[Predicate]
    has_weights: bool
    rule_count: int
    fact_count: int


class Purity:
    """The call graph of a program, as far as it is asked about.

    `hidden` are the predicates of which an example may hide facts.
    """

    def __init__(self, theory: Theory, hidden: Set[Predicate] = frozenset()) -> None:
        self.theory, self.hidden = theory, hidden
        self._traits: dict[Predicate, _Traits] = {}
        self._reached: dict[Predicate, set[Predicate]] = {}
        self._has_values: dict[Predicate, bool] = {}

    def is_builtin(self, goal: Term, module: Module) -> bool:
        """Whether a goal is made of pure builtins alone."""
        name, args = (goal.name, goal.args) if type(goal) is Struct else (goal, ())
        if (name, len(args)) in _CONNECTIVES:
            parts = operands(goal, name) if len(args) == 2 else args  # type: ignore[arg-type]
            return all(self.is_builtin(part, module) for part in parts)
        if name not in _PURE:
            return False
        if (name, len(args)) in IN_PLACE:  # looking for these would read every library
            return True
        meaning = self.theory.resolve((name, len(args)), module)  # type: ignore[arg-type]
        if isinstance(meaning, Predicate):
            return meaning.module.is_library
        return module.find((name, len(args))) is None  # type: ignore[arg-type]

    def predicate(self, goal: Term, module: Module) -> Predicate:
        """The predicate of the program that a goal calls."""
        name, args = (goal.name, goal.args) if type(goal) is Struct else (goal, ())
        meaning = type(name) is str and self.theory.resolve((name, len(args)), module)
        if not isinstance(meaning, Predicate) or meaning.module.is_library or name == ":":
            raise Unsupported
        return meaning

    def reached(self, predicate: Predicate) -> set[Predicate]:
        """The predicates that one calls, however indirectly."""
        if predicate not in self._reached:
            found, frontier = set[Predicate](), {predicate}
            for _ in range(_DEEPEST):
                frontier = set().union(*(self._of(each).calls for each in frontier)) - found
                found |= frontier
            if frontier:
                raise Unsupported
            self._reached[predicate] = found
        return self._reached[predicate]

    def component(self, predicate: Predicate) -> set[Predicate]:
        """The predicates that share a recursion with one; none if it is not recursive."""
        return {other for other in self.reached(predicate) if predicate in self.reached(other)}

    def has_values(self, predicate: Predicate) -> bool:
        """Whether its answers need nodes. Those of any other are listed once for each proof."""
        if predicate not in self._has_values:
            below = self.reached(predicate) | {predicate}
            for caller in below:
                for goal in self._of(caller).counts:
                    if self.is_weighted(goal) or caller in self.reached(goal):
                        raise Unsupported
            self._has_values[predicate] = self.is_weighted(predicate) or self.recurses(predicate)
        return self._has_values[predicate]

    def merges_proofs(self, predicate: Predicate) -> bool:
        """Whether a count of its answers might not be the tabled grounder's."""
        below = self.reached(predicate) | {predicate}
        return self.has_values(predicate) or any(each.declared_tabled for each in below)

    @property
    def has_evidence(self) -> bool:
        """Whether the program may observe anything, which the tabled grounder must refuse."""
        modules = self.theory.modules.values()
        return any(("evidence", n) in module.predicates for module in modules for n in (1, 2))

    def is_hidden(self, predicate: Predicate) -> bool:
        """Whether its answers depend on what an example hides."""
        return not self.hidden.isdisjoint(self.reached(predicate) | {predicate})

    def is_table(self, predicate: Predicate) -> bool:
        """Whether it has nothing but ground facts."""
        return not self._of(predicate).rule_count

    def fact_count(self, predicate: Predicate) -> int:
        """The number of ground facts on which it may draw."""
        return sum(self._of(each).fact_count for each in self.reached(predicate) | {predicate})

    def rule_count(self) -> int:
        """The number of other clauses in the predicates that have been asked about."""
        return sum(traits.rule_count for traits in self._traits.values())

    def recurses(self, predicate: Predicate) -> bool:
        """Whether it, or anything that it calls, is recursive."""
        return any(map(self.component, self.reached(predicate) | {predicate}))

    def is_weighted(self, predicate: Predicate) -> bool:
        """Whether it, or anything that it calls, has a clause with a weight."""
        return any(self._of(each).has_weights for each in self.reached(predicate) | {predicate})

    def _of(self, predicate: Predicate) -> _Traits:
        if predicate not in self._traits:
            rules = predicate.living()
            others = [rule for rule in rules if not is_fact(rule)]
            goals = {
                (x, rule.module): None for rule in others for x in operands(rule.clause.body, ",")
            }
            calls = [x for goal, module in goals for x in self._calls(goal, module, False)]
            self._traits[predicate] = _Traits(
                frozenset(called for called, _ in calls),
                frozenset(called for called, is_counted in calls if is_counted),
                any(rule.weights for rule in rules),
                len(others),
                len(rules) - len(others),
            )
        return self._traits[predicate]

    def _calls(
        self, body: Term, module: Module, is_counted: bool
    ) -> Iterator[tuple[Predicate, bool]]:
        for goal in operands(body, ","):
            if self.is_builtin(goal, module):
                continue
            if arguments(goal, ";", 2):
                for branch in operands(goal, ";"):
                    yield from self._calls(branch, module, is_counted)
            elif inner := counted(goal):
                yield from self._calls(inner[0], module, True)
            else:
                yield self.predicate(goal, module), is_counted


def is_fact(rule: Rule) -> bool:
    """Whether a rule is a row of a table."""
    return type(rule) is RowRule or (rule.clause.body == "true" and all(map(is_fixed, rule.args)))
