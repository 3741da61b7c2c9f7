"""The fused kernel as a differentiable torch function on the CPU.

On a small circuit each torch operation costs as much as the kernel, so this is one autograd node
with nothing around it.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nsprolog.circuit import Assumes, Circuit, scope, smooth
from nsprolog.evaluate.kernels.modes import (
    FROM_LOGS,
    MAX_TIMES,
    MIN_PLUS,
    NORMALISE,
    POWER,
    TO_LOGS,
    WIDE,
)
from nsprolog.evaluate.scalar import ZeroEvidence
from nsprolog.semirings.base import Reduction, Standard
from nsprolog.tracing.twins import Twin, differentiable_gradients, needs_twin

Floats: TypeAlias = NDArray[np.float64]

_MODES = {Standard.SUM_PRODUCT: 0, Standard.MAX_PRODUCT: MAX_TIMES, Standard.MIN_PLUS: MIN_PLUS}
_TILE = 16
_FEWEST_FOR_A_TILE = 4
# Elements times columns that repay starting a thread.
_WORK_PER_THREAD = 1_000_000
# Smoothing adds about half to the elements, and scaling a label costs as much as five of them.
_ELEMENTS_PER_SCALING = 10
_NO_SEEDS = np.empty((0, 0))
_LIMITS = {np.dtype(kind): float(np.finfo(kind).max) for kind in (np.float32, np.float64)}


class _Unsuited(Exception):
    """Labels that the kernel cannot take in the mode that was asked for."""


class _Prepared(NamedTuple):
    arrays: tuple[NDArray[np.uint32], ...]
    labels: int
    roots: int
    nodes: int
    elements: int
    has_evidence: bool


def fuse(
    circuit: Circuit, mode: int, parts: tuple[Tensor, ...], twin: Twin, p: Tensor | None = None
) -> Tensor | None:
    """The roots' values over those of their evidence, with the gates as written.

    parts: the labels [batch, labels] or [batch, labels, dim]; or two such tensors, whose labels
        alternate.
    p: for `POWER`, [dim] or [batch, dim]. Labels without a `dim` serve every dimension.

    Returns [batch, roots], with an axis for `dim` if the labels have one or p has several. Returns
    `None` off the CPU, under ``torch.func``, if a label has no finite logarithm under `POWER`, or
    if `MAX_TIMES` might underflow.
    """
    return _apply(circuit.derived(_prepare), mode, parts, twin, p)


def fuse_reduced(
    circuit: Circuit, reduction: Reduction, parts: tuple[Tensor, ...], twin: Twin
) -> Tensor | None:
    """`fuse` for a semiring's elements and ``smooth(circuit)``, which it may do without."""
    p = None if reduction.power is None else reduction.power(parts[0].shape[0])
    mode = _MODES[reduction.standard] | (FROM_LOGS | TO_LOGS) * reduction.logarithmic
    mode |= POWER * (p is not None)
    if mode & (POWER | FROM_LOGS) and circuit.derived(_rescales):
        result = _apply(circuit.derived(_prepare, True), mode | NORMALISE, parts, twin, p)
        if result is not None:
            return result
    return fuse(smooth(circuit), mode, parts, twin, p)


def _rescales(circuit: Circuit) -> bool:
    """Whether to scale each choice's labels to sum to one, and the root by the totals in scope."""
    one_scope = len(circuit.roots) == 1 and not circuit.has_evidence
    is_large = circuit.element_count > _ELEMENTS_PER_SCALING * circuit.label_count
    return one_scope and is_large and circuit.assumes is Assumes.UNIT_TOTALS


def _apply(
    circuit: _Prepared, mode: int, parts: tuple[Tensor, ...], twin: Twin, p: Tensor | None
) -> Tensor | None:
    if not parts[0].is_cpu or torch._C._are_functorch_transforms_active():
        return None
    try:
        return _Fused.apply((circuit, mode, torch.is_grad_enabled(), twin), p, *parts)
    except _Unsuited:
        return None


def _prepare(circuit: Circuit, rescaled: bool = False) -> _Prepared:
    fields = circuit.choice_offsets, circuit.gate_offsets, circuit.left, circuit.right
    arrays = [np.frombuffer(field, np.uint32) for field in (*fields, circuit.roots, circuit.given)]
    in_scope = np.zeros(circuit.choice_count * rescaled, np.uint32)
    if rescaled:
        in_scope[scope(circuit, 0)] = 1
    sizes = circuit.label_count, len(circuit.roots), circuit.node_count, circuit.element_count
    return _Prepared((*arrays, in_scope), *sizes, circuit.has_evidence)


@cache
def _kernel() -> Any:
    from nsprolog.evaluate.kernels.kernel import run  # numba is slow to import

    return run


