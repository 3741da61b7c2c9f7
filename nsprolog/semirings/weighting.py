"""Which weights a semiring allows, and what they leave for the outcome "none"."""

import math
from collections.abc import Sequence
from decimal import Decimal

from nsprolog.errors import SemiringError
from nsprolog.ground.formula import Choice
from nsprolog.ground.weights import Decision, Embedded, Labels, Learnable, Vector, Weight, term_of
from nsprolog.syntax.printer import show

# Far above the rounding of any sum of floats, and far below any share that is written on purpose.
_ROUNDING = 1e-13
# Tables of probabilities are often printed to seven digits or so.
_EXCESS = 1e-6
# How far arithmetic may leave a probability outside 0 to 1, as in ProbLog.
_OVERSHOOT = 1e-9
# A probability of exactly 0 or 1 has no finite logit, and could never move.
_SMALLEST_START = 1e-9


class Weighting:
    """Weights of any size, of which a disjunction has the outcome "none" unless they sum to one.

    complement: whether "none" has one minus the weights of the heads, and not 0.
    learns_shares: whether ``t(...)`` weights share out what the fixed heads leave of one.
    labels_count: whether a number in ``labels(Pos,Neg)`` says how many ways there are.
    """

    complement = True
    learns_shares = False
    labels_count = False

    def check(self, weights: Sequence[float]) -> None:
        """Raise `SemiringError` unless these may be the weights of one choice's heads."""
        for weight in weights:
            if math.isnan(weight):
                raise SemiringError("a weight is not a number (nan)")

    def settled(self, weight: float) -> float:
        """The weight, or the end of its range if only rounding has taken it past that.

        >>> PROBABILITIES.settled(1 - 0.8 - 0.2), PROBABILITIES.settled(-0.1)
        (0.0, -0.1)
        """
        return weight

    def check_label(self, label: float) -> None:
        """Raise `SemiringError` unless this may stand in ``labels(Pos,Neg)``."""
        self.check([label])

    def label(self, written: float) -> float:
        """The checked number of an argument of ``labels(Pos,Neg)``, which may be above one."""
        self.check_label(label := max(written, self.settled(written)))
        return label

    def leaves_room(self, weights: Sequence[float]) -> bool:
        """Whether a disjunction with these numbers may pick none of its heads."""
        return abs(1 - sum(weights)) > _ROUNDING

    def has_none(self, choice: Choice) -> bool:
        """Whether a choice may pick none of its heads. Nothing else decides that.

        >>> [PROBABILITIES.has_none(Choice(("h",) * n, (1 / 9,) * n)) for n in (8, 9)]
        [True, False]
        """
        weights = choice.weights
        if choice.exhaustive or len(weights) == 1:
            return not choice.exhaustive
        if learnable := [weight for weight in weights if isinstance(weight, Learnable)]:
            if len(learnable) == 1 or not self.learns_shares:
                return True
            if any(weight.start is None for weight in learnable):
                return False
        numbers = [number for number in map(_first_number, weights) if number is not None]
        if len(numbers) == len(weights):
            return self.leaves_room(numbers)
        return not isinstance(weights[0], Embedded)

    def outcome_count(self, choice: Choice) -> int:
        """The number of heads of a choice, and one more if it may pick none of them."""
        return len(choice.heads) + self.has_none(choice)

    def outcome_weights(self, choice: Choice) -> list[float]:
        """The checked number of each outcome, as written. ``t(...)`` gives its starting value.

        >>> PROBABILITIES.outcome_weights(Choice(("a",), (0.7,)))
        [0.7, 0.3]
        """
        weights = choice.weights
        if labels := explicit_labels(weights):
            return [self.label(number_of(label)) for label in labels]
        if Learnable in map(type, weights):
            return self._starts(choice)
        return self.completed(list(map(number_of, weights)), self.has_none(choice))

    def completed(self, numbers: list[float], none: bool) -> list[float]:
        """The checked numbers of some heads, and then that of "none" if there is one."""
        self.check(numbers := list(map(self.settled, numbers)))
        return [*numbers, _remainder(numbers) if self.complement else 0.0] if none else numbers

    def _starts(self, choice: Choice) -> list[float]:
        """Each ``t(_)`` gets an even share of the room, or where there are no shares, ½."""
        written = [w.start if isinstance(w, Learnable) else w for w in choice.weights]
        given = [None if weight is None else self.settled(number_of(weight)) for weight in written]
        none = self.has_none(choice)
        if not self.learns_shares:
            return self.completed([0.5 if number is None else number for number in given], none)
        self.check(known := [number for number in given if number is not None])
        share = _remainder(known) / max(given.count(None) + none, 1)
        starts = [share if number is None else number for number in given] + [share] * none
        learned = [isinstance(weight, Learnable) for weight in choice.weights] + [True] * none
        moved = [max(x, _SMALLEST_START) * is_learned for x, is_learned in zip(starts, learned)]
        room = max(_remainder([x for x, is_learned in zip(starts, learned) if not is_learned]), 0)
        scale = 1 if abs(sum(moved) - room) < _ROUNDING else room / sum(moved)
        return [new * scale if new else old for old, new in zip(starts, moved)]


