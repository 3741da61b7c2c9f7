"""Calling terms as goals, exceptions, and questions about a goal's probability."""

from collections.abc import Callable, Iterator
from itertools import repeat

from nsprolog.errors import ProgramError
from nsprolog.ground.builtins.kinds import builtins, items
from nsprolog.ground.catching import Catch
from nsprolog.ground.faults import brief, thrown, unbound, with_arguments
from nsprolog.ground.formula import Choice
from nsprolog.ground.grammar_rules import grammar_body
from nsprolog.ground.machine import ALL, MODE, Machine, Site, Step, proceed
from nsprolog.ground.solver import Solver
from nsprolog.ground.unify import fresh_copy, unify
from nsprolog.syntax.terms import (
    NIL,
    Real,
    Term,
    Var,
    arguments,
    is_ground,
    make_list,
    make_term,
    struct,
    substitute,
    variables,
)


@builtins.control("call call_nc", *range(1, 12))
def call(solver: Solver, then: Step, site: Site, goal: Term, *extra: Term) -> Step | None:
    """Call a goal with more arguments."""
    return solver.call(_extended(goal, extra), then, site.modes[solver.env[MODE]], site.module)


def _extended(goal: Term, extra: tuple[Term, ...]) -> Term:
    if not extra:
        return goal
    if scoped := arguments(goal, ":", 2):
        return struct(":", (scoped[0], with_arguments(scoped[1], *extra)))
    return with_arguments(goal, *extra)


def _define_as(name: str, arities: range, rewrite: Callable[..., Term]) -> None:
    builtins.control(name, *arities)(lambda s, then, site, *a: call(s, then, site, rewrite(*a)))


def _once(goal: Term) -> Term:
    return struct("->", (goal, "true"))


def _not(*goals: Term) -> Term:
    return struct("\\+", goals)


def _attempt(goal: Term, *extra: Term) -> Term:
    return struct("catch", (_extended(goal, extra), Var(), "fail"))


_define_as("not", range(1, 2), _not)
_define_as("once", range(1, 2), _once)
_define_as("ignore", range(1, 2), lambda goal: struct(";", (_once(goal), "true")))
_define_as("forall", range(2, 3), lambda each, holds: _not(each, _not(holds)))
_define_as("apply", range(2, 3), lambda goal, extra: _extended(goal, tuple(items(extra))))
_define_as("^", range(2, 3), lambda _, goal: goal)
_define_as("&", range(2, 3), lambda *goals: struct(",", goals))
_define_as("try_call", range(1, 12), _attempt)


@builtins.control("phrase", 2, 3)
def _phrase(
    solver: Solver, then: Step, site: Site, body: Term, start: Term, end: Term = NIL
) -> Step | None:
    if type(body) is Var:
        raise unbound(body)
    return call(solver, then, site, grammar_body(body, start, end))


@builtins.control(">>", *range(2, 10))
def _lambda(
    solver: Solver, then: Step, site: Site, parameters: Term, body: Term, *args: Term
) -> Step | None:
    shared, parameters = arguments(parameters, "/", 2) or (NIL, parameters)
    kept = set(variables(shared))
    copies = {v: v if v in kept else Var(v.name) for v in variables(make_list([parameters, body]))}
    names = items(substitute(parameters, copies.__getitem__))
    body = substitute(body, copies.__getitem__)
    if not all(unify(name, arg, solver.trail) for name, arg in zip(names, args)):
        return None
    return call(solver, then, site, body, *args[len(names) :])


@builtins.control(":", 2)
def _in_module(solver: Solver, then: Step, site: Site, name: Term, goal: Term) -> Step | None:
    module = solver.database.modules.get(name) if type(name) is str else None
    if module is None and name not in ("lists", "apply", "system"):
        raise ProgramError(f"there is no scope or module {brief(name)}")
    return solver.call(goal, then, site.modes[solver.env[MODE]], module or site.module)


builtins.search("repeat", 0)(lambda _: repeat(True))


@builtins.test("throw", 1)
def _throw(_: Solver, ball: Term) -> bool:
    if type(ball) is Var:
        raise unbound(ball)
    raise thrown(f"the exception {brief(ball)} was not caught", ball)


def _leave_catch(machine: Machine) -> Step:
    env = machine.env
    if len(machine.stack) == env[-1].height + 1 and not env[-1].caught:
        machine.stack.pop()
    return proceed(machine)


@builtins.control("catch", 3)
def _catch(
    solver: Solver, then: Step, site: Site, goal: Term, catcher: Term, recovery: Term
) -> Step | None:
    # In each world the recovery follows all solutions of the goal, so it can wait until they end.
    env = solver.env
    catch = Catch(fresh_copy(catcher), len(solver.stack), len(solver.incomplete), [])

    def recoveries() -> Iterator[Step | None]:
        for ball, cond in catch.caught:
            solver.env = env
            applies = all(map(solver.assume, cond)) and unify(catcher, ball, solver.trail)
            yield (lambda _: call(solver, then, site, recovery)) if applies else None

    solver.push(recoveries())
    solver.env = [*solver.header(then, ALL), catch]
    return solver.call(goal, _leave_catch, ALL, site.module)


@builtins.search("subquery", 2, 3, 5)
def _subquery(
    solver: Solver, goal: Term, probability: Term, evidence: Term = NIL, *method: Term
) -> Iterator[bool]:
    # `method` is ProbLog's choice of semiring and compiler, which does not change the result.
    observed = [fresh_copy(term) for term in items(evidence)]
    if solver.subquery is None:
        raise ProgramError("subquery needs a question, and none is being answered")
    results = solver.subquery(fresh_copy(goal), observed) or {goal: 0.0}
    for answer, value in results.items():
        yield unify(goal, answer, solver.trail) and unify(probability, Real(value), solver.trail)


@builtins.search("sample_uniform1", 3)
def _sample_uniform(solver: Solver, key: Term, options: Term, result: Term) -> Iterator[bool]:
    name = substitute(make_term("sample_uniform1", (key, options)))
    if not is_ground(name):
        raise unbound(variables(name)[0])
    outcomes = items(options)
    if outcomes and name not in solver.choices:
        heads = tuple(substitute(struct("sample_uniform1", (key, options, o))) for o in outcomes)
        position = solver.site.position if solver.site else None
        choice = Choice(heads, (Real(1 / len(heads)),) * len(heads), position, -1)
        solver.choices[name] = solver.formula.add_choice(choice)[0]
    for number, outcome in enumerate(outcomes):
        yield unify(result, outcome, solver.trail) and solver.assume(solver.choices[name] + number)


@builtins.test("nocache", 2)
@builtins.test("trace notrace", 0)
def _advice(*_: object) -> bool:
    """Hints to ProbLog's engine, which do not change any answer."""
    return True