def _run(circuit: _Prepared, mode: int, width: int, table: Floats, seeds: Floats) -> bool:
    """Run the kernel on all columns, on as many threads as torch would use."""

    columns = table.shape[1]
    threads = min(columns * circuit.elements // _WORK_PER_THREAD, columns // width)
    threads = 1 if threads < 2 else min(threads, torch.get_num_threads())
    # Threads take short runs of tiles as they come, so one that the system holds up delays little.
    step = columns if threads == 1 else width * max(1, columns // (8 * threads * width))
    starts = iter(range(0, columns, step or 1))

    def run() -> bool:
        work = np.zeros(((3 if mode & WIDE else 2) * circuit.nodes + 8, width))
        for start in starts:
            span = start, min(start + step, columns)
            if not _kernel()(circuit.arrays, mode, (0,) * width, *span, table, work, seeds):
                return False
        return True

    if threads == 1:
        return run()
    # The pool lives for one call, so a fork never inherits it.
    with ThreadPoolExecutor(threads - 1) as pool:
        others = [pool.submit(run) for _ in range(threads - 1)]
        return all([run(), *(other.result() for other in others)])


@lru_cache(maxsize=8)
def _unit_seeds(columns: int) -> Floats:
    return np.ones((1, columns))


def _numbers(tensor: Tensor) -> Any:
    return tensor.numpy(force=True)


class _Fused(torch.autograd.Function):
    """The kernel's columns are the pairs of an example and a dimension."""

    @staticmethod
    @np.errstate(all="ignore")
    def forward(
        ctx: Any, job: tuple[_Prepared, int, bool, Twin], p: Tensor | None, *parts: Tensor
    ) -> Any:
        circuit, mode, grad, twin = job
        ctx.twin = twin, p, *parts
        labels, shape = circuit.labels, parts[0].shape
        batch, has_dim = shape[0], len(shape) == 3
        dim = p.shape[-1] if p is not None else shape[2] if has_dim else 1
        columns = batch * dim
        width = _TILE if columns >= _FEWEST_FOR_A_TILE else 1
        table = np.empty((2 * labels + circuit.roots + 3, -(-columns // width) * width))
        grid = table[:, :columns].reshape(len(table), batch, dim)
        for at, part in enumerate(parts):
            numbers = _numbers(part)
            target = grid[at : labels : len(parts)]
            target[...] = numbers.transpose(1, 0, 2) if has_dim else numbers.T[..., None]
        grid[labels] = 1 if p is None else _numbers(p)
        if columns % width:
            table[: labels + 1, columns:] = table[: labels + 1, :1]

        # With one root the gradient is known up to a factor, and is cheapest to get right away.
        eager = circuit.roots == 1 and grad and any(ctx.needs_input_grad)
        seeds = _unit_seeds(table.shape[1]) if eager else _NO_SEEDS
        if not _run(circuit, mode, width, table, seeds):
            mode |= WIDE
            if mode & MAX_TIMES or not _run(circuit, mode, width, table, seeds):
                raise _Unsuited
        if circuit.has_evidence and not grid[-1].all():
            raise ZeroEvidence(int(grid[-1].all(1).argmin()))

        ctx.saved = circuit, mode, width, table, grid, eager, has_dim, numbers.dtype
        values = grid[2 * labels + 2 : -1].transpose(1, 0, 2)
        return _tensor(values if has_dim or dim > 1 else values[..., 0], numbers.dtype)

    @staticmethod
    @np.errstate(all="ignore")
    def backward(ctx: Any, gradient: Tensor) -> Any:
        if needs_twin(gradient):
            return None, *differentiable_gradients(gradient, *ctx.twin)
        circuit, mode, width, table, grid, eager, has_dim, dtype = ctx.saved
        labels, (_, batch, dim) = circuit.labels, grid.shape
        outer = _numbers(gradient).reshape(batch, circuit.roots, dim).transpose(1, 0, 2)
        gradients = grid[labels + 1 : 2 * labels + 2]
        if not eager:
            seeds = np.zeros((circuit.roots, table.shape[1]))
            seeds[:, : batch * dim] = outer.reshape(circuit.roots, batch * dim)
            _run(circuit, mode, width, table, seeds)
        if not mode & FROM_LOGS and mode & (TO_LOGS | WIDE):
            # The slope at a tiny weight can be too steep for the weight's type.
            gradients = np.minimum(np.maximum(gradients, -_LIMITS[dtype]), _LIMITS[dtype])
        if eager:
            gradients = gradients * outer
        by_label = gradients[:labels].transpose(1, 0, 2)
        if not has_dim:
            by_label = by_label.sum(2) if dim > 1 else by_label[..., 0]
        count = len(ctx.needs_input_grad) - 2
        by_p = _tensor(gradients[labels], dtype) if mode & POWER else None
        return None, by_p, *[_tensor(by_label[:, at::count], dtype) for at in range(count)]


def _tensor(numbers: Floats, dtype: Any) -> Tensor:
    return torch.from_numpy(numbers.astype(dtype, order="C"))
