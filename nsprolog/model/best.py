"""The best instances of a model's goals."""

from collections.abc import Callable
from typing import Any

from nsprolog.ground.examples import hiding
from nsprolog.inference.answering import Inquiry
from nsprolog.inference.best import best_answers
from nsprolog.inference.questions import Results, request_of
from nsprolog.limits import Budget
from nsprolog.model.goals import Goal, GoalReader, hidden_facts
from nsprolog.model.labelling import ModelLabelling
from nsprolog.syntax.terms import Term, struct, substitute

_INPUTS = "input"


def best_instances(
    model: Any, goal: Goal | Term, top: int, find: Callable[[Inquiry, int], Results] = best_answers
) -> Results:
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
        return find(Inquiry(theory, labelling, request, Budget(model.limits)), top)
