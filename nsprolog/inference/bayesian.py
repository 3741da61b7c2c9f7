"""A question on a large Bayesian network, answered from its tables with no circuit.

The tables hold each label's share of its choice's total, as in `evaluate.scalar`.
"""

from collections.abc import Callable, Sequence
from decimal import Decimal, localcontext
from itertools import compress
from math import fsum
from operator import mul
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from nsprolog.compile.problem import extract
from nsprolog.dense.network import BayesNet, NotBayesian, NotDense, Plus
from nsprolog.dense.posterior import Posterior
from nsprolog.dense.sources import AtomFinder, GroundProgram, rules_of
from nsprolog.dense.tree import STAGE
from nsprolog.errors import EvidenceError
from nsprolog.evaluate.scalar import fold
from nsprolog.ground.formula import TRUE, Choice
from nsprolog.ground.grounder import Grounder
from nsprolog.ground.theory import Theory
from nsprolog.inference import labelling
from nsprolog.inference.answering import Inquiry, evidence_error
from nsprolog.inference.questions import Question, Results, pose
from nsprolog.limits import collection_paused
from nsprolog.semirings.fixed.scalar import DECIMALS, FixedScalar

T = TypeVar("T")

_SMALLEST_SHARE = Decimal("1e-290")
_ROUNDING = 1e-13
# For each theory, a version and a semiring, and the network that it was then, if any.
_PROGRAMS: WeakKeyDictionary[Theory, tuple[object, GroundProgram | None]] = WeakKeyDictionary()


class _Shares(list[float]):
    """The share that each label of a choice has of their `total`."""

    def __init__(self, labels: Sequence[Decimal], plus: Plus) -> None:
        self.total = total = plus(labels)
        if not total or min(filter(None, labels)) < _SMALLEST_SHARE * total:
            raise NotBayesian
        super().__init__([float(label / total) for label in labels])


class Tabulated(NamedTuple):
    """A question whose literals are those of a network.

    scopes: gives the same question with its formula, and the total of each choice there.
    """

    inquiry: Inquiry
    semiring: FixedScalar
    question: Question
    network: BayesNet
    scopes: Callable[[], tuple[Question, dict[int, Decimal]]] | None

    def chances(self, question: Question, network: BayesNet | None = None) -> list[Decimal] | None:
        """The share that each answer has of the evidence, or `None` if that has no weight."""
        return self.posterior(question, network).chances(
            [_turned(x.literal) for x in question.answers]
        )

    def posterior(self, question: Question, network: BayesNet | None = None) -> Posterior:
        """The network, or another over its atoms, given a question's evidence."""
        evidence = [_turned(seen.literal) for seen in question.observations]
        return Posterior(network or self.network, evidence, self.inquiry.budget)

    def impossible_evidence(self) -> EvidenceError:
        """The error for evidence that has no weight."""
        return evidence_error(self.question, lambda part: self.chances(part) is None)


def _turned(literal: int) -> int:
    """To a network, true is an atom without rules like any other, so its sign is turned."""
    return -literal if abs(literal) == TRUE else literal


def results(tabulated: Tabulated) -> Results:
    """The value of each answer. An instance of an open query is left out if it holds nowhere."""
    inquiry, semiring, question, network, scopes = tabulated
    if (values := tabulated.chances(question)) is None:
        raise tabulated.impossible_evidence()
    are_listed = [value or answer.asked for value, answer in zip(values, question.answers)]
    if not all(are_listed) and any(0 in rule[1] for rule in network.rules):
        even = [(heads, [1 / len(row)] * len(row), body) for heads, row, body in network.rules]
        possible = tabulated.chances(question, BayesNet(even)) or ()
        are_listed = [a or b for a, b in zip(are_listed, possible)]
    if scopes:
        values = list(map(mul, values, _own_totals(*scopes(), semiring)))
    rows = compress(zip(question.answers, values), are_listed)
    kept = [(answer.term, semiring.decode(value)) for answer, value in rows]
    return Results(kept, inquiry.labelling.name, question.operators)


def _own_totals(
    question: Question, totals: dict[int, Decimal], semiring: FixedScalar
) -> list[Decimal]:
    """For each answer, the product of the totals of the choices that only its scope has."""
    from nsprolog.compile.scopes import scope_totals

    literals, count = question.literals, len(question.answers)
    formula = question.relevant().formula
    circuit = scope_totals(formula, literals[:count], literals[count:], dict.fromkeys(totals, 1))
    return list(map(fold(circuit, semiring, totals.values()).__getitem__, circuit.roots))


