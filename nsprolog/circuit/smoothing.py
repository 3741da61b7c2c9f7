"""Smoothing: making every term of a root range over exactly the choices of its scope.

A term that skips a choice is multiplied by that choice's total, the ⊕ of its labels. A choice
outside the scope is fixed at its first outcome. Nothing is divided, so the result is right in
every semiring.
"""

from functools import reduce
from itertools import chain

from nsprolog.circuit.builder import Builder
from nsprolog.circuit.circuit import ONE, ZERO, Assumes, Circuit
from nsprolog.circuit.sets import EMPTY, ChoiceSets
from nsprolog.errors import SemiringError
from nsprolog.limits import collection_paused


def smooth(circuit: Circuit) -> Circuit:
    """The circuit that assumes nothing, and gives each root's algebraic model count.

    >>> either = Circuit([0, 2, 4], [0, 2], left=[2, 3], right=[ONE, 4], roots=[6])
    >>> list(smooth(either).gates())  # b ⊕ ¬b, then a ⊗ (b ⊕ ¬b) ⊕ ¬a ⊗ b
    [[(4, 1), (5, 1)], [(2, 6), (3, 4)]]
    """
    if circuit.assumes is Assumes.PROBABILITIES and circuit.roots:
        raise SemiringError("this circuit was compiled for labels that sum to one, and no others")
    return circuit if circuit.assumes is Assumes.NOTHING else circuit.derived(_smooth)


def scope(circuit: Circuit, root: int) -> list[int]:
    """The choices over which root number `root` ranges, in order.

    >>> scope(Circuit([0, 2, 4], [0], [], [], roots=[5]), 0)
    [1]
    """
    source = circuit.totals or circuit
    pending = [source.roots[root], source.given[root]]
    seen = set(pending)
    for node in pending:
        pending += (new := set(chain.from_iterable(source.elements(node))) - seen)
        seen |= new
    labels = Builder(circuit.outcome_counts).labels
    return [choice for choice in range(circuit.choice_count) if not seen.isdisjoint(labels(choice))]


class Totals:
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
                nodes[pending.pop()] = builder.sum(builder.labels(parts))
            elif parts[0] not in nodes:
                pending.append(parts[0])
            elif parts[1] not in nodes:
                pending.append(parts[1])
            else:
                nodes[pending.pop()] = builder.product(nodes[parts[0]], nodes[parts[1]])
        return nodes[choices]


@collection_paused()
def _smooth(circuit: Circuit) -> Circuit:
    sets = ChoiceSets()
    scopes = None
    if (own := circuit.totals) is not None:
        mentioned = _mentions(own, sets)
        given = [mentioned[node] for node in own.given]
        scopes = [*map(sets.union, map(mentioned.__getitem__, own.roots), given), *given]
        circuit = _restricted(circuit, scopes, sets)
    builder = Builder(circuit.outcome_counts)
    totals = Totals(builder, sets)
    mentioned = _label_mentions(circuit, sets)
    moved = list(range(circuit.first_gate))
    joined: dict[tuple[int, int], int] = {}
    for pairs in circuit.gates():
        covered = []
        for left, right in pairs:
            parts = mentioned[left], mentioned[right]
            both = joined.get(parts)
            if both is None:
                both = joined[parts] = sets.union(*parts)
                if both not in parts:
                    totals.partitions.setdefault(both, parts)
            covered.append(both)
        whole = reduce(sets.union, set(covered))
        terms: list[int] = []
        for (left, right), both in zip(pairs, covered):
            left, right = moved[left], moved[right]
            if both != whole:
                skipped = totals[sets.without(whole, both)]
                # The earlier node is the shallower and the more widely shared.
                if left < right:
                    left = builder.mul(left, skipped)
                else:
                    right = builder.mul(right, skipped)
            terms += left, right
        mentioned.append(whole)
        moved.append(builder.gate(terms))
    if scopes is None:
        given = [mentioned[node] for node in circuit.given]
        scopes = given + given
    ends = [
        node and builder.mul(moved[node], totals[sets.without(choices, mentioned[node])])
        for node, choices in zip(circuit.roots + circuit.given, scopes)
    ]
    return builder.build(ends[: len(circuit.roots)], ends[len(circuit.roots) :])


def _label_mentions(circuit: Circuit, sets: ChoiceSets) -> list[int]:
    counts = enumerate(circuit.outcome_counts)
    return [EMPTY, EMPTY, *chain.from_iterable([sets.single(c)] * count for c, count in counts)]


def _mentions(circuit: Circuit, sets: ChoiceSets) -> list[int]:
    """For each node, the set of the choices below it."""
    mentioned = _label_mentions(circuit, sets)
    for pairs in circuit.gates():
        below = set(map(mentioned.__getitem__, chain.from_iterable(pairs)))
        mentioned.append(reduce(sets.union, below))
    return mentioned


def _restricted(circuit: Circuit, scopes: list[int], sets: ChoiceSets) -> Circuit:
    """The circuit in which each root, and then each given node, mentions only its own scope.

    Answers that share one backward pass mention each other's choices. They do not depend on them,
    so any outcome will do. What lies wholly within a scope stays shared.
    """
    mentioned = _mentions(circuit, sets)
    ends = [
        (node, sets.without(mentioned[node], choices))
        for node, choices in zip(circuit.roots + circuit.given, scopes)
    ]
    if not any(outside for _, outside in ends):
        return circuit
    builder = Builder(circuit.outcome_counts)
    builder.items = [list(chain.from_iterable(pairs)) for pairs in circuit.gates()]
    firsts = {builder.labels(choice)[0] for choice in range(circuit.choice_count)}
    made: dict[tuple[int, int], int] = {}
    common: dict[tuple[int, int], int] = {}

    def within(node: int, outside: int) -> tuple[int, int]:
        pair = mentioned[node], outside
        if pair not in common:
            common[pair] = sets.without(pair[0], sets.without(*pair))
        return node, common[pair]

    pending: list[tuple[tuple[int, int], list[tuple[int, int]] | None]] = [(e, None) for e in ends]
    while pending:
        key, parts = pending.pop()
        node, outside = key
        if parts is not None:
            factors = map(made.__getitem__, parts)
            made[key] = builder.sum_of_products(zip(factors, factors))
        elif not outside:
            made[key] = node
        elif node < builder.first:
            made[key] = ONE if node in firsts else ZERO
        elif key not in made:
            parts = [within(child, outside) for child in builder.items[node - builder.first]]
            pending.append((key, parts))
            pending += [(part, None) for part in parts if part not in made]
    nodes, count = [made[end] for end in ends], len(circuit.roots)
    return builder.build(nodes[:count], nodes[count:], Assumes.UNIT_TOTALS)
