"""The p-norm as sum-product in disguise: ``AMC = (WMC of label^p)^(1/p)``.

Labels here are [batch, dim, labels], where a `dim` of 1 serves all of the semiring's dimensions.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from nsprolog.circuit import Circuit
from nsprolog.evaluate import stock
from nsprolog.evaluate.layered import refuse_zero_evidence
from nsprolog.evaluate.scalar import ZeroEvidence
from nsprolog.semirings.numerics import log_sum, reduce_segments, safe_log
from nsprolog.semirings.pnorm import PNorm, log_power, root


def values(circuit: Circuit, semiring: PNorm, labels: Tensor, fused: bool) -> Tensor:
    """The elements [batch, roots, dim] of a smooth circuit."""
    p = semiring.p.unsqueeze(-1)

    def evaluate(weights: Tensor) -> Tensor:
        logs, signs = _ratios(circuit, *_log_powers(weights, p), fused)
        return root(logs, p) if signs is None else root(logs, p) * signs

    # For p < 0 a zero dominates a query and its evidence alike, and the slopes would not cancel.
    has_slope = (p >= 1) if circuit.has_evidence else (p >= 1) | (p < 0)
    return _with_slope_at_zero(evaluate, _precise(labels), has_slope).transpose(1, 2)


def log_prob(
    circuit: Circuit, semiring: PNorm, labels: Tensor, from_logs: bool, fused: bool
) -> Tensor:
    """``log (AMC(q) / AMC(true))^p``, mixed over the dimensions: [batch, roots].

    Dividing by AMC(true) scales each choice's powers to sum to one, so nothing needs smoothing.
    """
    p = semiring.p.unsqueeze(-1)

    def from_powers(powers: Tensor, signs: Tensor | None = None) -> Tensor:
        powers = _normalise(circuit, powers, signs)
        if semiring.mixture is None:
            return _ratios(circuit, powers, signs, fused)[0].squeeze(1)
        # Evidence says something about the dimension too, so mixing comes before dividing.
        mixed = circuit.derived(_undivided) if circuit.has_evidence else circuit
        logs = _ratios(mixed, powers, signs, fused)[0]
        logs = log_sum(logs + semiring.mixture.log_softmax(0).unsqueeze(-1), 1)
        if mixed is circuit:
            return logs
        roots, given = logs.chunk(2, 1)
        refuse_zero_evidence(given == -torch.inf)
        return roots - given

    if not from_logs:
        return _with_slope_at_zero(lambda w: from_powers(*_log_powers(w, p)), labels, p >= 1)
    if _smallest(labels) > -torch.inf:
        return from_powers(labels * p)
    return from_powers(log_power(_precise(labels), p))


def _undivided(circuit: Circuit) -> Circuit:
    return circuit.with_roots(circuit.roots + circuit.given)


def _precise(labels: Tensor) -> Tensor:
    return labels.double() if labels.is_cpu else labels


def _smallest(labels: Tensor) -> float:
    return labels.detach().min().item() if labels.numel() else 1.0


def _log_powers(weights: Tensor, p: Tensor) -> tuple[Tensor, Tensor | None]:
    """``log(abs(w)^p)``, and the signs if any is negative.

    Keeping the sign extends the semiring smoothly through 0, which a numerical derivative needs.
    """
    smallest = _smallest(weights)
    if smallest > 0 and not weights.isinf().any():
        return weights.log() * p, None
    powers = log_power(safe_log(_precise(weights).abs()), p)
    if not smallest < 0:
        return powers, None
    return powers, (1 - 2 * (weights < 0).to(powers.dtype)).expand_as(powers)


def _ratios(
    circuit: Circuit, powers: Tensor, signs: Tensor | None, fused: bool
) -> tuple[Tensor, Tensor | None]:
    batch, dim, _ = powers.shape
    shape = batch, dim, len(circuit.roots)
    try:
        if signs is None:
            return stock.ratios(circuit, powers.flatten(0, 1), True, True, fused).view(shape), None
        logs, signs = stock.signed_ratios(circuit, powers.flatten(0, 1), signs.flatten(0, 1), fused)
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


def _choice_index(circuit: Circuit, device: torch.device) -> Tensor | int:
    """The choice of each label, or just the number of outcomes if all choices have the same."""
    counts = circuit.outcome_counts
    if len(set(counts)) < 2:
        return counts[0] if counts else 1
    with torch.inference_mode(False):
        return torch.repeat_interleave(torch.tensor(counts, device=device))


def _normalise(circuit: Circuit, powers: Tensor, signs: Tensor | None) -> Tensor:
    """Logarithms of labels, shifted so that the labels of each choice sum to one."""
    index = circuit.derived(_choice_index, powers.device)
    if isinstance(index, int):
        if signs is None:
            by_choice = powers.reshape(*powers.shape[:2], circuit.choice_count, index)
            return by_choice.log_softmax(-1).flatten(2)
        index = torch.arange(circuit.label_count, device=powers.device) // index
    rows, count = powers.movedim(2, 0), circuit.choice_count
    rows = rows - reduce_segments(rows.detach(), index, count, "max").index_select(0, index)
    terms = rows.exp() if signs is None else rows.exp() * signs.movedim(2, 0)
    totals = reduce_segments(terms, index, count)
    return (rows - totals.log().index_select(0, index)).movedim(0, 2)
