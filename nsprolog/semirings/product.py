"""Several semirings side by side, evaluated in one pass."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from nsprolog.errors import SemiringError
from nsprolog.semirings.base import Semiring, constants, innermost, required_dtype
from nsprolog.semirings.labels import check_lists, project, weight_size, widen
from nsprolog.semirings.laws import law_weight
from nsprolog.semirings.spec import tensor_semiring


class Product(Semiring):
    """The direct product of semirings or SPECs, whose value lists the values of its factors.

    A weight is a list of each factor's numbers in turn, or one number that they all get. The first
    factor decides whether a disjunction has the outcome "none". An element is the concatenation of
    the factors' elements, each as its `inner` semiring holds it, if it has one.

    >>> both = Product("probability", "tropical")
    >>> both.labels(torch.tensor([[0.25, 3.0]]), none=True).tolist()
    [[0.25, 3.0], [0.75, 0.0]]
    """

    like: Tensor

    def __init__(self, *factors: Semiring | str) -> None:
        super().__init__()
        if len(factors) < 2:
            raise SemiringError("a product needs at least two semirings")
        parts = [tensor_semiring(factor) for factor in factors]
        self.factors: Any = nn.ModuleList(parts)
        self.dim = sum(part.dim for part in parts)
        self.weight_size = sum(weight_size(part) for part in parts)
        self.weighting = parts[0].weighting
        self.soft_laws = tuple(dict.fromkeys(law for part in parts for law in part.soft_laws))
        self.law_weight = max((law_weight(part) for part in parts if part.soft_laws), default=1.0)
        self.register_buffer("like", torch.empty(0), persistent=False)

    @property
    def spec(self) -> str | None:  # type: ignore[override]
        """The text for this product, with the current parameters that its factors show."""
        specs = [factor.spec or "" for factor in self.factors]
        return f"product({', '.join(specs)})" if all(specs) else None

    @property
    def commutes(self) -> bool:  # type: ignore[override]
        """Whether every factor's ⊗ is known to commute."""
        return all(factor.commutes for factor in self.factors)

    @property
    def any_dtype(self) -> bool:  # type: ignore[override]
        """Whether no factor's networks insist on their own type."""
        return all(factor.any_dtype or not required_dtype(factor) for factor in self.factors)

    @property
    def zero(self) -> Tensor:
        """The zeros of the factors."""
        return torch.cat([constants(innermost(factor), self.like)[0] for factor in self.factors])

    @property
    def one(self) -> Tensor:
        """The ones of the factors."""
        return torch.cat([constants(innermost(factor), self.like)[1] for factor in self.factors])

    @property
    def divides(self) -> bool:
        return any(factor.divides for factor in self.factors)

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.cat([innermost(f).add(x, y) for f, x, y in self._split(a, b)], dim=-1)

    def sum(self, elements: Tensor, index: Tensor, size: int) -> Tensor:
        return torch.cat([innermost(f).sum(x, index, size) for f, x in self._split(elements)], -1)

    def mul(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.cat([innermost(f).mul(x, y) for f, x, y in self._split(a, b)], dim=-1)

    def divide(self, a: Tensor, b: Tensor) -> Tensor:
        pieces = self._split(*torch.broadcast_tensors(a, b))
        return torch.cat([innermost(f).divide(x, y) if f.divides else x for f, x, y in pieces], -1)

    def round_trips(self, a: Tensor, b: Tensor) -> list[tuple[Tensor, Tensor]]:
        """The pairs that are equal if the factors' networks invert each other."""
        pieces = [piece for piece in self._split(a, b) if "invertibility" in piece[0].soft_laws]
        return [pair for f, x, y in pieces for pair in f.round_trips(x, y)]

    def widen(self, weights: Tensor) -> Tensor:
        """Single numbers [...] as weights [..., weight_size]."""
        return torch.cat([widen(factor, weights) for factor in self.factors], dim=-1)

    def check_lists(self, weights: Sequence[Sequence[float]]) -> None:
        """Raise `SemiringError` unless these may be the weights of one choice's heads."""
        if any(len(weight) != self.weight_size for weight in weights):
            raise SemiringError(f"a weight of this product is a list of {self.weight_size} numbers")
        start = 0
        for factor in self.factors:
            check_lists(factor, [w[start : start + weight_size(factor)] for w in weights])
            start += weight_size(factor)

    def encode(self, weights: Tensor) -> Tensor:
        return torch.cat([f.enter(f.encode(weights)) for f in self.factors], dim=-1)

    def labels(self, weights: Tensor, none: bool) -> Tensor:
        parts = weights.split([weight_size(factor) for factor in self.factors], dim=-1)
        labels = [f.enter(f.labels(w.squeeze(-1), none)) for f, w in zip(self.factors, parts)]
        return torch.cat(labels, dim=-1)

    def project(self, raw: Tensor) -> Tensor:
        """Valid elements [..., dim] from any numbers [..., dim]."""
        return torch.cat([f.enter(project(f, x)) for f, x in self._split(raw)], dim=-1)

    def decode(self, elements: Tensor) -> Tensor:
        values = [f.decode(f.leave(x)) for f, x in self._split(elements)]
        return torch.cat([v if v.dim() == elements.dim() else v.unsqueeze(-1) for v in values], -1)

    def log_prob(self, elements: Tensor) -> Tensor:
        raise SemiringError("a product has no log_prob: its value is a list of its factors' values")

    def _split(self, *elements: Tensor) -> Iterator[tuple[Any, ...]]:
        """Each factor, followed by its part of each of the `elements`."""
        sizes = [factor.dim for factor in self.factors]
        return zip(self.factors, *(tensor.split(sizes, dim=-1) for tensor in elements))


def factors_of(semiring: Semiring) -> Sequence[Semiring]:
    """The semirings that can be evaluated apart in place of this one, if it is their product."""
    return semiring.factors if type(semiring) is Product else ()
