"""Python values as terms, and back."""

from numbers import Integral
from numbers import Real as RealNumber
from typing import Any

from nsprolog.errors import DataError
from nsprolog.syntax.terms import (
    NIL,
    Real,
    String,
    Struct,
    Term,
    Var,
    make_list,
    split_list,
    substitute,
)


def to_term(value: Any) -> Term:
    """A text as an atom, a Boolean as `true` or `false`, a number, or a list of such values.

    >>> to_term(True), to_term(2), split_list(to_term(["a", 0.5]))[0]
    ('true', 2, ['a', 0.5])
    """
    if isinstance(value, Struct | Var | String):
        return value
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, RealNumber):
        return Real(value)
    if isinstance(value, list | tuple):
        return make_list(map(to_term, value))
    if hasattr(value, "tolist"):
        return to_term(value.tolist())
    raise DataError(f"{value!r} is not a text, a number, a list or a term")


def to_python(term: Term) -> Any:
    """An atom or string as text, a number, a list, `None` for a variable, or else the term.

    >>> to_python(make_list(["a", Real(0.5), Var()]))
    ['a', 0.5, None]
    """
    term = substitute(term)
    items, tail = split_list(term)
    if tail == NIL:
        return [to_python(item) for item in items]
    if isinstance(term, String):
        return term.text
    if isinstance(term, Real):
        return float(term)
    return None if isinstance(term, Var) else term
