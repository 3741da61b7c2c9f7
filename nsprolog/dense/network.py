"""Finding the variables of a Bayesian network among ground rules, and filling their tables."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from graphlib import CycleError, TopologicalSorter
from itertools import chain, product
from math import prod
from operator import add
from typing import Any, NamedTuple, TypeAlias

from nsprolog.ground.formula import Body

# Heads, the chance of each and then of none if that can be, and a body. Atoms are above zero.
GroundRule: TypeAlias = tuple[tuple[int, ...], Sequence[float], Body]
# `sum`, or `max` in the semiring of that name.
Plus: TypeAlias = Callable[[Iterable[Any]], Any]

_ROWS_PER_RULE, _SPARE_ROWS = 16, 512


class NotBayesian(Exception):
    """These rules are no Bayesian network, or one that tables would not make quick."""


class NotDense(NotBayesian):
    """Some table would be too large, or its atoms do not exclude each other."""


class ConditionalTable(NamedTuple):
    """The chance of each state of a variable for each of its parents', the last changing fastest.

    A variable has a state for each of its atoms, and then one for none of them if that can be.
    """

    scope: tuple[int, ...]  # the parents, and then the variable
    shape: tuple[int, ...]
    entries: list[float]


class BayesNet:
    """Variables whose states are atoms that exclude each other. Each follows its parents.

    atoms, parents: those of each variable.
    variable: that of each literal. An atom that no rule can give has none.

    >>> network = BayesNet([((1,), (0.25, 0.75), ()), ((2,), (1.0,), (1,)), ((3,), (1.0,), (-1,))])
    >>> network.atoms, network.table(1)
    ([[1], [2, 3]], ConditionalTable(scope=(0, 1), shape=(2, 2), entries=[1.0, 0.0, 0.0, 1.0]))
    """

    def __init__(self, rules: Sequence[GroundRule], plus: Plus = sum) -> None:
        self.rules, self.plus = rules, plus
        self.atoms: list[list[int]] = []
        self.parents: list[tuple[int, ...]] = []
        self.variable: dict[int, int] = {}
        self._rules: list[list[GroundRule]] = []
        self._is_regular: list[bool] = []  # each body is one row, and names the parents in order
        self._tables: dict[int, ConditionalTable] = {}
        groups = _by_shared_heads(rules)
        group_of = {atom: at for at, (atoms, _) in enumerate(groups) for atom in atoms}
        literals = [set(chain.from_iterable([rule[2] for rule in own])) for _, own in groups]
        uses = [{group_of[abs(x)] for x in each if abs(x) in group_of} for each in literals]
        self._negated = {-x for each in literals for x in each if x < 0}
        layers = TopologicalSorter(dict(enumerate(uses)))
        try:
            layers.prepare()
        except CycleError:
            raise NotBayesian from None
        while layer := sorted(layers.get_ready()):
            latest: dict[tuple[int, ...], tuple[int, set[Body]]] = {}
            for at in layer:
                self._place(*groups[at], literals[at], latest)
            layers.done(*layer)

    def ancestors(self, variables: Iterable[int]) -> set[int]:
        """Some variables, and all that they depend on."""
        found = set(variables)
        pending = list(found)
        while pending:
            new = set(self.parents[pending.pop()]) - found
            found |= new
            pending += new
        return found

    def table(self, variable: int) -> ConditionalTable:
        """The table of a variable. Ask for those of its ancestors first, in order."""
        if variable not in self._tables:
            self._tables[variable] = self._filled(variable)
        return self._tables[variable]

    def states(self, literal: int) -> list[int]:
        """The states of its variable in which a literal holds."""
        variable = self.variable[literal]
        state = self.atoms[variable].index(abs(literal))
        if literal > 0:
            return [state]
        return [other for other in range(self.table(variable).shape[-1]) if other != state]

    def copy(self) -> "BayesNet":
        """The same network, to which views can be added."""
        other = copy(self)
        other.parents, other._tables = [*self.parents], {**self._tables}
        return other

    def view(self, variable: int, atoms: list[int]) -> tuple[int, dict[int, int]]:
        """A variable that tells only which of some atoms of another holds, and its atom by state.

        That is a new child, unless the atoms tell all states apart.
        """
        for ancestor in sorted(self.ancestors([variable]) - self._tables.keys()):
            self.table(ancestor)
        size, width = self.table(variable).shape[-1], len(atoms) + 1
        own = {self.states(atom)[0]: atom for atom in atoms}
        if width >= size:
            return variable, own
        places = dict(zip(own, range(width)))
        entries = [
            float(at == places.get(x, width - 1)) for x in range(size) for at in range(width)
        ]
        self.parents.append((variable,))
        number = len(self.parents) - 1
        self._tables[number] = ConditionalTable((variable, number), (size, width), entries)
        return number, dict(enumerate(atoms))

    def _place(
        self,
        atoms: list[int],
        rules: list[GroundRule],
        literals: set[int],
        latest: dict[tuple[int, ...], tuple[int, set[Body]]],
    ) -> None:
        """Add atoms to the latest variable with their parents if no row is in both, or to a new."""
        variable = self.variable
        if impossible := literals - variable.keys():
            dead = {literal for literal in impossible if literal > 0}
            rules = [
                (heads, chances, tuple(x for x in body if x not in impossible))
                for heads, chances, body in rules
                if dead.isdisjoint(body)
            ]
            atoms = list(dict.fromkeys(chain.from_iterable(rule[0] for rule in rules)))
            if not rules:
                return
        bodies = {rule[2] for rule in rules}
        scopes = {tuple(map(variable.__getitem__, body)): None for body in bodies}
        parents = tuple(dict.fromkeys(chain.from_iterable(scopes)))
        is_regular = list(scopes) == [parents] and all(
            len(self.atoms[variable[x]]) == 1 for x in literals - impossible if x < 0
        )
        may_merge = is_regular and self._negated.isdisjoint(atoms)
        number, taken = latest.get(parents, (-1, bodies)) if may_merge else (-1, bodies)
        if taken.isdisjoint(bodies):
            taken |= bodies
            self.atoms[number] += atoms
            self._rules[number] += rules
        else:
            number = len(self.atoms)
            self.atoms.append(atoms)
            self.parents.append(parents)
            self._rules.append(rules)
            self._is_regular.append(is_regular)
            if may_merge:
                latest[parents] = number, bodies
        for atom in atoms:
            variable[atom] = variable[-atom] = number

    def _filled(self, variable: int) -> ConditionalTable:
        rules, parents = self._rules[variable], self.parents[variable]
        sizes = [self.table(parent).shape[-1] for parent in parents]
        if (count := prod(sizes)) > _ROWS_PER_RULE * len(rules) + _SPARE_ROWS:
            raise NotDense
        state = {atom: at for at, atom in enumerate(self.atoms[variable])}
        none, width = len(state), len(state) + 1
        strides = {parent: width * prod(sizes[at + 1 :]) for at, parent in enumerate(parents)}
        entries = ([0.0] * none + [1.0]) * count
        given: dict[int, tuple[int, ...]] = {}
        certain: set[int] = set()
        plus: Any = add if self.plus is sum else self.plus
        for rows, (heads, chances, _) in zip(self._rows(variable, strides), rules):
            for row in rows:
                if row in given and (len(heads) > 1 or given[row] != heads):
                    raise NotDense
                given[row], rest = heads, entries[row + none]
                for head, chance in zip(heads, chances):
                    at = row + state[head]
                    entries[at] = plus(entries[at], rest * chance)
                if len(chances) > len(heads):
                    entries[row + none] = rest * chances[-1]
                else:
                    entries[row + none] = 0.0
                    certain.add(row)
        if len(certain) == count:
            del entries[none::width]
        return ConditionalTable((*parents, variable), (*sizes, len(entries) // count), entries)

    def _rows(self, variable: int, strides: dict[int, int]) -> Iterable[Iterable[int]]:
        """For each rule, the places in the table of the rows in which its body holds."""
        bodies = [rule[2] for rule in self._rules[variable]]
        offsets = {
            literal: [strides[self.variable[literal]] * state for state in self.states(literal)]
            for literal in set(chain.from_iterable(bodies))
        }
        if self._is_regular[variable] and all(offsets.values()):
            offset = {literal: own[0] for literal, own in offsets.items()}.__getitem__
            return [(sum(map(offset, body)),) for body in bodies]
        every = {
            parent: range(0, stride * self.table(parent).shape[-1], stride)
            for parent, stride in strides.items()
        }

        def rows(body: Body) -> Iterable[int]:
            allowed: dict[int, Iterable[int]] = dict(every)
            for literal in body:
                parent = self.variable[literal]
                allowed[parent] = [x for x in offsets[literal] if x in allowed[parent]]
            return map(sum, product(*allowed.values()))

        return map(rows, bodies)


def _by_shared_heads(rules: Sequence[GroundRule]) -> list[tuple[list[int], list[GroundRule]]]:
    """Groups of atoms that disjunctions tie together, each with its rules, in order."""
    by_heads: dict[tuple[int, ...], list[GroundRule]] = {}
    for rule in rules:
        by_heads.setdefault(rule[0], []).append(rule)
    group_of: dict[int, set[int]] = {}
    for heads in by_heads:
        group = group_of.get(heads[0], set())
        if not group.issuperset(heads):
            group.update(heads, *[group_of[atom] for atom in heads if atom in group_of])
            group_of.update(dict.fromkeys(group, group))
    groups: dict[int, tuple[list[int], list[GroundRule]]] = {}
    for heads, own in by_heads.items():
        if id(group := group_of[heads[0]]) not in groups:
            groups[id(group)] = sorted(group), []
        groups[id(group)][1].extend(own)
    return list(groups.values())
