"""The strategy of the highest expected utility, exactly."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from nsprolog.analysis.distribution import Distribution
from nsprolog.analysis.search.blocks import EPSILON, Array, Block, TooMany, Tree, undominated
from nsprolog.analysis.search.enclosures import as_reals, outside_slopes
from nsprolog.errors import LimitError
from nsprolog.limits import Budget

_FEW_NUMBERS, _MOST_NUMBERS = 4_000, 20_000_000
_ROUNDING = 1e-12  # as a share of the largest utility
_MARGIN = 1e-9
_COMPARISONS = 2e8  # of numbers, in one block


def best_outcomes(
    distribution: Distribution,
    variables: Sequence[int],
    utilities: dict[int, float],
    affects_evidence: bool,
) -> list[int]:
    """The outcome of each variable in a best strategy. The arguments are those of `Tree`.

    Where decisions affect the evidence, expected utility is a ratio U / P. It is maximised by
    Dinkelbach's method: a strategy beats the utility u just if U - u P is positive.
    """
    scale = max(map(abs, utilities.values()), default=0) or 1
    tree = Tree(distribution, variables, {at: gain / scale for at, gain in utilities.items()})
    with suppress(TooMany):
        return _best(*tree.search(_without_lesser_twins, _FEW_NUMBERS))[1]
    utility, budget = tree.mean_utility, distribution.budget
    try:
        while True:
            try:
                slopes = outside_slopes(tree, utility if affects_evidence else None, budget)
            except TooMany:
                return _best(*tree.search(_without_lesser_twins, _MOST_NUMBERS))[1]
            # Where the evidence is unlikely, a lead within rounding can be a large one.
            prune = partial(_promising, slopes, _MARGIN if affects_evidence else -_ROUNDING, budget)
            reached, outcomes = _best(*tree.search(prune, _MOST_NUMBERS))
            if not affects_evidence or reached <= utility + _ROUNDING:
                return outcomes
            utility = reached
    except TooMany:
        cause = f"these {len(variables)} decisions interact too much for an exact search"
        raise LimitError(f"{cause}; try the method approximate") from None


def _best(values: Array, outcomes: list[list[int]]) -> tuple[float, list[int]]:
    utilities = values.imag / values.real / EPSILON
    best = int(np.argmax(utilities >= utilities.max() - _ROUNDING))
    return float(utilities[best]), outcomes[best]


def _without_lesser_twins(_block: Block, vectors: Array) -> Array:
    """Among candidates with proportional probabilities, drop those with no higher utility."""
    probabilities, utilities = np.hsplit(as_reals(vectors) / vectors.real.max(1)[:, None], 2)
    utilities = np.divide(utilities, probabilities, out=utilities, where=probabilities > 0)
    fractions, exponents = np.frexp(probabilities * (1 + 1 / 7))  # away from the powers of two
    twins: dict[bytes, list[int]] = {}
    for at, key in enumerate(np.ldexp(fractions.round(12), exponents) + 0.0):
        twins.setdefault(key.tobytes(), []).append(at)

    def beats(one: int, others: Array) -> Array:
        return (utilities[others] <= utilities[one] + _ROUNDING).all(1)

    totals, kept = utilities.sum(1).round(11), []
    for rows in twins.values():
        if 1 < len(rows) < (_COMPARISONS / utilities.shape[1]) ** 0.5 or utilities.shape[1] == 1:
            rows = list(
                undominated(np.array(rows)[np.argsort(-totals[rows], kind="stable")], beats)
            )
        kept += rows
    return np.sort(kept)


def _promising(
    slopes: dict[Block, Array], margin: float, budget: Budget, block: Block, vectors: Array
) -> Array:
    """Drop each candidate that another leads by `margin`, whatever is decided elsewhere."""
    kept = _without_lesser_twins(block, vectors)
    scores = as_reals(vectors[kept]) @ slopes[block].T
    work = 0

    def beats(one: int, others: Array) -> Array:
        nonlocal work
        if (work := work + len(others) * scores.shape[1]) > _COMPARISONS:
            return np.zeros(len(others), bool)
        budget.check("searching")
        leads = scores[one] - scores[others]
        return leads[:, 0] - np.abs(leads[:, 1:]).sum(1) > margin

    return np.sort(kept[undominated(np.argsort(-scores[:, 0].round(11), kind="stable"), beats)])
