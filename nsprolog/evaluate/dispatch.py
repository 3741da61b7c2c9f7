"""Batched, differentiable evaluation: the one place that picks an evaluator for a semiring.

Each function takes a circuit or a proof graph, or a list of one kind. Those of a list stand side by
side, with their labels and their roots concatenated, and the list may be different on every call at
little cost. `values` and `log_scores` also take a `Simulation` wherever they take a circuit.

A `table` holds each outcome's label, [batch, labels, dim]; or, where the semiring `encodes_alike`,
it may hold each outcome's weight, [batch, labels]. Probabilities as weights sum to one for each
choice. That saves smoothing, and keeps the gradient at a weight of 0 in the log semiring.

With ``fused=False`` the layered evaluator runs even where a fused kernel could.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor

from nsprolog.approximate.simulation import Simulation
from nsprolog.circuit import FIRST_LABEL, ZERO, Assumes, Circuit, side_by_side, smooth
from nsprolog.errors import SemiringError
from nsprolog.evaluate import layered, powers, simulated, standard, traced
from nsprolog.evaluate.kernels.fused import fuse_reduced
from nsprolog.evaluate.layered import Scaled
from nsprolog.evaluate.proofs import packing, routes
from nsprolog.evaluate.scalar import ZeroEvidence
from nsprolog.evaluate.shares import unsmoothed
from nsprolog.proofs.graph import ProofGraph
from nsprolog.semirings.base import Semiring, Standard, adapt, innermost, name_of, required_dtype
from nsprolog.semirings.labels import encodes_alike, is_positive, tempered
from nsprolog.semirings.laws import require_commutativity
from nsprolog.semirings.numerics import reach, rescale
from nsprolog.semirings.product import factors_of
from nsprolog.semirings.reuse import fixed_parameters

Circuits: TypeAlias = Circuit | ProofGraph | Sequence[Circuit] | Sequence[ProofGraph]

_FLOATS = torch.float32, torch.float64


def sums_to_one(semiring: Semiring) -> bool:
    """Whether ⊕ and ⊗ are + and ×, and the labels that a choice's weights give add up to one."""
    reduction = semiring.reduction
    is_plain = reduction and reduction.power is None and encodes_alike(semiring)
    return bool(is_plain) and is_normalised(semiring)


def is_normalised(semiring: Semiring) -> bool:
    """Whether `log_scores` gives log-probabilities as they stand."""
    if reduction := semiring.reduction:
        return reduction.standard is Standard.SUM_PRODUCT and reduction.of_weights
    return semiring.has_log_prob


