"""The expectation semiring, and the entropy semiring that is a case of it."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from nsprolog.errors import SemiringError
from nsprolog.semirings.base import Semiring
from nsprolog.semirings.numerics import (
    log_sum,
    log_sum_segments,
    reduce_segments,
    safe_log,
    with_remainder,
)


class _Means(Semiring):
    """An element is the logarithm of a set of models' probability, and their mean value.

    That is the usual pair (p, p v) in coordinates that do not underflow.
    """

    dim, zero, one = 2, (-math.inf, 0.0), 0.0
    commutes = True

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        logs, means = torch.stack(torch.broadcast_tensors(a, b)).split(1, dim=-1)
        total = log_sum(logs, 0)
        return torch.cat([total, (_share(logs, total) * means).sum(0)], dim=-1)

    def sum(self, elements: Tensor, index: Tensor, size: int) -> Tensor:
        logs, means = elements.split(1, dim=-1)
        totals = log_sum_segments(logs, index, size)
        parts = _share(logs, totals.index_select(0, index)) * means
        return torch.cat([totals, reduce_segments(parts, index, size)], dim=-1)

    def mul(self, a: Tensor, b: Tensor) -> Tensor:
        return _element(*(a + b).unbind(-1))

    def divide(self, a: Tensor, b: Tensor) -> Tensor:
        """A mean is conditional already. Having this makes impossible evidence an error."""
        return a

    def log_prob(self, elements: Tensor) -> Tensor:
        raise SemiringError(f"{self.spec} has no log_prob: its values are means, not likelihoods")


def _share(logs: Tensor, total: Tensor) -> Tensor:
    return (logs - total.masked_fill(total.isneginf(), 0)).exp()


def _element(logs: Tensor, means: Tensor) -> Tensor:
    return torch.stack([logs, means.masked_fill(logs.isneginf(), 0)], dim=-1)


class Expectation(_Means):
    """The expected sum of the values of the heads that hold, given the query and the evidence.

    A weight is ``[probability, value]``; a plain probability has the value 0. Only the choices in
    the query's scope count, and an impossible query gets 0.

    >>> semiring = Expectation()
    >>> heads, tails = semiring.labels(torch.tensor([[0.25, 8.0]]), none=True)
    >>> round(semiring.decode(semiring.add(heads, tails)).item(), 4)
    2.0
    """

    weight_size = 2
    spec = "expectation"

    def widen(self, weights: Tensor) -> Tensor:
        """Plain probabilities [...] as weights [..., 2]."""
        return nn.functional.pad(weights.unsqueeze(-1), (0, 1))

    def check_lists(self, weights: Sequence[Sequence[float]]) -> None:
        """Raise `SemiringError` unless these may be the weights of one choice's heads."""
        if any(len(weight) != 2 or not math.isfinite(weight[1]) for weight in weights):
            raise SemiringError("a weight of expectation is [probability, finite value]")

    def encode(self, weights: Tensor) -> Tensor:
        return _element(safe_log(weights), torch.zeros_like(weights))

    def labels(self, weights: Tensor, none: bool) -> Tensor:
        probabilities, values = weights.unbind(-1)
        logs = safe_log(with_remainder(probabilities) if none else probabilities)
        return _element(logs, nn.functional.pad(values, (0, int(none))))

    def decode(self, elements: Tensor) -> Tensor:
        return elements[..., 1]


class Entropy(_Means):
    """The entropy in nats of the choices that matter, given the query and the evidence.

    >>> semiring = Entropy()
    >>> heads, tails = semiring.labels(torch.tensor([0.5]), none=True)
    >>> round(semiring.decode(semiring.add(heads, tails)).item(), 4)
    0.6931
    """

    spec = "entropy"

    def encode(self, weights: Tensor) -> Tensor:
        logs = safe_log(weights)
        return _element(logs, -logs)

    def decode(self, elements: Tensor) -> Tensor:
        logs, surprise = elements.unbind(-1)
        return (logs + surprise).clamp(min=0)
