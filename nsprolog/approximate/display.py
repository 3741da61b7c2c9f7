"""Estimates as people read them."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from typing import Any

from nsprolog.io.display import show_value

_DIGITS = 8


def show_estimate(value: Any, low: Any, high: Any) -> str:
    """A value and its interval, to the digits that tell them apart. The ends are rounded outwards.

    >>> show_estimate(0.04224187, 0.04131234, 0.04318032).split("\\t")
    ['0.0422', '[0.0413, 0.0432]']
    >>> show_estimate(0.25, 0.25, 0.25).split("\\t")
    ['0.25', 'exact']
    """
    if low == high:
        return f"{show_value(value)}\texact"
    numbers = [value, low, high]
    if isinstance(value, float):
        size = max((abs(each) for each in numbers if math.isfinite(each)), default=1) or 1
        width = min(high - low, size)
        digits = Decimal(size).adjusted() - Decimal(width).adjusted() + 2
        if digits > _DIGITS:
            return f"{value!r}\t[{low!r}, {high!r}]"
        roundings = ROUND_HALF_EVEN, ROUND_FLOOR, ROUND_CEILING
        contexts = (Context(digits, rounding) for rounding in roundings)
        numbers = [float(c.create_decimal(repr(x))) for c, x in zip(contexts, numbers)]
    return f"{show_value(numbers[0])}\t{show_value(numbers[1:])}"
