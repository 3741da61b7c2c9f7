"""Counts, sums and extremes of uncertain solutions, without listing their subsets."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from nsprolog.ground.arithmetic import Number, as_term, evaluate, failure
from nsprolog.ground.builtins.collect import (
    Solutions,
    as_set,
    by_group,
    each_list,
    possibilities_for,
    with_answers,
    with_proofs,
)
from nsprolog.ground.builtins.kinds import builtins
from nsprolog.ground.faults import Thrown, callable_parts, out_of_domain
from nsprolog.ground.formula import FALSE, TRUE, Body, Formula, Outcome
from nsprolog.ground.machine import Site, Step
from nsprolog.ground.solver import Solver
from nsprolog.ground.unify import unify
from nsprolog.syntax.terms import Term, arguments, deref, standard_order, struct

_OPERATIONS = {("count", 0), *((name, 1) for name in ("count", "sum", "max", "min", "bag", "set"))}
_OPERATIONS |= {("max", 2), ("min", 2)}


def _both(first: int, second: int) -> Body:
    return tuple(literal for literal in (first, second) if literal != TRUE)


def _sums(solver: Solver, terms: list[tuple[Number, int]], wanted: Term) -> dict[Term, int]:
    """The literal of each total, by dynamic programming over (amount, literal) pairs."""
    formula = solver.formula
    exact = type(wanted) is int and all(type(amount) is int for amount, _ in terms)
    most = sum(amount for amount, _ in terms if amount > 0)
    least = sum(amount for amount, _ in terms if amount < 0)
    totals: dict[Term, int] = {0: TRUE}
    # Over few choices, most totals are reached in no world.
    literals, worlds = {literal for _, literal in terms}, dict(totals)
    nodes = (formula.nodes[node] for node, *_ in formula.components(literals))
    is_tied = 2 * len({x.choice for x in nodes if isinstance(x, Outcome)}) < len(literals)
    possibilities = possibilities_for(solver, set(zip(literals))) if is_tied else None
    for amount, literal in terms:
        most, least = (most - amount, least) if amount > 0 else (most, least - amount)
        ways: dict[Term, list[Body]] = {}
        earlier, worlds = worlds, {}
        for total, reached in totals.items():
            before, holds, fails = evaluate(total), literal, -literal
            if possibilities:
                holds, fails = possibilities.split(earlier[total], (literal,))
            for after, needed, where in (
                (before, -literal, fails),
                (before + amount, literal, holds),
            ):
                if FALSE in (needed, where):
                    continue
                if not exact or least <= evaluate(wanted) - after <= most:
                    ways.setdefault(term := as_term(after), []).append(_both(reached, needed))
                    if possibilities:
                        worlds[term] = possibilities.union(worlds.get(term, FALSE), where)
        totals = {total: formula.define(bodies) for total, bodies in ways.items()}
        solver.check_growth()
    return totals


def _extremes(
    formula: Formula, found: list[tuple[Term, int]], greatest: bool, witnessed: bool
) -> Iterator[tuple[Term, int]]:
    """Each candidate, with the literal that says that it is there and no better one is."""

    def value(term: Term) -> Term:
        return arguments(term, "-", 2)[0] if witnessed else term

    with suppress(Thrown):  # as in SWI-Prolog, what is not arithmetic goes by the standard order
        found = [
            (struct("-", (number, arguments(term, "-", 2)[1])) if witnessed else number, literal)
            for term, literal in found
            for number in [as_term(evaluate(value(term)))]
        ]
    none_better = TRUE
    for term, literal in sorted(found, key=lambda f: standard_order(value(f[0])), reverse=greatest):
        yield term, formula.define([_both(none_better, literal)])
        if literal == TRUE:
            return
        none_better = formula.define([_both(none_better, -literal)])


def _results(
    solver: Solver, operation: Term, found: Solutions, result: Term, empty: bool
) -> Iterator[bool]:
    name, args = callable_parts(operation)
    if name in ("bag", "set"):
        yield from each_list(
            solver, as_set(solver, found) if name == "set" else found, result, empty
        )
        return
    formula = solver.formula
    present = [(term, formula.define([cond])) for term, cond in found]
    outcomes: list[tuple[Term, int]]
    if name in ("count", "sum"):
        amounts = [(evaluate(term) if name == "sum" else 1, literal) for term, literal in present]
        try:
            outcomes = list(_sums(solver, amounts, deref(result)).items())
        except OverflowError as error:
            raise failure(error) from None
    else:
        outcomes = list(_extremes(formula, present, name == "max", len(args) == 2))
        if len(args) == 2:
            outcomes = [(struct(name, arguments(t, "-", 2)), literal) for t, literal in outcomes]
    if name == "count" and not empty:
        outcomes = [outcome for outcome in outcomes if outcome[0] != 0]
    some = formula.define([cond for _, cond in found]) if name == "sum" and not empty else TRUE
    for value, literal in outcomes:
        yield unify(result, value, solver.trail) and solver.assume(literal) and solver.assume(some)


def _template(operation: Term) -> Term:
    name, args = callable_parts(operation)
    if (name, len(args)) not in _OPERATIONS:
        raise out_of_domain("count, sum(X), max(X), min(X), bag(X) or set(X)", operation)
    return struct("-", args) if len(args) == 2 else args[0] if args else name


@builtins.control("aggregate_all", 3)
def _aggregate_all(
    solver: Solver, then: Step, site: Site, operation: Term, goal: Term, result: Term
) -> Step | None:
    use = partial(_results, solver, operation, result=result, empty=True)
    # Repeats do not change these, and tabled answers can be far fewer than proofs.
    ignores_repeats = any(arguments(operation, name, 1) for name in ("max", "min", "set"))
    collect = with_answers if ignores_repeats else with_proofs
    return collect(solver, then, site, _template(operation), goal, use)


@builtins.control("aggregate_all", 4)
def _aggregate_distinct(
    solver: Solver, then: Step, site: Site, operation: Term, key: Term, goal: Term, result: Term
) -> Step | None:
    def use(found: Solutions) -> Iterator[bool]:
        distinct = [(arguments(pair, "-", 2)[1], cond) for pair, cond in as_set(solver, found)]
        return _results(solver, operation, distinct, result, empty=True)

    return with_answers(solver, then, site, struct("-", (key, _template(operation))), goal, use)


@builtins.control("aggregate", 3)
def _aggregate(
    solver: Solver, then: Step, site: Site, operation: Term, goal: Term, result: Term
) -> Step | None:
    use = partial(_results, solver, operation, result=result, empty=False)
    return by_group(solver, then, site, _template(operation), goal, with_proofs, use)
