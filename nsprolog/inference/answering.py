"""Answers a question in a scalar semiring, without torch."""

from collections.abc import Sequence
from typing import Any

from nsprolog.circuit import Circuit
from nsprolog.compile import compile_formula
from nsprolog.evaluate import scalar
from nsprolog.ground.formula import TRUE, Formula
from nsprolog.inference.questions import Question, Results, evidence_error
from nsprolog.limits import Budget, collection_paused
from nsprolog.semirings.fixed.scalar import ScalarSemiring


def infer(
    question: Question, semiring: ScalarSemiring, budget: Budget, order: int | None = None
) -> Results:
    """The value of each answer. `order` is a seed for another vtree."""

    def is_impossible(evidence: list[int]) -> bool:
        try:
            _values(question.formula, [TRUE], evidence, semiring, budget, order)
        except scalar.ZeroEvidence:
            return True
        return False

    answers = [answer.literal for answer in question.answers] or [TRUE]
    evidence = [observation.literal for observation in question.observations]
    try:
        circuit, values = _values(question.formula, answers, evidence, semiring, budget, order)
    except scalar.ZeroEvidence:
        raise evidence_error(question.observations, is_impossible) from None
    return question.results(circuit, values, semiring.spec)


def _values(
    formula: Formula,
    answers: Sequence[int],
    evidence: Sequence[int],
    semiring: ScalarSemiring,
    budget: Budget,
    order: int | None,
) -> tuple[Circuit, list[Any]]:
    with collection_paused():
        circuit, numbers = compile_formula(
            formula,
            answers,
            evidence,
            lambda number: semiring.outcome_count(formula.choices[number]),
            scoped=not all(map(semiring.sums_to_one, formula.choices)),
            budget=budget,
            order=order,
        )
        with budget.stage("evaluating"):
            return circuit, scalar.solve(circuit, semiring, [formula.choices[n] for n in numbers])
