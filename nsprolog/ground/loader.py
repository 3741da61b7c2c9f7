"""Reading files into a database, and the directives that take effect while reading."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import repeat
from operator import attrgetter
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple
from unicodedata import normalize

from nsprolog.errors import DataError, Error, LimitError, Position, ProgramError, Source
from nsprolog.ground.builtins.kinds import atom, integer, items, natural
from nsprolog.ground.builtins.text import text_of
from nsprolog.ground.clauses import Clause, make_clause, negated
from nsprolog.ground.columns import FactTable
from nsprolog.ground.database import RESERVED, Database, MustLoad
from nsprolog.ground.faults import brief, callable_parts, indicator
from nsprolog.ground.rows import read_facts
from nsprolog.ground.store import Key, Module, Predicate
from nsprolog.ground.values import table_of, to_term
from nsprolog.io.inputs import Inputs
from nsprolog.io.text import read_source
from nsprolog.limits import Budget, Limits, collection_paused
from nsprolog.syntax.facts import Facts
from nsprolog.syntax.operators import joined
from nsprolog.syntax.reader import Sentence, read_program, read_run
from nsprolog.syntax.runs import GroundRun
from nsprolog.syntax.terms import (
    CONS,
    NIL,
    Struct,
    Term,
    Var,
    arguments,
    make_term,
    operands,
    split_list,
    struct,
)

OWN_LIBRARY = Path(__file__).parent / "library"
# Libraries whose predicates need no import.
_BUILT_IN = {"apply", "assert", "builtin", "db", "lists", "pairs", "tabling", "tensors", "yall"}
_SENTENCES_BETWEEN_CHECKS = 5000
_SETTINGS = "semiring", "semantics", "method"
_READING_RUNS = Lock()


class Declaration(NamedTuple):
    """A directive that a later stage interprets, such as ``network(...)``."""

    term: Term
    position: Position | None


class Directive(NamedTuple):
    """A goal to run once, after all clauses have been read."""

    goal: Term
    module: Module
    sentence: Sentence | None


class Loaders(NamedTuple):
    """What a theory needs of the `problog` package, which comes after it.

    library_path: the file of one of ProbLog's libraries, if there is one.
    load_python: adds the predicates of a Python file to a theory.
    foreign_term: a goal that is given as that package's term, or else `None`.
    """

    library_path: Callable[[str], Path | None]
    load_python: Callable[[Path, Any], None]
    foreign_term: Callable[[Any], Term | None]


class Unread(NamedTuple):
    """A run of ground rules that are not clauses yet, and the number that the first will have."""

    run: GroundRun
    source: Source
    first: int


class _Place(NamedTuple):
    """Where the sentences that are being read come from, and the module that gets them."""

    module: Module
    directory: Path


def _keys(term: Term) -> list[Key]:
    """The predicates that ``a/1, b//2`` or a list of such names."""
    keys = []
    for part in operands(term, ","):
        if part == NIL or arguments(part, CONS, 2):
            keys += [key for item in items(part) for key in _keys(item)]
        elif pair := arguments(part, "/", 2) or arguments(part, "//", 2):
            keys.append((atom(pair[0]), natural(pair[1]) + 2 * bool(arguments(part, "//", 2))))
        else:
            raise ProgramError(f"expected name/arity, found {brief(part)}")
    return keys


