"""Predicates, their indexes, and the modules in which names are looked up."""

from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from typing import Any, TypeAlias

from nsprolog.ground.clauses import Clause, Rule
from nsprolog.ground.columns import FactTable
from nsprolog.ground.unify import Terms
from nsprolog.syntax.facts import Facts
from nsprolog.syntax.terms import Struct, Term, Var, deref, is_fixed, substitute

Key: TypeAlias = tuple[str, int]
# An argument's number, or that with the number of an argument within it.
Place: TypeAlias = int | tuple[int, int]

_FEW_RULES = 3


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
                found = _in_order([found, rules]) if found else rules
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


def _in_order(lists: Sequence[Sequence[Rule]]) -> list[Rule]:
    return sorted(chain.from_iterable(lists), key=attrgetter("order"))


class Predicate:
    """The rules of one name and arity, indexed on whichever arguments calls have bound.

    Lists of rules only grow at their end or are replaced, so a call that is in progress goes on
    with the rules that it started with.

    single, tables: the rules that were added one by one, and the facts that came as columns.
    """

    def __init__(self, key: Key, module: "Module") -> None:
        self.key = key
        self.module = module
        self.single: list[Rule] = []
        self.tables: list[FactTable] = []
        self.only_facts = True
        self.declared_tabled = False
        self._erased = self._next_order = 0
        self._merged: list[Rule] | None = None
        self._indexes: dict[tuple[Place, ...], _Index] = {}
        self._switch: _Switch | None = None

    @property
    def rules(self) -> list[Rule]:
        """All of them, in order. This makes an object for each row of a table."""
        if self.tables and self._merged is None:
            self._merged = _in_order([self.single, *(table.rules() for table in self.tables)])
        return self._merged or self.single

    @property
    def has_weights(self) -> bool:
        """Whether some rule has a weight."""
        weighted = (table.weights is not None for table in self.tables)
        return any(weighted) or any(rule.clause.weights for rule in self.single)

    def extend(self, parts: list[Facts], kind: type[Clause], first_number: int) -> list[FactTable]:
        """Add facts that were read together after the other rules. Returns their tables."""
        tables = []
        for facts in parts:
            table = next((x for x in self.tables[-2:] if x.suits(facts, kind)), None)
            if table is None:
                self.tables.append(table := FactTable(facts, kind, self.module))
            table.extend(facts, first_number, self._next_order)
            tables.append(table)
        self._next_order += 1 + max(facts.places[-1] for facts in parts)
        self._merged = None
        return tables

    def append(self, rule: Rule) -> None:
        """Add a rule after the others."""
        rule.order = self._next_order
        self._next_order += 1
        self.single.append(rule)
        if self._merged is not None:
            self._merged.append(rule)
        self._switch = None
        if rule.clause.body != "true":
            self.only_facts = False
        for index in self._indexes.values():
            index.add(rule)

    @property
    def overlaps(self) -> bool:
        """Whether two of its rules may give the same atom, and some rule has a weight."""
        rules = self.single
        if not self.has_weights:
            return False
        heads = {rule.args for rule in rules}
        if self.tables:
            hashes = set(map(hash, chain(heads, *(table.rows() for table in self.tables))))
            is_open = not all(map(is_fixed, chain.from_iterable(heads)))
            return is_open or len(hashes) < len(rules) + sum(map(len, self.tables))
        if len(rules) < 2:
            return False
        if len(heads) < len(rules):
            return True
        if all(map(is_fixed, chain.from_iterable(heads))):
            return False
        places = ([rule.args[at] for rule in rules] for at in range(self.key[1]))
        return not any(all(map(is_fixed, x)) and len(set(x)) == len(rules) for x in places)

    def replace(self, rules: Sequence[Rule]) -> None:
        """Hold just these rules."""
        self.single, self._indexes, self._switch, self._erased = [], {}, None, 0
        self.tables, self._merged = [], None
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

    def candidates(self, args: Terms, with_rows: bool = True) -> Sequence[Rule]:
        """In order, some of the rules, among them all that match `args`. Some may be erased."""
        if self.tables and with_rows:
            return self._with_rows(args)
        if len(self.single) <= _FEW_RULES:
            if self._switch is None:
                self._switch = _switch(self.single)
            number, cases, default = self._switch
            if not cases:
                return default
            arg = args[number]
            while type(arg) is Var:
                if arg.ref is None:
                    return self.single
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
            return self.single
        shape = tuple(places)
        index = self._indexes.get(shape)
        if index is None:
            index = self._indexes[shape] = _Index(shape, self.single)
        return index.find(tuple(values))

    def _with_rows(self, args: Terms) -> Sequence[Rule]:
        args = tuple([substitute(arg) if type(arg) is Struct else arg for arg in map(deref, args)])
        places = tuple([place for place, arg in enumerate(args) if is_fixed(arg)])
        if not places:
            return self.rules
        values = tuple([args[place] for place in places])
        found = [table.find(places, values) for table in self.tables]
        if self.single:
            found.append(self.candidates(args, with_rows=False))
        found = [rules for rules in found if rules]
        return found[0] if len(found) == 1 else _in_order(found)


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
