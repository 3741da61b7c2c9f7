"""Every answer from one pass back over the gates of the evidence."""

from collections.abc import Sequence

from nsprolog.circuit import ONE, Builder


def add_mark(gates: Builder) -> int:
    """A new node whose value is one, as a factor by which to take `derivatives`."""
    gates.items.append((ONE, ONE))
    return gates.next_node - 1


def derivatives(gates: Builder, total: int, marks: Sequence[int]) -> list[int]:
    """For each mark, the sum of the terms of `total` that have it as a factor.

    This is backpropagation written out as gates, so it at most triples their number.
    """
    start = min(marks, default=gates.next_node)
    incoming: dict[int, list[int]] = {mark: [] for mark in marks}
    above = incoming.keys()
    for node, elements in enumerate(gates.items[start - gates.first :], start):
        if not above.isdisjoint(elements):
            incoming[node] = []
    if total in incoming:
        incoming[total] += ONE, ONE
    for node in list(reversed(incoming))[: len(incoming) - len(set(marks))]:
        if outer := gates.gate(incoming.pop(node)):
            factors = iter(gates.items[node - gates.first])
            for left, right in zip(factors, factors):
                if left in incoming:
                    incoming[left] += outer, right
                if right in incoming:
                    incoming[right] += outer, left
    return [gates.gate(incoming[mark]) for mark in marks]
