"""Cutting a circuit into layers, each of which is a few operations on whole tensors."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from nsprolog.circuit import ONE, Circuit


class Layer(NamedTuple):
    """The gates of one depth.

    Its inputs are the pieces that earlier layers sent it, concatenated. `left` and `right` pick
    the factors of its products, and `plain` the terms that are multiplied by nothing. The first
    `lone` products are gates of their own. The other terms, products first, go into `sums` sums
    by `index`. Its values are the lone products and then the sums.
    """

    left: Tensor
    right: Tensor
    plain: Tensor
    lone: int
    index: Tensor
    sums: int


class Route(NamedTuple):
    """Where a layer's values go: its `rows`, cut into pieces of `sizes`, to the layers `targets`.

    Each value is sent straight to the layers that use it, however far away. So no layer carries
    values along, and none reads from a tensor whose gradient is as large as the whole circuit.
    """

    rows: Tensor | None  # None for all of them, in order
    sizes: list[int]
    targets: list[int]


class Plan(NamedTuple):
    """`routes[0]` is for the constants and labels, and ``routes[i + 1]`` for ``layers[i]``.

    One more target, after the last layer, gathers the roots and their evidence by `outputs`.
    """

    layers: list[Layer]
    routes: list[Route]
    outputs: Tensor


@torch.inference_mode(False)  # a plan is kept, and may be used for training later
def make_plan(circuit: Circuit, device: torch.device) -> Plan:
    """The layers of the gates that the roots need, each gate as early as it can be."""
    outputs = np.array(circuit.roots + circuit.given if circuit.has_evidence else circuit.roots)
    outputs = outputs.astype(np.int64)
    depth, first = _depths(circuit), circuit.first_gate
    last = int(depth.max()) + 1
    arity = np.diff(np.array(circuit.gate_offsets, np.int64))

    gates = first + np.flatnonzero(depth[first:] > 0)
    gates = gates[np.lexsort((arity[gates - first] > 1, depth[gates]))]
    gate_starts = np.searchsorted(depth[gates], np.arange(last + 1))
    row = np.arange(circuit.node_count)
    row[gates] = np.arange(len(gates)) - gate_starts[depth[gates]]

    owner = first + np.arange(len(arity)).repeat(arity)
    left, right = np.array(circuit.left, np.int64), np.array(circuit.right, np.int64)
    left, right = np.where(left == ONE, right, left), np.where(left == ONE, ONE, right)
    # 0: a product that is a whole gate, 1: a product in a sum, 2: a plain term of a sum.
    kind = np.where(arity[owner - first] == 1, 0, np.where(right == ONE, 2, 1))
    elements = np.flatnonzero(depth[owner] > 0)
    elements = elements[np.lexsort((owner[elements], kind[elements], depth[owner[elements]]))]
    owner, left, right, kind = owner[elements], left[elements], right[elements], kind[elements]
    cuts = np.searchsorted(3 * depth[owner] + kind, np.arange(3 * last + 1)).tolist()

    used = np.concatenate([left, np.where(kind == 2, left, right), outputs])
    users = np.concatenate([depth[owner], depth[owner], np.full(len(outputs), last)])
    places, routes = _route(used, users, depth, row, device)
    lefts, rights, results = torch.as_tensor(places, device=device).tensor_split(
        [len(left), 2 * len(left)]
    )
    lone_counts = np.diff(cuts)[::3]
    index = torch.as_tensor(row[owner] - lone_counts[depth[owner]], device=device)
    layers = []
    for level, size in enumerate(np.diff(gate_starts).tolist()[1:], 1):
        start, summed, plain, end = cuts[3 * level : 3 * level + 4]
        lone = summed - start
        factors = lefts[start:plain], rights[start:plain]
        layers.append(Layer(*factors, lefts[plain:end], lone, index[summed:end], size - lone))
    return Plan(layers, routes, results)


def _depths(circuit: Circuit) -> Any:
    """Each node's layer: 0 for constants and labels, and -1 for gates that no root needs."""
    left, right, first = circuit.left, circuit.right, circuit.first_gate
    spans = list(pairwise(circuit.gate_offsets))
    depths = [0] * first
    for start, end in spans:
        depths.append(1 + max(map(depths.__getitem__, left[start:end] + right[start:end])))
    needed = {*circuit.roots, *circuit.given}
    for node, (start, end) in zip(range(len(depths) - 1, -1, -1), reversed(spans)):
        if node in needed:
            needed.update(left[start:end], right[start:end])
        else:
            depths[node] = -1
    return np.array(depths)


def _route(
    used: Any, users: Any, depth: Any, row: Any, device: torch.device
) -> tuple[Any, list[Route]]:
    """For nodes `used` by the layers `users`: their places in those layers' inputs, and routes."""
    count, last = len(depth), int(depth.max()) + 1
    order = np.lexsort((row, depth))
    rank = np.empty_like(order)
    rank[order] = np.arange(count)
    # One transfer per user and node, in the order in which the user's inputs are concatenated.
    transfers, which = np.unique(users * count + rank[used], return_inverse=True)
    target, node = transfers // count, order[transfers % count]
    places = which - np.searchsorted(target, np.arange(last + 1))[users]

    by_source = np.argsort(depth[node], kind="stable")
    target, node = target[by_source], node[by_source]
    source = depth[node]
    pieces, sizes = np.unique(source * (last + 1) + target, return_counts=True)
    piece_cuts = np.searchsorted(pieces // (last + 1), np.arange(last + 1)).tolist()
    cuts = np.searchsorted(source, np.arange(last + 1))
    out_of_place = np.bincount(source, row[node] != np.arange(len(node)) - cuts[source], last)
    whole = (out_of_place == 0) & (np.diff(cuts) == np.bincount(depth[depth >= 0]))
    rows = torch.as_tensor(row[node], device=device).split(np.diff(cuts).tolist())
    sizes, targets = sizes.tolist(), (pieces % (last + 1)).tolist()
    return places, [
        Route(None if whole[level] else rows[level], sizes[start:end], targets[start:end])
        for level, (start, end) in enumerate(pairwise(piece_cuts))
    ]
