"""Turning the weights of ground choices into nodes of a graph."""

from collections.abc import Mapping, Sequence

from nsprolog.errors import Error, NetworkError, Position, SemiringError
from nsprolog.evaluate.dispatch import sums_to_one
from nsprolog.ground.formula import Choice
from nsprolog.model.graph import SLOT, Graph, Node
from nsprolog.model.networks import IDENTITY, Elements, unknown_network
from nsprolog.model.parameters import Weights, is_learnable, key_of, plan
from nsprolog.model.sharing.slots import slot, slot_number, slots_in
from nsprolog.semirings.base import Semiring
from nsprolog.semirings.labels import check_lists, weight_size
from nsprolog.semirings.weighting import explicit_labels, written_number
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import (
    NIL,
    Struct,
    Term,
    arguments,
    is_ground,
    one_or_many,
    split_list,
    struct,
)

TERM = ("term",)


class Translator:
    """Knows, for a semiring and some networks, what each kind of weight means.

    The node of a choice has the operation ``(kind, heads, none, ...)``. Its value is the weights
    of the heads, or the labels themselves where `none` is `None`.
    """

    def __init__(
        self, semiring: Semiring, returns: Mapping[str, type | None], parameters: Weights
    ) -> None:
        self._semiring = semiring
        self._weighting = semiring.weighting
        self._returns = returns
        self._parameters = parameters

    def settings(self) -> str:
        """A text of all that has a say in how many outcomes a choice has, and in its scope."""
        labelled = sorted(name for name, kind in self._returns.items() if kind is Elements)
        weighting = type(self._weighting).__qualname__
        return (
            f"{weighting} {not sums_to_one(self._semiring)} {self._semiring.soft_laws} {labelled}"
        )

    def is_labelled(self, choice: Choice) -> bool:
        """Whether a choice gives its labels directly, so that they need not sum to one."""
        first = choice.weights[0]
        if call := arguments(first, "nn", 2):
            return self._returns.get(str(call[0])) is Elements
        return type(first) is Struct and first.name in ("labels", "embed")

    def outcome_count(self, choice: Choice) -> int:
        """The number of heads of a choice, and one more if it may pick none of them."""
        try:
            return len(choice.heads) + self._has_none(choice)
        except Error as error:
            raise error.at(choice.position) from None

    def graph(self, choices: Sequence[Choice]) -> tuple[Graph, list[int]]:
        """A graph that computes the choices' weights, and the node of each choice."""
        tensors = _Tensors()
        nodes = []
        for choice in choices:
            tensors.position = choice.position
            try:
                nodes.append(tensors.graph.add(self._node(choice, tensors), choice.position))
            except Error as error:
                raise error.at(choice.position) from None
        for (operation, _, _), position in zip(tensors.graph.nodes, tensors.graph.positions):
            if operation[0] == "network" and operation[1] not in self._returns:
                raise unknown_network(operation[1], self._returns).at(position)
        return tensors.graph, nodes

    def _has_none(self, choice: Choice) -> bool:
        weights = choice.weights
        call = arguments(weights[0], "nn", 2)
        if call and call[0] == IDENTITY and IDENTITY not in self._returns:
            _identity_input(call[1])  # before compiling, which shared choices could make endless
        if choice.exhaustive or len(weights) == 1:
            return not choice.exhaustive
        if any(map(is_learnable, weights)):
            return plan(weights, self._weighting).none
        numbers = [one_or_many(weight)[0] if weight != NIL else weight for weight in weights]
        if all(isinstance(number, int | float) for number in numbers):
            return self._weighting.has_none(numbers)  # type: ignore[arg-type]
        return not self.is_labelled(choice)

    def _node(self, choice: Choice, tensors: "_Tensors") -> Node:
        weights, heads, none = choice.weights, len(choice.heads), self._has_none(choice)
        if labels := explicit_labels(weights):
            return ("labels", heads, None), (), labels
        keys = [arguments(weight, "embed", 1) for weight in weights]
        if any(keys):
            if not all(keys):
                raise SemiringError("if one head of a disjunction has embed(Key), all must")
            names = tuple(key_of(_instance(key[0])) for key in keys)
            return ("embedded", heads, None), (), names
        if arguments(weights[0], "nn", 2) and (choice.exhaustive or heads == 1):
            return self._neural(weights[0], heads, none, tensors)
        if any(map(is_learnable, weights)):
            for weight in filter(is_learnable, weights):
                _instance(struct("t", ("_", *weight.args[1:])))  # type: ignore[union-attr]
            found = plan(weights, self._weighting)
            learned = tuple(number is None for number in found.fixed)
            key = self._parameters.key(choice.clause, weights)
            return ("learned", heads, none, learned), (), (key, found)
        return self._written(weights, none, tensors)

    def _neural(self, call: Term, heads: int, none: bool, tensors: "_Tensors") -> Node:
        name, inputs = arguments(call, "nn", 2)
        if name == IDENTITY and name not in self._returns:
            output = tensors.node(_identity_input(inputs))
        else:
            output = tensors.node(struct("tensor", (call,)))
        if self._returns.get(str(name)) is Elements:
            return ("elements", heads, None, name, heads + none), (output,), None
        return ("neural", heads, none, name), (output,), None

    def _written(self, weights: Sequence[Term], none: bool, tensors: "_Tensors") -> Node:
        rows = list(map(one_or_many, weights))
        parts = [part for row in rows for part in row]
        if any(map(is_learnable, parts)):
            raise SemiringError("t(...) cannot be part of a list of weights")
        numbers = [written_number(part) for part in parts if not _is_tensor(part)]
        size = weight_size(self._semiring)
        for weight, row in zip(weights, rows):
            if row != [weight] and (size == 1 or len(row) != size):
                wanted = f"a number or a list of {size}" if size > 1 else "a number"
                raise SemiringError(f"the weight {show(weight)} is not {wanted}")
        if len(numbers) == len(parts) and len(set(map(len, rows))) == 1:
            width = len(rows[0])
            if width > 1:
                lists = [numbers[at : at + width] for at in range(0, len(numbers), width)]
                check_lists(self._semiring, lists)
            self._weighting.check(numbers[::width])
            return ("fixed", len(weights), none, width), (), tuple(numbers)
        reads = []
        for row in rows:
            nodes = tuple(self._number(part, tensors) for part in row)
            node = ("joined", len(nodes)), nodes, None
            reads.append(tensors.graph.add(node, tensors.position))
        return ("computed", len(weights), none), tuple(reads), None

    def _number(self, weight: Term, tensors: "_Tensors") -> int:
        if arguments(weight, "nn", 2):
            return tensors.graph.add(self._neural(weight, 1, True, tensors), tensors.position)
        return tensors.node(weight)


