"""Cutting a circuit into levels, each of which is a few operations on whole tensors.

Layers are grouped into stages. Within a stage, each level appends its values to one tensor, from
which later ones read: that takes the fewest operations, but copies the tensor each time. Between
stages, each value is sent straight to those that use it. So no level carries values along, and
none reads from a tensor whose gradient is as large as the whole circuit.
"""

from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nsprolog.circuit import FIRST_LABEL, ONE, Circuit

Integers: TypeAlias = NDArray[np.int64]


class Level(NamedTuple):
    """The gates of one depth. Its values are the lone products and then the sums.

    `factors` picks the left factors of its products and then their right factors, and `plain`
    picks the terms that are multiplied by nothing. The first `lone` products are gates of their
    own. The other terms, products first, go into `sums` sums by `segments`.
    """

    factors: Tensor
    plain: Tensor
    lone: int
    segments: Tensor
    sums: int


class Stage(NamedTuple):
    """Some levels, whose input is what earlier stages have sent, concatenated.

    Afterwards `rows` are picked, cut into pieces of `sizes`, and sent to the stages `targets`. They
    count from the start of the input if there are several levels, and otherwise from its end.
    """

    levels: list[Level]
    rows: Tensor | None  # None for all of them, in order
    sizes: list[int]
    targets: list[int]


class Schedule(NamedTuple):
    """Stage 0 has no levels, and sends the constants and labels.

    One more target, after the last stage, gathers the roots and their evidence by `outputs`.
    """

    stages: list[Stage]
    outputs: Tensor
    uses_constants: bool


@torch.inference_mode(False)  # a schedule is kept, and may be used for training later
def make_schedule(circuit: Circuit, stage_size: int, device: torch.device) -> Schedule:
    """The levels of the gates that the roots need, in stages of up to `stage_size` gates."""
    depth, first = circuit.derived(depths_of), circuit.first_gate
    arity = np.concatenate([np.zeros(first, np.int64), np.diff(circuit.gate_offsets)])
    # From here on the needed nodes are numbered by level, with lone products before sums.
    order = np.flatnonzero(depth >= 0)
    order = order[np.lexsort((arity[order] > 1, depth[order]))]
    number = np.full(len(depth), -1)
    number[order] = np.arange(len(order))
    starts = np.searchsorted(depth[order], np.arange(depth.max() + 2))

    owner = np.arange(len(depth)).repeat(arity)
    left, right = np.array(circuit.left, np.int64), np.array(circuit.right, np.int64)
    left, right = np.where(left == ONE, right, left), np.where(left == ONE, ONE, right)
    # 0: a product that is a whole gate, 1: a product in a sum, 2: a plain term of a sum.
    kind = np.where(arity[owner] == 1, 0, np.where(right == ONE, 2, 1))
    elements = np.flatnonzero(depth[owner] > 0)
    elements = elements[np.argsort((3 * depth[owner] + kind)[elements], kind="stable")]
    owner, left, right, kind = owner[elements], left[elements], right[elements], kind[elements]
    level = depth[owner]
    cuts = np.searchsorted(3 * level + kind, np.arange(3 * len(starts) - 2))
    index = number[owner] - starts[level] - np.diff(cuts)[::3][level]

    # What each level reads, factors and then plain terms, and at the end the outputs.
    outputs = np.array(circuit.outputs, np.int64)
    products = kind < 2
    used = np.concatenate([left[products], right[products], left[~products], outputs])
    last = np.full(len(outputs), len(starts) - 1)
    users = np.concatenate([level[products], level[products], level[~products], last])
    by_user = np.argsort(users, kind="stable")
    used, users = number[used[by_user]], users[by_user]

    bounds = _stage_bounds(starts.tolist(), stage_size)
    stage_of = np.searchsorted(bounds, users, "right") - 1
    places, routes = _route(used, stage_of, starts[bounds], np.diff(bounds) > 1, device)
    reads = torch.as_tensor(places, device=device).split(np.bincount(users).tolist())
    indices = torch.as_tensor(index, device=device)
    levels = []
    for at, size in enumerate(np.diff(starts).tolist()):
        start, summed, plain, end = cuts[3 * at : 3 * at + 4].tolist()
        factors, terms = reads[at].split([2 * (plain - start), end - plain])
        lone = summed - start
        levels.append(Level(factors, terms, lone, indices[summed:end], size - lone))
    stages = [
        Stage(levels[start:end] if start else [], *route)
        for (start, end), route in zip(pairwise(bounds), routes)
    ]
    return Schedule(stages, reads[-1], bool(used.min() < FIRST_LABEL))


def depths_of(circuit: Circuit) -> Integers:
    """Each node's level: 0 for constants and labels, and -1 for gates that no root needs."""
    left, right = circuit.left, circuit.right
    spans = list(pairwise(circuit.gate_offsets))
    depths = [0] * circuit.first_gate
    for start, end in spans:
        depths.append(1 + max(map(depths.__getitem__, left[start:end] + right[start:end])))
    needed = set(circuit.outputs)
    for node, (start, end) in zip(range(len(depths) - 1, -1, -1), reversed(spans)):
        if node in needed:
            needed.update(left[start:end], right[start:end])
        else:
            depths[node] = -1
    return np.array(depths)


def _stage_bounds(starts: list[int], stage_size: int) -> list[int]:
    """The first level of each stage, and then the number of levels."""
    bounds = [0]
    for level in range(1, len(starts) - 1):
        if level == 1 or starts[level + 1] - starts[bounds[-1]] > stage_size:
            bounds.append(level)
    return [*bounds, len(starts) - 1]


def _route(
    used: Integers,
    users: Integers,
    starts: Integers,
    grows: NDArray[np.bool_],
    device: torch.device,
) -> tuple[Integers, list[tuple[Tensor | None, list[int], list[int]]]]:
    """For nodes `used` in the stages `users`: their rows there, and what each stage must send.

    Stage `s` makes the nodes from ``starts[s]`` on, and keeps its input before them if it `grows`.
    """
    count, stages = starts[-1], len(starts) - 1
    remote = used < starts[users]
    # One transfer per user and node, in the order in which the user's input is concatenated.
    transfers, which = np.unique((users * count + used)[remote], return_inverse=True)
    target, node = np.divmod(transfers, count)
    received = np.bincount(target, minlength=stages + 1)
    places = received[users] + used - starts[users]
    places[remote] = which - (received.cumsum() - received)[users[remote]]

    source = np.searchsorted(starts, node, "right") - 1
    order = np.argsort(source, kind="stable")
    source, target, node = source[order], target[order], node[order]
    row = node - starts[source] + received[source] * grows[source]
    pieces, sizes = np.unique(source * (stages + 1) + target, return_counts=True)
    senders, targets = np.divmod(pieces, stages + 1)
    sent = np.bincount(source, minlength=stages)
    moved = np.bincount(source, row != np.arange(len(row)) - (sent.cumsum() - sent)[source], stages)
    whole = (moved == 0) & (sent == np.diff(starts))
    rows = torch.as_tensor(row, device=device).split(sent.tolist())
    return places, [
        (None if whole[at] else rows[at], sizes[start:end].tolist(), targets[start:end].tolist())
        for at, (start, end) in enumerate(pairwise(np.searchsorted(senders, np.arange(stages + 1))))
    ]
