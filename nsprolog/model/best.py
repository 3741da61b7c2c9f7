"""The best instances of a model's goals."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import torch

from nsprolog.errors import LimitError, check_count
from nsprolog.ground.examples import hiding
from nsprolog.inference.answering import Inquiry
from nsprolog.inference.best import best_answers, best_first, can_list
from nsprolog.inference.questions import Results, request_of
from nsprolog.limits import Budget
from nsprolog.model.goals import Goal, GoalReader, hidden_facts
from nsprolog.model.labelling import ModelLabelling, evaluation_mode
from nsprolog.model.sharing.slots import fill, slot_number
from nsprolog.syntax.terms import Struct, Term, struct, substitute

_INPUTS = "input"
_LISTING_STEPS = 5_000_000

_Found = TypeVar("_Found")


def best_instances(model: Any, goals: Sequence[Goal | Term], top: int) -> list[Results]:
    """The best of each goal. Goals whose instances can be listed exactly are one batch."""
    check_count("top", top)
    if len(goals) > 1 and not model.mode.accuracy and asking(model, goals[0], can_list):
        with suppress(LimitError), listing(model), torch.no_grad(), evaluation_mode(model):
            return [
                asking(model, goal, partial(_ranked, values, top))
                for goal, values in zip(goals, model.distributions(goals))
            ]
    return [asking(model, goal, partial(best_answers, top=top)) for goal in goals]


@contextmanager
def listing(model: Any) -> Iterator[None]:
    """Let a model ground only as long as it is worth to list all instances of a goal."""
    limits = model.limits
    model.limits = limits._replace(steps=min(limits.steps, _LISTING_STEPS))
    try:
        yield
    finally:
        model.limits = limits


def asking(model: Any, goal: Goal | Term, find: Callable[[Inquiry], _Found]) -> _Found:
    """What `find` makes of one goal. Its input `X` is written ``tensor(input('X'))``."""
    goal, theory = goal if isinstance(goal, Goal) else Goal(goal), model.theory
    inputs, resources = dict(goal.inputs or {}), model.resources()
    places = {name: struct("tensor", (struct(_INPUTS, (name,)),)) for name in inputs}
    if inputs:
        resources = resources._replace(tensors={**resources.tensors, _INPUTS: inputs})

    def filled(term: Term) -> Term:
        return substitute(term, lambda variable: places.get(variable.name, variable))

    request = request_of(theory, [goal.query], goal.evidence)
    evidence = [(filled(term), truth) for term, truth in request.evidence]
    request = request._replace(queries=list(map(filled, request.queries or ())), evidence=evidence)
    labelling = ModelLabelling(resources, model.mode)
    with hiding(theory, hidden_facts(goal, GoalReader(theory.operators, theory.term))):
        return find(Inquiry(theory, labelling, request, Budget(model.limits)))


def _ranked(values: dict[Term, torch.Tensor], top: int, inquiry: Inquiry) -> Results:
    (query,) = inquiry.request.queries or ()
    numbers = {instance: value.tolist() for instance, value in values.items()}
    rows = [(_named(each, query), numbers[each]) for each in best_first(numbers, inquiry)[:top]]
    return Results(rows, inquiry.labelling.name, inquiry.theory.operators)


def _named(instance: Term, query: Term) -> Term:
    """An instance, with the query's names for its inputs in place of a batch's numbers."""
    pending, names = [(instance, query)], {}
    for own, asked in pending:
        if type(own) is Struct and type(asked) is Struct:
            if (number := slot_number(own)) is None:
                pending += zip(own.args, asked.args)
            else:
                names[number] = asked
    return fill(instance, names.__getitem__)
