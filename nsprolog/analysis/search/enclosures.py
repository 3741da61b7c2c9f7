"""Convex sets that hold all the vectors that some decisions can give.

A multilinear map takes such sets to another. They keep correlations, so the bound on the
*difference* between two candidates shrinks as the decisions in which they differ recede.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from nsprolog.analysis.search.blocks import Array, TooMany

_USELESS = 1e7
_MOST_WORK = 2e10
_FLOOR = 1e-3  # of a metric, or an enclosure could grow without end where that is blind


class Enclosure(NamedTuple):
    """A centre, plus a zonotope, plus an ellipsoid.

    rows: the centre; then `segments` generators, each times a number from -1 to 1; then generators
        whose numbers lie in the unit ball. A box in its place would grow with each rotation.
    """

    rows: Array
    segments: int = 0

    def least(self, scores: Array) -> Array:
        """The least product with any member, from the products [vectors, rows] with the rows."""
        flat, round_ = np.hsplit(scores[:, 1:], [self.segments])
        return scores[:, 0] - np.abs(flat).sum(1) - np.linalg.norm(round_, axis=1)


def enclosing(points: Array) -> Enclosure:
    """An enclosure of a few points [count, size]."""
    centre = points.mean(0)
    if len(points) == 2:
        return Enclosure(np.vstack([centre, points[0] - centre]), 1)
    return Enclosure(np.vstack([centre, points - centre]))


def contracted(core: Array, factors: Sequence[Array]) -> Array:
    """A multilinear map [sizes..., size] of each combination of the factors' rows."""
    for rows in factors:
        core = np.tensordot(core, rows, (0, 1))
    return core.reshape(len(core), prod(map(len, factors))).T


def image(
    core: Array, factors: Sequence[Enclosure], metric: Array | None = None, segments: int = 0
) -> Enclosure:
    """An enclosure of what a multilinear map makes of some others.

    It is tightest along the rows of `metric`, and keeps the largest `segments` generators apart.
    """
    count, size = prod(len(factor.rows) for factor in factors), core.shape[-1]
    if count * size * min(count, size + 100) > _MOST_WORK:
        raise TooMany
    rows = contracted(core, [factor.rows for factor in factors])
    if not np.abs(rows).max(initial=0) < _USELESS:
        raise TooMany
    terms = np.zeros(1, int)  # of the Minkowski sum: each is a segment or an ellipsoid
    for factor in factors:
        own = np.minimum(np.arange(len(factor.rows)), factor.segments + 1)
        terms = np.add.outer(terms * (factor.segments + 2), own).ravel()
    squares = np.square(rows).sum(1)
    if metric is not None:
        squares = np.square(rows @ metric.T).sum(1) + _FLOOR**2 * squares
    radii, counts = np.sqrt(np.bincount(terms, squares))[terms] + 1e-18, np.bincount(terms)[terms]
    alone = 1 + np.flatnonzero(counts[1:] == 1)
    apart = [0, *alone[np.argsort(-radii[alone])[:segments]]]
    rest = np.delete(np.arange(count), apart)
    # Of the ellipsoids that hold a sum of ellipsoids, this one has the least trace.
    round_ = rows[rest] * np.sqrt((radii / counts)[rest].sum() / radii[rest])[:, None]
    if len(round_) > size:
        round_ = np.linalg.qr(round_, "r")
    return Enclosure(np.vstack([rows[apart], round_]), len(apart) - 1)
