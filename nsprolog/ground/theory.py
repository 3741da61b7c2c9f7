"""A loaded program: how users fill it, and how names are looked up in it."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from nsprolog.errors import DataError, Position, ProgramError, Source, suggestion
from nsprolog.ground.builtins import BUILTINS
from nsprolog.ground.clauses import Clause
from nsprolog.ground.code import IN_PLACE
from nsprolog.ground.faults import indicator, iso_error
from nsprolog.ground.foreign import Foreign, PlainFunction
from nsprolog.ground.loader import Loader
from nsprolog.ground.store import Key, Module
from nsprolog.ground.unify import Terms
from nsprolog.ground.values import to_term
from nsprolog.io.text import read_source
from nsprolog.limits import Limits
from nsprolog.syntax.reader import Sentence
from nsprolog.syntax.terms import NIL, String, Term, make_term

_OWN_LIBRARY = Path(__file__).parent / "library"
# Searched in this order for any name that a program does not define, and read only then.
_AUTOLOADED = ("lists.pl", "higher_order.pl", "tensors.pl", "apply", "lists")


class Theory(Loader):
    """The clauses and declarations of a program. `nsprolog.Program` adds the later stages.

    `clauses` are the user's own, in order. `semiring` holds the SPEC of ``:- semiring(SPEC)``.
    """

    def __init__(self, *, allow_python: bool = True, limits: Limits | None = None) -> None:
        super().__init__(allow_python, limits)
        self.directory = Path()
        self.source = Source("<string>", "")
        self._libraries: dict[str, Module | None] = {}

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        *,
        allow_python: bool = True,
        limits: Limits | None = None,
    ) -> Self:
        """Read a program. Without `allow_python`, one that loads Python code is refused."""
        theory = cls(allow_python=allow_python, limits=limits)
        theory.source = read_source(path, ProgramError)
        theory.directory = Path(path).resolve().parent
        theory.files[Path(path).resolve()] = theory.user
        theory.read(theory.source, theory.user, Path(path).parent)
        return theory

    @classmethod
    def from_string(
        cls, text: str, *, allow_python: bool = True, limits: Limits | None = None
    ) -> Self:
        """Read a program from text. Its file names are relative to the working directory."""
        if not isinstance(text, str):
            raise ProgramError(f"from_string takes a program's text; for {text!r} try from_file")
        theory = cls(allow_python=allow_python, limits=limits)
        theory.source = Source("<string>", text.removeprefix("\ufeff"))
        theory.files[theory.directory] = theory.user
        theory.read(theory.source, theory.user, theory.directory)
        return theory

    def add_clause(self, term: Term) -> None:
        """Add one clause or directive, given as a term."""
        self.place = self.place._replace(directory=self.directory)
        self.take(term, None)

    def add_facts(
        self,
        name: str,
        rows: Iterable[Any],
        weights: Iterable[float] | None = None,
        *,
        arity: int | None = None,
        positions: Sequence[Position] | None = None,
    ) -> None:
        """Add a fact per row of Python values, with one weight each if `weights` is given.

        `arity` defines the predicate even without rows. `positions` are where errors point.

        >>> theory = Theory()
        >>> theory.add_facts("edge", [("a", "b"), ("b", "c")], weights=[0.3, 0.6])
        """
        table = [tuple(map(to_term, _cells(row))) for row in rows]
        labels = [()] * len(table) if weights is None else [(to_term(w),) for w in weights]
        if len(labels) != len(table):
            raise DataError(f"{name} has {len(table)} rows but {len(labels)} weights")
        if len(arities := {len(row) for row in table} | {arity} - {None}) > 1:
            raise DataError(f"the rows of {name} do not all have the same number of values")
        for count in arities:
            self.declare((name, count or 0), self.user)
        for number, (row, label) in enumerate(zip(table, labels)):
            head = make_term(name, row)
            sentence = None if positions is None else Sentence(head, positions[number])
            self.clauses.append(Clause((head,), label, "true", sentence))
            self.add(self.clauses[-1], self.user)

    def register(self, name: str, arity: int, function: Callable[..., Any]) -> None:
        """Make a Python function a predicate.

        The function gets as many leading arguments as it has parameters, as Python values.
        If none remain, it returns whether the goal holds. Otherwise it returns the value of
        the remaining argument, a tuple for several, or `None` to fail; a generator yields
        one such result per solution.

        >>> Theory().register("shout", 2, lambda word: word.upper())
        """
        self.add_foreign(name, arity, PlainFunction(name, arity, function))

    def add_foreign(self, name: str, arity: int, solve: Callable[[Terms], Iterable[Terms]]) -> None:
        """Define a predicate by a function from its arguments to all of their solutions."""
        predicates = self.place.module.predicates
        if (name, arity) in IN_PLACE or getattr(predicates.get((name, arity)), "rules", None):
            raise ProgramError(f"{indicator(name, arity)} is already defined")
        predicates[name, arity] = Foreign(solve)
        self.generation += 1
        self.version += not self.place.module.is_library

    def resolve(self, key: Key, module: Module, is_meta: bool = False) -> Any:
        """The predicate or builtin that a goal in `module` calls, or `None`."""
        return next(filter(None, self._meanings(key, module, is_meta)), None)

    def _meanings(self, key: Key, module: Module, is_meta: bool) -> Iterator[Any]:
        # A goal that was passed to a library belongs to the program that passed it.
        passed = is_meta and module.is_library
        if passed:
            yield self.user.find(key)
        yield module.find(key)
        if not module.is_library or key[0] == ":":
            yield self.user.find(key)
        yield BUILTINS.get(key)
        if passed:
            yield from (m.find(key) for m in list(self.modules.values()) if not m.is_library)
        for library in self._autoload():
            if module.is_library or key in library.offered():
                yield library.find(key)
        yield self.user.find(key)

    def _autoload(self) -> Iterator[Module]:
        for name in _AUTOLOADED:
            if name not in self._libraries:
                path = _OWN_LIBRARY / name if name.endswith(".pl") else self.library_path(name)
                module = Module(name, is_library=True)
                module.needs_no_tables = name == "lists.pl"
                self._libraries[name] = None if path is None else self.load(path, module)
            if library := self._libraries[name]:
                yield library

    def unknown(self, key: Key) -> ProgramError:
        """The error for a call of a predicate that does not exist."""
        name, arity = key
        modules = [self.user, *self._autoload()]
        known = [*self.user.imports, *BUILTINS, *(k for m in modules for k in m.offered())]
        if others := sorted({count for other, count in known if other == name}):
            hint = f"; did you mean {' or '.join(indicator(name, n) for n in others[:3])}?"
        else:
            names = {other: None for other, count in known if count == arity and other[:1] != "$"}
            hint = suggestion(name, names).replace("?", f"/{arity}?")
        if self.handler(make_term(name, [NIL] * arity)):
            hint = "; it can only be a directive of its own"
        cause = f"unknown predicate {indicator(*key)}{hint}"
        return iso_error(cause, "existence_error", "procedure", make_term("/", key))


def _cells(row: Any) -> Iterable[Any]:
    is_row = isinstance(row, Iterable) and not isinstance(row, str | String)
    return row if is_row else [row]
