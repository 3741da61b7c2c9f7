"""The value of an arithmetic expression."""

import math
import operator
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

from nsprolog.errors import LimitError, suggestion
from nsprolog.ground.faults import Thrown, indicator, iso_error, unbound, wrong_type
from nsprolog.syntax.terms import (
    CONS,
    MAX_INTEGER_BITS,
    NIL,
    Real,
    String,
    Struct,
    Term,
    Var,
    deref,
    struct,
)

Number: TypeAlias = int | float

# What Python's own operators raise; `failure` words these for the user.
PYTHON_FAULTS = (ArithmeticError, ValueError)
_EXACT_FLOATS = 2**53  # a larger float may have been rounded to a whole number


def failure(error: Exception) -> Thrown:
    """The Prolog error for one of `PYTHON_FAULTS`."""
    if isinstance(error, ZeroDivisionError):
        return iso_error("division by zero", "evaluation_error", "zero_divisor")
    if isinstance(error, OverflowError):
        return iso_error("the result is too large a float", "evaluation_error", "float_overflow")
    return iso_error("the result is undefined", "evaluation_error", "undefined")


def as_term(value: Number) -> Term:
    """A computed number as a term."""
    return value if type(value) is int else Real(value)


def _allow_bits(bits: float) -> None:
    if bits > MAX_INTEGER_BITS:
        raise LimitError(f"an integer would have more than {MAX_INTEGER_BITS:,} bits")


def _finite(result: float, left: Number, right: Number) -> float:
    if math.isinf(result) and math.isfinite(left) and math.isfinite(right):
        raise OverflowError
    return result


def _multiply(left: Number, right: Number) -> Number:
    product = left * right
    if type(product) is not int:
        return _finite(product, left, right)
    if product.bit_length() > MAX_INTEGER_BITS:
        _allow_bits(product.bit_length())
    return product


def _power(base: Number, exponent: Number) -> Number:
    if type(base) is not int or type(exponent) is not int:
        if base == 0 and exponent < 0:
            raise ZeroDivisionError
        return math.pow(base, exponent)
    if abs(base) == 1:
        return base if exponent % 2 else 1
    if base and exponent > 0:
        _allow_bits(min(exponent, MAX_INTEGER_BITS + 1) * math.log2(abs(base)))
    result: Number = base**exponent
    return result


def _shift(value: int, places: int) -> int:
    if places < 0 or not value:
        return value >> abs(places)
    _allow_bits(value.bit_length() + places)
    return value << places


