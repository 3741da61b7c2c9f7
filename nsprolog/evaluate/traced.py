"""The evaluator for `Decomposed` semirings on the CPU: their traced operations, gate by gate."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from nsprolog.circuit import FIRST_LABEL, ONE, Circuit
from nsprolog.evaluate import layered
from nsprolog.evaluate.schedule import Integers, depths_of
from nsprolog.semirings.base import constants
from nsprolog.semirings.decomposed import Decomposed
from nsprolog.semirings.observation import observed_by, observer
from nsprolog.tracing.programs import LANES, TILE, Bound, Call, Floats, aligned_empty, bind
from nsprolog.tracing.rowwise import rowwise
from nsprolog.tracing.twins import differentiable_gradients, needs_twin


class _Plan(NamedTuple):
    """What `kernels.gates` takes; and the labels and gates in the layered evaluator's order."""

    arrays: tuple[Any, ...]
    nodes: Integers
    outputs: Integers
    uses_constants: bool


def run(circuit: Circuit, semiring: Any, labels: Tensor) -> Tensor:
    """As `layered.run`, which does the work for any semiring that cannot be traced."""
    bound, batch = None, len(labels)
    if isinstance(semiring, Decomposed) and circuit.roots:
        bound = bind(semiring, _calls(semiring), labels, batch * circuit.element_count)
    if bound is None:
        return layered.run(circuit, semiring, labels)
    span = min(TILE, 1 << (batch - 1).bit_length())
    plan = circuit.derived(_plan, TILE // span)
    if plan.uses_constants:
        neutral = torch.stack(constants(semiring, labels)).expand(batch, -1, -1)
    else:  # learned ones would run their networks for nothing
        neutral = labels.new_zeros(batch, 2, semiring.dim)
    leaves = torch.cat([neutral, labels], 1)
    factors = leaves if semiring.factor_dim == semiring.dim else _factor(semiring, leaves)
    seen = observer.get() if semiring.soft_laws else None
    job = bound, circuit, plan, span, semiring, seen, torch.is_grad_enabled()
    return _Gates.apply(job, factors, *bound.learned)


def _calls(semiring: Decomposed) -> tuple[Call, ...]:
    pair, latent = (semiring.factor_dim, semiring.factor_dim, 1), semiring.latent_dim
    share = Call(_share, (*pair, latent))
    return Call(_lone, pair), Call(_term, pair), Call(_total, (latent,)), share


@rowwise
def _factor(semiring: Decomposed, elements: Tensor) -> Tensor:
    return semiring.factor(elements)


def _lone(semiring: Decomposed, a: Tensor, b: Tensor, _: Tensor) -> Tensor:
    return semiring.factor(semiring.product(a, b))


def _term(semiring: Decomposed, a: Tensor, b: Tensor, is_alone: Tensor) -> Tensor:
    return semiring.term(a, b, is_alone)


def _total(semiring: Decomposed, latent: Tensor) -> Tensor:
    return semiring.factor(semiring.rho(latent))


def _share(semiring: Decomposed, a: Tensor, b: Tensor, is_alone: Tensor, total: Tensor) -> Tensor:
    """What has the same gradient by a term's factors as the latent sum has."""
    term = semiring.term(a, b, is_alone)
    return (term - total.detach().nan_to_num(neginf=0)).exp() if semiring.adds_logs else term


def _plan(circuit: Circuit, slots: int) -> _Plan:
    first, offsets = circuit.first_gate, np.array(circuit.gate_offsets, np.int64)
    left, right = np.array(circuit.left, np.uint32), np.array(circuit.right, np.uint32)
    left, right = np.where(left == ONE, right, left), np.where(left == ONE, left, right)
    depth, arity = circuit.derived(depths_of)[first:], np.diff(offsets)
    gates = np.flatnonzero(depth >= 0)
    kind = 2 * depth + (arity > 1)
    gates = gates[np.argsort(kind[gates], kind="stable")]
    order = gates[np.lexsort((arity[gates], kind[gates]))]
    rank = np.arange(len(order)) - np.searchsorted(kind[order], kind[order])
    bounds = np.append(np.flatnonzero(rank % slots == 0), len(order))
    outputs = np.array(circuit.outputs, np.int64)
    reads = np.concatenate([left, right, outputs])
    nodes = np.concatenate([np.arange(FIRST_LABEL, first), first + gates])
    arrays = offsets, left, right, first, order, bounds
    return _Plan(arrays, nodes, outputs, bool(reads.min() < FIRST_LABEL))


def _form(semiring: Decomposed) -> tuple[bool, bool]:
    return semiring.adds_logs, semiring.convolves


def _state(bound: Bound, semiring: Decomposed, span: int) -> tuple[Any, ...]:
    spare = aligned_empty(1 + semiring.latent_dim, TILE)
    return *bound.start(), spare, np.empty((3, TILE // span), np.int64)


def _tiles(tensor: Tensor, span: int) -> Iterator[Floats]:
    """From [batch, rows, width] to parts [rows, width, at most span]."""
    numbers = tensor.numpy(force=True).transpose(1, 2, 0)
    return (numbers[..., start : start + span] for start in range(0, len(tensor), span))


def _table(circuit: Circuit, width: int, span: int) -> tuple[Floats, Floats]:
    """Room [nodes, width, span], and the same as the kernel takes them."""
    table = aligned_empty(circuit.node_count, width, span)
    return table, table.reshape(-1, span)


def _joined(tiles: list[Floats]) -> Tensor:
    return torch.from_numpy(np.concatenate([tile.transpose(2, 0, 1) for tile in tiles]).copy())


class _Gates(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, job: Any, factors: Tensor, *learned: Tensor) -> Tensor:
        from nsprolog.evaluate.kernels import gates  # numba is slow to import

        bound, circuit, plan, span, semiring, seen, is_kept = ctx.job = job
        ctx.save_for_backward(factors, *learned)
        ctx.tiles, outputs, met = [], [], []
        state, tapes = _state(bound, semiring, span), bound.program.forward[:3]
        for tile in _tiles(factors, span):
            (leaves, width, count), dim = tile.shape, semiring.dim
            table, values = _table(circuit, width, span)
            table[:leaves, :, :count], table[:leaves, :, count:] = tile, tile[..., :1]
            sums = aligned_empty(len(plan.arrays[-1]) - 1, semiring.latent_dim, TILE)
            gates.forward(plan.arrays, tapes, _form(semiring), LANES, state, values, sums)
            outputs.append(table[plan.outputs, :dim, :count])
            if seen is not None:
                met.append(table[plan.nodes, :dim, :count])
            if is_kept:
                ctx.tiles.append((values, sums))
        if seen is not None:
            seen.record([torch.from_numpy(np.concatenate(met, 2)).mT])
        return _joined(outputs)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        from nsprolog.evaluate.kernels import gates

        (bound, circuit, plan, span, semiring, _, _), (factors, *learned) = (
            ctx.job,
            ctx.saved_tensors,
        )
        if needs_twin(gradient):

            def twin(factors: Tensor, *learned: Tensor) -> Tensor:
                labels = factors[:, FIRST_LABEL:, : semiring.dim]
                with observed_by(None):
                    return layered.run(circuit, bound.module(learned), labels)

            return None, *differentiable_gradients(gradient, twin, factors, *learned)
        tapes = itemgetter(0, 3, 2)(bound.program.backward)  # a term's is that of its share
        state, (_, leaves, width), found = _state(bound, semiring, span), factors.shape, []
        for seeds, (values, sums) in zip(_tiles(gradient, span), ctx.tiles):
            (_, dim, count), (table, adjoints) = seeds.shape, _table(circuit, width, span)
            table.fill(0)
            index = torch.from_numpy(plan.outputs)
            torch.from_numpy(table)[:, :dim, :count].index_add_(0, index, torch.from_numpy(seeds))
            gates.backward(
                plan.arrays, tapes, _form(semiring), LANES, state, values, sums, adjoints
            )
            found.append(table[:leaves, :, :count])
        return None, _joined(found), *bound.gradients(state[1])
