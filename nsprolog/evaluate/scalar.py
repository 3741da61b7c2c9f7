"""Evaluation on plain Python values."""

from collections.abc import Iterable, Sequence
from decimal import localcontext
from itertools import pairwise
from typing import Any

from nsprolog.circuit import ONE, Circuit, smooth
from nsprolog.errors import EvidenceError
from nsprolog.ground.formula import Choice
from nsprolog.semirings.fixed.scalar import DECIMALS, ScalarSemiring


class ZeroEvidence(EvidenceError):
    """Evidence whose value is the semiring's zero. `example` is its row, if it is in a batch."""

    def __init__(self, example: int | None = None) -> None:
        where = "" if example is None else f" in example {example} of the batch"
        super().__init__(f"the evidence is impossible{where}: its value is zero")
        self.example = example
        self.args = (example,)


def solve(circuit: Circuit, semiring: ScalarSemiring, choices: Sequence[Choice]) -> list[Any]:
    """The decoded value of each root. `choices` are those of the circuit, in its order.

    >>> from nsprolog.semirings import scalar_semiring
    >>> either = Circuit([0, 2, 4], [0, 2], left=[2, 3], right=[ONE, 4], roots=[6])
    >>> choices = [Choice(("a",), (0.3,)), Choice(("b",), (0.6,))]
    >>> [solve(either, scalar_semiring(spec), choices) for spec in ("probability", "count")]
    [[0.72], [3]]
    """
    with localcontext(DECIMALS):
        labels = [label for choice in choices for label in semiring.labels(choice)]
        if not all(map(semiring.sums_to_one, choices)):
            circuit = smooth(circuit)
        values = fold(circuit, semiring, labels)
        if any(semiring.is_zero(values[given]) for given in set(circuit.given) - {ONE}):
            raise ZeroEvidence
        divide = semiring.divide
        return [
            semiring.decode(
                divide(values[root], values[given]) if divide and given != ONE else values[root]
            )
            for root, given in zip(circuit.roots, circuit.given)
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
