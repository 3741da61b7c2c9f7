"""The paper's semiring of exactly invertible networks (equations 10 to 15)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from nsprolog.semirings.decomposed import Decomposed
from nsprolog.semirings.learnable.encoder_decoder import Coordinates
from nsprolog.semirings.learnable.learned import Transported
from nsprolog.semirings.learnable.networks import Invertible
from nsprolog.semirings.learnable.options import (
    check_law_weight,
    check_shape,
    freeze,
    is_product,
    seeded,
    write_spec,
)
from nsprolog.semirings.numerics import is_moderate
from nsprolog.semirings.wide import Wide, through
from nsprolog.tracing.rowwise import rowwise


class _Latent(Decomposed):
    """A flow in the coordinates of φ⊗, where only ⊕ needs a network."""

    soft_laws = ("distributivity",)

    def __init__(self, dim: int, network: Invertible, law_weight: float) -> None:
        super().__init__()
        self.dim, self.network, self.law_weight = dim, network, law_weight


class _SumLatent(_Latent):
    zero, one = -torch.inf, 0.0
    commutes = any_dtype = adds_logs = True

    def phi(self, elements: Tensor) -> Tensor:
        return _around_zero(self.network, elements, inverse=False)

    def rho(self, latent: Tensor) -> Tensor:
        return _around_zero(self.network, latent, inverse=True)

    def mul(self, a: Tensor, b: Tensor) -> Tensor:
        return a + b

    def divide(self, a: Tensor, b: Tensor) -> Tensor:
        return a - b

    def is_singular(self, elements: Tensor) -> Tensor:
        return elements.isneginf().any(-1)


class _WideLatent(Wide):
    plain: Any

    def sum(self, elements: Tensor, index: Tensor, size: int) -> Tensor:
        network = self.plain.network
        return through(network.inverse, super().sum(through(network, elements), index, size))


class _ProductLatent(_Latent):
    zero, one, wide = 0.0, 1.0, _WideLatent
    commutes = any_dtype = True

    def phi(self, elements: Tensor) -> Tensor:
        return self.network(elements)

    def rho(self, latent: Tensor) -> Tensor:
        return self.network.inverse(latent)

    def mul(self, a: Tensor, b: Tensor) -> Tensor:
        return a * b

    def divide(self, a: Tensor, b: Tensor) -> Tensor:
        return a / b

    def is_singular(self, elements: Tensor) -> Tensor:
        return ~is_moderate(elements).all(-1)


@rowwise
def _around_zero(network: Invertible, elements: Tensor, *, inverse: bool) -> Tensor:
    """Extends a bijection of finite vectors with the point -inf, which no network may see."""
    zero = elements.isneginf().any(-1, keepdim=True)
    bijection = network.inverse if inverse else network
    return bijection(elements.masked_fill(zero, 0)).masked_fill(zero, -torch.inf)


class Flow(Transported):
    """``a ⊕ b = φ⊕⁻¹(φ⊕(a) + φ⊕(b))``, and likewise ⊗, with exactly invertible networks.

    Every law holds by construction but distributivity, which has a loss. It starts as the
    probability semiring. The parts `network` and `inner` hold two bijections, g and h.

    decomposition: with "sum", elements are like logarithms, zero is -inf, φ⊗ = g and
        φ⊕ = exp ∘ h ∘ g, and values are positive. With "product", ``a ⊗ b = g⁻¹(g(a) g(b))``
        and φ⊕ = h ∘ g; zero is then 0, and elements and values may have either sign.
    layers: the depth of g and of h.
    law_weight: the weight of the distributivity loss.
    The other options are those of `Learned`.

    >>> flow = Flow()
    >>> quarter = flow.encode(torch.tensor(0.25))
    >>> round(flow.decode(flow.add(quarter, quarter)).item(), 4)
    0.5
    """

    def __init__(
        self,
        dim: int = 1,
        decomposition: str = "sum",
        layers: int = 1,
        law_weight: float = 100.0,
        hidden: int = 16,
        classes: int | None = None,
        encoder: nn.Module | None = None,
        decoder: nn.Module | None = None,
        frozen: Sequence[str] = (),
        seed: int = 0,
    ) -> None:
        check_shape(dim, hidden, layers)
        product, generator = is_product(decomposition), seeded(seed)
        space = Coordinates(log_weights=not product, exp_values=not product)
        super().__init__(space, torch.ones(dim), hidden, classes, encoder, decoder, generator)
        g, h = (Invertible(dim, layers, hidden, generator, keep_zero=product) for _ in "gh")
        self.network = g
        latent = _ProductLatent if product else _SumLatent
        self.inner = latent(dim, h, check_law_weight(law_weight))
        self.spec = write_spec("flow", Flow, locals())
        freeze(self, frozen)

    def enter(self, elements: Tensor) -> Tensor:
        return _around_zero(self.network, elements, inverse=False)

    def leave(self, elements: Tensor) -> Tensor:
        return _around_zero(self.network, elements, inverse=True)
