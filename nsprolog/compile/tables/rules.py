"""A problem as a flat list of short rules, with the evidence built in."""

from collections import Counter
from itertools import chain
from typing import NamedTuple

from nsprolog.circuit import ONE, ZERO
from nsprolog.compile.folding import literal_node
from nsprolog.compile.gates import Gates
from nsprolog.compile.problem import Problem
from nsprolog.ground.formula import Body

_SHORT_BODY = 4


class Rule(NamedTuple):
    """`head` holds where `body` does and, if there is one, the rule's own coin comes up.

    coin: the circuit nodes for the success and failure of a variable that nothing else mentions.
    vertices: the head, then the atoms and variables of the body, each once.
    """

    head: int
    body: Body
    coin: tuple[int, int] | None
    vertices: tuple[int, ...]


class Rules:
    """The rules of a problem, in which each answer and each observation is an atom.

    items: all rules. An atom has at least one, and follows those it uses except within a cycle.
    answers: the atom for each of the problem's answers.
    observed: the values that the evidence leaves to some atoms.
    """

    def __init__(self, problem: Problem, gates: Gates) -> None:
        self.problem = problem
        self._bodies = dict(problem.rules)
        self._last_node = max(chain(problem.rules, problem.leaves))
        self.answers = [x if x in problem.rules else self._atom([(x,)]) for x in problem.answers]
        self.observed: dict[int, set[bool]] = {}
        for literal in problem.evidence:
            if abs(literal) not in problem.rules:
                literal = self._atom([(literal,)])
            self.observed.setdefault(abs(literal), {False, True}).discard(literal < 0)
        self._bodies = self._simplified()
        self.items = self._flattened(gates)

    def _atom(self, bodies: list[Body]) -> int:
        self._last_node += 1
        self._bodies[self._last_node] = bodies
        return self._last_node

    def _simplified(self) -> dict[int, list[Body]]:
        """The bodies without observed atoms, which cuts the graph, and without long bodies."""
        cycles = self.problem.cycles
        holding = {x for x in self.problem.evidence if abs(x) in self.problem.rules}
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
            # Many bodies over the same atoms are a table already, and splitting would not help.
            longest = _SHORT_BODY + len(bodies).bit_length() - 1
            if max(map(len, bodies), default=0) > longest:
                bodies = [self._split(x, atom) if len(x) > longest else x for x in bodies]
            self._bodies[atom] = bodies
        return self._bodies

    def _split(self, body: Body, head: int) -> Body:
        """`body`, as the negation of an atom that holds where any one of its literals fails."""
        cycles = self.problem.cycles
        cycle = cycles.get(head, ())
        fails = self._atom([(-x,) for x in body if cycles.get(x) is not cycle])
        return (-fails, *(x for x in body if cycles.get(x) is cycle))

    def _flattened(self, gates: Gates) -> list[Rule]:
        problem = self.problem
        vertex = {atom: atom for atom in self._bodies}
        vertex.update((node, leaf[0]) for node, leaf in problem.leaves.items())
        vertex.update([(-node, name) for node, name in vertex.items()])
        vertex_of = vertex.__getitem__
        literals = chain.from_iterable(chain.from_iterable(self._bodies.values()))
        uses = Counter(map(vertex_of, literals))
        private = {x for x, name in vertex.items() if uses[name] == 1 and name in problem.labels}
        items = []
        for atom, bodies in self._bodies.items():
            if not bodies:
                items.append(Rule(atom, (), (ZERO, ONE), (atom,)))
            for body in bodies:
                coin = None
                if not private.isdisjoint(body):
                    own = max(private.intersection(body))
                    coin = literal_node(problem, gates, own), literal_node(problem, gates, -own)
                    at = body.index(own)
                    body = body[:at] + body[at + 1 :]
                vertices = tuple(dict.fromkeys((atom, *map(vertex_of, body))))
                items.append(Rule(atom, body, coin, vertices))
        return items
