"""Which conjunctions of a formula's literals can hold, by binary decision diagrams.

The work is bounded, and in doubt a conjunction is possible.
"""

from collections.abc import Container
from functools import reduce

from nsprolog.ground.formula import FALSE, TRUE, Body, Formula, Outcome

_FIRST_STEPS, _STEPS_PER_CALL, _STEPS_PER_LITERAL = 50_000, 50, 20
_DEEPEST = 300


class _TooLarge(Exception):
    pass


class Possibilities:
    """Sets of worlds as diagrams, which are `TRUE`, `FALSE` or a node, negative for its complement.

    unfinished: the formula's nodes that may yet get more bodies, and so may have either value.

    >>> from nsprolog.ground.formula import Choice
    >>> formula = Formula()
    >>> (a,) = formula.add_choice(Choice(("a",), (0.5,)))
    >>> one, same = formula.add_node([(a,)]), formula.add_node([(a,)])
    >>> worlds = Possibilities(formula, ())
    >>> worlds.split(worlds.split(TRUE, (one,))[0], (same,))[1] == FALSE
    True
    """

    def __init__(self, formula: Formula, unfinished: Container[int]) -> None:
        self._formula, self._unfinished = formula, unfinished
        self._nodes = [(0, 0, 0)] * 2  # each a variable, and where that is true and false
        self._unique: dict[tuple[int, int, int], int] = {}
        self._conjunctions: dict[tuple[int, int], int] = {}
        self._of: dict[int, int] = {}  # each of the formula's nodes
        self._unpicked: dict[int, int] = {}  # where a choice has none of the outcomes met so far
        self._steps = _FIRST_STEPS

    def split(self, worlds: int, cond: Body) -> tuple[int, int]:
        """Sets that hold those of `worlds` where `cond` holds, and those where it fails."""
        self._steps += _STEPS_PER_CALL
        for component in self._formula.components(cond, known=self._of):
            self._define(component)
        try:
            holds = self._all(cond)
            return self._both(worlds, holds), self._both(worlds, -holds)
        except _TooLarge:
            return worlds, worlds

    def union(self, first: int, second: int) -> int:
        """A set that holds both of these."""
        try:
            return -self._both(-first, -second)
        except _TooLarge:
            return TRUE

    def _define(self, component: list[int]) -> None:
        nodes, of = self._formula.nodes, self._of
        if isinstance(outcome := nodes[component[0]], Outcome):
            unpicked = self._unpicked.get(outcome.choice, TRUE)
            variable = len(self._nodes)
            of[component[0]] = self._node(variable, unpicked, FALSE)
            self._unpicked[outcome.choice] = self._node(variable, FALSE, unpicked)
            return
        rules = {node: bodies for node in component if isinstance(bodies := nodes[node], list)}
        literals = [literal for bodies in rules.values() for body in bodies for literal in body]
        self._steps += _STEPS_PER_LITERAL * len(literals)
        of.update(dict.fromkeys(component, FALSE))
        try:
            if any(node in self._unfinished for node in component):
                raise _TooLarge
            is_stale, is_cyclic = True, not rules.keys().isdisjoint(literals)
            while is_stale:
                is_stale = False
                for node, bodies in rules.items():
                    value = -reduce(self._both, [-self._all(body) for body in bodies], TRUE)
                    is_stale |= is_cyclic and value != of[node]
                    of[node] = value
        except _TooLarge:
            for node in component:
                of[node] = self._node(len(self._nodes), TRUE, FALSE)

    def _all(self, body: Body) -> int:
        return reduce(self._both, [self._of[x] if x > 0 else -self._of[-x] for x in body], TRUE)

    def _node(self, variable: int, high: int, low: int) -> int:
        """A later variable lies higher, so that what is built on top of a diagram leaves it be."""
        if high == low:
            return high
        if high < 0:
            return -self._node(variable, -high, -low)
        node = self._unique.setdefault((variable, high, low), len(self._nodes))
        if node == len(self._nodes):
            self._nodes.append((variable, high, low))
        return node

    def _both(self, first: int, second: int, depth: int = 0) -> int:
        if first in (second, FALSE) or second == TRUE:
            return first
        if first == TRUE or second == FALSE:
            return second
        if first == -second:
            return FALSE
        key = min(first, second), max(first, second)
        if key not in self._conjunctions:
            if self._steps <= 0 or depth > _DEEPEST:
                raise _TooLarge
            self._steps -= 1
            top = max(self._nodes[abs(first)][0], self._nodes[abs(second)][0])
            (a, b), (c, d) = self._branches(first, top), self._branches(second, top)
            high, low = self._both(a, c, depth + 1), self._both(b, d, depth + 1)
            self._conjunctions[key] = self._node(top, high, low)
        return self._conjunctions[key]

    def _branches(self, diagram: int, variable: int) -> tuple[int, int]:
        own, high, low = self._nodes[abs(diagram)]
        if own != variable:
            return diagram, diagram
        return (high, low) if diagram > 0 else (-high, -low)
