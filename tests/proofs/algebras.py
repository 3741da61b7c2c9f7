"""Semirings that show the order and the brackets of a product, and the terms of a sum."""

import torch

from nsprolog.semirings import Semiring
from nsprolog.semirings.base import Reduction, Standard
from nsprolog.semirings.learnable.bilinear import Bilinear
from nsprolog.semirings.numerics import reduce_segments


class Matrices(Semiring):
    """2x2 matrices. A weight w is [[w, w²], [0, 1 - w]] / 2, and no two of those commute."""

    dim, zero, one = 4, 0.0, torch.tensor([1.0, 0, 0, 1])

    def add(self, a, b):
        return a + b

    def mul(self, a, b):
        return (a.unflatten(-1, (2, 2)) @ b.unflatten(-1, (2, 2))).flatten(-2)

    def encode(self, w):
        return torch.stack([w, w * w, 0 * w, 1 - w], -1) / 2


class Cross(Matrices):
    """Numbers with a vector part, whose product is bilinear but not associative."""

    one = torch.tensor([1.0, 0, 0, 0])

    def mul(self, a, b):
        vector = a[..., :1] * b[..., 1:] + b[..., :1] * a[..., 1:]
        vector = vector + torch.linalg.cross(a[..., 1:], b[..., 1:])
        return torch.cat([a[..., :1] * b[..., :1], vector], -1)


class Relations(Bilinear):
    """A bilinear product with random constants, in which a weight supports every relation."""

    def __init__(self, saturation=0):
        super().__init__(2, saturation)
        self.logits.data.normal_(generator=torch.Generator().manual_seed(0))

    def encode(self, w):
        return torch.stack([w / 2, w * w, 1 - w], -1)


class Mean(Semiring):
    """A sum that is not associative, and a one that is not neutral."""

    dim, zero, one = 1, 0.0, 0.5

    def add(self, a, b):
        return (a + b) / 2

    def sum(self, elements, index, size):
        counts = reduce_segments(torch.ones_like(elements), index, size)
        assert (counts > 1).all()
        return reduce_segments(elements, index, size) / counts

    def mul(self, a, b):
        return a * b


class Signed(Semiring):
    """Three signed reals, entry by entry."""

    dim, zero, one, reduction = 3, 0.0, 1.0, Reduction(Standard.SUM_PRODUCT)

    def add(self, a, b):
        return a + b

    def mul(self, a, b):
        return a * b

    def encode(self, w):
        return torch.stack([w, -w, w - 0.5], -1)

    def log_prob(self, elements):
        return elements.sum(-1)
