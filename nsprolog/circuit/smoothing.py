"""Smoothing: making every term of a sum range over the same choices.

A term that skips a choice is multiplied by that choice's total, the ⊕ of its labels. Nothing is
divided, so the result is right in every semiring.
"""

from bisect import bisect_right
from functools import reduce
from itertools import chain

from nsprolog.circuit.builder import Builder
from nsprolog.circuit.circuit import FIRST_LABEL, ONE, ZERO, Circuit
from nsprolog.circuit.sets import EMPTY, ChoiceSets
from nsprolog.limits import collection_paused


def smooth(circuit: Circuit) -> Circuit:
    """The circuit that, evaluated as written, gives each root's algebraic model count.

    >>> either = Circuit([0, 2, 4], [0, 2], left=[2, 3], right=[ONE, 4], roots=[6])
    >>> list(smooth(either).gates())  # b ⊕ ¬b, then a ⊗ (b ⊕ ¬b) ⊕ ¬a ⊗ b
    [[(4, 1), (5, 1)], [(2, 6), (3, 4)]]
    """
    return circuit if circuit.as_written else circuit.derived(_smooth)


def scope(circuit: Circuit, root: int) -> list[int]:
    """The choices that root number `root` or its evidence depends on, in order.

    >>> scope(Circuit([0, 2, 4], [0], [], [], roots=[5]), 0)
    [1]
    """
    pending = [circuit.roots[root], circuit.given[root]]
    seen, choices, first_gate = {ZERO, ONE}, set(), circuit.first_gate
    while pending:
        node = pending.pop()
        if node in seen:
            continue
        seen.add(node)
        if node < first_gate:
            choices.add(bisect_right(circuit.choice_offsets, node - FIRST_LABEL) - 1)
        else:
            pending += chain.from_iterable(circuit.elements(node))
    return sorted(choices)


class _Totals:
    """Builds, for a set of choices, the node for ⊗ of their totals."""

    def __init__(self, builder: Builder, sets: ChoiceSets) -> None:
        self.builder = builder
        self.sets = sets
        self.nodes = {EMPTY: ONE}
        # How the circuit itself partitions a set. Following it costs one gate per set.
        self.partitions: dict[int, tuple[int, int] | int] = {}

    def __getitem__(self, choices: int) -> int:
        nodes, builder = self.nodes, self.builder
        pending = [choices]
        while choices not in nodes:
            members = pending[-1]
            if members not in self.partitions:
                self.partitions[members] = self.sets.split(members)
            parts = self.partitions[members]
            if isinstance(parts, int):
                start, end = builder.choice_offsets[parts : parts + 2]
                nodes[pending.pop()] = builder.add(*range(FIRST_LABEL + start, FIRST_LABEL + end))
            elif parts[0] not in nodes:
                pending.append(parts[0])
            elif parts[1] not in nodes:
                pending.append(parts[1])
            else:
                nodes[pending.pop()] = builder.gate([(nodes[parts[0]], nodes[parts[1]])])
        return nodes[choices]


@collection_paused()
def _smooth(circuit: Circuit) -> Circuit:
    builder = Builder(circuit.outcome_counts)
    sets = ChoiceSets()
    totals = _Totals(builder, sets)
    scopes = [EMPTY, EMPTY]
    for choice, count in enumerate(circuit.outcome_counts):
        scopes += [sets.single(choice)] * count
        totals.partitions[scopes[-1]] = choice
    moved = list(range(circuit.first_gate))
    joined: dict[tuple[int, int], int] = {}

    for pairs in circuit.gates():
        covered = []
        for left, right in pairs:
            parts = scopes[left], scopes[right]
            both = joined.get(parts)
            if both is None:
                both = joined[parts] = sets.union(*parts)
                if both not in parts:
                    totals.partitions.setdefault(both, parts)
            covered.append(both)
        whole = reduce(sets.union, set(covered))
        terms = []
        for (left, right), both in zip(pairs, covered):
            left, right = moved[left], moved[right]
            if both != whole:
                skipped = totals[sets.without(whole, both)]
                # The earlier node is the shallower and the more widely shared.
                if left < right:
                    left = builder.mul(left, skipped)
                else:
                    right = builder.mul(right, skipped)
            terms.append((left, right))
        scopes.append(whole)
        moved.append(builder.gate(terms))

    roots = [
        root and builder.mul(moved[root], totals[sets.without(scopes[given], scopes[root])])
        for root, given in zip(circuit.roots, circuit.given)
    ]
    return builder.build(roots, [moved[given] for given in circuit.given])
