"""The operations that ``tensor(...)`` terms stand for, and adding such terms to a graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from nsprolog.errors import NetworkError, Position
from nsprolog.model import lookups
from nsprolog.model.builtins import apply_builtin
from nsprolog.model.execution import Execution, Operation
from nsprolog.model.graph import Graph
from nsprolog.model.parameters import key_of
from nsprolog.model.sharing.slots import fill, slot, slot_number, slots_in
from nsprolog.model.values import Block, select
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import NIL, Struct, Term, arguments, is_ground, one_or_many, split_list


@dataclass(frozen=True)
class Slot(Operation):
    """What fills the placeholder whose number is the detail."""

    def run(self, execution: Execution, details: Sequence[int], operands: list[Block]) -> Any:
        if max(details) >= len(execution.columns):
            raise NetworkError("a subquery cannot use a tensor that is given as an input")
        columns = [execution.columns[number] for number in details]
        for dtype in {column.dtype for column in columns if isinstance(column, Tensor)}:
            execution.dtype = torch.promote_types(execution.dtype, dtype)
        return columns


@dataclass(frozen=True)
class Constant(Operation):
    """The term that is the detail."""

    def run(self, execution: Execution, details: Sequence[Term], operands: list[Block]) -> Any:
        return [[term] * execution.batch for term in details]


@dataclass(frozen=True)
class Fill(Operation):
    """A term whose placeholders are filled by the operands."""

    term: Term
    slots: tuple[int, ...]

    def run(self, execution: Execution, details: Sequence[None], operands: list[Block]) -> Any:
        rows, batch = zip(*map(execution.terms, operands)), execution.batch
        filled = [fill(self.term, dict(zip(self.slots, row)).__getitem__) for row in rows]
        return [filled[at : at + batch] for at in range(0, len(filled), batch)]


@dataclass(frozen=True)
class Lookup(Operation):
    """The entry of a tensor source at the operands."""

    source: str
    arity: int

    def run(self, execution: Execution, details: Sequence[None], operands: list[Block]) -> Any:
        indices = list(zip(*map(execution.terms, operands))) or [()] * execution.batch
        found = lookups.fetch(execution.model.tensors, self.source, indices)
        if isinstance(found, Tensor):
            return execution.by_node(found.to(execution.model.like.device))
        return execution.stacked(found)


@dataclass(frozen=True)
class Embedding(Operation):
    """The learned vector of the operand."""

    def run(self, execution: Execution, details: Sequence[None], operands: list[Block]) -> Any:
        table, terms = execution.model.embeddings, execution.terms(operands[0])
        vectors = {t: table.existing(key_of(t), partial(table.start, t)) for t in {*terms}}
        return execution.stacked([vectors[term] for term in terms])


@dataclass(frozen=True)
class Network(Operation):
    """A network's output for the operands.

    spreads: its inputs are written as one term, so several tensors there are several arguments.
    is_weights: the output is weights, so a list of tensors has one for each example.
    """

    name: str
    arity: int
    spreads: bool
    is_weights: bool

    def run(self, execution: Execution, details: Sequence[None], operands: list[Block]) -> Any:
        inputs, count = list(map(execution.rows, operands)), len(details) * execution.batch
        if self.spreads and isinstance(inputs[0], tuple):
            inputs = list(inputs[0])
        model = execution.model
        output = model.networks.call(self.name, inputs, count, model.like, self.is_weights)
        if isinstance(output, Tensor):
            return execution.by_node(output)
        if isinstance(output, list):
            return execution.stacked(output)
        return tuple(map(execution.by_node, output))


@dataclass(frozen=True)
class Builtin(Operation):
    """A tensor builtin, such as ``add`` or ``one_hot(10)``."""

    builtin: Term
    arity: int

    def run(self, execution: Execution, details: Sequence[None], operands: list[Block]) -> Any:
        tensors = [execution.rows(execution.tensor(operand)) for operand in operands]
        return execution.by_node(apply_builtin(self.builtin, tensors, execution.model.like.dtype))


@dataclass(frozen=True)
class Index(Operation):
    """The operand's row, or its tensor among several, whose number is the detail."""

    shares_operands = True

    def run(self, execution: Execution, details: Sequence[Any], operands: list[Block]) -> Any:
        (block,) = operands
        if isinstance(block, tuple) and all(index in range(len(block)) for _, index in details):
            return [block[index][place] for place, index in details]
        block = execution.tensor(block)
        size = block.shape[2] if block.dim() > 2 else 0
        for _, index in details:
            if not -size <= index < size:
                shape = list(block.shape[2:])
                raise NetworkError(f"tensor_index({index}) cannot take the shape {shape}")
        rows = [place * size + index % size for place, index in details]
        return select([block.transpose(1, 2).flatten(0, 1)], rows, 0)


