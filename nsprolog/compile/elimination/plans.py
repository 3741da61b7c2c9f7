"""The order in which to take in the rules, and which factors to join on the way."""

from collections.abc import Iterable, Iterator, Sequence
from math import inf
from typing import TypeAlias

from nsprolog.compile.elimination.rules import Rule, Rules
from nsprolog.compile.graphs import along_tree, graph_of, layered, min_fill, sweep

# Each entry says: join the factors that hold these vertices, and take these rules into the result.
Plan: TypeAlias = Iterable[tuple[Sequence[int], Sequence[Rule]]]

_STATES_IN_A_CYCLE = 6  # more than true and false, for the many ways of waiting for support
_CHEAP_PER_VERTEX = 64


def forward_plan(rules: Rules) -> Plan:
    """Layer by layer from the leaves, as a simulation would go.

    No value is guessed, so a factor holds only states that can occur. That suits counters and state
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
    # Rules that read the same variables stay together, so that those leave the factor soon.
    groups: dict[tuple[int, ...], list[Rule]] = {}
    # The heads of a disjunction may lie in many layers. They go in the first, which reads the same.
    first: dict[tuple[int, ...], list[Rule]] = {}
    for head, own in by_head.items():
        for rule in own:
            key = sorted(filter(labels.__contains__, rule.vertices))
            group = groups.setdefault((layer[head], *(key or [head])), [])
            if any(len(labels[variable]) > 2 for variable in key):
                group = first.setdefault(rule.vertices[1:], group)
            group.append(rule)
    return [(rule.vertices, (rule,)) for group in groups.values() for rule in group]


def bucket_plan(rules: Rules) -> tuple[Plan, float]:
    """One atom or variable at a time along a tree decomposition, and an estimate of the work."""
    graph = graph_of(rule.vertices for rule in rules.items)
    states = {group: len(atoms) for group, atoms in rules.states.items()}
    if cycles := rules.problem.cycles:
        links = sum(len(cycles.keys() & graph[atom]) for atom in cycles) // len(cycles)
        states.update(dict.fromkeys(cycles, max(_STATES_IN_A_CYCLE, 2 * links - 2)))
    states.update((variable, len(labels)) for variable, labels in rules.problem.labels.items())
    best: tuple[float, list[int]] = inf, []
    if order := min_fill(graph):
        best = along_tree(graph, order, states)
    if best[0] > _CHEAP_PER_VERTEX * len(graph):  # on grids and the like, a sweep is narrower
        best = min(best, along_tree(graph, sweep(graph), states))
    return _buckets(rules, best[1]), best[0]


def _buckets(rules: Rules, order: list[int]) -> Iterator[tuple[Sequence[int], Sequence[Rule]]]:
    rank = {vertex: at for at, vertex in enumerate(order)}.__getitem__
    buckets: list[list[Rule]] = [[] for _ in order]
    for rule in rules.items:
        buckets[min(map(rank, rule.vertices))].append(rule)
    for vertex, bucket in zip(order, buckets):
        yield (vertex,), bucket
