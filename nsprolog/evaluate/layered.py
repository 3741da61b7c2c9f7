"""The evaluator for any semiring, type and device: one ⊗ and one ⊕ call per layer."""

import torch
from torch import Tensor

from nsprolog.circuit import Circuit
from nsprolog.errors import SemiringError
from nsprolog.evaluate.plan import Layer, Stage, make_plan
from nsprolog.evaluate.scalar import ZeroEvidence
from nsprolog.semirings.base import Semiring

_OBSERVED = 4096
# Numbers that a stage may hold: copying them costs about as much as a few more operations would.
_STAGE_NUMBERS = 2**16


def run(circuit: Circuit, semiring: Semiring, labels: Tensor) -> Tensor:
    """The gates as written, from labels [batch, labels, dim] to `Circuit.outputs` in that form."""
    batch, _, dim = labels.shape
    if not circuit.roots or not batch:
        return labels[:, :0].sum(1, keepdim=True).expand(-1, len(circuit.outputs), -1)
    # In steps of 16, so that batches of all sizes need only a few plans.
    stage_size = _STAGE_NUMBERS >> ((batch * dim).bit_length() + 1) // 4 * 4
    plan = circuit.derived(make_plan, stage_size, labels.device)
    if plan.uses_constants:
        constants = torch.stack(semiring.constants(labels)).unsqueeze(1).expand(-1, batch, -1)
    else:  # learned ones would run their networks for nothing
        constants = labels.new_zeros(2, batch, dim)
    inboxes: list[list[Tensor]] = [[] for _ in range(len(plan.stages) + 1)]
    inboxes[0] = [constants, labels.transpose(0, 1)]
    observed = inboxes[0][1:] if semiring.soft_laws and semiring.training else None
    if semiring.fusable and batch * dim == 1:  # torch indexes a single axis much faster
        inboxes[0] = [torch.cat(inboxes[0]).view(-1)]
    for stage, inbox in zip(plan.stages, inboxes):
        values = _collect(inbox)
        for layer in stage.layers:
            made = _compute(layer, semiring, values)
            if observed is not None:
                observed += made
            values = _collect([values, *made] if len(stage.layers) > 1 else made)
        _send(values, stage, inboxes)
    if observed is not None:
        with torch.no_grad():
            seen = torch.cat(observed).flatten(0, 1)
            semiring.observed = seen[torch.randint(len(seen), [_OBSERVED])] if len(seen) else None
    return _collect(inboxes[-1]).index_select(0, plan.outputs).view(-1, batch, dim).transpose(0, 1)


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


def _compute(layer: Layer, semiring: Semiring, values: Tensor) -> list[Tensor]:
    """A layer's lone products and its sums, where it has them."""
    made: list[Tensor] = []
    terms = [values.index_select(0, layer.rows)]
    if layer.products:
        sizes = [layer.products] * 2 + [layer.plain] * (layer.plain > 0)
        left, right, *terms = terms[0].split_with_sizes(sizes)
        products = _checked(semiring.mul(left, right), left.shape, "mul")
        if layer.lone == layer.products:
            made = [products]
        elif layer.lone:
            *made, summed = products.split_with_sizes([layer.lone, layer.products - layer.lone])
            terms.insert(0, summed)
        else:
            terms.insert(0, products)
    if layer.sums:
        sums = semiring.sum(_collect(terms), layer.segments, layer.sums)
        made.append(_checked(sums, (layer.sums, *values.shape[1:]), "add"))
    return made


def _checked(result: Tensor, shape: tuple[int, ...], operation: str) -> Tensor:
    if getattr(result, "shape", None) != shape:
        got = list(result.shape) if isinstance(result, Tensor) else type(result).__name__
        raise SemiringError(f"the semiring's {operation} returned {got}, not shape {list(shape)}")
    return result


def _send(values: Tensor, stage: Stage, inboxes: list[list[Tensor]]) -> None:
    if stage.rows is not None:
        values = values.index_select(0, stage.rows)
    pieces = values.split_with_sizes(stage.sizes) if len(stage.sizes) > 1 else [values]
    for target, piece in zip(stage.targets, pieces):
        inboxes[target].append(piece)


def _collect(pieces: list[Tensor]) -> Tensor:
    """The pieces as one tensor. The list is emptied, so that they can be freed."""
    whole = pieces[0] if len(pieces) == 1 else torch.cat(pieces)
    pieces.clear()
    return whole