SLOT, CONSTANT = Slot(), Constant()


class TensorTerms:
    """Adds terms to `graph`, without recursion, as chains of networks may be long.

    The faults of new nodes will point at `position`.
    """

    def __init__(self) -> None:
        self.graph = Graph()
        self.position: Position | None = None
        self._known: dict[Term, int] = {}

    def add(self, operation: Operation, reads: Sequence[int] = (), detail: Any = None) -> int:
        """The node for an operation."""
        return self.graph.add(operation, tuple(reads), detail, self.position)

    def weights(self, call: Term) -> int:
        """The node of the weights that ``nn(Network, Inputs)`` gives."""
        network, inputs = _network(call, is_weights=True)
        return self.add(network, list(map(self.node, inputs)))

    def node(self, term: Term) -> int:
        """The node of a tensor, or of any other input of a network."""
        if not is_ground(term):
            raise NetworkError(f"{show(term)} has a variable that is not bound")
        known, pending = self._known, [term]
        while pending:
            operation, operands, detail = _parse(pending[-1])
            if missing := [operand for operand in operands if operand not in known]:
                pending += reversed(missing)
            else:
                known[pending.pop()] = self.add(operation, [known[x] for x in operands], detail)
        return known[term]


def _parse(term: Term) -> tuple[Operation, Sequence[Term], object]:
    """A term's operation, its operands and its detail."""
    if (number := slot_number(term)) is not None:
        return SLOT, (), number
    if inner := arguments(term, "tensor", 1):
        operation, operands = _parse_tensor(inner[0])
        index = arguments(getattr(operation, "builtin", NIL), "tensor_index", 1)
        is_row = len(operands) == 1 and index and type(index[0]) is int
        return (Index(), operands, index[0]) if is_row else (operation, operands, None)
    items, tail = split_list(term)
    if items and tail == NIL and all(arguments(item, "tensor", 1) for item in items):
        return Builtin("stack", len(items)), items, None
    if numbers := slots_in(term):
        return Fill(term, numbers), list(map(slot, numbers)), None
    return CONSTANT, (), term


def _network(call: Term, is_weights: bool) -> tuple[Network, Sequence[Term]]:
    name, written = arguments(call, "nn", 2)
    if type(name) is not str:
        raise NetworkError(f"a network's name is an atom, not {show(name)}")
    inputs = one_or_many(written)
    return Network(name, len(inputs), inputs == [written], is_weights), inputs


def _parse_tensor(term: Term) -> tuple[Operation, Sequence[Term]]:
    if arguments(term, "nn", 2):
        return _network(term, is_weights=False)
    if call := arguments(term, "builtin", 2):
        operands, tail = split_list(call[1])
        if tail != NIL or not operands:
            raise NetworkError(f"{show(call[0])} takes a list with items, not {show(call[1])}")
        return Embedding() if call[0] == "embed" else Builtin(call[0], len(operands)), operands
    if type(term) is Struct:
        return Lookup(term.name, len(term.args)), term.args
    if type(term) is not str:
        raise NetworkError(f"expected tensor(Source(Index)), not tensor({show(term)})")
    return Lookup(term, 0), ()
