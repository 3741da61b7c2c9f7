"""Evaluating many prepared goals together, with one call of each network."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from nsprolog.evaluate import dispatch
from nsprolog.evaluate.scalar import ZeroEvidence
from nsprolog.model.choices import ChoiceOperation
from nsprolog.model.execution import Column, Execution, Ragged, Resources
from nsprolog.model.mixtures import Mixtures
from nsprolog.model.templates import Prepared, Template
from nsprolog.model.values import select
from nsprolog.semirings.labels import encodes_alike


def choice_table(
    execution: Execution, nodes: Sequence[int], counts: Sequence[int], encoded: bool = False
) -> Tensor:
    """The weights [batch, outcomes] of some choices, or their labels where those are needed."""
    semiring, graph = execution.model.semiring, execution.graph
    gives_labels = (isinstance(o, ChoiceOperation) and o.gives_labels for o in graph.operations)
    encoded = encoded or any(gives_labels) or not encodes_alike(semiring)
    if not nodes:
        return execution.label_like.new_zeros(execution.batch, 0, *[semiring.dim] * encoded)
    return execution.values.table(
        tuple(nodes),
        tuple(counts),
        lambda node, block: graph.operation(node).outcomes(semiring, block, encoded),
    )


def evaluate_template(
    model: Resources, template: Template, columns: Sequence[Column], batch: int, log: bool
) -> Tensor:
    """The values, or scores if `log`, of all roots of one template: [batch, roots, ...]."""
    execution = Execution(model, template.graph, columns, batch)
    table = choice_table(execution, template.nodes, template.outcome_counts)
    return evaluate_table(execution, template.circuit, table, log)


def evaluate_goals(
    model: Resources, goals: Sequence[Prepared], log: bool, known: Mixtures
) -> Tensor:
    """The values at the roots of each goal in turn, ``[roots, ...]``."""
    if not goals:
        return model.like.new_empty(0)
    template = goals[0].template
    if all(goal.template is template for goal in goals):
        try:
            columns = [_column(values) for values in zip(*[goal.values for goal in goals])]
            values = evaluate_template(model, template, columns, len(goals), log)
        except Ragged:
            pass
        except ZeroEvidence as error:
            raise error.at(goals[error.example or 0].position) from None
        else:
            width = values.shape[1]
            places = [row * width + root for row, goal in enumerate(goals) for root in goal.roots]
            return select([values.flatten(0, 1)], places, 0)
    try:
        return _evaluate_mixed(model, goals, log, known)
    except ZeroEvidence:
        for goal in goals:  # alone, the one to blame gives its position
            evaluate_goals(model, [goal], log, known)
        raise


def evaluate_table(execution: Execution, circuits: Any, table: Tensor, log: bool) -> Tensor:
    """The roots of one or more circuits, from the `table` of their weights or labels.

    They are in the model's type, though never in half precision, which small values outrun.
    """
    evaluate = dispatch.log_scores if log else dispatch.values
    values = evaluate(circuits, execution.model.semiring, table)
    wide = torch.promote_types(execution.dtype, torch.float32)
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


def _evaluate_mixed(
    model: Resources, goals: Sequence[Prepared], log: bool, known: Mixtures
) -> Tensor:
    mixture = known.of(goals)
    given = [goals[number].values[slot][None] for number, slot in mixture.given]
    execution = Execution(model, mixture.graph, given)
    table = choice_table(execution, mixture.nodes, mixture.counts)
    results = []
    sizes = [count * circuit.label_count for circuit, count in mixture.calls]
    *pieces, remainder = table.split([*sizes, table.shape[1] - sum(sizes)], 1) if sizes else [table]
    for (circuit, count), piece in zip(mixture.calls, pieces):
        piece = piece[0].unflatten(0, (count, circuit.label_count))
        results.append(evaluate_table(execution, circuit, piece, log).flatten(0, 1))
    if mixture.rest:
        results.append(evaluate_table(execution, mixture.rest, remainder, log)[0])
    return select(results, mixture.places, 0)
