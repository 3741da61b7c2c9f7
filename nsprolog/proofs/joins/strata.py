"""From ground rules in any order to a `ProofGraph`, without the atoms that no answer needs."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from nsprolog.circuit import FIRST_LABEL, ONE
from nsprolog.errors import Position
from nsprolog.jit import cached
from nsprolog.proofs.graph import ProofGraph, Rules, Stratum
from nsprolog.proofs.joins.indexes import Column

_UNSEEN, _FINISHED = -1, 2**31 - 1


def stratify(
    rules: Sequence[Rules],
    node_count: int,
    outcome_counts: Sequence[int],
    labels: Column,
    roots: Column,
    blame: Callable[[int], tuple[str, Position | None]],
) -> ProofGraph:
    """The graph of rules whose atoms are numbered from 2 up and whose labels from -1 down.

    `labels` has their nodes in the graph. `blame` gives the predicate of an atom in a cycle.
    """
    count, width = sum(len(r.heads) for r in rules), max([len(r.factors) for r in rules] + [1])
    heads, factors, end = np.empty(count, np.int32), np.full((count, width), ONE, np.int32), 0
    for group in rules:
        start, end = end, end + len(group.heads)
        heads[start:end] = group.heads
        for place, column in enumerate(group.factors):
            factors[start:end, place] = column
    # With the labels at its end, this array takes their negative numbers as indices.
    meaning = np.arange(node_count + len(labels), dtype=np.int32)
    meaning[node_count:] -= len(meaning)
    ranks = np.zeros(len(meaning), np.int32)
    _rank(heads, factors, roots, node_count, meaning, ranks)

    kept = np.flatnonzero(ranks)
    kept = kept[_sorting(ranks[kept])]
    first = FIRST_LABEL + sum(outcome_counts)
    numbers = np.zeros(len(meaning), np.int32)
    numbers[ONE], numbers[node_count:] = ONE, labels[::-1]
    numbers[kept] = np.arange(first, first + len(kept))
    numbers = numbers.take(meaning)
    sizes = np.bincount(ranks[kept])
    starts = np.zeros(len(sizes) * width + 1, np.intp)
    table = np.empty((1 + width, count), np.int32)
    _arrange(heads, factors, numbers, ranks, starts, table)

    strata, start = [], first
    for rank in np.flatnonzero(sizes).tolist():
        spans = enumerate(pairwise(starts[rank * width : (rank + 1) * width + 1].tolist()), 2)
        groups = [Rules(table[0, a:b], tuple(table[1:end, a:b])) for end, (a, b) in spans if a < b]
        cycle = blame(int(kept[start - first])) if rank % 2 else ()
        strata.append(Stratum(range(start, start := start + int(sizes[rank])), groups, *cycle))
    return ProofGraph(outcome_counts, strata, numbers.take(roots))


def _sorting(ranks: Column) -> Any:
    """numpy sorts 16-bit keys in linear time."""
    return np.argsort(
        ranks.astype(np.uint16) if ranks.max(initial=0) < 2**16 else ranks, kind="stable"
    )


@cached
def _rank(heads: Any, factors: Any, roots: Any, node_count: int, meaning: Any, ranks: Any) -> None:
    """Tarjan's search from the roots. It gives each atom twice its height, plus 1 in a cycle.

    An atom whose one rule has one factor or none gets no rank: its `meaning` is that factor.
    """
    width, flat = factors.shape[1], factors.ravel()
    last, earlier = np.full(node_count, -1, np.int32), np.empty(len(heads), np.int32)
    for rule in range(len(heads)):
        earlier[rule], last[heads[rule]] = last[heads[rule]], rule
    low = np.full(len(meaning), _FINISHED, np.int32)
    low[FIRST_LABEL:node_count] = _UNSEEN
    unplaced, waiting = np.empty(node_count, np.int32), 0
    # For each atom on the path: itself, its place in `unplaced`, and its next rule and factor.
    path, height, loops = (
        np.empty((node_count, 4), np.int32),
        np.zeros(node_count, np.int32),
        np.zeros(node_count, np.bool_),
    )
    for root in roots:
        depth, child = 0, root
        while low[child] == _UNSEEN or depth:
            if low[child] == _UNSEEN:
                low[child], unplaced[waiting] = waiting, child
                path[depth, 0], path[depth, 1] = child, waiting
                path[depth, 2], path[depth, 3] = last[child], 0
                depth, waiting = depth + 1, waiting + 1
            top = depth - 1
            node, rule, place = path[top, 0], path[top, 2], path[top, 3]
            while rule >= 0:
                child = flat[rule * width + place]
                if low[child] == _UNSEEN:
                    break
                if low[child] == _FINISHED:
                    height[node] = max(height[node], ranks[meaning[child]] // 2)
                else:
                    low[node], loops[node] = min(low[node], low[child]), True
                place += 1
                if place == width:
                    rule, place = earlier[rule], 0
            path[top, 2], path[top, 3] = rule, place
            if rule >= 0:
                continue
            depth, child, start = top, ONE, path[top, 1]
            if low[node] < start:
                continue
            tallest = 0
            for at in range(start, waiting):
                tallest = max(tallest, height[unplaced[at]])
            for at in range(start, waiting):
                low[unplaced[at]], ranks[unplaced[at]] = _FINISHED, 2 * tallest + 2 + loops[node]
            waiting = start
            if not loops[node] and earlier[last[node]] < 0:
                used, only = 0, ONE
                for place in range(width):
                    factor = meaning[flat[last[node] * width + place]]
                    if factor != ONE:
                        used, only = used + 1, factor
                if used < 2:
                    meaning[node], ranks[node] = only, 0


@cached
def _arrange(heads: Any, factors: Any, numbers: Any, ranks: Any, starts: Any, table: Any) -> None:
    """Sort the rules of ranked atoms by rank and length into `table`, with no factor of one."""
    width = factors.shape[1]
    groups = np.full(len(heads), -1, np.int32)
    for rule in range(len(heads)):
        rank = ranks[heads[rule]]
        if rank:
            length = 0
            for place in range(width):
                factor = factors[rule, length] = numbers[factors[rule, place]]
                length += factor != ONE
            groups[rule] = rank * width + max(length - 1, 0)
            starts[groups[rule] + 1] += 1
    for group in range(1, len(starts)):
        starts[group] += starts[group - 1]
    free = starts.copy()
    for rule in range(len(heads)):
        group = groups[rule]
        if group >= 0:
            at = free[group]
            free[group] += 1
            table[0, at] = numbers[heads[rule]]
            for place in range(width):
                table[1 + place, at] = factors[rule, place]
