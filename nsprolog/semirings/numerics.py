"""Tensor operations that stay free of NaN at zero, in their gradients too."""

import torch
from torch import Tensor

# A logarithm below this counts as that of 0.
LOG_ZERO = -1e15


def safe_log(values: Tensor) -> Tensor:
    """The logarithm, with a gradient of 0 in place of NaN where a value is 0.

    >>> safe_log(torch.tensor([0.0, 1.0]))
    tensor([-inf, 0.])
    """
    zero = values == 0
    return values.masked_fill(zero, 1).log().masked_fill(zero, -torch.inf)


def log_sum(logs: Tensor, dim: int) -> Tensor:
    """`torch.logsumexp`, with a gradient of 0 in place of NaN where all terms are -inf."""
    top = logs.detach().amax(dim, keepdim=True)
    return _log_plus((logs - top.nan_to_num(neginf=0)).exp().sum(dim), top.squeeze(dim))


def reduce_segments(values: Tensor, index: Tensor, size: int, how: str = "sum") -> Tensor:
    """Row `i` of the result is the "sum", "max" or "min" of the rows whose `index` is `i`.

    >>> reduce_segments(torch.tensor([1.0, 2.0, 4.0]), torch.tensor([0, 1, 0]), 2)
    tensor([5., 2.])
    """
    spread = index.view(-1, *[1] * (values.dim() - 1)).expand_as(values)
    shape = size, *values.shape[1:]
    if how == "sum":
        return values.new_zeros(shape).scatter_add_(0, spread, values)
    # Starting from NaN, since the gradient is shared with a start that equals the result.
    start = values.new_full(shape, torch.nan)
    return start.scatter_reduce_(0, spread, values, f"a{how}", include_self=False)


def log_sum_segments(logs: Tensor, index: Tensor, size: int) -> Tensor:
    """`log_sum` over the rows that share an `index`."""
    top = reduce_segments(logs.detach(), index, size, "max")
    terms = (logs - top.nan_to_num(neginf=0).index_select(0, index)).exp_()
    return _log_plus(reduce_segments(terms, index, size), top)


def _log_plus(total: Tensor, top: Tensor) -> Tensor:
    # A total is at least 1, unless it is 0 and its top is -inf.
    return total.clamp(min=0.5).log() + top
