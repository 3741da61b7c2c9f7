"""The semiring laws: how far each is from holding, and the loss that brings it nearer.

A semiring, or any of its parts, may have these hooks, which only this module reads:

broken_laws: the laws that it gives up on purpose, named as by `check_laws`. No loss mends them.
penalty(): a number that training adds to the law loss.
"""

from collections.abc import Callable
from copy import deepcopy
from itertools import chain
from typing import Any
from weakref import WeakSet

import torch
from torch import Generator, Tensor

from nsprolog.errors import SemiringError
from nsprolog.semirings.base import Semiring, constants, innermost, name_of
from nsprolog.semirings.labels import project, weight_size
from nsprolog.semirings.observation import Observed
from nsprolog.semirings.reuse import fixed_parameters
from nsprolog.semirings.spec import tensor_semiring
from nsprolog.tracing.rowwise import rowwise

TRIPLES = 64
# The squared product of three larger elements would overflow a gradient in float32.
_LARGEST_TRAINED = 1e6
# Far above the rounding of float32.
_COMMUTES_WITHIN = 1e-4

_commuting: WeakSet[Any] = WeakSet()

_Sides = list[tuple[Tensor, Tensor]]


def _zero(semiring: Semiring, like: Tensor) -> Tensor:
    return constants(semiring, like)[0].expand_as(like)


def _one(semiring: Semiring, like: Tensor) -> Tensor:
    return constants(semiring, like)[1].expand_as(like)


# The sides that each law equates. In `soft_laws`, a first word stands for both operations.
_LAWS: dict[str, Callable[[Any, Tensor, Tensor, Tensor], _Sides]] = {
    "commutativity_add": lambda s, a, b, c: [(s.add(a, b), s.add(b, a))],
    "commutativity_mul": lambda s, a, b, c: [(s.mul(a, b), s.mul(b, a))],
    "associativity_add": lambda s, a, b, c: [(s.add(a, s.add(b, c)), s.add(s.add(a, b), c))],
    "associativity_mul": lambda s, a, b, c: [(s.mul(a, s.mul(b, c)), s.mul(s.mul(a, b), c))],
    "identity_add": lambda s, a, b, c: [(s.add(a, _zero(s, a)), a)],
    "identity_mul": lambda s, a, b, c: [(s.mul(a, _one(s, a)), a)],
    "annihilation": lambda s, a, b, c: [(s.mul(a, _zero(s, a)), _zero(s, a))],
    "distributivity": lambda s, a, b, c: [(s.mul(a, s.add(b, c)), s.add(s.mul(a, b), s.mul(a, c)))],
    "invertibility": lambda s, a, b, c: s.round_trips(a, b),
}


def is_soft(semiring: Semiring, law: str) -> bool:
    """Whether a law, named as by `check_laws`, is one that `semiring` does not promise."""
    return law in semiring.soft_laws or law.partition("_")[0] in semiring.soft_laws


def broken_laws(semiring: Semiring) -> list[str]:
    """The laws that a semiring or one of its parts gives up on purpose."""
    given_up = {law for part in semiring.modules() for law in getattr(part, "broken_laws", ())}
    return [law for law in _LAWS if law in given_up]


def law_weight(semiring: Semiring) -> float:
    """The weight of a semiring's law loss, which it may give as `law_weight`."""
    return getattr(innermost(semiring), "law_weight", 1.0)


def law_loss(semiring: Semiring, elements: Tensor | Observed) -> Tensor:
    """The weighted loss for the laws that `semiring` does not hold by construction.

    It is the squared distance between the two sides of each such law, averaged over triples drawn
    from `elements` [..., dim], or from what `observing` has collected.
    Any `penalty` is added. Without one, the loss is 0 for an exact semiring.

    >>> from nsprolog.semirings import DeepSet, PNorm
    >>> seen = torch.rand(9, 2)
    >>> law_loss(PNorm(dim=2), seen).item(), law_loss(DeepSet(dim=2), seen).item() > 0
    (0.0, True)
    """
    semiring = tensor_semiring(semiring)
    inner = innermost(semiring)
    known = {*_LAWS, *(law.partition("_")[0] for law in _LAWS)}
    if unknown := set(inner.soft_laws) - known:
        raise SemiringError(f"unknown law {min(unknown)}; the laws are {', '.join(sorted(known))}")
    parts: Any = semiring.modules()
    penalties = [part.penalty() for part in parts if hasattr(type(part), "penalty")]
    penalty = sum(penalties, torch.zeros(()))
    if not (len(elements) and inner.soft_laws and law_weight(inner)):
        return penalty
    pool = torch.cat(elements) if isinstance(elements, Observed) else semiring.enter(elements)
    pool = pool.reshape(-1, inner.dim)
    pool = pool[(pool.abs() < _LARGEST_TRAINED).all(-1)]
    if not len(pool):
        return penalty
    triples = pool[torch.randint(len(pool), (3, TRIPLES))]
    with fixed_parameters():
        return law_weight(inner) * _squared_errors(inner, *triples).mean() + penalty


