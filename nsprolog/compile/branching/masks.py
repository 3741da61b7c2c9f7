"""A problem's rules as bits, so that one operation on integers reaches all that a value affects."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain

from nsprolog.compile.problem import Problem
from nsprolog.ground.formula import Body


def conjunctions(problem: Problem) -> dict[int, Body]:
    """The atoms that only name a part of other bodies, with that part."""
    literals = set(chain.from_iterable(chain.from_iterable(problem.rules.values())))
    roots = set(map(abs, problem.answers + problem.evidence))
    return {
        atom: bodies[0]
        for atom, bodies in problem.rules.items()
        if len(bodies) == 1 and -atom not in literals and atom not in roots
        if atom not in problem.cycles
    }


def places(mask: int) -> Iterator[int]:
    """The places of the set bits, from the lowest.

    >>> list(places(10))
    [1, 3]
    """
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


class Masks:
    """Each atom has a field of one bit per rule, and above it a guard bit. Users come later.

    Conjunctions are spelt out in the rules that use them. A root that is a leaf gets an atom.

    rules, guards: all the bits of each kind. Adding `rules` to some of them carries into the
        guards of the atoms that have any.
    fields, stratum: the rules of each atom, and those of its whole cycle.
    users, mentions: the rules that have a literal, and those that speak of an atom or a variable.
    watchers: for each atom and variable, the rules that may fire once it has a value.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self._parts = problem, conjunctions(problem)
        atoms = {x: bodies for x, bodies in problem.rules.items() if x not in self._parts}
        last = max(chain(problem.rules, problem.leaves))
        renamed = {}
        for literal in dict.fromkeys(problem.answers + problem.evidence):
            if abs(literal) in problem.leaves:
                renamed[literal] = last = last + 1
                atoms[last] = [(literal,)]
        self.answers = [renamed.get(x, x) for x in problem.answers]
        self.evidence = [renamed.get(x, x) for x in problem.evidence]
        self.heads: list[int] = []
        self.bodies: list[Body] = []
        self.fields: dict[int, int] = {}
        self.guard: dict[int, int] = {}
        self.users: dict[int, int] = defaultdict(int)
        self.watchers: dict[int, int] = defaultdict(int)
        self.free = 0  # the rules with no atom of their own cycle
        self._lay_out(atoms)
        self.rules, self.guards = sum(self.fields.values()), sum(self.guard.values())
        self.stratum = dict(self.fields)
        for cycle in {id(cycle): cycle for cycle in problem.cycles.values()}.values():
            self.stratum.update(dict.fromkeys(cycle, sum(map(self.fields.__getitem__, cycle))))
        self._index_variables()
        self._literals: dict[int, frozenset[int]] = {}
        self._needs: dict[int, tuple[frozenset[int], list[int]]] = {}

    def _lay_out(self, atoms: dict[int, list[Body]]) -> None:
        problem, users, cycles = self.problem, self.users, self.problem.cycles
        # The place of the last atom that each literal needs. No rule fires much before that one.
        latest = dict.fromkeys([*problem.leaves, *(-leaf for leaf in problem.leaves)], -1)
        order = list(problem.rules)
        for at, atom in enumerate(order):
            part = self._parts.get(atom)
            latest[atom] = latest[-atom] = max(map(latest.__getitem__, part)) if part else at
        for atom, bodies in atoms.items():
            first, cycle = len(self.heads), cycles.get(atom)
            self.fields[atom] = (1 << len(bodies)) - 1 << first
            self.guard[atom] = 1 << first + len(bodies)
            self.heads += [atom] * (len(bodies) + 1)
            self.bodies += [*bodies, ()]
            for place, body in enumerate(bodies, first):
                bit = 1 << place
                for literal in body:
                    users[literal] |= bit
                awaited = [x for x in body if cycles.get(x) is cycle] if cycle else ()
                self.free |= 0 if awaited else bit
                for other in awaited:
                    self.watchers[other] |= bit
                if (at := max(map(latest.__getitem__, body), default=-1)) >= 0:
                    self.watchers[order[at]] |= bit
        for atom, part in reversed(self._parts.items()):
            above = users.pop(atom, 0)
            for literal in part:
                users[literal] |= above

    def _index_variables(self) -> None:
        users = self.users
        self.mentions = {atom: users[atom] | users[-atom] for atom in self.fields}
        self.leaves: dict[int, dict[int, int]] = {variable: {} for variable in self.problem.labels}
        self.naming = dict.fromkeys(self.leaves, 0)  # the rules that need some outcome
        self.impossible = 0  # those that need two
        for leaf, (variable, outcome) in self.problem.leaves.items():
            self.leaves[variable][leaf] = outcome
            self.impossible |= self.naming[variable] & users[leaf]
            self.naming[variable] |= users[leaf]
            self.mentions[variable] = self.mentions.get(variable, 0) | users[leaf] | users[-leaf]
        self.watchers.update((variable, self.mentions[variable]) for variable in self.leaves)
        self._priority = Counter({x: self.mentions[x].bit_count() for x in self.leaves})

    def literals(self, place: int) -> frozenset[int]:
        """The literals of a rule, with its conjunctions spelt out."""
        body, known = self.bodies[place], self._literals
        pending = [x for x in body if x in self._parts]
        while pending:
            part = self._parts[pending[-1]]
            if missing := [x for x in part if x in self._parts and x not in known]:
                pending += missing
            else:
                known[pending.pop()] = self._spelt_out(part)
        return self._spelt_out(body)

    def _spelt_out(self, body: Body) -> frozenset[int]:
        named = [self._literals[x] for x in body if x in self._parts]
        return frozenset(body).difference(self._parts.keys() & body).union(*named)

    def needs(self, place: int) -> tuple[frozenset[int], list[int]]:
        """The atoms and variables of a rule; and its variables alone, the most shared first."""
        if place not in self._needs:
            nodes, labels = frozenset(map(abs, self.literals(place))), self.problem.labels
            leaves = self.problem.leaves.keys() & nodes
            variables = sorted(
                {self.problem.leaves[leaf][0] for leaf in leaves},
                key=lambda variable: (-self._priority[variable], len(labels[variable]), variable),
            )
            self._needs[place] = nodes.difference(leaves).union(variables), variables
        return self._needs[place]
