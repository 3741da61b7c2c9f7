"""An order from the variables alone, for rules that repeat one pattern over the same variables.

Paths between all pairs of a graph are one copy of it for each source. The atoms then look far
wider than the diagrams need be, and hide the graph's own shape.
"""

from collections import Counter, defaultdict
from itertools import accumulate

from nsprolog.compile.graphs import Graph, graph_of, sweep
from nsprolog.compile.problem import Problem, nodes_in

_FEW_VARIABLES = 12  # an atom or a body with more says nothing about which are near
_CLEAR_GAIN = 4


def by_affinity(problem: Problem, order: list[int]) -> list[int]:
    """A sweep that keeps variables near those they are used with, if it clearly beats `order`."""
    graph = _affinities(problem)
    swept = sweep(graph)
    return swept if _width(graph, swept) + _CLEAR_GAIN <= _width(graph, order) else order


def _affinities(problem: Problem) -> Graph:
    """Each variable is joined to those that it most often meets in a rule.

    There an atom stands for the variables of its own rules; and if the rule's head gathers proofs
    that start in many places, also for those with which its proofs start.
    """
    leaves, entries = problem.leaves, _entries(problem)
    ends = {node: [variable] for node, (variable, _) in leaves.items()}
    for atom, bodies in problem.rules.items():
        last = {leaves[node][0] for node in nodes_in(bodies) if node in leaves}
        ends[atom] = list(last) if len(last) <= _FEW_VARIABLES else []
    meetings: dict[int, Counter[int]] = defaultdict(Counter)
    for atom, bodies in problem.rules.items():
        for body in bodies:
            if len(body) <= _FEW_VARIABLES:
                near = [variable for x in (atom, *body) for variable in ends[abs(x)]]
                if not entries[atom]:
                    near += [variable for x in body for variable in entries.get(abs(x), ())]
                for node in leaves.keys() & map(abs, body):
                    meetings[leaves[node][0]].update(near)
    links: list[tuple[int, ...]] = [(variable,) for variable in problem.labels]
    for variable, counts in meetings.items():
        del counts[variable]
        most = max(counts.values(), default=0)
        links += [(variable, other) for other, count in counts.items() if 3 * count > most]
    return graph_of(links)


def _entries(problem: Problem) -> dict[int, set[int]]:
    """For each atom, the variables with which its proofs start, unless they are many."""
    leaves = problem.leaves
    entries: dict[int, set[int]] = {}
    for atom in problem.rules:
        if atom not in entries:
            group, found = problem.cycles.get(atom, [atom]), set[int]()
            for body in (body for member in group for body in problem.rules[member]):
                nodes = set(map(abs, body))
                if nodes <= leaves.keys():
                    found.update(leaves[node][0] for node in nodes)
                found.update(*(entries.get(node, ()) for node in nodes))
            entries.update(dict.fromkeys(group, found if len(found) <= _FEW_VARIABLES else set()))
    return entries


def _width(graph: Graph, order: list[int]) -> int:
    """The most variables above a level that have a neighbour below it, or the other way round."""
    widths = []
    for directed in order, order[::-1]:
        rank = {variable: at for at, variable in enumerate(directed)}
        change = [1] * len(order)
        for variable, near in graph.items():
            change[max(map(rank.__getitem__, [variable, *near]))] -= 1
        widths.append(max(accumulate(change)))
    return max(widths)
