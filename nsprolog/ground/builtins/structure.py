"""Testing, comparing, building and taking apart terms."""

import operator
from collections import defaultdict
from collections.abc import Iterator

from nsprolog.ground.builtins.kinds import atom, atomic, builtins, integer, items, natural
from nsprolog.ground.faults import out_of_domain, unbound, wrong_type
from nsprolog.ground.solver import Solver
from nsprolog.ground.unify import Trail, fresh_copy, undo, unifiable, unify, unify_all, variant
from nsprolog.syntax.terms import (
    NIL,
    Real,
    String,
    Struct,
    Term,
    Var,
    arguments,
    compare,
    deref,
    fold,
    is_ground,
    make_list,
    parts_of,
    split_list,
    struct,
    substitute,
    variables,
)

_TYPES: dict[str, tuple[type, ...]] = {
    "var": (Var,),
    "nonvar": (str, int, Real, String, Struct),
    "atom": (str,),
    "number": (int, Real),
    "integer rational": (int,),
    "float": (Real,),
    "string": (String,),
    "atomic primitive": (str, int, Real, String),
    "simple": (Var, str, int, Real, String),
    "compound": (Struct,),
    "callable": (str, Struct),
    "dbreference": (),
}
_ORDERS = {
    "==": operator.eq,
    "\\==": operator.ne,
    "@<": operator.lt,
    "@>": operator.gt,
    "@=<": operator.le,
    "@>=": operator.ge,
}


def _are_variants(solver: Solver, left: Term, right: Term) -> bool:
    return variant((left,), solver.trail)[0] == variant((right,), solver.trail)[0]


for _names, _types in _TYPES.items():
    builtins.test(_names, 1)(lambda _, term, types=_types: type(term) in types)
for _names, _holds in _ORDERS.items():
    builtins.test(_names, 2)(lambda _, a, b, holds=_holds: holds(compare(a, b), 0))
builtins.test("ground", 1)(lambda _, term: is_ground(term))
builtins.test("is_list", 1)(lambda _, term: split_list(term)[1] == NIL)
builtins.test("\\=", 2)(lambda _, left, right: not unifiable(left, right))
builtins.test("=@=", 2)(_are_variants)
builtins.test("\\=@=", 2)(lambda *args: not _are_variants(*args))
builtins.test("unify_with_occurs_check", 2)(lambda s, left, right: unify(left, right, s.trail))
builtins.test("copy_term", 2)(lambda s, term, copy: unify(copy, fresh_copy(term), s.trail))
builtins.test("term_variables", 2)(lambda s, t, out: unify(out, make_list(variables(t)), s.trail))


@builtins.test("dif", 2)
def _dif(_: Solver, left: Term, right: Term) -> bool:
    """Goals cannot be delayed, so the answer must be settled by now."""
    trail: Trail = []
    unifies = unify(left, right, trail)
    bound = list(trail)
    undo(trail, 0)
    if unifies and bound:
        raise unbound(bound[0])
    return not unifies


@builtins.test("compare", 3)
def _compare(solver: Solver, order: Term, left: Term, right: Term) -> bool:
    return unify(order, "=><"[compare(left, right)], solver.trail)


@builtins.test("subsumes_term subsumes_chk", 2)
def _subsumes(_: Solver, general: Term, specific: Term) -> bool:
    fixed = variables(specific)
    trail: Trail = []
    holds = unify(general, specific, trail)
    after = {deref(variable) for variable in fixed}
    undo(trail, 0)
    return holds and len(after) == len(fixed) and all(type(term) is Var for term in after)


@builtins.test("functor", 3)
def _functor(solver: Solver, term: Term, name: Term, arity: Term) -> bool:
    if type(term) is Struct:
        return unify_all((name, arity), (term.name, len(term.args)), solver.trail)
    if type(term) is not Var:
        return unify_all((name, arity), (term, 0), solver.trail)
    solver.reserve(count := natural(arity))
    made = struct(atom(name), tuple(Var() for _ in range(count))) if count else atomic(name)
    return unify(term, made, solver.trail)


@builtins.search("arg", 3)
def _arg(solver: Solver, number: Term, term: Term, arg: Term) -> Iterator[bool]:
    if type(term) is not Struct:
        raise wrong_type("compound", term)
    if type(number) is Var:
        for pair in enumerate(term.args, 1):
            yield unify_all((number, arg), pair, solver.trail)
    elif 1 <= integer(number) <= len(term.args):
        yield unify(arg, term.args[integer(number) - 1], solver.trail)


@builtins.test("=..", 2)
def _univ(solver: Solver, term: Term, parts: Term) -> bool:
    if type(term) is not Var:
        listed = [term.name, *term.args] if type(term) is Struct else [term]
        return unify(parts, make_list(listed), solver.trail)
    if parts == NIL:
        raise out_of_domain("non_empty_list", parts)
    name, *args = items(parts)
    return unify(term, struct(atom(name), tuple(args)) if args else atomic(name), solver.trail)


@builtins.test("numbervars", 1, 3)
def _numbervars(solver: Solver, term: Term, start: Term = 0, end: Term | None = None) -> bool:
    found = variables(term)
    for number, variable in enumerate(found, integer(start)):
        unify(variable, struct("$VAR", (number,)), solver.trail)
    return end is None or unify(end, integer(start) + len(found), solver.trail)


@builtins.test("numbervars", 2)
def _numbered_copy(solver: Solver, term: Term, result: Term) -> bool:
    copy = fresh_copy(term)
    return _numbervars(solver, copy) and unify(result, copy, solver.trail)


@builtins.test("varnumbers", 2)
def _varnumbers(solver: Solver, term: Term, result: Term) -> bool:
    made: dict[Term, Term] = defaultdict(Var)

    def build(part: Term, args: list[Term]) -> Term:
        if type(part) is not Struct:
            return part
        return made[part] if arguments(part, "$VAR", 1) else struct(part.name, tuple(args))

    return unify(result, fold(substitute(term), parts_of, build), solver.trail)
