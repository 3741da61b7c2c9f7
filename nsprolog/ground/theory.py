"""A loaded program: how users fill it, and how names are looked up in it."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unicodedata import normalize

from nsprolog.errors import ProgramError, Source, suggestion
from nsprolog.ground.builtins import BUILTINS
from nsprolog.ground.builtins.dynamic import LOADING_GOALS
from nsprolog.ground.clauses import Clause
from nsprolog.ground.code import IN_PLACE
from nsprolog.ground.database import GIVEN
from nsprolog.ground.faults import callable_parts, indicator, iso_error
from nsprolog.ground.foreign import Foreign, PlainFunction
from nsprolog.ground.loader import OWN_LIBRARY, Loader, Loaders
from nsprolog.ground.rows import table_or_builtin
from nsprolog.ground.store import Key, Module, Predicate
from nsprolog.ground.unify import Terms, unifiable
from nsprolog.io.text import read_source
from nsprolog.limits import Limits
from nsprolog.syntax.reader import read_term
from nsprolog.syntax.terms import (
    CONS,
    NIL,
    Struct,
    Term,
    arguments,
    is_ground,
    make_term,
    operands,
    subterms,
)

# Searched in this order for any name that a program does not define, and read only then.
_AUTOLOADED = ("lists.pl", "higher_order.pl", "tensors.pl", "apply", "lists")


class Theory(Loader):
    """The clauses and declarations of a program. `nsprolog.Program` makes and owns it.

    `clauses` are the user's own, in order. `settings` has what ``:- semiring(SPEC)`` and its kin
    state, and `problog_semiring` what library(aproblog) has set.
    """

    def __init__(self, loaders: Loaders, allow_python: bool, limits: Limits | None) -> None:
        super().__init__(loaders, allow_python, limits)
        self.source = Source("<string>", "")
        self.problog_semiring: Any = None
        self.added: list[Clause] = []  # the facts that a caller has given
        self.removed: list[Clause] = []  # those that were read, and that a caller has removed
        self.has_further_files = False
        self._libraries: dict[str, Module | None] = {}

    def read_file(self, path: str | os.PathLike[str] | Source) -> None:
        """Read the program's own file, or the text that stands in for one."""
        if isinstance(path, Source):
            self.source, self.files[self.directory] = path, self.user
            self.read(path, self.user, self.directory)
            return
        with self.inputs.recording():
            self.source = read_source(path, ProgramError)
        self.directory = Path(path).resolve().parent
        self.files[Path(path).resolve()] = self.user
        self.read(self.source, self.user, Path(path).parent)

    def read_text(self, text: str) -> None:
        """Read the program's own text. Its file names are relative to the working directory."""
        self.read_file(Source("<string>", normalize("NFC", text.removeprefix("\ufeff"))))

    def read_further(self, path: str | os.PathLike[str] | Source) -> None:
        """Read one more file, as ``consult/1`` does."""
        self.has_further_files = True
        if isinstance(path, Source):
            self.read(path, self.user, Path())
        elif (module := self.load(Path(path), self.user)) is not self.user:
            self._import(module, None)

    def remove_facts(self, patterns: Iterable[Term]) -> int:
        """Remove the program's facts that match some terms, and return their number."""
        patterns = list(patterns)
        exact, loose = set(filter(is_ground, patterns)), [x for x in patterns if not is_ground(x)]
        facts = (c for c in self.clauses if c.body == "true" and len(c.heads) == 1)
        gone = {
            fact: None
            for fact in facts
            if fact.heads[0] in exact or any(unifiable(fact.heads[0], x) for x in loose)
        }
        for module in dict.fromkeys(self.modules.values()):
            for name, arity in {(n, len(a)) for n, a in (callable_parts(c.heads[0]) for c in gone)}:
                for key in (name, arity), (GIVEN + name, arity):
                    if isinstance(found := module.predicates.get(key), Predicate):
                        found.replace([rule for rule in found.living() if rule.clause not in gone])
        added = set(self.added)
        self.removed += [fact for fact in gone if fact not in added]
        self.clauses[:] = [clause for clause in self.clauses if clause not in gone]
        self.added = [fact for fact in self.added if fact not in gone]
        self.generation, self.version = self.generation + 1, self.version + 1
        return len(gone)

    def term(self, goal: Any) -> Term:
        """A goal that is given as text, as a term, or as a term of the `problog` package."""
        if isinstance(goal, str):
            return read_term(goal, self.operators)
        term = goal if isinstance(goal, Struct) else self.loaders.foreign_term(goal)
        if term is None:
            raise ProgramError(f"a goal is text or a term, not {type(goal).__name__} {goal!r:.60}")
        return term

    def add_clause(self, term: Term) -> None:
        """Add one clause or directive, given as a term."""
        self.place = self.place._replace(directory=self.directory)
        self.take(term, None)

    @property
    def directives_may_load(self) -> bool:
        """Whether the pending directives may add files, and can run without a question."""
        if not self.directives:
            return False
        self.read_runs()
        bodies = [directive.goal for directive in self.directives]
        bodies += [clause.body for clause in self.single if clause.body != "true"]
        goals = {term for body in bodies for term in subterms(body) if type(term) is Struct}
        keys = {(goal.name, len(goal.args)) for goal in goals if goal.name != CONS}
        has_list = any(arguments(g, CONS, 2) for body in bodies for g in operands(body, ","))
        asks = any(name.startswith("subquery") for name, _ in keys)
        return not asks and (has_list or not keys.isdisjoint(LOADING_GOALS))

    def register(self, name: str, arity: int, function: Callable[..., Any]) -> None:
        """Make a Python function a predicate, as `Program.register` describes."""
        self.add_foreign(name, arity, PlainFunction(name, arity, function))

    def add_foreign(self, name: str, arity: int, solve: Callable[[Terms], Iterable[Terms]]) -> None:
        """Define a predicate by a function from its arguments to all of their solutions."""
        self.read_runs()
        predicates = self.place.module.predicates
        if (name, arity) in IN_PLACE or getattr(predicates.get((name, arity)), "rules", None):
            raise ProgramError(f"{indicator(name, arity)} is already defined")
        predicates[name, arity] = Foreign(solve)
        self.generation += 1
        self.version += not self.place.module.is_library

    def resolve(self, key: Key, module: Module, is_meta: bool = False) -> Any:
        """The predicate or builtin that a goal in `module` calls, or `None`."""
        self.read_runs()
        found = next(filter(None, self._meanings(key, module, is_meta)), None)
        if key in self.table_keys and found is self.user.predicates[key]:
            standard = self._standard(key)
            return found if standard is None else partial(table_or_builtin, found, standard)
        return found

    def _standard(self, key: Key) -> Any:
        """What a name would mean if the program did not define it."""
        if imported := self.user.imports.get(key):
            return imported[0].find(imported[1])
        offered = (library.find(key) for library in self._autoload() if key in library.offered())
        return BUILTINS.get(key) or next(offered, None)

    @property
    def has_ambiguous_tables(self) -> bool:
        """Whether some table of a database is named like a standard predicate."""
        return any(map(self._standard, self.table_keys))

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
                is_own = name.endswith(".pl")
                path = OWN_LIBRARY / name if is_own else self.loaders.library_path(name)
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
