"""Rules that describe one walk: each atom leads to at most one other, by a draw of its own.

An atom then holds just if the walk follows one of the simple paths to it, and those exclude each
other. They are summed along a tree decomposition, where a state says how pieces of a path link the
atoms in play, as in Knuth's Simpath. Elimination would guess all their values, and hold each draw.
"""

from collections import defaultdict
from functools import reduce
from heapq import heappop, heappush
from typing import TypeAlias

from nsprolog.circuit import ONE, ZERO, Builder
from nsprolog.compile.folding import literal_node
from nsprolog.compile.graphs import graph_of
from nsprolog.compile.marks import add_mark, derivatives
from nsprolog.compile.problem import STAGE, Problem, Solution
from nsprolog.ground.formula import Body
from nsprolog.limits import Budget

# The first and last slot of each piece. An atom that lies inside a piece is paired with itself.
_State: TypeAlias = frozenset[tuple[int, int]]
_Factor: TypeAlias = dict[_State, int]

_START, _END = 0, 1  # no atom has these numbers, and they are their own slots
_WHOLE: _State = frozenset([(_START, _END)])
_MOST_SLOTS = 10


class _TooLong(Exception):
    pass


def sum_walks(problem: Problem, gates: Builder, budget: Budget, pairs: float) -> Solution | None:
    """Solve a problem, if it is a walk on a narrow graph that needs no more than so many pairs."""
    is_asked = not problem.evidence and all(answer in problem.rules for answer in problem.answers)
    if not is_asked or (steps := _steps(problem)) is None:
        return None
    if (slots := _slots([*steps, *((atom, _END) for atom in problem.rules)])) is None:
        return None
    start = gates.next_node
    marks = [add_mark(gates) for _ in problem.answers]
    weights = {(answer, _END): mark for answer, mark in zip(problem.answers, marks)}
    for step, bodies in steps.items():
        nodes = ([literal_node(problem, gates, x) for x in body] for body in bodies)
        weights[step] = gates.sum([reduce(gates.product, each, ONE) for each in nodes])
    try:
        total = _Paths(gates, budget, pairs).total(weights, slots)
    except _TooLong:
        gates.truncate(start)
        return None
    return Solution(derivatives(gates, total, marks), ONE)


def _steps(problem: Problem) -> dict[tuple[int, int], list[Body]] | None:
    """The leaves under which each atom, or the start, leads to each other; if this is a walk."""
    steps: dict[tuple[int, int], list[Body]] = defaultdict(list)
    onward: dict[int, list[Body]] = defaultdict(list)
    owners: dict[int, int] = {}
    for atom, bodies in problem.rules.items():
        for body in bodies:
            source, *more = {x for x in body if abs(x) not in problem.leaves} or {_START}
            leaves = tuple(dict.fromkeys(x for x in body if x != source))
            variables = set(map(problem.vertex, leaves))
            if more or source < 0 or len(variables) < len(leaves):
                return None
            if any(owners.setdefault(variable, source) != source for variable in variables):
                return None
            if source != atom:
                steps[source, atom].append(leaves)
                onward[source].append(leaves)
    return steps if all(_are_exclusive(problem, bodies) for bodies in onward.values()) else None


def _are_exclusive(problem: Problem, bodies: list[Body]) -> bool:
    """Whether each body needs another outcome of one variable."""
    outcomes: dict[int, set[int]] = defaultdict(set)
    for literal in (literal for body in bodies for literal in body):
        variable, outcome = problem.leaves[abs(literal)]
        if literal > 0 or len(problem.labels[variable]) == 2:
            outcomes[variable].add(outcome if literal > 0 else 1 - outcome)
    return len(bodies) == 1 or len(bodies) in map(len, outcomes.values())


