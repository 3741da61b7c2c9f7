"""The passes over a circuit's gates, forward for values and backward for their gradients.

`gates` is ``(first node, offsets, left, right)``. `values`, `exponents` and `adjoints` have one
row of `Lanes` per node. A backward pass leaves the gates' adjoints at 0 for the next one.
"""

import math
from typing import Any

from nsprolog.tracing.floats import compiled, exponent_of, larger, power_of_two, smaller
from nsprolog.tracing.lanes import anywhere, full, nonzero_magnitude, where

# A product of two numbers above this cannot underflow. Overflow needs no such watch, as it shows.
SMALL = 1e-150


@compiled
def sum_product(gates: Any, values: Any) -> bool:
    """+ and ×. Returns false if a value may have underflowed."""
    first, offsets, left, right = gates
    least = full(values, 1.0)
    for gate in range(len(offsets) - 1):
        total = full(values, 0.0)
        for element in range(offsets[gate], offsets[gate + 1]):
            total += values[left[element]] * values[right[element]]
        values[first + gate] = total
        least = smaller(least, nonzero_magnitude(total))
    return not anywhere(least < SMALL)


@compiled
def sum_product_back(gates: Any, values: Any, adjoints: Any) -> None:
    """The gradient of `sum_product`."""
    first, offsets, left, right = gates
    for gate in range(len(offsets) - 2, -1, -1):
        adjoint = adjoints[first + gate]
        adjoints[first + gate] = 0.0
        for element in range(offsets[gate], offsets[gate + 1]):
            a, b = left[element], right[element]
            adjoints[a] += adjoint * values[b]
            adjoints[b] += adjoint * values[a]


@compiled
def wide(gates: Any, values: Any, exponents: Any) -> None:
    """+ and × on wide numbers."""
    first, offsets, left, right = gates
    for gate in range(len(offsets) - 1):
        top = top_of_all = full(values, -math.inf)
        for element in range(offsets[gate], offsets[gate + 1]):
            a, b = left[element], right[element]
            exponent = exponents[a] + exponents[b]
            top_of_all = larger(top_of_all, exponent)
            top = larger(top, where(values[a] * values[b] == 0.0, -math.inf, exponent))
        # A zero has an exponent only to scale its gradient; it must not crowd out real terms.
        top = where(top == -math.inf, top_of_all, top)
        total = full(values, 0.0)
        for element in range(offsets[gate], offsets[gate + 1]):
            a, b = left[element], right[element]
            total += values[a] * values[b] * _scale(exponents[a] + exponents[b] - top)
        shift = exponent_of(total)
        values[first + gate] = total * power_of_two(0.0 - shift)
        exponents[first + gate] = top + shift


@compiled
def wide_back(gates: Any, values: Any, exponents: Any, adjoints: Any) -> None:
    """The gradient of `wide`, for the mantissas."""
    first, offsets, left, right = gates
    for gate in range(len(offsets) - 2, -1, -1):
        adjoint, exponent = adjoints[first + gate], exponents[first + gate]
        adjoints[first + gate] = 0.0
        for element in range(offsets[gate], offsets[gate + 1]):
            a, b = left[element], right[element]
            share = adjoint * _scale(exponents[a] + exponents[b] - exponent)
            adjoints[a] += share * values[b]
            adjoints[b] += share * values[a]


@compiled
def _scale(exponent: Any) -> Any:
    return power_of_two(smaller(exponent, 500.0))  # only a zero's can be large


@compiled
def best(gates: Any, values: Any, multiply: bool) -> bool:
    """max with × if `multiply`, and otherwise with +. Returns false as `sum_product` does."""
    first, offsets, left, right = gates
    least = full(values, 1.0)
    for gate in range(len(offsets) - 1):
        top = full(values, -math.inf)
        for element in range(offsets[gate], offsets[gate + 1]):
            a, b = values[left[element]], values[right[element]]
            term = a * b if multiply else a + b
            top = where(term != term, term, larger(top, term))  # NaN must not vanish
        values[first + gate] = top
        least = smaller(least, nonzero_magnitude(top))
    return not (multiply and anywhere(least < SMALL))


@compiled
def best_back(gates: Any, values: Any, adjoints: Any, multiply: bool) -> None:
    """The gradient of `best`. Of equally good terms, the first takes all of it."""
    first, offsets, left, right = gates
    for gate in range(len(offsets) - 2, -1, -1):
        adjoint, top = adjoints[first + gate], values[first + gate]
        adjoints[first + gate] = 0.0
        for element in range(offsets[gate], offsets[gate + 1]):
            if not anywhere(adjoint != 0.0):  # few gates are on a best path
                break
            a, b = left[element], right[element]
            term = values[a] * values[b] if multiply else values[a] + values[b]
            share = where(term == top, adjoint, 0.0)
            adjoint -= share
            adjoints[a] += share * values[b] if multiply else share
            adjoints[b] += share * values[a] if multiply else share
