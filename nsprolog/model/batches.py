"""Evaluating many prepared goals together, with one call of each network."""

from collections.abc import Sequence
from itertools import accumulate, chain

import torch
from torch import Tensor

from nsprolog.circuit import Circuit
from nsprolog.evaluate import dispatch
from nsprolog.evaluate.scalar import ZeroEvidence
from nsprolog.model.execution import Column, Execution, Ragged, Resources
from nsprolog.model.graph import SLOT, Graph, Node, select
from nsprolog.model.templates import Prepared, Template
from nsprolog.model.translation import TERM
from nsprolog.semirings.base import Semiring
from nsprolog.semirings.labels import encodes_alike

# With more elements than this, the examples of one circuit pay for an evaluation of their own.
_WORTH_A_CALL = 20_000


def evaluate_circuits(
    circuits: Circuit | list[Circuit], semiring: Semiring, table: Tensor, log: bool
) -> Tensor:
    """Values or log-probabilities ``[batch, roots, ...]``, from outcomes' weights or labels."""
    return (dispatch.log_scores if log else dispatch.values)(circuits, semiring, table)


def evaluate_template(
    model: Resources, template: Template, columns: Sequence[Column], batch: int, log: bool
) -> tuple[Tensor, torch.dtype]:
    """All roots of one template for a batch, and the type in which to return them."""
    execution = Execution(model, template.graph, columns, batch)
    encoded = template.is_labelled or not encodes_alike(model.semiring)
    parts, starts = execution.table(template.nodes, encoded)
    table = select(parts, _columns(starts, template.outcome_counts), 1)
    return evaluate_circuits(template.circuit, model.semiring, table, log), execution.dtype


def evaluate_goals(model: Resources, goals: Sequence[Prepared], log: bool) -> Tensor:
    """The values at the roots of each goal in turn, ``[roots, ...]``."""
    if not goals:
        return model.like.new_empty(0)
    template = goals[0].template
    if all(goal.template is template for goal in goals):
        try:
            columns = [_column(values) for values in zip(*[goal.values for goal in goals])]
            values, dtype = evaluate_template(model, template, columns, len(goals), log)
        except Ragged:
            pass
        except ZeroEvidence as error:
            raise error.at(goals[error.example or 0].position) from None
        else:
            width = values.shape[1]
            places = [row * width + root for row, goal in enumerate(goals) for root in goal.roots]
            return cast(select([values.flatten(0, 1)], places, 0), dtype)
    try:
        return _evaluate_mixed(model, goals, log)
    except ZeroEvidence:
        for goal in goals:  # alone, the one to blame gives its position
            evaluate_goals(model, [goal], log)
        raise


def cast(values: Tensor, dtype: torch.dtype) -> Tensor:
    """Results in the model's type, though never in half precision, which small values outrun."""
    wide = torch.promote_types(dtype, torch.float32)
    return values.to(wide) if values.is_floating_point() else values


def _column(values: tuple) -> Column:
    are_tensors = [issubclass(kind, Tensor) for kind in set(map(type, values))]
    if not any(are_tensors):
        return values
    if not all(are_tensors):
        raise Ragged
    if len({(value.shape, value.dtype, value.device) for value in values}) > 1:
        raise Ragged
    return torch.stack(values)


def _columns(starts: Sequence[int], counts: Sequence[int]) -> list[int]:
    ends = map(int.__add__, starts, counts)
    return list(chain.from_iterable(map(range, starts, ends)))


def _evaluate_mixed(model: Resources, goals: Sequence[Prepared], log: bool) -> Tensor:
    groups: dict[Template, list[int]] = {}
    for number, goal in enumerate(goals):
        groups.setdefault(goal.template, []).append(number)
    calls, rest = [], []
    for template, members in groups.items():
        if len(members) > 1 and len(members) * template.circuit.element_count > _WORTH_A_CALL:
            calls.append(members)
        else:
            rest += members
    order = [*chain.from_iterable(calls), *rest]
    templates = [goals[number].template for number in order]

    graph = Graph()
    given: list[Column] = []
    nodes: list[int] = []
    for number, template in zip(order, templates):
        slots: list[Node] = []
        for value in goals[number].values:
            if isinstance(value, Tensor):
                slots.append((SLOT, (), len(given)))
                given.append(value[None])
            else:
                slots.append((TERM, (), value))
        nodes += map(graph.include(template.graph, slots).__getitem__, template.nodes)
    execution = Execution(model, graph, given)
    encoded = any(template.is_labelled for template in groups) or not encodes_alike(model.semiring)
    parts, starts = execution.table(nodes, encoded)
    counts = [count for template in templates for count in template.outcome_counts]
    table = select(parts, _columns(starts, counts), 1)

    results = []
    sizes = [len(members) * goals[members[0]].template.circuit.label_count for members in calls]
    *pieces, remainder = table.split([*sizes, table.shape[1] - sum(sizes)], 1) if calls else [table]
    for members, piece in zip(calls, pieces):
        circuit = goals[members[0]].template.circuit
        piece = piece[0].unflatten(0, (len(members), circuit.label_count))
        results.append(evaluate_circuits(circuit, model.semiring, piece, log).flatten(0, 1))
    if rest:
        circuits = [goals[number].template.circuit for number in rest]
        results.append(evaluate_circuits(circuits, model.semiring, remainder, log)[0])
    first = dict(zip(order, accumulate((len(t.answers) for t in templates), initial=0)))
    places = [first[number] + root for number, goal in enumerate(goals) for root in goal.roots]
    return cast(select(results, places, 0), execution.dtype)
