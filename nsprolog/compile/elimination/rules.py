"""A problem as a flat list of short rules, with the evidence built in."""

from collections import Counter
from itertools import chain
from typing import NamedTuple, TypeAlias

from nsprolog.circuit import ONE, Builder
from nsprolog.compile.elimination.groups import Groups
from nsprolog.compile.problem import Problem
from nsprolog.ground.formula import Body

NO_ATOM = 0
_SHORT_BODY = 4

# Atoms, each with the literal of one variable that it needs.
_Draw: TypeAlias = list[tuple[int, int]]


class Rule(NamedTuple):
    """Where `body` holds, one of `heads` comes up. They are all in one group.

    heads: pairs of an atom, or `NO_ATOM`, and the circuit node for its coming up. There is more
        than one where the rule has a variable of its own, which no other rule mentions.
    vertices: that group, then the groups and variables of the body, each once.
    """

    heads: tuple[tuple[int, int], ...]
    body: Body
    vertices: tuple[int, ...]


class Rules:
    """The rules of a problem, in which each answer and each observation is an atom.

    items: all rules. A group has at least one, and follows those it uses except within a cycle.
    members: the atoms of each group, which exclude each other. The first gives the group its name.
    states: for each group, the atoms that may be the one to hold, and `NO_ATOM` if none need to.
    observed: the groups that the evidence speaks of.
    answers: the atom for each of the problem's answers.
    """

    def __init__(self, problem: Problem, gates: Builder) -> None:
        self.problem = problem
        groups = Groups(problem)
        self.members, self._vertex = groups.members, groups.vertex
        self.states = {
            name: [*atoms] if name in groups.complete else [NO_ATOM, *atoms]
            for name, atoms in self.members.items()
        }
        self._bodies = {atom: problem.rules[atom] for atom in chain(*self.members.values())}
        self._last_node = max(self._vertex)
        self.answers = [x if x in problem.rules else self._atom([(x,)]) for x in problem.answers]
        self.observed: set[int] = set()
        for literal in problem.evidence:
            self._observe(literal if abs(literal) in problem.rules else self._atom([(literal,)]))
        self._simplify()
        self.items = self._flattened(gates)

    def _atom(self, bodies: list[Body]) -> int:
        atom = self._last_node = self._last_node + 1
        self._vertex[atom] = self._vertex[-atom] = atom
        self.members[atom], self.states[atom] = [atom], [NO_ATOM, atom]
        self._bodies[atom] = bodies
        return atom

    def _observe(self, literal: int) -> None:
        name = self._vertex[literal]
        self.observed.add(name)
        self.states[name] = [x for x in self.states[name] if (x == abs(literal)) == (literal > 0)]

    def _simplify(self) -> None:
        """Take observed atoms out of the bodies, which cuts the graph, and split long bodies."""
        cycles = self.problem.cycles
        holding: set[int] = set()
        for name in self.observed:
            states = self.states[name]
            holding.update(-atom for atom in set(self.members[name]).difference(states))
            if len(states) == 1:
                holding.update(states)
        failing = {-literal for literal in holding}
        decided = holding | failing
        given, self._bodies = self._bodies, {}
        for atom, bodies in given.items():
            cycle = cycles.get(atom, ())
            if not decided.isdisjoint(chain.from_iterable(bodies)):
                bodies = [
                    tuple(x for x in body if x not in holding or cycles.get(x) is cycle)
                    for body in bodies
                    if failing.isdisjoint(body)
                ]
            # Many bodies over the same atoms are a factor already, and splitting would not help.
            longest = _SHORT_BODY + len(bodies).bit_length() - 1
            if max(map(len, bodies), default=0) > longest:
                bodies = [self._split(x, atom) if len(x) > longest else x for x in bodies]
            self._bodies[atom] = bodies

    def _split(self, body: Body, head: int) -> Body:
        """`body`, as the negation of an atom that holds where any one of its literals fails."""
        cycles = self.problem.cycles
        cycle = cycles.get(head, ())
        outside: list[Body] = [(-x,) for x in body if cycles.get(x) is not cycle]
        if not outside:
            return body
        return (-self._atom(outside), *(x for x in body if cycles.get(x) is cycle))

    def _flattened(self, gates: Builder) -> list[Rule]:
        labels, vertex = self.problem.labels, self._vertex
        literals = chain.from_iterable(chain.from_iterable(self._bodies.values()))
        uses = Counter(map(vertex.__getitem__, literals))
        rare = {x: uses[v] for x, v in vertex.items() if v in labels and uses[v] <= len(labels[v])}
        # Bodies that differ only in the outcome of a rare variable may have it to themselves.
        alike: dict[tuple[int, int, Body], _Draw] = {}
        for atom, bodies in self._bodies.items():
            if not bodies:
                alike[vertex[atom], -atom, ()] = [(NO_ATOM, 0)]
            for body in bodies:
                if own := rare.keys() & body:
                    literal = min(own, key=rare.__getitem__) if len(own) > 1 else own.pop()
                    at = body.index(literal)
                    key = vertex[atom], vertex[literal], body[:at] + body[at + 1 :]
                    alike.setdefault(key, []).append((atom, literal))
                else:
                    alike[vertex[atom], -atom, body] = [(atom, 0)]
        items = []
        for (group, variable, rest), draw in alike.items():
            vertices = tuple(dict.fromkeys((group, *map(vertex.__getitem__, rest))))
            if variable < 0:
                items.append(Rule(((draw[0][0], ONE),), rest, vertices))
            elif len(draw) == uses[variable]:
                items.append(Rule(self._heads(variable, draw, gates), rest, vertices))
            else:
                vertices = tuple(dict.fromkeys((*vertices, variable)))
                items += (Rule(((atom, ONE),), (*rest, x), vertices) for atom, x in draw)
        return items

    def _heads(self, variable: int, draw: _Draw, gates: Builder) -> tuple[tuple[int, int], ...]:
        labels = self.problem.labels[variable]
        atoms = [NO_ATOM] * len(labels)
        for atom, literal in draw:
            named = self.problem.leaves[abs(literal)][1]
            for outcome in [named] if literal > 0 else set(range(len(labels))) - {named}:
                atoms[outcome] = atom
        if len(set(atoms)) == len(atoms):
            return tuple(zip(atoms, labels))
        by_atom: dict[int, list[int]] = {}
        for atom, label in zip(atoms, labels):
            by_atom.setdefault(atom, []).append(label)
        return tuple((atom, gates.sum(nodes)) for atom, nodes in by_atom.items())