def _is_tensor(term: Term) -> bool:
    return bool(arguments(term, "tensor", 1) or arguments(term, "nn", 2))


def _identity_input(inputs: Term) -> Term:
    items = one_or_many(inputs)
    if len(items) != 1 or not arguments(items[0], "tensor", 1):
        raise NetworkError(
            f"identity takes one tensor, such as an input or tensor(target(7)), not {show(inputs)}"
        )
    return items[0]


def _instance(term: Term) -> Term:
    if not is_ground(term):
        raise SemiringError("this weight's parameter is named by a variable that is not bound")
    if slots_in(term):
        raise SemiringError("a parameter cannot be named by a tensor that is given as an input")
    return term


class _Tensors:
    """Adds tensor terms to a graph, without recursion, as chains of networks may be long."""

    def __init__(self) -> None:
        self.graph = Graph()
        self.position: Position | None = None
        self._known: dict[Term, int] = {}

    def node(self, term: Term) -> int:
        """The node of a tensor, or of any other input of a network."""
        if not is_ground(term):
            raise NetworkError(f"{show(term)} has a variable that is not bound")
        known, pending = self._known, [term]
        while pending:
            current = pending[-1]
            operation, operands, detail = _parse(current)
            if missing := [operand for operand in operands if operand not in known]:
                pending += reversed(missing)
            else:
                node = operation, tuple(known[operand] for operand in operands), detail
                known[pending.pop()] = self.graph.add(node, self.position)
        return known[term]


def _parse(term: Term) -> tuple[tuple, Sequence[Term], object]:
    """A term's operation, its operands and its detail."""
    if (number := slot_number(term)) is not None:
        return SLOT, (), number
    if inner := arguments(term, "tensor", 1):
        return _parse_tensor(inner[0])
    items, tail = split_list(term)
    if items and tail == NIL and all(arguments(item, "tensor", 1) for item in items):
        return ("builtin", "stack", len(items)), items, None
    if numbers := slots_in(term):
        return ("fill", term, numbers), list(map(slot, numbers)), None
    return TERM, (), term


def _parse_tensor(term: Term) -> tuple[tuple, Sequence[Term], object]:
    if call := arguments(term, "nn", 2):
        if type(call[0]) is not str:
            raise NetworkError(f"a network's name is an atom, not {show(call[0])}")
        return ("network", call[0], len(inputs := one_or_many(call[1]))), inputs, None
    if call := arguments(term, "builtin", 2):
        operands, tail = split_list(call[1])
        if tail != NIL or not operands:
            raise NetworkError(f"{show(call[0])} takes a list with items, not {show(call[1])}")
        kind = ("embed",) if call[0] == "embed" else ("builtin", call[0], len(operands))
        return kind, operands, None
    if type(term) is Struct:
        return ("source", term.name, len(term.args)), term.args, None
    if type(term) is not str:
        raise NetworkError(f"expected tensor(Source(Index)), not tensor({show(term)})")
    return ("source", term, 0), (), None
