"""Solving cycles like systems of linear equations.

Where each body has at most one atom of its own cycle, as in reachability, the atoms can be
eliminated one by one. A fixpoint would instead build the diagrams of paths of bounded length, which
are far larger than that of all paths.
"""

from collections.abc import Iterator
from itertools import chain, count

from nsprolog.compile.problem import Problem, nodes_in
from nsprolog.ground.formula import Body

_CONSTANT = 0
_MAX_TERMS, _MAX_TERMS_PER_ATOM = 50_000, 200


def without_linear_cycles(problem: Problem, place: dict[int, int]) -> Problem:
    """An equivalent problem. Atoms are eliminated from the bottom of the variable order up."""
    roots = set(map(abs, problem.answers + problem.evidence))
    names = count(max(chain(problem.rules, problem.leaves)) + 1)
    problem = _with_exits(problem, roots, names)
    exported = roots | {
        node
        for atom, bodies in problem.rules.items()
        for node in nodes_in(bodies)
        if problem.cycles.get(node) is not problem.cycles.get(atom)
    }
    rules: dict[int, list[Body]] = {}
    cycles: dict[int, list[int]] = {}
    for atom, bodies in problem.rules.items():
        cycle = problem.cycles.get(atom)
        if not cycle:
            rules[atom] = bodies
        elif atom not in rules:
            order = sorted(cycle, key=lambda member: place.get(member, 0), reverse=True)
            if len(exported.intersection(cycle)) == 1:  # then no other atom needs its value
                order.sort(key=exported.__contains__)
            solved = _eliminate({member: problem.rules[member] for member in order}, names)
            rules.update(solved or {member: problem.rules[member] for member in cycle})
            cycles.update({} if solved else dict.fromkeys(cycle, cycle))

    needed = roots | set(nodes_in(body for atom in cycles for body in rules[atom])) | set(cycles)
    for atom in reversed(rules):
        if atom in needed:
            needed.update(nodes_in(rules[atom]))
    return problem._replace(rules={x: rules[x] for x in rules if x in needed}, cycles=cycles)


def _with_exits(problem: Problem, roots: set[int], names: Iterator[int]) -> Problem:
    """Where one atom alone reads a cycle, in several bodies, those become an atom of the cycle.

    Then only that one is solved for, in place of every atom that it reads.
    """
    cycles = dict(problem.cycles)
    readers: dict[int, set[int]] = {}  # of each cycle, by its first atom; 0 if it needs values
    for node in roots & cycles.keys():
        readers.setdefault(cycles[node][0], set()).add(0)
    for atom, bodies in problem.rules.items():
        own = cycles.get(atom)
        for body in bodies:
            read = [x for x in body if cycles.get(abs(x), own) is not own]
            is_linear = len(read) == 1 and read[0] > 0 and atom not in cycles
            for literal in read:
                readers.setdefault(cycles[abs(literal)][0], set()).add(atom * is_linear)
    only = {first: min(atoms) for first, atoms in readers.items() if len(atoms) == 1}
    rules: dict[int, list[Body]] = {}
    for atom, bodies in problem.rules.items():
        if atom in cycles and only.get(cycles[atom][0]):
            continue  # it follows all else that its reader needs
        groups: dict[int, list[Body]] = {}
        for body in bodies:
            firsts = (cycles[x][0] for x in body if x in cycles)
            groups.setdefault(next((x for x in firsts if only.get(x) == atom), 0), []).append(body)
        bodies = groups.pop(0, [])
        for first, reading in groups.items():
            cycle = cycles[first]
            rules.update((member, problem.rules[member]) for member in cycle)
            if len(reading) > 1:
                name = next(names)
                rules[name], reading = reading, [(name,)]
                cycles.update(dict.fromkeys(joined := [*cycle, name], joined))
            bodies += reading
        rules[atom] = bodies
    return problem._replace(rules=rules, cycles=cycles)


def _eliminate(cycle: dict[int, list[Body]], names: Iterator[int]) -> dict[int, list[Body]] | None:
    """Acyclic rules for the atoms of a cycle, unless it is not linear or they would be too many."""
    rows: dict[int, dict[int, list[Body]]] = {atom: {} for atom in cycle}
    users: dict[int, dict[int, None]] = {atom: {} for atom in (_CONSTANT, *cycle)}
    for atom, bodies in cycle.items():
        for body in bodies:
            other, *more = cycle.keys() & body or {_CONSTANT}
            if more:
                return None
            if other != atom:
                rows[atom].setdefault(other, []).append(tuple(x for x in body if x != other))
                users[other][atom] = None

    rules: dict[int, list[Body]] = {}

    def coefficient(bodies: list[Body]) -> Body:
        if () in bodies or (len(bodies) == 1 and len(bodies[0]) == 1):
            return min(bodies)
        name = next(names)
        rules[name] = bodies
        return (name,)

    terms_left = _MAX_TERMS + _MAX_TERMS_PER_ATOM * len(cycle)
    solutions = {}
    for atom in cycle:
        row = {other: coefficient(bodies) for other, bodies in rows.pop(atom).items()}
        for user in filter(rows.__contains__, users[atom]):
            factor = coefficient(rows[user].pop(atom))
            for other, value in row.items():
                if other != user:
                    rows[user].setdefault(other, []).append(factor + value)
                    users[other][user] = None
            terms_left -= len(row)
        if terms_left < 0:
            return None
        solutions[atom] = [(*value, other) if other else value for other, value in row.items()]
    return rules | dict(reversed(solutions.items()))
