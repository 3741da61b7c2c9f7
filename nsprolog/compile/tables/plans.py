"""The order in which to take in the rules, and which tables to join on the way."""

from collections.abc import Iterable, Iterator, Sequence
from math import inf, prod
from typing import TypeAlias

from nsprolog.compile.graphs import Graph, graph_of, layered, min_fill, sweep
from nsprolog.compile.tables.rules import Rule, Rules

# Each entry says: join the tables that hold these vertices, and take these rules into the result.
Plan: TypeAlias = Iterable[tuple[Sequence[int], Sequence[Rule]]]

_MAX_DEGREE = 24
_STATES_IN_A_CYCLE = 4
_CHEAP_PER_VERTEX = 64


def forward_plan(rules: Rules) -> Plan:
    """Layer by layer from the leaves, as a simulation would go.

    No value is guessed, so a table holds only states that can occur. That suits counters and state
    machines, whose many atoms exclude each other.
    """
    inputs: dict[int, dict[int, None]] = {}
    for rule in rules.items:
        inputs.setdefault(rule.vertices[0], {}).update(dict.fromkeys(rule.vertices[1:]))
    atoms, layer = layered(inputs, rules.problem.cycles)
    labels = rules.problem.labels
    by_head: dict[int, list[Rule]] = {atom: [] for atom in reversed(atoms)}
    for rule in rules.items:
        by_head[rule.vertices[0]].append(rule)
    # Rules that read the same variables stay together, so that those leave the table soon.
    groups: dict[tuple[int, ...], list[Rule]] = {}
    for head, own in by_head.items():
        for rule in own:
            key = sorted(filter(labels.__contains__, rule.vertices)) or [head]
            groups.setdefault((layer[head], *key), []).append(rule)
    return ((rule.vertices, (rule,)) for group in groups.values() for rule in group)


def bucket_plan(rules: Rules) -> tuple[Plan, float]:
    """One atom or variable at a time along a tree decomposition, and an estimate of the work."""
    graph = graph_of(rule.vertices for rule in rules.items)
    states = {group: len(atoms) for group, atoms in rules.states.items()}
    states.update(dict.fromkeys(rules.problem.cycles, _STATES_IN_A_CYCLE))
    states.update((variable, len(labels)) for variable, labels in rules.problem.labels.items())
    best: tuple[float, list[int]] = inf, []
    if order := min_fill(graph, _MAX_DEGREE):
        best = _tree(graph, order, states)
    if best[0] > _CHEAP_PER_VERTEX * len(graph):  # on grids and the like, a sweep is narrower
        best = min(best, _tree(graph, sweep(graph), states))
    return _buckets(rules, best[1]), best[0]


def _buckets(rules: Rules, order: list[int]) -> Iterator[tuple[Sequence[int], Sequence[Rule]]]:
    rank = {vertex: at for at, vertex in enumerate(order)}.__getitem__
    buckets: list[list[Rule]] = [[] for _ in order]
    for rule in rules.items:
        buckets[min(map(rank, rule.vertices))].append(rule)
    for vertex, bucket in zip(order, buckets):
        yield (vertex,), bucket


def _tree(graph: Graph, order: list[int], states: dict[int, int]) -> tuple[float, list[int]]:
    """The states that an order visits, and an equivalent order that keeps few tables waiting."""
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