def _slots(steps: list[tuple[int, int]]) -> dict[int, int] | None:
    """The atoms in the order in which they leave, with numbers that differ while both are in play.

    So the same few states recur, and each pair of them is linked only once.
    """
    graph = graph_of([atom for atom in step if atom > _END] for step in steps)
    queue = sorted((len(near), atom) for atom, near in graph.items())
    order: dict[int, None] = {}
    while queue:  # always one with the fewest neighbours
        degree, atom = heappop(queue)
        if atom not in order and degree == len(graph[atom]):
            if degree + 3 > _MOST_SLOTS:
                return None
            order[atom] = None
            for other in graph[atom]:
                graph[other] |= graph[atom]
                graph[other] -= {other, atom}
                heappush(queue, (len(graph[other]), other))
    slots: dict[int, int] = {}
    for atom in reversed(order):
        slots[atom] = min(set(range(2, _MOST_SLOTS)) - {slots[other] for other in graph[atom]})
    return dict(reversed(slots.items()))


class _Paths:
    def __init__(self, gates: Builder, budget: Budget, pairs: float) -> None:
        self._gates, self._budget, self._pairs_left = gates, budget, pairs
        self._links: dict[_State, dict[_State, _State | None]] = defaultdict(dict)
        self._states: dict[_State | None, _State | None] = {}

    def total(self, weights: dict[tuple[int, int], int], slots: dict[int, int]) -> int:
        """The sum, over the simple paths from the start to the end, of their steps' product."""
        rank = {atom: at for at, atom in enumerate([*slots, _START, _END])}
        buckets: dict[int, list[tuple[set[int], _Factor]]] = defaultdict(list)

        def add(atoms: set[int], factor: _Factor) -> None:
            buckets[min(atoms | {_START}, key=rank.__getitem__)].append((atoms, factor))

        for (a, b), weight in weights.items():
            add({a, b}, {frozenset(): ONE, frozenset([(slots.get(a, a), slots.get(b, b))]): weight})
        for atom in [*slots, _START]:
            bucket = sorted(buckets.pop(atom, []), key=lambda pair: len(pair[1]))
            factor: _Factor = {frozenset(): ONE}
            for at, (_, other) in enumerate(bucket, 1):
                factor = self._joined(factor, other, slots.get(atom) if at == len(bucket) else None)
            if atom != _START:
                add({x for atoms, _ in bucket for x in atoms} - {atom}, factor)
        return factor.get(_WHOLE, ZERO)

    def _joined(self, first: _Factor, second: _Factor, leaving: int | None) -> _Factor:
        """The product of two factors, without the slot that is `leaving`, if one is."""
        self._budget.check(STAGE)
        rows: dict[_State | None, list[int]] = defaultdict(list)
        others, loose = _by_ends(second), 0 if leaving is None else 1 << 2 * leaving
        for ends, own in _by_ends(first).items():
            matches = [
                match
                for more, group in others.items()
                if not ends & more and not ((both := ends | more) ^ both >> 1) & loose
                for match in group
            ]
            self._pairs_left -= len(own) * len(matches) + len(others) / 8
            if self._pairs_left < 0:
                raise _TooLong
            for state, node in own:
                links = self._links[state]
                for other, weight in matches:
                    if other not in links:
                        linked = _linked(state, other)
                        links[other] = self._states.setdefault(linked, linked)
                    rows[links[other]] += node, weight
        merged: dict[_State, list[int]] = defaultdict(list)
        for result, elements in rows.items():
            if result is not None:
                merged[result - {(leaving, leaving)}] += elements
        return {state: self._gates.gate(elements) for state, elements in merged.items()}


def _by_ends(factor: _Factor) -> dict[int, list[tuple[_State, int]]]:
    """The rows by two bits for each slot: whether a step leaves it, and whether one enters it."""
    groups = defaultdict(list)
    for state, node in factor.items():
        groups[sum(1 << 2 * a | 2 << 2 * b for a, b in state)].append((state, node))
    return groups


def _linked(first: _State, second: _State) -> _State | None:
    """Both states' pieces, put end to end. `None` if they close a loop or leave some stranded."""
    onward = {a: b for a, b in (*first, *second) if a != b}
    pairs = [(a, b) for a, b in (*first, *second) if a == b]
    starts = onward.keys() - onward.values()
    for start in starts:
        end = onward.pop(start)
        while end in onward:
            pairs.append((end, end))
            end = onward.pop(end)
        pairs.append((start, end))
    return None if onward or ((_START, _END) in pairs and len(starts) > 1) else frozenset(pairs)
