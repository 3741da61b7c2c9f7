"""Products of two tables with some variables summed out: on decimals, or with numpy on floats."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from decimal import MIN_EMIN, Context, Decimal
from itertools import repeat
from math import inf, prod
from operator import mul
from typing import Any, NamedTuple, TypeAlias

from nsprolog.dense.network import Plus

Scope: TypeAlias = tuple[int, ...]

_WORTH_A_MATRIX_PRODUCT = 10_000
_FLOAT_DIGITS = Context(prec=15, Emin=MIN_EMIN)
_RESCALE_BELOW, _SMALLEST = 1e-140, 1e-300


class OutOfRange(Exception):
    """Floats could not hold the entries of some table side by side."""


class Factor(NamedTuple):
    """A table over some variables: `entries` times `scale`. None is between zero and `floor`."""

    scope: Scope
    entries: Any
    floor: float = 1.0
    scale: Decimal = Decimal(1)


class Factors(ABC):
    """One way to hold factors over variables with these numbers of states."""

    def __init__(self, sizes: dict[int, int]) -> None:
        self.sizes = sizes

    def size(self, scope: Scope) -> int:
        """The number of entries of a factor."""
        return prod(map(self.sizes.__getitem__, scope))

    @abstractmethod
    def factor(self, scope: Scope, entries: Sequence[float]) -> Factor:
        """The factor with these entries, the last variable changing fastest."""

    @abstractmethod
    def contract(self, left: Factor, right: Factor, scope: Scope, plus: Plus) -> Factor:
        """The product of two factors, with `plus` taken over their variables outside `scope`."""

    @abstractmethod
    def decimals(self, factor: Factor) -> list[Decimal]:
        """The values in turn."""

    def rounded(self, number: Decimal) -> Decimal:
        """A result, without the digits that mean nothing."""
        return number


class DecimalFactors(Factors):
    """Lists of decimals, which need no numpy and cannot underflow."""

    def factor(self, scope: Scope, entries: Sequence[float]) -> Factor:
        exact = {entry: Decimal(repr(entry)) for entry in set(entries)}
        return Factor(scope, list(map(exact.__getitem__, entries)))

    def contract(self, left: Factor, right: Factor, scope: Scope, plus: Plus) -> Factor:
        joint = tuple(dict.fromkeys((*scope, *left.scope, *right.scope)))
        products = map(mul, self._spread(left, joint), self._spread(right, joint))
        terms = self.size(joint[len(scope) :])
        return Factor(
            scope, list(map(plus, zip(*repeat(products, terms))) if terms > 1 else products)
        )

    def decimals(self, factor: Factor) -> list[Decimal]:
        return list(factor.entries)

    def _spread(self, factor: Factor, joint: Scope) -> Any:
        """The factor's entry for each state of more variables."""
        if factor.scope == joint:
            return factor.entries
        places = [0]
        for variable in reversed(joint):
            if variable in factor.scope:
                stride = self.size(factor.scope[factor.scope.index(variable) + 1 :])
                steps = range(0, stride * self.sizes[variable], stride)
                places = [step + place for step in steps for place in places]
            else:
                places *= self.sizes[variable]
        return map(factor.entries.__getitem__, places)


class ArrayFactors(Factors):
    """Arrays of floats, which are scaled before they could underflow."""

    def __init__(self, sizes: dict[int, int]) -> None:
        import numpy

        super().__init__(sizes)
        self._numpy = numpy

    def factor(self, scope: Scope, entries: Sequence[float]) -> Factor:
        array = self._numpy.array(entries).reshape([self.sizes[variable] for variable in scope])
        return Factor(scope, array, min(filter(None, entries), default=1.0))

    def contract(self, left: Factor, right: Factor, scope: Scope, plus: Plus) -> Factor:
        if (floor := left.floor * right.floor) < _SMALLEST:
            raise OutOfRange
        joint = tuple(dict.fromkeys(scope + left.scope + right.scope))
        axes = [list(map(joint.index, each)) for each in (left.scope, right.scope)]
        kept = len(scope if plus is sum else joint)
        is_large = kept < len(joint) and self.size(joint) > _WORTH_A_MATRIX_PRODUCT
        array = self._numpy.einsum(
            left.entries, axes[0], right.entries, axes[1], [*range(kept)], optimize=is_large
        )
        if kept > len(scope):
            array = array.max(tuple(range(len(scope), kept)))
        scale = left.scale * right.scale
        if floor < _RESCALE_BELOW and (top := float(array.max())):
            array, scale = array / top, scale * Decimal(top)
            floor = float(array.min(where=array > 0, initial=inf))
        return Factor(scope, array, floor, scale)

    def decimals(self, factor: Factor) -> list[Decimal]:
        if not self._numpy.isfinite(factor.entries).all():
            raise OutOfRange
        return [Decimal(entry) * factor.scale for entry in factor.entries.ravel().tolist()]

    def rounded(self, number: Decimal) -> Decimal:
        return _FLOAT_DIGITS.plus(number)
