"""The paper's deep-set operations (equations 6 and 7), of which only commutativity is exact."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Generator, Tensor, nn

from nsprolog.errors import SemiringError
from nsprolog.semirings.decomposed import Decomposed
from nsprolog.semirings.learnable.encoder_decoder import Coordinates, EncoderDecoder
from nsprolog.semirings.learnable.networks import Residual
from nsprolog.semirings.learnable.options import (
    check_law_weight,
    check_shape,
    freeze,
    is_product,
    seeded,
    write_spec,
)
from nsprolog.semirings.numerics import is_moderate
from nsprolog.semirings.reuse import reused
from nsprolog.semirings.wide import Wide, through


class _Decomposition(nn.Module):
    """The networks φ and ρ of one operation, which start as 1 and `scale` times their input."""

    def __init__(self, dim: int, hidden: int, generator: Generator, scale: float = 1.0) -> None:
        super().__init__()
        self.phi = Residual(torch.eye(dim), hidden, generator)
        self.rho = Residual(scale * torch.eye(dim), hidden, generator)


class _WideDeepSet(Wide):
    plain: Any

    def sum(self, elements: Tensor, index: Tensor, size: int) -> Tensor:
        plus = self.plain.plus
        return _through(plus.rho, super().sum(_through(plus.phi, elements), index, size))

    def mul(self, a: Tensor, b: Tensor) -> Tensor:
        return self._times(super().mul if self.plain.multiplies else super().add, a, b)

    def divide(self, a: Tensor, b: Tensor) -> Tensor:
        return self._times(super().divide, a, b)

    def is_singular(self, elements: Tensor) -> Tensor:
        return super().is_singular(_through(self.plain.times.phi, elements)) | (
            elements == self.zero
        ).all(-1)

    def _times(self, operation: Callable[[Tensor, Tensor], Tensor], a: Tensor, b: Tensor) -> Tensor:
        times = self.plain.times
        return _through(times.rho, operation(*_through(times.phi, _both(a, b))))


def _both(a: Tensor, b: Tensor) -> Tensor:
    return torch.stack(torch.broadcast_tensors(a, b))


def _through(network: Residual, elements: Tensor) -> Tensor:
    return through(network, elements, small=not network.offset(elements.dtype).any())


class DeepSet(EncoderDecoder, Decomposed):
    """``a ⊕ b = ρ⊕(φ⊕(a) + φ⊕(b))``, and likewise ⊗, with four separate networks.

    They are `phi` and `rho` of the parts `plus` and `times`. The neutral elements are ρ(0).
    Every law but commutativity has a loss, so values depend on the shape of the circuit.

    decomposition: with "product", ``a ⊗ b = ρ⊗(φ⊗(a) φ⊗(b))`` and one is ρ⊗(1). It then starts as
        the probability semiring.
    autoencoder: whether to train each ρ to invert its φ. That implies associativity and identity,
        and takes the place of their losses.
    law_weight: the weight of the losses.
    The other options are those of `Learned`.

    >>> DeepSet(autoencoder=True).soft_laws
    ('invertibility', 'annihilation', 'distributivity')
    """

    origin: Tensor
    wide = _WideDeepSet
    commutes = any_dtype = True

    def __init__(
        self,
        dim: int = 4,
        decomposition: str = "sum",
        autoencoder: bool = False,
        law_weight: float = 1.0,
        hidden: int = 32,
        classes: int | None = None,
        encoder: nn.Module | None = None,
        decoder: nn.Module | None = None,
        frozen: Sequence[str] = (),
        seed: int = 0,
    ) -> None:
        check_shape(dim, hidden)
        if not isinstance(autoencoder, bool):
            raise SemiringError(f"autoencoder must be true or false, not {autoencoder}")
        generator = seeded(seed)
        super().__init__(
            Coordinates(), torch.ones(dim), hidden, classes, encoder, decoder, generator
        )
        self.multiplies = is_product(decomposition)
        self.plus = _Decomposition(dim, hidden, generator)
        # Halving keeps the values of a deep circuit from growing before training has begun.
        self.times = _Decomposition(dim, hidden, generator, 1.0 if self.multiplies else 0.5)
        monoid = ("invertibility",) if autoencoder else ("associativity", "identity")
        self.soft_laws = (*monoid, "annihilation", "distributivity")
        self.law_weight = check_law_weight(law_weight)
        self.register_buffer("origin", torch.zeros(dim), persistent=False)
        self.spec = write_spec("deepset", DeepSet, locals())
        freeze(self, frozen)

    @property
    @reused
    def zero(self) -> Tensor:
        """The empty sum."""
        return self.plus.rho(self.origin)

    @property
    @reused
    def one(self) -> Tensor:
        """The empty product."""
        return self.times.rho(self.origin + 1 if self.multiplies else self.origin)

    def phi(self, elements: Tensor) -> Tensor:
        return self.plus.phi(elements)

    def rho(self, latent: Tensor) -> Tensor:
        return self.plus.rho(latent)

    @property
    def factor_dim(self) -> int:
        return 2 * self.dim

    def factor(self, elements: Tensor) -> Tensor:
        return torch.cat([elements, self.times.phi(elements)], -1)

    def product(self, a: Tensor, b: Tensor) -> Tensor:
        return self._joined(a[..., self.dim :], b[..., self.dim :])

    def term(self, a: Tensor, b: Tensor, is_alone: Tensor) -> Tensor:
        return self.phi(torch.where(is_alone > 0, a[..., : self.dim], self.product(a, b)))

    def mul(self, a: Tensor, b: Tensor) -> Tensor:
        return self._joined(*self.times.phi(_both(a, b)))

    def products(self, elements: Tensor, rows: Tensor) -> Tensor:
        if len(elements) < len(rows):  # φ⊗ runs once for an element in several products
            return self._joined(*self.times.phi(elements).index_select(0, rows).chunk(2))
        return self._joined(*self.times.phi(elements.index_select(0, rows)).chunk(2))

    def _joined(self, a: Tensor, b: Tensor) -> Tensor:
        return self.times.rho(a * b if self.multiplies else a + b)

    @property
    def divides(self) -> bool:
        return self.multiplies

    def divide(self, a: Tensor, b: Tensor) -> Tensor:
        """``ρ⊗(φ⊗(a) / φ⊗(b))``, which undoes ⊗ as far as ρ⊗ undoes φ⊗."""
        if not self.multiplies:
            return super().divide(a, b)
        return self.times.rho(self.times.phi(a) / self.times.phi(b))

    def is_singular(self, elements: Tensor) -> Tensor:
        return ~is_moderate(self.times.phi(elements)).all(-1) | super().is_singular(elements)

    def round_trips(self, a: Tensor, b: Tensor) -> list[tuple[Tensor, Tensor]]:
        """The pairs that are equal if each ρ inverts its φ, on elements and on latent sums."""
        pairs = []
        for part, multiplies in (self.plus, False), (self.times, self.multiplies):
            first, second = part.phi(a), part.phi(b)
            latent = first * second if multiplies else first + second
            pairs += [(part.rho(first), a), (part.phi(part.rho(latent)), latent)]
        return pairs
