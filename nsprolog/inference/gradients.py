"""The derivatives of values by weights in a scalar semiring, without torch."""

from collections.abc import Iterator, Sequence
from decimal import Decimal, localcontext
from itertools import chain
from math import fsum, isclose
from operator import mul
from typing import Any

from nsprolog.circuit import FIRST_LABEL, ONE, Circuit, smooth
from nsprolog.evaluate.scalar import backward, fold
from nsprolog.ground.formula import Choice
from nsprolog.semirings.fixed.scalar import DECIMALS, FixedScalar
from nsprolog.semirings.weighting import explicit_labels

# Decimals have 28 digits, so a sum of terms that is this much smaller than they are is rounding.
_ROUNDING = Decimal("1e-20")


def scalar_gradients(
    circuit: Circuit,
    semiring: FixedScalar,
    choices: Sequence[Choice],
    weights: list[list[float]],
    labels: list[list[Any]],
    total_one: bool,
) -> Iterator[dict[int, list[float]]]:
    """For each root, the derivatives of its value by the weights of the choices' heads.

    `weights` has those of all outcomes. Choices on which a root does not depend are left out.
    """
    definition = semiring.definition
    circuit = circuit if total_one else smooth(circuit)
    owners = [(c, outcome) for c, row in enumerate(weights) for outcome in range(len(row))]
    with localcontext(DECIMALS):
        values = fold(circuit, semiring, chain.from_iterable(labels))
    by_given: dict[int, dict[int, Decimal]] = {}
    for root, given in zip(circuit.roots, circuit.given):
        gradient: dict[int, list[float]] = {}
        with localcontext(DECIMALS):
            given = given if definition.divides else ONE
            if given not in by_given:
                by_given[given] = backward(circuit, semiring, values, given)
            above, below = backward(circuit, semiring, values, root), by_given[given]
            divisor = values[given] if definition.divides else 1
            element = values[root] / divisor
            outer = semiring.decode_slope(element) / divisor
            for label in sorted(above.keys() | below.keys()):
                gain = above.get(label, Decimal(0))
                slope = gain - element * below[label] if label in below else gain
                choice, outcome = owners[label - FIRST_LABEL]
                inner = semiring.encode_slope(weights[choice][outcome])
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
