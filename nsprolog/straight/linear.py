"""Arithmetic that is a sum of placeholders with whole factors, whose terms may be reordered."""

from typing import NamedTuple

from nsprolog.ground.arithmetic import COMPARISONS
from nsprolog.straight.symbolic import Function, is_placeholder
from nsprolog.syntax.terms import Struct, Term, Var, fold, parts_of, struct

_LARGEST = 2**63  # beyond it, a step is left to the arithmetic that checks sizes


class Linear(NamedTuple):
    """``constant + Σ factor × placeholder``."""

    constant: int
    factors: dict[Term, int]

    def plus(self, factor: int, other: "Linear") -> "Linear":
        """``self + factor × other``."""
        factors = dict(self.factors)
        for name, own in other.factors.items():
            factors[name] = factors.get(name, 0) + factor * own
        return Linear(self.constant + factor * other.constant, factors)


_ZERO = Linear(0, {})


def linear_form(step: Function) -> tuple[Linear, str | None] | None:
    """The sum that a step gives its output; or one that it compares with 0, and the comparison."""
    goal = step.goal
    if type(goal) is not Struct or goal.name not in (*COMPARISONS, "is") or len(goal.args) != 2:
        return None
    left, right = goal.args
    expression: Term
    if goal.name != "is":
        expression, test = struct("-", goal.args), goal.name
    elif type(left) is Var:
        expression, test = right, None
    elif type(left) is int or is_placeholder(left):
        expression, test = struct("-", goal.args), "=:="
    else:
        return None
    form = fold(expression, lambda part: () if is_placeholder(part) else parts_of(part), _combined)
    return form and (form, test)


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
