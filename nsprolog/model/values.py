"""What the nodes of a graph have come to in one run, in the blocks in which they were computed."""

from collections.abc import Callable, Sequence
from itertools import accumulate, chain
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nsprolog.model.graph import Graph, Nodes

# The values of some nodes: a tensor [nodes, batch, ...], a tuple of such tensors from a network
# with several outputs, or terms in lists [nodes][batch].
Block: TypeAlias = Tensor | tuple[Tensor, ...] | list[Any]
# Places in the concatenation of some blocks, or `None` for all in order.
_Picks: TypeAlias = NDArray[np.int64] | None

_MOST_ROUTES = 10_000


class Values:
    """Runs of a graph mostly make the same blocks, so the graph remembers where each node was."""

    def __init__(self, graph: Graph) -> None:
        if len(graph.routes) > _MOST_ROUTES + 4 * len(graph.nodes):
            graph.routes.clear()
        self._routes = graph.routes
        self._blocks: list[Any] = []
        self._members: list[Nodes] = []
        self._history: Any = None  # stands for the members of all blocks so far
        self._found: dict[int, tuple[int, int]] = {}
        self._indexed = 0

    def store(self, nodes: Nodes, block: Block) -> None:
        """Record that `block` holds the values of `nodes`, in order."""
        self._blocks.append(block)
        self._members.append(nodes)
        self._history = self._routes.setdefault((self._history, nodes), object())

    def layouts(self, nodes: Nodes) -> list[Any] | None:
        """What two nodes share if their values can be stacked, or `None` if all of these can."""
        homes = self._route(nodes)[0]
        if len(homes) == 1:
            return None
        layouts = {home: _layout(self._blocks[home]) for home in homes}
        if len(set(layouts.values())) == 1:
            return None
        return [layouts[home] for home, _ in self._located(nodes)]

    def gather(self, nodes: Nodes) -> Block:
        """The values of nodes of one layout, as one block."""
        homes, picks = self._route(nodes)
        blocks = [self._blocks[home] for home in homes]
        if isinstance(blocks[0], tuple):
            return tuple(_picked(parts, picks, 0) for parts in zip(*blocks))
        if isinstance(blocks[0], Tensor):
            return _picked(blocks, picks, 0)
        items = list(chain.from_iterable(blocks))
        return items if picks is None else [items[row] for row in picks.tolist()]

    def table(self, nodes: Nodes, counts: Nodes, convert: Callable[[int, Any], Tensor]) -> Tensor:
        """The first `counts` columns of each node, side by side: ``[batch, columns, ...]``.

        `convert` turns the block that holds a node into ``[nodes, batch, width, ...]``.
        """
        homes = self._route(nodes)[0]
        blocks = [convert(self._members[home][0], self._blocks[home]) for home in homes]
        widths = tuple([block.shape[2] for block in blocks])
        if (key := (self._history, nodes, counts, widths)) not in self._routes:
            starts, size = self._starts(nodes, homes, widths)
            spans = map(range, starts, map(int.__add__, starts, counts))
            self._routes[key] = _picks(list(chain.from_iterable(spans)), size)
        parts = [block.transpose(0, 1).flatten(1, 2) for block in blocks]
        return _picked(parts, self._routes[key], 1)

    def _route(self, nodes: Nodes) -> tuple[list[int], _Picks]:
        """The blocks that hold some nodes, and their rows there."""
        route = self._routes.get(key := (self._history, nodes, None))
        if route is None:
            homes = list(dict.fromkeys([home for home, _ in self._located(nodes)]))
            route = self._routes[key] = homes, _picks(*self._starts(nodes, homes, [1] * len(homes)))
        return route

    def _starts(self, nodes: Nodes, homes: list[int], widths: Any) -> tuple[list[int], int]:
        sizes = (len(self._members[home]) * width for home, width in zip(homes, widths))
        *starts, size = accumulate(sizes, initial=0)
        start, width = dict(zip(homes, starts)), dict(zip(homes, widths))
        return [start[home] + row * width[home] for home, row in self._located(nodes)], size

    def _located(self, nodes: Nodes) -> list[tuple[int, int]]:
        """The block and the row of each node."""
        for home in range(self._indexed, len(self._members)):
            members = self._members[home]
            self._found.update(zip(members, zip([home] * len(members), range(len(members)))))
        self._indexed = len(self._members)
        return list(map(self._found.__getitem__, nodes))


def select(parts: Sequence[Tensor], places: Sequence[int], dim: int) -> Tensor:
    """Entries of the concatenation of `parts` along `dim`, copied only if need be."""
    return _picked(parts, _picks(places, sum([part.shape[dim] for part in parts])), dim)


def _layout(block: Block) -> Any:
    parts = [] if isinstance(block, list) else block if isinstance(block, tuple) else [block]
    return type(block) is tuple, *((part.shape[1:], part.dtype) for part in parts)


def _picks(places: Sequence[int], size: int) -> _Picks:
    if len(places) == size and (places == range(size) or list(places) == list(range(size))):
        return None
    return np.array(places, np.int64)  # torch reads a list several times slower than numpy does


def _picked(parts: Sequence[Tensor], picks: _Picks, dim: int) -> Tensor:
    joined = parts[0] if len(parts) == 1 else torch.cat(list(parts), dim)
    if picks is None:
        return joined
    return joined.index_select(dim, torch.from_numpy(picks).to(joined.device))
