"""Tensor operations that stay free of NaN at zero, in their gradients too."""

import math

import torch
from torch import Tensor

from nsprolog.semirings.fixed.definitions import LOG_POWER_OF_ZERO
from nsprolog.semirings.weighting import PROBABILITIES, Probabilities, Weighting
from nsprolog.tracing import LOG_ZERO

# Added to totals that are at least 1 or else 0, so that the slope of their logarithm is finite.
_NEGLIGIBLE = 1e-20
# Stands in for an infinite logarithm, whose product with a zero gradient would be NaN.
_HUGE = 1e25


def widest_dtype(device: torch.device) -> torch.dtype:
    """float64, or float32 on a device that refuses it, as Apple's MPS does."""
    if device.type not in ("cpu", "cuda"):
        try:
            torch.empty(0, dtype=torch.float64, device=device)
        except TypeError:
            return torch.float32
    return torch.float64


def decimals(vector: Tensor) -> list[float]:
    """The shortest decimals that give these numbers again in their own type.

    >>> decimals(torch.tensor([0.1, 1.2345678]))
    [0.1, 1.2345678]
    """
    kept = vector.detach().cpu().to(torch.promote_types(vector.dtype, torch.float32))
    return [float(str(number)) for number in kept.numpy()]


def safe_log(values: Tensor) -> Tensor:
    """The logarithm, with a gradient of 0 in place of NaN where a value is 0.

    >>> safe_log(torch.tensor([0.0, 1.0]))
    tensor([-inf, 0.])
    """
    zero = values == 0
    return values.masked_fill(zero, 1).log().masked_fill(zero, -torch.inf)


def with_remainder(weights: Tensor, weighting: Weighting = PROBABILITIES) -> Tensor:
    """Weights [..., heads], and then that of "none": what they leave of one, or else 0.

    >>> with_remainder(torch.tensor([0.25, 0.25]))
    tensor([0.2500, 0.2500, 0.5000])
    """
    if not weighting.complement:
        return torch.nn.functional.pad(weights, (0, 1))
    if weights.shape[-1] == 1:
        return torch.cat([weights, 1 - weights], -1)
    rest = 1 - weights.sum(-1, keepdim=True)
    if isinstance(weighting, Probabilities):  # a full disjunction may sum to just over one
        rest = rest - rest.detach().clamp(max=0)
    return torch.cat([weights, rest], -1)


def log_sum(logs: Tensor, dim: int) -> Tensor:
    """`torch.logsumexp`, with a gradient of 0 in place of NaN where all terms are -inf."""
    top = logs.detach().amax(dim, keepdim=True)
    total = (logs - top.nan_to_num(neginf=0)).exp().sum(dim)
    return (total + _NEGLIGIBLE).log() + top.squeeze(dim)


def reduce_segments(values: Tensor, index: Tensor, size: int, how: str = "sum") -> Tensor:
    """Row `i` of the result is the "sum", "max" or "min" of the rows whose `index` is `i`.

    >>> reduce_segments(torch.tensor([1.0, 2.0, 4.0]), torch.tensor([0, 1, 0]), 2)
    tensor([5., 2.])
    """
    spread = _spread(index, values)
    shape = size, *values.shape[1:]
    if how == "sum":
        return values.new_zeros(shape).scatter_add_(0, spread, values)
    # Starting from NaN, since the gradient is shared with a start that equals the result.
    start = values.new_full(shape, torch.nan)
    return start.scatter_reduce_(0, spread, values, f"a{how}", include_self=False)


def log_sum_segments(logs: Tensor, index: Tensor, size: int) -> Tensor:
    """`log_sum` over the rows that share an `index`."""
    spread, shape = _spread(index, logs), (size, *logs.shape[1:])
    top = logs.new_full(shape, -torch.inf).scatter_reduce_(0, spread, logs.detach(), "amax")
    terms = (logs - top.nan_to_num(neginf=0).index_select(0, index)).exp_()
    return logs.new_full(shape, _NEGLIGIBLE).scatter_add_(0, spread, terms).log() + top


def log_power(logs: Tensor, p: Tensor) -> Tensor:
    """``log(x^p)`` from ``log(x)``. It is always finite: below `LOG_ZERO` in place of -inf."""
    floor = torch.where(p.detach() < 0, -LOG_POWER_OF_ZERO / p.detach().abs().clamp(max=1), -_HUGE)
    return torch.where(logs == -torch.inf, floor, logs.clamp(max=_HUGE)) * p


def root(logs: Tensor, p: Tensor) -> Tensor:
    """``x^(1/p)`` from ``log(x)``."""
    zero = logs < LOG_ZERO
    logs = logs.masked_fill(zero, 0) / p
    infinite = logs > math.log(torch.finfo(logs.dtype).max)  # its slope would spread NaN
    roots = logs.masked_fill(infinite, 0).exp().masked_fill(infinite, torch.inf)
    return torch.where(zero, zero_of_power(p), roots)


def rescale(mantissas: Tensor, scales: Tensor) -> Tensor:
    """``mantissas * exp(scales)``, in which a zero stays zero and keeps a finite gradient."""
    return mantissas * torch.where(mantissas == 0, scales.clamp(max=reach(scales)), scales).exp()


def reach(like: Tensor) -> float:
    """The logarithm of a size that is extreme, and yet far from overflow in the type of `like`."""
    return math.log(torch.finfo(like.dtype).max) / 4


def is_moderate(sizes: Tensor) -> Tensor:
    """Whether each number is so far from 0 and infinity that no rounding to them has shaped it."""
    small, sizes = torch.finfo(sizes.dtype).tiny ** 0.5, sizes.detach().abs()
    return (sizes > small) & (sizes < 1 / small)


def zero_of_power(p: Tensor) -> Tensor:
    """The number whose p-th power is 0."""
    return torch.zeros_like(p).masked_fill(p < 0, torch.inf)


def _spread(index: Tensor, like: Tensor) -> Tensor:
    """`index` repeated along the other axes of `like`, without a copy."""
    return index.as_strided(like.shape, (index.stride(0), *[0] * (like.dim() - 1)))
