"""The interface of a tensor semiring."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from nsprolog.errors import SemiringError
from nsprolog.semirings.numerics import safe_log
from nsprolog.semirings.pairing import sum_in_pairs
from nsprolog.semirings.weighting import PROBABILITIES, Weighting, written_numbers
from nsprolog.syntax.terms import Term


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
    weight_size: how many numbers make one weight. Above 1, a weight is written as a list.
    inner: optional; a semiring in which circuits are evaluated instead, between `enter` and
        `leave`.
    soft_laws: the laws that do not hold by construction, and so need a loss of `law_weight`.
        While such a semiring trains, `observed` is a sample [n, dim] of the labels and gate values
        of the last evaluation.
    positive: whether elements are numbers above 0 that multiply.
    has_log_prob: whether `log_prob` is a likelihood to train on.
    spec: the text that builds this semiring again, if there is one.
    """

    dim: int
    zero: Any
    one: Any
    weighting: Weighting = PROBABILITIES
    weight_size: int = 1
    soft_laws: tuple[str, ...] = ()
    law_weight: float = 1.0
    observed: Tensor | None = None
    positive: bool = False
    has_log_prob: bool = False
    spec: str | None = None
    # True only for stock semirings, whose arithmetic the evaluators may carry out in another form.
    fusable: bool = False

    def __init_subclass__(cls) -> None:
        """Drop inherited short cuts that a subclass's own operations would contradict."""
        own = vars(cls).keys()
        if "add" in own and "sum" not in own:
            cls.sum = Semiring.sum  # type: ignore[method-assign]
        if own & {"add", "mul", "divide", "encode", "decode", "log_prob"} and "fusable" not in own:
            cls.fusable = False

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        """``a ⊕ b``, for elements [..., dim]."""
        raise SemiringError(f"the semiring {type(self).__name__} has no add")

    def mul(self, a: Tensor, b: Tensor) -> Tensor:
        """``a ⊗ b``, for elements [..., dim]."""
        raise SemiringError(f"the semiring {type(self).__name__} has no mul")

    def encode(self, weights: Tensor) -> Tensor:
        """The paper's α: weights [...] to elements [..., dim]. By default it repeats them."""
        return weights.unsqueeze(-1).expand(*weights.shape, self.dim)

    def decode(self, elements: Tensor) -> Tensor:
        """The paper's β: elements [..., dim] to values. By default it drops an axis of size 1."""
        return elements.squeeze(-1)

    def divide(self, a: Tensor, b: Tensor) -> Tensor:
        """The inverse of ⊗. Where a subclass has it, values are divided by their evidence's."""
        raise SemiringError(f"the semiring {type(self).__name__} does not divide")

    def sum(self, elements: Tensor, index: Tensor, size: int) -> Tensor:
        """Many sums at once: [n, batch, dim] to [size, batch, dim].

        Row `i` of the result is ⊕ of the rows whose `index` is `i`, of which there are at least
        two. The default calls `add`.
        """
        return sum_in_pairs(self.add, elements, index)

    def enter(self, elements: Tensor) -> Tensor:
        """Labels as elements of `inner`."""
        return elements

    def leave(self, elements: Tensor) -> Tensor:
        """Elements of `inner` as elements of this semiring."""
        return elements

    def outcome_weights(self, weights: Tensor, none: bool) -> Tensor:
        """The weights [..., heads] of a choice, followed by that of "none" if it has one."""
        if not none:
            return weights
        if not self.weighting.complement:
            return nn.functional.pad(weights, (0, 1))
        if weights.shape[-1] == 1:
            return torch.cat([weights, 1 - weights], -1)
        rest = 1 - weights.sum(-1, keepdim=True)
        rounding = rest.detach().clamp(max=0)  # a full disjunction may sum to just over one
        return torch.cat([weights, rest - rounding], -1)

    def labels(self, weights: Tensor, none: bool) -> Tensor:
        """The labels [..., outcomes, dim] of a choice, from its weights [..., heads].

        The weights are [..., heads, weight_size] where that is above 1.
        """
        return self.encode(self.outcome_weights(weights, none))

    def widen(self, weights: Tensor) -> Tensor:
        """Single numbers [...] as weights [..., weight_size], for a semiring that allows that."""
        raise SemiringError(f"a weight of this semiring is a list of {self.weight_size} numbers")

    def check_lists(self, weights: Sequence[Sequence[float]]) -> None:
        """Raise `SemiringError` unless these lists may be the weights of one choice's heads."""
        if any(len(weight) != self.weight_size for weight in weights):
            raise SemiringError(f"a weight of this semiring has {self.weight_size} numbers")

    def explicit_label(self, label: Term, like: Tensor) -> Tensor:
        """The element [dim] for an argument of ``labels(Pos,Neg)``, on the device of `like`.

        A number is a weight, which is encoded. A list is the element itself.
        """
        numbers = written_numbers(label)
        if isinstance(numbers, list):
            if len(numbers) != self.dim:
                raise SemiringError(f"a label needs {self.dim} numbers, not {len(numbers)}")
            return like.new_tensor(numbers)
        if self.weight_size > 1:
            raise SemiringError(f"a label of this semiring is a list of {self.dim} numbers")
        self.weighting.check_label(numbers)
        return self.encode(like.new_tensor(numbers))

    def project(self, raw: Tensor) -> Tensor:
        """Valid elements [..., dim] from any numbers [..., dim]. 0 gives the label of weight ½."""
        plain = self.weight_size == 1
        start = self.encode(raw.new_tensor(0.5)) if plain else self.constants(raw)[1]
        return start * raw.exp() if self.positive else start + raw

    def log_prob(self, elements: Tensor) -> Tensor:
        """The logarithm of what elements [..., dim] decode to."""
        return safe_log(self.decode(elements))

    @property
    def divides(self) -> bool:
        """Whether values are divided by that of the evidence."""
        return self.overrides("divide")

    @property
    def by_outcome(self) -> bool:
        """Whether each label is just the encoded weight of its outcome."""
        return self.weight_size == 1 and not self.overrides("labels")

    def overrides(self, method: str) -> bool:
        """Whether this semiring has its own version of a method."""
        return getattr(getattr(self, method), "__func__", None) is not getattr(Semiring, method)

    def constants(self, like: Tensor) -> tuple[Tensor, Tensor]:
        """Zero and one as tensors [dim] with the type and device of `like`."""
        zero, one = (
            torch.as_tensor(c() if callable(c) else c, dtype=like.dtype, device=like.device)
            for c in (self.zero, self.one)
        )
        return zero.expand(self.dim), one.expand(self.dim)


_REQUIRED = ("dim", "zero", "one", "add", "mul")
_METHODS = ("add", "mul", "encode", "decode", "divide", "sum", "log_prob")
_LABELLING = ("labels", "widen", "check_lists")
_SETTINGS = ("dim", "weighting", "weight_size", "soft_laws", "law_weight", "has_log_prob")


class Adapter(Semiring):
    """Gives the defaults of `Semiring` to any object that has its required members."""

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.module = module
        for name in _METHODS + _LABELLING + _SETTINGS:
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
    if isinstance(semiring, Semiring) and semiring.fusable:
        return semiring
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
