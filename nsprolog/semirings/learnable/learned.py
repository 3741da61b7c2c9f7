"""Learned α and β around the operations of another semiring."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from nsprolog.errors import SemiringError
from nsprolog.semirings.base import Semiring, Standard, constants, name_of, required_dtype
from nsprolog.semirings.labels import is_positive, weight_size
from nsprolog.semirings.laws import law_weight
from nsprolog.semirings.learnable.encoder_decoder import Coordinates, EncoderDecoder
from nsprolog.semirings.learnable.options import (
    MAX_HIDDEN,
    check_integer,
    freeze,
    seeded,
    write_spec,
)
from nsprolog.semirings.product import Product
from nsprolog.semirings.spec import tensor_semiring
from nsprolog.semirings.weighting import PROBABILITIES


class Transported(EncoderDecoder):
    """Has the operations of `inner`, carried over by the bijection `enter` and `leave`.

    A bijection keeps every law, and it cancels between gates, so circuits are evaluated in `inner`.
    """

    inner: Semiring
    any_dtype = True

    @property
    def zero(self) -> Tensor:
        """The neutral element of ⊕."""
        return self.leave(constants(self.inner, self._like)[0])

    @property
    def one(self) -> Tensor:
        """The neutral element of ⊗."""
        return self.leave(constants(self.inner, self._like)[1])

    @property
    def soft_laws(self) -> tuple[str, ...]:  # type: ignore[override]
        """The laws that `inner` does not hold by construction."""
        return self.inner.soft_laws

    @property
    def law_weight(self) -> float:
        """The weight of their loss."""
        return law_weight(self.inner)

    @law_weight.setter
    def law_weight(self, weight: float) -> None:
        self.inner.law_weight = weight  # type: ignore[assignment]

    @property
    def commutes(self) -> bool:  # type: ignore[override]
        """Whether the ⊗ of `inner` is known to commute."""
        return self.inner.commutes

    @property
    def divides(self) -> bool:
        return self.inner.divides

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        return self.leave(self.inner.add(self.enter(a), self.enter(b)))

    def mul(self, a: Tensor, b: Tensor) -> Tensor:
        return self.leave(self.inner.mul(self.enter(a), self.enter(b)))

    def divide(self, a: Tensor, b: Tensor) -> Tensor:
        return self.leave(self.inner.divide(self.enter(a), self.enter(b)))

    @property
    def _like(self) -> Tensor:
        return next(self.parameters(), torch.empty(0))


class Learned(Transported):
    """Any semiring, with a learned α and β in place of its own.

    semiring: a semiring or a SPEC, whose weights are single numbers. It is kept as `inner`.
    hidden: the width of the default α and β. With 0 they are affine, or log-affine where
        elements are positive, which extrapolates best.
    classes: if given, β returns that many class probabilities instead of one number.
    encoder: a module to use as α, from outcomes [..., 2] to elements [..., dim]. An outcome is its
        weight, and then 1 if it is "none" (a false fact) or 0 if it is a head.
    decoder: a module to use as β, from elements [..., dim] to values.
    frozen: the parts that do not train, such as ``["inner", "decoder"]``.
    seed: chooses the first parameters.

    >>> Learned("maxtimes", classes=3).decode(torch.rand(5, 1)).shape
    torch.Size([5, 3])
    """

    def __init__(
        self,
        semiring: Semiring | str,
        hidden: int = 16,
        classes: int | None = None,
        encoder: nn.Module | None = None,
        decoder: nn.Module | None = None,
        frozen: Sequence[str] = (),
        seed: int = 0,
    ) -> None:
        semiring = tensor_semiring(semiring)
        if weight_size(semiring) > 1 or isinstance(semiring, EncoderDecoder | Product):
            name = name_of(semiring)
            raise SemiringError(f"{name} has an α and β of its own, which cannot be replaced")
        check_integer("hidden", hidden, 0, MAX_HIDDEN)
        positive = is_positive(semiring)
        is_log = bool(semiring.reduction and semiring.reduction.logarithmic)
        costs = bool(semiring.reduction and semiring.reduction.standard is Standard.MIN_PLUS)
        space = Coordinates(positive or is_log, positive, positive, costs)
        unit = torch.ones(semiring.dim)
        super().__init__(space, unit, hidden, classes, encoder, decoder, seeded(seed))
        self.inner = semiring
        self.weighting = PROBABILITIES if space.log_weights else semiring.weighting
        if not semiring.any_dtype and required_dtype(semiring):
            self.any_dtype = False
        # A SPEC whose inner p has changed still loads: the state holds the starting one.
        spec = write_spec("learned", Learned, locals())
        self._options = spec and spec.removeprefix(f"learned({semiring.spec}")
        freeze(self, frozen)

    @property
    def spec(self) -> str | None:  # type: ignore[override]
        """The text for this semiring, with the current parameters that `inner` shows."""
        return f"learned({self.inner.spec}{self._options}" if self._options else None
