"""Running a graph for a batch: from inputs, through networks, to the labels of choices."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from nsprolog.errors import Error, NetworkError, TrainingError
from nsprolog.model import lookups, outputs
from nsprolog.model.graph import Block, Graph, Operation, Values
from nsprolog.model.networks import IDENTITY, Logits, Networks, numbers
from nsprolog.model.operations import apply_builtin
from nsprolog.model.parameters import (
    Embeddings,
    Parameters,
    Weights,
    key_of,
    planned_weights,
    seeded_noise,
)
from nsprolog.model.sharing.slots import fill
from nsprolog.semirings.base import Semiring, required_dtype
from nsprolog.semirings.labels import explicit_label, project, weight_size, widen
from nsprolog.semirings.numerics import with_remainder
from nsprolog.semirings.weighting import Probabilities, written_numbers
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
    elements: Parameters
    like: Tensor


class Ragged(Exception):
    """The examples of a batch have tensors of different shapes in the same place."""


def element_start(key: str, dim: int) -> Tensor:
    """The first raw values of ``embed(Key)``: a row for true, and one for false."""
    return 0.1 * seeded_noise(key, 2, dim)


class Execution:
    """The values of all nodes of a graph. Each kind of node has a method of its name."""

    def __init__(
        self, model: Resources, graph: Graph, columns: Sequence[Column] = (), batch: int = 1
    ) -> None:
        self.dtype = model.like.dtype  # of results; inputs of a wider type widen it
        self._model = model
        self._graph = graph
        self._columns = columns
        self._batch = batch
        self._label_like = label_like(model.semiring, model.like)
        self._values = Values(len(graph.nodes))
        for stage in graph.stages:
            for nodes in self._alike(stage):
                try:
                    self._run(nodes)
                except Error as error:
                    raise error.at(graph.positions[nodes[0]]) from error.__cause__

    def weights(self, node: int) -> Tensor:
        """The weights ``[batch, heads]`` of a choice, or its labels if it gives them directly."""
        return self._tensor(self._values.gather([node]))[0]

    def table(self, nodes: Sequence[int], encoded: bool) -> tuple[list[Tensor], list[int]]:
        """The parts of a table of some choices' outcomes, and the column where each starts.

        It holds their weights ``[batch, outcomes]``, or if `encoded` their labels.
        """
        semiring = self._model.semiring
        if not nodes:
            return [self._label_like.new_zeros(self._batch, 0, *[semiring.dim] * encoded)], []

        def outcomes(node: int, block: Tensor) -> Tensor:
            none = self._graph.nodes[node][0][2]
            return outcome_values(semiring, block, none, encoded)

        return self._values.table(nodes, outcomes)

    def _alike(self, stage: list[int]) -> list[list[int]]:
        """The nodes of a stage, split where their operands cannot be stacked."""
        nodes, layout = self._graph.nodes, self._values.layout
        places = zip(*[nodes[node][1] for node in stage])
        if all(len(set(map(layout, reads))) == 1 for reads in places):
            return [stage]
        groups: dict[tuple[int, ...], list[int]] = {}
        for node in stage:
            groups.setdefault(tuple(map(layout, nodes[node][1])), []).append(node)
        return list(groups.values())

    def _run(self, nodes: list[int]) -> None:
        operations, reads, details = zip(*map(self._graph.nodes.__getitem__, nodes))
        operands = [self._values.gather(place) for place in zip(*reads)]
        result = getattr(self, "_" + operations[0][0])(operations[0], details, operands)
        if isinstance(result, Tensor):
            self._values.store(nodes, result)
            return
        groups: dict[Any, list[int]] = {}
        for place, value in enumerate(result):
            layout = (value.shape, value.dtype) if isinstance(value, Tensor) else None
            groups.setdefault(layout, []).append(place)
        for layout, places in groups.items():
            block = [result[place] for place in places]
            stored = block if layout is None else torch.stack(block).to(self._model.like.device)
            self._values.store([nodes[place] for place in places], stored)

    def _rows(self, block: Block) -> Any:
        if isinstance(block, Tensor):
            return block.flatten(0, 1)
        return [term for column in block for term in column]

    def _terms(self, block: Block) -> list[Term]:
        if isinstance(block, Tensor):
            raise NetworkError("a tensor stands where only a term can, such as in an index")
        return self._rows(block)

    def _tensor(self, block: Block) -> Tensor:
        if isinstance(block, Tensor):
            return block
        terms = self._rows(block)
        vector = numbers(terms, self._label_like)
        if vector is None:
            wrong = next(term for term in terms if not isinstance(term, int | float))
            raise NetworkError(f"expected a tensor or a number, not {show(wrong)}")
        return self._by_node(vector)

    def _by_node(self, rows: Tensor) -> Tensor:
        return rows.unflatten(0, (len(rows) // self._batch, self._batch))

    def _repeated(self, values: Tensor) -> Tensor:
        return values.unsqueeze(1).expand(-1, self._batch, *values.shape[1:])

    def _stacked(self, rows: list[Tensor]) -> Any:
        """One tensor for each node, or for all where they have the same shape."""
        if len({(row.shape, row.dtype) for row in rows}) == 1:
            return self._by_node(torch.stack(rows).to(self._model.like.device))
        if self._batch > 1:
            raise Ragged
        return [row[None] for row in rows]

    def _parameter(self, table: Parameters, key: str, start: Any) -> Tensor:
        if key in table:
            return table[key]
        if table.training and torch.is_grad_enabled():
            raise TrainingError(
                f"the parameter {key} does not exist yet, so no optimiser would train it; "
                "call model.prepare(goals) before making the optimiser"
            )
        return torch.as_tensor(start()).to(table.like)

    def _slot(self, _: Operation, details: Sequence[int], operands: list[Block]) -> Any:
        columns = [self._columns[number] for number in details]
        for dtype in {column.dtype for column in columns if isinstance(column, Tensor)}:
            self.dtype = torch.promote_types(self.dtype, dtype)
        return columns

    def _term(self, _: Operation, details: Sequence[Term], operands: list[Block]) -> Any:
        return [[term] * self._batch for term in details]

    def _fill(self, operation: Operation, details: Sequence[None], operands: list[Block]) -> Any:
        _, term, slots = operation
        rows = zip(*map(self._terms, operands))
        filled = [fill(term, dict(zip(slots, row)).__getitem__) for row in rows]
        return [filled[at : at + self._batch] for at in range(0, len(filled), self._batch)]

    def _source(self, operation: Operation, details: Sequence[None], operands: list[Block]) -> Any:
        indices = list(zip(*map(self._terms, operands))) if operands else [()] * self._batch
        found = lookups.fetch(self._model.tensors, operation[1], indices)
        if isinstance(found, Tensor):
            return self._by_node(found.to(self._model.like.device))
        return self._stacked(found)

    def _embed(self, _: Operation, details: Sequence[None], operands: list[Block]) -> Any:
        table = self._model.embeddings
        terms = self._terms(operands[0])
        vectors = {
            term: self._parameter(table, key_of(term), lambda term=term: table.start(term))
            for term in set(terms)
        }
        return self._stacked([vectors[term] for term in terms])

    def _network(self, operation: Operation, details: Sequence[None], operands: list[Block]) -> Any:
        inputs, count = list(map(self._rows, operands)), len(details) * self._batch
        model = self._model
        return self._by_node(model.networks.call(operation[1], inputs, count, model.like))

    def _builtin(self, operation: Operation, details: Sequence[None], operands: list[Block]) -> Any:
        tensors = [self._rows(self._tensor(operand)) for operand in operands]
        return self._by_node(apply_builtin(operation[1], tensors, self._model.like.dtype))

    def _neural(self, operation: Operation, details: Sequence[None], operands: list[Block]) -> Any:
        _, heads, is_fact, name = operation
        output, returns = self._tensor(operands[0]), self._model.networks.returns
        if name == IDENTITY and output.dim() == 2 and not (is_fact or output.is_floating_point()):
            output = outputs.one_hot(output, heads)
        weighting, dtype = self._model.semiring.weighting, self._label_like.dtype
        is_logits = returns.get(name) is Logits
        return outputs.weights_from(output, name, heads, is_fact, is_logits, weighting, dtype)

    def _elements(self, operation: Operation, _: Sequence[None], operands: list[Block]) -> Any:
        *_ignored, name, outcomes = operation
        output, dim = self._tensor(operands[0]), self._model.semiring.dim
        if output.shape[2:] != (outcomes, dim):
            wanted = f"[batch, {outcomes}, {dim}], an element for each outcome"
            raise outputs.shape_error(output, name, wanted)
        outputs.refuse_nan(output, name)
        return output.to(self._label_like.dtype)

    def _embedded(self, operation: Operation, details: Sequence[Any], _: list[Block]) -> Any:
        table, dim = self._model.elements, self._model.semiring.dim
        rows = [
            self._parameter(table, key, lambda key=key: element_start(key, dim))
            for keys in details
            for key in keys
        ]
        raw = torch.stack(rows)
        raw = raw if operation[1] == 1 else raw[:, 0].unflatten(0, (len(details), -1))
        return self._repeated(project(self._model.semiring, raw.to(self._label_like.dtype)))

    def _labels(self, _: Operation, details: Sequence[Any], operands: list[Block]) -> Any:
        semiring, like = self._model.semiring, self._label_like
        rows = torch.stack(
            [
                explicit_label(semiring, written_numbers(term), like)
                for pair in details
                for term in pair
            ]
        )
        return self._repeated(rows.unflatten(0, (-1, 2)))

    def _fixed(self, operation: Operation, details: Sequence[Any], _: list[Block]) -> Any:
        weights, (_kind, heads, _none, width) = self._label_like.new_tensor(details), operation
        return self._repeated(weights if width == 1 else weights.unflatten(1, (heads, width)))

    def _learned(self, _: Operation, details: Sequence[Any], operands: list[Block]) -> Any:
        table = self._model.weights
        rows = [
            self._parameter(table, key, lambda plan=plan: table.like.new_tensor(plan.start))
            for key, plan in details
        ]
        plans, weighting = [plan for _, plan in details], self._model.semiring.weighting
        weights = planned_weights(torch.stack(rows), plans, weighting)
        return self._repeated(weights.to(self._label_like.dtype))

    def _joined(self, _: Operation, details: Sequence[None], operands: list[Block]) -> Any:
        """The numbers of one head's weight, from the tensors and numbers that it is written as."""
        parts = [self._tensor(operand) for operand in operands]
        weight = torch.cat([part.reshape(*part.shape[:2], -1) for part in parts], -1)
        semiring = self._model.semiring
        if weight.shape[2] not in (1, weight_size(semiring)):
            shapes = ", ".join(str(list(part.shape[2:])) for part in parts)
            raise NetworkError(f"a tensor of the shape {shapes} cannot be a weight")
        return weight

    def _computed(self, _: Operation, details: Sequence[None], operands: list[Block]) -> Any:
        semiring = self._model.semiring
        heads = [self._tensor(operand).to(self._label_like.dtype) for operand in operands]
        weights = torch.cat([head[..., :1] for head in heads], -1)
        rows = weights.detach().flatten(0, 1)
        if isinstance(semiring.weighting, Probabilities):
            slack = max(outputs.tolerance(self._tensor(operand)) for operand in operands)
            total = rows.sum(-1, keepdim=True)
            rows = torch.where((total > 1) & (total <= 1 + slack), rows / total, rows)
            weights = outputs.at_most_one(weights)
        # The semiring has the words for a fault, so it is shown the worst rows.
        for row in (rows.amin(-1).argmin(), rows.sum(-1).argmax()):
            semiring.weighting.check(rows[row].tolist())
        if weight_size(semiring) == 1:
            return weights
        wide = [head if head.shape[2] > 1 else widen(semiring, head)[:, :, 0] for head in heads]
        return torch.stack(wide, 2)


def outcome_values(semiring: Semiring, weights: Tensor, none: bool | None, encoded: bool) -> Tensor:
    """From weights ``[choices, batch, heads]``, the weight or the label of each outcome."""
    if none is None:
        return weights
    if not encoded:
        return with_remainder(weights, semiring.weighting.complement) if none else weights
    is_narrow = weight_size(semiring) > 1 and weights.dim() == 3
    return semiring.labels(widen(semiring, weights) if is_narrow else weights, none)


def label_like(semiring: Semiring, like: Tensor) -> Tensor:
    """An empty tensor of the type that labels have: float64 where that is free and allowed."""
    own = required_dtype(semiring)
    if own is not None:
        return like.to(own)
    return like.double() if like.device.type == "cpu" else like
