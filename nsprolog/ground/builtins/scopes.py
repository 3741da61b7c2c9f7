"""ProbLog's sets of clauses, and goals that run on just those. A set is a list of numbers."""

import operator

from nsprolog.ground.builtins.kinds import builtins, integer, items
from nsprolog.ground.clauses import Rule
from nsprolog.ground.faults import with_arguments
from nsprolog.ground.machine import MODE, Site, Step
from nsprolog.ground.solver import Solver
from nsprolog.ground.store import Module, Predicate
from nsprolog.ground.unify import fresh_copy, unifiable, unify
from nsprolog.syntax.terms import Struct, Term, deref, make_list, make_term

_SET_OPERATIONS = {"&": operator.and_, "|": operator.or_, "-": operator.sub}


def _numbers(scope: Term) -> frozenset[int]:
    scope = deref(scope)
    if type(scope) is Struct and scope.name in _SET_OPERATIONS and len(scope.args) == 2:
        return frozenset(_SET_OPERATIONS[scope.name](*map(_numbers, scope.args)))
    return frozenset(map(integer, items(scope)))


@builtins.test("create_scope", 2)
def _create_scope(solver: Solver, expression: Term, scope: Term) -> bool:
    return unify(scope, make_list(sorted(_numbers(expression))), solver.trail)


@builtins.test("find_scope", 2)
def _find_scope(solver: Solver, head: Term, scope: Term) -> bool:
    numbers = {
        rule.clause.number
        for (name, _), predicate in solver.database.user.predicates.items()
        if type(predicate) is Predicate
        for rule in predicate.living()
        if head == "*" or unifiable(head, fresh_copy(make_term(name, rule.args)))
    }
    return unify(scope, make_list(sorted(numbers)), solver.trail)


@builtins.control("call_in_scope", *range(2, 11))
def _call_in_scope(
    solver: Solver, then: Step, site: Site, scope: Term, goal: Term, *extra: Term
) -> Step | None:
    numbers, user = _numbers(scope), solver.database.user
    view = solver.scopes.get((numbers, solver.database.version))
    if view is None:
        view = solver.scopes[numbers, solver.database.version] = Module("scope")
        view.imports, view.predicates = user.imports, dict(user.predicates)
        allowed = numbers | {-1}  # the rule that joins negated heads has no number
        for key, predicate in user.predicates.items():
            if type(predicate) is Predicate:
                kept = [r for r in predicate.living() if r.clause.number in allowed]
                view.predicates[key] = Predicate(key, view)
                view.predicates[key].replace([Rule(r.args, r.clause, r.head, view) for r in kept])
    return solver.call(with_arguments(goal, *extra), then, site.modes[solver.env[MODE]], view)
