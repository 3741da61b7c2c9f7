"""The three kinds of builtin, and checks on their arguments."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias, TypeVar

from nsprolog.ground.arithmetic import whole
from nsprolog.ground.faults import out_of_domain, wrong_type
from nsprolog.ground.machine import Site, Step
from nsprolog.ground.solver import Solver
from nsprolog.ground.store import Key
from nsprolog.ground.unify import Terms
from nsprolog.syntax.terms import NIL, Real, Struct, Term, Var, deref, split_list

Builtin: TypeAlias = Callable[[Solver, Terms, Step, Site], Step | None]
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Builtins(dict[Key, Builtin]):
    """Builtins by name and arity, with a decorator for each kind. Names are split at spaces."""

    def _define(
        self, kind: Callable[[Any], Builtin], names: str, arities: Iterable[int]
    ) -> Callable[[_Function], _Function]:
        def define(function: _Function) -> _Function:
            keys = [(name, arity) for name in names.split() for arity in arities]
            self.update(dict.fromkeys(keys, kind(function)))
            return function

        return define

    def test(self, names: str, *arities: int) -> Callable[[_Function], _Function]:
        """Define builtins by ``function(solver, *args)``, which says whether it succeeded."""

        def builtin(function: Callable[..., Any]) -> Builtin:
            return lambda s, args, then, _: then if function(s, *map(deref, args)) else None

        return self._define(builtin, names, arities)

    def search(self, names: str, *arities: int) -> Callable[[_Function], _Function]:
        """Define builtins by a generator that says of each attempt whether it succeeded.

        Bindings and assumptions are taken back between attempts.
        """

        def builtin(function: Callable[..., Iterator[bool]]) -> Builtin:
            return lambda s, args, then, _: s.attempt(function(s, *map(deref, args)), then)

        return self._define(builtin, names, arities)

    def control(self, names: str, *arities: int) -> Callable[[_Function], _Function]:
        """Define builtins by ``function(solver, then, site, *args)``, which gives the next step."""

        def builtin(function: Callable[..., Step | None]) -> Builtin:
            return lambda s, args, then, site: function(s, then, site, *map(deref, args))

        return self._define(builtin, names, arities)


builtins = Builtins()


def integer(term: Term) -> int:
    """The term, which must be an integer or a whole float, as an integer."""
    if type(term) is int:
        return term
    if type(term) is not Real:
        raise wrong_type("integer", term)
    return whole(term)


def natural(term: Term) -> int:
    """The term, which must be an integer of at least zero."""
    if (value := integer(term)) < 0:
        raise out_of_domain("not_less_than_zero", term)
    return value


def atom(term: Term) -> str:
    """The term, which must be an atom."""
    if type(term) is not str:
        raise wrong_type("atom", term)
    return term


def atomic(term: Term) -> Term:
    """The term, which must be an atom, a number or a string."""
    if type(term) in (Var, Struct):
        raise wrong_type("atomic", term)
    return term


def items(term: Term) -> list[Term]:
    """The items of a term, which must be a proper list."""
    found, tail = split_list(term)
    if tail != NIL:
        raise wrong_type("list", tail if type(tail) is Var else term)
    return found
