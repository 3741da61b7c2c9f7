"""Laying out goals of different templates as one graph, so that each network is called once."""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import Any

from torch import Tensor

from nsprolog.model.graph import Graph, Node
from nsprolog.model.templates import Prepared, Template
from nsprolog.model.tensor_terms import CONSTANT, SLOT

# With more elements than this, the examples of one circuit pay for an evaluation of their own.
_WORTH_A_CALL = 20_000
_MOST_NODES_KEPT, _MOST_SEEN = 300_000, 10_000


class Mixture:
    """The layout of one batch, which holds none of its tensors.

    given: for each of the graph's slots, the goal that fills it and the place among its values.
    nodes, counts: the node and the number of outcomes of each choice of each circuit in turn.
    calls: the first circuits, each with the number of goals that it takes as a batch.
    rest: the other circuits, which stand side by side.
    places: where the roots of each goal in turn are among those of the circuits.
    """

    def __init__(self, goals: Sequence[Prepared]) -> None:
        groups: dict[Template, list[int]] = {}
        for number, goal in enumerate(goals):
            groups.setdefault(goal.template, []).append(number)
        self.calls: list[tuple[Any, int]] = []
        order, rest = list[int](), list[int]()
        for template, members in groups.items():
            if len(members) > 1 and len(members) * template.circuit.element_count > _WORTH_A_CALL:
                self.calls.append((template.circuit, len(members)))
                order += members
            else:
                rest += members
        self.rest = [goals[number].template.circuit for number in rest]
        order += rest
        templates = [goals[number].template for number in order]

        self.graph = graph = Graph()
        slot, constant = graph.kind(SLOT), graph.kind(CONSTANT)
        kinds = {
            t: [-1 if o == SLOT else graph.kind(o) for o in t.graph.operations] for t in groups
        }
        self.given: list[tuple[int, int]] = []
        self.nodes: list[int] = []
        for number, template in zip(order, templates):
            slots: list[Node] = []
            for place, value in enumerate(goals[number].values):
                if isinstance(value, Tensor):
                    slots.append((slot, (), len(self.given)))
                    self.given.append((number, place))
                else:
                    slots.append((constant, (), value))
            moved = graph.include(template.graph, kinds[template], slots)
            self.nodes += map(moved.__getitem__, template.nodes)
        self.counts = list(chain.from_iterable(t.outcome_counts for t in templates))
        first = dict(zip(order, accumulate((len(t.circuit.roots) for t in templates), initial=0)))
        self.places = [first[at] + root for at, goal in enumerate(goals) for root in goal.roots]


class Mixtures:
    """Keeps the layouts of batches that come a second time, as validation's and the polish's do."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._kept: dict[Any, Mixture] = {}
        self._room = _MOST_NODES_KEPT

    def of(self, goals: Sequence[Prepared]) -> Mixture:
        """The layout of a batch."""
        key = tuple([(goal.template, goal.roots, *map(_constant, goal.values)) for goal in goals])
        if mixture := self._kept.get(key):
            return mixture
        mixture = Mixture(goals)
        size = len(mixture.graph.nodes) + len(mixture.nodes) + len(goals)
        if len(self._seen) > _MOST_SEEN:
            self._seen, self._kept, self._room = set(), {}, _MOST_NODES_KEPT
        if (digest := hash(key)) in self._seen and size <= self._room:
            self._kept[key], self._room = mixture, self._room - size
        self._seen.add(digest)
        return mixture


def _constant(value: Any) -> Any:
    return None if isinstance(value, Tensor) else value
