"""The ground program: choices, and atoms defined from them by rules that may be cyclic.

A literal is a node's number, negative for its negation. A node is either one outcome of a
choice or a list of bodies, and then it holds where all the literals of some body hold. Cycles
have their least-model meaning and never pass through a negation.
"""

from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple, TypeAlias

from nsprolog.errors import Position
from nsprolog.ground.weights import Weight
from nsprolog.syntax.terms import Term

TRUE = 1
FALSE = -1

Body: TypeAlias = tuple[int, ...]


class Choice(NamedTuple):
    """A ground probabilistic fact or rule instance, or a ground annotated disjunction.

    Outcome `i` makes `heads[i]` true. One more outcome, numbered `len(heads)`, makes none true:
    `Weighting.has_none` says whether the choice has it.

    weights: one per head.
    clause: the number of the source clause, which all of its ground instances share.
    exhaustive: true for a neural disjunction, which never has the outcome "none". Each of its
        weights is ``nn(Net,Inputs)``, and head `i` goes with the network's output `i`.
    """

    heads: tuple[Term, ...]
    weights: tuple[Weight, ...]
    position: Position | None = None
    clause: int = 0
    exhaustive: bool = False


class Outcome(NamedTuple):
    """The node that holds where choice number `choice` picks its head number `head`."""

    choice: int
    head: int


class Formula:
    """A growing ground program. It may hold nodes and choices that no answer needs.

    `kinds` has the type of each choice's first weight.

    >>> formula = Formula()
    >>> (a,) = formula.add_choice(Choice(("a",), (0.3,)))
    >>> formula.define([(a,), (-a, TRUE)])
    3
    """

    def __init__(self) -> None:
        self.nodes: list[Outcome | list[Body]] = [[], [()]]
        self.choices: list[Choice] = []
        self.kinds: set[type] = set()

    def add_choice(self, choice: Choice) -> range:
        """Add a choice, and return the nodes of its heads."""
        first, number = len(self.nodes), len(self.choices)
        self.choices.append(choice)
        self.kinds.add(type(choice.weights[0]))
        for head in range(len(choice.heads)):
            self.nodes.append(Outcome(number, head))
        return range(first, len(self.nodes))

    def add_node(self, bodies: list[Body]) -> int:
        """Add a node that keeps `bodies`, to which the caller may still append."""
        self.nodes.append(bodies)
        return len(self.nodes) - 1

    def define(self, bodies: list[Body]) -> int:
        """A literal that holds where one of `bodies` does, with no new node if none is needed."""
        if not bodies:
            return FALSE
        if len(bodies) == 1 and len(bodies[0]) == 1:
            return bodies[0][0]
        return TRUE if () in bodies else self.add_node(bodies)

    def children(self, node: int) -> Iterable[int]:
        """The nodes that a node's bodies mention, each once."""
        bodies = self.nodes[node]
        if not isinstance(bodies, list):
            return ()
        return {abs(literal): None for body in bodies for literal in body}

    def components(self, roots: Iterable[int], known: Container[int] = ()) -> Iterator[list[int]]:
        """The strongly connected components below some literals, each after those that it uses.

        The search passes over the nodes that are `known`.
        """
        finished = len(self.nodes) + 1
        low: dict[int, int] = {}
        unplaced: list[int] = []
        path: list[tuple[int, int, Iterator[int]]] = [(0, -1, map(abs, roots))]
        while True:
            node, place, children = path[-1]
            for child in children:
                if child not in low:
                    if child in known:
                        continue
                    low[child] = len(unplaced)
                    path.append((child, len(unplaced), iter(self.children(child))))
                    unplaced.append(child)
                    break
                if node and low[child] < low[node]:
                    low[node] = low[child]
            else:
                path.pop()
                if not path:
                    return
                if low[node] == place:
                    component = unplaced[place:]
                    del unplaced[place:]
                    for member in component:
                        low[member] = finished
                    yield component
                else:
                    parent = path[-1][0]
                    low[parent] = min(low[parent], low[node])
