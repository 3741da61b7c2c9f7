"""Making circuits gate by gate."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, chain, compress

from nsprolog.circuit.circuit import FIRST_LABEL, ONE, ZERO, Assumes, Circuit
from nsprolog.errors import DataError

_RUN = 16


class Builder:
    """Makes a circuit over choices with the given numbers of outcomes, folding constants away.

    Nodes are integers. An integer in place of the counts means that many Boolean variables.

    >>> builder = Builder(2)
    >>> a, not_a, b = builder.literal(1), builder.literal(-1), builder.literal(2)
    >>> builder.build([builder.add(a, builder.mul(not_a, b))])
    <Circuit: 2 choices, 2 gates, 3 elements, 1 roots>

    `gate`, `sum` and `product` take their nodes on trust, for compilers. `items` has the gates so
    far, numbered from `first`, each as ``left, right, left, right, ...``.
    """

    def __init__(self, outcome_counts: Iterable[int] | int, first: int | None = None) -> None:
        if isinstance(outcome_counts, int):
            outcome_counts = [2] * outcome_counts
        self._offsets = list(accumulate(outcome_counts, initial=0))
        self.first = FIRST_LABEL + self._offsets[-1] if first is None else first
        self.items: list[Sequence[int]] = []
        self._products: dict[tuple[int, ...], int] = {}
        self._runs: dict[Sequence[int], int] = {}

    @property
    def next_node(self) -> int:
        """The number that the next gate will get."""
        return self.first + len(self.items)

    def labels(self, choice: int) -> range:
        """The nodes of a choice's outcomes."""
        return range(FIRST_LABEL + self._offsets[choice], FIRST_LABEL + self._offsets[choice + 1])

    def label(self, choice: int, outcome: int) -> int:
        """The node of one outcome of a choice, both counted from 0."""
        if not (0 <= choice < len(self._offsets) - 1 and 0 <= outcome < len(self.labels(choice))):
            raise DataError(f"the circuit has no outcome {outcome} of choice {choice}")
        return self.labels(choice)[outcome]

    def literal(self, literal: int) -> int:
        """The node of a Boolean variable, counted from 1 and negative for its negation."""
        if not 0 < abs(literal) < len(self._offsets):
            raise DataError(f"the circuit has no variable {abs(literal)}")
        return self.label(abs(literal) - 1, int(literal < 0))

    def add(self, *nodes: int) -> int:
        """The node for ⊕ of `nodes`."""
        return self.sum(self._made(nodes))

    def mul(self, *nodes: int) -> int:
        """The node for ⊗ of `nodes`, as a balanced tree whose products are shared."""
        if len(nodes) > 2:
            half = len(nodes) // 2
            nodes = self.mul(*nodes[:half]), self.mul(*nodes[half:])
        if nodes not in self._products:
            left, right = (*self._made(nodes), ONE, ONE)[:2]
            self._products[nodes] = self.product(left, right)
        return self._products[nodes]

    def gate(self, elements: Sequence[int]) -> int:
        """The node for a sum of products, from their factors in turn, of which none is `ZERO`."""
        if len(elements) == 2 and ONE in elements:
            return elements[1] if elements[0] == ONE else elements[0]
        if not elements:
            return ZERO
        self.items.append(elements)
        return self.first + len(self.items) - 1

    def sum(self, nodes: Iterable[int]) -> int:
        """The node for ⊕ of `nodes`."""
        return self.gate([factor for node in nodes if node for factor in (node, ONE)])

    def sum_without(self, nodes: Sequence[int], left_out: Iterable[int]) -> int:
        """The node for ⊕ of `nodes` but for those at some places. Long runs of them are shared."""
        terms, start = [], 0
        for end in [*sorted(left_out), len(nodes)]:
            while start < end:
                size = min(start & -start or end, 1 << (end - start).bit_length() - 1)
                size = size if size >= _RUN else 1
                terms.append(self._run(nodes[start : start + size]))
                start += size
            start += 1
        return self.sum(terms)

    def _run(self, nodes: Sequence[int]) -> int:
        if len(nodes) < _RUN:
            return self.sum(nodes)
        if (key := nodes if isinstance(nodes, range) else tuple(nodes)) not in self._runs:
            half = len(nodes) // 2
            self._runs[key] = self.sum([self._run(nodes[:half]), self._run(nodes[half:])])
        return self._runs[key]

    def sum_of_products(self, pairs: Iterable[tuple[int, int]]) -> int:
        """The node for ⊕ of ``left ⊗ right`` over `pairs`."""
        return self.gate([factor for pair in pairs if ZERO not in pair for factor in pair])

    def product(self, left: int, right: int) -> int:
        """The node for ``left ⊗ right``."""
        return self.gate((left, right)) if left and right else ZERO

    def include(self, other: "Builder", labels: Sequence[int]) -> list[int]:
        """Add another builder's gates, with these as its labels. Returns where its nodes went."""
        nodes = [ZERO, ONE, *labels, *range(self.next_node, self.next_node + len(other.items))]
        is_moved = nodes != list(range(len(nodes)))
        self.items += (
            [[nodes[x] for x in each] for each in other.items] if is_moved else other.items
        )
        return nodes

    def truncate(self, next_node: int) -> None:
        """Forget the gates from `next_node` on."""
        del self.items[next_node - self.first :]
        self._products.clear()
        self._runs.clear()

    def build(
        self,
        roots: Iterable[int],
        given: Iterable[int] | None = None,
        assumes: Assumes = Assumes.NOTHING,
        totals: Circuit | None = None,
    ) -> Circuit:
        """The circuit of the gates that these roots use. See `Circuit` for the arguments."""
        first, roots = self.first, self._made(list(roots))
        given = [ONE] * len(roots) if given is None else self._made(list(given))
        if len(given) != len(roots):
            raise DataError(f"{len(roots)} roots cannot have {len(given)} given nodes")
        used = [False] * self.next_node
        for node in (*roots, *given):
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
        ends = map(moved, roots), map(moved, given)
        return Circuit(self._offsets, offsets, flat[::2], flat[1::2], *ends, assumes, totals)

    def _made(self, nodes: Sequence[int]) -> Sequence[int]:
        for node in nodes:
            if not 0 <= node < self.next_node:
                raise DataError(f"a circuit uses node {node}, which it has not made by then")
        return nodes
