"""Counting, and the list predicates that are faster or only possible in Python."""

from collections.abc import Iterator
from itertools import count, groupby
from typing import Any

from nsprolog.ground.builtins.kinds import atom, builtins, integer, items, natural
from nsprolog.ground.faults import out_of_domain, wrong_type
from nsprolog.ground.machine import Site, Step
from nsprolog.ground.solver import Solver
from nsprolog.ground.unify import undo, unify
from nsprolog.syntax.terms import (
    CONS,
    NIL,
    Struct,
    Term,
    Var,
    arguments,
    deref,
    make_list,
    split_list,
    standard_order,
)


@builtins.search("between", 3)
def _between(solver: Solver, low: Term, high: Term, value: Term) -> Iterator[bool]:
    endless = high in ("inf", "infinite")
    if type(value) is not Var:
        yield integer(low) <= integer(value) and (endless or integer(value) <= integer(high))
        return
    for number in count(integer(low)) if endless else range(integer(low), integer(high) + 1):
        value.ref = number
        solver.trail.append(value)
        yield True


def _is(solver: Solver, term: Term, value: int) -> bool:
    return unify(term, value, solver.trail) if type(term) is Var else integer(term) == value


@builtins.test("succ", 2)
def _succ(solver: Solver, before: Term, after: Term) -> bool:
    if type(before) is Var:
        return natural(after) > 0 and unify(before, natural(after) - 1, solver.trail)
    return _is(solver, after, natural(before) + 1)


@builtins.test("plus", 3)
def _plus(solver: Solver, left: Term, right: Term, total: Term) -> bool:
    if type(right) is Var:
        left, right = right, left
    if type(left) is Var:
        return unify(left, integer(total) - integer(right), solver.trail)
    return _is(solver, total, integer(left) + integer(right))


@builtins.control("length", 2)
def _length(solver: Solver, then: Step, _: Site, term: Term, length: Term) -> Step | None:
    known, tail = split_list(term)
    if type(length) is not Var:
        length = integer(length)
    if tail == NIL:
        return then if unify(length, len(known), solver.trail) else None
    if type(tail) is not Var:
        raise wrong_type("list", term)

    def grow(total: int) -> bool:
        solver.reserve(total)
        rest = make_list(Var() for _ in range(total - len(known)))
        return unify(tail, rest, solver.trail) and unify(length, total, solver.trail)

    if type(length) is Var:
        return solver.attempt(map(grow, count(len(known))), then)
    return then if natural(length) >= len(known) and grow(natural(length)) else None


@builtins.test("numlist", 3)
def _numlist(solver: Solver, low: Term, high: Term, result: Term) -> bool:
    solver.reserve(integer(high) - integer(low))
    numbers = range(integer(low), integer(high) + 1)
    return bool(numbers) and unify(result, make_list(numbers), solver.trail)


@builtins.test("memberchk", 2)
def _memberchk(solver: Solver, wanted: Term, rest: Term) -> bool:
    trail, length = solver.trail, len(solver.trail)
    while cell := arguments(rest, CONS, 2):
        if unify(wanted, cell[0], trail):
            return True
        undo(trail, length)
        rest = deref(cell[1])
    return type(rest) is Var and unify(rest, make_list([wanted], Var()), trail)


def _sorted(terms: list[Term], keys: list[Term], order: str) -> Term:
    """The terms as a list in the stable order of their keys, as sort/4 defines `order`."""
    ranks: list[Any] = keys
    if {type(key) for key in keys} not in ({int}, {str}):
        ranks = list(map(standard_order, keys))
    places = sorted(range(len(terms)), key=ranks.__getitem__, reverse=">" in order)
    if "=" not in order:
        places = [next(equal) for _, equal in groupby(places, ranks.__getitem__)]
    return make_list(terms[place] for place in places)


def _key(term: Term, number: int) -> Term:
    if not number:
        return term
    if type(term) is not Struct or len(term.args) < number:
        raise wrong_type("compound", term)
    return deref(term.args[number - 1])


@builtins.test("sort", 4)
def _sort_on(solver: Solver, number: Term, order: Term, unsorted: Term, result: Term) -> bool:
    if atom(order) not in ("@<", "@>", "@=<", "@>="):
        raise out_of_domain("order", order)
    terms = items(unsorted)
    keys = [_key(term, natural(number)) for term in terms]
    return unify(result, _sorted(terms, keys, atom(order)), solver.trail)


builtins.test("sort", 2)(lambda solver, *lists: _sort_on(solver, 0, "@<", *lists))
builtins.test("msort", 2)(lambda solver, *lists: _sort_on(solver, 0, "@=<", *lists))


@builtins.test("keysort", 2)
def _keysort(solver: Solver, unsorted: Term, result: Term) -> bool:
    for pair in items(unsorted):
        if not arguments(pair, "-", 2):
            raise wrong_type("pair", pair)
    return _sort_on(solver, 1, "@=<", unsorted, result)


@builtins.test("list_to_set", 2)
def _list_to_set(solver: Solver, given: Term, result: Term) -> bool:
    terms = items(given)
    firsts = items(_sorted(list(range(len(terms))), terms, "@<"))
    kept = (terms[place] for place in sorted(map(integer, firsts)))
    return unify(result, make_list(kept), solver.trail)
