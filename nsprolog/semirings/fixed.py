"""The fixed semirings as modules. Their elements have ``dim == 1``."""

from collections.abc import Callable

import torch
from torch import Tensor

from nsprolog.semirings import rules
from nsprolog.semirings.base import Semiring
from nsprolog.semirings.numerics import log_sum, log_sum_segments, reduce_segments, safe_log
from nsprolog.semirings.weighting import number_in, written_number
from nsprolog.syntax.terms import Term

_OPERATIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "sum": torch.add,
    "product": torch.mul,
    "max": torch.maximum,
    "min": torch.minimum,
}


class Fixed(Semiring):
    """The tensor form of a semiring that `rules` states."""

    rules: rules.Rules
    dim = 1
    fusable = True

    def __init__(self) -> None:
        super().__init__()
        self.weighting = self.rules.weighting
        self.positive = self.rules.times != "sum" and not self.rules.logarithmic
        self.has_log_prob = self.rules.sums_to_one
        self.spec = self.rules.name if type(self).__module__ == __name__ else None
        constants = torch.tensor([[float(self.rules.zero)], [float(self.rules.one)]])
        zero, one = constants.log() if self.rules.logarithmic else constants
        self.register_buffer("zero", zero.clone(), persistent=False)
        self.register_buffer("one", one.clone(), persistent=False)

    @property
    def divides(self) -> bool:
        return self.rules.divides or type(self).divide is not Fixed.divide

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        if self.rules.logarithmic:
            return log_sum(torch.stack(torch.broadcast_tensors(a, b)), 0)
        return _OPERATIONS[self.rules.plus](a, b)

    def mul(self, a: Tensor, b: Tensor) -> Tensor:
        return a + b if self.rules.logarithmic else _OPERATIONS[self.rules.times](a, b)

    def sum(self, elements: Tensor, index: Tensor, size: int) -> Tensor:
        if self.rules.logarithmic:
            return log_sum_segments(elements, index, size)
        return reduce_segments(elements, index, size, self.rules.plus)

    def divide(self, a: Tensor, b: Tensor) -> Tensor:
        if not self.rules.divides:
            return super().divide(a, b)
        return a - b if self.rules.logarithmic else a / b

    def encode(self, weights: Tensor) -> Tensor:
        weights = weights.unsqueeze(-1)
        if self.rules.label == "one":
            return torch.ones_like(weights)
        if self.rules.label == "possible":
            return (weights > 0).to(weights.dtype)
        return safe_log(weights) if self.rules.logarithmic else weights

    def explicit_label(self, label: Term, like: Tensor) -> Tensor:
        element = super().explicit_label(label, like)
        is_count = self.rules.label == "one" and number_in(label) is not None
        return element * written_number(label) if is_count else element

    def log_prob(self, elements: Tensor) -> Tensor:
        values = self.decode(elements)
        if self.rules.logarithmic:
            return values
        return -values if self.rules.times == "sum" else safe_log(values)


class Probability(Fixed):
    """+ and × on probabilities: ProbLog's meaning.

    >>> Probability().add(torch.tensor([0.25]), torch.tensor([0.5]))
    tensor([0.7500])
    """

    rules = rules.PROBABILITY


class LogProbability(Fixed):
    """`Probability` with logarithms as its elements and values."""

    rules = rules.LOG


class MaxTimes(Fixed):
    """max and ×: the probability of the most probable model."""

    rules = rules.MAX_TIMES


class Tropical(Fixed):
    """min and +: the cost of the cheapest model. Its `log_prob` is minus that cost."""

    rules = rules.TROPICAL


class Count(Fixed):
    """+ and × with every label 1: the number of models."""

    rules = rules.COUNT


class Boolean(Fixed):
    """Or and and, on 0 and 1: whether some model has a probability above 0."""

    rules = rules.BOOLEAN


class Godel(Fixed):
    """max and min: the degree of the model whose weakest outcome is strongest."""

    rules = rules.GODEL
