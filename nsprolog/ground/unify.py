"""Unification with the occurs check, and keys that are equal for variant terms."""

from itertools import islice
from typing import Any, TypeAlias

from nsprolog.syntax.terms import Renaming, Struct, Term, Var, substitute, subterms

# The variables bound so far. Backtracking sets the `ref` of each entry to None.
Trail: TypeAlias = list[Any]
Terms: TypeAlias = tuple[Term, ...]


def occurs(variable: Var, term: Struct) -> bool:
    """Whether `variable` is inside `term`."""
    pending, seen = [term], set()
    while pending:
        for arg in pending.pop().args:
            while type(arg) is Var:
                if arg.ref is None:
                    if arg is variable:
                        return True
                    break
                arg = arg.ref
            if type(arg) is Struct and not arg.depth and arg not in seen:
                seen.add(arg)
                pending.append(arg)
    return False


def unify(left: Term, right: Term, trail: Trail) -> bool:
    """Make two terms equal. Bindings made before a failure stay on the trail."""
    pending: list[tuple[Term, Term]] = []
    while True:
        while type(left) is Var and left.ref is not None:
            left = left.ref
        while type(right) is Var and right.ref is not None:
            right = right.ref
        if left is not right:
            if type(right) is Var:
                left, right = right, left
            if type(left) is Var:
                if type(right) is Struct and not right.depth and occurs(left, right):
                    return False
                left.ref = right
                trail.append(left)
            elif type(left) is Struct:
                if (
                    type(right) is not Struct
                    or (left.depth and right.depth)
                    or left.name != right.name
                    or len(left.args) != len(right.args)
                ):
                    return False
                pending += zip(left.args, right.args)
            elif left != right:
                return False
        if not pending:
            return True
        left, right = pending.pop()


def unify_all(lefts: Terms, rights: Terms, trail: Trail) -> bool:
    """Unify two tuples of terms, pair by pair."""
    for left, right in zip(lefts, rights):
        if type(left) is Var and left.ref is None and type(right) in (str, int):
            left.ref = right
            trail.append(left)
        elif left is not right and not unify(left, right, trail):
            return False
    return True


def undo(trail: Trail, length: int) -> None:
    """Take back the bindings after the first `length`."""
    while len(trail) > length:
        trail.pop().ref = None


def unifiable(left: Term, right: Term) -> bool:
    """Whether two terms unify, leaving them as they are."""
    trail: Trail = []
    result = unify(left, right, trail)
    undo(trail, 0)
    return result


def fresh_copy(term: Term) -> Term:
    """The term with new variables."""
    return substitute(term, Renaming())


def renamed(terms: Terms) -> Terms:
    """The terms with new variables, which they share as before."""
    renaming = Renaming()
    return tuple(substitute(term, renaming) for term in terms)


class _Holes(dict[Var, Any]):
    """Numbers variables by first appearance, with stand-ins that no program can write."""

    def __missing__(self, variable: Var) -> bytes:
        hole = self[variable] = b"%d" % len(self)
        return hole


class _Rebinding:
    """A trail entry that gives a variable its earlier value back."""

    __slots__ = ("earlier", "variable")

    def __init__(self, variable: Var) -> None:
        self.variable = variable
        self.earlier = variable.ref

    def _restore(self, _: None) -> None:
        self.variable.ref = self.earlier

    ref = property(fset=_restore)


def variant(terms: Terms, trail: Trail) -> tuple[Terms, Terms, tuple[Var, ...]]:
    """A key that variants share, the terms with bindings filled in, and their variables."""
    key: list[Term] = []
    filled: list[Term] = []
    holes = None
    for given in terms:
        term = given
        while type(term) is Var and term.ref is not None:
            term = term.ref
        if type(term) is Var:
            if holes is None:
                holes = _Holes()
            key.append(holes[term])
        elif type(term) is Struct and not term.depth:
            own = _Holes()
            numbered = substitute(term, own.__getitem__)
            if own:
                if holes is None:
                    holes = own
                else:
                    numbered = substitute(term, holes.__getitem__)
            else:
                term = numbered
                if type(given) is Var:  # spares the next call with this variable the walk
                    trail.append(_Rebinding(given))
                    given.ref = term
            key.append(numbered)
        else:
            key.append(term)
        filled.append(term)
    if holes is None:
        ground = tuple(key)
        return ground, ground, ()
    return tuple(key), tuple(filled), tuple(holes)


def open_size(terms: Terms, most: int) -> int:
    """How many cells of the terms a copy would have to visit, counted up to `most` each."""
    size = 0
    for term in terms:
        if type(term) is Struct and not term.depth:
            size += sum(1 for _ in islice(subterms(term, into_ground=False), most))
    return size
