"""Turning the weights of ground choices into nodes of a graph."""

from collections.abc import Sequence, Set

from nsprolog.errors import Error, NetworkError, SemiringError
from nsprolog.ground.formula import Choice
from nsprolog.ground.weights import (
    Embedded,
    Labels,
    Learnable,
    Neural,
    TensorValue,
    Vector,
    Weight,
    term_of,
)
from nsprolog.model import choices
from nsprolog.model.elements import ElementKey
from nsprolog.model.execution import Resources
from nsprolog.model.graph import Graph
from nsprolog.model.networks import IDENTITY, Elements, unknown_network
from nsprolog.model.parameters import Layout
from nsprolog.model.sharing.slots import slots_in
from nsprolog.model.tensor_terms import Network, TensorTerms
from nsprolog.semirings.labels import check_lists, weight_size
from nsprolog.semirings.weighting import explicit_labels, number_of
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Term, arguments, is_ground, make_list, one_or_many


class Translator:
    """Knows, for a model's semiring and networks, what each kind of weight means."""

    def __init__(self, model: Resources, sums_proofs: bool = False) -> None:
        self._sums_proofs = sums_proofs
        self._semiring, self._weighting = model.semiring, model.semiring.weighting
        self._returns, self._parameters = model.networks.returns, model.weights
        self.element_networks = sorted(n for n, kind in self._returns.items() if kind is Elements)

    def may_give_labels(self, kinds: Set[type]) -> bool:
        """Whether weights of these kinds may be labels, which need not sum to one."""
        return (
            Labels in kinds or Embedded in kinds or bool(Neural in kinds and self.element_networks)
        )

    def gives_labels(self, choice: Choice) -> bool:
        """Whether a choice gives its labels directly, in place of weights."""
        if isinstance(first := choice.weights[0], Neural):
            return first.network in self.element_networks
        return isinstance(first, Labels | Embedded)

    def outcome_count(self, choice: Choice) -> int:
        """The number of heads of a choice, and one more if it may pick none of them."""
        try:
            if isinstance(first := choice.weights[0], Neural):
                self._identity_input(
                    first
                )  # before compiling, which shared choices could make endless
            return self._weighting.outcome_count(choice)
        except Error as error:
            raise error.at(choice.position) from None

    def graph(self, ground: Sequence[Choice]) -> tuple[Graph, list[int]]:
        """A graph that computes the choices' weights, and the node of each choice."""
        terms, nodes = TensorTerms(), []
        for choice in ground:
            terms.position = choice.position
            try:
                nodes.append(self._node(choice, terms))
            except Error as error:
                raise error.at(choice.position) from None
        for node, position in enumerate(terms.graph.positions):
            operation = terms.graph.operation(node)
            if isinstance(operation, Network) and operation.name not in self._returns:
                raise unknown_network(operation.name, self._returns).at(position)
        return terms.graph, nodes

    def _node(self, choice: Choice, terms: TensorTerms) -> int:
        weights, first = choice.weights, choice.weights[0]
        shape = len(weights), self._weighting.has_none(choice)
        if labels := explicit_labels(weights):
            return terms.add(choices.WrittenLabels(*shape), detail=tuple(map(_numbers, labels)))
        if keys := [weight for weight in weights if isinstance(weight, Embedded)]:
            if len(keys) < len(weights):
                raise SemiringError("if one head of a disjunction has embed(Key), all must")
            _instance(make_list(weight.key for weight in keys))
            return terms.add(choices.LearnedLabels(*shape), detail=tuple(map(ElementKey.of, keys)))
        if isinstance(first, Neural) and (choice.exhaustive or len(weights) == 1):
            name, reads = str(first.network), [self._output(first, terms)]
            if self.gives_labels(choice):
                return terms.add(choices.NeuralLabels(*shape, name, self._sums_proofs), reads)
            return terms.add(choices.NeuralWeights(*shape, name, not choice.exhaustive), reads)
        if learnable := [weight for weight in weights if isinstance(weight, Learnable)]:
            _instance(make_list(term for weight in learnable for term in weight.instance))
            layout = Layout.of(choice, self._weighting)
            operation = choices.LearnedShares(*shape, tuple(x is None for x in layout.fixed))
            return terms.add(operation, detail=(self._parameters.key(choice), layout))
        return self._written(choice, shape, terms)

    def _written(self, choice: Choice, shape: tuple[int, bool], terms: TensorTerms) -> int:
        weights, size = choice.weights, weight_size(self._semiring)
        if all(isinstance(weight, float) for weight in weights):
            numbers = tuple(self._weighting.outcome_weights(choice))
            return terms.add(choices.WrittenWeights(*shape, 1), detail=numbers)
        rows = [weight.parts if isinstance(weight, Vector) else (weight,) for weight in weights]
        for weight, row in zip(weights, rows):
            if Learnable in map(type, row):
                raise SemiringError("t(...) cannot be part of a list of weights")
            if isinstance(weight, Vector) and (size == 1 or len(row) != size):
                wanted = f"a number or a list of {size}" if size > 1 else "a number"
                raise SemiringError(f"the weight {show(weight.term)} is not {wanted}")
        settled = self._weighting.settled
        rows = [(settled(x) if isinstance(x, float) else x, *rest) for x, *rest in rows]
        if all(len(row) > 1 and all(isinstance(x, float) for x in row) for row in rows):
            lists = tuple(tuple(map(number_of, row)) for row in rows)
            check_lists(self._semiring, lists)
            return terms.add(choices.WrittenWeights(*shape, size), detail=lists)
        joined = [
            terms.add(choices.JoinedWeight(len(row)), [self._number(part, terms) for part in row])
            for row in rows
        ]
        return terms.add(choices.ComputedWeights(*shape), joined)

    def _number(self, weight: Weight, terms: TensorTerms) -> int:
        if isinstance(weight, Neural):
            operation = choices.NeuralWeights(1, False, str(weight.network), is_fact=True)
            return terms.add(operation, [self._output(weight, terms)])
        return terms.node(term_of(weight if isinstance(weight, TensorValue) else number_of(weight)))

    def _output(self, weight: Neural, terms: TensorTerms) -> int:
        given = self._identity_input(weight)
        return terms.weights(weight.term) if given is None else terms.node(given)

    def _identity_input(self, weight: Neural) -> Term | None:
        """The tensor that the built-in network ``identity`` passes on, if this weight calls it."""
        if weight.network != IDENTITY or IDENTITY in self._returns:
            return None
        items = one_or_many(weight.inputs)
        if len(items) != 1 or not arguments(items[0], "tensor", 1):
            wanted = "identity takes one tensor, such as an input or tensor(target(7))"
            raise NetworkError(f"{wanted}, not {show(weight.inputs)}")
        return items[0]


def _numbers(label: Weight) -> float | tuple[float, ...]:
    return tuple(map(number_of, label.parts)) if isinstance(label, Vector) else number_of(label)


def _instance(term: Term) -> Term:
    if not is_ground(term):
        raise SemiringError("this weight's parameter is named by a variable that is not bound")
    if slots_in(term):
        raise SemiringError("a parameter cannot be named by a tensor that is given as an input")
    return term