@rowwise
def _squared_errors(semiring: Semiring, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    soft = (sides(semiring, a, b, c) for law, sides in _LAWS.items() if is_soft(semiring, law))
    squares = [_difference(*pair).square().sum(-1) for pairs in soft for pair in pairs]
    return sum(squares[1:], squares[0])


def check_laws(
    semiring: Semiring | str, elements: Tensor | None = None, samples: int = 1000, seed: int = 0
) -> dict[str, float]:
    """The largest error of each law over random triples, measured in float64.

    An error is the difference between the law's sides, divided by their size if that is above 1.
    Triples are drawn from `elements` [..., dim]. By default those are the labels of random
    weights, with their sums and products. Such labels may commute where other elements do not, so
    ⊗ is also tried on random elements.

    >>> max(check_laws("pnorm(p=3)").values()) < 1e-12
    True
    """
    semiring = in_float64(semiring)
    generator = Generator().manual_seed(seed)
    with torch.no_grad():
        disorder = _disorder(semiring, samples, generator) if elements is None else 0.0
        if elements is None:
            elements = _typical_elements(semiring, samples, generator)
        if elements.shape[-1:] != (semiring.dim,) or not elements.numel():
            raise SemiringError(
                f"the elements have shape {list(elements.shape)}, not [..., {semiring.dim}]"
            )
        pool = elements.to("cpu", torch.float64).reshape(-1, semiring.dim)
        triples = pool[torch.randint(len(pool), (3, samples), generator=generator)]
        errors = {
            law: torch.stack([relative_error(*pair) for pair in sides(semiring, *triples)])
            .max()
            .item()
            for law, sides in _LAWS.items()
            if law != "invertibility" or is_soft(semiring, law)
        }
    return errors | {"commutativity_mul": max(errors["commutativity_mul"], disorder)}


def require_commutativity(semiring: Semiring) -> None:
    """Raise `SemiringError` if ⊗ fails to commute, and no loss is to mend that. Tests only once."""
    key = getattr(semiring, "module", semiring)
    key = key if isinstance(key, torch.nn.Module) else semiring
    if broken := broken_laws(semiring):
        raise SemiringError(
            f"{name_of(semiring)} gives up {', '.join(broken)}, so it gives worlds no value. "
            "Sum over proofs, with :- semantics(proofs)."
        )
    if key in _commuting or is_soft(semiring, "commutativity_mul"):
        return
    modes = [(part, part.training) for part in semiring.modules()]
    try:
        disorder = _disorder(semiring.eval(), TRIPLES, Generator().manual_seed(0))
    finally:
        for part, training in modes:
            part.training = training
    if disorder > _COMMUTES_WITHIN:
        raise SemiringError(
            f"the product of {name_of(semiring)} does not commute: a ⊗ b and b ⊗ a differ by up to "
            f"{disorder:.2g} on random elements. The choices of a world have no order, so it gives "
            "worlds no value. If it commutes on all elements that can arise, set commutes = True"
        )
    _commuting.add(key)


@torch.no_grad()
def _disorder(semiring: Semiring, count: int, generator: Generator) -> float:
    """The largest difference between a ⊗ b and b ⊗ a, on random elements where both are numbers."""
    if semiring.commutes:
        return 0.0
    tensors = chain(semiring.parameters(), semiring.buffers())
    like = next((t for t in tensors if t.is_floating_point()), torch.empty(0))
    raw = torch.rand(2, count, 1, semiring.dim, generator=generator).to(like)
    a, b = project(semiring, raw / 2)
    ab, ba = semiring.mul(a, b), semiring.mul(b, a)
    undefined = ab.isnan() | ba.isnan()
    return relative_error(ab.masked_fill(undefined, 0), ba.masked_fill(undefined, 0)).item()


def in_float64(semiring: Semiring | str) -> Semiring:
    """A copy of a semiring to measure, on the CPU and in evaluation mode."""
    return tensor_semiring(deepcopy(semiring)).to("cpu", torch.float64).eval()


def relative_error(left: Tensor, right: Tensor) -> Tensor:
    """The largest difference between two tensors, relative to their size where that is above 1."""
    size = torch.maximum(left.abs(), right.abs()).clamp(1, torch.finfo(left.dtype).max)
    return (_difference(left, right).abs() / size).max()


def _difference(left: Tensor, right: Tensor) -> Tensor:
    same = (left == right) & left.isinf()
    return left.masked_fill(same, 0) - right.masked_fill(same, 0)


def _typical_elements(semiring: Semiring, count: int, generator: Generator) -> Tensor:
    shape = (count, 1, weight_size(semiring)) if weight_size(semiring) > 1 else (count, 1)
    weights = torch.rand(shape, generator=generator, dtype=torch.float64)
    labels = semiring.labels(weights, none=True).reshape(-1, semiring.dim)
    if broken_laws(semiring):  # plain weights would hide that
        raw = torch.randn(count, semiring.dim, generator=generator, dtype=torch.float64)
        labels = torch.cat([labels, project(semiring, raw)])
    others = labels[torch.randperm(len(labels), generator=generator)]
    return torch.cat([labels, semiring.add(labels, others), semiring.mul(labels, others)])
