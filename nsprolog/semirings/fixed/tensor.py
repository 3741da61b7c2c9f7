"""The fixed semirings as modules. Their elements have ``dim == 1``."""

from collections.abc import Callable

import torch
from torch import Tensor

from nsprolog.semirings.base import Reduction, Semiring, Standard
from nsprolog.semirings.fixed import definitions
from nsprolog.semirings.numerics import log_sum, log_sum_segments, reduce_segments, safe_log

_OPERATIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "sum": torch.add,
    "product": torch.mul,
    "max": torch.maximum,
    "min": torch.minimum,
}
_STANDARDS = {
    ("sum", "product"): Standard.SUM_PRODUCT,
    ("max", "product"): Standard.MAX_PRODUCT,
    ("min", "sum"): Standard.MIN_PLUS,
}


class Fixed(Semiring):
    """The tensor form of a semiring that `definition` states."""

    definition: definitions.Definition
    dim, commutes = 1, True

    def __init__(self) -> None:
        super().__init__()
        self.weighting = self.definition.weighting
        self.positive = self.definition.times != "sum" and not self.definition.logarithmic
        self.spec = self.definition.name if type(self).__module__ == __name__ else None
        standard = _STANDARDS.get((self.definition.plus, self.definition.times))
        form = self.definition.logarithmic, self.definition.label == "weight"
        self._reduction = standard and Reduction(standard, *form)
        constants = torch.tensor([[float(self.definition.zero)], [float(self.definition.one)]])
        zero, one = constants.log() if self.definition.logarithmic else constants
        self.register_buffer("zero", zero.clone(), persistent=False)
        self.register_buffer("one", one.clone(), persistent=False)

    @property
    def reduction(self) -> Reduction | None:  # type: ignore[override]
        """Max and min have no standard form."""
        return self._reduction

    @property
    def divides(self) -> bool:
        return self.definition.divides or type(self).divide is not Fixed.divide

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        if self.definition.logarithmic:
            return log_sum(torch.stack(torch.broadcast_tensors(a, b)), 0)
        return _OPERATIONS[self.definition.plus](a, b)

    def mul(self, a: Tensor, b: Tensor) -> Tensor:
        return a + b if self.definition.logarithmic else _OPERATIONS[self.definition.times](a, b)

    def sum(self, elements: Tensor, index: Tensor, size: int) -> Tensor:
        if self.definition.logarithmic:
            return log_sum_segments(elements, index, size)
        return reduce_segments(elements, index, size, self.definition.plus)

    def divide(self, a: Tensor, b: Tensor) -> Tensor:
        if not self.definition.divides:
            return super().divide(a, b)
        return a - b if self.definition.logarithmic else a / b

    def encode(self, weights: Tensor) -> Tensor:
        weights = weights.unsqueeze(-1)
        if self.definition.label == "one":
            return torch.ones_like(weights)
        if self.definition.label == "possible":
            return (weights > 0).to(weights.dtype)
        return safe_log(weights) if self.definition.logarithmic else weights

    def log_prob(self, elements: Tensor) -> Tensor:
        values = self.decode(elements)
        if self.definition.logarithmic:
            return values
        return -values if self.definition.times == "sum" else safe_log(values)


class Probability(Fixed):
    """+ and × on probabilities: ProbLog's meaning.

    >>> Probability().add(torch.tensor([0.25]), torch.tensor([0.5]))
    tensor([0.7500])
    """

    definition = definitions.PROBABILITY


class LogProbability(Fixed):
    """`Probability` with logarithms as its elements and values."""

    definition = definitions.LOG


class MaxTimes(Fixed):
    """max and ×: the probability of the most probable model."""

    definition = definitions.MAX_TIMES


class Tropical(Fixed):
    """min and +: the cost of the cheapest model. Its score is minus that cost."""

    definition = definitions.TROPICAL


class Count(Fixed):
    """+ and × with every label 1: the number of models."""

    definition = definitions.COUNT


class Boolean(Fixed):
    """Or and and, on 0 and 1: whether some model has a probability above 0."""

    definition = definitions.BOOLEAN


class Godel(Fixed):
    """max and min: the degree of the model whose weakest outcome is strongest."""

    definition = definitions.GODEL
