"""Batched, differentiable evaluation: scope, smoothing and division by the evidence.

Each function takes a circuit or a list of them. Those of a list stand side by side, with their
labels and their roots concatenated, and the list may be different on every call at little cost.

With ``fused=False`` the layered evaluator runs even where a fused kernel could. Unlike the
kernels, it has second derivatives.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import torch
from torch import Tensor

from nsprolog.circuit import Circuit, side_by_side, smooth
from nsprolog.errors import SemiringError
from nsprolog.evaluate import layered, powers, standard
from nsprolog.evaluate.kernels.fused import fuse_smoothed
from nsprolog.evaluate.kernels.modes import FROM_LOGS, MAX_TIMES, MIN_PLUS, POWER, TO_LOGS
from nsprolog.semirings.base import Semiring, adapt
from nsprolog.semirings.fixed.tensor import Fixed
from nsprolog.semirings.learnable.pnorm import PNorm
from nsprolog.semirings.reuse import fixed_parameters

Circuits: TypeAlias = Circuit | Sequence[Circuit]

_FLOATS = torch.float32, torch.float64
_MODES = {"probability": 0, "log": FROM_LOGS | TO_LOGS, "maxtimes": MAX_TIMES, "tropical": MIN_PLUS}


def evaluate(circuit: Circuits, semiring: Any, labels: Tensor, fused: bool = True) -> Tensor:
    """The value of each root, from elements [batch, labels, dim] to [batch, roots, dim].

    >>> from nsprolog.semirings import Count
    >>> either = Circuit([0, 2, 4], [0, 2], left=[2, 3], right=[1, 4], roots=[6])
    >>> evaluate(either, Count(), torch.ones(1, 4, 1), fused=False)
    tensor([[[3.]]])
    """
    semiring, labels = adapt(semiring), _floating(labels)
    if fused and isinstance(circuit, Circuit):
        _check_shape(labels, circuit.label_count, semiring.dim)
        if (result := _in_one_call(circuit, semiring, labels)) is not None:
            return result
    smoothed = _joined(circuit, smoothed=True)
    _check_shape(labels, smoothed.label_count, semiring.dim)
    with _without_autocast(labels), fixed_parameters():
        return _cast(_elements(smoothed, semiring, labels, fused), labels)


def evaluate_literals(
    circuit: Circuit, semiring: Semiring, pos: Tensor, neg: Tensor, fused: bool = True
) -> Tensor:
    """`evaluate` for Boolean choices, from checked elements [batch, choices, dim] of each sign."""
    # The kernel takes the two as they are: joining them costs as much as a small circuit does.
    fits = fused and pos.dtype in _FLOATS and pos.dtype == neg.dtype
    if fits and (result := _in_one_call(circuit, semiring, pos, neg)) is not None:
        return result
    return evaluate(circuit, semiring, interleave(pos, neg), fused)


def interleave(pos: Tensor, neg: Tensor) -> Tensor:
    """The labels [batch, 2 * choices, dim] of Boolean choices, from those of each sign."""
    return torch.stack([pos, neg], 2).flatten(1, 2)


def log_prob(circuit: Circuits, semiring: Any, labels: Tensor, fused: bool = True) -> Tensor:
    """The log-probability [batch, roots] of each root, from elements [batch, labels, dim]."""
    semiring, labels = adapt(semiring), _floating(labels)
    if semiring.fusable and isinstance(semiring, PNorm):
        joined = _joined(circuit, smoothed=False)
        _check_shape(labels, joined.label_count, semiring.dim)
        return _cast(powers.log_prob(joined, semiring, labels, False, fused), labels)
    if semiring.fusable and isinstance(semiring, Fixed) and semiring.divides:
        joined, definition = _joined(circuit, smoothed=True), semiring.definition
        _check_shape(labels, joined.label_count, 1)
        if definition.plus == "max":
            return _cast(standard.best_ratios(joined, labels.squeeze(-1), True, fused), labels)
        return standard.ratios(joined, labels.squeeze(-1), definition.logarithmic, True, fused)
    with _without_autocast(labels):
        elements = evaluate(circuit, semiring, labels, fused)
        return _cast(semiring.log_prob(_as_parameters(elements, semiring)), labels)


def evaluate_weights(
    circuit: Circuits, semiring: Any, weights: Tensor, fused: bool = True
) -> Tensor:
    """Decoded values [batch, roots, ...] from each outcome's weight, [batch, labels].

    The weights are those of `Semiring.outcome_weights`, so probabilities sum to one for each
    choice. That saves smoothing, and keeps the gradient at a weight of 0 in the log semiring.
    """
    semiring, weights = adapt(semiring), _floating(weights)
    if isinstance(semiring, Fixed) and not needs_exact_scope(semiring):
        joined = _joined(circuit, smoothed=False)
        _check_shape(weights, joined.label_count)
        return standard.ratios(joined, weights, False, semiring.definition.logarithmic, fused)
    with _without_autocast(weights):
        elements = evaluate(circuit, semiring, _encode(semiring, weights), fused)
        return _cast(semiring.decode(elements), weights)


def log_prob_weights(
    circuit: Circuits, semiring: Any, weights: Tensor, logs: bool = False, fused: bool = True
) -> Tensor:
    """`log_prob` from each outcome's weight [batch, labels], or from its logarithm if `logs`."""
    semiring, weights = adapt(semiring), _floating(weights)
    if needs_exact_scope(semiring, log=True):
        with _without_autocast(weights):
            labels = _encode(semiring, weights.exp() if logs else weights)
            return _cast(log_prob(circuit, semiring, labels, fused), weights)
    joined = _joined(circuit, smoothed=False)
    _check_shape(weights, joined.label_count)
    if isinstance(semiring, PNorm):
        return _cast(powers.log_prob(joined, semiring, weights, logs, fused), weights)
    return standard.ratios(joined, weights, logs, True, fused)


