"""Vectors of signed reals, entry by entry: many sums over paths at once, read by a network."""

import torch
from torch import Tensor, nn

from nsprolog.semirings.base import Reduction, Semiring, Standard
from nsprolog.semirings.learnable.options import (
    MAX_DIM,
    MAX_HIDDEN,
    check_integer,
    seeded,
    write_spec,
)
from nsprolog.semirings.weighting import NUMBERS

# The decoder's logarithm turns linear below this size.
_RESOLUTION = 0.3
_SPREAD, _SPREAD_AT_A_WEIGHT = 0.3, 0.1


class Entrywise(Semiring):
    """+ and × on each of `dim` real numbers."""

    zero, one = 0.0, 1.0
    commutes = True
    reduction = Reduction(Standard.SUM_PRODUCT, of_weights=False)

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.dim = dim

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        return a + b

    def mul(self, a: Tensor, b: Tensor) -> Tensor:
        return a * b

    def divide(self, a: Tensor, b: Tensor) -> Tensor:
        return a / b


class Vector(Entrywise):
    """The direct product of `dim` copies of the reals: ``a ⊕ b = a + b`` and ``a ⊗ b = a * b``.

    It is meant for ``embed`` labels, whose signs let proofs cancel. The decoder takes the signed
    logarithm of each entry through `hidden` units to one score. All laws hold.

    >>> Vector(dim=2).mul(torch.tensor([2.0, -1.0]), torch.tensor([0.5, 3.0]))
    tensor([ 1., -3.])
    """

    weighting = NUMBERS
    reduction = None  # type: ignore[assignment]

    def __init__(self, dim: int = 32, hidden: int = 32, seed: int = 0) -> None:
        check_integer("dim", dim, 1, MAX_DIM)
        check_integer("hidden", hidden, 1, MAX_HIDDEN)
        super().__init__(dim)
        self.inner, self.decoder = Entrywise(dim), _Decoder(dim, hidden, seeded(seed))
        self.spec = write_spec("vector", Vector, {"dim": dim, "hidden": hidden, "seed": seed})

    def decode(self, elements: Tensor) -> Tensor:
        """The score [...] of elements [..., dim]."""
        return self.decoder(elements, None)

    def log_prob(self, elements: Tensor) -> Tensor:
        """The same score, which a softmax turns into a log-probability."""
        return self.decoder(elements, None)

    def score(self, elements: Tensor, keys: Tensor) -> Tensor:
        """The score, from a decoder that also sees the labels `keys` [..., dim]."""
        return self.decoder(elements, keys)

    def project(self, raw: Tensor) -> Tensor:
        """Any numbers are an element."""
        return raw

    def embedding_start(self, noise: Tensor, weight: float | None, number: int) -> Tensor:
        """Random signs, or else near the weight."""
        return _SPREAD * noise if weight is None else weight + _SPREAD_AT_A_WEIGHT * noise


class _Decoder(nn.Module):
    """Its parameters are not in `nn.Linear`s, so they learn at the labels' rate."""

    def __init__(self, dim: int, hidden: int, generator: torch.Generator) -> None:
        super().__init__()

        def start(*shape: int) -> nn.Parameter:
            return nn.Parameter((2 * torch.rand(shape, generator=generator) - 1) / shape[0] ** 0.5)

        self.by_value, self.by_key = start(dim, hidden), start(dim, hidden)
        self.offsets, self.output = start(hidden), start(hidden)

    def forward(self, elements: Tensor, keys: Tensor | None) -> Tensor:
        # Unlike abs and sign, this has a slope at 0.
        signs = torch.ones_like(elements).copysign_(elements.detach())
        units = (signs * (elements * (signs / _RESOLUTION)).log1p()) @ self.by_value
        key = self.offsets if keys is None else keys @ self.by_key + self.offsets
        return (units + key).relu() @ self.output
