"""A program's modules and clauses, and changes to them that can be taken back."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from nsprolog.errors import ProgramError
from nsprolog.ground.clauses import Clause, Rule, TableRow, negated
from nsprolog.ground.code import IN_PLACE
from nsprolog.ground.columns import FactTable
from nsprolog.ground.faults import callable_parts, indicator, iso_error
from nsprolog.ground.store import Key, Module, Predicate
from nsprolog.limits import Budget
from nsprolog.syntax.facts import Facts
from nsprolog.syntax.operators import Operators
from nsprolog.syntax.terms import Struct, Term, Var, make_term, struct, subterms

# A predicate with negated heads keeps its two kinds of rules under names with these prefixes.
GIVEN, DENIED = "$given ", "$denied "
RESERVED = IN_PLACE | {("call", 1)}
# What a goal has changed: each predicate's earlier rules, or None if the goal made it.
Journal = dict[Predicate, list[Rule] | None]


class MustLoad(Exception):
    """Stops a search at a goal such as ``consult(File)``, to start again once it has been done.

    So no clauses are loaded under a search that may still be taken back.
    """

    def __init__(self, goal: Term, module: Module, directory: Path) -> None:
        self.goal, self.module, self.directory = goal, module, directory


class Database(ABC):
    """The clauses that the solver runs.

    `generation` changes when a name may mean another predicate, `version` when rules change.
    """

    def __init__(self) -> None:
        self.user = Module("user")
        self.modules = {"user": self.user}
        self.operators = Operators()
        self.unknown_fails = False
        self.arguments: list[str] = []  # for cmd_args/1
        self.directory = Path()
        self.directories: dict[str, Path] = {}  # of each source, by its name
        self.loaded_by_goals: dict[tuple[Term, Module, Path], range] = {}  # its clauses' numbers
        self.generation = 0
        self.version = 0
        self.clause_count = 0
        self._uncertain_names: set[str] | None = None

    @abstractmethod
    def resolve(self, key: Key, module: Module, is_meta: bool = False) -> Any:
        """The predicate or builtin that a goal in `module` calls, or `None`."""

    @abstractmethod
    def unknown(self, key: Key) -> ProgramError:
        """The error for a call of a predicate that does not exist."""

    @abstractmethod
    def read_runs(self, budget: Budget | None = None) -> None:
        """Make clauses of all that was put aside while reading."""

    def declare(self, key: Key, module: Module, journal: Journal | None = None) -> Predicate:
        """The predicate that `module` itself has under `key`, made if it is new."""
        predicate = module.predicates.get(key)
        if predicate is None and key not in RESERVED:
            predicate = module.predicates[key] = Predicate(key, module)
            self.generation += 1
            if journal is not None:
                journal[predicate] = None
        if not isinstance(predicate, Predicate):
            cause = f"{indicator(*key)} is built in and cannot be given clauses"
            details = ("modify", "static_procedure", struct("/", key))
            raise iso_error(cause, "permission_error", *details)
        if journal is not None and predicate not in journal:
            journal[predicate] = predicate.living()
        return predicate

    def add(
        self, clause: Clause, module: Module, journal: Journal | None = None, first: bool = False
    ) -> None:
        """Store a clause under each of its heads: last, or else `first`."""
        self.version += not module.is_library  # a library is loaded before its first use
        clause.number = self.clause_count
        self.clause_count += 1
        if journal is None:
            self._uncertain_names = None
        for number, head in enumerate(clause.heads):
            denied = negated(head)
            name, args = callable_parts(denied or head)
            key = (name, len(args))
            # Scopes are open: the library's clauses for `:` join the program's own.
            home = self.user if name == ":" else module
            if denied is not None or (DENIED + name, len(args)) in home.predicates:
                key = self._split(key, home, journal)[denied is not None]
            predicate = self.declare(key, home, journal)
            rule = Rule(args, clause, number, module)
            if first:
                predicate.replace([rule, *predicate.living()])
            else:
                predicate.append(rule)

    def add_ground(self, parts: list[Facts]) -> list[FactTable]:
        """Store facts of the program's own that were read together. Returns their tables."""
        by_key: dict[Key, list[Facts]] = {}
        for facts in parts:
            by_key.setdefault((facts.name, len(facts.columns)), []).append(facts)
        tables = []
        for key, own in by_key.items():
            if (DENIED + key[0], key[1]) in self.user.predicates:
                key = self._split(key, self.user, None)[0]
            predicate = self.declare(key, self.user)
            if own[0].places:
                kind = Clause if own[0].is_named else TableRow
                tables += predicate.extend(own, kind, self.clause_count)
        self.clause_count += sum(len(facts.places) for facts in parts)
        self.version += 1
        self._uncertain_names = None
        return tables

    def _split(self, key: Key, module: Module, journal: Journal | None) -> tuple[Key, Key]:
        """Make a predicate hold where a rule gives it and no rule with a negated head denies it."""
        name, arity = key
        given, denied = (GIVEN + name, arity), (DENIED + name, arity)
        if denied not in module.predicates:
            whole = self.declare(key, module, journal)
            self.declare(denied, module, journal)
            self.declare(given, module, journal).replace(whole.living())
            args = tuple(Var() for _ in range(arity))
            denial = struct("\\+", (make_term(denied[0], args),))
            body = struct(",", (make_term(given[0], args), denial))
            whole.replace([Rule(args, Clause((make_term(name, args),), (), body), 0, module)])
        return given, denied

    def roll_back(self, journal: Journal) -> None:
        """Take back the changes in a journal, and empty it."""
        for predicate, rules in journal.items():
            if rules is None:
                del predicate.module.predicates[predicate.key]
            else:
                predicate.replace(rules)
        self.generation += 1
        journal.clear()

    def seems_uncertain(self, predicate: Predicate) -> bool:
        """Whether a predicate mentions, however indirectly, one that has weights.

        This goes by names alone. It only steers the search, so it need not be exact.
        """
        return predicate.key[0] in self.uncertain_names()

    def uncertain_names(self) -> set[str]:
        """The names of the predicates that seem uncertain."""
        if self._uncertain_names is None:
            self._uncertain_names = self._find_uncertain_names()
        return self._uncertain_names

    def _find_uncertain_names(self) -> set[str]:
        self.read_runs()
        callers: dict[str, set[str]] = {}
        pending = []
        for module in self.modules.values():
            for (name, _), predicate in module.predicates.items():
                if getattr(predicate, "has_weights", False):
                    pending.append(name)
                    continue
                for rule in getattr(predicate, "single", ()):
                    for term in subterms(rule.clause.body):
                        called = term.name if type(term) is Struct else term
                        if type(called) is str:
                            callers.setdefault(called, set()).add(name)
        found = set(pending)
        while pending:
            new = callers.get(pending.pop(), set()) - found
            found |= new
            pending += new
        return found
