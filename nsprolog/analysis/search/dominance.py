"""Dropping the partial strategies that others beat, whatever is decided elsewhere."""

import numpy as np

from nsprolog.analysis.search.blocks import Array, Block, as_reals, undominated
from nsprolog.analysis.search.enclosures import Enclosure

ROUNDING = 1e-12  # as a share of the largest utility
_COMPARISONS = 2e8  # of numbers, in one block
_CELL, _MERGED_CELL = 256, 1000
_AXES = 12
_RADIUS_PER_DISTANCE = 1.5  # about what an enclosure makes of a Euclidean distance between scores


def without_lesser_twins(_block: Block, vectors: Array) -> Array:
    """Among candidates with proportional probabilities, drop those with no higher utility."""
    probabilities, utilities = np.hsplit(as_reals(vectors) / vectors.real.max(1)[:, None], 2)
    utilities = np.divide(utilities, probabilities, out=utilities, where=probabilities > 0)
    fractions, exponents = np.frexp(probabilities * (1 + 1 / 7))  # away from the powers of two
    twins: dict[bytes, list[int]] = {}
    for at, key in enumerate(np.ldexp(fractions.round(12), exponents) + 0.0):
        twins.setdefault(key.tobytes(), []).append(at)

    def beats(one: int, others: Array) -> Array:
        return (utilities[others] <= utilities[one] + ROUNDING).all(1)

    totals, kept = utilities.sum(1).round(11), []
    for rows in twins.values():
        if 1 < len(rows) < (_COMPARISONS / utilities.shape[1]) ** 0.5 or utilities.shape[1] == 1:
            rows = list(
                undominated(np.array(rows)[np.argsort(-totals[rows], kind="stable")], beats)
            )
        kept += rows
    return np.sort(kept)


def promising(vectors: Array, slopes: Enclosure, slack: float) -> Array:
    """The rows of `vectors` that are not shown to stay within `slack` of another, or below it.

    Only neighbours can dominate each other, so they are compared within the cells of a k-d tree,
    and each with the one rival that a cheap estimate favours.
    """
    scores = vectors @ slopes.rows.T
    spread = scores[:, 1:] - scores[:, 1:].mean(0)
    axes = np.linalg.eigh(spread.T @ spread)[1][:, -_AXES:]
    points = _RADIUS_PER_DISTANCE * spread @ axes
    ranks = -(scores[:, 0] / slack).round()  # of equals, the first stays

    def survivors(cell: Array) -> Array:
        if len(cell) > _CELL:
            along = points[cell, points[cell].var(0).argmax()] if axes.size else cell
            halves = np.array_split(cell[np.argsort(along)], 2)
            cell = np.concatenate([*map(survivors, halves)])
            if len(cell) > _MERGED_CELL:
                return cell
        cell = cell[np.lexsort((cell, ranks[cell]))]
        near = points[cell] - points[cell].mean(0)
        squares = np.square(near).sum(1)
        deficits = near @ (-2 * near.T)
        deficits += squares
        deficits += squares[:, None]
        np.sqrt(np.abs(deficits, out=deficits), out=deficits)
        deficits -= scores[cell, 0]
        np.putmask(deficits, ~np.tri(len(cell), k=-1, dtype=bool), np.inf)
        stays = slopes.least(scores[cell[deficits.argmin(1)]] - scores[cell]) < -slack
        stays[0] = True
        return cell[stays]

    return np.sort(survivors(np.arange(len(vectors))))
