"""Turning SDDs into gates."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from nsprolog.circuit import ONE, ZERO, Assumes, Builder, Circuit
from nsprolog.errors import DataError

Sdd: TypeAlias = Any  # a PySDD node, which has no type stubs


def lower(roots: Iterable[Sdd], gates: Builder, leaf: Callable[[Sdd], int | None]) -> list[int]:
    """The circuit node of each root. `leaf` gives that of a literal, and may give others'."""
    lowered: dict[int, int] = {}
    found = lowered.get
    results = []
    for root in roots:
        lowered[root.manager.false().id], lowered[root.manager.true().id] = ZERO, ONE
        pending = [(root, None)]
        while pending:
            node, elements = pending.pop()
            if elements is None:
                if node.id in lowered:
                    continue
                known = leaf(node)
                if known is not None:
                    lowered[node.id] = known
                    continue
                elements = node.elements()
            flat: list[int] = []
            missing = [(node, elements)]
            for prime, sub in elements:
                right = found(sub.id)
                if right == ZERO:
                    continue
                left = found(prime.id)
                if right is None:
                    missing.append((sub, None))
                if left is None:
                    missing.append((prime, None))
                elif right:
                    flat += left, right
            if len(missing) > 1:
                pending += missing
            else:
                lowered[node.id] = gates.gate(flat)
        results.append(lowered[root.id])
    return results


def lower_sdd(nodes: Sdd | Sequence[Sdd]) -> Circuit:
    """The circuit of one or more PySDD nodes, with a Boolean choice per variable of their manager.

    >>> from pysdd.sdd import SddManager
    >>> a, b = SddManager(2).vars
    >>> lower_sdd([a | b, a & b])
    <Circuit: 2 choices, 2 gates, 3 elements, 2 roots>
    """
    from pysdd.sdd import SddNode

    nodes = list(nodes) if isinstance(nodes, Iterable) else [nodes]
    if not nodes or not all(isinstance(node, SddNode) for node in nodes):
        raise DataError("expected one or more pysdd.sdd.SddNode objects")
    manager = nodes[0].manager
    if any(node.manager is not manager for node in nodes):
        raise DataError("the SDDs belong to different managers")
    gates = Builder(manager.var_count())
    roots = lower(nodes, gates, lambda node: gates.literal(node.literal) if node.literal else None)
    return gates.build(roots, assumes=Assumes.UNIT_TOTALS)
