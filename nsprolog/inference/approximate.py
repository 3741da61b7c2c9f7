"""The semantics of worlds, approximately: values are estimated from samples, with intervals."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal, localcontext
from itertools import chain, islice
from typing import Any, TypeAlias

from nsprolog.approximate.accuracy import (
    PROMISED_ERROR,
    STAGE,
    Accuracy,
    Estimate,
    progress,
    wilson,
)
from nsprolog.approximate.simulation import Simulation
from nsprolog.compile.problem import extract
from nsprolog.compile.scopes import scope_totals
from nsprolog.errors import LimitError, SemiringError, TooHard
from nsprolog.evaluate.scalar import ZeroEvidence, fold
from nsprolog.ground.formula import Formula
from nsprolog.ground.relevance import relevant
from nsprolog.inference import worlds as exact
from nsprolog.inference.answering import Inquiry, compile_question, evidence_error
from nsprolog.inference.labelling import Labelling
from nsprolog.inference.probabilities import probabilities
from nsprolog.inference.questions import Compiled, Question, Results
from nsprolog.inference.single_worlds import fitting_worlds, is_worth_grounding
from nsprolog.limits import Budget
from nsprolog.semirings.fixed.definitions import PROBABILITY
from nsprolog.semirings.fixed.scalar import DECIMALS, FixedScalar
from nsprolog.semirings.spec import scalar_semiring
from nsprolog.syntax.terms import Term, standard_order

_ROUNDING = Decimal("1e-20")
_WORLDS_PER_REVIEW = 400

_Rows: TypeAlias = list[tuple[Term, Estimate]]

# What needs a circuit, such as the most probable world, is still worked out exactly.
compile_answers = exact.compile_answers


def estimate_answers(inquiry: Inquiry, shortcut: bool = True) -> Results:
    """Each answer's value and interval. Without the `shortcut`, even cheap parts are sampled."""
    labelling, budget = inquiry.labelling, inquiry.budget
    semiring, accuracy = _summing(labelling), labelling.mode.accuracy or Accuracy()
    worlds = math.ceil((accuracy.error or PROMISED_ERROR) ** -2)
    if shortcut and (results := exact.written_results(inquiry)) is not None:
        return _without_error(results)
    if shortcut and (results := exact.summarised_results(inquiry)) is not None:
        return _without_error(results)
    if is_worth_grounding(inquiry, worlds):
        if shortcut and (results := exact.grounded_results(inquiry)) is not None:
            return _without_error(results)

        def rows_of(question: Question) -> _Rows | None:
            with suppress(ZeroEvidence):
                return _from_formula(question, labelling, budget, shortcut)
            return None

        if (rows := rows_of(inquiry.question)) is None:
            raise evidence_error(inquiry.question, lambda part: rows_of(part) is None)
    else:
        found = _from_single_worlds(inquiry, accuracy)
        rows = [(term, _decoded(semiring, estimate, 1)) for term, estimate in found]
    results = Results([(t, row.value) for t, row in rows], labelling.name, inquiry.theory.operators)
    results.intervals = {text: (row.low, row.high) for text, (_, row) in zip(results, rows)}
    results.disputed = [text for text, (_, row) in zip(results, rows) if not row.agrees]
    return results


results_of = estimate_answers


def _without_error(results: Results) -> Results:
    results.intervals = {text: (value, value) for text, value in results.items()}
    return results


def compile_or_simulate(question: Question, labelling: Labelling, budget: Budget) -> Compiled:
    """A circuit if that is cheap, and otherwise a `Simulation` in its place."""
    if question.summaries:
        return compile_question(question, labelling, budget)
    with suppress(TooHard):
        return compile_question(question, labelling, budget.cheap())
    formula, count = question.relevant().formula, len(question.answers)
    answers, evidence = question.literals[:count], question.literals[count:]
    problem, numbers = extract(
        formula, answers, evidence, lambda number: labelling.outcome_count(formula.choices[number])
    )
    counts = dict(zip(numbers, map(len, problem.labels.values())))
    totals = scope_totals(formula, answers, evidence, counts)
    simulation: Any = Simulation(problem, labelling.mode.accuracy or Accuracy(), totals)
    choices = [formula.choices[number] for number in numbers]
    return Compiled(simulation, choices, [answer.term for answer in question.answers], numbers)


