"""A bilinear ⊗ whose constants are a learned table of how relations compose."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from nsprolog.errors import SemiringError
from nsprolog.semirings.base import Semiring
from nsprolog.semirings.learnable.options import check_integer, write_spec
from nsprolog.semirings.numerics import reduce_segments
from nsprolog.semirings.reuse import reused

MAX_RELATIONS = 128
# From a much lower start, a power mean over this product never learns to intersect.
_START_LOGIT = -1.75
# Support below this is as good as none, so a rule gains nothing by being faint.
_FLOOR = 1e-3


class Bilinear(Semiring):
    """``(a ⊗ b)[k] = Σ a[i] b[j] T[i, j, k]`` with learned constants T in (0, 1), and + as ⊕.

    An element says how well each relation is supported. The n-th key of ``embed(relation(R))`` is
    fixed as the n-th relation, so T[i, j, k] is the strength of the rule ``i, j -> k``. Entry 0 is
    the identity relation, whose multiples are the labels of plain weights.

    relations: the most keys of one name and arity.
    saturation: a product with the largest entry m is scaled by ``(1 + s) / (1 + s m)``, which keeps
        long chains in range. With 0, ⊗ distributes over ⊕.
    sparsity: the weight of the penalty ΣT, which removes the rules that the data do not need.

    >>> semiring = Bilinear(relations=2, saturation=0)
    >>> semiring.logits.data[0, 0] = torch.tensor([-99.0, 99.0])  # parent, parent -> grandparent
    >>> parent = torch.tensor([0.0, 1.0, 0.0])
    >>> semiring.mul(parent, parent).detach()
    tensor([0., 0., 1.])
    """

    zero = 0.0
    one: Tensor
    broken_laws: tuple[str, ...]

    def __init__(
        self, relations: int = 24, saturation: float = 2.0, sparsity: float = 0.002
    ) -> None:
        super().__init__()
        check_integer("relations", relations, 1, MAX_RELATIONS)
        self.saturation = _from_zero("saturation", saturation)
        self.sparsity = _from_zero("sparsity", sparsity)
        self.relations, self.dim = relations, relations + 1
        self.logits = nn.Parameter(torch.full([relations] * 3, _START_LOGIT))
        self.register_buffer("one", torch.eye(self.dim)[0], persistent=False)
        self.broken_laws = ("commutativity_mul", "associativity_mul")
        self.broken_laws += ("distributivity",) * (saturation > 0)
        options = {"saturation": self.saturation, "sparsity": self.sparsity}
        self.spec = write_spec("bilinear", Bilinear, {"relations": relations, **options})

    @reused
    def constants(self) -> Tensor:
        """T, as [relations, relations, relations]."""
        return self.logits.sigmoid()

    def penalty(self) -> Tensor:
        """What training adds to the loss for the rules in use."""
        return self.sparsity * self.constants().sum()

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        return a + b

    def sum(self, elements: Tensor, index: Tensor, size: int) -> Tensor:
        return reduce_segments(elements, index, size)

    def mul(self, a: Tensor, b: Tensor) -> Tensor:
        (a_same, a), (b_same, b) = (x.split([1, self.relations], -1) for x in (a, b))
        pairs = (a.unsqueeze(-1) * b.unsqueeze(-2)).flatten(-2)
        composed = pairs @ self.constants().flatten(0, 1)
        if s := self.saturation:
            composed = composed * ((1 + s) / (1 + s * composed.amax(-1, keepdim=True)))
        return torch.cat([a_same * b_same, composed + a_same * b + a * b_same], -1)

    def encode(self, weights: Tensor) -> Tensor:
        return weights.unsqueeze(-1) * self.one

    def decode(self, elements: Tensor) -> Tensor:
        """The total support [...] of all relations."""
        return elements.sum(-1)

    def score(self, elements: Tensor, keys: Tensor) -> Tensor:
        """A logarithm [...] of the support for the relations whose labels are `keys`; 0 if none."""
        return ((elements * keys).sum(-1) / _FLOOR).log1p()

    def project(self, raw: Tensor) -> Tensor:
        """Labels stay as they start. Their gradient is 0, since DDP refuses a missing one."""
        return raw.detach().clamp(min=0) + 0 * raw

    def embedding_start(self, noise: Tensor, weight: float | None, number: int) -> Tensor:
        """The relation with this number alone, times any weight."""
        if number >= self.relations:
            raise SemiringError(
                f"the program has more than {self.relations} keys of one name in embed(...), and "
                "each needs its own relation; give bilinear(relations=N) a larger N"
            )
        self.weighting.check_label(strength := 1.0 if weight is None else weight)
        return strength * torch.eye(self.dim, dtype=noise.dtype)[number + 1]


def _from_zero(name: str, value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value < math.inf:
        raise SemiringError(f"{name} must be a number of at least 0, not {value}")
    return float(value)
