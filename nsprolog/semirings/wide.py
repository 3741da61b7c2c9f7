"""Floating point with an unlimited exponent, for products that leave the range of floats.

A wide element [..., 2 dim] holds mantissas and then scales, and stands for the vector
``mantissas * exp(scales)``. Only mantissas have gradients.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from nsprolog.semirings.base import Semiring, constants
from nsprolog.semirings.numerics import reach, reduce_segments, rescale

_ROUNDINGS = 16


def pack(mantissas: Tensor, scales: Tensor | float = 0.0) -> Tensor:
    """The wide form of ``mantissas * exp(scales)``.

    >>> pack(torch.tensor([-1.0, 0.0]), -900.0).tolist()
    [-1.0, 0.0, -900.0, -900.0]
    """
    size = mantissas.detach().abs().masked_fill(mantissas == 0, 1)
    return torch.cat([mantissas / size, size.log() + scales], -1)


def unpack(elements: Tensor) -> tuple[Tensor, Tensor]:
    """The mantissas and the scales [..., dim]."""
    mantissas, scales = elements.chunk(2, -1)
    return mantissas, scales.detach()


def cancelled(sums: Tensor, largest: Tensor | float) -> Tensor:
    """Sums, with 0 where they are only the rounding of their `largest` term. Slopes are kept."""
    is_rounding = sums.abs() < _ROUNDINGS * torch.finfo(sums.dtype).eps * largest
    return sums - sums.detach() * is_rounding


def aligned(mantissas: Tensor, scales: Tensor) -> tuple[Tensor, Tensor]:
    """The same vectors with one scale [..., 1] each, that of the largest entry."""
    # A zero has a scale only for its gradient; it must not crowd out real entries.
    top = scales.masked_fill(mantissas == 0, -torch.inf).amax(-1, keepdim=True)
    top = torch.where(top > -torch.inf, top, scales.amax(-1, keepdim=True))
    return rescale(mantissas, scales - top), top


def moderated(mantissas: Tensor, scales: Tensor, small: bool = True) -> tuple[Tensor, Tensor]:
    """Plain vectors within `reach`, and the logarithms [..., 1] of the factors taken out.

    Unless `small`, only large vectors are changed.
    """
    vectors, top = aligned(mantissas, scales)
    kept = top.clamp(-reach(top) if small else None, reach(top))
    return vectors * kept.exp(), top - kept


def through(network: Callable[[Tensor], Tensor], elements: Tensor, small: bool = True) -> Tensor:
    """Apply a network that is linear on huge vectors, and if `small` on tiny ones too."""
    vectors, excess = moderated(*unpack(elements), small)
    return pack(network(vectors), excess)


class Wide(Semiring):
    """+ and × on wide elements, entry by entry. It is the base of the `wide` forms of semirings.

    plain: the semiring that it stands in for, which gives its zero and one.
    """

    def __init__(self, plain: Semiring) -> None:
        super().__init__()
        self.plain, self.dim = plain, 2 * plain.dim

    def run_on(self, labels: Tensor, scales: Tensor | float = 0.0) -> Tensor:
        """``labels * exp(scales)`` in this form. Zero and one take their type and device."""
        self.zero, self.one = (pack(self.enter(c)) for c in constants(self.plain, labels))
        return pack(self.enter(labels), scales)

    def narrowed(self, elements: Tensor) -> tuple[Tensor, Tensor]:
        """Elements of `plain`, and the logarithms [..., 1] of factors too extreme for them."""
        vectors, excess = moderated(*unpack(elements))
        return self.leave(vectors), excess

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        total = Wide.sum(self, torch.stack([a, b]), a.new_zeros(2, dtype=torch.long), 1)
        return total[0]

    def sum(self, elements: Tensor, index: Tensor, size: int) -> Tensor:
        mantissas, scales = unpack(elements)
        top = reduce_segments(scales.masked_fill(mantissas == 0, -torch.inf), index, size, "max")
        top = torch.where(top > -torch.inf, top, reduce_segments(scales, index, size, "max"))
        terms = rescale(mantissas, scales - top.index_select(0, index))
        return pack(cancelled(reduce_segments(terms, index, size), 1.0), top)

    def mul(self, a: Tensor, b: Tensor) -> Tensor:
        (a, a_scales), (b, b_scales) = unpack(a), unpack(b)
        return torch.cat([a * b, a_scales + b_scales], -1)

    def divide(self, a: Tensor, b: Tensor) -> Tensor:
        (a, a_scales), (b, b_scales) = unpack(a), unpack(b)
        return torch.cat([a / b, a_scales - b_scales], -1)

    def is_singular(self, elements: Tensor) -> Tensor:
        return (unpack(elements)[0] == 0).any(-1)
