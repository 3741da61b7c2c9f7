"""Indicators: labels that follow the truth of atoms, so that one circuit serves all their values.

An indicator is a new choice that the evidence ties to some literals. Each term of the evidence's
circuit then has exactly one of its labels as a factor: that of the literal which holds.
"""

from collections.abc import Iterable, Sequence
from copy import copy

from nsprolog.ground.formula import Choice, Formula
from nsprolog.ground.grounder import Observation
from nsprolog.inference.questions import Question

_NAME = "$indicator"


def with_indicators(
    question: Question, cases: Iterable[Sequence[int]]
) -> tuple[Question, list[int]]:
    """The question with an indicator for each of `cases`, and the numbers of those choices.

    A case is some literals of which exactly one holds in any world, such as ``(a, -a)``. Each has
    an outcome, in that order, and all have the same weight. The question's own formula is kept.
    """
    formula = copied(question.formula)
    numbers, ties = [], []
    for literals in cases:
        count = len(literals)
        numbers.append(len(formula.choices))
        outcomes = formula.add_choice(Choice((_NAME,) * count, (1 / count,) * count))
        ties.append(Observation(_NAME, True, formula.add_node([*zip(literals, outcomes)]), None))
    return question._replace(formula=formula, observations=question.observations + ties), numbers


def copied(formula: Formula) -> Formula:
    """A formula in which nodes and choices can be added or replaced, without changing this one."""
    formula = copy(formula)
    formula.nodes, formula.choices = list(formula.nodes), list(formula.choices)
    formula.kinds = set(formula.kinds)
    return formula
