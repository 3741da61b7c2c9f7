"""Which rows each stratum of a proof graph reads, multiplies, adds and passes on.

A stratum is handed only the rows that it reads. Reading them from one table of all nodes would
cost the size of that table in each stratum's gradient.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from nsprolog.circuit import FIRST_LABEL, ONE
from nsprolog.evaluate.proofs.packing import pack
from nsprolog.proofs.graph import ProofGraph


class Products(NamedTuple):
    """Rules of one length: the rows [factors, rules], and which are `ONE` if any is."""

    rows: Tensor
    ones: Tensor | None
    complement: bool


class Step(NamedTuple):
    """One stratum. Its terms are its `products`, in order.

    summed: the terms of nodes with several rules, or `None` if that is all of them.
    segments, sums: the sum that each of those goes to, and the number of sums.
    order: each node's row among the terms and then the sums, unless `summed` is `None`.
    heads: the node of each term, counted from the stratum's first.
    """

    products: list[Products]
    summed: Tensor | None
    segments: Tensor
    sums: int
    order: Tensor
    heads: Tensor


class Delivery(NamedTuple):
    """The rows of one source's nodes, cut into pieces of these `sizes` for these `readers`."""

    rows: Tensor
    sizes: list[int]
    readers: list[int]


class Schedule(NamedTuple):
    """The sources are the constants, the labels and each stratum. The last reader is the roots.

    A stratum with a cycle has its own nodes after the rows that it is handed.
    """

    steps: list[Step]
    deliveries: list[Delivery]
    roots: Tensor


@torch.inference_mode(False)
def make_schedule(graph: ProofGraph, device: torch.device) -> Schedule:
    """The schedule of a graph, with its indices on a device."""

    def tensor(array: Any) -> Tensor:
        return torch.from_numpy(array).to(device)

    steps, reads = [], []
    for number, stratum in enumerate(graph.strata):
        tables, first = graph.derived(pack).tables(number), stratum.nodes.start
        factors = [table[1:].ravel() for table, _ in tables]
        own = np.arange(first, stratum.nodes.stop if stratum.cycle else first)
        read, rows = np.unique(np.concatenate([*factors, own]), return_inverse=True)
        reads.append(read[: len(read) - len(own)])
        products, start = [], 0
        for table, complement in tables:
            ones = table[1:] == ONE
            places = rows[start : start + ones.size].reshape(ones.shape)
            has_ones = len(ones) > 1 and ones.any()
            products.append(
                Products(tensor(places), tensor(ones) if has_ones else None, complement)
            )
            start += ones.size
        heads = np.concatenate([table[0] for table, _ in tables] or [own]).astype(np.int64) - first
        is_sum = np.bincount(heads, minlength=len(stratum.nodes)) > 1
        ranks, summed = is_sum.cumsum() - 1, np.flatnonzero(is_sum[heads])
        order = np.empty_like(ranks)
        order[heads] = np.arange(len(heads))
        order[is_sum] = len(heads) + ranks[is_sum]
        part = None if is_sum.all() else tensor(summed)
        segments = tensor(ranks[heads[summed]])
        steps.append(
            Step(products, part, segments, int(is_sum.sum()), tensor(order), tensor(heads))
        )
    read, roots = np.unique(np.asarray(graph.roots, np.int64), return_inverse=True)
    reads.append(read)

    firsts = np.array([0, FIRST_LABEL, *[stratum.nodes.start for stratum in graph.strata]])
    pieces: list[list[tuple[int, Any]]] = [[] for _ in firsts]
    for reader, read in enumerate(reads):
        sources = firsts.searchsorted(read, "right") - 1
        cuts = np.flatnonzero(np.diff(sources, prepend=-1, append=-1)).tolist()
        for start, end in pairwise(cuts):
            pieces[sources[start]].append((reader, read[start:end]))
    deliveries = []
    for first, sent in zip(firsts, pieces):
        nodes = np.concatenate([np.empty(0, np.int64), *[piece for _, piece in sent]])
        sizes = [len(piece) for _, piece in sent]
        deliveries.append(Delivery(tensor(nodes - first), sizes, [reader for reader, _ in sent]))
    return Schedule(steps, deliveries, tensor(roots))
