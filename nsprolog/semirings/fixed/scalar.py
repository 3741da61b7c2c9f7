"""Semirings on plain Python values, for programs that need no tensors.

Real numbers are decimals with a practically unbounded exponent. Nothing underflows, and weights
that users write in decimal give results such as 0.3 without a trail of rounding digits.
"""

import math
import operator
from collections.abc import Callable, Sequence
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from typing import Any

from nsprolog.errors import SemiringError
from nsprolog.ground.formula import Choice
from nsprolog.ground.weights import Labels, Weight
from nsprolog.semirings.fixed.definitions import LOG_POWER_OF_ZERO, PROBABILITY, Definition
from nsprolog.semirings.weighting import PROBABILITIES, Weighting

DECIMALS = Context(prec=28, Emin=MIN_EMIN, Emax=MAX_EMAX)
MAX_POWER = 1e9

_OPERATIONS = {"sum": operator.add, "product": operator.mul, "max": max, "min": min}


class ScalarSemiring:
    """What `nsprolog.evaluate.scalar.solve` needs. Elements are any Python values.

    `divide` is `None` where values are not divided by that of the evidence. `rescales` says that
    it undoes ⊗ exactly, so that labels can be scaled to total one in place of smoothing.
    `sums_to_one` says that ⊕ and ⊗ are + and ×, and that a label is its outcome's weight.
    """

    spec: str
    zero: Any
    one: Any
    add: Callable[[Any, Any], Any]
    mul: Callable[[Any, Any], Any]
    divide: Callable[[Any, Any], Any] | None = None
    rescales = False
    sums_to_one = has_gradients = False
    weighting: Weighting = PROBABILITIES

    def labels(self, choice: Choice, weights: Sequence[float] | None = None) -> list[Any]:
        """An element for each outcome, from its `weights`, or else from the written ones."""
        raise NotImplementedError

    def is_zero(self, element: Any) -> bool:
        """Whether an element is the semiring's zero."""
        return bool(element == self.zero)

    def decode(self, element: Any) -> Any:
        """The value that users see."""
        return element


class FixedScalar(ScalarSemiring):
    """The scalar form of a fixed semiring.

    >>> FixedScalar(PROBABILITY).labels(Choice(("a",), (0.7,)))
    [Decimal('0.7'), Decimal('0.3')]
    """

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.spec = definition.name
        self._kind: Any = {"weight": Decimal, "one": int, "possible": bool}[definition.label]
        self.zero, self.one = self._kind(definition.zero), self._kind(definition.one)
        self.add = _OPERATIONS[definition.plus]  # type: ignore[assignment]
        self.mul = _OPERATIONS[definition.times]  # type: ignore[assignment]
        self.divide = operator.truediv if definition.divides else None
        self.rescales, self.sums_to_one = definition.divides, definition.sums_to_one
        self.weighting, self.has_gradients = definition.weighting, definition.label == "weight"
        self._labels: dict[tuple[Weight, ...], list[Any]] = {}

    def labels(self, choice: Choice, weights: Sequence[float] | None = None) -> list[Any]:
        if weights is not None:
            return list(map(self.encode, weights))
        labels = self._labels.get(choice.weights)
        if labels is None:
            try:
                weights = self.weighting.outcome_weights(choice)
            except SemiringError as error:
                raise error.at(choice.position) from None
            is_count = self.weighting.labels_count and type(choice.weights[0]) is Labels
            labels = list(map(int if is_count else self.encode, weights))
            self._labels[choice.weights] = labels
        return labels

    def encode(self, weight: float) -> Any:
        """The label of an outcome with this weight."""
        if self._kind is Decimal:
            return Decimal(repr(weight))
        return 1 if self._kind is int else weight > 0

    def decode(self, element: Any) -> Any:
        if self._kind is not Decimal:
            return element
        return float(element.ln(DECIMALS) if self.definition.logarithmic else element)

    def encode_slope(self, weight: float) -> Decimal:
        """The derivative of `encode`."""
        return Decimal(1)

    def decode_slope(self, element: Decimal) -> Decimal:
        """The derivative of `decode`, or 0 where it is not finite."""
        return (element and 1 / element) if self.definition.logarithmic else Decimal(1)


class PNormScalar(FixedScalar):
    """The p-norm for one given p. Elements are p-th powers, so ⊕ is plain addition."""

    def __init__(self, p: float) -> None:
        super().__init__(PROBABILITY)
        self.p = checked_power(p)
        self.spec = f"pnorm(p={p!r})"
        self.sums_to_one = self.p == 1

    def encode(self, weight: float) -> Decimal:
        if not weight and self.p < 0:
            return Decimal(LOG_POWER_OF_ZERO * max(1, -self.p)).exp(DECIMALS)
        return _power(super().encode(weight), Decimal(repr(self.p)))

    def decode(self, element: Decimal) -> float:
        if not element:
            return 0.0 if self.p > 0 else math.inf
        root = _power(element, DECIMALS.divide(1, Decimal(repr(self.p))))
        return float(f"{root:.15g}")  # the powers were rounded

    def encode_slope(self, weight: float) -> Decimal:
        if self.p == 1 or not weight:
            return Decimal(self.p == 1)
        return Decimal(repr(self.p)) * self.encode(weight) / Decimal(repr(weight))

    def decode_slope(self, element: Decimal) -> Decimal:
        if self.p == 1 or not element:
            return Decimal(self.p == 1)
        return element ** (1 / Decimal(repr(self.p)) - 1) / Decimal(repr(self.p))


def checked_power(p: object) -> float:
    """`p` as a float, if the p-norm allows it."""
    if p in ("inf", math.inf):
        raise SemiringError("p cannot be infinite; that limit is the semiring maxtimes")
    if isinstance(p, bool) or not isinstance(p, int | float):
        raise SemiringError(f"p must be a number or a list of numbers, not {p}")
    if not 1 / MAX_POWER <= abs(p) <= MAX_POWER:
        raise SemiringError(f"p cannot be {Decimal(p):.6g}: its size must be from 1e-9 to 1e9")
    return float(p)


def _power(base: Decimal, exponent: Decimal) -> Decimal:
    whole = int(exponent)
    # Floats are far faster at fractional powers, where they have the range and enough digits.
    if exponent == whole or not base or abs(base.adjusted()) > 300 or abs(exponent) < 0.1:
        return DECIMALS.power(base, exponent)
    fraction = Decimal(float(base) ** float(exponent - whole))
    return DECIMALS.multiply(DECIMALS.power(base, whole), fraction)
