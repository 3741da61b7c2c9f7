"""`dispatch`'s case for proof graphs. Labels are [batch, labels, dim], and results are by root."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from nsprolog.circuit import ZERO
from nsprolog.evaluate.layered import Scaled, by_factor
from nsprolog.evaluate.proofs import stratified
from nsprolog.evaluate.standard import instance_of
from nsprolog.proofs.graph import ProofGraph
from nsprolog.semirings.base import Reduction, Semiring, Standard
from nsprolog.semirings.fixed.tensor import LogProbability, MaxTimes, Probability, Tropical
from nsprolog.semirings.labels import is_positive
from nsprolog.semirings.numerics import (
    LOG_ZERO,
    is_moderate,
    log_power,
    log_sum,
    reach,
    root,
    safe_log,
    widest_dtype,
)
from nsprolog.semirings.product import factors_of

_PLAIN: dict[Standard, type[Semiring]] = {
    Standard.SUM_PRODUCT: Probability,
    Standard.MAX_PRODUCT: MaxTimes,
    Standard.MIN_PLUS: Tropical,
}


def elements(graph: ProofGraph, semiring: Semiring, labels: Tensor, fused: bool) -> Scaled:
    """The roots' elements, and the logarithms of any factors for which they have no room."""
    if reduction := semiring.reduction:
        if reduction.power is not None:
            p = _power(reduction, labels)
            return root(logs(graph, reduction, labels, fused), p).to(labels.dtype), None
        kind = LogProbability if reduction.logarithmic else _PLAIN[reduction.standard]
        return _standard(graph, kind, labels, fused), None
    if factors_of(semiring):
        whole, part = partial(stratified.run, graph), partial(elements, graph, fused=fused)
        return by_factor(semiring, labels, whole, part), None
    if isinstance(inner := getattr(semiring, "inner", None), Semiring):
        return _within(graph, semiring, inner, semiring.enter(labels), fused)
    roots = stratified.run(graph, semiring, labels)
    if semiring.wide is None or _in_range(graph, roots.detach().abs().amax(-1, True)).all():
        return roots, None
    form = semiring.wide(semiring)
    return form.narrowed(stratified.run(graph, form, form.run_on(labels)))


def scores(graph: ProofGraph, reduction: Reduction, labels: Tensor, fused: bool) -> Tensor:
    """`logs`, mixed over the dimensions: [batch, roots]."""
    found = logs(graph, reduction, labels, fused)
    if reduction.log_mixture is None or found.shape[-1] == 1:
        return found.squeeze(-1)
    return log_sum(found + reduction.log_mixture(), -1)


def logs(graph: ProofGraph, reduction: Reduction, labels: Tensor, fused: bool) -> Tensor:
    """The logarithms of the standard sums or maxima of products, which cannot underflow."""
    labels = labels.double() if labels.is_cpu else labels
    if reduction.power is not None:
        powers = log_power(safe_log(labels), _power(reduction, labels))
        powers = powers.masked_fill(powers < LOG_ZERO, -torch.inf)
        return _standard(graph, LogProbability, powers, fused)
    if reduction.standard is Standard.MAX_PRODUCT:
        return -_standard(graph, Tropical, -safe_log(labels), fused)
    # Plain numbers come first, since the gradient at a label of 0 cannot pass through a logarithm.
    plain = _standard(graph, Probability, labels, fused)
    if (fits := _in_range(graph, plain)).all():
        return safe_log(plain)
    found = _standard(graph, LogProbability, safe_log(labels), fused)
    if not plain.isfinite().all():
        return found
    return torch.where(fits, safe_log(plain.masked_fill(~fits, 1)), found)


def _within(
    graph: ProofGraph, semiring: Semiring, inner: Semiring, labels: Tensor, fused: bool
) -> Scaled:
    roots, excess = elements(graph, inner, labels, fused)
    # A decoder of positive elements reads their logarithms, which may be far beyond them.
    reduction = inner.reduction if is_positive(semiring) else None
    if reduction and not _in_range(graph, roots).all() and not (labels < 0).any():
        found = logs(graph, reduction, labels, fused)
        if reduction.power is not None:
            p, zero = _power(reduction, labels), found == -torch.inf
            found = torch.where(zero, -torch.inf * p.detach(), found.masked_fill(zero, 0) / p)
        excess = (found - found.clamp(-reach(labels), reach(labels))).detach().nan_to_num(0, 0, 0)
        infinite = found == torch.inf
        roots = (found - excess).masked_fill(infinite, 0).exp().masked_fill(infinite, torch.inf)
        excess = excess.to(labels.dtype)
    return semiring.leave(roots.to(labels.dtype)), excess


def _in_range(graph: ProofGraph, roots: Tensor) -> Tensor:
    """Whether each entry has neither underflowed nor overflowed."""
    unproved = torch.as_tensor(graph.roots, device=roots.device) == ZERO
    return is_moderate(roots) | unproved.unsqueeze(-1)


def _power(reduction: Reduction, labels: Tensor) -> Tensor:
    assert reduction.power is not None
    return reduction.power(len(labels)).unsqueeze(-2)


def _standard(graph: ProofGraph, kind: Any, labels: Tensor, fused: bool) -> Tensor:
    """The roots in a fixed semiring, entry by entry."""

    def twin(labels: Tensor) -> Tensor:
        lanes = labels.mT.flatten(0, 1).unsqueeze(-1)
        roots = stratified.run(graph, instance_of(kind), lanes).squeeze(-1)
        return roots.unflatten(0, labels.shape[::2]).mT

    if kind in (Probability, LogProbability) and graph.has_cycles:
        # A slow sum magnifies rounding.
        return twin(labels.to(widest_dtype(labels.device))).to(labels.dtype)
    if not (fused and labels.is_cpu) or torch._C._are_functorch_transforms_active():
        return twin(labels)
    from nsprolog.evaluate.proofs import fused as passes  # numba is slow to import

    if kind is Tropical:
        return 0 - passes.fuse(graph, passes.MaxSum, -labels, lambda gains: -twin(-gains))
    kinds = {Probability: passes.SumProduct, LogProbability: passes.LogSum}
    return passes.fuse(graph, kinds.get(kind, passes.MaxProduct), labels, twin)
