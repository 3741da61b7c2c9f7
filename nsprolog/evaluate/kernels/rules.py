"""The passes over a proof graph's rules, forward for values and backward for their gradients.

`columns` and `blocks` are those of a `Packed` graph, or some consecutive blocks. `values` and
`adjoints` have one row per node and one lane per example and dimension. A forward pass adds to
the heads, which start at zero. Each pass is compiled when it is first needed.
"""

import math
from typing import Any

import numpy as np

from nsprolog.jit import cached

# Indices are unsigned, which spares the test for a negative one and lets loops be vectorised.
_index = np.uint64


@cached
def sum_product(columns: Any, blocks: Any, values: Any) -> None:
    """+ and ×."""
    lanes = _index(values.shape[1])
    for block in range(len(blocks)):
        start, count, width = blocks[block, 0], blocks[block, 1], blocks[block, 2]
        for at in range(start, start + count):
            head, a = columns[_index(at)], columns[_index(at + count)]
            if blocks[block, 3]:
                for lane in range(lanes):
                    values[head, lane] += 1 - values[a, lane]
            elif width == 2:
                b = columns[_index(at + 2 * count)]
                for lane in range(lanes):
                    values[head, lane] += values[a, lane] * values[b, lane]
            elif width == 3:
                b, c = columns[_index(at + 2 * count)], columns[_index(at + 3 * count)]
                for lane in range(lanes):
                    values[head, lane] += values[a, lane] * values[b, lane] * values[c, lane]
            else:
                for lane in range(lanes):
                    term = values[a, lane]
                    for factor in range(2, width + 1):
                        term *= values[columns[_index(at + factor * count)], lane]
                    values[head, lane] += term


@cached
def sum_product_back(columns: Any, blocks: Any, values: Any, adjoints: Any, shares: Any) -> None:
    """The gradient of `sum_product`. `shares` has room for the factors of any rule."""
    lanes = _index(values.shape[1])
    for block in range(len(blocks) - 1, -1, -1):
        start, count, width = blocks[block, 0], blocks[block, 1], blocks[block, 2]
        for at in range(start, start + count):
            head, a = columns[_index(at)], columns[_index(at + count)]
            if blocks[block, 3]:
                for lane in range(lanes):
                    adjoints[a, lane] -= adjoints[head, lane]
            elif width == 2:
                b = columns[_index(at + 2 * count)]
                for lane in range(lanes):
                    adjoints[a, lane] += adjoints[head, lane] * values[b, lane]
                for lane in range(lanes):
                    adjoints[b, lane] += adjoints[head, lane] * values[a, lane]
            elif width == 3:
                b, c = columns[_index(at + 2 * count)], columns[_index(at + 3 * count)]
                for own, x, y in ((a, b, c), (b, a, c), (c, a, b)):  # apart, so as to be vectorised
                    for lane in range(lanes):
                        others = values[x, lane] * values[y, lane]
                        adjoints[own, lane] += adjoints[head, lane] * others
            else:
                for lane in range(lanes):
                    shares[1] = adjoints[head, lane]
                    for factor in range(1, width):
                        node = columns[_index(at + factor * count)]
                        shares[factor + 1] = shares[factor] * values[node, lane]
                    after = 1.0
                    for factor in range(width, 0, -1):
                        node = columns[_index(at + factor * count)]
                        adjoints[node, lane] += shares[factor] * after
                        after *= values[node, lane]


@cached
def log_sum(columns: Any, blocks: Any, values: Any) -> None:
    """`sum_product` on logarithms."""
    for block in range(len(blocks)):
        start, count, width = blocks[block, 0], blocks[block, 1], blocks[block, 2]
        for at in range(start, start + count):
            head = columns[at]
            for lane in range(values.shape[1]):
                term, total = 0.0, values[head, lane]
                for factor in range(1, width + 1):
                    term += values[columns[at + factor * count], lane]
                if blocks[block, 3]:
                    term = math.log(-math.expm1(term))
                if total == -math.inf:
                    values[head, lane] = term
                elif total > term:
                    values[head, lane] = total + math.log1p(math.exp(term - total))
                else:
                    values[head, lane] = term + math.log1p(math.exp(total - term))


@cached
def log_sum_back(columns: Any, blocks: Any, values: Any, adjoints: Any) -> None:
    """The gradient of `log_sum`."""
    for block in range(len(blocks) - 1, -1, -1):
        start, count, width = blocks[block, 0], blocks[block, 1], blocks[block, 2]
        for at in range(start, start + count):
            head = columns[at]
            for lane in range(values.shape[1]):
                if adjoints[head, lane] == 0 or values[head, lane] == -math.inf:
                    continue
                term = 0.0
                for factor in range(1, width + 1):
                    term += values[columns[at + factor * count], lane]
                share = adjoints[head, lane] * math.exp(term - values[head, lane])
                for factor in range(1, width + 1):
                    node = columns[at + factor * count]
                    adjoints[node, lane] += -share if blocks[block, 3] else share


@cached
def best(
    columns: Any, blocks: Any, values: Any, winners: Any, multiply: bool, step: int, slack: float
) -> bool:
    """max with × if `multiply`, and otherwise with +. Returns whether any value rose by `slack`.

    `winners` [nodes, lanes, 3] gets the place of each node's best rule in `columns`, and its
    block's numbers of rules and factors. With a `step` of -1 a block's rules are taken last first.
    """
    rose = False
    for block in range(len(blocks)):
        start, count, width = blocks[block, 0], blocks[block, 1], blocks[block, 2]
        for number in range(count):
            at = start + (number if step > 0 else count - 1 - number)
            head, a = columns[_index(at)], columns[_index(at + count)]
            for lane in range(_index(values.shape[1])):
                term, top = values[a, lane], values[head, lane]
                for factor in range(2, width + 1):
                    other = values[columns[_index(at + factor * count)], lane]
                    term = term * other if multiply else term + other
                if term > top + slack or (term != term and top == top):  # NaN must not vanish
                    values[head, lane], rose = term, True
                    winners[head, lane, 0] = at
                    winners[head, lane, 1] = count
                    winners[head, lane, 2] = width
    return rose


@cached
def best_back(
    columns: Any, values: Any, winners: Any, multiply: bool, adjoints: Any, work: Any
) -> None:
    """The gradient of `best`, which follows the winners. `work` is [2, nodes], and all zero."""
    readers, ready = work[0], work[1]
    for lane in range(values.shape[1]):
        for node in range(len(values)):
            at, count = winners[node, lane, 0], winners[node, lane, 1]
            for factor in range(1, winners[node, lane, 2] + 1):
                readers[columns[at + factor * count]] += 1
        waiting = 0
        for node in range(len(values)):
            if not readers[node]:
                ready[waiting] = node
                waiting += 1
        while waiting:
            waiting -= 1
            head = ready[waiting]
            at, count, width = (
                winners[head, lane, 0],
                winners[head, lane, 1],
                winners[head, lane, 2],
            )
            for factor in range(1, width + 1):
                node, share = columns[at + factor * count], adjoints[head, lane]
                if multiply and share:  # a winner has no factor of 0
                    share *= values[head, lane] / values[node, lane]
                adjoints[node, lane] += share
                readers[node] -= 1
                if not readers[node]:
                    ready[waiting] = node
                    waiting += 1
        for node in range(len(values)):
            readers[node] = 0
