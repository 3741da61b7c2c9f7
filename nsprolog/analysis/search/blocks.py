"""A circuit cut into a tree of blocks, and a search that carries candidates up that tree.

The variables are indicators, so each gate has a definite set of them below it. A block has the
gates over one such set. What an assignment to its variables means for the rest of the circuit is a
vector: the values of the block's outputs. So the search need keep only the assignments whose
vectors are not dominated (Mauá, de Campos and Zaffalon's method for influence diagrams).

Values are relative to those under uniform variables, which keeps them in the range of floats. A
complex value p + i·EPSILON·u multiplies as the pair (p, u) does in the expectation semiring.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from math import prod
from typing import Any, TypeAlias

import numpy as np

from nsprolog.analysis.distribution import Distribution
from nsprolog.circuit import ONE

EPSILON = 2.0**-70
_NUMBERS_AT_ONCE = 8_000_000

Array: TypeAlias = np.ndarray[Any, Any]
# From a block and the vectors [candidates, outputs] of its candidates to the rows that stay.
Pruner: TypeAlias = Callable[["Block", Array], Array]


class TooMany(Exception):
    """A search needs more candidates than it was allowed."""


class Block:
    """The gates that join the variables of `children`, or else the labels of one `variable`.

    gates: each with its elements, as a coefficient and two nodes, which may be `ONE`.
    outputs: the nodes that the block above reads.
    """

    def __init__(self, outputs: list[int]) -> None:
        self.outputs = outputs
        self.children: list[Block] = []
        self.gates: list[tuple[int, list[tuple[complex, int, int]]]] = []
        self.variable = -1
        self.labels: list[int] = []

    def inside(self, vectors: Sequence[Array]) -> Array:
        """The outputs [combinations, outputs] for each combination of the children's vectors."""
        longest = max(range(len(vectors)), key=lambda at: len(vectors[at]))
        size = prod(map(len, vectors)) * len(self.gates)
        pieces = []
        count = min(len(vectors[longest]), 1 + size // _NUMBERS_AT_ONCE)
        for piece in np.array_split(vectors[longest], count):
            given = [*vectors[:longest], piece, *vectors[longest + 1 :]]
            values = self._forward(given)
            pieces.append(_stacked([values[node] for node in self.outputs], given))
        return np.concatenate(pieces, longest).reshape(-1, len(self.outputs))

    def outside(self, child: int, slopes: Array, vectors: Sequence[Array]) -> Array:
        """The slopes [combinations, outputs] at one child, from those at this block's outputs.

        They combine with each of the `vectors` of the other children.
        """
        values = self._forward(vectors, without=child)
        found = dict(zip(self.outputs, _along(slopes, child, len(vectors))))
        for gate, elements in reversed(self.gates):
            if gate not in values and (slope := found.pop(gate, None)) is not None:
                for share, a, b in elements:
                    node, other = (a, b) if b in values else (b, a)
                    found[node] = found.get(node, 0) + share * values[other] * slope
        outputs = self.children[child].outputs
        given = [*vectors[:child], slopes, *vectors[child + 1 :]]
        return _stacked([found[node] for node in outputs], given).reshape(-1, len(outputs))

    def _forward(self, vectors: Sequence[Array], without: int = -1) -> dict[int, Any]:
        values: dict[int, Any] = {ONE: 1.0}
        for at, rows in enumerate(vectors):
            if at != without:
                inputs = self.children[at].outputs if self.children else self.labels
                values.update(zip(inputs, _along(rows, at, len(vectors))))
        for gate, elements in self.gates:
            if elements[0][1] in values and elements[0][2] in values:
                terms = (share * values[b] * values[a] for share, a, b in elements)
                values[gate] = sum(terms, next(terms))
        return values


def _along(rows: Array, axis: int, axes: int) -> Any:
    """The columns of `rows`, each laid along one of several axes. Those of one row are numbers."""
    if len(rows) == 1:
        return rows[0].tolist()
    shape = [len(rows) if at == axis else 1 for at in range(axes)]
    return np.ascontiguousarray(rows.T).reshape(-1, *shape)


def _stacked(columns: list[Any], vectors: Sequence[Array]) -> Array:
    stacked = np.empty((*map(len, vectors), len(columns)), complex)
    for at, column in enumerate(columns):
        stacked[..., at] = column
    return stacked


class Tree:
    """The blocks of a distribution's circuit, each before its children.

    variables: the formula's numbers of some indicators.
    utilities: for other indicators, by number, that of their first outcome.
    """

    def __init__(
        self, distribution: Distribution, variables: Sequence[int], utilities: dict[int, float]
    ) -> None:
        self._distribution, self._count = distribution, len(variables)
        self.budget = distribution.budget
        index = {distribution.place[number]: at for at, number in enumerate(variables)}
        gains = {(distribution.place[number], 0): gain for number, gain in utilities.items()}
        self._masks, self._means = {ONE: 0}, {ONE: 0.0}
        self._labels: list[list[int]] = [[] for _ in variables]
        for node, owner in distribution.owners.items():
            self._masks[node] = 1 << index[owner[0]] if owner[0] in index else 0
            self._means[node] = gains.get(owner, 0.0)
            if owner[0] in index:
                self._labels[index[owner[0]]].append(node)
        self._elements: dict[int, list[tuple[complex, int, int]]] = {}
        self._read_gates()
        self.mean_utility = self._means[distribution.root]
        self.blocks = [Block([distribution.root])]
        for block in self.blocks:
            self._fill(block)
            self.blocks += block.children

    def search(
        self, prune: Pruner, most: float, rescale: bool = False
    ) -> tuple[Array, list[list[int]]]:
        """The root's values for the candidates that reach it, and their outcome of each variable.

        It raises `TooMany` if a block's candidates take more than `most` numbers. With `rescale`
        the values are right only up to a common factor, and cannot overflow.
        """

        def extend(block: Block, given: list[Array]) -> tuple[Array, Array]:
            if prod(map(len, given)) * len(block.outputs) > most:
                raise TooMany
            found = block.inside(given)
            kept = np.flatnonzero(found.real.any(1))
            kept = kept[prune(block, found[kept])]
            return found[kept] / (found.real.max() if rescale else 1), kept

        values, outcomes = self.carry(extend)
        return values[:, 0], outcomes

    def carry(
        self, extend: Callable[[Block, list[Array]], tuple[Array, Array]]
    ) -> tuple[Array, list[list[int]]]:
        """The vectors of the candidates that reach the root, and their outcome of each variable.

        From the vectors of a block's children, `extend` gives those of the combinations that stay,
        and their places among all combinations.
        """
        vectors: dict[Block, Array] = {}
        origins: dict[Block, tuple[Array, ...]] = {}
        for block in reversed(self.blocks):
            self.budget.check("searching")
            given = [vectors.pop(child) for child in block.children] or [leaf_vectors(block)]
            vectors[block], kept = extend(block, given)
            origins[block] = np.unravel_index(kept, tuple(map(len, given)))
        values = vectors[self.blocks[0]]
        rows = {self.blocks[0]: np.arange(len(values))}
        outcomes = np.empty((len(values), self._count), int)
        for block in self.blocks:
            picked = [origin[rows[block]] for origin in origins[block]]
            rows.update(zip(block.children, picked))
            if not block.children:
                outcomes[:, block.variable] = len(block.labels) - 1 - picked[0]
        return values, outcomes.tolist()

    def _read_gates(self) -> None:
        """Factors without variables go into the coefficients."""
        masks, means = self._masks, self._means
        for gate, elements in self._possible_gates():
            masks[gate] = masks[elements[0][1]] | masks[elements[0][2]]
            means[gate] = sum(share * (means[a] + means[b]) for share, a, b in elements)
            if masks[gate]:
                own = self._elements[gate] = []
                for share, a, b in elements:
                    a, b = (a, b) if masks[a] else (b, a)
                    scaled = share if masks[b] else share * complex(1, EPSILON * means[b])
                    own.append((scaled, a, b if masks[b] else ONE))

    def _possible_gates(self) -> Iterator[tuple[int, list[tuple[float, int, int]]]]:
        distribution = self._distribution
        for gate, pairs in enumerate(distribution.circuit.gates(), distribution.circuit.first_gate):
            if distribution.values[gate]:
                shares = zip(distribution.shares(gate), pairs)
                yield gate, [(s, a, b) for s, (a, b) in shares if s]

    def _fill(self, block: Block) -> None:
        """Take gates from the outputs down, until the rest are over disjoint sets of variables."""
        masks, mask = self._masks, self._masks[block.outputs[0]]
        inputs, taken = {mask: set(block.outputs)}, set()
        while mask:
            pending = list(inputs.pop(mask))
            while pending:
                if (gate := pending.pop()) in self._elements and gate not in taken:
                    taken.add(gate)
                    for node in (x for _, a, b in self._elements[gate] for x in (a, b) if x != ONE):
                        if masks[node] == mask:
                            pending.append(node)
                        else:
                            inputs.setdefault(masks[node], set()).add(node)
            overlapping = (a for a, b in product(inputs, inputs) if a != b and a & b)
            mask = max(overlapping, key=int.bit_count, default=0)
        block.gates = [(gate, self._elements[gate]) for gate in sorted(taken)]
        block.children = [Block(sorted(nodes)) for nodes in inputs.values()]
        if not inputs:
            block.variable = masks[block.outputs[0]].bit_length() - 1
            block.labels = self._labels[block.variable]


def as_reals(vectors: Array) -> Array:
    """The probabilities and then the utilities [rows, 2 * outputs] of complex vectors."""
    return np.hstack([vectors.real, vectors.imag / EPSILON])


def leaf_vectors(block: Block) -> Array:
    """The labels for each outcome of a variable. The last, which is "false", comes first."""
    return len(block.labels) * np.eye(len(block.labels), dtype=complex)[::-1]


def undominated(order: Array, beats: Callable[[int, Array], Array], times: int = 1) -> Array:
    """Those of `order` that fewer than `times` earlier ones beat. `beats` compares one to many."""
    kept, losses = [], np.zeros(len(order), int)
    while len(order):
        kept.append(order[0])
        losses = losses[1:] + beats(order[0], order[1:])
        order, losses = order[1:][losses < times], losses[losses < times]
    return np.array(kept, int)
