"""Evaluation on plain Python values."""

from collections.abc import Iterable
from decimal import Decimal, localcontext
from functools import reduce
from heapq import heappop, heappush
from itertools import chain, pairwise
from typing import Any

from nsprolog.circuit import FIRST_LABEL, ONE, Circuit, smooth
from nsprolog.errors import EvidenceError
from nsprolog.semirings.fixed.scalar import DECIMALS, FixedScalar, ScalarSemiring


class ZeroEvidence(EvidenceError):
    """Evidence whose value is the semiring's zero. `example` is its row, if it is in a batch."""

    def __init__(self, example: int | None = None) -> None:
        where = "" if example is None else f" in example {example} of the batch"
        super().__init__(f"the evidence is impossible{where}: its value is zero")
        self.example = example
        self.args = (example,)


def solve(
    circuit: Circuit, semiring: ScalarSemiring, rows: list[list[Any]], total_one: bool = False
) -> list[Any]:
    """The decoded value of each root. `rows` has each choice's labels, which may all `total_one`.

    >>> from nsprolog.semirings import scalar_semiring
    >>> either = Circuit([0, 2, 4], [0, 2], left=[2, 3], right=[1, 4], roots=[6])
    >>> solve(either, scalar_semiring("count"), [[1, 1], [1, 1]])
    [3]
    """
    with localcontext(DECIMALS):
        if total_one:
            ends = _ends(circuit, semiring, rows)
        elif semiring.rescales and circuit.totals is not None:
            ends = _rescaled_ends(circuit, circuit.totals, semiring, rows)
        else:
            ends = _ends(smooth(circuit), semiring, rows)
        values = []
        for root, given in ends:
            if given is not semiring.one:
                if semiring.is_zero(given):
                    raise ZeroEvidence
                root = semiring.divide(root, given) if semiring.divide else root
            values.append(semiring.decode(root))
        return values


def _ends(circuit: Circuit, semiring: ScalarSemiring, rows: list[list[Any]]) -> list[Any]:
    """For each root, its element and that of its evidence."""
    values = fold(circuit, semiring, chain.from_iterable(rows))
    return [(values[root], values[given]) for root, given in zip(circuit.roots, circuit.given)]


def _rescaled_ends(
    circuit: Circuit, totals: Circuit, semiring: Any, rows: list[list[Any]]
) -> list[Any]:
    """`_ends` with no smoothing: labels are divided by their totals, and the roots regain them."""
    shares = []
    for row in rows:
        total = reduce(semiring.add, row)
        if semiring.is_zero(total):  # any shares will do, as the total brings the zero back
            row, total = [semiring.one, *row[1:]], semiring.one
        shares.append([semiring.divide(label, total) for label in row])
    pairs = zip(_ends(circuit, semiring, shares), _ends(totals, semiring, rows))
    mul = semiring.mul
    return [
        (mul(mul(root, own), shared), mul(given, shared)) for (root, given), (own, shared) in pairs
    ]


def fold(circuit: Circuit, semiring: ScalarSemiring, labels: Iterable[Any]) -> list[Any]:
    """The value of every node, with the gates taken as written.

    Call it within ``localcontext(DECIMALS)`` to keep decimals from underflowing.
    """
    values = [semiring.zero, semiring.one, *labels]
    add, append, value = semiring.add, values.append, values.__getitem__
    # Lazy, so that each product is formed only once the gates before it have their values.
    products = map(semiring.mul, map(value, circuit.left), map(value, circuit.right))
    for start, end in pairwise(circuit.gate_offsets):
        total = next(products)
        if end - start == 2:
            total = add(total, next(products))
        else:
            for _ in range(end - start - 1):
                total = add(total, next(products))
        append(total)
    return values


def backward(
    circuit: Circuit, semiring: FixedScalar, values: list[Any], root: int
) -> dict[int, Decimal]:
    """The derivative of a node by each label below it, given the `fold` of the circuit.

    Where a maximum or a minimum is tied, it is that of the first tied term.
    """
    plus, times = semiring.definition.plus, semiring.definition.times
    first_gate, offsets = circuit.first_gate, circuit.gate_offsets
    left, right = circuit.left, circuit.right
    slopes, pending = {root: Decimal(1)}, [-root]
    while pending and -pending[0] >= first_gate:
        node = -heappop(pending)
        slope = slopes.pop(node)
        for element in range(offsets[node - first_gate], offsets[node - first_gate + 1]):
            a, b = left[element], right[element]
            if plus != "sum" and semiring.mul(values[a], values[b]) != values[node]:
                continue
            if times == "product":
                by_a, by_b = slope * values[b], slope * values[a]
            elif times == "sum":
                by_a = by_b = slope
            else:
                a, b, by_a, by_b = a if b == ONE or values[a] < values[b] else b, ONE, slope, slope
            if a in slopes:
                slopes[a] += by_a
            else:
                slopes[a] = by_a
                heappush(pending, -a)
            if b in slopes:
                slopes[b] += by_b
            else:
                slopes[b] = by_b
                heappush(pending, -b)
            if plus != "sum":
                break
    return {node: slope for node, slope in slopes.items() if node >= FIRST_LABEL}
