"""A question on a large Bayesian network, answered from its tables with no circuit.

The tables hold each label's share of its choice's total, as in `evaluate.scalar`.
"""

from collections.abc import Callable, Sequence
from decimal import Decimal, localcontext
from math import fsum
from weakref import WeakKeyDictionary

from nsprolog.compile.problem import extract
from nsprolog.dense.marginals import STAGE, chances
from nsprolog.dense.network import Network, TooWide, Unsuited
from nsprolog.dense.sources import AtomFinder, GroundProgram, rules_of
from nsprolog.evaluate.scalar import fold
from nsprolog.ground.formula import FALSE, TRUE, Choice
from nsprolog.ground.theory import Theory
from nsprolog.inference.answering import Inquiry, evidence_error
from nsprolog.inference.labelling import as_written
from nsprolog.inference.questions import Question, Results, pose
from nsprolog.limits import collection_paused
from nsprolog.semirings.fixed.scalar import DECIMALS, FixedScalar
from nsprolog.syntax.terms import Term

_SMALLEST_SHARE = Decimal("1e-290")
_ROUNDING = 1e-13
# For each theory, a version and a semiring, and the network that it was then, if any.
_PROGRAMS: WeakKeyDictionary[Theory, tuple[object, GroundProgram | None]] = WeakKeyDictionary()


class _Shares(list[float]):
    """The share that each label of a choice has of their `total`."""

    def __init__(self, labels: Sequence[Decimal]) -> None:
        self.total = total = sum(labels, Decimal())
        if not total or min(filter(None, labels)) < _SMALLEST_SHARE * total:
            raise Unsuited
        super().__init__([float(label / total) for label in labels])


def written_results(inquiry: Inquiry) -> Results | None:
    """The results of a program that is a network clause by clause, which needs no search."""
    return _attempt(_as_written, inquiry)


def grounded_results(inquiry: Inquiry) -> Results | None:
    """The results of a question whose ground program is a network."""
    return _attempt(_as_grounded, inquiry)


def _attempt(route: Callable[[Inquiry, FixedScalar], Results], inquiry: Inquiry) -> Results | None:
    semiring, _ = inquiry.labelling.labels([])
    if not isinstance(semiring, FixedScalar) or not semiring.definition.sums_to_one:
        return None
    try:
        with collection_paused(), localcontext(DECIMALS):
            return route(inquiry, semiring)
    except Unsuited:
        return None


def _as_written(inquiry: Inquiry, semiring: FixedScalar) -> Results:
    theory, request = inquiry.theory, inquiry.request
    removes = any(truth is None for _, truth in request.evidence)
    if inquiry.labelling.current is not as_written or request.weights or removes:
        raise Unsuited

    def shares(choice: Choice) -> Sequence[float]:
        if not semiring.sums_to_one:
            return _Shares(semiring.labels(choice))
        weights = semiring.weighting.outcome_weights(choice)
        total = fsum(weights)  # above one, a rounded table would sway its ancestors
        return weights if total < 1 + _ROUNDING else [weight / total for weight in weights]

    with inquiry.budget.stage("grounding"):
        known, program = _PROGRAMS.get(theory, (None, None))
        if known != (key := (theory.version, semiring.spec)):
            _PROGRAMS[theory] = key, None
            _PROGRAMS[theory] = key, (program := GroundProgram(theory, shares))
        if program is None:
            raise Unsuited
    question = pose(AtomFinder(inquiry.grounder, program), request)
    if any(question.formula.nodes[abs(x)] for x in question.literals if abs(x) != TRUE):
        raise Unsuited  # an open goal was observed
    values = _probabilities(inquiry, question, program.network)
    if not semiring.sums_to_one:
        formula, rows = program.formula()
        totals = {at: row.total for at, row in enumerate(rows) if isinstance(row, _Shares)}
        values = _rescaled(values, question._replace(formula=formula), totals, semiring)
    return _results(inquiry, question, values, semiring)


def _as_grounded(inquiry: Inquiry, semiring: FixedScalar) -> Results:
    try:
        return _from_formula(inquiry, semiring, inquiry.question, {})
    except TooWide:
        if 2 * len(inquiry.theory.made) < len(inquiry.question.formula.choices):
            raise  # its tables are not written out
    # The grounder takes a state that follows from one of a parent's to be that very atom, which
    # ties the variables together. A trace keeps them apart.
    question, grounder = inquiry.traced()
    return _from_formula(inquiry, semiring, question, getattr(grounder.trace, "atoms", {}))


def _from_formula(
    inquiry: Inquiry, semiring: FixedScalar, question: Question, names: dict[int, Term]
) -> Results:
    labelling, formula, count = inquiry.labelling, question.formula, len(question.answers)
    with inquiry.budget.stage(STAGE):
        problem, numbers = extract(
            formula,
            question.literals,
            [],
            lambda x: labelling.outcome_count(formula.choices[x]),
            names,
        )
        if problem.cycles:
            raise Unsuited
        rows = list(map(_Shares, labelling.labels([formula.choices[x] for x in numbers])[1]))
        network = Network(rules_of(problem, dict(zip(problem.labels, rows))))
    # The problem has merged equal atoms, so the question must speak of those that are left.
    kept = [x._replace(literal=new) for x, new in zip(question.answers, problem.answers)]
    seen = [
        x._replace(literal=new) for x, new in zip(question.observations, problem.answers[count:])
    ]
    values = _probabilities(inquiry, question._replace(answers=kept, observations=seen), network)
    if not labelling.sums_to_one(formula.kinds):
        values = _rescaled(values, question, {x: y.total for x, y in zip(numbers, rows)}, semiring)
    return _results(inquiry, question, values, semiring)


def _probabilities(inquiry: Inquiry, question: Question, network: Network) -> list[Decimal | None]:
    """That of each answer, or `None` for an instance of an open query that holds in no world."""

    def solved(network: Network, part: Question) -> list[Decimal] | None:
        # To the network, true is an atom without rules like any other, so its sign is turned.
        literals = [-x if x in (TRUE, FALSE) else x for x in part.literals]
        count = len(part.answers)
        return chances(network, literals[:count], literals[count:], inquiry.budget)

    if (values := solved(network, question)) is None:
        raise evidence_error(question, lambda part: solved(network, part) is None)
    are_listed = [value or answer.asked for value, answer in zip(values, question.answers)]
    if not all(are_listed) and any(0 in rule[1] for rule in network.rules):
        even = [(heads, [1 / len(row)] * len(row), body) for heads, row, body in network.rules]
        are_listed = [a or b for a, b in zip(are_listed, solved(Network(even), question) or ())]
    return [value if is_listed else None for value, is_listed in zip(values, are_listed)]


def _rescaled(
    values: list[Decimal | None],
    question: Question,
    totals: dict[int, Decimal],
    semiring: FixedScalar,
) -> list[Decimal | None]:
    """Each probability times the totals of the choices that only its answer's scope has."""
    from nsprolog.compile.scopes import scope_totals

    literals, count = question.literals, len(question.answers)
    formula = question.relevant().formula
    circuit = scope_totals(formula, literals[:count], literals[count:], dict.fromkeys(totals, 1))
    scales = fold(circuit, semiring, totals.values())
    return [value and value * scales[root] for value, root in zip(values, circuit.roots)]


def _results(
    inquiry: Inquiry, question: Question, values: list[Decimal | None], semiring: FixedScalar
) -> Results:
    pairs = zip(question.answers, values)
    kept = [(answer.term, semiring.decode(value)) for answer, value in pairs if value is not None]
    return Results(kept, inquiry.labelling.name, question.operators)
