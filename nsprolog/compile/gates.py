"""The gates that compilation has made so far, of which only some end up in the circuit."""

from collections.abc import Sequence
from itertools import accumulate, chain, compress

from nsprolog.circuit import FIRST_LABEL, ONE, ZERO, Circuit


class Gates:
    """A growing list of gates, numbered from `first`.

    A gate is a flat sequence ``left, right, left, right, ...`` of nodes other than `ZERO`.
    """

    def __init__(self, first: int) -> None:
        self.first = first
        self.items: list[Sequence[int]] = []

    @property
    def next_node(self) -> int:
        """The number that the next gate will get."""
        return self.first + len(self.items)

    def add(self, elements: Sequence[int]) -> int:
        """The node for a sum of products, with no new gate where none is needed."""
        if len(elements) == 2 and ONE in elements:
            return elements[0] * elements[1]  # ONE is 1, so this is the other node
        if not elements:
            return ZERO
        self.items.append(elements)
        return self.first + len(self.items) - 1

    def sum(self, nodes: Sequence[int]) -> int:
        """The node for ⊕ of `nodes`."""
        return self.add([factor for node in nodes if node for factor in (node, ONE)])

    def product(self, left: int, right: int) -> int:
        """The node for ``left ⊗ right``."""
        return left and right and self.add((left, right))

    def add_mark(self) -> int:
        """A new node whose value is one, as a factor by which to take `derivatives`."""
        self.items.append((ONE, ONE))
        return self.next_node - 1

    def derivatives(self, total: int, marks: Sequence[int]) -> list[int]:
        """For each mark, the sum of the terms of `total` that have it as a factor.

        This is backpropagation written out as gates, so it at most triples their number.
        """
        start = min(marks, default=self.next_node)
        incoming: dict[int, list[int]] = {mark: [] for mark in marks}
        above = incoming.keys()
        for node, elements in enumerate(self.items[start - self.first :], start):
            if not above.isdisjoint(elements):
                incoming[node] = []
        if total in incoming:
            incoming[total] += ONE, ONE
        for node in list(reversed(incoming))[: len(incoming) - len(set(marks))]:
            if outer := self.add(incoming.pop(node)):
                factors = iter(self.items[node - self.first])
                for left, right in zip(factors, factors):
                    if left in incoming:
                        incoming[left] += outer, right
                    if right in incoming:
                        incoming[right] += outer, left
        return [self.add(incoming[mark]) for mark in marks]

    def truncate(self, next_node: int) -> None:
        """Forget the gates from `next_node` on."""
        del self.items[next_node - self.first :]

    def circuit(
        self,
        counts: Sequence[int],
        roots: Sequence[int],
        given: int = ONE,
        as_written: bool = False,
    ) -> Circuit:
        """The gates that `roots` and `given` use, over choices with `counts` outcomes."""
        first = self.first
        used = [False] * self.next_node
        for node in (*roots, given):
            used[node] = True
        for node, elements in zip(range(self.next_node - 1, -1, -1), reversed(self.items)):
            if used[node]:
                for child in elements:
                    used[child] = True
        used[:first] = [True] * first
        kept = list(compress(self.items, used[first:]))
        moved = list(accumulate(used, initial=0)).__getitem__
        flat = list(map(moved, chain.from_iterable(kept)))
        offsets = [end >> 1 for end in accumulate(map(len, kept), initial=0)]
        choices = accumulate(counts, initial=0)
        ends = map(moved, roots), [moved(given)] * len(roots)
        return Circuit(choices, offsets, flat[::2], flat[1::2], *ends, as_written)


def label_nodes(counts: Sequence[int]) -> list[range]:
    """The nodes of each choice's labels, in a circuit whose choices have `counts` outcomes."""
    starts = accumulate(counts, initial=FIRST_LABEL)
    return [range(start, start + count) for start, count in zip(starts, counts)]