def _from_single_worlds(inquiry: Inquiry, accuracy: Accuracy) -> _Rows:
    """The answers that some world has, or that were asked for. At a limit, the best so far."""
    hits: Counter[Term] = Counter()
    rows: _Rows = []
    count = 0
    worlds = fitting_worlds(inquiry, accuracy.seed)
    with inquiry.budget.stage(STAGE) as sizes:
        try:
            while not count or any(e.error > (accuracy.error or PROMISED_ERROR) for _, e in rows):
                for world in islice(worlds, _WORLDS_PER_REVIEW):
                    hits.update(
                        {a.term: int(holds) for a, holds in world.found if holds or a.asked}
                    )
                    count += 1
                rows = _shares_of(hits, count)
                inquiry.budget.check(STAGE, progress([estimate for _, estimate in rows]))
        except LimitError:
            # A world that does not end has no answers, so leaving it out would bias them all.
            if not (count and inquiry.budget.is_spent):
                raise
        sizes["worlds"] = count
    return _shares_of(hits, count)


def _shares_of(hits: Counter[Term], count: int) -> _Rows:
    ordered = sorted(hits, key=standard_order)
    return [(t, Estimate.of(*wilson(hits[t] / count, count))) for t in ordered]


def _from_formula(
    question: Question, labelling: Labelling, budget: Budget, shortcut: bool
) -> _Rows:
    """A sum over worlds is a probability under the labels' shares, times their scope's totals."""
    semiring, formula = _summing(labelling), question.formula
    answers = [answer.literal for answer in question.answers]
    evidence = [observation.literal for observation in question.observations]
    if is_scoped := not labelling.sums_to_one(formula.kinds):
        formula = relevant(formula, question.literals)
    if not semiring.divide:  # the evidence is part of each answer, and last stands alone
        answers = [formula.add_node([(answer, *evidence)]) for answer in answers]
        answers, evidence = [*answers, formula.add_node([tuple(evidence)])], []
    labels: dict[int, list[Decimal]] = {}

    def outcome_count(number: int) -> int:
        return labelling.outcome_count(formula.choices[number])

    def chances(numbers: list[int]) -> list[list[Decimal]]:
        choices = [formula.choices[number] for number in numbers]
        rows = map(semiring.labels, choices, labelling.current(choices))
        labels.update(zip(numbers, (list(map(Decimal, row)) for row in rows)))
        return list(map(_shares, labels.values()) if is_scoped else labels.values())

    path = outcome_count, chances, labelling.mode.accuracy or Accuracy(), budget, shortcut
    found = probabilities(formula, answers, evidence, *path)
    if not (semiring.divide or found[-1]):
        raise ZeroEvidence
    with localcontext(DECIMALS):
        totals = _totals(formula, answers, evidence, labels) if is_scoped else [1] * len(answers)
        never = Estimate(Decimal(0), Decimal(0), Decimal(0))
        return [
            (answer.term, _decoded(semiring, estimate or never, total))
            for answer, estimate, total in zip(question.answers, found, totals)
            if estimate or answer.asked
        ]


def _summing(labelling: Labelling) -> FixedScalar:
    is_plain = labelling.spec == labelling.name and not labelling.has_unwritten_parameters
    semiring = scalar_semiring(labelling.name) if is_plain else None
    if not (isinstance(semiring, FixedScalar) and semiring.definition.plus == "sum"):
        raise refusal(labelling)
    return semiring


def refusal(labelling: Labelling) -> SemiringError:
    """The error for a semiring whose values samples do not give."""
    return SemiringError(
        f"the method approximate cannot estimate values in {labelling.name}: samples give "
        "only plain sums over worlds, as in probability, log and pnorm with one p"
    )


def _shares(labels: list[Decimal]) -> list[Decimal]:
    total = sum(labels)
    # Where the total is zero any shares will do, as the total brings the zero back.
    return [label / total if total else 1 / Decimal(len(labels)) for label in labels]


def _totals(
    formula: Formula, answers: list[int], evidence: list[int], labels: dict[int, list[Decimal]]
) -> Sequence[Any]:
    """For each answer, the product of the totals of the choices that only its scope has."""
    counts = {number: len(row) for number, row in labels.items()}
    circuit = scope_totals(formula, answers, evidence, counts)
    values = fold(circuit, FixedScalar(PROBABILITY), chain.from_iterable(labels.values()))
    if not all(values[node] for node in circuit.given):
        raise ZeroEvidence
    return [values[node] for node in circuit.roots]


def _decoded(semiring: FixedScalar, estimate: Estimate, total: Any) -> Estimate:
    value, low, high = (semiring.decode(each * total) for each in estimate[:3])
    if isinstance(value, Decimal):  # a count, which may have more digits than decimals keep
        value, low, high = map(round, (value, low * (1 - _ROUNDING), high * (1 + _ROUNDING)))
    return Estimate(value, min(low, high), max(low, high), estimate.agrees)
