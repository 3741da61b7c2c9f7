"""The contract of a tensor semiring: its algebra, its encoder α and its decoder β."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from nsprolog.errors import SemiringError
from nsprolog.semirings.numerics import rescale, safe_log, with_remainder
from nsprolog.semirings.pairing import sum_in_pairs
from nsprolog.semirings.weighting import PROBABILITIES, Weighting


class Standard(Enum):
    """The semirings on plain numbers for which there are fast evaluators."""

    SUM_PRODUCT = auto()
    MAX_PRODUCT = auto()
    MIN_PLUS = auto()


class Reduction(NamedTuple):
    """How a semiring comes down to a standard one, dimension by dimension.

    logarithmic: its elements are the logarithms of the standard ones.
    of_weights: each standard label is just the weight of its outcome, before any power.
    power: for a batch size, the powers [dim] or [batch, dim] that make its elements standard.
    log_mixture: the logarithms [dim] of the dimensions' shares in a probability.
    """

    standard: Standard
    logarithmic: bool = False
    of_weights: bool = True
    power: Callable[[int], Tensor] | None = None
    log_mixture: Callable[[], Tensor] | None = None


class Semiring(nn.Module):
    """⊕ and ⊗ on tensors whose last axis, of size `dim`, holds one element.

    A subclass gives `dim`, `zero` and `one` (numbers or tensors of shape [dim]), `add` and `mul`,
    and usually `encode` and `decode`. Everything else has a default.

    >>> class Fuzzy(Semiring):
    ...     dim, zero, one = 1, 0.0, 1.0
    ...     def add(self, a, b):
    ...         return torch.maximum(a, b)
    ...     def mul(self, a, b):
    ...         return (a + b - 1).clamp(min=0)
    >>> Fuzzy().labels(torch.tensor([0.25]), none=True)
    tensor([[0.2500],
            [0.7500]])

    weighting: which weights are allowed, and what they leave for "none".
    soft_laws: the laws that do not hold by construction; see `semirings.laws`.
    reduction: how it comes down to a standard semiring, if it does.
    inner: optional; a semiring in which circuits are evaluated, between `enter` and `leave`.
    wide: optional; a `Wide` form of it, for circuits whose values leave the range of floats.
    commutes: whether ⊗ is known to commute. If not, that is tested before formulas are evaluated.
    any_dtype: whether it takes numbers of any type, whatever the type of its parameters.
    has_log_prob: whether `log_prob` is a log-probability as it stands, and not only a score.
    spec: the text that builds this semiring again, if there is one.

    `semirings.labels` has the hooks for weights that are not single numbers.
    """

    dim: int
    zero: Any
    one: Any
    weighting: Weighting = PROBABILITIES
    soft_laws: tuple[str, ...] = ()
    reduction: Reduction | None = None
    wide: Any = None
    commutes: bool = False
    any_dtype: bool = False
    has_log_prob: bool = False
    spec: str | None = None

    def __init_subclass__(cls) -> None:
        """Drop inherited short cuts that a subclass's own operations would contradict."""
        own = vars(cls).keys()
        if "add" in own and "sum" not in own:
            cls.sum = Semiring.sum  # type: ignore[method-assign]
        if "mul" in own and "products" not in own:
            cls.products = Semiring.products  # type: ignore[method-assign]
        if "mul" in own and "commutes" not in own:
            cls.commutes = False
        if own & {"add", "sum", "mul", "divide"} and "wide" not in own:
            cls.wide = None
        if own & {"add", "mul", "divide", "encode", "decode", "log_prob"}:
            if "reduction" not in own:
                cls.reduction = None
            if "any_dtype" not in own:
                cls.any_dtype = False
            if "log_prob" not in own and "has_log_prob" not in own:
                cls.has_log_prob = False

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        """``a ⊕ b``, for elements [..., dim]."""
        raise SemiringError(f"the semiring {type(self).__name__} has no add")

    def mul(self, a: Tensor, b: Tensor) -> Tensor:
        """``a ⊗ b``, for elements [..., dim]."""
        raise SemiringError(f"the semiring {type(self).__name__} has no mul")

    def sum(self, elements: Tensor, index: Tensor, size: int) -> Tensor:
        """Many sums at once: [n, batch, dim] to [size, batch, dim].

        Row `i` of the result is ⊕ of the rows whose `index` is `i`, of which there are at least
        two. The default calls `add`.
        """
        return sum_in_pairs(self.add, elements, index)

    def products(self, elements: Tensor, rows: Tensor) -> Tensor:
        """Many products at once: the first half of `rows` picks left factors, the second right."""
        return self.mul(*elements.index_select(0, rows).chunk(2))

    def divide(self, a: Tensor, b: Tensor) -> Tensor:
        """The inverse of ⊗. Where a subclass has it, values are divided by their evidence's."""
        raise SemiringError(f"the semiring {type(self).__name__} does not divide")

    @property
    def divides(self) -> bool:
        """Whether values are divided by that of the evidence."""
        return overrides(self, "divide")

    def is_singular(self, elements: Tensor) -> Tensor:
        """Whether [...] each element is one that `divide` cannot divide by; by default, zero."""
        return (elements == constants(self, elements)[0]).all(-1)

    def enter(self, elements: Tensor) -> Tensor:
        """Labels as elements of `inner`."""
        return elements

    def leave(self, elements: Tensor) -> Tensor:
        """Elements of `inner` as elements of this semiring."""
        return elements

    def encode(self, weights: Tensor) -> Tensor:
        """The paper's α: weights [...] to elements [..., dim]. By default it repeats them."""
        return weights.unsqueeze(-1).expand(*weights.shape, self.dim)

    def encode_outcomes(self, weights: Tensor, heads: int) -> Tensor:
        """α for a choice's outcomes [..., outcomes], of which any after `heads` is "none"."""
        return self.encode(weights)

    def labels(self, weights: Tensor, none: bool) -> Tensor:
        """The labels [..., outcomes, dim] of a choice, from the weights [..., heads] alone."""
        outcomes = with_remainder(weights, self.weighting) if none else weights
        return self.encode_outcomes(outcomes, weights.shape[-1])

    def decode(self, elements: Tensor) -> Tensor:
        """The paper's β: elements [..., dim] to values. By default it drops an axis of size 1."""
        return elements.squeeze(-1)

    def read(self, elements: Tensor, excess: Tensor, log: bool) -> Tensor:
        """`decode`, or if `log` then `log_prob`, of ``elements * exp(excess)``."""
        return (self.log_prob if log else self.decode)(rescale(elements, excess))

    def log_prob(self, elements: Tensor) -> Tensor:
        """A score [...] for elements [..., dim]; by default, the logarithm of their values.

        Unless the semiring `has_log_prob`, a goal's score is normalised against its rivals'.
        """
        return safe_log(self.decode(elements))