def as_written(inquiry: Inquiry, solve: Callable[[Tabulated], T]) -> T | None:
    """What `solve` makes of a program that is a network clause by clause, with no search at all."""
    return _first_suited([_written], inquiry, solve)


def as_grounded(inquiry: Inquiry, solve: Callable[[Tabulated], T]) -> T | None:
    """What `solve` makes of a question whose ground program is a network."""
    is_written_out = 2 * len(inquiry.theory.single) >= len(inquiry.question.formula.choices)
    return _first_suited([_grounded, _traced][: 1 + is_written_out], inquiry, solve)


def _first_suited(
    routes: Sequence[Callable[[Inquiry, FixedScalar], Tabulated]],
    inquiry: Inquiry,
    solve: Callable[[Tabulated], T],
) -> T | None:
    semiring, _ = inquiry.labelling.labels([])
    for route in routes if isinstance(semiring, FixedScalar) and semiring.rescales else ():
        try:
            with collection_paused(), localcontext(DECIMALS):
                return solve(route(inquiry, semiring))
        except NotDense:
            continue
        except NotBayesian:
            break
    return None


def _plus(semiring: FixedScalar) -> Plus:
    return sum if semiring.definition.plus == "sum" else max


def _written(inquiry: Inquiry, semiring: FixedScalar) -> Tabulated:
    theory, request, plus = inquiry.theory, inquiry.request, _plus(semiring)
    removes = any(truth is None for _, truth in request.evidence)
    if inquiry.labelling.current is not labelling.as_written or request.weights or removes:
        raise NotBayesian

    def shares(choice: Choice) -> Sequence[float]:
        if not semiring.sums_to_one:
            return _Shares(semiring.labels(choice), plus)
        weights = semiring.weighting.outcome_weights(choice)
        total = fsum(weights)  # above one, a rounded table would sway its ancestors
        return weights if total < 1 + _ROUNDING else [weight / total for weight in weights]

    with inquiry.budget.stage("grounding"):
        known, program = _PROGRAMS.get(theory, (None, None))
        if known != (key := (theory.version, semiring.spec)):
            _PROGRAMS[theory] = key, None
            _PROGRAMS[theory] = key, (program := GroundProgram(theory, shares, plus))
        if program is None:
            raise NotBayesian
    question = pose(AtomFinder(inquiry.grounder, program), request)
    if any(question.formula.nodes[abs(x)] for x in question.literals if abs(x) != TRUE):
        raise NotBayesian  # an open goal was observed

    def scopes() -> tuple[Question, dict[int, Decimal]]:
        formula, rows = program.formula()
        totals = {at: row.total for at, row in enumerate(rows) if isinstance(row, _Shares)}
        return question._replace(formula=formula), totals

    own = None if semiring.sums_to_one else scopes
    return Tabulated(inquiry, semiring, question, program.network, own)


def _traced(inquiry: Inquiry, semiring: FixedScalar) -> Tabulated:
    """The grounder takes a state that follows from one of a parent's to be that very atom.

    That ties their variables together, whereas a trace keeps them apart.
    """
    return _grounded(inquiry, semiring, *inquiry.traced())


def _grounded(
    inquiry: Inquiry,
    semiring: FixedScalar,
    question: Question | None = None,
    grounder: Grounder | None = None,
) -> Tabulated:
    whole, trace = question or inquiry.question, grounder.trace if grounder else None
    names = trace.atoms if trace else None
    choices, plus = whole.formula.choices, _plus(semiring)
    with inquiry.budget.stage(STAGE):
        count = inquiry.labelling.outcome_count
        problem, numbers = extract(
            whole.formula, whole.literals, [], lambda number: count(choices[number]), names
        )
        if problem.cycles:
            raise NotBayesian
        _, labels = inquiry.labelling.labels([choices[number] for number in numbers])
        rows = [_Shares(row, plus) for row in labels]
        network = BayesNet(rules_of(problem, dict(zip(problem.labels, rows)), plus), plus)
    literals = iter(problem.answers)  # the problem has merged equal atoms
    merged = whole._replace(
        answers=[answer._replace(literal=next(literals)) for answer in whole.answers],
        observations=[seen._replace(literal=next(literals)) for seen in whole.observations],
    )
    totals = {number: row.total for number, row in zip(numbers, rows)}
    scopes = None if inquiry.labelling.sums_to_one(whole.formula.kinds) else lambda: (whole, totals)
    return Tabulated(inquiry, semiring, merged, network, scopes)
