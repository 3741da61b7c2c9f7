"""Atoms of which at most one can hold, such as the values of a node in a Bayesian network.

Treating k of them as one vertex leaves k + 1 states to guess among, in place of 2^k.
"""

from collections import Counter
from math import lcm

from nsprolog.compile.problem import Problem, nodes_in
from nsprolog.ground.formula import Body

_CANDIDATES = 4  # for each vertex of an atom's first body
_MAX_BODIES = 20_000


class Groups:
    """The atoms of a problem, in groups whose bodies provably exclude each other.

    vertex: for each literal, its variable or else the first atom of its group.
    members: the atoms of each group. A group follows those that it uses, except within a cycle.
    complete: the groups of which one atom always holds.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.vertex = {node: variable for node, (variable, _) in problem.leaves.items()}
        self.vertex.update([(-node, variable) for node, variable in self.vertex.items()])
        self._level = dict.fromkeys(problem.labels, 0)
        self._readers: dict[int, list[_Group]] = {}
        self._groups: dict[int, _Group] = {}
        for atom in problem.rules:
            if atom not in self.vertex:
                self._place(atom)
        ordered = sorted(self._groups, key=self._level.__getitem__)
        self.members = {name: self._groups[name].atoms for name in ordered}
        self.complete: set[int] = set()
        for name, atoms in self.members.items():
            if len(atoms) > 1 and self._is_complete(self._groups[name]):
                self.complete.add(name)

    def _place(self, atom: int) -> None:
        rules, vertex, levels = self._problem.rules, self.vertex, self._level
        if cycle := self._problem.cycles.get(atom):
            used = nodes_in(body for member in cycle for body in rules[member])
            level = 1 + max((levels[vertex[x]] for x in used if x in vertex), default=0)
            for member in cycle:
                self._open(member, level)
            return
        bodies = rules[atom]
        inputs = set(map(vertex.__getitem__, nodes_in(bodies)))
        level = 1 + max(map(levels.__getitem__, inputs), default=0)
        for literal in bodies[0]:
            for group in reversed(self._readers.get(vertex[literal], ())[-_CANDIDATES:]):
                if levels[group.atoms[0]] >= level and group.admits(bodies):
                    vertex[atom] = vertex[-atom] = group.atoms[0]
                    group.atoms.append(atom)
                    group.waiting += bodies
                    return
        group = self._open(atom, level)
        group.waiting += bodies
        for other in inputs:
            self._readers.setdefault(other, []).append(group)

    def _open(self, atom: int, level: int) -> "_Group":
        self.vertex[atom] = self.vertex[-atom] = atom
        self._level[atom] = level
        group = self._groups[atom] = _Group(atom, self.vertex)
        return group

    def _is_complete(self, group: "_Group") -> bool:
        """Whether the bodies are disjoint and between them cover all states of their inputs."""
        bodies = [body for atom in group.atoms for body in self._problem.rules[atom]]
        shares: Counter[int] = Counter()
        for body in bodies:
            covered = states = 1
            for literal in body:
                count = self._state_count(self.vertex[literal])
                states *= count
                covered *= 1 if literal > 0 else count - 1
            shares[states] += covered
        whole = lcm(*shares)
        total = sum(whole // states * covered for states, covered in shares.items())
        return total == whole and all(
            len(set(map(self.vertex.__getitem__, body))) == len(body)
            and group.overlapping(body).bit_count() == 1
            for body in bodies
        )

    def _state_count(self, vertex: int) -> int:
        if vertex in self._problem.labels:
            return len(self._problem.labels[vertex])
        return len(self.members[vertex]) + (vertex not in self.complete)


class _Group:
    """Some atoms, and an index of their bodies in which a set of bodies is a bit mask."""

    def __init__(self, atom: int, vertex: dict[int, int]) -> None:
        self.atoms = [atom]
        self.waiting: list[Body] = []  # not yet in the index
        self._vertex = vertex
        self._count = 0
        self._with_literal: dict[int, int] = {}
        self._with_vertex: dict[int, int] = {}  # in a positive literal

    def admits(self, bodies: list[Body]) -> bool:
        """Whether each of `bodies` contradicts each body of the group."""
        if self._count + len(self.waiting) + len(bodies) > _MAX_BODIES:
            return False
        return not any(map(self.overlapping, bodies))

    def overlapping(self, body: Body) -> int:
        """The group's bodies that no literal of `body` contradicts."""
        with_literal, with_vertex, vertex = self._with_literal, self._with_vertex, self._vertex
        while self.waiting:
            bit = 1 << self._count
            self._count += 1
            for literal in self.waiting.pop():
                with_literal[literal] = with_literal.get(literal, 0) | bit
                if literal > 0:
                    with_vertex[vertex[literal]] = with_vertex.get(vertex[literal], 0) | bit
        contradicted = 0
        for literal in body:
            contradicted |= with_literal.get(-literal, 0)
            if literal > 0:
                contradicted |= with_vertex.get(vertex[literal], 0) ^ with_literal.get(literal, 0)
        return (1 << self._count) - 1 ^ contradicted
