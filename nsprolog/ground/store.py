"""Predicates, their indexes, and the modules in which names are looked up."""

from collections.abc import Callable, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any, TypeAlias

from nsprolog.ground.clauses import Clause
from nsprolog.ground.unify import Terms
from nsprolog.syntax.terms import Struct, Term, Var, deref, is_fixed

Key: TypeAlias = tuple[str, int]
# An argument's number, or that with the number of an argument within it.
Place: TypeAlias = int | tuple[int, int]

_FEW_RULES = 3


class Rule:
    """One head of a clause, as stored under its predicate.

    `enter` is compiled on first use. `erased` is 0, or the database's version without the rule.
    """

    __slots__ = ("args", "clause", "enter", "erased", "head", "module", "order")

    def __init__(self, args: Terms, clause: Clause, head: int, module: "Module") -> None:
        self.args = args
        self.clause = clause
        self.head = head
        self.module = module
        self.order = 0
        self.erased = 0
        self.enter: Callable[..., Any] | None = None

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        return None, {name: getattr(self, name) for name in self.__slots__} | {"enter": None}


class _Index:
    """Rules by their values at some places, grouped by which of those places they fix."""

    def __init__(self, places: tuple[Place, ...], rules: list[Rule]) -> None:
        self.places = places
        self.groups: dict[tuple[int, ...] | None, dict[Terms, list[Rule]]] = {}
        for rule in rules:
            self.add(rule)

    def add(self, rule: Rule) -> None:
        fixed, values = [], []
        for number, place in enumerate(self.places):
            if isinstance(place, int):
                term = rule.args[place]
            else:
                outer = rule.args[place[0]]
                if type(outer) is not Struct or len(outer.args) <= place[1]:
                    continue
                term = outer.args[place[1]]
            if is_fixed(term):
                fixed.append(number)
                values.append(term)
        group = None if len(fixed) == len(self.places) else tuple(fixed)
        self.groups.setdefault(group, {}).setdefault(tuple(values), []).append(rule)

    def find(self, values: Terms) -> Sequence[Rule]:
        found: Sequence[Rule] = ()
        for fixed, buckets in self.groups.items():
            if rules := buckets.get(values if fixed is None else tuple(values[i] for i in fixed)):
                found = sorted([*found, *rules], key=attrgetter("order")) if found else rules
        return found


_Switch: TypeAlias = tuple[int, dict[Term, list[Rule]], list[Rule]]


def _switch(rules: list[Rule]) -> _Switch:
    """A cheap index: the first argument that a rule fixes, with the rules for each outer name."""
    for number in range(len(rules[0].args) if len(rules) > 1 else 0):
        args = [rule.args[number] for rule in rules]
        names = [arg.name if type(arg) is Struct else arg for arg in args]
        cases = {
            case: [rule for rule, name in zip(rules, names) if name == case or type(name) is Var]
            for case in names
            if type(case) is not Var
        }
        if cases:
            return number, cases, [rule for rule, name in zip(rules, names) if type(name) is Var]
    return 0, {}, rules


class Predicate:
    """The rules of one name and arity, indexed on whichever arguments calls have bound.

    Lists of rules only grow at their end or are replaced, so a call that is in progress goes on
    with the rules that it started with.
    """

    def __init__(self, key: Key, module: "Module") -> None:
        self.key = key
        self.module = module
        self.rules: list[Rule] = []
        self.only_facts = True
        self.declared_tabled = False
        self._erased = 0
        self._indexes: dict[tuple[Place, ...], _Index] = {}
        self._switch: _Switch | None = None

    def append(self, rule: Rule) -> None:
        """Add a rule after the others."""
        rule.order = self.rules[-1].order + 1 if self.rules else 0
        self.rules.append(rule)
        self._switch = None
        if rule.clause.body != "true":
            self.only_facts = False
        for index in self._indexes.values():
            index.add(rule)

    @property
    def overlaps(self) -> bool:
        """Whether two of its rules may give the same atom, and some rule has a weight."""
        rules = self.rules
        if len(rules) < 2 or not any(rule.clause.weights for rule in rules):
            return False
        heads = {rule.args for rule in rules}
        if len(heads) < len(rules):
            return True
        if all(map(is_fixed, chain.from_iterable(heads))):
            return False
        places = ([rule.args[at] for rule in rules] for at in range(self.key[1]))
        return not any(all(map(is_fixed, x)) and len(set(x)) == len(rules) for x in places)

    def replace(self, rules: Sequence[Rule]) -> None:
        """Hold just these rules."""
        self.rules, self._indexes, self._switch, self._erased = [], {}, None, 0
        for rule in rules:
            rule.erased = 0
            self.append(rule)

    def living(self) -> list[Rule]:
        """The rules that have not been erased."""
        return [rule for rule in self.rules if not rule.erased]

    def erase(self, rule: Rule, version: int) -> None:
        """Remove a rule, in constant time on average."""
        rule.erased = version
        self._erased += 1
        if 2 * self._erased > len(self.rules):
            self.replace(self.living())

    def candidates(self, args: Terms) -> Sequence[Rule]:
        """In order, some of the rules, among them all that match `args`. Some may be erased."""
        if len(self.rules) <= _FEW_RULES:
            if self._switch is None:
                self._switch = _switch(self.rules)
            number, cases, default = self._switch
            if not cases:
                return default
            arg = args[number]
            while type(arg) is Var:
                if arg.ref is None:
                    return self.rules
                arg = arg.ref
            return cases.get(arg.name if type(arg) is Struct else arg, default)
        places: list[Place] = []
        values = []
        for number, arg in enumerate(args):
            while type(arg) is Var and arg.ref is not None:
                arg = arg.ref
            if type(arg) is Struct and not arg.depth:
                for inner, part in enumerate(map(deref, arg.args)):
                    if is_fixed(part):
                        places.append((number, inner))
                        values.append(part)
            elif type(arg) is not Var:
                places.append(number)
                values.append(arg)
        if not places:
            return self.rules
        shape = tuple(places)
        index = self._indexes.get(shape)
        if index is None:
            index = self._indexes[shape] = _Index(shape, self.rules)
        return index.find(tuple(values))


class Module:
    """A name space: a program's own, one that a file declares, or a library's.

    A module's predicates are `Predicate`s, or Python functions wrapped as builtins.
    """

    def __init__(self, name: str, is_library: bool = False) -> None:
        self.name = name
        self.is_library = is_library
        self.needs_no_tables = False
        self.predicates: dict[Key, Any] = {}
        self.exports: list[Key] | None = None
        # For each name here, the module that lends it and its name there.
        self.imports: dict[Key, tuple[Module, Key]] = {}

    def offered(self) -> list[Key]:
        """The names that other modules may import."""
        return list(self.predicates) if self.exports is None else self.exports

    def find(self, key: Key) -> Any:
        """The predicate that this module defines or imports under `key`, if any."""
        module, seen = self, set()
        while key not in module.predicates:
            if key not in module.imports or (module, key) in seen:
                return None
            seen.add((module, key))
            module, key = module.imports[key]
        return module.predicates[key]
