"""The fused kernels as differentiable torch functions on the CPU."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from nsprolog.circuit import Circuit
from nsprolog.evaluate import kernels
from nsprolog.evaluate.kernels import Floats, Nodes
from nsprolog.evaluate.scalar import ZeroEvidence
from nsprolog.semirings.numerics import LOG_ZERO

_TILE = 32
# Elements times examples that repay starting a thread.
_WORK_PER_THREAD = 500_000
_LOG_TWO = math.log(2)
_NO_SEEDS = np.empty((0, 0))


def _arrays(circuit: Circuit) -> tuple[Nodes, ...]:
    outputs = circuit.roots + circuit.given if circuit.has_evidence else circuit.roots
    fields = circuit.gate_offsets, circuit.left, circuit.right, outputs
    return tuple(np.frombuffer(field, np.uint32) for field in fields)


def _run(kernel: Any, circuit: Circuit, options: tuple[Any, ...], *rows: Floats) -> bool:
    """Run a kernel on arrays with one row per example, on as many threads as torch would use."""
    arrays, batch = circuit.derived(_arrays), len(rows[0])
    work = batch * len(arrays[1])
    threads = 1 if work < 2 * _WORK_PER_THREAD else torch.get_num_threads()
    threads = min(threads, work // _WORK_PER_THREAD, -(-batch // _TILE))
    if threads <= 1:
        return kernel(arrays, max(1, min(batch, _TILE)), *options, *rows)
    share = -(-batch // (threads * _TILE)) * _TILE

    def run(start: int) -> bool:
        return kernel(arrays, _TILE, *options, *(part[start : start + share] for part in rows))

    # The pool lives for one call, so a fork never inherits it.
    with ThreadPoolExecutor(threads - 1) as pool:
        others = pool.map(run, range(share, batch, share))
        return all([run(0), *others])


def _floats(tensor: Tensor) -> Floats:
    """A copy, so that the caller may change the tensor before the backward pass."""
    return np.array(tensor.numpy(force=True), np.float64, order="C")


def _split(numbers: Floats, logs: bool) -> tuple[Floats, Floats]:
    """Mantissas and exponents of two, for numbers or their logarithms."""
    if not logs:
        mantissas, exponents = np.frexp(numbers)
        return mantissas, exponents.astype(np.float64)
    exponents = np.where(numbers > LOG_ZERO, np.ceil(numbers / _LOG_TWO), 0.0)
    return np.exp(numbers - exponents * _LOG_TWO), exponents


def _scale(numbers: Floats, exponents: Floats | None) -> Floats:
    if exponents is None:
        return numbers
    return np.ldexp(numbers, exponents.clip(-1e4, 1e4).astype(np.int32))


class SumProduct(torch.autograd.Function):
    """Each root's sum of products over that of its evidence; see `sum_product.ratios`."""

    @staticmethod
    @np.errstate(all="ignore")
    def forward(
        ctx: Any,
        inputs: Tensor,
        circuit: Circuit,
        from_logs: bool,
        to_logs: bool,
        signs: Tensor | None,
    ) -> Any:
        numbers, count = _floats(inputs), len(circuit.roots)
        values = np.empty((len(numbers), len(circuit.derived(_arrays)[3])))
        label_exponents = exponents = None
        labels = np.exp(numbers) if from_logs else numbers
        if signs is not None:
            labels *= signs.numpy()
        vanished = from_logs and not labels.all() and (numbers[labels == 0] > LOG_ZERO).any()
        if vanished or not _run(kernels.sum_product, circuit, (), labels, _NO_SEEDS, values):
            labels, label_exponents = _split(numbers, from_logs)
            if signs is not None:
                labels *= signs.numpy()
            exponents = np.empty_like(values)
            _run(kernels.wide, circuit, (), labels, label_exponents, _NO_SEEDS, values, exponents)

        ratios, given = values, None
        if values.shape[1] > count:
            given = values[:, count:]
            if not given.all():
                raise ZeroEvidence(int(np.argmin(given.all(1))))
            ratios = values[:, :count] / given
            if exponents is not None:
                exponents = exponents[:, :count] - exponents[:, count:]
        if exponents is not None:  # that of a zero only scales its gradient, which must be finite
            exponents = np.where(ratios == 0, np.minimum(exponents, 256), exponents)
        if not to_logs:
            result = np.array(_scale(ratios, exponents))
        else:
            result = np.log(ratios if signs is None else np.abs(ratios))
            if exponents is not None:
                result += exponents * _LOG_TWO

        ctx.saved = circuit, from_logs, to_logs, labels, label_exponents, ratios, given, exponents
        ctx.dtype = inputs.numpy(force=True).dtype
        output = torch.from_numpy(result.astype(ctx.dtype, copy=False))
        if signs is None:
            return output
        output_signs = torch.from_numpy(np.where(ratios < 0, -1, 1).astype(ctx.dtype))
        ctx.mark_non_differentiable(output_signs)
        return output, output_signs

    @staticmethod
    @once_differentiable
    @np.errstate(all="ignore")
    def backward(ctx: Any, gradient: Tensor, *_: Tensor) -> Any:
        circuit, from_logs, to_logs, labels, label_exponents, ratios, given, exponents = ctx.saved
        seeds = _floats(gradient)
        if to_logs:
            seeds /= ratios if ratios.all() else np.where(ratios == 0, np.inf, ratios)
        else:
            seeds = _scale(seeds, exponents)
        if given is not None:
            seeds /= given
            seeds = np.concatenate([seeds, -seeds * ratios], 1)
        result = np.empty_like(labels)
        if label_exponents is None:
            _run(kernels.sum_product, circuit, (), labels, seeds, result)
        else:
            _run(kernels.wide, circuit, (), labels, label_exponents, seeds, result, _NO_SEEDS)
        if from_logs:
            result *= labels
        else:
            # The slope of a logarithm at a tiny weight can be too steep for the weight's type.
            result = _scale(result, None if label_exponents is None else -label_exponents)
            limit = np.finfo(ctx.dtype).max
            np.minimum(np.maximum(result, -limit, out=result), limit, out=result)
        return torch.from_numpy(result.astype(ctx.dtype, copy=False)), None, None, None, None


class Best(torch.autograd.Function):
    """The roots, and then their evidence if any, under max with × or with +."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, circuit: Circuit, multiply: bool) -> Tensor:
        labels = _floats(inputs)
        values = np.empty((len(labels), len(circuit.derived(_arrays)[3])))
        _run(kernels.best, circuit, (multiply,), labels, _NO_SEEDS, values)
        ctx.saved = circuit, multiply, labels
        return torch.from_numpy(values)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Any:
        circuit, multiply, labels = ctx.saved
        result = np.empty_like(labels)
        _run(kernels.best, circuit, (multiply,), labels, _floats(gradient), result)
        return torch.from_numpy(result), None, None
