"""A tree of blocks as a tensor network of low rank.

A block may have hundreds of outputs, but few combinations of them both vary with the decisions
below and matter above. Balanced truncation finds those, and each block becomes a small dense core.
"""

from math import prod

import numpy as np

from nsprolog.analysis.search.blocks import (
    EPSILON,
    Array,
    Block,
    TooMany,
    Tree,
    as_reals,
    leaf_vectors,
)
from nsprolog.analysis.search.enclosures import Enclosure, contracted, enclosing, image

_SEGMENTS = 48
_MOST_NUMBERS = 20_000_000  # in one core
_NOISE = 1e-15  # as a share of the largest singular value


class Cores:
    """For each block, a multilinear map from its children's coordinates to its own.

    A variable's block maps from its outcomes, in the order of `leaf_vectors`. The root's
    coordinates are the probability and the utility, over the mean of that probability.

    fixed: the only row of `leaf_vectors` that some variables' blocks may take.
    mean: that mean, or `None` if the probability is the same for all strategies.
    tolerance: the most by which truncating one block may change the root.
    """

    def __init__(
        self, tree: Tree, fixed: dict[Block, int], mean: float | None, tolerance: float
    ) -> None:
        self.tree, self.root, self._tolerance = tree, tree.blocks[0], tolerance
        self.outcomes = {x: allowed_outcomes(x, fixed) for x in tree.blocks if not x.children}
        self.cores: dict[Block, Array] = {}
        self.insides: dict[Block, Enclosure] = {}
        self._span(self._largest_slopes(mean))
        self._balance()

    def outsides(self, slopes: Array, is_rough: bool = False) -> dict[Block, Enclosure]:
        """For each block, an enclosure of its slopes, from the rows of one for the root's.

        Unless it `is_rough`, it is made tight for the differences between candidates.
        """
        segments, first = (0, 0) if is_rough else (_SEGMENTS, 1)
        found = {self.root: Enclosure(slopes)}
        for block in self.tree.blocks:
            self.tree.budget.check("bounding")
            for at, child in enumerate(block.children):
                factors = [self.insides[x] for x in block.children if x is not child]
                core, metric = (
                    np.moveaxis(self.cores[block], at, -1),
                    self.insides[child].rows[first:],
                )
                found[child] = image(core, [*factors, found[block]], metric, segments)
        return found

    def mean_slopes(self) -> dict[Block, Array]:
        """For each block, the slopes of the probability where the variables outside are uniform."""
        found = {self.root: np.array([[1.0, 0.0]])}
        for block in self.tree.blocks:
            for at, child in enumerate(block.children):
                means = [self.insides[x].rows[:1] for x in block.children if x is not child]
                core = np.moveaxis(self.cores[block], at, -1)
                found[child] = contracted(core, [*means, found[block]])
        return found

    def _factors(self, block: Block) -> list[Enclosure]:
        self.tree.budget.check("bounding")
        return [self.insides[x] for x in block.children] or [enclosing(self.outcomes[block])]

    def _largest_slopes(self, mean: float | None) -> dict[Block, Array]:
        """A bound on the slope of the probability by each output, which tells what it can matter.

        If the probability is always 1, no slope is above 1, because each output has the mean 1.
        """
        largest: dict[Block, Array] = {}

        def highest(block: Block) -> Array:
            if not block.children:
                return block.inside([self.outcomes[block] @ leaf_vectors(block)])
            return largest[block]

        read: set[Block] = set()
        for block in self.tree.blocks:
            if block in read or sum(bool(child.children) for child in block.children) > 1:
                read.update(child for child in block.children if child.children)
        for block in filter(read.__contains__, reversed(self.tree.blocks)):
            largest[block] = block.inside([*map(highest, block.children)]).real.max(0)[None]
        found = {self.root: np.array([1 / (mean or 1)])}
        for block in self.tree.blocks:
            self.tree.budget.check("bounding")
            for at, child in enumerate(block.children):
                slopes = found[block][None]
                if child.children:
                    given = [slopes if x is child else highest(x) for x in block.children]
                    slopes = block.outside(at, slopes, given).real.max(0)
                    found[child] = np.clip(slopes, 0, None if mean else 1)
                else:
                    found[child] = np.ones(len(child.outputs))
        return found

    def _span(self, scales: dict[Block, Array]) -> None:
        """Give each block the principal axes of its scaled outputs as coordinates."""
        bases: dict[Block, Array] = {}
        for block in reversed(self.tree.blocks):
            given = [bases.pop(child) for child in block.children] or [leaf_vectors(block)]
            if prod(map(len, given)) * len(block.outputs) > _MOST_NUMBERS:
                raise TooMany
            core = as_reals(block.inside(given) * scales[block]).reshape(*map(len, given), -1)
            if block is self.root:
                axes = np.eye(2)
            elif block.children:
                rows = image(core, self._factors(block)).rows
                axes, extents, _ = np.linalg.svd(rows.T, full_matrices=False)
                axes = axes[:, self._mattering(extents)]
            else:  # its scale is not known, so nothing is dropped
                self.cores[block] = np.eye(len(core))
                self.insides[block] = enclosing(self.outcomes[block])
                bases[block] = block.inside(given) * self.outcomes[block].sum(0)[:, None]
                continue
            self.cores[block] = core @ axes
            self.insides[block] = image(self.cores[block], self._factors(block))
            probabilities, utilities = np.hsplit(axes.T, 2)
            divisors = np.where(scales[block], scales[block], np.inf)
            bases[block] = (probabilities + 1j * EPSILON * utilities) / divisors

    def _balance(self) -> None:
        """Keep only the coordinates that reach the root, and enclose them more tightly."""
        outsides = self.outsides(np.array([[0, 1.0], [1, 0]]), is_rough=True)
        bases = {}
        for block in reversed(self.tree.blocks):
            inside, outside = self.insides[block].rows, outsides[block].rows
            bases[block] = dual = np.eye(inside.shape[1])
            if block.children and block is not self.root:
                left, extents, right = np.linalg.svd(inside @ outside.T, full_matrices=False)
                kept = self._mattering(extents)
                bases[block] = (left[:, kept] / extents[kept] ** 0.5).T @ inside
                dual = outside.T @ right[kept].T / extents[kept] ** 0.5
            if given := [bases[child] for child in block.children]:
                core = contracted(self.cores[block], given) @ dual
                self.cores[block] = core.reshape(*map(len, given), -1)
            metric = outside[1:] @ bases[block].T
            self.insides[block] = image(self.cores[block], self._factors(block), metric, _SEGMENTS)

    def _mattering(self, extents: Array) -> slice:
        least = max(self._tolerance, _NOISE * extents[0])
        return slice(max(1, int((extents > least).sum())))


def allowed_outcomes(block: Block, fixed: dict[Block, int]) -> Array:
    """One-hot rows for the outcomes that a variable may take."""
    rows = np.eye(len(block.labels))
    return rows[[fixed[block]]] if block in fixed else rows
