"""The semantics of worlds, exactly: the ground program is compiled to a circuit."""

from nsprolog.compile.pipeline import compile_formula
from nsprolog.errors import LimitError
from nsprolog.inference.answering import Inquiry
from nsprolog.inference.blame import blamed
from nsprolog.inference.labelling import Labelling
from nsprolog.inference.questions import Compiled, Question
from nsprolog.limits import Budget

results_of = Inquiry.evaluated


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
