"""Worlds: one outcome for each choice, and the answers that then hold."""

import math
from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from nsprolog.analysis.names import head_names, show_operand
from nsprolog.ground.grounder import Answer, Grounder
from nsprolog.io.display import show_value
from nsprolog.semirings.fixed.scalar import DECIMALS
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import struct

_LOG_OF_SMALLEST_FLOAT = -700


class Legend(NamedTuple):
    """What the worlds of one question share: the heads of each choice, and the answers.

    `parts` has the log-share of each part of a mixture, with each outcome's log-weight in it.
    `literals` has each answer as it is listed when false and when true. An instance of a query
    with variables is listed only when true.
    """

    heads: list[list[str]]
    parts: list[tuple[float, list[list[float]]]]
    answers: list[str]
    literals: list[tuple[str | None, str]]


def legend_of(
    grounder: Grounder,
    numbers: Sequence[int],
    parts: list[tuple[float, list[list[float]]]],
    answers: Sequence[Answer],
) -> Legend:
    """The legend for some answers, over a grounder's choices with these numbers."""
    operators = grounder.theory.operators
    listed = partial(show_operand, operators=operators)
    texts = [show(answer.term, operators) for answer in answers]
    negated = [listed(struct("\\+", (a.term,))) if a.asked else None for a in answers]
    literals = list(zip(negated, (listed(answer.term) for answer in answers)))
    return Legend(head_names(grounder, numbers), parts, texts, literals)


class World:
    """One outcome for each choice that the queries and the evidence reach."""

    __slots__ = ("_holds", "_legend", "_outcomes")

    def __init__(self, legend: Legend, outcomes: Sequence[int], holds: Sequence[bool]) -> None:
        self._legend = legend
        self._outcomes = outcomes
        self._holds = holds

    @property
    def choices(self) -> dict[str, bool]:
        """For each head of each choice, whether it was picked."""
        pairs = zip(self._legend.heads, self._outcomes)
        return {name: at == outcome for heads, outcome in pairs for at, name in enumerate(heads)}

    @property
    def queries(self) -> dict[str, bool]:
        """For each answer, whether it holds in this world."""
        return dict(zip(self._legend.answers, self._holds))

    @property
    def log_probability(self) -> float:
        """The logarithm of `probability`, which does not underflow."""
        outcomes, parts = self._outcomes, self._legend.parts
        logs = [share + math.fsum(map(list.__getitem__, rows, outcomes)) for share, rows in parts]
        top = max(logs)
        return top + math.log(math.fsum(math.exp(log - top) for log in logs))

    @property
    def probability(self) -> float:
        """The product of the outcomes' chances. It is not divided by that of the evidence."""
        return probability_of(self.log_probability)

    def choice_literals(self) -> list[str]:
        """The head that each choice picked, or else all of its heads, negated."""
        return [
            literal
            for heads, outcome in zip(self._legend.heads, self._outcomes)
            for literal in heads[outcome : outcome + 1] or [f"\\+{head}" for head in heads]
        ]

    def query_literals(self) -> list[str]:
        """The answers that hold, and the ground queries that do not, negated."""
        pairs = zip(self._legend.literals, self._holds)
        return [text for texts, holds in pairs if (text := texts[holds])]

    def to_dict(self) -> dict[str, Any]:
        """The world as plain data."""
        names = "probability", "log_probability", "choices", "queries"
        return {name: getattr(self, name) for name in names}

    def __str__(self) -> str:
        lines = self.choice_literals()
        if answers := self.query_literals():
            lines.append(f"% Queries: {', '.join(answers)}")
        return "\n".join([*lines, f"% Probability: {show_probability(self.log_probability)}"])

    def __repr__(self) -> str:
        choices = ", ".join(self.choice_literals())
        return f"<World {show_probability(self.log_probability)}: {choices}>"


def log_of(weight: float) -> float:
    """The logarithm of a weight that may be 0."""
    return math.log(weight) if weight > 0 else -math.inf


def probability_of(log: float) -> float:
    """The number with a given logarithm, without the digits that are only rounding."""
    return float(f"{Decimal(log).exp(DECIMALS):.14e}")


def show_probability(log: float) -> str:
    """The number with a given logarithm, even if it is too small for a float.

    >>> show_probability(math.log(0.25)), show_probability(-1000 * math.log(10))
    ('0.25', '1e-1000')
    """
    if log > _LOG_OF_SMALLEST_FLOAT or log == -math.inf:
        return show_value(probability_of(log))
    return f"{Decimal(f'{Decimal(log).exp(DECIMALS):.7e}').normalize(DECIMALS):e}"
