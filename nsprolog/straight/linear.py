"""Arithmetic that is a sum of placeholders with whole factors, whose terms may be reordered."""

from typing import Any, NamedTuple

from nsprolog.ground.arithmetic import COMPARISONS
from nsprolog.straight.symbolic import Function, is_placeholder
from nsprolog.syntax.terms import Struct, Term, Var, arguments, fold, parts_of, struct

_LARGEST = 2**63  # beyond it, a step is left to the arithmetic that checks sizes


class Linear(NamedTuple):
    """``constant + Σ factor × placeholder``."""

    constant: int
    factors: dict[Any, int]

    def plus(self, factor: int, other: "Linear") -> "Linear":
        """``self + factor × other``."""
        factors = dict(self.factors)
        for name, own in other.factors.items():
            factors[name] = factors.get(name, 0) + factor * own
        return Linear(self.constant + factor * other.constant, factors)


_ZERO = Linear(0, {})


class LinearStep(NamedTuple):
    """A step whose output is a sum, perhaps by a `modulus`; or a `test` of a sum against 0."""

    form: Linear
    test: str | None = None
    modulus: int | None = None


def linear_step(step: Function) -> LinearStep | None:
    """A step's arithmetic, if it is linear."""
    goal = step.goal
    if type(goal) is not Struct or goal.name not in (*COMPARISONS, "is") or len(goal.args) != 2:
        return None
    left, right = goal.args
    if goal.name != "is" or type(left) is int or is_placeholder(left):
        form = _form_of(struct("-", goal.args))
        return form and LinearStep(form, "=:=" if goal.name == "is" else goal.name)
    if type(left) is not Var:
        return None
    match arguments(right, "mod", 2):
        case (dividend, int(modulus)) if modulus:
            return (form := _form_of(dividend)) and LinearStep(form, modulus=modulus)
    return (form := _form_of(right)) and LinearStep(form)


def _form_of(expression: Term) -> Linear | None:
    return fold(expression, lambda part: () if is_placeholder(part) else parts_of(part), _combined)


def is_small(*numbers: object) -> bool:
    """Whether all are integers of a size that cannot grow past the limit within a sum."""
    return all(type(number) is int and abs(number) < _LARGEST for number in numbers)


def _combined(term: Term, parts: list[Linear | None]) -> Linear | None:
    if is_placeholder(term):
        return Linear(0, {term: 1})
    if type(term) is not Struct:
        return Linear(term, {}) if type(term) is int else None
    match term.name, parts:
        case "+" | "-", [Linear() as only]:
            return _ZERO.plus(1 if term.name == "+" else -1, only)
        case "+" | "-", [Linear() as first, Linear() as second]:
            return first.plus(1 if term.name == "+" else -1, second)
        case "*", [Linear() as first, Linear() as second] if not (first.factors and second.factors):
            number, other = (second, first) if first.factors else (first, second)
            return _ZERO.plus(number.constant, other) if is_small(number.constant) else None
    return None
