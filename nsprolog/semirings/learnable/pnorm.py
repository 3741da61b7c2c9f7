"""The paper's p-norm semiring."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from nsprolog.errors import SemiringError
from nsprolog.semirings.base import Reduction, Semiring, Standard
from nsprolog.semirings.fixed.scalar import MAX_POWER, checked_power
from nsprolog.semirings.learnable.options import check_integer
from nsprolog.semirings.numerics import (
    decimals,
    log_power,
    log_sum,
    log_sum_segments,
    root,
    safe_log,
    zero_of_power,
)
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Real

MAX_DIM = 65_536
_MAX_LOG_SCALE = 20.0
_SMALLEST_OUTPUT = 1e-3


class PNorm(Semiring):
    """``a ⊕ b = (a^p + b^p)^(1/p)`` and ``a ⊗ b = a b``, with one learnable p per dimension.

    p = 1 is probability, a large p is near max-times, and p < 0 is a soft minimum whose zero is
    infinity. Training scales p, so it never reaches or crosses 0.

    p: a number, a list with one per dimension, or a network that returns them. The network is
        called with the arguments of `conditioned_on`, and otherwise with none.
    dim: the number of dimensions; by default, the length of the list or 1.

    >>> PNorm(p=[1, 2]).add(torch.tensor([0.3, 0.3]), torch.tensor([0.4, 0.4])).detach()
    tensor([0.7000, 0.5000])
    """

    positive = commutes = True
    start: Tensor

    def __init__(
        self, p: float | Sequence[float] | Tensor | nn.Module = 1.0, dim: int | None = None
    ) -> None:
        super().__init__()
        given: Any = p.tolist() if hasattr(p, "tolist") else p  # type: ignore[operator]
        powers = list(given) if isinstance(given, list | tuple) else [given]
        self.dim = len(powers) if dim is None else dim
        check_integer("dim", self.dim, 1, MAX_DIM)
        if len(powers) not in (1, self.dim):
            raise SemiringError(f"p has {len(powers)} values, but dim is {self.dim}")
        self.network = p if isinstance(p, nn.Module) else None
        self._inputs: tuple[Any, ...] = ()
        if self.network is None:
            start = torch.tensor([checked_power(power) for power in powers])
            self.register_buffer("start", start.expand(self.dim).clone())
            self.log_scale = nn.Parameter(torch.zeros(self.dim))
        # With one dimension there is nothing to mix, and DistributedDataParallel would object.
        self.mixture = nn.Parameter(torch.zeros(self.dim)) if self.dim > 1 else None

    @property
    def p(self) -> Tensor:
        """The powers: [dim], or [batch, dim] from a network that is given a batch."""
        if self.network is None:
            bounded = nn.functional.hardtanh(self.log_scale, -_MAX_LOG_SCALE, _MAX_LOG_SCALE)
            return self.start * bounded.exp()
        try:
            p = self.network(*self._inputs)
        except TypeError as error:
            if self._inputs:
                raise
            cause = "the network for p needs inputs; give them with semiring.conditioned_on(...)"
            raise SemiringError(cause) from error
        if p.shape[-1:] != (self.dim,) or p.dim() > 2:
            raise SemiringError(
                f"the network for p returned shape {list(p.shape)}, "
                f"not [{self.dim}] or [batch, {self.dim}]"
            )
        # Outputs near 0 are pushed out to either side, and keep their gradient.
        size = p.detach().abs().clamp(min=_SMALLEST_OUTPUT)
        return p + (size.copysign(p.detach()) - p.detach())

    @property
    def reduction(self) -> Reduction:  # type: ignore[override]
        """It is sum-product on the p-th powers."""
        return Reduction(
            Standard.SUM_PRODUCT, power=self._p_for, log_mixture=lambda: self.log_mixture
        )

    def _p_for(self, batch: int) -> Tensor:
        p = self.p
        if p.dim() == 2 and len(p) not in (1, batch):
            raise SemiringError(f"the network for p returned {len(p)} rows for {batch} examples")
        return p

    @property
    def log_mixture(self) -> Tensor:
        """The logarithms [dim] of the dimensions' shares in `log_prob`."""
        return torch.zeros(1) if self.mixture is None else self.mixture.log_softmax(0)

    @contextmanager
    def conditioned_on(self, *inputs: Any) -> Iterator["PNorm"]:
        """Within this block, the network for p is called with `inputs`."""
        before, self._inputs = self._inputs, inputs
        try:
            yield self
        finally:
            self._inputs = before

    @property
    def powers(self) -> list[float]:
        """p as plain numbers within its limits, with all their digits."""
        limited = (min(max(abs(p), 1 / MAX_POWER), MAX_POWER) for p in decimals(self.p))
        return list(map(math.copysign, limited, self.p.tolist()))

    @property
    def spec(self) -> str | None:  # type: ignore[override]
        """The text for this semiring with its current p."""
        if self.network is not None or type(self) is not PNorm:
            return None
        powers = [show(Real(f"{power:.7g}")) for power in self.powers]
        if len(set(powers)) > 1:
            return f"pnorm(p=[{', '.join(powers)}])"
        return f"pnorm(p={powers[0]}, dim={self.dim})".replace(", dim=1)", ")")

    @property
    def zero(self) -> Tensor:
        """0 where p is positive, and infinity where it is negative."""
        return zero_of_power(self.p)

    @property
    def one(self) -> Tensor:
        """1 in every dimension."""
        return torch.ones_like(self.p)

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        p = self.p
        powers = log_power(safe_log(torch.stack(torch.broadcast_tensors(a, b))), p)
        return root(log_sum(powers, 0), p)

    def sum(self, elements: Tensor, index: Tensor, size: int) -> Tensor:
        p = self.p
        return root(log_sum_segments(log_power(safe_log(elements), p), index, size), p)

    def mul(self, a: Tensor, b: Tensor) -> Tensor:
        zero = a.isinf() | b.isinf()  # the zero of a negative p annihilates a label of 0 too
        return (a.masked_fill(zero, 1) * b.masked_fill(zero, 1)).masked_fill(zero, torch.inf)

    def divide(self, a: Tensor, b: Tensor) -> Tensor:
        return a / b

    def extra_repr(self) -> str:
        return (self.spec or f"(dim={self.dim})").partition("(")[2][:-1]
