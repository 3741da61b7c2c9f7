"""The evaluator for any semiring, type and device: one ⊗ and one ⊕ call per level."""

from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from typing import TypeAlias

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from nsprolog.circuit import ZERO, Circuit
from nsprolog.errors import SemiringError
from nsprolog.evaluate.scalar import ZeroEvidence
from nsprolog.evaluate.schedule import Level, Stage, make_schedule
from nsprolog.semirings.base import Semiring, constants, innermost
from nsprolog.semirings.numerics import is_moderate, rescale
from nsprolog.semirings.observation import observed_by, observer
from nsprolog.semirings.product import factors_of

# Elements, and if they had no room for some factors then the logarithms of those.
Scaled: TypeAlias = tuple[Tensor, Tensor | None]

# Numbers that a stage may hold: copying them costs about as much as a few more operations would.
_STAGE_NUMBERS = 2**16
# Autograd keeps many tensors for each element. Beyond this, only the values of gates are kept.
_MOST_NUMBERS_KEPT = 2**24


def run(circuit: Circuit, semiring: Semiring, labels: Tensor) -> Tensor:
    """The gates as written, from labels [batch, labels, dim] to `Circuit.outputs` in that form."""
    batch, _, dim = labels.shape
    if not circuit.roots or not batch:
        return labels[:, :0].sum(1, keepdim=True).expand(-1, len(circuit.outputs), -1)
    # In steps of 16, so that batches of all sizes need only a few schedules.
    stage_size = _STAGE_NUMBERS >> ((batch * dim).bit_length() + 1) // 4 * 4
    schedule = circuit.derived(make_schedule, stage_size, labels.device)
    if schedule.uses_constants:
        neutral = torch.stack(constants(semiring, labels)).unsqueeze(1).expand(-1, batch, -1)
    else:  # learned ones would run their networks for nothing
        neutral = labels.new_zeros(2, batch, dim)
    inboxes: list[list[Tensor]] = [[] for _ in range(len(schedule.stages) + 1)]
    inboxes[0] = [neutral, labels.transpose(0, 1)]
    seen = observer.get() if semiring.soft_laws else None
    met = inboxes[0][1:]
    if semiring.reduction and batch * dim == 1:  # torch indexes a single axis much faster
        inboxes[0] = [torch.cat(inboxes[0]).view(-1)]
    is_huge = circuit.element_count * batch * dim > _MOST_NUMBERS_KEPT
    compute = _computed_again if is_huge and torch.is_grad_enabled() else _compute
    for stage, inbox in zip(schedule.stages, inboxes):
        values = collect(inbox)
        for level in stage.levels:
            made = compute(level, semiring, values)
            if seen is not None:
                met += made
            values = collect([values, *made] if len(stage.levels) > 1 else made)
        _send(values, stage, inboxes)
    if seen is not None:
        seen.record(met)
    return (
        collect(inboxes[-1]).index_select(0, schedule.outputs).view(-1, batch, dim).transpose(0, 1)
    )


def conditioned(circuit: Circuit, semiring: Semiring, outputs: Tensor) -> Tensor:
    """The roots among `outputs`, divided by their evidence where the semiring divides."""
    count = len(circuit.roots)
    if outputs.shape[1] == count:
        return outputs
    roots, given = outputs[:, :count], outputs[:, count:]
    if not semiring.divides:
        return roots
    refuse_zero_evidence(semiring.is_singular(given))
    return semiring.divide(roots, given)


def in_range(circuit: Circuit, sizes: Tensor) -> bool:
    """Whether no output, with these sizes [batch, outputs, ...], has underflowed or overflowed."""
    moderate = is_moderate(sizes)
    if ZERO in circuit.roots:
        moderate[:, [i for i, root in enumerate(circuit.roots) if root == ZERO]] = True
    return bool(moderate.all())


def kept_in_range(circuit: Circuit, semiring: Semiring, labels: Tensor, outputs: Tensor) -> Scaled:
    """The conditioned roots, from the semiring's `wide` form if `outputs` have run out of range."""
    if (wide := semiring.wide) is None:
        return conditioned(circuit, semiring, outputs), None
    if in_range(circuit, outputs.detach().abs().sum(-1)):
        with suppress(ZeroEvidence):  # the evidence may only be too lopsided for this form
            return conditioned(circuit, semiring, outputs), None
    form = wide(semiring)
    outputs = run(circuit, form, form.run_on(labels))
    roots = outputs[:, : len(circuit.roots)]
    return form.narrowed(conditioned(circuit, form, outputs) if semiring.divides else roots)


def by_factor(
    product: Semiring, labels: Tensor, whole: Callable[..., Tensor], part: Callable[..., Scaled]
) -> Tensor:
    """A direct product's elements, with each factor in the evaluator that `part` picks for it."""
    if product.soft_laws and observer.get() is not None:
        with torch.no_grad():  # its laws are trained on whole elements
            whole(product, labels)
    factors = factors_of(product)
    parts = labels.split([factor.dim for factor in factors], -1)
    with observed_by(None):
        results = [part(innermost(factor), x) for factor, x in zip(factors, parts)]
    plain = [x if excess is None else rescale(x, excess) for x, excess in results]
    return torch.cat([x.to(labels.dtype) for x in plain], -1)


def refuse_zero_evidence(zero: Tensor) -> None:
    """Raise `ZeroEvidence` if any of `zero` [batch, ...] is true."""
    if zero.any():
        raise ZeroEvidence(int(zero.nonzero()[0, 0]))


def _compute(level: Level, semiring: Semiring, values: Tensor) -> list[Tensor]:
    """A level's lone products and its sums, where it has them."""
    made: list[Tensor] = []
    terms = [values.index_select(0, level.plain)] if len(level.plain) else []
    if count := len(level.factors) // 2:
        shape = count, *values.shape[1:]
        products = checked(semiring.products(values, level.factors), shape, "mul")
        if level.lone == count:
            made = [products]
        elif level.lone:
            *made, summed = products.split_with_sizes([level.lone, count - level.lone])
            terms.insert(0, summed)
        else:
            terms.insert(0, products)
    if level.sums:
        sums = semiring.sum(collect(terms), level.segments, level.sums)
        made.append(checked(sums, (level.sums, *values.shape[1:]), "add"))
    return made


def _computed_again(level: Level, semiring: Semiring, values: Tensor) -> list[Tensor]:
    """`_compute`, which the backward pass runs once more. Neither run sees what others reuse."""

    def afresh(values: Tensor) -> list[Tensor]:
        return Context().run(_compute, level, semiring, values)

    return checkpoint(afresh, values, use_reentrant=False)


def checked(result: Tensor, shape: tuple[int, ...], operation: str) -> Tensor:
    """The result of an operation, once it is seen to have the shape."""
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


def collect(pieces: list[Tensor]) -> Tensor:
    """The pieces as one tensor. The list is emptied, so that they can be freed."""
    whole = pieces[0] if len(pieces) == 1 else torch.cat(pieces)
    pieces.clear()
    return whole
