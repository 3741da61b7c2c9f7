"""The evaluator for any semiring, type and device: one ⊗ and one ⊕ call per layer."""

import torch
from torch import Tensor

from nsprolog.circuit import Circuit
from nsprolog.errors import SemiringError
from nsprolog.evaluate.plan import Layer, Route, make_plan
from nsprolog.evaluate.scalar import ZeroEvidence
from nsprolog.semirings.base import Semiring

_OBSERVED = 4096


def run(circuit: Circuit, semiring: Semiring, labels: Tensor) -> Tensor:
    """The gates as written, from labels [batch, labels, dim] to [batch, outputs, dim].

    The outputs are the roots, and then their evidence if the circuit has any.
    """
    if not circuit.roots or not len(labels):
        return labels[:, :0].sum(1, keepdim=True).expand(-1, _output_count(circuit), -1)
    plan = circuit.derived(make_plan, labels.device)
    observed = [] if semiring.soft_laws and semiring.training else None
    constants = torch.stack(semiring.constants(labels)).unsqueeze(1)
    values = labels.transpose(0, 1)
    if observed is not None:
        observed.append(values.detach())
    values = torch.cat([constants.expand(-1, len(labels), -1), values])
    inboxes: list[list[Tensor]] = [[] for _ in range(len(plan.routes) + 1)]
    _send(values, plan.routes[0], inboxes)
    for level, layer in enumerate(plan.layers, 1):
        values = _compute(layer, semiring, _collect(inboxes[level]))
        _send(values, plan.routes[level], inboxes)
        if observed is not None:
            observed.append(values.detach())
    if observed is not None:
        seen = torch.cat(observed).flatten(0, 1)
        semiring.observed = seen[torch.randint(len(seen), [_OBSERVED])] if len(seen) else None
    return _collect(inboxes[-1]).index_select(0, plan.outputs).transpose(0, 1)


def conditioned(circuit: Circuit, semiring: Semiring, outputs: Tensor) -> Tensor:
    """The roots among `outputs`, divided by their evidence where the semiring divides."""
    count = len(circuit.roots)
    if outputs.shape[1] == count:
        return outputs
    roots, given = outputs[:, :count], outputs[:, count:]
    if not semiring.divides:
        return roots
    refuse_zero_evidence((given == semiring.constants(given)[0]).all(-1))
    return semiring.divide(roots, given)


def refuse_zero_evidence(zero: Tensor) -> None:
    """Raise `ZeroEvidence` if any of `zero` [batch, ...] is true."""
    if zero.any():
        raise ZeroEvidence(int(zero.nonzero()[0, 0]))


def _output_count(circuit: Circuit) -> int:
    return len(circuit.roots) * (1 + circuit.has_evidence)


def _compute(layer: Layer, semiring: Semiring, inputs: Tensor) -> Tensor:
    lone, terms = None, []
    if layer.left.shape[0]:
        left, right = inputs.index_select(0, layer.left), inputs.index_select(0, layer.right)
        products = _checked(semiring.mul(left, right), left.shape, "mul")
        if not layer.sums:
            return products
        if layer.lone:
            lone, products = products.split_with_sizes([layer.lone, left.shape[0] - layer.lone])
        terms.append(products)
    if layer.plain.shape[0]:
        terms.append(inputs.index_select(0, layer.plain))
    sums = semiring.sum(_collect(terms), layer.index, layer.sums)
    _checked(sums, (layer.sums, *inputs.shape[1:]), "add")
    return sums if lone is None else torch.cat([lone, sums])


def _checked(result: Tensor, shape: tuple[int, ...], operation: str) -> Tensor:
    if getattr(result, "shape", None) != shape:
        got = list(result.shape) if isinstance(result, Tensor) else type(result).__name__
        raise SemiringError(f"the semiring's {operation} returned {got}, not shape {list(shape)}")
    return result


def _send(values: Tensor, route: Route, inboxes: list[list[Tensor]]) -> None:
    if route.rows is not None:
        values = values.index_select(0, route.rows)
    pieces = values.split_with_sizes(route.sizes) if len(route.sizes) > 1 else [values]
    for target, piece in zip(route.targets, pieces):
        inboxes[target].append(piece)


def _collect(pieces: list[Tensor]) -> Tensor:
    """The pieces as one tensor. The list is emptied, so that they can be freed."""
    whole = pieces[0] if len(pieces) == 1 else torch.cat(pieces)
    pieces.clear()
    return whole
