"""The evaluator of proof graphs for any semiring, type and device: one ⊕ call per stratum."""

from functools import partial

import torch
from torch import Tensor

from nsprolog.evaluate.layered import checked, collect
from nsprolog.evaluate.proofs.schedule import Delivery, Products, Step, make_schedule
from nsprolog.proofs.graph import ProofGraph, Stratum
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
    for stratum, step, delivery, inbox in zip(graph.strata, schedule.steps, deliveries, inboxes):
        if delivery.readers:
            rows = collect(inbox)
            if stratum.cycle:
                values = _fixpoint(stratum, step, semiring, rows)
            else:
                values = _nodes(step, semiring, rows)
            _send(values, delivery, inboxes)
            if seen is not None:
                met.append(values)
    if seen is not None:
        seen.record(met)
    return collect(inboxes[-1]).index_select(0, schedule.roots).transpose(0, 1)


def _fixpoint(stratum: Stratum, step: Step, semiring: Semiring, inputs: Tensor) -> Tensor:
    from nsprolog.evaluate.proofs.fixpoints import Equations, least_fixpoint  # scipy is slow

    with torch.inference_mode(False):
        reads = torch.cat([products.rows.flatten() for products in step.products])
        places = torch.arange(len(reads), device=reads.device)
        places_by_block = places.split([products.rows.numel() for products in step.products])
        apart = [p._replace(rows=x.view_as(p.rows)) for p, x in zip(step.products, places_by_block)]
    by_block = step.heads.split([products.rows.shape[1] for products in apart])
    heads = torch.cat([own.repeat(len(p.rows)) for p, own in zip(apart, by_block)])
    one_round = partial(_nodes, step._replace(products=apart), semiring)
    zero = constants(semiring, inputs)[0].detach().expand(len(stratum.nodes), *inputs.shape[1:])
    if (values := least_fixpoint(Equations(one_round, inputs, reads, heads), zero)) is None:
        raise stratum.divergence()
    return values


def _nodes(step: Step, semiring: Semiring, rows: Tensor) -> Tensor:
    terms = collect([_products(products, semiring, rows) for products in step.products])
    if step.sums:
        summed = terms if step.summed is None else terms.index_select(0, step.summed)
        sums = semiring.sum(summed, step.segments, step.sums)
        checked(sums, (step.sums, *rows.shape[1:]), "add")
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
        checked(result, factor.shape, "mul")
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
