"""How far a model's semiring is from being one, and what that does to the program's values."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import torch

from nsprolog.analysis.check_known import Nearest, nearest_known, parameters_of
from nsprolog.analysis.composition import Composition, composition_rules
from nsprolog.errors import TooHard
from nsprolog.inference.answering import answer, compile_question
from nsprolog.limits import Budget
from nsprolog.model import Model
from nsprolog.model.goals import Evidence
from nsprolog.semirings.laws import broken_laws, check_laws, is_soft
from nsprolog.syntax.terms import Term


class Law(NamedTuple):
    """A law's largest measured error, and whether the semiring claims it by construction."""

    error: float
    by_construction: bool


class Spread(NamedTuple):
    """An answer's value, and the largest difference between its values under several vtrees."""

    value: Any
    spread: float


class Report(NamedTuple):
    """What `check` found. `parameters` and `nearest` are empty for a fixed semiring.

    given_up: the laws that the semiring breaks on purpose, with no loss to mend them.
    rules: how a bilinear ⊗ composes relations.
    """

    semiring: str
    laws: dict[str, Law]
    vtrees: int
    answers: dict[str, Spread]
    parameters: dict[str, Any]
    nearest: list[Nearest]
    given_up: list[str]
    rules: list[Composition]


def check(
    model: Model,
    queries: Iterable[Term] | None = None,
    evidence: Evidence | None = None,
    vtrees: int = 4,
    budget: Budget | None = None,
) -> Report:
    """Measure the laws of a model's semiring, and solve its queries under up to `vtrees` vtrees.

    >>> from nsprolog import Program
    >>> program = Program.from_string("0.3::a. 0.6::b. q :- a. q :- b. query(q).")
    >>> report = check(Model(program, semiring="pnorm(p=90)"))
    >>> report.nearest[0].semiring, report.answers["q"].spread < 1e-9
    ('maxtimes', True)
    """
    semiring = model.semiring
    inquiry = model.inquiry(queries, evidence, budget)
    first, others = inquiry.results(), []
    # With the laws, another vtree can show only rounding, which is not worth a costly compile.
    allowed = inquiry.budget.cheap() if inquiry.labelling.has_laws else inquiry.budget
    with suppress(TooHard):
        for order in () if model.mode.sums_proofs else range(1, vtrees):
            path = inquiry.question, inquiry.labelling, allowed
            others.append(answer(*path, compile_question(*path, order)))
    parameters, given_up = parameters_of(semiring), broken_laws(semiring)
    return Report(
        inquiry.labelling.name,
        {
            law: Law(error, not (is_soft(semiring, law) or law in given_up))
            for law, error in check_laws(semiring).items()
        },
        len(others) + 1,
        {q: Spread(v, _spread([v, *(other[q] for other in others)])) for q, v in first.items()},
        parameters,
        nearest_known(semiring) if parameters and not given_up else [],
        given_up,
        composition_rules(model),
    )


def _spread(values: list[Any]) -> float:
    low, high = torch.tensor(values, dtype=torch.float64).aminmax(dim=0)
    return (high - low).masked_fill(high == low, 0).max().item()
