"""Backpropagation through a circuit in a fixed scalar semiring, without torch."""

from collections.abc import Iterator, Sequence
from decimal import Decimal, localcontext
from heapq import heappop, heappush
from math import fsum, isclose
from operator import mul
from typing import Any

from nsprolog.circuit import FIRST_LABEL, ONE, Circuit, smooth
from nsprolog.evaluate.scalar import fold
from nsprolog.ground.formula import Choice
from nsprolog.semirings.fixed.definitions import Definition
from nsprolog.semirings.fixed.scalar import DECIMALS, FixedScalar
from nsprolog.semirings.weighting import explicit_labels

# Decimals have 28 digits, so a sum of terms that is this much smaller than they are is rounding.
_ROUNDING = Decimal("1e-20")


def scalar_gradients(
    circuit: Circuit, semiring: FixedScalar, choices: Sequence[Choice], weights: list[list[float]]
) -> Iterator[dict[int, list[float]]]:
    """For each root, the derivatives of its value by the weights of the choices' heads.

    `weights` has those of all outcomes. Choices on which a root does not depend are left out.
    Where a maximum or a minimum is tied, the derivative is that of the first tied term.
    """
    definition, power = semiring.definition, Decimal(repr(getattr(semiring, "p", 1)))
    if not all(map(semiring.sums_to_one, choices)):
        circuit = smooth(circuit)
    owners = [(c, outcome) for c, row in enumerate(weights) for outcome in range(len(row))]
    with localcontext(DECIMALS):
        values = fold(circuit, semiring, [x for c in choices for x in semiring.labels(c)])
    by_given: dict[int, dict[int, Decimal]] = {}
    for root, given in zip(circuit.roots, circuit.given):
        gradient: dict[int, list[float]] = {}
        with localcontext(DECIMALS):
            given = given if definition.divides else ONE
            if given not in by_given:
                by_given[given] = _backward(circuit, semiring, values, given)
            above, below = _backward(circuit, semiring, values, root), by_given[given]
            divisor = values[given] if definition.divides else 1
            element = values[root] / divisor
            outer = _decoding_slope(element, definition, power) / divisor
            for label in sorted(above.keys() | below.keys()):
                gain = above.get(label, Decimal(0))
                slope = gain - element * below[label] if label in below else gain
                choice, outcome = owners[label - FIRST_LABEL]
                weight, inner = weights[choice][outcome], Decimal(power == 1)
                if weight and power != 1:
                    inner = power * values[label] / Decimal(repr(weight))
                if abs(slope) > _ROUNDING * abs(gain) and (slope := outer * slope * inner):
                    row = gradient.setdefault(choice, [0.0] * len(weights[choice]))
                    row[outcome] = float(slope)
        for choice, row in gradient.items():
            heads = len(choices[choice].heads)
            if definition.weighting.complement and not explicit_labels(choices[choice].weights):
                row = at_constant_sum(row, weights[choice], heads)
            gradient[choice] = row[:heads]
        yield gradient


def at_constant_sum(slopes: list[float], weights: list[float], heads: int) -> list[float]:
    """The derivative by each head's weight, from those by all outcomes, whose sum must stay one.

    What a head gains comes from "none". If there is no such outcome, it comes from the other
    heads in proportion.

    >>> at_constant_sum([5.0, 2.0], [0.5, 0.5], 1), at_constant_sum([5.0, 2.0], [0.5, 0.5], 2)
    ([3.0], [3.0, -3.0])
    """
    if len(slopes) > heads:
        losses = slopes[-1:] * heads
    else:
        products = list(map(mul, slopes, weights))
        largest = weights.index(max(weights))
        total, losses = fsum(products), []
        for at, (product, weight) in enumerate(zip(products, weights)):
            if at != largest:
                losses.append((total - product) / (1 - weight))
            elif rest := fsum([*weights, -weight]):  # exact, since the head may have nearly all
                losses.append(fsum([*products, -product]) / rest)
            else:
                losses.append(
                    fsum([*slopes, -slopes[at]]) / (heads - 1) if heads > 1 else slopes[at]
                )
    pairs = zip(slopes, losses)
    return [0.0 if isclose(gain, loss, rel_tol=1e-13) else gain - loss for gain, loss in pairs]


def _decoding_slope(element: Decimal, definition: Definition, power: Decimal) -> Decimal:
    if not definition.logarithmic and power == 1:
        return Decimal(1)
    if not element:
        return Decimal(0)  # there is no finite slope
    return 1 / element if definition.logarithmic else element ** (1 / power - 1) / power


def _backward(
    circuit: Circuit, semiring: FixedScalar, values: list[Any], root: int
) -> dict[int, Decimal]:
    """The derivative of a node by each label below it."""
    plus, times, first_gate = (
        semiring.definition.plus,
        semiring.definition.times,
        circuit.first_gate,
    )
    slopes, pending = {root: Decimal(1)}, [-root]
    while pending and -pending[0] >= first_gate:
        node = -heappop(pending)
        slope = slopes.pop(node)
        pairs = circuit.elements(node)
        if plus != "sum":
            pairs = [(a, b) for a, b in pairs if semiring.mul(values[a], values[b]) == values[node]]
            del pairs[1:]
        for a, b in pairs:
            if times == "product":
                shares = [(a, slope * values[b]), (b, slope * values[a])]
            elif times == "sum":
                shares = [(a, slope), (b, slope)]
            else:
                shares = [(a if b == ONE or values[a] < values[b] else b, slope)]
            for child, share in shares:
                if child not in slopes:
                    heappush(pending, -child)
                slopes[child] = slopes.get(child, 0) + share
    return {node: slope for node, slope in slopes.items() if node >= FIRST_LABEL}
