"""Proof graphs as flat arrays, and several of them as one."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nsprolog.circuit import FIRST_LABEL
from nsprolog.proofs.graph import ProofGraph, Rules, Stratum


class Packed(NamedTuple):
    """All rules of a graph. A block is one `Rules`.

    columns: each block's heads, and then its factors one column after another.
    blocks: for each, its start in `columns`, its numbers of rules and of factors, and whether it
        is a complement.
    first_blocks: the first block of each stratum, and then the number of blocks.
    """

    columns: NDArray[np.uint32]
    blocks: NDArray[np.int64]
    first_blocks: list[int]

    def tables(self, stratum: int, columns: Any = None) -> list[tuple[Any, bool]]:
        """A stratum's blocks as [1 + factors, rules], each with whether it is a complement."""
        columns = self.columns if columns is None else columns
        blocks = self.blocks[self.first_blocks[stratum] : self.first_blocks[stratum + 1]].tolist()
        return [
            (columns[start : start + count * (width + 1)].reshape(width + 1, count), bool(negated))
            for start, count, width, negated in blocks
        ]


def pack(graph: ProofGraph) -> Packed:
    """The rules of a graph in the form that the evaluators read."""
    columns, blocks, first_blocks, start = [np.empty(0, np.int32)], [], [0], 0
    for stratum in graph.strata:
        for heads, factors, complement in stratum.rules:
            if count := len(heads):
                columns += heads, *factors
                blocks.append((start, count, len(factors), complement))
                start += count * (len(factors) + 1)
        first_blocks.append(len(blocks))
    joined = np.concatenate(columns, dtype=np.uint32, casting="unsafe")
    return Packed(joined, np.array(blocks, np.int64).reshape(-1, 4), first_blocks)


def side_by_side(graphs: Sequence[ProofGraph]) -> ProofGraph:
    """One graph with the labels and roots of all, whose strata of equal depth are merged."""
    merged: dict[tuple[Any, ...], list[int]] = {}
    for number, graph in enumerate(graphs):
        for depth, stratum in enumerate(graph.strata):
            merged.setdefault((depth, stratum.cycle, stratum.position), []).append(number)
    keys = sorted(merged, key=lambda key: key[0])

    starts = list(accumulate((graph.label_count for graph in graphs), initial=FIRST_LABEL))
    shifts = [[0, start - FIRST_LABEL] for start in starts[:-1]]
    ends = [starts[-1]]
    for key in keys:
        end = ends[-1]
        for number in merged[key]:
            nodes = graphs[number].strata[key[0]].nodes
            shifts[number].append(end - nodes.start)
            end += len(nodes)
        ends.append(end)

    columns, roots = [], [np.empty(0, np.int64)]
    for graph, shift in zip(graphs, shifts):
        sizes = [FIRST_LABEL, graph.label_count, *[len(each.nodes) for each in graph.strata]]
        renumbered = np.arange(graph.node_count) + np.repeat(shift, sizes)
        columns.append(renumbered[graph.derived(pack).columns])
        roots.append(renumbered[np.asarray(graph.roots, np.int64)])

    strata = []
    for key, start, end in zip(keys, ends, ends[1:]):
        alike: dict[tuple[int, bool], list[Any]] = {}
        for number in merged[key]:
            for table, complement in graphs[number].derived(pack).tables(key[0], columns[number]):
                alike.setdefault((len(table), complement), []).append(table)
        rules = []
        for (_, complement), tables in sorted(alike.items()):
            heads, *factors = np.concatenate(tables, 1)
            rules.append(Rules(heads, tuple(factors), complement))
        strata.append(Stratum(range(start, end), rules, *key[1:]))
    counts = [count for graph in graphs for count in graph.outcome_counts]
    joined = ProofGraph(counts, strata, np.concatenate(roots))
    if any(graph.keys is not None for graph in graphs):
        seen = [
            np.zeros(len(g.roots), int) if g.keys is None else np.asarray(g.keys, int)
            for g in graphs
        ]
        joined.keys = np.concatenate([x + (x > 0) * shift[1] for x, shift in zip(seen, shifts)])
    return joined
