"""Sums of any length from a binary ⊕, in as few calls as possible."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

# The rows that one round finds finished, pairs up (first and second), and carries over.
_Round = tuple[Tensor, Tensor, Tensor, Tensor]

# A circuit passes the same index tensors on every evaluation.
_schedules = WeakIdKeyDictionary()


def sum_in_pairs(add: Callable[[Tensor, Tensor], Tensor], rows: Tensor, index: Tensor) -> Tensor:
    """Row `i` of the result is ⊕ of the rows whose `index` is `i`, added as a balanced tree.

    >>> sum_in_pairs(torch.add, torch.tensor([1, 2, 4, 8]), torch.tensor([1, 0, 1, 1]))
    tensor([ 2, 13])
    """
    if index not in _schedules:
        with torch.inference_mode(False):
            _schedules[index] = _schedule(index)
    rounds, order = _schedules[index]
    sums = []
    for finished, first, second, carried in rounds:
        if len(finished):
            sums.append(rows.index_select(0, finished))
        added = add(rows.index_select(0, first), rows.index_select(0, second))
        rows = torch.cat([added, rows.index_select(0, carried)]) if len(carried) else added
    if sums:
        rows = torch.cat([*sums, rows])
    return rows if order is None else rows.index_select(0, order)


def _schedule(index: Tensor) -> tuple[list[_Round], Tensor | None]:
    rounds, done = [], []
    while True:
        segments, rows = index.sort(stable=True)
        sizes = segments.bincount()
        size = sizes[segments]
        if not (size > 1).any():
            break
        places = torch.arange(len(rows), device=index.device)
        rank = places - (sizes.cumsum(0) - sizes)[segments]
        second = places[rank % 2 == 1]
        finished = size == 1
        carried = (rank % 2 == 0) & (rank == size - 1) & ~finished
        rounds.append((rows[finished], rows[second - 1], rows[second], rows[carried]))
        done.append(segments[finished])
        index = torch.cat([segments[second], segments[carried]])
    segments = torch.cat([*done, index])
    return rounds, None if (segments.diff() > 0).all() else segments.argsort()
