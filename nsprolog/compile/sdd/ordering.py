"""The order of the variables in a decision diagram, chosen from the shape of the problem."""

from collections.abc import Iterable
from itertools import accumulate, chain

from nsprolog.compile.graphs import graph_of, layered, sweep
from nsprolog.compile.problem import Problem

_FEW_VARIABLES = 8
_DENSE = 50  # rules per variable, above which a second order takes longer to find than it saves
_SHORT_BODY = 4
_SHUFFLE_WINDOW = 4


def variable_order(problem: Problem, seed: int | None) -> list[int]:
    """The variables from the top of the diagram down, with those nearest to the answers first.

    A seed shuffles neighbours only, which changes the diagram but keeps it tractable.
    """
    order = list(problem.labels)
    if len(order) > _FEW_VARIABLES:
        inputs = {atom: problem.inputs(atom) for atom in problem.rules}
        atoms = layered(inputs, problem.cycles)[0]
        by_layer = chain.from_iterable(map(inputs.__getitem__, atoms))
        candidates = [_variables(problem, x) for x in (_depth_first(atoms, inputs), by_layer)]
        if problem.rule_count < _DENSE * len(order):
            swept = _variables(problem, sweep(graph_of(_cliques(problem))))
            candidates += swept, swept[::-1]
        order = min(candidates, key=lambda candidate: _cost(problem, candidate))
    if seed is None:
        return order
    from random import Random

    random = Random(seed).random
    places = {variable: at + _SHUFFLE_WINDOW * random() for at, variable in enumerate(order)}
    return sorted(order, key=places.__getitem__)


def _variables(problem: Problem, vertices: Iterable[int]) -> list[int]:
    labels = problem.labels
    return [vertex for vertex in dict.fromkeys(chain(vertices, labels)) if vertex in labels]


def _depth_first(atoms: list[int], inputs: dict[int, list[int]]) -> Iterable[int]:
    """Each vertex after its first user, with variables and shallow inputs before deep ones."""
    size: dict[int, int] = {}
    for atom in reversed(atoms):
        size[atom] = 1 + max((size.get(other, 0) for other in inputs[atom]), default=0)
    seen: dict[int, None] = {}
    pending = atoms[::-1]
    while pending:
        vertex = pending.pop()
        if vertex not in seen:
            seen[vertex] = None
            pending += sorted(inputs.get(vertex, ()), key=lambda x: size.get(x, 0))[::-1]
    return seen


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
        for body in bodies:
            at = min([place[abs(literal)] for literal in body], default=place[atom])
            met[atom].append(at)
            for literal in body:
                met[abs(literal)].append(at)
    change = [0] * (len(order) + 1)
    for levels in met.values():
        change[min(levels)] += 1
        change[max(levels)] -= 1
    widths = sorted(accumulate(change))
    if widths[-1] > 64:  # values that exclude each other are many, and cost far less than 2^width
        return sum(widths) << 128
    return sum(1 << width for width in widths)
