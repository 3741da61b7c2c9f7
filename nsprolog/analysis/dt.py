"""Decision problems: the strategy of the highest expected utility given the evidence."""

import math
from collections import Counter
from copy import copy
from typing import Any, NamedTuple

from nsprolog.analysis.distribution import Distribution, priors_of
from nsprolog.analysis.map import power_of
from nsprolog.analysis.names import head_names
from nsprolog.analysis.search.climbing import Climber
from nsprolog.errors import Error, ProgramError
from nsprolog.ground.faults import brief
from nsprolog.ground.formula import Outcome
from nsprolog.ground.grounder import Answer
from nsprolog.ground.relevance import reached_choices
from nsprolog.ground.unify import unifiable
from nsprolog.ground.weights import Decision, ground_weight
from nsprolog.inference.answering import Inquiry
from nsprolog.inference.indicators import copied, with_indicators
from nsprolog.inference.modes import Mode
from nsprolog.inference.questions import Question
from nsprolog.io.display import show_value, show_values
from nsprolog.limits import collection_paused
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Var, arguments, struct

_FEW_CHOICES = 40  # over which even an approximate strategy gets its exact utility


class Strategy(NamedTuple):
    """Whether to take each decision, by its text, and the expected utility of doing so.

    is_optimal: false if it comes from the approximate search, which may have missed a better one.
    standard_error: that of the utility, where it is estimated from samples.
    """

    strategy: dict[str, bool]
    utility: float
    is_optimal: bool = True
    standard_error: float = 0.0

    def to_dict(self) -> dict[str, Any]:
        """The strategy as plain data."""
        more = {"method": "approximate", "standard_error": self.standard_error}
        return {"strategy": self.strategy, "utility": self.utility} | (
            {} if self.is_optimal else more
        )

    def __str__(self) -> str:
        text = f"{show_values(self.strategy)}% Expected utility: {show_value(self.utility)}"
        if self.standard_error:
            text += f", estimated with a standard error of {self.standard_error:.2g}"
        return text + "\n% Approximate: a local search may miss a better strategy." * (
            not self.is_optimal
        )


def best_strategy(inquiry: Inquiry) -> Strategy:
    """The best strategy among those under which the evidence is possible."""
    mode = inquiry.labelling.mode
    mode.require_worlds("dt")
    if (accuracy := mode.accuracy) and accuracy.error:
        raise ProgramError("a search for a strategy can promise no error; leave that option out")
    gains = _utilities(inquiry)
    question = inquiry.question._replace(answers=[], formula=copied(inquiry.question.formula))
    reached = reached_choices(question.formula, [*gains, *question.literals])
    cases = _free_decisions(question, reached)
    inquiry = copy(inquiry)
    inquiry.labelling = copy(inquiry.labelling)
    inquiry.labelling.mode = Mode()
    with inquiry.budget.stage("searching"), collection_paused():
        if accuracy is None:
            picks = _exact_picks(inquiry, question, gains, cases)
        else:
            choices = {n: question.formula.choices[n] for n in reached if n not in cases}
            rows = priors_of(inquiry.labelling, [*choices.values()], power_of(inquiry, "dt"))
            weights = dict(zip(choices, rows))
            counts = {number: len(literals) for number, literals in cases.items()}
            climber = Climber(question, gains, weights, counts, inquiry.budget, accuracy.seed)
            picks = climber.best()
            if len(choices) > _FEW_CHOICES:
                utility, error = climber.estimate(picks)
                return Strategy(_named(inquiry, picks), utility, False, error)
        for number, outcome in picks.items():
            for node in set(map(abs, cases[number])):
                question.formula.nodes[node] = [()] * (node == cases[number][outcome])
        utility = _expected_utility(inquiry, question, gains)
    return Strategy(_named(inquiry, picks), utility, accuracy is None)


def _utilities(inquiry: Inquiry) -> dict[int, float]:
    """The utility of each literal. As in ProbLog, a `utility/2` counts if it has any proof."""
    grounder = inquiry.grounder
    grounder.run_directives()
    if inquiry.theory.resolve(("utility", 2), inquiry.theory.user) is None:
        name = inquiry.theory.source.name
        raise ProgramError(f"{name} has no utilities; state them as utility(GOAL, NUMBER).")
    gains: dict[int, float] = {}
    for stated in grounder.answers(struct("utility", (Var(), Var()))):
        goal, value = arguments(stated.term, "utility", 2)
        try:
            gain = None if type(value) is Var else ground_weight(value)
            if not (isinstance(gain, float) and math.isfinite(gain)):
                raise ProgramError(f"the utility {brief(value)} of {brief(goal)} is not a number")
            for answer in grounder.answers(goal):
                gains[answer.literal] = gains.get(answer.literal, 0.0) + gain
        except Error as error:
            clauses = (c for c in inquiry.theory.clauses if unifiable(c.heads[0], stated.term))
            raise error.at(next((clause.position for clause in clauses), None)) from None
    return gains


def _free_decisions(question: Question, reached: list[int]) -> dict[int, list[int]]:
    """Give each decision equal weights. The result has the literal of each of its outcomes."""
    formula = question.formula
    nodes = {node: at for at, node in enumerate(formula.nodes) if isinstance(node, Outcome)}
    cases = {}
    for number in reached:
        choice = formula.choices[number]
        if Decision in (kinds := set(map(type, choice.weights))):
            if len(kinds) > 1:
                cause = "a disjunction cannot mix decisions with weights"
                raise ProgramError(cause, choice.position)
            heads = [nodes[Outcome(number, head)] for head in range(len(choice.heads))]
            cases[number] = heads if len(heads) > 1 else [heads[0], -heads[0]]
            formula.choices[number] = choice._replace(
                weights=(1 / len(cases[number]),) * len(heads)
            )
    return cases


def _exact_picks(
    inquiry: Inquiry, question: Question, gains: dict[int, float], cases: dict[int, list[int]]
) -> dict[int, int]:
    if not cases:
        return {}
    from nsprolog.analysis.search.strategies import best_outcomes

    tied, numbers = with_indicators(question, [*cases.values(), *((x, -x) for x in gains)])
    outcomes = best_outcomes(
        Distribution(inquiry, tied, inquiry.grounder, power_of(inquiry, "dt")),
        numbers[: len(cases)],
        dict(zip(numbers[len(cases) :], gains.values())),
        not cases.keys().isdisjoint(reached_choices(question.formula, question.literals)),
    )
    return dict(zip(cases, outcomes))


def _expected_utility(inquiry: Inquiry, question: Question, gains: dict[int, float]) -> float:
    asked = question._replace(answers=[Answer("true", literal) for literal in gains])
    distribution = Distribution(inquiry, asked, inquiry.grounder, power_of(inquiry, "dt"))
    logs = distribution.log_marginals(list(gains))
    terms = [gain * math.exp(log) for gain, log in zip(gains.values(), logs)]
    largest = max(map(abs, terms), default=0) or 1
    return round(math.fsum(terms), 13 - math.ceil(math.log10(largest))) + 0.0


def _named(inquiry: Inquiry, picks: dict[int, int]) -> dict[str, bool]:
    """A decision goes by its head, or where heads are equal, by its rule's instance."""
    choices, operators = inquiry.grounder.formula.choices, inquiry.theory.operators
    counts = Counter(head for number in picks for head in choices[number].heads)
    return {
        show(head, operators) if counts[head] == 1 else name: at == outcome
        for (number, outcome), names in zip(picks.items(), head_names(inquiry.grounder, [*picks]))
        for at, (head, name) in enumerate(zip(choices[number].heads, names))
    }
