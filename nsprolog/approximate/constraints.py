"""A condition as a conjunction of small tables over many-valued variables, where it is one.

Such are the rules of Sudoku, colourings and matchings, whichever way their clauses are written.
"""

import math
from collections.abc import Iterable
from functools import reduce
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np

from nsprolog.compile.problem import Problem, nodes_in
from nsprolog.ground.formula import Body

_MOST_OUTCOMES = 63  # a set of them is a machine word
_LARGEST_TABLE, _MOST_CELLS, _MOST_VARIABLES = 10_000, 20_000_000, 2000


class Constraints(NamedTuple):
    """The sets of outcomes that remain for a variable once the rest of a table's are decided.

    firsts, domains: each variable's first outcome among the problem's, and those it may take.
    arc_starts: for each variable, the first of the arcs to follow when it is decided.
    arcs: a row has the variable to narrow, its first set in `sets`, the stride there of the decided
        variable, and the range of the table's `others`.
    others: rows of a variable and its stride.
    """

    firsts: Any
    domains: Any
    arc_starts: Any
    arcs: Any
    others: Any
    sets: Any


def constraints_of(problem: Problem, condition: Iterable[int]) -> Constraints | None:
    """The tables of a condition, or `None` if some conjunct has a cycle or too many variables."""
    sizes = {variable: len(labels) for variable, labels in problem.labels.items()}
    scopes: dict[int, set[int] | None] = {node: {v} for node, (v, _) in problem.leaves.items()}

    def scope_of(literals: Iterable[int]) -> set[int] | None:
        scope: set[int] = set()
        for literal in literals:
            scope |= (own := scopes[abs(literal)]) or set()
            if own is None or math.prod(map(sizes.__getitem__, scope)) > _LARGEST_TABLE:
                return None
        return scope

    for atom, bodies in problem.rules.items():
        scopes[atom] = None if atom in problem.cycles else scope_of(chain.from_iterable(bodies))
    grouped: dict[tuple[int, ...], list[Body]] = {}
    for nogood in nogoods_of(problem, condition):
        if not (scope := scope_of(nogood)) or max(map(sizes.__getitem__, scope)) > _MOST_OUTCOMES:
            return None
        grouped.setdefault(tuple(sorted(scope)), []).append(nogood)
    if not 0 < len(set(chain.from_iterable(grouped))) <= _MOST_VARIABLES:
        return None
    if sum(len(s) * math.prod(map(sizes.__getitem__, s)) for s in grouped) > _MOST_CELLS:
        return None
    return _packed({s: _allowed(problem, s, nogoods) for s, nogoods in grouped.items()}, sizes)


def nogoods_of(problem: Problem, condition: Iterable[int]) -> list[Body]:
    """Bodies, as small as they come, none of which holds exactly where the condition does."""
    pending: list[Body] = [(-literal,) for literal in condition]
    found, seen = [], set()
    for body in pending:
        if body in seen:
            continue
        seen.add(body)
        is_plain = len(body) == 1 and abs(body[0]) not in problem.cycles
        bodies = problem.rules.get(abs(body[0])) if is_plain else None
        if bodies and body[0] > 0:
            pending += bodies
        elif bodies and len(bodies) == 1:
            pending += [(-literal,) for literal in bodies[0]]
        else:
            found.append(body)
    return found


def _allowed(problem: Problem, scope: tuple[int, ...], nogoods: list[Body]) -> Any:
    """Where no nogood holds, with an axis for each variable."""
    shape = [len(problem.labels[variable]) for variable in scope]
    outcomes = dict(zip(scope, np.indices(shape)))
    truths: dict[int, Any] = {}

    def some(bodies: list[Body]) -> Any:
        rows = ([truths[x] if x > 0 else ~truths[-x] for x in body] for body in bodies)
        return reduce(np.logical_or, (reduce(np.logical_and, row) for row in rows))

    pending = list(nodes_in(nogoods))
    while pending:
        if (node := pending.pop()) in problem.leaves:
            variable, outcome = problem.leaves[node]
            truths[node] = outcomes[variable] == outcome
        elif node not in truths:
            if needed := [each for each in nodes_in(problem.rules[node]) if each not in truths]:
                pending += [node, *needed]
            else:
                truths[node] = some(problem.rules[node])
    return ~some(nogoods)


def _packed(tables: dict[tuple[int, ...], Any], sizes: dict[int, int]) -> Constraints:
    constrained = set(chain.from_iterable(tables))
    numbers = {variable: at for at, variable in enumerate(v for v in sizes if v in constrained)}
    domains = [(1 << sizes[variable]) - 1 for variable in numbers]
    arcs: list[list[tuple[int, ...]]] = [[] for _ in numbers]
    others: list[tuple[int, int]] = []
    sets, offset = [np.zeros(0, np.int64)], 0
    for scope, table in tables.items():
        for axis, target in enumerate(map(numbers.__getitem__, scope)):
            own = np.array(np.moveaxis(table, axis, -1) @ (1 << np.arange(table.shape[axis])))
            if len(scope) == 1:
                domains[target] &= int(own)
            rest = [numbers[variable] for variable in scope if variable != scope[axis]]
            strides = [math.prod(own.shape[at + 1 :]) for at in range(len(rest))]
            for at, (variable, stride) in enumerate(zip(rest, strides)):
                start = len(others)
                others += zip(rest[:at] + rest[at + 1 :], strides[:at] + strides[at + 1 :])
                arcs[variable].append((target, offset, stride, start, len(others)))
            sets.append(own.ravel())
            offset += own.size
    firsts = dict(zip(sizes, accumulate(sizes.values(), initial=0)))
    return Constraints(
        np.array([firsts[variable] for variable in numbers]),
        np.array(domains),
        np.array(list(accumulate(map(len, arcs), initial=0)), np.uint32),
        np.array(list(chain.from_iterable(arcs)), np.uint32).reshape(-1, 5),
        np.array(others, np.uint32).reshape(-1, 2),
        np.concatenate(sets),
    )
