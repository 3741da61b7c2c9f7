"""`Circuit.evaluate` and `Circuit.log_prob`: labels as users give them, checked."""

from typing import Any

from torch import Tensor

from nsprolog.circuit import Circuit
from nsprolog.errors import SemiringError
from nsprolog.evaluate import dispatch
from nsprolog.evaluate.eager import uncompiled
from nsprolog.semirings.base import Semiring, adapt, name_of
from nsprolog.semirings.spec import tensor_semiring

_ROUNDING = 1e-3


@uncompiled
def evaluate(
    circuit: Circuit, semiring: Any, pos: Tensor, neg: Tensor | None, fused: bool
) -> Tensor:
    """The element [batch, roots, dim] of each root."""
    semiring, labels = _checked(circuit, semiring, pos, neg)
    return dispatch.evaluate(circuit, semiring, *labels, fused=fused)


@uncompiled
def log_prob(
    circuit: Circuit, semiring: Any, pos: Tensor, neg: Tensor | None, fused: bool
) -> Tensor:
    """The log-probability [batch, roots] of each root, where the semiring has one by itself."""
    semiring, labels = _checked(circuit, semiring, pos, neg)
    if not dispatch.is_normalised(semiring):
        raise SemiringError(
            f"the values of {name_of(semiring)} are not probabilities, and a circuit has no rival "
            "answers to normalise them against; use a Model's log_prob, or evaluate"
        )
    logs = dispatch.log_scores(circuit, semiring, dispatch.interleave(*labels), fused)
    if not circuit.assumes and (logs > _ROUNDING).any():
        raise SemiringError("this graph's value is above 1, so it is no probability; use evaluate")
    return logs


def _checked(
    circuit: Circuit, semiring: Any, pos: Tensor, neg: Tensor | None
) -> tuple[Semiring, tuple[Tensor, ...]]:
    labels = (pos,) if neg is None else (pos, neg)
    for given in labels:
        if not isinstance(given, Tensor):
            raise SemiringError(f"labels must be torch tensors, not {type(given).__name__}")
    is_spec = isinstance(semiring, str)
    semiring = tensor_semiring(semiring).to(pos.device) if is_spec else adapt(semiring)
    shape = pos.shape
    if neg is None:
        if shape[1:2] == (circuit.choice_count,) != (circuit.label_count,):
            raise SemiringError("neg is missing: the false literals need labels too")
    elif not circuit.derived(_is_boolean):
        raise SemiringError("the choices are not all Boolean; give their labels as one tensor")
    elif shape[1:] != (circuit.choice_count, semiring.dim) or neg.shape != shape:
        raise SemiringError(
            f"pos and neg have shapes {list(shape)} and {list(neg.shape)}, but both must be "
            f"[batch, var_count, dim] = [batch, {circuit.choice_count}, {semiring.dim}]"
        )
    return semiring, labels


def _is_boolean(circuit: Circuit) -> bool:
    return all(count == 2 for count in circuit.outcome_counts)
