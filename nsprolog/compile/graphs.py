"""Orders in which to eliminate the vertices of a graph, so that few are in play at once."""

from collections.abc import Iterable, Sequence
from heapq import heapify, heappop, heappush
from itertools import combinations
from typing import TypeAlias

Graph: TypeAlias = dict[int, set[int]]


def graph_of(cliques: Iterable[Sequence[int]]) -> Graph:
    """The graph that joins the vertices of each clique."""
    graph: Graph = {}
    for clique in cliques:
        for vertex in clique:
            if vertex in graph:
                graph[vertex].update(clique)
            else:
                graph[vertex] = set(clique)
    for vertex, neighbours in graph.items():
        neighbours.discard(vertex)
    return graph


def sweep(graph: Graph) -> list[int]:
    """Cross each component from one end, always by the vertex that brings the fewest into play."""
    order: list[int] = []
    # The vertices among each one's neighbours and itself that are not yet in play.
    unmet = {vertex: len(neighbours) + 1 for vertex, neighbours in graph.items()}
    met: set[int] = set()
    first_seen: dict[int, int] = {}
    for seed in graph:
        if seed not in unmet:
            continue
        start = _farthest(graph, _farthest(graph, seed))
        queue = [(unmet[start], 0, start)]
        while queue:
            vertex = heappop(queue)[2]
            if unmet.pop(vertex, None) is None:
                continue
            order.append(vertex)
            for new in (graph[vertex] | {vertex}) - met:
                met.add(new)
                for other in (new, *graph[new]):
                    if other in unmet:
                        unmet[other] -= 1
                        age = first_seen.setdefault(other, len(first_seen))
                        heappush(queue, (unmet[other], age, other))
    return order


def _farthest(graph: Graph, start: int) -> int:
    seen, layer = {start}, {start}
    while following := {other for vertex in layer for other in graph[vertex]} - seen:
        seen |= following
        layer = following
    return min(layer, key=lambda vertex: (len(graph[vertex]), vertex))


def min_fill(graph: Graph, max_degree: int) -> list[int] | None:
    """Always eliminate the vertex whose neighbours lack the fewest edges between them.

    Gives up once every vertex that is left has more than `max_degree` neighbours.
    """
    graph = {vertex: set(neighbours) for vertex, neighbours in graph.items()}

    def cost(vertex: int) -> tuple[float, int, int]:
        near = graph[vertex]
        if len(near) > max_degree:
            return float("inf"), 0, vertex
        return sum(b not in graph[a] for a, b in combinations(near, 2)), len(near), vertex

    costs = {vertex: cost(vertex) for vertex in graph}
    queue = list(costs.values())
    heapify(queue)
    order = []
    while queue:
        entry = heappop(queue)
        vertex = entry[2]
        if costs.get(vertex) is not entry:
            continue
        near = graph.pop(vertex)
        if len(near) > max_degree:
            return None
        del costs[vertex]
        order.append(vertex)
        for other in near:
            graph[other] |= near
            graph[other] -= {other, vertex}
        for other in near:
            costs[other] = cost(other)
            heappush(queue, costs[other])
    return order
