"""From each form of weight to a semiring's labels.

A semiring may have these hooks, which only this module reads:

weight_size: how many numbers make one weight. Above 1, a weight is written as a list.
widen(weights): single numbers [...] as weights [..., weight_size].
check_lists(lists): raises `SemiringError` unless these may be the weights of one choice's heads.
positive: whether elements are numbers above 0 that multiply.
project(raw): valid elements [..., dim] from any numbers [..., dim], for ``embed(Key)``.
embedding_start(noise, weight, number): see the function of that name.
score(elements, keys): the score [n] of elements [n, dim] for a decoder that sees the labels `keys`.
"""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from nsprolog.errors import SemiringError
from nsprolog.semirings.base import Semiring, constants, overrides

_SPREAD = 0.1
# A factor that starts at exactly 0 could never move.
_SMALLEST_START = 0.01


def weight_size(semiring: Semiring) -> int:
    """How many numbers make one weight."""
    return getattr(semiring, "weight_size", 1)


def is_positive(semiring: Semiring) -> bool:
    """Whether elements are numbers above 0 that multiply."""
    return getattr(semiring, "positive", False)


def encodes_alike(semiring: Semiring) -> bool:
    """Whether each label is just the encoded weight of its outcome, whichever that is."""
    own = overrides(semiring, "labels") or overrides(semiring, "encode_outcomes")
    return not own and weight_size(semiring) == 1


def widen(semiring: Any, weights: Tensor) -> Tensor:
    """Single numbers [...] as weights [..., weight_size]."""
    if weight_size(semiring) == 1:
        return weights.unsqueeze(-1)
    if not hasattr(semiring, "widen"):
        size = weight_size(semiring)
        raise SemiringError(f"a weight of this semiring is a list of {size} numbers")
    return semiring.widen(weights)


def check_lists(semiring: Any, lists: Sequence[Sequence[float]]) -> None:
    """Raise `SemiringError` unless these lists may be the weights of one choice's heads."""
    if hasattr(semiring, "check_lists"):
        semiring.check_lists(lists)
    elif any(len(weight) != weight_size(semiring) for weight in lists):
        raise SemiringError(f"a weight of this semiring has {weight_size(semiring)} numbers")
    semiring.weighting.check([weight[0] for weight in lists])


def outcome_labels(semiring: Semiring, weights: Tensor, heads: int) -> Tensor:
    """The labels [..., outcomes, dim] of choices with single numbers [..., outcomes] as weights.

    >>> import torch
    >>> from nsprolog.semirings import Expectation
    >>> outcome_labels(Expectation(), torch.tensor([0.5, 0.5]), heads=1).shape
    torch.Size([2, 2])
    """
    none = weights.shape[-1] > heads
    if weight_size(semiring) > 1:
        return semiring.labels(widen(semiring, weights[..., :heads]), none)
    if overrides(semiring, "labels"):
        return semiring.labels(weights[..., :heads], none)
    return semiring.encode_outcomes(weights, heads)


def fact_labels(semiring: Semiring, weights: Tensor) -> Tensor:
    """The labels [..., 2, dim], true and then false, of facts with plain weights [...]."""
    heads = weights.unsqueeze(-1)
    return semiring.labels(widen(semiring, heads) if weight_size(semiring) > 1 else heads, True)


def explicit_label(semiring: Semiring, label: float | Sequence[float], like: Tensor) -> Tensor:
    """The element [dim] for an argument of ``labels(Pos,Neg)``, on the device of `like`.

    A number is a weight, which is encoded. A list is the element itself.
    """
    if isinstance(label, Sequence):
        if len(label) != semiring.dim:
            raise SemiringError(f"a label needs {semiring.dim} numbers, not {len(label)}")
        return like.new_tensor(label)
    if weight_size(semiring) > 1:
        raise SemiringError(f"a label of this semiring is a list of {semiring.dim} numbers")
    label = semiring.weighting.label(label)
    element = semiring.encode(like.new_tensor(label))
    return element * label if semiring.weighting.labels_count else element


def project(semiring: Any, raw: Tensor) -> Tensor:
    """Valid elements [..., dim] from any numbers [..., dim]. 0 gives the label of weight ½."""
    if hasattr(semiring, "project"):
        return semiring.project(raw)
    is_plain = weight_size(semiring) == 1
    start = semiring.encode(raw.new_tensor(0.5)) if is_plain else constants(semiring, raw)[1]
    return start * raw.exp() if is_positive(semiring) else start + raw


def embedding_start(semiring: Any, noise: Tensor, weight: float | None, number: int) -> Tensor:
    """The numbers [dim] at which ``embed(Key, Weight)`` starts, before `project`.

    noise: normal noise [dim]. number: how many keys of the same name and arity came before.
    """
    if hasattr(semiring, "embedding_start"):
        return semiring.embedding_start(noise, weight, number)
    if weight is None or weight_size(semiring) > 1:
        return _SPREAD * noise
    semiring.weighting.check_label(weight)
    if is_positive(semiring):
        return _SPREAD * noise + math.log(2 * max(weight, _SMALLEST_START))
    like = next(semiring.parameters(), noise)
    label, half = semiring.encode(like.new_tensor([weight, 0.5])).detach().to(noise)
    return _SPREAD * noise + (label - half).clamp(min=math.log(_SMALLEST_START))


def tempered(scores: Tensor, key_scores: Tensor) -> Tensor:
    """The score for a decoder that sees a key, in a semiring with no `score` of its own.

    With k twice the key's value, this is the logarithm of k v^k, which rises with the value v.
    """
    logs, is_zero = key_scores + math.log(2), scores == -math.inf
    return (logs + logs.exp() * scores.masked_fill(is_zero, 0)).masked_fill(is_zero, -math.inf)
