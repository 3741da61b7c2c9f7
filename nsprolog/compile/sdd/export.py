"""SDDs as the text of .sdd and .vtree files, for other tools."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from nsprolog.circuit import Builder
from nsprolog.compile.problem import STAGE, extract
from nsprolog.compile.sdd.task import Task
from nsprolog.ground.formula import Formula
from nsprolog.limits import Budget


class SddTexts(NamedTuple):
    """A vtree and some SDDs over it. Variable `v` is the formula's choice ``choices[v - 1]``."""

    vtree: str
    sdds: list[str]
    choices: list[int]


def sdd_texts(
    formula: Formula, answers: Sequence[int], evidence: Sequence[int], budget: Budget | None = None
) -> SddTexts:
    """The SDD of each answer together with the evidence. Every choice must be Boolean.

    A vtree cannot be empty, so with no choice in play it has one variable that nothing uses.
    """
    from nsprolog.compile.sdd.isolation import compile_tasks
    from nsprolog.compile.sdd.ordering import variable_order

    budget = budget or Budget()
    with budget.stage(STAGE):
        problem, choices = extract(formula, answers, evidence, lambda choice: 2)
        order = variable_order(problem, None)
        task = Task(problem, order, inf, as_text=True)
        ((vtree, _, *sdds),) = compile_tasks([task], Builder(0), budget)
    choice_of = dict(zip(problem.labels, choices))
    return SddTexts(vtree, sdds, [choice_of[variable] for variable in order])
