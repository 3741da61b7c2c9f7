"""A question on a large Bayesian network, answered from its tables with no circuit."""

from collections.abc import Callable, Sequence
from decimal import Decimal, localcontext
from itertools import chain
from math import fsum
from typing import Any
from weakref import WeakKeyDictionary

from nsprolog.compile.problem import extract
from nsprolog.dense.marginals import STAGE, chances
from nsprolog.dense.network import Network, Unsuited
from nsprolog.dense.sources import AtomFinder, GroundProgram, rules_of
from nsprolog.evaluate.scalar import fold
from nsprolog.ground.formula import FALSE, TRUE, Choice
from nsprolog.ground.theory import Theory
from nsprolog.inference.answering import Inquiry, evidence_error
from nsprolog.inference.labelling import ScalarLabelling, as_written
from nsprolog.inference.questions import Question, Results, pose
from nsprolog.limits import collection_paused
from nsprolog.semirings.fixed.scalar import DECIMALS, FixedScalar
from nsprolog.semirings.weighting import PROBABILITIES

_SMALLEST_SHARE = Decimal("1e-290")
# Each theory's version, and the network that it was then, if any.
_PROGRAMS: WeakKeyDictionary[Theory, tuple[int, GroundProgram | None]] = WeakKeyDictionary()


def written_results(inquiry: Inquiry) -> Results | None:
    """The results of a program that is a network as it is written, with no search at all."""
    theory, labelling = inquiry.theory, inquiry.labelling
    if not isinstance(labelling, ScalarLabelling) or labelling.current is not as_written:
        return None
    if inquiry.request.weights or not labelling.semiring.sums_to_one:
        return None
    try:
        with collection_paused():
            version, program = _PROGRAMS.get(theory, (None, None))
            if version != theory.version:
                _PROGRAMS[theory] = theory.version, None
                with inquiry.budget.stage("grounding"):
                    program = GroundProgram(theory, _written_chances)
                _PROGRAMS[theory] = theory.version, program
            if program is None or any(truth is None for _, truth in inquiry.request.evidence):
                return None
            question = pose(AtomFinder(inquiry.grounder, program), inquiry.request)
            if any(question.formula.nodes[abs(x)] for x in question.literals if abs(x) != TRUE):
                return None  # an open goal was observed
            return _results(inquiry, question, program.network, labelling.semiring, lambda: None)
    except Unsuited:
        return None


def _written_chances(choice: Choice) -> Sequence[float]:
    weights = PROBABILITIES.outcome_weights(choice)
    if len(weights) > len(choice.heads) or (total := fsum(weights)) < 1 + 1e-13:
        return weights
    return [weight / total for weight in weights]  # or rounded tables would sway their ancestors


def grounded_results(inquiry: Inquiry) -> Results | None:
    """The results of a question whose ground program is a network, in a semiring that rescales."""
    question, labelling = inquiry.question, inquiry.labelling
    semiring, _ = labelling.labels([])
    if not isinstance(semiring, FixedScalar) or not semiring.definition.sums_to_one:
        return None
    is_scoped = not labelling.sums_to_one(question.formula.kinds)
    with inquiry.budget.stage(STAGE), collection_paused(), localcontext(DECIMALS):
        formula = (question.relevant() if is_scoped else question).formula
        answers = [answer.literal for answer in question.answers]
        evidence = [seen.literal for seen in question.observations]
        problem, numbers = extract(
            formula, question.literals, [], lambda x: labelling.outcome_count(formula.choices[x])
        )
        if problem.cycles:
            return None
        _, rows = labelling.labels([formula.choices[number] for number in numbers])
        shares = {}
        for variable, row in zip(problem.labels, rows):
            total = sum(row)
            if not total or min(filter(None, row)) < _SMALLEST_SHARE * total:
                return None
            shares[variable] = [float(label / total) for label in row]

    def totals() -> list[Decimal] | None:
        if not is_scoped:
            return None
        from nsprolog.compile.scopes import scope_totals

        circuit = scope_totals(formula, answers, evidence, dict(zip(numbers, map(len, rows))))
        values = fold(circuit, semiring, chain.from_iterable(rows))
        return [values[root] for root in circuit.roots]

    # The problem has merged equal atoms, so the question must speak of those that are left.
    same = problem.answers[len(answers) :]
    merged = question._replace(
        answers=[x._replace(literal=new) for x, new in zip(question.answers, problem.answers)],
        observations=[x._replace(literal=new) for x, new in zip(question.observations, same)],
    )
    try:
        with collection_paused():
            return _results(inquiry, merged, Network(rules_of(problem, shares)), semiring, totals)
    except Unsuited:
        return None


def _results(
    inquiry: Inquiry,
    question: Question,
    network: Network,
    semiring: Any,
    totals: Callable[[], list[Decimal] | None],
) -> Results:
    def solved(network: Network, part: Question) -> list[Decimal] | None:
        # To the network, true is an atom without rules like any other, so its sign is turned.
        literals = [-x if x in (TRUE, FALSE) else x for x in part.literals]
        count = len(part.answers)
        return chances(network, literals[:count], literals[count:], inquiry.budget)

    with localcontext(DECIMALS):
        if (values := solved(network, question)) is None:
            raise evidence_error(question, lambda part: solved(network, part) is None)
        possible: Sequence[Decimal] = values
        is_doubtful = not all(value or x.asked for value, x in zip(values, question.answers))
        if is_doubtful and any(0 in rule[1] for rule in network.rules):
            # An answer is listed if it holds in some world, even one of the probability 0.
            even = [(heads, [1 / len(row)] * len(row), body) for heads, row, body in network.rules]
            possible = solved(Network(even), question) or values
        if scales := totals():
            values = [value * scale for value, scale in zip(values, scales)]
        rows = zip(question.answers, values, possible)
        kept = [(x.term, semiring.decode(value)) for x, value, holds in rows if holds or x.asked]
    return Results(kept, inquiry.labelling.name, question.operators)