def overrides(semiring: Semiring, method: str) -> bool:
    """Whether a semiring has its own version of a method."""
    return getattr(getattr(semiring, method), "__func__", None) is not getattr(Semiring, method)


def innermost(semiring: Semiring) -> Semiring:
    """The semiring whose operations do the work of this one."""
    return getattr(semiring, "inner", None) or semiring


def constants(semiring: Semiring, like: Tensor) -> tuple[Tensor, Tensor]:
    """Zero and one as tensors [dim] with the type and device of `like`."""
    zero, one = (
        torch.as_tensor(c() if callable(c) else c, dtype=like.dtype, device=like.device)
        for c in (semiring.zero, semiring.one)
    )
    return zero.expand(semiring.dim), one.expand(semiring.dim)


def required_dtype(semiring: Semiring) -> torch.dtype | None:
    """The type of number in which a semiring with parameters computes; `None` if any will do."""
    parameter = None if semiring.reduction else next(semiring.parameters(), None)
    if parameter is None:
        return None
    return torch.float64 if semiring.any_dtype and parameter.is_cpu else parameter.dtype


def name_of(semiring: Any) -> str:
    """A semiring's SPEC, or else the name of its class."""
    return semiring.spec or type(getattr(semiring, "module", semiring)).__name__


_REQUIRED = ("dim", "zero", "one", "add", "mul")
_OPTIONAL = (
    *("encode", "decode", "divide", "sum", "log_prob", "has_log_prob", "soft_laws", "law_weight"),
    *("labels", "weighting", "weight_size", "widen", "check_lists", "project", "commutes"),
)


class Adapter(Semiring):
    """Gives the defaults of `Semiring` to any object that has its required members."""

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.module = module
        for name in ("dim", "add", "mul", *_OPTIONAL):
            if hasattr(module, name):
                self.__dict__[name] = getattr(module, name)
        self.training = getattr(module, "training", True)

    @property
    def zero(self) -> Any:
        """The wrapped semiring's zero, which may be learned."""
        return self.module.zero

    @property
    def one(self) -> Any:
        """The wrapped semiring's one, which may be learned."""
        return self.module.one


def adapt(semiring: Any) -> Semiring:
    """`semiring` as a `Semiring`, once it is seen to have the required members."""
    if isinstance(semiring, Semiring) and (type(semiring).reduction or type(semiring).any_dtype):
        return semiring  # the usual case in a training loop
    if isinstance(semiring, type):
        raise SemiringError(f"{semiring.__name__} is a class; call it to make a semiring")
    # The class is asked first, since a property such as a learned zero would run a network.
    missing = [
        name for name in _REQUIRED if not (hasattr(type(semiring), name) or hasattr(semiring, name))
    ]
    if missing:
        kind = type(semiring).__name__
        raise SemiringError(f"{kind} is not a semiring: it has no {', '.join(missing)}")
    return semiring if isinstance(semiring, Semiring) else Adapter(semiring)
