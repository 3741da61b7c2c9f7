"""The strategy of the highest expected utility, exactly."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import inf, prod

import numpy as np

from nsprolog.analysis.distribution import Distribution
from nsprolog.analysis.search.blocks import EPSILON, Array, Block, TooMany, Tree, leaf_vectors
from nsprolog.analysis.search.cores import Cores, allowed_outcomes
from nsprolog.analysis.search.dominance import ROUNDING, promising, without_lesser_twins
from nsprolog.analysis.search.enclosures import contracted
from nsprolog.errors import LimitError

_FEW_NUMBERS, _MOST_NUMBERS = 4_000, 20_000_000
_AT_ONCE, _MOST_CANDIDATES, _MOST_COMBINATIONS = 50_000, 300_000, 10_000_000
_TOLERANCE = 1e-10  # as a share of the smallest utility
_LEAST_PROBABILITY = 0.02  # in one case, as a share of the mean
_CASES_PER_VARIABLE = 100


def best_outcomes(
    distribution: Distribution,
    variables: Sequence[int],
    utilities: dict[int, float],
    affects_evidence: bool,
) -> list[int]:
    """The outcome of each variable in a best strategy. The arguments are those of `Tree`."""
    scale = max(map(abs, utilities.values()), default=0) or 1
    gains = {at: gain / scale for at, gain in utilities.items()}
    tree = Tree(distribution, variables, gains)
    with suppress(TooMany):
        return _by_twins(tree, _FEW_NUMBERS)
    smallest = min(map(abs, [tree.mean_utility, *filter(None, gains.values())]))
    tolerance = max(ROUNDING / 10, _TOLERANCE * smallest)
    with suppress(TooMany):
        if affects_evidence:
            return _by_cases(tree, tolerance, _CASES_PER_VARIABLE * len(variables))
        return _by_dominance(Cores(tree, {}, None, tolerance), None, 10 * tolerance)[1]
    with suppress(TooMany):
        return _by_twins(tree, _MOST_NUMBERS)
    cause = f"these {len(variables)} decisions interact too much for an exact search"
    raise LimitError(f"{cause}; try the method approximate")


def _by_twins(tree: Tree, most: float) -> list[int]:
    values, outcomes = tree.search(without_lesser_twins, most)
    return _best(values.imag / values.real / EPSILON, outcomes, ROUNDING)[1]


def _best(utilities: Array, outcomes: list[list[int]], slack: float) -> tuple[float, list[int]]:
    best = int(np.argmax(utilities >= utilities.max() - slack))
    return float(utilities[best]), outcomes[best]


def _by_dominance(cores: Cores, offset: float | None, slack: float) -> tuple[float, list[int]]:
    """A strategy and its utility: the best; or given an `offset`, one above it if there is any.

    Where decisions affect the evidence, expected utility is a ratio U / P. It beats the offset u
    just if U - u P is positive (Dinkelbach), and scaling a candidate keeps that sign.
    """
    slopes = cores.outsides(np.array([[-(offset or 0), 1.0]]))
    totals = {} if offset is None else cores.mean_slopes()

    def extend(block: Block, given: list[Array]) -> tuple[Array, Array]:
        if not block.children:
            kept = cores.outcomes[block].argmax(1)
            return cores.cores[block][kept], kept
        if (count := prod(map(len, given))) > _MOST_COMBINATIONS:
            raise TooMany
        first, others = given[0], given[1:]
        step, stride = max(1, _AT_ONCE * len(first) // count), count // len(first)
        found, kept = np.empty((0, cores.cores[block].shape[-1])), np.empty(0, int)
        for start in range(0, len(first), step):
            cores.tree.budget.check("searching")
            more = contracted(cores.cores[block], [first[start : start + step], *others])
            found = np.vstack([found, more / (more @ totals[block].T) if totals else more])
            kept = np.concatenate([kept, start * stride + np.arange(len(more))])
            rows = promising(found, slopes[block], slack)
            found, kept = found[rows], kept[rows]
            if len(kept) > _MOST_CANDIDATES:
                raise TooMany
        return found, kept

    values, outcomes = cores.tree.carry(extend)
    return _best(values[:, 1] / values[:, 0], outcomes, slack)


def _by_cases(tree: Tree, tolerance: float, most: int) -> list[int]:
    best: tuple[float, list[int]] = -inf, []
    slack = 10 * tolerance / _LEAST_PROBABILITY
    for cores in _cases(tree, tolerance, most):
        root = cores.insides[cores.root]
        offset = max(best[0], root.rows[0, 1])
        while not best[1] or root.least(np.array([[best[0], -1]]) @ root.rows.T)[0] < 0:
            reached, outcomes = _by_dominance(cores, offset, slack)
            if reached > best[0] + slack:
                best = reached, outcomes
            if reached <= offset + slack:
                break
            offset = reached
    return best[1]


def _cases(tree: Tree, tolerance: float, most: int) -> Iterator[Cores]:
    """Fix decisions until, in each case, all strategies make the evidence about equally likely.

    The bounds are absolute, so they could not tell apart those that make it very unlikely. These
    can be the best: that someone bought though only a far stranger had an offer is good news.
    """
    pending: list[dict[Block, int]] = [{}]
    for _ in range(most):
        if not pending:
            return
        mean, by_outcome = _probabilities(tree, fixed := pending.pop())
        if not mean:
            continue
        worst = fixed | {block: int(row.argmin()) for block, row in by_outcome.items()}
        if _means(tree, worst)[tree.blocks[0]][0, 0] > 2 * _LEAST_PROBABILITY * mean:
            cores = Cores(tree, fixed, mean, tolerance)
            root = cores.insides[cores.root]
            if root.least(root.rows.T[:1])[0] > _LEAST_PROBABILITY:
                yield cores
                continue
        block = min(by_outcome, key=lambda block: by_outcome[block].min())
        pending += [fixed | {block: int(row)} for row in np.argsort(-by_outcome[block])]
    if pending:
        raise TooMany


def _means(tree: Tree, fixed: dict[Block, int]) -> dict[Block, Array]:
    """The probabilities [1, outputs] of each block, where the other variables are uniform."""
    tree.budget.check("searching")
    means: dict[Block, Array] = {}
    for block in reversed(tree.blocks):
        given = [means[child] for child in block.children]
        given = given or [allowed_outcomes(block, fixed).mean(0)[None] @ leaf_vectors(block)]
        means[block] = block.inside(given).real
    return means


def _probabilities(tree: Tree, fixed: dict[Block, int]) -> tuple[float, dict[Block, Array]]:
    """The evidence's mean probability, and its mean given each outcome of each free variable."""
    means, slopes, by_outcome = _means(tree, fixed), {tree.blocks[0]: np.ones((1, 1))}, {}
    for block in tree.blocks:
        given = [means[child] for child in block.children]
        for at, child in enumerate(block.children):
            slopes[child] = block.outside(at, slopes[block], given).real
        if not block.children and block not in fixed:
            by_outcome[block] = block.inside([leaf_vectors(block)]).real @ slopes[block][0]
    return float(means[tree.blocks[0]][0, 0]), by_outcome