def evaluate(circuit: Circuits, semiring: Any, *labels: Tensor, fused: bool = True) -> Tensor:
    """The element of each root, from [batch, labels, dim] to [batch, roots, dim].

    For Boolean choices, the true and the false labels may be two tensors [batch, choices, dim].

    >>> from nsprolog.semirings import Count
    >>> either = Circuit([0, 2, 4], [0, 2], left=[2, 3], right=[1, 4], roots=[6])
    >>> evaluate(either, Count(), torch.ones(1, 4, 1), fused=False)
    tensor([[[3.]]])
    """
    semiring, first = adapt(semiring), labels[0]
    # The kernel takes the labels as they are: joining them costs as much as a small circuit does.
    fits = fused and first.dtype in _FLOATS and first.dtype == labels[-1].dtype
    if fits and isinstance(circuit, Circuit) and (reduction := semiring.reduction):
        _check_shape(first, circuit.label_count // len(labels), semiring.dim)
        if not circuit.has_evidence or semiring.divides:
            result = fuse_reduced(circuit, reduction, labels, partial(_twin, circuit, semiring))
            if result is not None:
                return result
    table = _floating(interleave(*labels))
    with _without_autocast(table), fixed_parameters():
        return _cast(_plain(_elements(circuit, semiring, table, fused)), table)


def _twin(circuit: Circuit, semiring: Any, p: Tensor | None, *labels: Tensor) -> Tensor:
    if p is None:
        return evaluate(circuit, semiring, *labels, fused=False)
    reduction = semiring.reduction._replace(power=lambda _: p)
    return powers.values(smooth(circuit), reduction, interleave(*labels), False)


def interleave(*labels: Tensor) -> Tensor:
    """One table [batch, labels, dim], from itself or from the labels of each sign."""
    return labels[0] if len(labels) == 1 else torch.stack(labels, 2).flatten(1, 2)


def values(circuit: Circuits, semiring: Any, table: Tensor, fused: bool = True) -> Tensor:
    """The decoded value [batch, roots, ...] of each root."""
    semiring, table = adapt(semiring), _floating(table)
    if _has_simulations(circuit):
        return _each(circuit, semiring, table, fused, log=False)
    if _has_keys(circuit):
        return _keyed(circuit, semiring, table, fused, values)
    if table.dim() == 2 and (reduction := semiring.reduction) and sums_to_one(semiring):
        if _are_graphs(circuit):
            if reduction.logarithmic:
                return log_scores(circuit, semiring, table, fused)
            return values(circuit, semiring, _labels(semiring, table), fused)
        joined = _joined(circuit, table)
        return standard.ratios(joined, table, False, reduction.logarithmic, fused)
    with _without_autocast(table), fixed_parameters():
        (circuit, labels), excess = unsmoothed(circuit, semiring, _labels(semiring, table)), None
        if semiring.reduction:
            elements = evaluate(circuit, semiring, labels, fused=fused)
        else:
            elements, excess = _elements(circuit, semiring, labels, fused)
        return _cast(_read(semiring, elements, excess, log=False), table)


def log_scores(circuit: Circuits, semiring: Any, table: Tensor, fused: bool = True) -> Tensor:
    """The score [batch, roots] of each root, which is its log-probability if `is_normalised`.

    That holds only for circuits: nothing normalises a sum over proofs.
    """
    semiring, table = adapt(semiring), _floating(table)
    if _has_simulations(circuit):
        return _each(circuit, semiring, table, fused, log=True)
    if _has_keys(circuit):
        return _keyed(circuit, semiring, table, fused, log_scores)
    if _are_graphs(circuit):
        with _without_autocast(table), fixed_parameters():
            return _cast(_proof_scores(circuit, semiring, table, fused), table)
    reduction = semiring.reduction
    if reduction and is_normalised(semiring):
        joined = _joined(circuit, table, semiring.dim)
        if table.dim() == 2 and reduction.power is None:
            return standard.ratios(joined, table, False, True, fused)
        return _cast(powers.log_prob(joined, reduction, table, fused), table)
    with _without_autocast(table), fixed_parameters():
        circuit, labels = unsmoothed(circuit, semiring, _labels(semiring, table))
        if reduction and reduction.standard is Standard.MAX_PRODUCT:
            joined = _joined(circuit, labels, 1, smoothed=True)
            return _cast(standard.best_ratios(joined, labels.squeeze(-1), True, fused), table)
        elements, excess = _elements(circuit, semiring, labels, fused)
        return _cast(_read(semiring, elements, excess, log=True), table)


def _has_simulations(circuit: Any) -> bool:
    return Simulation in map(type, circuit if isinstance(circuit, list | tuple) else [circuit])


def _each(circuit: Any, semiring: Semiring, table: Tensor, fused: bool, log: bool) -> Tensor:
    """Circuits and simulations in turn, since they cannot be joined."""
    parts = [circuit] if isinstance(circuit, Simulation) else circuit
    results = [
        simulated.estimate(part, semiring, own, log)
        if isinstance(part, Simulation)
        else (log_scores if log else values)(part, semiring, own, fused)
        for part, own in zip(parts, table.split([part.label_count for part in parts], 1))
    ]
    return torch.cat(results, 1)


def _proof_scores(graphs: Circuits, semiring: Semiring, table: Tensor, fused: bool) -> Tensor:
    reduction = semiring.reduction
    if reduction and reduction.logarithmic and table.dim() == 2:
        labels = table.unsqueeze(-1)
    else:
        labels = _labels(semiring, table)
        if not (reduction and is_positive(semiring)):
            return _read(semiring, *_elements(graphs, semiring, labels, fused), log=True)
    return routes.scores(_joined_graph(graphs, semiring, labels), reduction, labels, fused)


def _has_keys(circuit: Any) -> bool:
    parts = circuit if isinstance(circuit, list | tuple) else [circuit]
    return _are_graphs(circuit) and any(part.keys is not None for part in parts)


def _keyed(graphs: Circuits, semiring: Semiring, table: Tensor, fused: bool, plain: Any) -> Tensor:
    """The scores from a decoder that sees a key with each root. `plain` reads any other root."""
    with _without_autocast(table), fixed_parameters():
        labels = _for_networks(_labels(semiring, table), semiring)
        graph = copy(_joined_graph(graphs, semiring, labels))
        nodes, graph.keys = torch.as_tensor(graph.keys, device=labels.device), None
        keys = labels.index_select(1, (nodes - FIRST_LABEL).clamp(min=0))
        if score := getattr(semiring, "score", None):
            elements = _plain(_elements(graph, semiring, labels, fused))
            scores = score(elements.flatten(0, 1), keys.flatten(0, 1)).view(keys.shape[:2])
        else:
            scores = tempered(log_scores(graph, semiring, labels, fused), semiring.log_prob(keys))
    if not nodes.all():
        scores = torch.where(nodes == ZERO, plain(graph, semiring, labels, fused), scores)
    return _cast(scores, table)


def _are_graphs(circuit: Circuits) -> bool:
    return (
        type(circuit[0] if isinstance(circuit, list | tuple) and circuit else circuit) is ProofGraph
    )


def _joined_graph(graphs: Any, semiring: Semiring, labels: Tensor) -> ProofGraph:
    parts = [graphs] if isinstance(graphs, ProofGraph) else graphs
    joined = parts[0] if len(parts) == 1 else packing.side_by_side(parts)
    _check_shape(labels, joined.label_count, semiring.dim)
    return joined


def _read(semiring: Semiring, elements: Tensor, excess: Tensor | None, log: bool) -> Tensor:
    if excess is not None:
        return semiring.read(elements, excess, log)
    return semiring.log_prob(elements) if log else semiring.decode(elements)


def _plain(scaled: Scaled) -> Tensor:
    elements, excess = scaled
    return elements if excess is None else rescale(elements, excess)


def _elements(circuit: Any, semiring: Semiring, labels: Tensor, fused: bool) -> Scaled:
    if _are_graphs(circuit):
        graph = _joined_graph(circuit, semiring, labels)
        return routes.elements(graph, semiring, _for_networks(labels, semiring), fused)
    parts = [circuit] if isinstance(circuit, Circuit) else circuit
    if not semiring.commutes and any(part.assumes is not Assumes.NOTHING for part in parts):
        require_commutativity(innermost(semiring))
    smoothed = _joined(circuit, labels, semiring.dim, smoothed=True)
    return _as_written(smoothed, semiring, labels, fused)


def _as_written(circuit: Circuit, semiring: Semiring, labels: Tensor, fused: bool) -> Scaled:
    if reduction := semiring.reduction:
        if reduction.power is not None:
            return powers.values(circuit, reduction, labels, fused), None
        if not semiring.divides and circuit.has_evidence:
            circuit = circuit.derived(_without_evidence)
        try:
            lanes = standard.values(circuit, reduction, labels.mT.flatten(0, 1), fused)
        except ZeroEvidence as error:
            raise ZeroEvidence(error.example and error.example // semiring.dim) from None
        return lanes.unflatten(0, labels.shape[::2]).mT, None
    labels = _for_networks(labels, semiring)
    if factors_of(semiring):
        whole, part = partial(layered.run, circuit), partial(_as_written, circuit, fused=fused)
        return layered.by_factor(semiring, labels, whole, part), None
    if not isinstance(inner := getattr(semiring, "inner", None), Semiring):
        outputs = (traced.run if fused else layered.run)(circuit, semiring, labels)
        return layered.kept_in_range(circuit, semiring, labels, outputs)
    entered = semiring.enter(labels)
    elements, excess = _as_written(circuit, inner, entered, fused)
    # A decoder of positive elements reads their logarithms, which may be far beyond them.
    is_lost = is_positive(semiring) and inner.reduction and not layered.in_range(circuit, elements)
    if is_lost and not (entered < 0).any():
        logs = _logs(circuit, inner, entered, fused)
        excess = (logs - logs.clamp(-reach(logs), reach(logs))).detach().nan_to_num(0, 0, 0)
        elements = (logs - excess).masked_fill(logs == torch.inf, 0).exp()
        elements = elements.masked_fill(logs == torch.inf, torch.inf)
    return semiring.leave(elements.to(entered.dtype)), excess


def _logs(circuit: Circuit, semiring: Any, labels: Tensor, fused: bool) -> Tensor:
    """The logarithms of the roots' elements, in a semiring that reduces to products."""
    if not semiring.divides:
        circuit = circuit.derived(_without_evidence)
    if semiring.reduction.standard is Standard.MAX_PRODUCT:
        return standard.best_ratios(circuit, labels.squeeze(-1), True, fused).unsqueeze(-1)
    return powers.logs(circuit, semiring.reduction, labels, fused)


def _without_evidence(circuit: Circuit) -> Circuit:
    return circuit.with_roots(circuit.roots)


def _joined(circuit: Any, table: Tensor, dim: int = 1, smoothed: bool = False) -> Circuit:
    """The circuits as one, once `table` is seen to fit it."""
    parts = [circuit] if isinstance(circuit, Circuit) else circuit
    parts = list(map(smooth, parts)) if smoothed else parts
    joined = parts[0] if len(parts) == 1 else side_by_side(parts)
    _check_shape(table, joined.label_count, *[dim] * (table.dim() != 2 or smoothed))
    return joined


def _labels(semiring: Semiring, table: Tensor) -> Tensor:
    if table.dim() != 2:
        return table
    if not encodes_alike(semiring):
        raise SemiringError(f"{name_of(semiring)} needs labels; it cannot encode outcomes")
    return semiring.encode(_for_networks(table, semiring))


def _check_shape(labels: Tensor, *sizes: int) -> None:
    if labels.shape[1:] != sizes:
        wanted = ", ".join(map(str, sizes))
        raise SemiringError(f"the labels have shape {list(labels.shape)}, not [batch, {wanted}]")


def _floating(labels: Tensor) -> Tensor:
    """Half precision would lose a long product, so it is raised to single."""
    return labels if labels.dtype in _FLOATS else labels.float()


def _for_networks(tensor: Tensor, semiring: Semiring) -> Tensor:
    dtype = required_dtype(semiring)
    return tensor if dtype is None else tensor.to(dtype)


def _cast(result: Tensor, like: Tensor) -> Tensor:
    same = result.dtype == like.dtype or not result.is_floating_point()
    return result if same else result.to(like.dtype)


def _without_autocast(tensor: Tensor) -> AbstractContextManager[Any]:
    device = tensor.device.type
    if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
        return torch.autocast(device, enabled=False)
    return nullcontext()
