"""Making circuits gate by gate."""

from array import array
from collections.abc import Iterable
from itertools import accumulate

from nsprolog.circuit.circuit import FIRST_LABEL, ONE, ZERO, Circuit
from nsprolog.errors import DataError


class Builder:
    """Makes a circuit over choices with the given numbers of outcomes, folding constants away.

    Nodes are integers. An integer in place of the counts means that many Boolean variables.

    >>> builder = Builder(2)
    >>> a, not_a, b = builder.literal(1), builder.literal(-1), builder.literal(2)
    >>> builder.build([builder.add(a, builder.mul(not_a, b))])
    <Circuit: 2 choices, 2 gates, 3 elements, 1 roots>
    """

    def __init__(self, outcome_counts: Iterable[int] | int) -> None:
        if isinstance(outcome_counts, int):
            outcome_counts = [2] * outcome_counts
        self.choice_offsets = array("i", accumulate(outcome_counts, initial=0))
        self.gate_offsets = array("i", [0])
        self.left = array("i")
        self.right = array("i")
        self.node_count = FIRST_LABEL + self.choice_offsets[-1]
        self._products: dict[tuple[int, int], int] = {}

    def label(self, choice: int, outcome: int) -> int:
        """The node of one outcome of a choice, both counted from 0."""
        offsets = self.choice_offsets
        if not (
            0 <= choice < len(offsets) - 1 and 0 <= outcome < offsets[choice + 1] - offsets[choice]
        ):
            raise DataError(f"the circuit has no outcome {outcome} of choice {choice}")
        return FIRST_LABEL + offsets[choice] + outcome

    def literal(self, literal: int) -> int:
        """The node of a Boolean variable, counted from 1 and negative for its negation."""
        if not 0 < abs(literal) < len(self.choice_offsets):
            raise DataError(f"the circuit has no variable {abs(literal)}")
        return self.label(abs(literal) - 1, int(literal < 0))

    def gate(self, pairs: Iterable[tuple[int, int]]) -> int:
        """The node for ⊕ of ``left ⊗ right`` over `pairs`."""
        lefts, rights = self.left, self.right
        start = len(lefts)
        for left, right in pairs:
            if left and right:
                lefts.append(left)
                rights.append(right)
        size = len(lefts) - start
        if size == 0:
            return ZERO
        if size == 1 and (lefts[-1] == ONE or rights[-1] == ONE):
            return lefts.pop() * rights.pop()  # ONE is 1, so this is the other node
        self.gate_offsets.append(start + size)
        self.node_count += 1
        return self.node_count - 1

    def add(self, *nodes: int) -> int:
        """The node for ⊕ of `nodes`."""
        return self.gate([(node, ONE) for node in nodes])

    def mul(self, *nodes: int) -> int:
        """The node for ⊗ of `nodes`, as a balanced tree whose products are shared."""
        if len(nodes) < 2:
            return nodes[0] if nodes else ONE
        if len(nodes) > 2:
            half = len(nodes) // 2
            nodes = self.mul(*nodes[:half]), self.mul(*nodes[half:])
        pair = nodes[0], nodes[1]
        if pair not in self._products:
            self._products[pair] = self.gate([pair])
        return self._products[pair]

    def build(
        self, roots: Iterable[int], given: Iterable[int] | None = None, as_written: bool = True
    ) -> Circuit:
        """The circuit so far. See `Circuit` for the arguments."""
        gates = self.gate_offsets, self.left, self.right
        return Circuit(self.choice_offsets, *gates, roots, given, as_written)
