"""Which written weights a semiring allows, and what they leave for the outcome "none"."""

import math
from collections.abc import Sequence
from decimal import Decimal

from nsprolog.errors import ProgramError, SemiringError
from nsprolog.ground.arithmetic import evaluate
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import CONS, NIL, Struct, Term, arguments, split_list

# Far above the rounding of any sum of floats, and far below any share that is written on purpose.
_ROUNDING = 1e-13
# Tables of probabilities are often printed to seven digits or so.
_EXCESS = 1e-6


class Weighting:
    """Weights of any size, of which a disjunction has the outcome "none" unless they sum to one.

    `low` and `high` bound each weight. Where `complement` is true "none" has one minus the
    weights of the heads, and otherwise 0.
    """

    low, high = -math.inf, math.inf
    complement = True
    labels_count = False  # whether a number in labels(Pos,Neg) says how many ways there are

    def check(self, weights: Sequence[float]) -> None:
        """Raise `SemiringError` unless these may be the weights of one choice's heads."""
        for weight in weights:
            if math.isnan(weight):
                raise SemiringError("a weight is not a number (nan)")

    def check_label(self, label: float) -> None:
        """Raise `SemiringError` unless this may stand in ``labels(Pos,Neg)``."""
        self.check([label])

    def has_none(self, weights: Sequence[float]) -> bool:
        """Whether a choice with these weights may pick none of its heads."""
        return len(weights) == 1 or abs(1 - sum(weights)) > _ROUNDING

    def outcome_weights(self, weights: Sequence[float]) -> list[float]:
        """The checked weights of a choice's heads, and then that of "none" if it has one.

        >>> PROBABILITIES.outcome_weights([0.7]), len(PROBABILITIES.outcome_weights([1 / 9] * 9))
        ([0.7, 0.3], 9)
        """
        self.check(weights)
        if not self.has_none(weights):
            return list(weights)
        if not self.complement:
            return [*weights, 0.0]
        # In decimal, since 1 - 0.9999 as floats keeps only 12 digits of what the user meant.
        rest = 1 - sum(Decimal(float.__repr__(float(weight))) for weight in weights)
        return [*weights, float(rest)]


class Probabilities(Weighting):
    """Weights from 0 to 1, whose sum over a disjunction is at most one."""

    low, high = 0.0, 1.0

    def check(self, weights: Sequence[float]) -> None:
        for weight in weights:
            if not 0 <= weight <= 1:
                raise SemiringError(f"the weight {weight:.16g} is out of range: it must be 0 to 1")
        total = math.fsum(weights)
        if total > 1 + _EXCESS:
            raise SemiringError(f"the weights of this disjunction sum to {total:.10g}, more than 1")

    def check_label(self, label: float) -> None:
        if not 0 <= label < math.inf:
            raise SemiringError(f"the label {label:g} is out of range: it must be finite and >= 0")

    def has_none(self, weights: Sequence[float]) -> bool:
        return len(weights) == 1 or 1 - math.fsum(weights) > _ROUNDING


class Costs(Weighting):
    """Weights that are the cost of picking a head. Picking none is always possible, and free."""

    complement = False

    def check(self, weights: Sequence[float]) -> None:
        super().check(weights)
        if -math.inf in weights:
            raise SemiringError("the cost -inf is out of range")

    def has_none(self, weights: Sequence[float]) -> bool:
        return True


class Multiplicities(Weighting):
    """Weights that are only there to be counted. An explicit label is a number of ways."""

    labels_count = True

    def check_label(self, label: float) -> None:
        if not label.is_integer():
            raise SemiringError(f"the label {label:g} is not a whole number, so it cannot count")


NUMBERS = Weighting()
PROBABILITIES = Probabilities()
COSTS = Costs()


def number_in(term: Term) -> float | None:
    """The value of a number or of a compound such as ``1/3``, and otherwise `None`."""
    if isinstance(term, int | float):
        return term
    if type(term) is not Struct or term.name == CONS:
        return None
    try:
        return evaluate(term)
    except ProgramError:
        return None


def written_number(weight: Term) -> float:
    """The number in a weight such as ``0.3`` or ``t(0.3)``."""
    number = weight.args[0] if type(weight) is Struct and weight.name == "t" else weight
    if (value := number_in(number)) is not None:
        try:
            return float(value)
        except OverflowError:
            raise SemiringError("a weight is too large for a float") from None
    if number is not weight:
        raise SemiringError(f"the weight {show(weight)} has no value until it is trained")
    raise SemiringError(f"the weight {show(weight)} is not a number")


def written_numbers(weight: Term) -> float | list[float]:
    """The number in a weight, or the numbers where it is a list."""
    items, tail = split_list(weight)
    return [written_number(item) for item in items] if tail == NIL else written_number(weight)


def explicit_labels(weights: Sequence[Term]) -> tuple[Term, ...]:
    """`Pos` and `Neg` if a choice is written ``labels(Pos,Neg)::fact``, and otherwise nothing."""
    if len(weights) == 1:
        return arguments(weights[0], "labels", 2)
    if any(arguments(weight, "labels", 2) for weight in weights):
        raise SemiringError("labels/2 is for a single head, not for a disjunction")
    return ()
