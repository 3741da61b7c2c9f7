"""Square matrices, whose product depends on the order of a proof's steps."""

import torch
from torch import Tensor

from nsprolog.errors import SemiringError
from nsprolog.semirings.base import Semiring
from nsprolog.semirings.learnable.options import check_integer, write_spec
from nsprolog.semirings.numerics import reduce_segments
from nsprolog.semirings.weighting import NUMBERS, PROBABILITIES

MAX_SIZE = 128
_SPREAD = 0.1
# The logit with which the n-th key leads from the start to the n-th state.
_OWN_STATE = 8.0
# A probability of exactly 0 has no logit.
_SMALLEST_START = 0.01
_FLOOR = 1e-20


class Matrix(Semiring):
    """Matrices under + and the matrix product: a weighted automaton that reads each proof.

    An element is a matrix, row by row. A plain weight is that multiple of the identity, and a value
    is the top left entry. Every law holds but the commutativity of ⊗.

    size: the number of rows, or states; by default 4, or 24 if stochastic.
    stochastic: whether the rows of ``embed`` labels are probabilities, and not any signed numbers.

    >>> swap, first = torch.tensor([0.0, 1, 1, 0]), torch.tensor([1.0, 0, 0, 0])
    >>> Matrix(size=2).mul(swap, first), Matrix(size=2).mul(first, swap)
    (tensor([0., 0., 1., 0.]), tensor([0., 1., 0., 0.]))
    """

    zero = 0.0
    one: Tensor
    broken_laws = ("commutativity_mul",)

    def __init__(self, size: int | None = None, stochastic: bool = False) -> None:
        super().__init__()
        if type(stochastic) is not bool:
            raise SemiringError(f"stochastic must be true or false, not {stochastic}")
        self.size, self.stochastic = (24 if stochastic else 4) if size is None else size, stochastic
        check_integer("size", self.size, 2, MAX_SIZE)
        self.dim, self.weighting = self.size**2, PROBABILITIES if stochastic else NUMBERS
        self.register_buffer("one", torch.eye(self.size).flatten(), persistent=False)
        self.spec = write_spec("matrix", Matrix, {"size": size, "stochastic": stochastic})

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        return a + b

    def sum(self, elements: Tensor, index: Tensor, size: int) -> Tensor:
        return reduce_segments(elements, index, size)

    def mul(self, a: Tensor, b: Tensor) -> Tensor:
        return (self._square(a) @ self._square(b)).flatten(-2)

    def encode(self, weights: Tensor) -> Tensor:
        return weights.unsqueeze(-1) * self.one.to(weights.dtype)

    def decode(self, elements: Tensor) -> Tensor:
        """The top left entry [...]."""
        return elements[..., 0]

    def log_prob(self, elements: Tensor) -> Tensor:
        """The logarithm of the value, or where that may be negative, the value itself."""
        return super().log_prob(elements) if self.stochastic else self.decode(elements)

    def score(self, elements: Tensor, keys: Tensor) -> Tensor:
        """The inner product [...] with `keys`.

        If stochastic, it is the log-probability that both lead from the first state to the same.
        """
        if not self.stochastic:
            return (elements * keys).sum(-1)
        return ((elements[..., : self.size] * keys[..., : self.size]).sum(-1) + _FLOOR).log()

    def project(self, raw: Tensor) -> Tensor:
        """If stochastic, the softmax of each row."""
        return self._square(raw).softmax(-1).flatten(-2) if self.stochastic else raw

    def embedding_start(self, noise: Tensor, weight: float | None, number: int) -> Tensor:
        """Random, or with a weight, that multiple of the identity and a little noise."""
        if weight is not None:
            self.weighting.check([weight])
            start = weight * self.one.to(noise)
            if self.stochastic:
                start = (start + max(1 - weight, _SMALLEST_START) / self.size).log()
            return start + _SPREAD * noise
        if not self.stochastic:
            return noise / self.size**0.5
        start = _SPREAD * noise
        start[1 + number % (self.size - 1)] += _OWN_STATE
        return start

    def _square(self, elements: Tensor) -> Tensor:
        return elements.unflatten(-1, (self.size, self.size))
