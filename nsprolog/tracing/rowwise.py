"""A function of rows as one differentiable torch call."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from nsprolog.tracing.programs import LANES, Bound, Call, bind
from nsprolog.tracing.twins import differentiable_gradients, needs_twin

Function = TypeVar("Function", bound=Callable[..., Tensor])


def rowwise(function: Function) -> Function:
    """Marks ``function(module, *rows, **options)`` as one that may be traced.

    The rows are tensors [..., width] that differ only in width. The function must treat each row on
    its own, and never branch on a number. Options are hashable, and may steer it.

    >>> layer = torch.nn.Linear(2, 1).double()
    >>> bent = rowwise(lambda m, x: m(x).tanh())
    >>> x = torch.ones(3, 2, dtype=torch.float64)
    >>> torch.allclose(bent(layer, x), layer(x).tanh())
    True
    """

    @wraps(function)
    def call(module: Any, *rows: Tensor, **options: Any) -> Tensor:
        widths = tuple([part.shape[-1] for part in rows])
        own = Call(function, widths, tuple(options.items()))
        bound = bind(module, (own,), rows[0], rows[0].numel() // widths[0])
        if bound is None:
            return function(module, *rows, **options)
        joined = rows[0] if len(rows) == 1 else torch.cat(rows, -1)
        return _Rowwise.apply(bound, own, joined, *bound.learned)

    return cast(Function, call)


def _run(bound: Bound, tape: Any, rows: Tensor, seeds: Tensor | None) -> tuple[Any, Any]:
    inputs = np.ascontiguousarray(rows.numpy(force=True)).reshape(-1, rows.shape[-1])
    given = np.empty((0, 0))
    if seeds is not None:
        given = np.ascontiguousarray(seeds.numpy(force=True)).reshape(len(inputs), -1)
    results, (work, numbers) = np.empty((len(inputs), tape[0])), bound.start()
    bound.machine.run_rows(tape, LANES, work, numbers, inputs, given, results)
    return results, numbers


class _Rowwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, bound: Bound, call: Call, rows: Tensor, *learned: Tensor) -> Tensor:
        ctx.job = bound, call
        ctx.save_for_backward(rows, *learned)
        results, _ = _run(bound, bound.program.forward[0], rows, None)
        return torch.from_numpy(results.reshape((*rows.shape[:-1], *bound.traced.shapes[0])))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        (bound, call), (rows, *learned) = ctx.job, ctx.saved_tensors

        def twin(rows: Tensor, *learned: Tensor) -> Tensor:
            parts = rows.split(call.widths, -1)
            return call.function(bound.module(learned), *parts, **dict(call.options))

        if needs_twin(gradient):
            return None, None, *differentiable_gradients(gradient, twin, rows, *learned)
        results, numbers = _run(bound, bound.program.backward[0], rows, gradient)
        return None, None, torch.from_numpy(results.reshape(rows.shape)), *bound.gradients(numbers)
