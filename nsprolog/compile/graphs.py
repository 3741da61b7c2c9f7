"""Orders for the vertices of a graph in which few are in play at once."""

from collections.abc import Iterable, Mapping, Sequence, Set
from heapq import heapify, heappop, heappush
from itertools import combinations
from math import inf, prod
from typing import TypeAlias

Graph: TypeAlias = dict[int, set[int]]

_MAX_DEGREE = 24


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


def min_fill(
    graph: Graph, states: Mapping[int, int] | None = None, last: Set[int] = frozenset()
) -> list[int] | None:
    """Always eliminate the vertex whose neighbours lack the fewest edges between them.

    With each vertex's number of `states`, an edge counts as the product of those of its ends.
    The vertices of `last` wait for all others.
    Gives up once every vertex that is left has more than `_MAX_DEGREE` neighbours.
    """
    graph = {vertex: set(neighbours) for vertex, neighbours in graph.items()}

    def cost(vertex: int) -> tuple[float, int, int]:
        near = graph[vertex]
        if len(near) > _MAX_DEGREE:
            return inf, 0, vertex
        if states:
            lacking = (states[a] * states[b] for a, b in combinations(near, 2) if b not in graph[a])
            return sum(lacking), prod(map(states.__getitem__, near)), vertex
        return sum(b not in graph[a] for a, b in combinations(near, 2)), len(near), vertex

    costs = {vertex: (vertex in last, *cost(vertex)) for vertex in graph}
    queue = list(costs.values())
    heapify(queue)
    order = []
    while queue:
        entry = heappop(queue)
        vertex = entry[-1]
        if costs.get(vertex) is not entry:
            continue
        near = graph.pop(vertex)
        if len(near) > _MAX_DEGREE:
            return None
        del costs[vertex]
        order.append(vertex)
        for other in near:
            graph[other] |= near
            graph[other] -= {other, vertex}
        for other in near:
            costs[other] = other in last, *cost(other)
            heappush(queue, costs[other])
    return order


def along_tree(graph: Graph, order: list[int], states: dict[int, int]) -> tuple[float, list[int]]:
    """The joint states that an elimination order visits, given each vertex's number of states.

    Also an equivalent order, which finishes one branch before the next and the largest first.
    """
    rank = {vertex: at for at, vertex in enumerate(order)}
    later = {vertex: {x for x in graph[vertex] if rank[x] > rank[vertex]} for vertex in order}
    children: dict[int, list[int]] = {vertex: [] for vertex in order}
    size = dict.fromkeys(order, 1)
    pending, cost = [], 0
    for vertex in order:
        near = later.pop(vertex)
        if len(near) > _MAX_DEGREE:
            return inf, []
        cost += states[vertex] * prod(map(states.__getitem__, near))
        if near:
            parent = min(near, key=rank.__getitem__)
            later[parent] |= near - {parent}
            children[parent].append(vertex)
            size[parent] += size[vertex]
        else:
            pending.append(vertex)
    backwards = []
    while pending:
        backwards.append(pending.pop())
        pending += sorted(children[backwards[-1]], key=size.__getitem__, reverse=True)
    return cost, backwards[::-1]


def layered(
    inputs: Mapping[int, Iterable[int]], cycles: dict[int, list[int]]
) -> tuple[list[int], dict[int, int]]:
    """The atoms from the top layer down, and the layer of each, which is above its inputs' layers.

    An atom lies as near to its users as it can, and within a layer it lies below them, so that
    the result does not depend on the order of the clauses.
    """
    groups = [cycles.get(atom, [atom]) for atom in inputs if cycles.get(atom, [atom])[-1] == atom]
    layer: dict[int, int] = {}
    users: dict[int, list[int]] = {atom: [] for atom in inputs}
    for group in groups:
        height = 0
        for atom in group:
            for other in inputs[atom]:
                if other in layer:
                    users[other].append(atom)
                    height = max(height, layer[other] + 1)
        layer.update(dict.fromkeys(group, height))
    rows: dict[int, list[int]] = {}
    for group in reversed(groups):
        above = [layer[user] for atom in group for user in users[atom]]
        if above:
            layer.update(dict.fromkeys(group, min(above) - 1))
        rows.setdefault(layer[group[0]], []).extend(group)
    rank: dict[int, int] = {}

    def centre(atom: int) -> float:
        return sum(map(rank.__getitem__, users[atom])) / (len(users[atom]) or 1)

    for height in sorted(rows, reverse=True):
        for atom in sorted(rows[height], key=centre):
            rank[atom] = len(rank)
    return list(rank), layer