def needs_exact_scope(semiring: Semiring, log: bool = False) -> bool:
    """Whether `evaluate_weights`, or `log_prob_weights` if `log`, depends on a root's scope.

    It does not where each choice's labels come to sum to one under ordinary + and ×.
    """
    if not (semiring.fusable and semiring.by_outcome):
        return True
    if isinstance(semiring, Fixed):
        return not semiring.definition.sums_to_one
    return not (log and isinstance(semiring, PNorm))


def _in_one_call(circuit: Circuit, semiring: Semiring, *parts: Tensor) -> Tensor | None:
    """The elements of the roots, if the kernel can give them with no help from torch."""
    if not semiring.fusable:
        return None
    if isinstance(semiring, PNorm):
        return fuse_smoothed(circuit, POWER, parts, semiring.p_for(parts[0].shape[0]))
    if isinstance(semiring, Fixed) and (semiring.definition.divides or not circuit.has_evidence):
        mode = _MODES.get(semiring.definition.name)
        return None if mode is None else fuse_smoothed(circuit, mode, parts)
    return None


def _elements(circuit: Circuit, semiring: Semiring, labels: Tensor, fused: bool) -> Tensor:
    if semiring.fusable and isinstance(semiring, PNorm):
        return powers.values(circuit, semiring, labels, fused)
    if semiring.fusable and isinstance(semiring, Fixed) and semiring.definition.times != "min":
        return _fixed(circuit, semiring, labels.squeeze(-1), fused).unsqueeze(-1)
    labels = _as_parameters(labels, semiring)
    inner = getattr(semiring, "inner", None)
    if isinstance(inner, Semiring):
        entered = semiring.enter(labels)
        return semiring.leave(_elements(circuit, inner, entered, fused).to(entered.dtype))
    return layered.conditioned(circuit, semiring, layered.run(circuit, semiring, labels))


def _fixed(circuit: Circuit, semiring: Fixed, labels: Tensor, fused: bool) -> Tensor:
    definition = semiring.definition
    if not definition.divides and circuit.has_evidence:
        circuit = circuit.derived(_without_evidence)
    if definition.plus == "sum":
        return standard.ratios(
            circuit, labels, definition.logarithmic, definition.logarithmic, fused
        )
    if definition.plus == "max":
        return standard.best_ratios(circuit, labels, False, fused)
    return standard.cheapest(circuit, labels, fused)


def _without_evidence(circuit: Circuit) -> Circuit:
    return circuit.with_roots(circuit.roots)


def _joined(circuit: Circuits, smoothed: bool) -> Circuit:
    if isinstance(circuit, Circuit):
        return smooth(circuit) if smoothed else circuit
    parts = [smooth(part) for part in circuit] if smoothed else circuit
    return parts[0] if len(parts) == 1 else side_by_side(parts)


def _encode(semiring: Semiring, weights: Tensor) -> Tensor:
    if not semiring.by_outcome:
        raise SemiringError(f"{type(semiring).__name__} needs labels; it cannot encode outcomes")
    return semiring.encode(_as_parameters(weights, semiring))


def _check_shape(labels: Tensor, *sizes: int) -> None:
    if labels.shape[1:] != sizes:
        wanted = ", ".join(map(str, sizes))
        raise SemiringError(f"the labels have shape {list(labels.shape)}, not [batch, {wanted}]")


def _floating(labels: Tensor) -> Tensor:
    """Half precision would lose a long product, so it is raised to single."""
    return labels if labels.dtype in _FLOATS else labels.float()


def _as_parameters(tensor: Tensor, semiring: Semiring) -> Tensor:
    """The tensor in the type of a semiring's networks, which accept no other."""
    parameter = None if semiring.fusable else next(semiring.parameters(), None)
    return tensor if parameter is None else tensor.to(parameter.dtype)


def _cast(result: Tensor, like: Tensor) -> Tensor:
    same = result.dtype == like.dtype or not result.is_floating_point()
    return result if same else result.to(like.dtype)


def _without_autocast(tensor: Tensor) -> AbstractContextManager[Any]:
    device = tensor.device.type
    if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
        return torch.autocast(device, enabled=False)
    return nullcontext()
