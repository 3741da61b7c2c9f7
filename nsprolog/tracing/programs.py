"""Tracing functions of a module, and running their program with the module's numbers."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.autograd import forward_ad

from nsprolog.limits import collection_paused
from nsprolog.tracing.expressions import Expressions, Untraceable
from nsprolog.tracing.outlines import Foreign, Outline, outline_of
from nsprolog.tracing.symbols import nodes_of, recording, symbol
from nsprolog.tracing.tapes import Program, assemble

Floats: TypeAlias = NDArray[np.float64]

TILE = 32
LANES = (0,) * TILE
# Without gradients, fewer rows than this hardly repay the import of numba and the trace.
_MANY_ROWS = 4096


class Call(NamedTuple):
    """``function(module, *rows, **dict(options))``, for rows [..., width] of these widths."""

    function: Callable[..., Tensor]
    widths: tuple[int, ...]
    options: tuple[tuple[str, Any], ...] = ()


class Traced(NamedTuple):
    """A program, and for each call the shape of one row of its result.

    spans: for each tensor, where its numbers are among the leaves, or `None` if it has no say.
    """

    program: Program
    shapes: list[tuple[int, ...]]
    spans: list[slice | None]
    outline: Outline


class Bound:
    """A traced program with the numbers that a module has now.

    learned: the module's tensors that are to get a gradient.
    """

    def __init__(self, traced: Traced, tensors: list[Any]) -> None:
        from nsprolog.tracing import machine  # numba is slow to import

        self.machine, self.traced, self.program = machine, traced, traced.program
        self._tensors = tensors
        self._places = [
            at
            for at, (tensor, span) in enumerate(zip(tensors, traced.spans))
            if span and getattr(tensor, "requires_grad", False)
        ]
        self.learned: list[Tensor] = [tensors[at] for at in self._places]
        self._numbers = self.program.numbers.copy()
        parts = [x.numpy(force=True) if isinstance(x, Tensor) else x for x in tensors]
        if parts:
            np.concatenate(parts, None, out=self._numbers[self.program.leaves])
        machine.run_uniform(self.program.prologue, self._numbers[:, None])

    def start(self) -> tuple[Floats, Floats]:
        """The registers and the uniform numbers for one pass."""
        work = aligned_empty(self.program.registers, TILE)
        sources, targets = self.program.spread.T
        work[targets] = self._numbers[sources, None]
        return work, self._numbers.copy()

    def gradients(self, numbers: Floats) -> list[Tensor]:
        """Those of `learned`, from the uniform numbers that a backward pass has left."""
        epilogue = self.program.epilogue
        self.machine.run_uniform(epilogue, numbers[:, None])
        slopes = numbers[epilogue[1 : 1 + epilogue[0]]]
        if all(tensor.dtype == torch.float32 for tensor in self.learned):  # spares a call for each
            with np.errstate(over="ignore"):
                slopes = slopes.astype(np.float32)
        return [
            torch.from_numpy(slopes[self.traced.spans[at]].reshape(tensor.shape))
            for at, tensor in zip(self._places, self.learned)
        ]

    def module(self, learned: Sequence[Tensor]) -> Any:
        """The module as it was, with other tensors in place of `learned`."""
        given = dict(zip(self._places, learned))
        return self.traced.outline.filled(given.get(*pair) for pair in enumerate(self._tensors))


def bind(module: nn.Module, calls: tuple[Call, ...], like: Tensor, rows: int) -> Bound | None:
    """The program for some calls on so many rows, or `None` where torch is to do the work."""
    if type(like) is not Tensor or like.dtype != torch.float64 or not like.is_cpu or not rows:
        return None
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return None
    if torch.compiler.is_compiling() or (rows < _MANY_ROWS and not torch.is_grad_enabled()):
        return None
    tensors: list[Any] = []
    try:
        traced = _trace(outline_of(module, tensors), calls)
    except Foreign:
        return None
    return traced and Bound(traced, tensors)


def aligned_empty(*shape: int) -> Floats:
    """An array that starts on a line of the cache, which numpy does not promise."""
    return torch.empty(shape, dtype=torch.float64, device="cpu").numpy()


@lru_cache(maxsize=256)
@torch.inference_mode(False)
@collection_paused()
def _trace(outline: Outline, calls: tuple[Call, ...]) -> Traced | None:
    graph, shapes = Expressions(), list(outline.all_shapes())
    token, first = recording.set(graph), len(graph.nodes)

    def leaves(shape: Sequence[int], varies: bool) -> Tensor:
        return symbol([graph.leaf(varies) for _ in range(math.prod(shape))]).view(shape)

    try:
        module = outline.filled(iter([leaves(shape, False) for shape in shapes]))
        given, functions, row_shapes = range(first, len(graph.nodes)), [], []
        inputs = leaves([max(sum(call.widths) for call in calls)], True)
        for function, widths, options in calls:
            row = inputs[None, : sum(widths)]
            result = nodes_of(function(module, *row.split(list(widths), -1), **dict(options)))
            functions.append((nodes_of(row).ravel().tolist(), result.ravel().tolist()))
            row_shapes.append(result.shape[1:])
        program = assemble(graph, given, functions)
    except Untraceable:
        return None
    finally:
        recording.reset(token)
    ends = np.cumsum([0, *map(math.prod, shapes)]).tolist()
    spans = map(slice, ends, ends[1:])
    used = [span if program.has_slope[span].any() else None for span in spans]
    return Traced(program, row_shapes, used, outline)
