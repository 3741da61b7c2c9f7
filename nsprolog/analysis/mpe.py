"""The most probable worlds given the evidence, in order.

A world is a series of decisions: an element for each gate that is met, and then an outcome for
each choice that is still free. The best way to finish any series is known from one pass over the
circuit. So each world is found by one walk, which notes what every other decision would cost.
"""

from collections.abc import Iterator
from heapq import heappop, heappush, nsmallest
from itertools import count, islice
from math import inf
from typing import Any, TypeAlias

from nsprolog.analysis.distribution import Distribution, mixture_of
from nsprolog.analysis.worlds import World
from nsprolog.circuit import ONE
from nsprolog.errors import SemiringError, check_count
from nsprolog.inference.answering import Inquiry

# A list whose tail is shared with others: (first, rest), or None.
Linked: TypeAlias = tuple[Any, "Linked"] | None


def most_probable(inquiry: Inquiry, top: int) -> list[World]:
    """The `top` best worlds, or all whose probability is above 0 if they are fewer."""
    check_count("top", top)
    # The value that maxtimes gives is that of the most probable world.
    (_, distribution), *others = mixture = mixture_of(inquiry, Distribution, stand_ins=["maxtimes"])
    if others:
        cause = f"the distribution of {inquiry.labelling.name} is a mixture"
        raise SemiringError(f"{cause}, whose best worlds cannot be found exactly; name a single p")
    rows = list(islice(_ranked(distribution, top), top))
    return list(distribution.worlds(list(zip(*rows)), len(rows), distribution.legend(mixture)))


def items_of(linked: Linked) -> Iterator[Any]:
    """The items of a linked list."""
    while linked is not None:
        item, linked = linked
        yield item


def _ranked(distribution: Distribution, top: int) -> Iterator[list[int]]:
    # Costs are counted from each choice's best outcome, so a choice that is left free costs 0.
    logs = distribution.log_weights
    costs = [[best - log for log in row] for row, best in zip(logs, map(max, logs))]
    owners = distribution.owners
    least = [inf, 0.0, *(costs[choice][outcome] for choice, outcome in owners.values())]
    for elements in distribution.circuit.gates():
        least.append(min(least[left] + least[right] for left, right in elements))

    order = count()
    # Each entry: its cost, a tie-breaker, the nodes still to visit, and the outcomes fixed so far.
    heap: list[tuple[float, int, Linked, Linked]] = [(0.0, 0, (distribution.root, None), None)]

    def note(cost: float, pending: Linked, fixed: Linked) -> None:
        if cost < inf and top > 1:
            heappush(heap, (cost, next(order), pending, fixed))

    while heap:
        distribution.budget.check("ranking worlds")
        cost, _, pending, fixed = heappop(heap)
        while pending is not None:
            node, pending = pending
            if node in owners:
                fixed = owners[node], fixed
            elif node != ONE:
                best, *others = sorted(
                    (least[left] + least[right], left, right)
                    for left, right in distribution.circuit.elements(node)
                )
                for dearer, left, right in others:
                    note(cost + dearer - best[0], (left, (right, pending)), fixed)
                pending = best[1], (best[2], pending)
        outcomes = dict(items_of(fixed))
        for choice, row in enumerate(costs):
            if choice not in outcomes:
                outcomes[choice] = cheapest = row.index(0.0)
                for outcome, extra in enumerate(row):
                    if outcome != cheapest:
                        note(cost + extra, None, ((choice, outcome), fixed))
                fixed = (choice, cheapest), fixed
        yield [outcomes[choice] for choice in range(len(costs))]
        if len(heap) > 4 * top:
            heap[:] = nsmallest(top, heap)
