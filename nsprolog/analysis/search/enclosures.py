"""Bounds on what the rest of a circuit can make of a block's outputs.

The root is linear in those outputs, with slopes that depend on the variables outside the block.
All these slopes are enclosed in a zonotope: a centre, plus each generator times a number from -1
to 1. That keeps their correlations, so the bound on the *difference* between two candidates
shrinks as the variables in which they differ recede. Both are stored as rows, the centre first.
"""

from math import prod

import numpy as np

from nsprolog.analysis.search.blocks import EPSILON, Array, Block, TooMany, Tree, leaf_vectors
from nsprolog.limits import Budget

# Generators beyond these are put in a box. Along a chain that error compounds, so more are kept.
_GENERATORS, _FEW_GENERATORS = 2000, 64
_MOST_NUMBERS = 150_000
_UTILITY_SCALE = 0.2
_NEGLIGIBLE = 1e-12
_USELESS = 1e7
_MOST_WORK = 3e9


def as_reals(vectors: Array) -> Array:
    """The probabilities and then the utilities [rows, 2 * outputs] of complex vectors."""
    return np.hstack([vectors.real, vectors.imag / EPSILON])


def outside_slopes(tree: Tree, offset: float | None, budget: Budget) -> dict[Block, Array]:
    """For each block, the zonotope of the slopes of ``utility - offset * probability``.

    Without an `offset`, the root's probability must be the same for all candidates. The slopes
    then hold only for differences between them, and are much tighter.
    Its rows go with `as_reals`. It raises `TooMany` where the blocks are too wide.
    """
    insides: dict[Block, Array] = {}
    spans = {}
    for block in reversed(tree.blocks):
        budget.check("bounding")
        given = [insides[child] for child in block.children] or [_enclosed(leaf_vectors(block))]
        rows = as_reals(block.inside(_fitted(block, given)))
        scales = _scales(block)
        spans[block] = _axes(rows[offset is None :] * scales)[0]
        insides[block] = _as_complex(_reduced(rows * scales) / scales)
    found = {tree.blocks[0]: np.array([[-(offset or 0), 1.0]])}
    for block in tree.blocks:
        budget.check("bounding")
        given = [insides[child] for child in block.children]
        slopes = _as_complex(_swapped(found[block]))
        found[block] = _reduced(found[block], 2 * _FEW_GENERATORS)
        for at, child in enumerate(block.children):
            factors = _fitted(child, [*given[:at], slopes, *given[at + 1 :]])
            rows = _swapped(as_reals(block.outside(at, factors[at], factors)))
            scales, span = _scales(child), spans[child]
            found[child] = _reduced(rows / scales @ span.T) @ span * scales
    return found


def _scales(block: Block) -> Array:
    """Probabilities feed utilities. Equal scales would let boxes feed the error back, to grow."""
    return np.repeat([1, _UTILITY_SCALE], len(block.outputs))


def _enclosed(points: Array) -> Array:
    centre = points.mean(0)
    return np.vstack([centre, (points - centre)[: 1 if len(points) == 2 else None]])


def _reduced(rows: Array, count: int | None = None) -> Array:
    """A zonotope with fewer generators that holds this one."""
    order = 1 + np.argsort(-np.linalg.norm(rows[1:], axis=1))
    count = count or max(_FEW_GENERATORS, min(_GENERATORS, _MOST_NUMBERS // (1 + rows.shape[1])))
    large, small = rows[order[:count]], rows[order[count:]]
    axes, extents = _axes(small)
    return np.vstack([rows[:1], large[large.any(1)], axes * extents[:, None]])


def _axes(rows: Array) -> tuple[Array, Array]:
    """The principal axes along which generators reach, and how far they do."""
    if not np.abs(rows).max(initial=0) < _USELESS:
        raise TooMany
    axes = np.linalg.svd(rows, full_matrices=False)[2]
    extents = np.abs(rows @ axes.T).sum(0)
    return axes[extents > _NEGLIGIBLE], extents[extents > _NEGLIGIBLE]


def _fitted(block: Block, factors: list[Array]) -> list[Array]:
    """Zonotopes that are small enough to multiply."""
    if sum(len(factor) > _FEW_GENERATORS // 4 for factor in factors) > 1:
        factors = [_as_complex(_reduced(as_reals(x), _FEW_GENERATORS)) for x in factors]
    rows, columns = prod(map(len, factors)), 2 * len(block.outputs)
    if rows * columns * min(rows, columns) > _MOST_WORK:
        raise TooMany
    return factors


def _as_complex(rows: Array) -> Array:
    probabilities, utilities = np.hsplit(rows, 2)
    return probabilities + 1j * EPSILON * utilities


def _swapped(rows: Array) -> Array:
    """In a product, it is the slope's probability that meets a vector's utility."""
    return np.hstack(np.hsplit(rows, 2)[::-1])
