"""The most probable joint values of the answers given the evidence: marginal MAP."""

from decimal import Decimal, localcontext
from functools import partial
from typing import Any, NamedTuple

from nsprolog.analysis.distribution import Distribution
from nsprolog.analysis.search.assignments import best_assignments
from nsprolog.analysis.worlds import probability_of, show_probability
from nsprolog.errors import ProgramError, SemiringError, check_count
from nsprolog.ground.formula import TRUE
from nsprolog.inference import bayesian
from nsprolog.inference.answering import Inquiry
from nsprolog.inference.indicators import with_indicators
from nsprolog.inference.questions import Question
from nsprolog.inference.worlds import fills_tables, writes_tables
from nsprolog.io.display import show_values
from nsprolog.semirings.fixed.scalar import DECIMALS
from nsprolog.syntax.printer import show


class Assignment(NamedTuple):
    """A truth value for each answer, by its text, and how probable they are together."""

    assignment: dict[str, bool]
    log_probability: float

    @property
    def probability(self) -> float:
        """That of all these values, given the evidence."""
        return probability_of(self.log_probability)

    def to_dict(self) -> dict[str, Any]:
        """The assignment as plain data."""
        names = "assignment", "probability", "log_probability"
        return {name: getattr(self, name) for name in names}

    def __str__(self) -> str:
        probability = show_probability(self.log_probability)
        return f"{show_values(self.assignment)}% Probability: {probability}"


def most_probable_assignments(inquiry: Inquiry, top: int) -> list[Assignment]:
    """The `top` best assignments, or all whose probability is above 0 if they are fewer."""
    check_count("top", top)
    inquiry.labelling.mode.require_worlds("map")
    if inquiry.labelling.mode.accuracy:
        raise ProgramError("map has no approximate form; use the method exact")
    power, from_tables = power_of(inquiry, "map"), partial(_from_tables, top)
    found = bayesian.as_written(inquiry, from_tables) if writes_tables(inquiry.theory) else None
    if found is None and fills_tables(inquiry.question.formula):
        found = bayesian.as_grounded(inquiry, from_tables)
    return found or _from_circuit(inquiry, power, top)


def _from_circuit(inquiry: Inquiry, power: float, top: int) -> list[Assignment]:
    question = inquiry.question
    nodes = list(dict.fromkeys(abs(each.literal) for each in question.answers))
    tied, variables = with_indicators(question._replace(answers=[]), [(x, -x) for x in nodes])
    distribution = Distribution(inquiry, tied, inquiry.grounder, power)
    with localcontext(DECIMALS), inquiry.budget.stage("searching"):
        best = best_assignments(distribution, variables, top)
    holding = [(x, {node for node, fails in zip(nodes, row) if not fails}) for x, row in best]
    return _assignments(question, holding)


def _from_tables(top: int, tabulated: bayesian.Tabulated) -> list[Assignment]:
    question, known = tabulated.question, tabulated.network.variable
    if tabulated.chances(question._replace(answers=[])) is None:
        raise tabulated.impossible_evidence()
    proved = [
        x for x in question.answers if x.asked or abs(x.literal) in known or x.literal == TRUE
    ]
    best = tabulated.posterior(question).best([abs(each.literal) for each in proved], top)
    return _assignments(question._replace(answers=proved), [(x, {TRUE, *own}) for x, own in best])


def _assignments(question: Question, best: list[tuple[Decimal, set[int]]]) -> list[Assignment]:
    """`best` has the probability of each, and the nodes that hold in it."""
    texts = {show(each.term, question.operators): each.literal for each in question.answers}
    return [
        Assignment(
            {text: (abs(literal) in nodes) == (literal > 0) for text, literal in texts.items()},
            min(0.0, float(probability.ln(DECIMALS))),
        )
        for probability, nodes in best
    ]


def power_of(inquiry: Inquiry, task: str) -> float:
    """The power of the weights by which worlds are distributed: 1, except under a p-norm."""
    if len(powers := {p for share, p in inquiry.labelling.powers() if share}) != 1:
        name = inquiry.labelling.name
        raise SemiringError(
            f"{task} needs one distribution over worlds, which {name} does not give"
        )
    return powers.pop()
