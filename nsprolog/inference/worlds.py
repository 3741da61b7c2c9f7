"""The semantics of worlds, exactly: the ground program is compiled to a circuit."""

from itertools import chain

from nsprolog.compile.pipeline import compile_formula
from nsprolog.errors import LimitError
from nsprolog.ground.formula import Formula
from nsprolog.inference.answering import Inquiry
from nsprolog.inference.blame import blamed
from nsprolog.inference.labelling import Labelling
from nsprolog.inference.questions import Compiled, Question, Results
from nsprolog.limits import Budget

_FEWEST_CHOICES, _BODIES_PER_ATOM, _LITERALS_PER_BODY = 200, 3, 2.5


def results_of(inquiry: Inquiry) -> Results:
    """The value of each answer: from tables if this is a large network, and else from a circuit."""
    results = None
    if inquiry.theory.unread:
        from nsprolog.inference.networks import written_results

        results = written_results(inquiry)
    if results is None and _fills_tables(inquiry.question.formula):
        from nsprolog.inference.networks import grounded_results

        results = grounded_results(inquiry)
    return inquiry.evaluated() if results is None else results


def _fills_tables(formula: Formula) -> bool:
    """Whether atoms have as many and as long rules as the rows of a network's tables give."""
    if len(formula.choices) < _FEWEST_CHOICES:
        return False
    atoms = [node for node in formula.nodes if type(node) is list]
    bodies, literals = sum(map(len, atoms)), sum(map(len, chain.from_iterable(atoms)))
    return bodies >= _BODIES_PER_ATOM * len(atoms) and literals >= _LITERALS_PER_BODY * bodies


def compile_answers(
    question: Question, labelling: Labelling, budget: Budget, order: int | None
) -> Compiled:
    """A root for each answer together with the evidence. `order` is a seed for another vtree."""
    formula = question.formula
    try:
        circuit, numbers = compile_formula(
            formula,
            [answer.literal for answer in question.answers],
            [observation.literal for observation in question.observations],
            lambda number: labelling.outcome_count(formula.choices[number]),
            scoped=not labelling.sums_to_one(formula.kinds),
            only_sdds=not labelling.has_laws,
            budget=budget,
            order=order,
        )
    except LimitError as error:
        raise error if budget.is_cheap else blamed(error, question) from None
    choices = [formula.choices[number] for number in numbers]
    return Compiled(circuit, choices, [answer.term for answer in question.answers], numbers)