def _truncating_division(left: int, right: int) -> int:
    return -(-left // right) if (left < 0) != (right < 0) else left // right


def _round(value: Number) -> int:
    whole = math.trunc(value)
    return whole + (1 if value > 0 else -1) if abs(value - whole) >= 0.5 else whole


def _sign(value: Number) -> Number:
    return type(value)((value > 0) - (value < 0))


def whole(value: Number) -> int:
    """An integer, or the one that a float stands for exactly, such as the quotient ``6 / 2``."""
    if isinstance(value, float) and not (value.is_integer() and abs(value) < _EXACT_FLOATS):
        raise wrong_type("integer", Real(value))
    return int(value)


def _on_integers(function: Callable[..., Number]) -> Callable[..., Number]:
    def checked(*values: Number) -> Number:
        for value in values:
            if type(value) is not int:
                return function(*map(whole, values))
        return function(*values)

    return checked


_CONSTANTS: dict[str, Number] = {
    "e": math.e,
    "epsilon": sys.float_info.epsilon,
    "inf": math.inf,
    "infinite": math.inf,
    "max_integer": 2**63 - 1,
    "min_integer": -(2**63),
    "nan": math.nan,
    "pi": math.pi,
}
_FROM_MATH = "sqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh exp log log2 log10"
_UNARY: dict[str, Callable[..., Number]] = {
    **{name: getattr(math, name) for name in f"{_FROM_MATH} floor erf erfc gamma lgamma".split()},
    "+": operator.pos,
    "-": operator.neg,
    "\\": _on_integers(operator.invert),
    "abs": abs,
    "ceiling": math.ceil,
    "cot": lambda value: 1 / math.tan(value),
    "float": float,
    "float_fractional_part": lambda value: math.modf(value)[0],
    "float_integer_part": lambda value: math.modf(value)[1],
    "integer": _round,
    "msb": _on_integers(lambda value: value.bit_length() - 1),
    "round": _round,
    "sign": _sign,
    "succ": _on_integers(lambda value: value + 1),
    "truncate": math.trunc,
}
_BINARY: dict[str, Callable[..., Number]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": _multiply,
    "/": lambda left, right: _finite(left / right, left, right),
    "**": _power,
    "^": _power,
    "//": _on_integers(_truncating_division),
    "/\\": _on_integers(operator.and_),
    "\\/": _on_integers(operator.or_),
    "<<": _on_integers(_shift),
    ">>": _on_integers(lambda value, places: _shift(value, -places)),
    **dict.fromkeys(("xor", "#", "><"), _on_integers(operator.xor)),
    "atan": math.atan2,
    "atan2": math.atan2,
    "copysign": math.copysign,
    "div": _on_integers(operator.floordiv),
    "exp": _power,
    "gcd": _on_integers(math.gcd),
    "log": lambda base, value: math.log(value) / math.log(base),
    "max": max,
    "min": min,
    "mod": _on_integers(operator.mod),
    "plus": operator.add,
    "rem": _on_integers(lambda left, right: left - right * _truncating_division(left, right)),
}
FUNCTIONS = {(name, 1): f for name, f in _UNARY.items()} | {
    (name, 2): f for name, f in _BINARY.items()
}
COMPARISONS: dict[str, Callable[[Number, Number], bool]] = {
    "<": operator.lt,
    ">": operator.gt,
    "=<": operator.le,
    ">=": operator.ge,
    "=:=": operator.eq,
    "=\\=": operator.ne,
}


def _not_evaluable(name: str, arity: int) -> Thrown:
    hint = suggestion(name, [known for known, count in FUNCTIONS if count == arity])
    cause = f"{indicator(name, arity)} is not a number or an arithmetic function{hint}"
    return iso_error(cause, "type_error", "evaluable", struct("/", (name, arity)))


def _leaf(term: Term) -> Number:
    if isinstance(term, int):
        return term
    if isinstance(term, float):
        return float(term)
    if isinstance(term, Var):
        raise unbound(term)
    if isinstance(term, str):
        if term not in _CONSTANTS:
            raise _not_evaluable(term, 0)
        return _CONSTANTS[term]
    if isinstance(term, String) and len(term.text) == 1:
        return ord(term.text)
    raise wrong_type("number", term)


def evaluate(expression: Term) -> Number:
    """The value of an expression.

    >>> evaluate(struct("//", (-7, 2))), evaluate(struct("/", (4, 2)))
    (-3, 2.0)
    """
    expression = deref(expression)
    if type(expression) is not Struct:
        return _leaf(expression)
    known: dict[Struct, Number] = {}  # shared subterms would otherwise take exponential time
    values: list[Number] = []
    pending: list[Any] = [expression]
    while pending:
        item = deref(pending.pop())
        if type(item) is tuple:
            function, term = item
            start = len(values) - len(term.args)
            try:
                known[term] = function(*values[start:])
            except PYTHON_FAULTS as error:
                raise failure(error) from None
            values[start:] = [known[term]]
        elif type(item) is not Struct:
            values.append(_leaf(item))
        elif item in known:
            values.append(known[item])
        elif (item.name, len(item.args)) in FUNCTIONS:
            pending += [(FUNCTIONS[item.name, len(item.args)], item), *reversed(item.args)]
        elif item.name == CONS and deref(item.args[-1]) == NIL:
            pending.append(item.args[0])
        else:
            raise _not_evaluable(item.name, len(item.args))
    return values[0]
