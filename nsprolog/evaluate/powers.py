"""Sum-product on the powers of labels: ``AMC = (WMC of label^p)^(1/p)``.

The fused kernel does all of it where the labels are positive. The rest of this module is for
other devices, and for labels that are 0, infinite or negative.

Labels are [batch, labels, dim], or [batch, labels] to serve every dimension. Within, they are
[batch, dim, labels].
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from nsprolog.circuit import Circuit
from nsprolog.evaluate import standard
from nsprolog.evaluate.kernels.fused import fuse
from nsprolog.evaluate.kernels.modes import FROM_LOGS, NORMALISE, POWER, TO_LOGS
from nsprolog.evaluate.layered import refuse_zero_evidence
from nsprolog.evaluate.scalar import ZeroEvidence
from nsprolog.semirings.base import Reduction
from nsprolog.semirings.numerics import (
    log_power,
    log_sum,
    reduce_segments,
    root,
    safe_log,
    zero_of_power,
)


def values(circuit: Circuit, reduction: Reduction, labels: Tensor, fused: bool) -> Tensor:
    """The elements [batch, roots, dim] of a smooth circuit."""
    return _values(circuit, _power(reduction, labels), labels, fused)


def _values(circuit: Circuit, p: Tensor, labels: Tensor, fused: bool = False) -> Tensor:
    if (
        fused
        and (result := fuse(circuit, POWER, (labels,), partial(_values, circuit), p)) is not None
    ):
        return result
    p = p.unsqueeze(-1)

    def evaluate(weights: Tensor) -> Tensor:
        logs, signs = _ratios(circuit, *_log_powers(weights, p), fused)
        return root(logs, p) if signs is None else root(logs, p) * signs

    # For p < 0 a zero dominates a query and its evidence alike, and the slopes would not cancel.
    has_slope = (p >= 1) if circuit.has_evidence else (p >= 1) | (p < 0)
    return _with_slope_at_zero(evaluate, _precise(labels.mT), has_slope).mT


def logs(circuit: Circuit, reduction: Reduction, labels: Tensor, fused: bool) -> Tensor:
    """The logarithms of `values`, for labels that are not negative."""
    p = _power(reduction, labels)
    powers, _ = _ratios(circuit, *_log_powers(labels.mT, p.unsqueeze(-1)), fused)
    zero, p = powers.mT == -torch.inf, p.unsqueeze(-2)
    return torch.where(zero, zero_of_power(p).log(), powers.mT.masked_fill(zero, 0) / p)


def log_prob(circuit: Circuit, reduction: Reduction, labels: Tensor, fused: bool) -> Tensor:
    """``log (AMC(q) / AMC(true))^p``, mixed over the dimensions: [batch, roots].

    Dividing by AMC(true) scales each choice's powers to sum to one, so nothing needs smoothing.
    """
    p = _power(reduction, labels)
    from_logs = reduction.logarithmic
    if reduction.log_mixture is None or p.shape[-1] == 1:
        logs = _by_dimension(circuit, p, labels, from_logs, fused)
        return logs if logs.dim() == 2 else logs.squeeze(-1)
    # Evidence says something about the dimension too, so mixing comes before dividing.
    mixed = circuit.derived(standard.undivided) if circuit.has_evidence else circuit
    logs = _by_dimension(mixed, p, labels, from_logs, fused)
    logs = log_sum(logs + reduction.log_mixture(), -1)
    if mixed is circuit:
        return logs
    roots, given = logs.chunk(2, 1)
    refuse_zero_evidence(given == -torch.inf)
    return roots - given


def _power(reduction: Reduction, labels: Tensor) -> Tensor:
    return labels.new_ones(1) if reduction.power is None else reduction.power(len(labels))


def _by_dimension(
    circuit: Circuit, p: Tensor, labels: Tensor, from_logs: bool, fused: bool
) -> Tensor:
    mode = POWER | NORMALISE | TO_LOGS | FROM_LOGS * from_logs
    twin = partial(_by_dimension, circuit, from_logs=from_logs, fused=False)
    if fused and (result := fuse(circuit, mode, (labels,), twin, p)) is not None:
        return result
    p, labels = p.unsqueeze(-1), labels.mT if labels.dim() == 3 else labels.unsqueeze(1)

    def from_powers(powers: Tensor, signs: Tensor | None = None) -> Tensor:
        return _ratios(circuit, _normalise(circuit, powers, signs), signs, fused)[0]

    if from_logs:
        return from_powers(log_power(_precise(labels), p)).mT
    return _with_slope_at_zero(lambda w: from_powers(*_log_powers(w, p)), labels, p >= 1).mT


def _precise(labels: Tensor) -> Tensor:
    return labels.double() if labels.is_cpu else labels


def _log_powers(weights: Tensor, p: Tensor) -> tuple[Tensor, Tensor | None]:
    """``log(abs(w)^p)``, and the signs if any is negative.

    Keeping the sign extends the semiring smoothly through 0, which a numerical derivative needs.
    """
    powers = log_power(safe_log(_precise(weights).abs()), p)
    if not (weights < 0).any():
        return powers, None
    return powers, (1 - 2 * (weights < 0).to(powers.dtype)).expand_as(powers)


def _ratios(
    circuit: Circuit, powers: Tensor, signs: Tensor | None, fused: bool
) -> tuple[Tensor, Tensor | None]:
    batch, dim, _ = powers.shape
    shape = batch, dim, len(circuit.roots)
    try:
        if signs is None:
            return standard.ratios(circuit, powers.flatten(0, 1), True, True, fused).view(
                shape
            ), None
        logs, signs = standard.signed_ratios(circuit, powers.flatten(0, 1), signs.flatten(0, 1))
        return logs.view(shape), signs.view(shape)
    except ZeroEvidence as error:
        raise ZeroEvidence((error.example or 0) // dim) from None


def _with_slope_at_zero(
    evaluate: Callable[[Tensor], Tensor], weights: Tensor, has_slope: Tensor
) -> Tensor:
    """``evaluate(weights)``, with the gradient from just above 0 for weights that are 0.

    The logarithms inside would lose it. Where `has_slope` is false it has no finite value.
    """
    if not (weights.requires_grad and torch.is_grad_enabled()) or weights.detach().all():
        return evaluate(weights)
    weights = _precise(weights)
    with torch.no_grad():
        exact = evaluate(weights)
    nudge = ((weights == 0) & has_slope).to(weights.dtype) * torch.finfo(weights.dtype).tiny ** 0.5
    nearby = evaluate(weights + nudge).masked_fill(exact.isinf(), 0)
    return exact + (nearby - nearby.detach())


@torch.inference_mode(False)
def _choice_index(circuit: Circuit, device: torch.device) -> Tensor:
    """The choice of each label."""
    counts = torch.tensor(circuit.outcome_counts, dtype=torch.long, device=device)
    return torch.repeat_interleave(counts)


def _normalise(circuit: Circuit, powers: Tensor, signs: Tensor | None) -> Tensor:
    """Logarithms of labels, shifted so that the labels of each choice sum to one."""
    index = circuit.derived(_choice_index, powers.device)
    rows, count = powers.movedim(2, 0), circuit.choice_count
    rows = rows - reduce_segments(rows.detach(), index, count, "max").index_select(0, index)
    terms = rows.exp() if signs is None else rows.exp() * signs.movedim(2, 0)
    totals = reduce_segments(terms, index, count)
    return (rows - totals.log().index_select(0, index)).movedim(0, 2)
