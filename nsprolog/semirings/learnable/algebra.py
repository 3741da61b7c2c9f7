"""Learned ⊕ and ⊗ with every law exact: polynomials modulo a learned one, behind a bijection."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from nsprolog.errors import SemiringError
from nsprolog.semirings.decomposed import Decomposed
from nsprolog.semirings.learnable.encoder_decoder import Coordinates
from nsprolog.semirings.learnable.learned import Transported
from nsprolog.semirings.learnable.networks import Invertible, Paced
from nsprolog.semirings.learnable.options import check_shape, freeze, seeded, write_spec
from nsprolog.semirings.numerics import reduce_segments
from nsprolog.semirings.reuse import reused
from nsprolog.semirings.wide import Wide, aligned, cancelled, pack, unpack

# Dividing, or changing the basis, may lose this factor of precision.
_WELL_CONDITIONED = 1e5


class _WideQuotient(Wide):
    """Where f has distinct roots, an element is its complex value at each of them.

    The ring is then their direct product, and a long product may set its factors any distance
    apart. Coefficients would keep only the largest, and evidence would have no inverse.
    """

    def __init__(self, plain: "Quotient") -> None:
        super().__init__(plain)
        self.ring, self.basis, self.parts = plain, None, 1
        modulus = plain.coefficients(plain.modulus.dtype).cpu().double()
        shift = torch.eye(plain.dim, dtype=modulus.dtype)[1:]
        if modulus.isfinite().all():
            roots = torch.linalg.eigvals(torch.cat([shift, -modulus[None]]))
            powers = torch.stack([torch.ones_like(roots), *[roots] * (plain.dim - 1)]).cumprod(0)
            if torch.linalg.cond(powers.detach()) < _WELL_CONDITIONED:
                self.ring = Quotient(torch.tensor([1.0, 0.0])).requires_grad_(False)
                self.ring.to(plain.modulus.device)
                self.basis, self.parts = torch.view_as_real(powers).flatten(1), plain.dim
                self.dim *= 2

    def enter(self, elements: Tensor) -> Tensor:
        if self.basis is None:
            return elements
        largest = elements.abs().amax(-1, keepdim=True)
        return cancelled(elements @ self.basis.to(elements), largest)

    def leave(self, elements: Tensor) -> Tensor:
        if self.basis is None:
            return elements
        return elements @ torch.linalg.pinv(self.basis).to(elements)

    def mul(self, a: Tensor, b: Tensor) -> Tensor:
        (a, a_scales), (b, b_scales) = self._parts(a), self._parts(b)
        return self._joined(self.ring.mul(a, b), a_scales + b_scales)

    def divide(self, a: Tensor, b: Tensor) -> Tensor:
        (a, a_scales), (b, b_scales) = self._parts(a), self._parts(b)
        return self._joined(self.ring.divide(a, b), a_scales - b_scales)

    def is_singular(self, elements: Tensor) -> Tensor:
        matrices = self.ring.matrices(self._parts(elements)[0].detach())
        return (torch.linalg.slogdet(matrices).sign == 0).any(-1)

    def _parts(self, elements: Tensor) -> tuple[Tensor, Tensor]:
        return aligned(*(half.unflatten(-1, (self.parts, -1)) for half in unpack(elements)))

    def _joined(self, parts: Tensor, scales: Tensor) -> Tensor:
        return pack(parts.flatten(-2), scales.expand_as(parts).flatten(-2))


class Quotient(Decomposed, Paced):
    """The ring R[x]/(f) for a learned monic f. An element holds the coefficients of 1, x, x², ...

    `modulus` holds those of f, without its leading 1.

    >>> i = torch.tensor([0.0, 1.0])
    >>> Quotient(torch.tensor([1.0, 0.0])).mul(i, i).tolist()
    [-1.0, 0.0]
    """

    zero, wide = 0.0, _WideQuotient
    commutes = any_dtype = convolves = True
    one: Tensor
    start: Tensor

    def __init__(self, modulus: Tensor) -> None:
        super().__init__()
        self.dim = len(modulus)
        self.modulus = nn.Parameter(modulus)
        self.register_buffer("start", modulus.clone(), persistent=False)
        self.register_buffer("one", torch.eye(self.dim)[0], persistent=False)

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        return a + b

    def sum(self, elements: Tensor, index: Tensor, size: int) -> Tensor:
        return reduce_segments(elements, index, size)

    def mul(self, a: Tensor, b: Tensor) -> Tensor:
        left, right = self._spreads(a.dtype)  # faster than broadcasting so short an axis
        return ((a @ left) * (b @ right)) @ self._table(a.dtype)

    @property
    def latent_dim(self) -> int:
        return 2 * self.dim - 1

    def term(self, a: Tensor, b: Tensor, is_alone: Any = None) -> Tensor:
        """The product of polynomials [..., 2 dim - 1]. A whole sum is reduced modulo f at once."""
        return _shifted_rows(a.unsqueeze(-1) * b.unsqueeze(-2)).sum(-2)

    def rho(self, latent: Tensor) -> Tensor:
        return latent[..., : self.dim] + latent[..., self.dim :] @ self._remainders(latent.dtype)

    def product(self, a: Tensor, b: Tensor) -> Tensor:
        return self.rho(self.term(a, b))

    def divide(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.linalg.solve(self.matrices(b).mT, a.unsqueeze(-1)).squeeze(-1)

    def is_singular(self, elements: Tensor) -> Tensor:
        return ~(torch.linalg.cond(self.matrices(elements.detach()), 1) < _WELL_CONDITIONED)

    def matrices(self, elements: Tensor) -> Tensor:
        """For each element, its products [..., dim, dim] with 1, x, x², ..."""
        table = self._table(elements.dtype).view(self.dim, -1)
        return (elements @ table).unflatten(-1, (self.dim, self.dim))

    def moves(self) -> list[Tensor]:
        return [self.modulus - self.start]

    def coefficients(self, dtype: torch.dtype) -> Tensor:
        """The coefficients [dim] of f that are in effect."""
        return self.start.to(dtype).lerp(self.modulus.to(dtype), self.pace)

    @reused
    def _spreads(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """The matrices [dim, dim²] that pick coefficient i, and j, for each i and j."""
        identity = torch.eye(self.dim, dtype=dtype, device=self.modulus.device)
        return identity.repeat_interleave(self.dim, 1), identity.repeat(1, self.dim)

    @reused
    def _table(self, dtype: torch.dtype) -> Tensor:
        """x^(i + j) modulo f, for each i and j: [dim², dim]."""
        identity = torch.eye(self.dim, dtype=dtype, device=self.modulus.device)
        degrees = torch.arange(self.dim, device=self.modulus.device)
        powers = torch.cat([identity, self._remainders(dtype)])
        return powers[(degrees[:, None] + degrees).flatten()]

    def _remainders(self, dtype: torch.dtype) -> Tensor:
        """x^dim to x^(2 dim - 2) modulo f, as rows. They follow from f, x f, x² f, ... being 0."""
        f = nn.functional.pad(self.coefficients(dtype), (0, 1), value=1)
        multiples = _shifted_rows(f.expand(self.dim, -1))[:-1, :-1]
        low, high = multiples.split([self.dim, self.dim - 1], dim=-1)
        return -torch.linalg.solve_triangular(high, low, upper=False)


def _shifted_rows(matrix: Tensor) -> Tensor:
    """Row `i` moved `i` places right: [..., rows, columns] to [..., rows, rows + columns - 1]."""
    rows, columns = matrix.shape[-2:]
    flat = nn.functional.pad(matrix, (0, rows)).flatten(-2)
    return flat[..., :-rows].unflatten(-1, (rows, rows + columns - 1))


class Algebra(Transported):
    """``a ⊕ b = φ⁻¹(φ(a) + φ(b))`` and ``a ⊗ b = φ⁻¹(φ(a) φ(b) mod f)``, with φ and f learned.

    By its choice of f it can be the reals, the complex numbers, the dual numbers (expectations),
    or cyclic or truncated convolution (counts). It starts as the probability semiring. The network
    φ is the part `network`, and runs only at leaves and roots; f is in the part `inner`.

    dim: the degree of f.
    modulus: the first coefficients of f, from the constant up and without the leading 1.
        The default is x^dim - 1.
    layers: the depth of φ. With 0 it is the identity.
    The other options are those of `Learned`.

    >>> dual = Algebra(modulus=[0, 0], layers=0)
    >>> dual.mul(torch.tensor([2.0, 1.0]), torch.tensor([3.0, 1.0])).tolist()
    [6.0, 5.0]
    """

    inner: Quotient

    def __init__(
        self,
        dim: int | None = None,
        modulus: Sequence[float] | None = None,
        layers: int = 1,
        hidden: int = 16,
        classes: int | None = None,
        encoder: nn.Module | None = None,
        decoder: nn.Module | None = None,
        frozen: Sequence[str] = (),
        seed: int = 0,
    ) -> None:
        start = None if modulus is None else _coefficients(modulus)
        size = dim if dim is not None else 4 if start is None else len(start)
        check_shape(size, hidden, layers)
        if start is not None and len(start) != size:
            raise SemiringError(f"the modulus has {len(start)} coefficients, but dim is {size}")
        unit, generator = torch.eye(size)[0], seeded(seed)
        super().__init__(Coordinates(), unit, hidden, classes, encoder, decoder, generator)
        self.network = Invertible(size, layers, hidden, generator, keep_zero=True)
        self.inner = Quotient(0 - unit if start is None else start)
        self.spec = write_spec("algebra", Algebra, locals())
        freeze(self, frozen)

    @property
    def modulus(self) -> Tensor:
        """The coefficients [dim] of f, from the constant up and without the leading 1."""
        inner = self.inner
        return inner.modulus if inner.pace == 1 else inner.coefficients(inner.modulus.dtype)

    def enter(self, elements: Tensor) -> Tensor:
        return self.network(elements)

    def leave(self, elements: Tensor) -> Tensor:
        return self.network.inverse(elements)


def _coefficients(modulus: Sequence[float]) -> Tensor:
    numbers = isinstance(modulus, list | tuple) and all(isinstance(c, int | float) for c in modulus)
    if not numbers or not all(abs(c) < 1e30 for c in modulus):
        raise SemiringError(f"the modulus must be a list of finite numbers, not {modulus}")
    return torch.tensor([float(c) for c in modulus])
