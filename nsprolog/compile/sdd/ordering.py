"""The order of the variables in a decision diagram, chosen from the shape of the problem."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, chain
from math import inf

from nsprolog.compile.graphs import along_tree, graph_of, layered, min_fill, sweep
from nsprolog.compile.problem import Problem
from nsprolog.compile.sdd.affinity import by_affinity

_FEW_VARIABLES = 8
_DENSE = 50  # rules per variable, above which a second order takes longer to find than it saves
_NARROW = 8  # cost per variable, at which an order is good enough
_UNTELLING = 1 << 128  # the least cost of an order so wide that its cost is no guide
_SHORT_BODY = 4
_SHUFFLE_WINDOW = 4


def variable_order(problem: Problem, seed: int | None) -> list[int]:
    """The variables from the top of the diagram down, with those nearest to the answers first.

    A seed shuffles neighbours only, which changes the diagram but keeps it tractable.
    """
    order = list(problem.labels)
    if len(order) > _FEW_VARIABLES:
        least = inf
        for candidate in _candidates(problem):
            if (cost := _cost(problem, candidate)) < least:
                order, least = candidate, cost
            if least <= _NARROW * len(order):
                break
        if least >= _UNTELLING:
            order = by_affinity(problem, order)
    if seed is None:
        return order
    from random import Random

    random = Random(seed).random
    moved = {variable: at + _SHUFFLE_WINDOW * random() for at, variable in enumerate(order)}
    return sorted(order, key=moved.__getitem__)


def _candidates(problem: Problem) -> Iterator[list[int]]:
    inputs = {atom: problem.inputs(atom) for atom in problem.rules}
    atoms, layer = layered(inputs, problem.cycles)
    yield _inputs_first(problem, reversed(atoms), inputs, layer)
    yield _inputs_first(problem, atoms, inputs, layer)
    if problem.rule_count < _DENSE * len(problem.labels):
        graph = graph_of(_cliques(problem))
        branches = along_tree(graph, min_fill(graph) or [], dict.fromkeys(graph, 2))[1]
        for vertices in filter(None, (sweep(graph), branches)):
            for directed in vertices, vertices[::-1]:
                yield _variables(problem, directed)
                yield _inputs_first(problem, filter(inputs.__contains__, directed), inputs, layer)


def _variables(problem: Problem, vertices: Iterable[int]) -> list[int]:
    labels = problem.labels
    return [vertex for vertex in dict.fromkeys(chain(vertices, labels)) if vertex in labels]


def _inputs_first(
    problem: Problem, atoms: Iterable[int], inputs: dict[int, list[int]], layer: dict[int, int]
) -> list[int]:
    """Go through `atoms` from the bottom, putting each one's variables above all that it uses."""
    upwards: list[int] = []
    seen: set[int] = set()
    pending = list(atoms)[::-1]
    while pending:
        vertex = pending.pop()
        if vertex not in inputs:
            upwards.append(vertex)
        elif vertex not in seen:
            seen.add(vertex)
            below = [x for x in reversed(inputs[vertex]) if layer.get(x, -1) < layer[vertex]]
            pending += sorted(below, key=lambda x: layer.get(x, -1))
    return _variables(problem, upwards)[::-1]


def _cliques(problem: Problem) -> Iterable[tuple[int, ...]]:
    for atom, bodies in problem.rules.items():
        for body in bodies:
            vertices = list(map(problem.vertex, body))
            if len(body) <= _SHORT_BODY:
                yield (atom, *vertices)
            else:
                yield from ((atom, vertex) for vertex in vertices)


def places(problem: Problem, order: list[int]) -> dict[int, int]:
    """For each node, the place in `order` of the first variable that it depends on.

    The atoms of a cycle all depend on the same variables, so each counts only its own rules'.
    """
    rank = {variable: at for at, variable in enumerate(order)}
    place = {node: rank[variable] for node, (variable, _) in problem.leaves.items()}
    bottom = len(order) - 1
    for atom, bodies in problem.rules.items():
        cycle = problem.cycles.get(atom)
        nodes = set(map(abs, chain.from_iterable(bodies)))
        if cycle:
            outside = {node for node in nodes if problem.cycles.get(node) is not cycle}
            nodes = outside or nodes & place.keys()
        place[atom] = min(map(place.__getitem__, nodes), default=bottom)
    return place


def _cost(problem: Problem, order: list[int]) -> int:
    """An estimate of the diagram's size, from the number of values that cross each level."""
    place = places(problem, order)
    met: dict[int, list[int]] = {node: [at] for node, at in place.items()}
    for atom, bodies in problem.rules.items():
        cycle = problem.cycles.get(atom, ())
        for body in bodies:
            outside = [x for x in body if problem.cycles.get(x) is not cycle] if cycle else body
            at = min([place[abs(literal)] for literal in outside or body], default=place[atom])
            met[atom].append(at)
            for literal in body:
                met[abs(literal)].append(at)
    change = [0] * (len(order) + 1)
    for levels in met.values():
        change[min(levels)] += 1
        change[max(levels)] -= 1
    widths = sorted(accumulate(change))
    if widths[-1] > 64:  # so many values must be redundant, and only large differences tell
        return sum(widths).bit_length() * _UNTELLING
    return sum(1 << width for width in widths)
