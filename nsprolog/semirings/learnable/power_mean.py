"""A power mean as ⊕, whose p can pass through 0 from a union to an intersection."""

from typing import Any

import torch
from torch import Tensor, nn

from nsprolog.errors import SemiringError
from nsprolog.semirings import labels
from nsprolog.semirings.base import Semiring, name_of
from nsprolog.semirings.numerics import reduce_segments
from nsprolog.semirings.spec import tensor_semiring
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Real

MAX_POWER = 1000
# Nearer to 0 than this, dividing by p loses more digits than the series in p does.
_NEAR_ZERO = 1e-4
# While ⊗ is still noise, an intersection always looks better. So p moves more slowly than ⊗.
_PACE = 0.15


def power_mean(elements: Tensor, index: Tensor, size: int, p: Tensor) -> Tensor:
    """``(mean of x^p)^(1/p)`` over the rows [n, ...] that share an `index`, for x of at least 0.

    It is smooth in the number `p`, and at 0 it is the geometric mean.

    >>> power_mean(torch.tensor([1.0, 4.0]), torch.tensor([0, 0]), 1, torch.tensor(0.0))
    tensor([2.])
    """
    counts = torch.bincount(index, minlength=size).view(-1, *[1] * (elements.dim() - 1))
    power, absent = p.item(), elements < torch.finfo(elements.dtype).tiny
    # Relative to the term that dominates, no power overflows.
    pivot = reduce_segments(elements.detach(), index, size, "max" if power > 0 else "min")
    vanishes = pivot < torch.finfo(elements.dtype).tiny
    log_pivot = pivot.masked_fill(vanishes, 1).log()
    absent = absent | vanishes.index_select(0, index)
    logs = elements.masked_fill(absent, 1).log() - log_pivot.index_select(0, index)
    logs = logs.masked_fill(absent, 0)

    def mean(terms: Tensor) -> Tensor:
        return reduce_segments(terms, index, size) / counts

    if abs(power) < _NEAR_ZERO:
        centre = mean(logs)
        vanishes = mean(absent.to(logs.dtype)) > 0
        relative = centre + p / 2 * (mean(logs.square()) - centre.square())
    else:
        excess = mean((p * logs).expm1().masked_fill(absent, -1))
        relative = excess.masked_fill(vanishes, 0).log1p() / p
    return (log_pivot + relative).exp().masked_fill(vanishes, 0)


class PowerMean(Semiring):
    """The labels and ⊗ of `base`, with ``(mean of x^p)^(1/p)`` in each dimension as ⊕.

    A large p keeps what any proof supports, p = 0 is the geometric mean, and a negative p keeps
    what all proofs support. One p is learned, and it can change its sign. The mean is over all
    rules of an atom at once, since it is not associative. Elements must not be negative.

    >>> PowerMean(p=-1).add(torch.tensor([0.2]), torch.tensor([0.6])).detach()
    tensor([0.3000])
    """

    broken_laws = "associativity_add", "identity_add", "distributivity"

    def __init__(self, base: Any = "probability", p: float = 1.0) -> None:
        super().__init__()
        if type(p) not in (int, float) or not abs(p) <= MAX_POWER:
            raise SemiringError(f"p must be a number from -{MAX_POWER} to {MAX_POWER}, not {p}")
        self.base = base = tensor_semiring(base)
        is_plain = labels.weight_size(base) == 1 and not hasattr(base, "inner")
        if not is_plain or torch.as_tensor(base.zero).any():
            raise SemiringError(
                f"a power mean takes elements from 0 up, which those of {name_of(base)} are not; "
                "try probability, bilinear or matrix(stochastic=true)"
            )
        self.dim, self.zero, self.weighting = base.dim, 0.0, base.weighting
        self.start, self.move = float(p), nn.Parameter(torch.zeros(()))
        power = "" if p == 1 else f", p={show(Real(p))}"
        self.spec = base.spec and f"powermean({base.spec}{power})"

    @property
    def score(self) -> Any:
        """The hook of that name of `base`, if it has one."""
        return self.base.score

    @property
    def p(self) -> Tensor:
        """The power, a single number."""
        return self.start + _PACE * self.move

    @property
    def one(self) -> Any:
        """The one of `base`."""
        return self.base.one

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        both = torch.stack(torch.broadcast_tensors(a, b))
        return self.sum(both, torch.zeros(2, dtype=torch.long, device=a.device), 1)[0]

    def sum(self, elements: Tensor, index: Tensor, size: int) -> Tensor:
        if elements.numel() and (least := elements.detach().min()) < 0:
            raise SemiringError(f"a power mean takes numbers from 0 up, not {least:g}")
        return power_mean(elements, index, size, self.p)

    def mul(self, a: Tensor, b: Tensor) -> Tensor:
        return self.base.mul(a, b)

    def encode(self, weights: Tensor) -> Tensor:
        return self.base.encode(weights)

    def decode(self, elements: Tensor) -> Tensor:
        return self.base.decode(elements)

    def log_prob(self, elements: Tensor) -> Tensor:
        return self.base.log_prob(elements)

    def project(self, raw: Tensor) -> Tensor:
        """Elements of `base` from any numbers."""
        return labels.project(self.base, raw)

    def embedding_start(self, noise: Tensor, weight: float | None, number: int) -> Tensor:
        """Where a label of `base` starts."""
        return labels.embedding_start(self.base, noise, weight, number)
