"""The least fixpoint of a stratum with a cycle, and its derivatives, in any semiring.

Rounds from zero come first. If they settle slowly, Newton's method takes over. Both it and the
derivatives solve ``(I - J) x = b``, where J is the sparse Jacobian of one round.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import splu
from torch import Tensor

_FEWEST_ROUNDS, _NEWTON_STEPS, _MOST_ROUNDS = 100, 100, 20_000
_EPSILON = float(np.finfo(np.float64).eps)


class Equations(NamedTuple):
    """``nodes = round(cat([inputs, nodes])[reads])``, on tensors [rows, batch, dim].

    heads: the node to which each of the `reads` contributes.
    """

    round: Callable[[Tensor], Tensor]
    inputs: Tensor
    reads: Tensor
    heads: Tensor

    def factors(self, nodes: Tensor) -> Tensor:
        """What a round takes."""
        return torch.cat([self.inputs, nodes]).index_select(0, self.reads)

    def __call__(self, nodes: Tensor) -> Tensor:
        return self.round(self.factors(nodes))


def least_fixpoint(equations: Equations, zero: Tensor) -> Tensor | None:
    """The nodes' elements, or `None` if they diverge from `zero` [nodes, batch, dim]."""
    with torch.no_grad():
        nodes, settled = _rounds(equations, zero, zero, _rounds_before_newton(zero))
        is_sound = not equations.inputs.isnan().any()
        if (found := nodes if settled else _newton(equations, nodes, zero)) is None:
            return None
        nodes = found
        if is_sound and (~nodes.isfinite() & (nodes != zero)).any():
            return None
    if not (again := equations(nodes)).requires_grad:
        return nodes
    # Two steps of the chord method keep the value, and give it its first and second derivatives.
    system = _Linearised(equations, nodes, is_quick=settled)
    nodes = nodes + _Correction.apply(system, again)
    return nodes + _Correction.apply(system, equations(nodes) - nodes)


def _rounds_before_newton(nodes: Tensor) -> int:
    """More for a large system, whose factors may be dense."""
    return min(max(len(nodes) // 10, _FEWEST_ROUNDS), _MOST_ROUNDS // 10)


def _rounds(equations: Equations, nodes: Tensor, zero: Tensor, most: int) -> tuple[Tensor, bool]:
    """Iterate. Rounds in which an entry first leaves zero are not counted."""
    tolerance, reached = 2 * torch.finfo(nodes.dtype).eps, nodes != zero
    while most:
        before, nodes = nodes, equations(nodes)
        if not ((nodes - before).abs() > tolerance * nodes.abs().nan_to_num(0, 0)).any():
            return nodes, True
        most -= not ((nodes != zero) & ~reached).any()
        reached |= nodes != zero
    return nodes, False


def _newton(equations: Equations, start: Tensor, zero: Tensor) -> Tensor | None:
    nodes, epsilon, before = start, torch.finfo(start.dtype).eps, np.inf
    for _ in range(_NEWTON_STEPS):
        system = _Linearised(equations, nodes, live=nodes != zero)
        if not system.contracts(epsilon):
            break
        gaps = _numbers(equations(nodes) - nodes)
        gap = np.max(abs(gaps) / (system.sizes + np.finfo(np.float64).tiny))
        if gap <= epsilon or before / 2 < gap < epsilon**0.5 / 10:
            return equations(nodes)
        nodes, before = nodes + _tensor(system.solve(gaps), nodes), gap
    if system.is_monotone:
        return None
    nodes, settled = _rounds(equations, start, zero, _MOST_ROUNDS)  # terms may yet cancel
    return nodes if settled else None


class _Linearised:
    """The equations near some nodes' values, with one unknown for each of their numbers.

    sizes: for each unknown, the size of what is added up in it, which bounds its rounding.
    """

    @torch.inference_mode(False)
    @torch.enable_grad()
    def __init__(
        self, equations: Equations, nodes: Tensor, live: Any = None, is_quick: bool = False
    ) -> None:
        factors = equations.factors(nodes).detach().clone().requires_grad_()
        result, (_, batch, dim) = equations.round(factors), nodes.shape
        # A factor contributes to one node, so one backward pass gives a row of every block.
        parts = [
            torch.autograd.grad(result[..., row].sum(), factors, retain_graph=True)[0]
            for row in range(dim)
        ]
        blocks = _numbers(torch.stack(parts, 2)).reshape(len(factors), batch, dim, dim)
        places = np.arange(nodes.numel()).reshape(nodes.shape)
        rows = places[equations.heads.cpu().numpy()]
        terms = abs(blocks * _numbers(factors).reshape(len(factors), batch, 1, dim)).sum(-1)
        self.sizes = abs(_numbers(nodes)) + np.bincount(rows.ravel(), terms.ravel(), places.size)
        sources = equations.reads.cpu().numpy() - len(equations.inputs)
        own = sources >= 0
        entries, rows, columns = np.broadcast_arrays(
            blocks[own], rows[own][..., None], places[sources[own]][:, :, None]
        )
        kept = entries != 0
        if live is not None:  # a loop that nothing enters adds nothing, however heavy it is
            kept &= live.cpu().numpy().ravel()[columns]
        shape = places.size, places.size
        self.jacobian = sparse.csr_array((entries[kept], (rows[kept], columns[kept])), shape)
        self.is_monotone = not (self.jacobian.data < 0).any()
        self._rounds = 4 * _rounds_before_newton(nodes) * is_quick

    @cached_property
    def _factors(self) -> Any:
        return _factorised(self.jacobian)

    def contracts(self, epsilon: float) -> bool:
        """Whether the powers of ``abs(J)`` have a sum, and one that is more than rounding."""
        factors = self._factors if self.is_monotone else _factorised(abs(self.jacobian))
        once = factors.solve(np.ones(len(self.sizes)))
        return bool((once > 0).all() and (factors.solve(once) < once * epsilon**-0.75).all())

    def solve(self, side: Any, transposed: bool = False) -> Any:
        """The sum of the powers of J, or of its transpose, times a vector."""
        jacobian, total = self.jacobian.T if transposed else self.jacobian, side
        for _ in range(self._rounds):  # factors can be dense
            before, total = total, side + jacobian @ total
            if (abs(total - before) <= 4 * _EPSILON * abs(total)).all():
                return total
        return self._factors.solve(side, "T" if transposed else "N")


def _factorised(jacobian: Any) -> Any:
    """The factors of ``I - J``, with just enough added that a critical J is not singular."""
    identity = sparse.identity(jacobian.shape[0]) * (1 + 2 * _EPSILON)
    return splu(sparse.csc_matrix(identity - jacobian))


class _Solve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, system: _Linearised, transposed: bool, side: Tensor) -> Tensor:
        ctx.job = system, not transposed
        return _tensor(system.solve(side.double().numpy(force=True).ravel(), transposed), side)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return None, None, _Solve.apply(*ctx.job, gradient)


class _Correction(torch.autograd.Function):
    """`_Solve` for a side that is zero but for rounding, and whose derivatives are not."""

    @staticmethod
    def forward(ctx: Any, system: _Linearised, side: Tensor) -> Tensor:
        ctx.system = system
        return torch.zeros_like(side)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return None, _Solve.apply(ctx.system, True, gradient)


def _numbers(tensor: Tensor) -> Any:
    """The entries as one vector, with 0 for those that are not finite."""
    return tensor.detach().cpu().double().nan_to_num(0, 0, 0).numpy().ravel()


def _tensor(numbers: Any, like: Tensor) -> Tensor:
    return torch.from_numpy(numbers).reshape(like.shape).to(like)
