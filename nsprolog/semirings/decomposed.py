"""Semirings whose ⊕ is a plain sum in other coordinates, for which there is a fused kernel."""

import torch
from torch import Tensor

from nsprolog.semirings.base import Semiring
from nsprolog.semirings.numerics import log_sum, log_sum_segments, reduce_segments


class Decomposed(Semiring):
    """``a ⊕ b = ρ(φ(a) + φ(b))``, where `phi` leads to latent vectors and `rho` back.

    adds_logs: whether latent vectors are held as logarithms.
    convolves: whether a `term` is the product of two polynomials.
    """

    adds_logs = convolves = False

    @property
    def latent_dim(self) -> int:
        """The size of a latent vector."""
        return self.dim

    @property
    def factor_dim(self) -> int:
        """The size of a result of `factor`."""
        return self.dim

    def phi(self, elements: Tensor) -> Tensor:
        """The latent vectors of elements [..., dim]."""
        raise NotImplementedError

    def rho(self, latent: Tensor) -> Tensor:
        """The elements of latent vectors."""
        raise NotImplementedError

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        terms = self.phi(torch.stack(torch.broadcast_tensors(a, b)))
        return self.rho(log_sum(terms, 0) if self.adds_logs else terms.sum(0))

    def sum(self, elements: Tensor, index: Tensor, size: int) -> Tensor:
        summed = log_sum_segments if self.adds_logs else reduce_segments
        return self.rho(summed(self.phi(elements), index, size))

    def factor(self, elements: Tensor) -> Tensor:
        """Each element, followed by anything else that all its products would work out."""
        return elements

    def product(self, a: Tensor, b: Tensor) -> Tensor:
        """⊗, from two results of `factor`."""
        return self.mul(a, b)

    def term(self, a: Tensor, b: Tensor, is_alone: Tensor) -> Tensor:
        """φ of a `product`. Where `is_alone` [..., 1], `b` stands for no factor, and is one."""
        return self.phi(self.product(a, b))
