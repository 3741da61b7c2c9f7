"""The tensor computations behind a set of choices, as a graph that runs in stages.

Equal nodes are stored once, so an image that two goals share goes through its network once.
A stage holds nodes with the same operation, and runs as one batched call.
"""

from collections.abc import Callable, Hashable, Sequence
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from nsprolog.errors import Position

# A node is its operation's number, the nodes that it reads, and a detail, such as an index.
Node: TypeAlias = tuple[int, tuple[int, ...], Any]
# The values of some nodes: a tensor [nodes, batch, ...], a tuple of such tensors from a network
# with several outputs, or terms in lists [nodes][batch].
Block: TypeAlias = Tensor | tuple[Tensor, ...] | list[Any]


class Graph:
    """Nodes in an order in which each follows those that it reads."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.positions: list[Position | None] = []
        self.operations: list[Any] = []
        self._kinds: dict[Hashable, int] = {}
        self._numbers: dict[Node, int] = {}
        self._stages: list[list[int]] | None = None

    def operation(self, node: int) -> Any:
        """The operation of a node."""
        return self.operations[self.nodes[node][0]]

    def kind(self, operation: Hashable) -> int:
        """The number of an operation, which is quicker to hash."""
        if (kind := self._kinds.setdefault(operation, len(self._kinds))) == len(self.operations):
            self.operations.append(operation)
        return kind

    def add(
        self, operation: Hashable, reads: tuple[int, ...], detail: Any, position: Position | None
    ) -> int:
        """The number of a node. Its faults will point at `position`."""
        return self._add((self.kind(operation), reads, detail), position)

    def include(self, other: "Graph", kinds: Sequence[int], slots: Sequence[Node]) -> list[int]:
        """Add another graph, and return the new numbers of its nodes.

        `kinds` has the number here of each of its operations. It is -1 for that of placeholders,
        whose nodes are replaced by `slots`.
        """
        numbers: list[int] = []
        add, renumber = self._add, numbers.__getitem__
        for (kind, reads, detail), position in zip(other.nodes, other.positions):
            kind = kinds[kind]
            node = slots[detail] if kind < 0 else (kind, tuple(map(renumber, reads)), detail)
            numbers.append(add(node, position))
        return numbers

    def _add(self, node: Node, position: Position | None) -> int:
        number = self._numbers.setdefault(node, len(self.nodes))
        if number == len(self.nodes):
            self.nodes.append(node)
            self.positions.append(position)
            self._stages = None
        return number

    @property
    def stages(self) -> list[list[int]]:
        """The nodes in running order. An operation is split only if it depends on itself."""
        if self._stages is None:
            self._stages = self._schedule()
        return self._stages

    def _schedule(self) -> list[list[int]]:
        nodes = self.nodes
        readers: dict[int, list[int]] = {}
        waiting = [len(reads) for _, reads, _ in nodes]
        left: dict[int, int] = {}
        ready: dict[int, list[int]] = {}
        for number, (operation, reads, _) in enumerate(nodes):
            left[operation] = left.get(operation, 0) + 1
            for read in reads:
                readers.setdefault(read, []).append(number)
            if not reads:
                ready.setdefault(operation, []).append(number)
        stages = []
        heights: list[int] = []
        while ready:
            chosen = [operation for operation in ready if len(ready[operation]) == left[operation]]
            if not chosen:
                # Split the operation with the most still to follow, which holds up the others.
                heights = heights or _heights(nodes)
                chosen = [max(ready, key=lambda op: max(map(heights.__getitem__, ready[op])))]
            for operation in chosen:
                stage = ready.pop(operation)
                left[operation] -= len(stage)
                stages.append(stage)
                for number in stage:
                    for reader in readers.get(number, ()):
                        waiting[reader] -= 1
                        if not waiting[reader]:
                            ready.setdefault(nodes[reader][0], []).append(reader)
        return stages


def _heights(nodes: list[Node]) -> list[int]:
    heights = [0] * len(nodes)
    for number in reversed(range(len(nodes))):
        for read in nodes[number][1]:
            heights[read] = max(heights[read], heights[number] + 1)
    return heights


class Values:
    """What the nodes of a graph have come to, in the blocks in which they were computed."""

    def __init__(self, size: int) -> None:
        self._blocks: list[Block] = []
        self._layouts: list[int] = []
        self._layout_numbers: dict[Any, int] = {}
        self._block_of = [0] * size
        self._row_of = [0] * size

    def store(self, nodes: Sequence[int], block: Block) -> None:
        """Record that `block` holds the values of `nodes`, in order."""
        parts = [] if isinstance(block, list) else block if isinstance(block, tuple) else [block]
        layout = type(block) is tuple, *((part.shape[1:], part.dtype) for part in parts)
        self._layouts.append(self._layout_numbers.setdefault(layout, len(self._layout_numbers)))
        for row, node in enumerate(nodes):
            self._block_of[node] = len(self._blocks)
            self._row_of[node] = row
        self._blocks.append(block)

    def layout(self, node: int) -> int:
        """A number that two nodes share if their values can be stacked."""
        return self._layouts[self._block_of[node]]

    def gather(self, nodes: Sequence[int]) -> Block:
        """The values of nodes of one layout, as one block."""
        homes = list(dict.fromkeys(map(self._block_of.__getitem__, nodes)))
        blocks: list[Any] = [self._blocks[home] for home in homes]
        if isinstance(blocks[0], tuple):
            rows = self._places(nodes, homes, [block[0] for block in blocks], [1] * len(homes))
            return tuple(select(list(parts), rows, 0) for parts in zip(*blocks))
        rows = self._places(nodes, homes, blocks, [1] * len(homes))
        if not isinstance(blocks[0], Tensor):
            items = [item for block in blocks for item in block]
            return [items[row] for row in rows]
        return select(blocks, rows, 0)

    def table(
        self, nodes: Sequence[int], convert: Callable[[int, Any], Tensor]
    ) -> tuple[list[Tensor], list[int]]:
        """The parts ``[batch, columns, ...]`` of a table, and the column where each node starts.

        `convert` turns the block that holds a node into ``[nodes, batch, width, ...]``.
        """
        members = {self._block_of[node]: node for node in nodes}
        blocks = [convert(node, self._blocks[home]) for home, node in members.items()]
        starts = self._places(nodes, list(members), blocks, [block.shape[2] for block in blocks])
        return [block.transpose(0, 1).flatten(1, 2) for block in blocks], starts

    def _places(
        self, nodes: Sequence[int], homes: list[int], blocks: list[Any], widths: list[int]
    ) -> list[int]:
        sizes = (len(block) * width for block, width in zip(blocks, widths))
        start, width = dict(zip(homes, accumulate(sizes, initial=0))), dict(zip(homes, widths))
        block_of, row_of = self._block_of, self._row_of
        return [start[home := block_of[node]] + row_of[node] * width[home] for node in nodes]


def select(parts: list[Tensor], places: list[int], dim: int) -> Tensor:
    """Entries of the concatenation of `parts` along `dim`, copied only if need be."""
    joined = parts[0] if len(parts) == 1 else torch.cat(parts, dim)
    if len(places) == joined.shape[dim] and places == list(range(len(places))):
        return joined
    # torch reads a list several times slower than numpy does.
    index = torch.from_numpy(np.array(places, np.int64))
    return joined.index_select(dim, index.to(joined.device))