class Loader(Database):
    """A database that is filled from text.

    The program's own clauses are those in `made`, and those in `unread` runs of ground rules. A
    run becomes clauses when they are first needed, since tables can be had from it as it is.
    `single` is `made`, but may lack ground facts that are still columns, whose weights are numbers.
    """

    def __init__(self, loaders: Loaders, allow_python: bool, limits: Limits | None) -> None:
        super().__init__()
        self.loaders = loaders
        self.allow_python = allow_python
        self.limits = limits
        self.single: list[Clause] = []
        self._listed: dict[FactTable, int] = {}  # how many of its rows are in `single`
        self.unread: list[Unread] = []
        self.settings: dict[str, Declaration] = {}
        self.declarations: list[Declaration] = []
        self.directives: list[Directive] = []
        self.place = _Place(self.user, Path())
        self.files: dict[Path, Module] = {}
        self.table_keys: set[Key] = set()  # the predicates that only a database has named
        self.inputs = Inputs()
        self.stated: list[Term] = []  # every directive, as it was read

    @property
    def clauses(self) -> list[Clause]:
        """The program's own clauses, in order."""
        self.read_runs()
        return self.made

    @property
    def made(self) -> list[Clause]:
        """The program's own clauses apart from unread runs, in order."""
        self._list_rows()
        return self.single

    def _list_rows(self) -> None:
        with _READING_RUNS, collection_paused():
            for table in [table for table, count in self._listed.items() if count < len(table)]:
                count, self._listed[table] = self._listed[table], len(table)
                is_last = not self.single or self.single[-1].number < table.numbers[count]
                self.single += map(table.clause, range(count, len(table)))
                if not is_last:
                    self.single.sort(key=attrgetter("number"))

    @property
    def own_count(self) -> int:
        """The number of the program's own clauses."""
        rows = sum(len(table) - count for table, count in self._listed.items())
        return len(self.single) + rows + sum(len(each.run.heads) for each in self.unread)

    def read_runs(self, budget: Budget | None = None) -> None:
        if not self.unread:
            return
        with _READING_RUNS, (budget := budget or Budget()).stage("reading"), collection_paused():
            new = []
            for run, source, first in self.unread:
                for number, sentence in enumerate(read_run(run, source, self.operators), first):
                    new.append((number, make_clause(sentence.term, sentence)))
                    if number % _SENTENCES_BETWEEN_CHECKS == 0:
                        budget.check("reading", position=sentence.position)
            count, version = self.clause_count, self.version
            for self.clause_count, clause in new:
                self.add(clause, self.user)
                self.single.append(clause)
            self.single.sort(key=attrgetter("number"))
            for predicate in self.user.predicates.values():
                rules = getattr(predicate, "rules", [])
                if (ordered := sorted(rules, key=attrgetter("clause.number"))) != rules:
                    predicate.replace(ordered)
            self.clause_count, self.version, self.unread = count, version, []

    def _take_run(self, run: GroundRun, source: Source) -> None:
        """Put a run aside, unless a clause of it could be refused or mean more than it says."""
        heads = {head for terms in run.terms.values() for head in terms}
        keys = {(name, len(args)) for name, args in map(callable_parts, heads)}
        if self._may_define(keys) and self.has_only_settings and not any(map(negated, heads)):
            self.unread.append(Unread(run, source, self.clause_count))
            self.clause_count += len(run.heads)
            self.version += 1
        else:
            for sentence in read_run(run, source, self.operators):
                self.take(sentence.term, sentence)

    def _may_define(self, keys: set[Key]) -> bool:
        is_free = (isinstance(self.user.predicates.get(key), Predicate | None) for key in keys)
        return self.place.module is self.user and all(is_free) and keys.isdisjoint(RESERVED)

    def _take_facts(self, parts: list[Facts]) -> None:
        """Keep them as columns, unless one could be refused or they belong to another module."""
        if self._may_define({(facts.name, len(facts.columns)) for facts in parts}):
            self._add_rows(parts)
            return
        tables = [FactTable(facts, Clause, self.place.module) for facts in parts]
        for table, facts in zip(tables, parts):
            table.extend(facts, 0, 0)
        clauses = [table.clause(at) for table in tables for at in range(len(table))]
        for clause in sorted(clauses, key=attrgetter("number")):
            assert clause.sentence is not None
            self.take(clause.sentence.term, clause.sentence)

    @property
    def has_only_settings(self) -> bool:
        """Whether no directive has said more than the semiring, the semantics and the method."""
        return all(any(arguments(goal, name, 1) for name in _SETTINGS) for goal in self.stated)

    def add_facts(
        self, name: str, rows: Iterable[Any], weights: Iterable[float] | None = None
    ) -> None:
        """Add a fact per row of Python values, with one weight each if `weights` is given."""
        with collection_paused():
            table = table_of(name, rows)
            labels = None if weights is None else list(map(to_term, weights))
            if labels is not None and len(labels) != len(table):
                raise DataError(f"{name} has {len(table)} rows but {len(labels)} weights")
            if len(set(map(len, table))) > 1:
                raise DataError(f"the rows of {name} do not all have the same number of values")
            name = normalize("NFC", name)
            self.table_keys -= {(name, len(row)) for row in table[:1]}
            for row, label in zip(table, repeat(()) if labels is None else zip(labels)):
                self.add(clause := Clause((make_term(name, row),), label), self.user)
                self.single.append(clause)

    def _add_rows(self, parts: list[Facts]) -> None:
        for facts in parts:
            key = facts.name, len(facts.columns)
            if facts.is_named:
                self.table_keys.discard(key)
            elif key not in self.user.predicates:
                self.table_keys.add(key)
        for table in self.add_ground(parts):
            self._listed.setdefault(table, 0)

    def read(self, source: Source, module: Module, directory: Path) -> Module:
        """Add a text's sentences. Returns `module`, or the one that the text declares."""
        outer, self.place = self.place, _Place(module, directory)
        self.directories[source.name] = directory.resolve()
        budget = Budget(self.limits)
        try:
            with collection_paused():
                for number, sentence in enumerate(read_program(source, self.operators), 1):
                    if isinstance(sentence, GroundRun):
                        self._take_run(sentence, source)
                        continue
                    if isinstance(sentence, list):
                        self._take_facts(sentence)
                        budget.check("reading", position=Position(source, sentence[0].starts[0]))
                        continue
                    self.take(sentence.term, sentence)
                    if number % _SENTENCES_BETWEEN_CHECKS == 0:
                        budget.check("reading", position=sentence.position)
            return self.place.module
        finally:
            self.place = outer

    def load(self, path: Path, module: Module) -> Module:
        """Read a file, unless that has been done, and return the module that holds it."""
        key = path.resolve()
        if key not in self.files:
            self.files[key] = module
            with self.inputs.recording():
                self.files[key] = self.read(read_source(path, ProgramError), module, path.parent)
            self.modules.setdefault(str(key), self.files[key])
        return self.files[key]

    def take(self, term: Term, sentence: Sentence | None) -> None:
        """Add one clause or directive."""
        try:
            if type(term) is Struct and term.name in (":-", "?-") and len(term.args) == 1:
                self._directive(term.name, term.args[0], sentence)
                return
            clause = make_clause(term, sentence)
            if clause.body != "true" and arguments(clause.body, "aggregate", 5):
                self._use_module(struct("library", ("aggregate",)))
            self.add(clause, self.place.module)
            if self.table_keys and self.place.module is self.user:
                parts = map(callable_parts, clause.heads)
                self.table_keys -= {(name, len(args)) for name, args in parts}
            if not self.place.module.is_library:
                self.single.append(clause)
        except RecursionError:
            raise LimitError("this is nested too deeply", sentence and sentence.position) from None
        except Error as error:
            raise error.at(sentence and sentence.position) from None

    def load_for(self, asked: MustLoad) -> None:
        """Do what a goal such as ``consult(File)`` has asked for, as its directive would."""
        first = self.clause_count
        outer, self.place = self.place, _Place(asked.module, asked.directory)
        try:
            self._directive(":-", asked.goal, None)
        finally:
            self.place = outer
        self.loaded_by_goals[asked.goal, asked.module, asked.directory] = range(
            first, self.clause_count
        )
        self.version += 1

    def _directive(self, prefix: str, goal: Term, sentence: Sentence | None) -> None:
        if prefix == "?-":
            self.take(struct("query", (goal,)), sentence)
            return
        self.stated += [] if self.place.module.is_library else [goal]
        if self.unread and not self.has_only_settings:
            self.read_runs()
        parts = operands(goal, ",")
        while parts and (handler := self.handler(parts[0], sentence)):
            handler(*callable_parts(parts.pop(0))[1])
        if parts:
            goal = joined(parts, ",")
            if len(parts) > 1 and parts[-1] == "fail":  # a failure-driven loop is meant to fail
                goal = struct(";", (goal, "true"))
            goal = (arguments(goal, "initialization", 1) or (goal,))[0]
            self.directives.append(Directive(goal, self.place.module, sentence))

    def handler(self, goal: Term, sentence: Sentence | None = None) -> Callable[..., None] | None:
        """What to do for a directive that takes effect while reading, if `goal` is one."""
        if type(goal) is not Struct:
            return None
        match goal.name, len(goal.args):
            case ("consult" | "ensure_loaded" | "include" | "use_module", 1) | ("use_module", 2):
                return self._use_module
            case ".", 2:
                return lambda *_: self._use_module(goal)
            case "module", 2:
                return self._module
            case "op", 3:
                return self._operator
            case "dynamic" | "multifile" | "table", 1:
                return lambda names: self._declare(names, tabled=goal.name == "table")
            case "discontiguous" | "meta_predicate" | "style_check", 1:
                return lambda _: None  # these only silence warnings that are never given
            case "unknown", 1:
                return lambda value: self._set_flag("unknown", value)
            case "set_prolog_flag", 2:
                return self._set_flag
            case ("csv_load", 2 | 3) | ("sqlite_load", 1 | 2):
                return partial(self._load_data, goal.name)
            case "semiring" | "semantics" | "method", 1:
                return partial(self._set, goal.name, sentence)
            case ("network" | "rank", 2 | 3) | ("tensor" | "embedding" | "hide" | "decoder", 2):
                position = sentence and sentence.position
                return lambda *_: self.declarations.append(Declaration(goal, position))
        return None

    def _load_data(self, directive: str, name: Term, *args: Term) -> None:
        with self.inputs.recording(), collection_paused():
            for facts in read_facts(directive, self.place.directory / text_of(name), *args):
                self._add_rows([facts])

    def _set(self, setting: str, sentence: Sentence | None, value: Term) -> None:
        if setting in self.settings and (stated := self.settings[setting].term) != value:
            raise ProgramError(f"the {setting} is already {brief(stated)}")
        self.settings[setting] = Declaration(value, sentence and sentence.locate(value))

    def _set_flag(self, flag: Term, value: Term) -> None:
        if flag == "unknown" and value in ("fail", "error"):
            self.unknown_fails = value == "fail"
        elif (flag, value) not in (("double_quotes", "string"), ("occurs_check", "true")):
            raise ProgramError(f"the flag {brief(flag)} cannot be set to {brief(value)}")

    def _declare(self, names: Term, tabled: bool) -> None:
        for key in _keys(names):
            self.declare(key, self.place.module).declared_tabled |= tabled

    def _operator(self, priority: Term, kind: Term, names: Term) -> None:
        for name in split_list(names)[0] or [names]:
            self.operators.add(integer(priority), atom(kind), atom(name))

    def _module(self, name: Term, exports: Term) -> None:
        outer = self.place.module
        if outer is self.user and len(self.files) <= 1:
            return  # the main file's predicates are the program's own
        module = self.modules[atom(name)] = Module(atom(name), outer.is_library)
        module.exports = []
        for item in items(exports):
            if operator := arguments(item, "op", 3):
                self._operator(*operator)
            else:
                module.exports += _keys(item)
        self.place = self.place._replace(module=module)

    def _use_module(self, files: Term, selection: Term | None = None) -> None:
        home = self.place.module
        for name in split_list(files)[0] or [files]:
            if library := arguments(name, "library", 1):
                stem = text_of(library[0]).removesuffix(".pl")
                if stem in _BUILT_IN:
                    self._import(Module(stem, is_library=True), selection, renamed_only=True)
                    continue
                path, into = self.loaders.library_path(stem), Module(stem, is_library=True)
                if stem == "string.py":
                    path = OWN_LIBRARY / "string.pl"
                if path is None:
                    raise ProgramError(f"there is no library {brief(library[0])}")
            else:
                path, into = self._find(text_of(name)), home
            if path.suffix == ".py":
                with self.inputs.recording():
                    self.loaders.load_python(path, self)
            elif (module := self.load(path, into)) is not home:
                self._import(module, selection)

    def _find(self, name: str) -> Path:
        for suffix in ("", ".pl", ".py"):
            try:
                if (path := self.place.directory / f"{name}{suffix}").is_file():
                    return path
            except OSError:
                break
        raise ProgramError(f"there is no file {self.place.directory / name}")

    def _import(self, module: Module, selection: Term | None, renamed_only: bool = False) -> None:
        names = {key: key for key in module.offered()}
        if selection is not None:
            left_out = arguments(selection, "except", 1)
            names = names if left_out else {}
            for item in items(left_out[0] if left_out else selection):
                original, alias = arguments(item, "as", 2) or (item, None)
                for key in _keys(original):
                    if not module.is_library and key not in module.offered():
                        raise ProgramError(f"{module.name} does not export {indicator(*key)}")
                    names.pop(key, None)
                    if alias is not None and renamed_only:
                        self._alias((atom(alias), key[1]), key[0])
                    elif alias is not None or not (left_out or renamed_only):
                        names[key if alias is None else (atom(alias), key[1])] = key
        for here, there in names.items():
            self.place.module.imports.setdefault(here, (module, there))
        self.generation += 1

    def _alias(self, key: Key, name: str) -> None:
        args = [Var() for _ in range(key[1])]
        clause = Clause((make_term(key[0], args),), (), make_term(name, args))
        self.add(clause, library := Module(name, is_library=True))
        self.place.module.imports[key] = (library, key)
