"""Running a graph for a batch: from inputs, through networks, to the labels of choices."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

import torch
from torch import Tensor

from nsprolog.errors import Error, NetworkError
from nsprolog.model.elements import ElementPairs, ElementTable
from nsprolog.model.graph import Graph, Stage
from nsprolog.model.networks import Networks, numbers
from nsprolog.model.parameters import Embeddings, Weights
from nsprolog.model.values import Block, Values
from nsprolog.semirings.base import Semiring, required_dtype
from nsprolog.semirings.numerics import widest_dtype
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Term

# What fills a placeholder in each example of a batch: a tensor [batch, ...], or terms.
Column: TypeAlias = Tensor | Sequence[Term]


class Resources(NamedTuple):
    """The parts of a model that a graph draws on. `like` has the model's device and type."""

    semiring: Semiring
    networks: Networks
    tensors: Mapping[str, Any]
    weights: Weights
    embeddings: Embeddings
    elements: ElementPairs | ElementTable
    like: Tensor


class Ragged(Exception):
    """The examples of a batch have tensors of different shapes in the same place."""


class Operation(ABC):
    """What some nodes of a graph do. Nodes with equal operations run as one call.

    shares_operands: operands that several nodes read come only once, and each node's detail is
        paired with the place of its own.
    """

    shares_operands: ClassVar[bool] = False

    @abstractmethod
    def run(self, execution: "Execution", details: Sequence[Any], operands: list[Block]) -> Any:
        """The nodes' values: a `Block` of tensors, or a list with an entry for each."""


class Execution:
    """The values of all nodes of a graph.

    dtype: that of results. Inputs of a wider type widen it.
    label_like: an empty tensor of the labels' type, which is float64 wherever that can be had.
    """

    def __init__(
        self, model: Resources, graph: Graph, columns: Sequence[Column] = (), batch: int = 1
    ) -> None:
        self.model, self.graph, self.columns, self.batch = model, graph, columns, batch
        self.dtype = model.like.dtype
        widest = widest_dtype(model.like.device)
        self.label_like = model.like.to(required_dtype(model.semiring) or widest)
        self.values = Values(graph)
        for whole in graph.stages:
            for stage in self._alike(whole):
                try:
                    self._run(stage)
                except Error as error:
                    raise error.at(graph.positions[stage.nodes[0]]) from error.__cause__

    def rows(self, block: Block) -> Any:
        """A block with one row for each node and example."""
        if isinstance(block, Tensor):
            return block.flatten(0, 1)
        if isinstance(block, tuple):
            return tuple(map(self.rows, block))
        return [term for column in block for term in column]

    def terms(self, block: Block) -> list[Term]:
        """`rows`, which must be terms."""
        if not isinstance(block, list):
            raise NetworkError("a tensor stands where only a term can, such as in an index")
        return self.rows(block)

    def tensor(self, block: Block) -> Tensor:
        """A block as a tensor, which it is if its terms are numbers."""
        if isinstance(block, Tensor):
            return block
        if isinstance(block, tuple):
            raise NetworkError("a network returned several tensors; pick one with tensor_index/3")
        terms = self.rows(block)
        vector = numbers(terms, self.label_like)
        if vector is None:
            wrong = next(term for term in terms if not isinstance(term, int | float))
            raise NetworkError(f"expected a tensor or a number, not {show(wrong)}")
        return self.by_node(vector)

    def by_node(self, rows: Tensor) -> Tensor:
        """The inverse of `rows`."""
        return rows.unflatten(0, (rows.shape[0] // self.batch, self.batch))

    def repeated(self, values: Tensor) -> Tensor:
        """The same values [nodes, ...] for every example."""
        return values.unsqueeze(1).expand(-1, self.batch, *values.shape[1:])

    def stacked(self, rows: list[Tensor]) -> Any:
        """One tensor for each node, or for all where they have the same shape."""
        if len({(row.shape, row.dtype) for row in rows}) == 1:
            return self.by_node(torch.stack(rows).to(self.model.like.device))
        if self.batch > 1:
            raise Ragged
        return [row[None] for row in rows]

    def _alike(self, stage: Stage) -> list[Stage]:
        """A stage, split where the operands of its nodes cannot be stacked."""
        if not any(map(self.values.layouts, stage.operands)):
            return [stage]
        reads = zip(*[self.graph.nodes[node][1] for node in stage.nodes])
        groups: dict[Any, list[int]] = {}
        for node, *layouts in zip(stage.nodes, *filter(None, map(self.values.layouts, reads))):
            groups.setdefault(tuple(layouts), []).append(node)
        return list(map(self.graph.stage, groups.values()))

    def _run(self, stage: Stage) -> None:
        nodes, operation, details, operands = stage
        result = operation.run(self, details, list(map(self.values.gather, operands)))
        if not isinstance(result, list):
            self.values.store(nodes, result)
            return
        groups: dict[Any, list[int]] = {}
        for place, value in enumerate(result):
            layout = (value.shape, value.dtype) if isinstance(value, Tensor) else None
            groups.setdefault(layout, []).append(place)
        for layout, places in groups.items():
            block = [result[place] for place in places]
            stored = block if layout is None else torch.stack(block).to(self.model.like.device)
            self.values.store(tuple([nodes[place] for place in places]), stored)
