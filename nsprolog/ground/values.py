"""Python values as terms, and back."""

from collections.abc import Iterable, Mapping, Set
from numbers import Integral
from numbers import Real as RealNumber
from typing import Any
from unicodedata import normalize

from nsprolog.errors import DataError
from nsprolog.ground.unify import Terms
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


def table_of(name: str, rows: Iterable[Any]) -> list[Terms]:
    """Rows of Python values as the arguments of facts."""
    if isinstance(rows, str | Mapping) or hasattr(rows, "itertuples"):
        kind, hint = type(rows).__name__, "such as a list or a data frame's itertuples"
        raise DataError(f"the rows of {name} are tuples in an iterable, {hint}, not a {kind}")
    return [tuple(map(_term, _cells(row))) for row in rows]


def _cells(row: Any) -> Iterable[Any]:
    if isinstance(row, Mapping | Set):
        raise DataError(f"a row is a tuple or a list of values in order, not {row!r:.60}")
    is_row = isinstance(row, Iterable) and not isinstance(row, str | bytes | String)
    return row if is_row else [row]


def _term(value: Any) -> Term:
    """A cell as a term, with its accents in the form that a program's have."""
    if isinstance(value, list | tuple) and not isinstance(value, String):
        return make_list(map(_term, value))
    return normalize("NFC", term) if type(term := to_term(value)) is str else term
