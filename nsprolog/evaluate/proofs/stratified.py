"""The evaluator of proof graphs for any semiring, type and device: one ⊕ call per stratum."""

import torch
from torch import Tensor

from nsprolog.evaluate.layered import _checked, _collect
from nsprolog.evaluate.proofs.schedule import Delivery, Products, Step, make_schedule
from nsprolog.proofs.graph import ProofGraph
from nsprolog.semirings.base import Semiring, constants
from nsprolog.semirings.numerics import safe_log
from nsprolog.semirings.observation import observer


def run(graph: ProofGraph, semiring: Semiring, labels: Tensor) -> Tensor:
    """The elements [batch, roots, dim] of the roots, from the labels [batch, labels, dim]."""
    if not len(graph.roots) or not len(labels):
        return labels[:, :0].sum(1, keepdim=True).expand(-1, len(graph.roots), -1)
    schedule = graph.derived(make_schedule, labels.device)
    inboxes: list[list[Tensor]] = [[] for _ in range(len(graph.strata) + 1)]
    for_constants, for_labels, *deliveries = schedule.deliveries
    if for_constants.readers:  # learned ones would run their networks for nothing
        neutral = torch.stack(constants(semiring, labels)).unsqueeze(1)
        _send(neutral.expand(-1, len(labels), -1), for_constants, inboxes)
    met = [labels.transpose(0, 1)]
    _send(met[0], for_labels, inboxes)
    seen = observer.get() if semiring.soft_laws else None
    for step, delivery, inbox in zip(schedule.steps, deliveries, inboxes):
        if delivery.readers:
            values = _nodes(step, semiring, _collect(inbox))
            _send(values, delivery, inboxes)
            if seen is not None:
                met.append(values)
    if seen is not None:
        seen.record(met)
    return _collect(inboxes[-1]).index_select(0, schedule.roots).transpose(0, 1)


def _nodes(step: Step, semiring: Semiring, rows: Tensor) -> Tensor:
    terms = _collect([_products(products, semiring, rows) for products in step.products])
    if step.sums:
        summed = terms if step.summed is None else terms.index_select(0, step.summed)
        sums = semiring.sum(summed, step.segments, step.sums)
        _checked(sums, (step.sums, *rows.shape[1:]), "add")
        if step.summed is None:
            return sums
        terms = torch.cat([terms, sums])
    return terms.index_select(0, step.order)


def _products(products: Products, semiring: Semiring, rows: Tensor) -> Tensor:
    product = rows.index_select(0, products.rows[0])
    if products.complement:
        is_log = semiring.reduction and semiring.reduction.logarithmic
        return safe_log(-product.expm1()) if is_log else 1 - product
    for at in range(1, len(products.rows)):
        factor = rows.index_select(0, products.rows[at])
        result = semiring.mul(product, factor)
        _checked(result, factor.shape, "mul")
        if (ones := products.ones) is not None:  # a learned one need not be neutral
            result = torch.where(ones[:at].all(0)[:, None, None], factor, result)
            result = torch.where(ones[at, :, None, None], product, result)
        product = result
    return product


def _send(values: Tensor, delivery: Delivery, inboxes: list[list[Tensor]]) -> None:
    rows = values.index_select(0, delivery.rows)
    pieces = [rows] if len(delivery.sizes) == 1 else rows.split_with_sizes(delivery.sizes)
    for reader, piece in zip(delivery.readers, pieces):
        inboxes[reader].append(piece)