class Probabilities(Weighting):
    """Weights from 0 to 1, whose sum over a disjunction is at most one."""

    learns_shares = True

    def check(self, weights: Sequence[float]) -> None:
        for weight in weights:
            if not 0 <= weight <= 1:
                raise SemiringError(f"the weight {weight:.16g} is out of range: it must be 0 to 1")
        total = math.fsum(weights)
        if total > 1 + _EXCESS:
            raise SemiringError(f"the weights of this disjunction sum to {total:.10g}, more than 1")

    def settled(self, weight: float) -> float:
        return 0.0 if -_OVERSHOOT <= weight < 0 else 1.0 if 1 < weight <= 1 + _OVERSHOOT else weight

    def check_label(self, label: float) -> None:
        if not 0 <= label < math.inf:
            raise SemiringError(f"the label {label:g} is out of range: it must be finite and >= 0")

    def leaves_room(self, weights: Sequence[float]) -> bool:
        return 1 - math.fsum(weights) > _ROUNDING


class Costs(Weighting):
    """Weights that are the cost of picking a head. Picking none is always possible, and free."""

    complement = False

    def check(self, weights: Sequence[float]) -> None:
        super().check(weights)
        if -math.inf in weights:
            raise SemiringError("the cost -inf is out of range")

    def leaves_room(self, weights: Sequence[float]) -> bool:
        return True


class Multiplicities(Weighting):
    """Weights that are only there to be counted. An explicit label is a number of ways."""

    learns_shares = labels_count = True

    def check_label(self, label: float) -> None:
        if not label.is_integer():
            raise SemiringError(f"the label {label:g} is not a whole number, so it cannot count")


NUMBERS = Weighting()
PROBABILITIES = Probabilities()
COSTS = Costs()


def number_of(weight: Weight) -> float:
    """The number that a weight is, or else `SemiringError`."""
    if isinstance(weight, Decision):
        raise SemiringError("this is a decision, which has no probability; nsprolog dt makes it")
    if not isinstance(weight, float):
        raise SemiringError(f"the weight {show(term_of(weight))} is not a number")
    return float(weight)


def explicit_labels(weights: Sequence[Weight]) -> tuple[Weight, ...]:
    """`Pos` and `Neg` if a choice is written ``labels(Pos,Neg)::fact``, and otherwise nothing."""
    if len(weights) > 1 and Labels in map(type, weights):
        raise SemiringError("labels/2 is for a single head, not for a disjunction")
    return weights[0].parts if isinstance(weights[0], Labels) else ()


def _first_number(weight: Weight | None) -> float | None:
    if isinstance(weight, Learnable | Vector):
        weight = weight.start if isinstance(weight, Learnable) else weight.parts[0]
    return weight if isinstance(weight, float) else None


def _remainder(weights: Sequence[float]) -> float:
    # In decimal, since 1 - 0.9999 as floats keeps only 12 digits of what the user meant.
    return float(1 - sum(Decimal(repr(weight)) for weight in weights))
