"""The most probable assignments to some Boolean indicators, exactly.

Branch and bound is quick where few choices are summed out between the variables. Where many are,
its bounds are loose, but few candidates are undominated. So the two take turns.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import reduce
from heapq import heappop, heappush
from itertools import count
from operator import and_
from typing import Any, TypeAlias

from nsprolog.analysis.distribution import Distribution
from nsprolog.circuit import ONE

_ELEMENTS_PER_TURN = 100_000
_MOST_NUMBERS = 2_000_000

Pair: TypeAlias = tuple[int, int]


def best_assignments(
    distribution: Distribution, variables: Sequence[int], top: int
) -> list[tuple[Decimal, list[int]]]:
    """The `top` best outcomes of the variables, with their probabilities. Call it in `DECIMALS`."""
    bound = _Bound(distribution, variables)
    found: list[tuple[Decimal, list[int]]] = []
    turn, most = 1 + _ELEMENTS_PER_TURN // bound.size, 20_000
    for steps, result in enumerate(_branch_and_bound(bound), 1):
        distribution.budget.check("searching")
        if result and len(found := [*found, result]) == top:
            break
        if variables and steps == turn and most <= _MOST_NUMBERS:
            if rows := _by_dominance(distribution, variables, top, most):
                found = [(bound.probability(row), row) for row in rows]
                break
            turn, most = 10 * turn, 10 * most
    return sorted(found, key=lambda pair: -pair[0])


class _Bound:
    """The circuit, with a maximum in place of each sum of terms that disagree on a variable.

    A set of indicators' labels is a bit mask, in which variable `v` has bits 2v and 2v + 1.
    """

    def __init__(self, distribution: Distribution, variables: Sequence[int]) -> None:
        self.count, self.root = len(variables), distribution.root
        self.firsts = (4**self.count - 1) // 3
        index = {distribution.place[number]: at for at, number in enumerate(variables)}
        owners = distribution.owners.items()
        self.bits = {node: 1 << 2 * index[c] + at for node, (c, at) in owners if c in index}
        self._start = list(distribution.values)
        self._gates: list[tuple[int, Any, list[Pair]]] = []
        implied = dict(self.bits)  # for each node over variables, the labels in all of its terms
        for gate, pairs in enumerate(distribution.circuit.gates(), distribution.circuit.first_gate):
            if pairs[0][0] in implied or pairs[0][1] in implied:
                masks = {(a, b): implied.get(a, 0) | implied.get(b, 0) for a, b in pairs}
                implied[gate] = reduce(and_, masks.values())
                self._add(gate, pairs, masks)
        self.size = 1 + sum(len(pairs) for *_, pairs in self._gates)

    def _add(self, gate: int, pairs: list[Pair], masks: dict[Pair, int]) -> None:
        decided = reduce(and_, ((masks[x] | masks[x] >> 1) & self.firsts for x in pairs))
        groups: dict[int, list[Pair]] = {}
        for pair in pairs:
            groups.setdefault(masks[pair] & decided, []).append(pair)
        if len(groups) > 1:
            pairs = [group[0] for group in groups.values()]
            for at, group in enumerate(groups.values()):
                if len(group) > 1:
                    self._start.append(Decimal(0))
                    pairs[at] = len(self._start) - 1, ONE
                    self._add(pairs[at][0], group, masks)
        self._gates.append((gate, max if len(groups) > 1 else sum, pairs))

    def values(self, refused: int) -> list[Decimal]:
        """For each node, a bound on its value in the assignments without the `refused` labels."""
        values = list(self._start)
        for node, bit in self.bits.items():
            values[node] = Decimal(not bit & refused)
        for gate, combine, pairs in self._gates:
            values[gate] = combine([values[a] * values[b] for a, b in pairs])
        return values

    def flows(self, values: list[Decimal]) -> dict[int, Decimal]:
        """For each label that the root's bound rests on, by its bit, the part that does."""
        slopes = {self.root: Decimal(1)}
        for gate, combine, pairs in reversed(self._gates):
            if slope := slopes.pop(gate, None):
                if combine is max:
                    pairs = [max(pairs, key=lambda pair: values[pair[0]] * values[pair[1]])]
                for a, b in pairs:
                    if values[a] and values[b]:
                        slopes[a] = slopes.get(a, 0) + slope * values[b]
                        slopes[b] = slopes.get(b, 0) + slope * values[a]
        return {bit: slopes[node] for node, bit in self.bits.items() if node in slopes}

    def probability(self, outcomes: list[int]) -> Decimal:
        """That of a whole assignment, given the evidence."""
        refused = sum(1 << 2 * at + 1 - outcome for at, outcome in enumerate(outcomes))
        return self.given_evidence(self.values(refused)[self.root])

    def given_evidence(self, value: Decimal) -> Decimal:
        """A value of the root as a probability. In the distribution, each indicator halves it."""
        return value / self._start[self.root] / 2**self.count


def _branch_and_bound(bound: _Bound) -> Iterator[tuple[Decimal, list[int]] | None]:
    """After each pass over the circuit, the next best assignment or else `None`."""
    order = count(0, -1)  # the latest of equals goes first
    heap: list[tuple[Decimal, int, int, Any]] = [(Decimal("-inf"), 0, 0, None)]
    while heap:
        key, _, refused, flows = heappop(heap)
        if flows is None:
            values = bound.values(refused)
            if value := values[bound.root]:
                heappush(heap, (-value, next(order), refused, bound.flows(values)))
            yield None
        elif torn := [bit for bit in flows if bit & bound.firsts and bit << 1 in flows]:
            bit = max(torn, key=lambda bit: min(flows[bit], flows[bit << 1]))
            for label in (bit, bit << 1):
                heappush(heap, (key, next(order), refused | label, None))
        else:
            outcomes = [int(1 << 2 * at not in flows) for at in range(bound.count)]
            yield bound.given_evidence(-key), outcomes
            for at, outcome in enumerate(outcomes):  # the others, by where they first differ
                if not refused & (other := 1 << 2 * at + 1 - outcome):
                    heappush(heap, (key, next(order), refused | 1 << 2 * at + outcome, None))
                    refused |= other


def _by_dominance(
    distribution: Distribution, variables: Sequence[int], top: int, most: int
) -> list[list[int]] | None:
    import numpy as np

    from nsprolog.analysis.search.blocks import Array, Block, TooMany, Tree, undominated

    def prune(_block: Block, vectors: Array) -> Array:
        values, work = vectors.real, count()

        def beats(one: int, others: Array) -> Array:
            if next(work) * values.size > 200 * most:
                raise TooMany
            return (values[others] <= values[one] * (1 + 1e-13)).all(1)

        return undominated(np.argsort(-values.sum(1), kind="stable"), beats, top)

    with suppress(TooMany):
        return Tree(distribution, variables, {}).search(prune, most, rescale=True)[1][:top]
    return None
