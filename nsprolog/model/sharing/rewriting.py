"""Rewriting the predicates that pass on a target, so that they return the test still to be made.

Their tables then serve every target, and a goal only runs each distinct test:

    value([], X, Y) :- abs(X - Y) < 0.001.

    '$late value'([], X, '$test 0'(V)) :- V is X.
    '$ask'(Xs, A, Y) :- '$found 0'(Xs, A, V), abs(V - Y) < 0.001.
    '$found 0'(Xs, A, V) :- '$late value'(Xs, A, Test), Test = '$test 0'(V).
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from itertools import chain, takewhile
from typing import Any, NamedTuple

from nsprolog.ground.arithmetic import COMPARISONS
from nsprolog.ground.clauses import Clause, Rule
from nsprolog.ground.formula import TRUE
from nsprolog.ground.grounder import Grounder
from nsprolog.ground.store import Key, Predicate
from nsprolog.ground.theory import Theory
from nsprolog.model.sharing.results import ResultArguments
from nsprolog.syntax.terms import (
    Struct,
    Term,
    Var,
    make_list,
    make_term,
    operands,
    struct,
    subterms,
    variables,
)


class Unsuited(Exception):
    """The target steers a search that is uncertain."""


class _Parts(NamedTuple):
    """A rule's arguments, its goals before any that mentions the target, and the rest.

    Those are tests, or else one call that has the target `passed_at` some place.
    """

    args: tuple[Term, ...]
    before: list[Term]
    rest: list[Any]
    passed_at: int | None = None


class Rewriting:
    """The predicates that answer goals of one predicate, whose argument `place` is the target."""

    def __init__(self, theory: Theory, results: ResultArguments, key: Key, place: int) -> None:
        self._theory, self._results = theory, results
        self._predicates: dict[Key, Predicate] = {}
        self._late: dict[tuple[Key, int], str] = {}
        self._name = f"$ask {key[0]} {place}"
        self._args = args = tuple(Var() for _ in range(key[1]))
        self._others = args[:place] + args[place + 1 :]
        self._target, self._test = args[place], Var()
        self._pending: list[tuple[Key, int]] = []
        self._search = self._late_call(struct(key[0], args), place, self._test)
        while self._pending:
            self._rewrite(*self._pending.pop())

    def goal(self, query: Struct) -> Term:
        """The goal that holds just where `query` does."""
        return struct(self._name, query.args)

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Add the predicates to the program for a while."""
        theory = self._theory
        theory.user.predicates.update(self._predicates)
        theory.generation += 1
        try:
            yield
        finally:
            for key in self._predicates:
                del theory.user.predicates[key]
            theory.generation += 1

    def keeps_scopes(self, grounder: Grounder, literal: int) -> bool:
        """Whether a goal mentions the same choices as its query, since no rule is irrelevant."""
        formula = grounder.formula
        for node, *cycle in formula.components([literal]):
            bodies = formula.nodes[node]
            if cycle or (type(bodies) is list and min(chain(*bodies), default=TRUE) < 0):
                return False
        late = (self._predicates[name, key[1]] for (key, _), name in self._late.items())
        tables = chain.from_iterable(map(grounder.tables_of, late))
        return all(len({answer[1] == TRUE for answer in table}) < 2 for table in tables)

    def _late_call(self, goal: Struct, place: int, test: Term) -> Term:
        key = goal.name, len(goal.args)
        if (key, place) not in self._late:
            name = self._late[key, place] = f"$late {goal.name} {place}"
            self._predicates[name, key[1]] = Predicate((name, key[1]), self._theory.user)
            self._pending.append((key, place))
        return struct(self._late[key, place], _with(goal.args, place, test))

    def _rewrite(self, key: Key, place: int) -> None:
        rules = self._theory.user.predicates[key].living()
        try:
            parts = [self._split(rule, place) for rule in rules]
        except Unsuited:  # then the call as a whole is the test, or else gives a result for one
            args: tuple[Term, ...] = tuple(Var() for _ in range(key[1]))
            if self._results.is_result(key, place):
                free = struct(key[0], _with(args, place, result := Var()))
                parts = [_Parts(args, [free], [struct("=", (args[place], result))])]
            else:
                parts = [_Parts(args, [], self._certain([struct(key[0], args)]))]
        for args, before, rest, passed_at in parts:
            if passed_at is None:
                known = variables(make_list([*_with(args, place, 0), *before]))
                test, after = self._returned(known, args[place], rest)
            else:
                after = [self._late_call(rest[0], passed_at, test := Var())]
            self._add(self._late_call(struct(key[0], args), place, test), before + after)

    def _split(self, rule: Rule, place: int) -> _Parts:
        args, clause, target = rule.args, rule.clause, rule.args[place]
        goals = [goal for goal in operands(clause.body, ",") if goal != "true"]
        is_matched = type(target) is not Var or _uses(target, args) > 1
        if clause.weights or (is_matched and goals):
            raise Unsuited
        if is_matched:
            return _Parts(_with(args, place, new := Var()), [], [struct("=", (new, target))])
        before = list(takewhile(lambda goal: not _uses(target, [goal]), goals))
        rest = goals[len(before) :]
        passed_at = self._passed_at(rest[0], target) if len(rest) == 1 else None
        return _Parts(args, before, self._certain(rest) if passed_at is None else rest, passed_at)

    def _passed_at(self, goal: Term, target: Term) -> int | None:
        """Where a call of one of the program's predicates takes the target, if only there."""
        if type(goal) is not Struct or target not in goal.args or _uses(target, goal.args) > 1:
            return None
        predicate = self._theory.user.predicates.get((goal.name, len(goal.args)))
        return goal.args.index(target) if isinstance(predicate, Predicate) else None

    def _certain(self, tests: list[Term]) -> list[Term]:
        names = set(names_in(tests))
        if "!" in names or not names.isdisjoint(self._theory.uncertain_names()):
            raise Unsuited
        return tests

    def _returned(
        self, known: list[Var], target: Term, tests: list[Term]
    ) -> tuple[Term, list[Term]]:
        """The term that stands for some tests, and the goals that fill it. `$ask` runs them."""
        values: dict[Term, Var] = {}
        tests = [_with_values(goal, set(known), values) for goal in tests]
        used = [x for x in (*known, *values.values()) if _uses(x, tests)]
        test = make_term(f"$test {len(self._predicates)}", used)
        found = make_term(f"$found {len(self._predicates)}", (*self._others, *used))
        self._add(found, [self._search, struct("=", (self._test, test))])
        early = list(takewhile(lambda goal: variables(goal) == [target], tests))
        named = struct("=", (target, self._target))
        self._add(struct(self._name, self._args), [named, *early, found, *tests[len(early) :]])
        return test, [struct("is", (name, value)) for value, name in values.items()]

    def _add(self, head: Any, goals: list[Term]) -> None:
        module, args = self._theory.user, getattr(head, "args", ())
        key = getattr(head, "name", head), len(args)
        body = reduce(lambda rest, goal: struct(",", (goal, rest)), reversed(goals or ["true"]))
        rule = Rule(args, Clause((head,), (), body), 0, module)
        self._predicates.setdefault(key, Predicate(key, module)).append(rule)


def names_in(terms: list[Term]) -> Iterator[str]:
    """The atoms in some terms, and the names of their compounds."""
    parts: Iterator[Any] = chain.from_iterable(map(subterms, terms))
    return (x.name if type(x) is Struct else x for x in parts if type(x) in (Struct, str))


def _with(args: tuple[Term, ...], place: int, term: Term) -> tuple[Term, ...]:
    return *args[:place], term, *args[place + 1 :]


def _uses(variable: Term, terms: Any) -> int:
    return sum(part is variable for term in terms for part in subterms(term))


def _with_values(goal: Term, known: set[Var], values: dict[Term, Var]) -> Term:
    """A goal with a name for each of its expressions that needs only `known` variables.

    Tests whose expressions have equal values are then the same test.
    """

    def named(term: Term) -> Term:
        if (own := variables(term)) and known.issuperset(own):
            return values.setdefault(term, Var())
        return struct(term.name, tuple(map(named, term.args))) if type(term) is Struct else term

    if type(goal) is not Struct or len(goal.args) != 2:
        return goal
    if goal.name == "is":
        return struct("is", (goal.args[0], named(goal.args[1])))
    return struct(goal.name, tuple(map(named, goal.args))) if goal.name in COMPARISONS else goal
