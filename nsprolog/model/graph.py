"""The tensor computations behind a set of choices, as a graph that runs in stages.

Equal nodes are stored once, so an image that two goals share goes through its network once.
A stage holds nodes with the same operation, and runs as one batched call.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

from nsprolog.errors import Position

# A node is its operation's number, the nodes that it reads, and a detail, such as an index.
Node: TypeAlias = tuple[int, tuple[int, ...], Any]
Nodes: TypeAlias = tuple[int, ...]


class Stage(NamedTuple):
    """Nodes with one operation, their details, and for each operand the nodes that they read."""

    nodes: Nodes
    operation: Any
    details: tuple[Any, ...]
    operands: list[Nodes]


class Graph:
    """Nodes in an order in which each follows those that it reads."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.positions: list[Position | None] = []
        self.operations: list[Any] = []
        self._kinds: dict[Hashable, int] = {}
        self._numbers: dict[Node, int] = {}
        self._stages: list[Stage] | None = None
        self.routes: dict[Any, Any] = {}  # for `Values`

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
    def stages(self) -> list[Stage]:
        """The nodes in running order. An operation is split only if it depends on itself."""
        if self._stages is None:
            self._stages = list(map(self.stage, self._schedule()))
        return self._stages

    def stage(self, nodes: Sequence[int]) -> Stage:
        """Some nodes with one operation, as they are run."""
        operation = self.operation(nodes[0])
        _, reads, details = zip(*map(self.nodes.__getitem__, nodes))
        if operation.shares_operands:
            distinct = {own: at for at, own in enumerate(dict.fromkeys(reads))}
            reads, details = tuple(distinct), tuple(zip(map(distinct.get, reads), details))
        return Stage(tuple(nodes), operation, details, list(zip(*reads)))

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
