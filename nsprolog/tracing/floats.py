"""Exponents, `exp` and `log` on `Lanes`, which the C library would take one lane at a time.

A wide number is a pair that stands for ``mantissa * 2**exponent``. It cannot underflow.
"""

import math
from typing import Any

from numba.extending import register_jitable

from nsprolog.tracing import LOG_ZERO
from nsprolog.tracing.lanes import (
    exponent_to_low_bits,
    full,
    low_bits_to_exponent,
    magnitude,
    where,
)

compiled = register_jitable(error_model="numpy")

LOG_TWO = math.log(2)
# log 2 as a short part, whose multiples are exact, and the rest.
_LOG_TWO_HIGH, _LOG_TWO_LOW = 355 / 512, -2.1219444005469058e-4
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13, -1, -1))
_ATANH_SERIES = tuple(1 / n for n in range(21, 0, -2))


@compiled
def larger(a: Any, b: Any) -> Any:
    """The maximum, or `a` if either is NaN."""
    return where(b > a, b, a)


@compiled
def smaller(a: Any, b: Any) -> Any:
    """The minimum, or `a` if either is NaN."""
    return where(b < a, b, a)


@compiled
def rounded(x: Any) -> Any:
    """The nearest whole number."""
    return x + 1.5 * 2.0**52 - 1.5 * 2.0**52


@compiled
def power_of_two(exponent: Any) -> Any:
    """``2**exponent`` for a whole exponent up to 1023. It is 0 from -1023 down."""
    return low_bits_to_exponent(larger(exponent, -1023.0) + (2.0**52 + 1023))


@compiled
def exponent_of(x: Any) -> Any:
    """The whole `e` for which ``abs(x) / 2**e`` is from ½ up to 1. For 0 it is 0."""
    return where(x == 0.0, 0.0, exponent_to_low_bits(x) - (2.0**52 + 1022))


@compiled
def join(mantissa: Any, exponent: Any) -> Any:
    """A wide number as a float, which may underflow or overflow."""
    exponent = smaller(larger(exponent, -2000.0), 2000.0)
    half = rounded(exponent * 0.5)
    return mantissa * power_of_two(half) * power_of_two(exponent - half)


@compiled
def split(x: Any) -> tuple[Any, Any]:
    """A float as a wide number."""
    exponent = where(magnitude(x) < 1e-300, exponent_of(x * 2.0**100) - 100.0, exponent_of(x))
    exponent = where(x == 0.0, 0.0, exponent)
    return join(x, 0.0 - exponent), exponent


@compiled
def wide_exp(x: Any) -> tuple[Any, Any]:
    """`exp` as a wide number."""
    exponent = where(x < LOG_ZERO, 0.0, rounded(x * (1 / LOG_TWO)))
    rest = x - exponent * _LOG_TWO_HIGH - exponent * _LOG_TWO_LOW
    total = full(x, 0.0)
    for coefficient in _EXP_SERIES:
        total = total * rest + coefficient
    return where(x < LOG_ZERO, 0.0, total), exponent


@compiled
def exp(x: Any) -> Any:
    """The exponential."""
    mantissa, exponent = wide_exp(smaller(x, 1000.0))
    return join(mantissa, exponent)


@compiled
def log(x: Any) -> Any:
    """The natural logarithm."""
    mantissa, exponent = split(x)
    exponent = where(mantissa < 0.5**0.5, exponent - 1.0, exponent)
    mantissa = where(mantissa < 0.5**0.5, mantissa * 2.0, mantissa)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square, total = ratio * ratio, full(x, 0.0)
    for coefficient in _ATANH_SERIES:
        total = total * square + coefficient
    result = exponent * LOG_TWO + 2.0 * ratio * total
    special = where(x == 0.0, -math.inf, full(x, math.nan))
    return where(x > 0.0, where(x == math.inf, x, result), special)


@compiled
def tanh(x: Any) -> Any:
    """The hyperbolic tangent, to within the rounding of 1."""
    mantissa, exponent = wide_exp(smaller(larger(2.0 * x, -50.0), 50.0))
    return 1.0 - 2.0 / (mantissa * power_of_two(exponent) + 1.0)
