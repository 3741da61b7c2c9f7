"""A problem as flat arrays over Boolean variables, in which a variable may be left undecided.

Each variable has two rows: where it may be true, and where it may be false. An atom has a row for
where it may hold and one for where it must, as far as those are needed. This is Kleene's logic of
three values, and with every variable decided it is the ordinary one.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, count, pairwise
from typing import Any, NamedTuple

import numpy as np

from nsprolog.approximate.constraints import Constraints, constraints_of, nogoods_of
from nsprolog.compile.problem import Problem, nodes_in
from nsprolog.ground.formula import Body

# A variable that affects no more literals than this is moved on its own.
_LIGHT_CONE = 400
WORK_PER_LITERAL = 3000  # of making a netlist, in the units of the kernels


class Netlist(NamedTuple):
    """Rows and the rules between them. A literal is twice a row, plus one if it is negated.

    weights: those of all outcomes.
    chances: how likely each variable is to be true and to be false, [variables, 2].
    splits: three outcomes for each: where those of its two sides begin, and where they end.
    components: the first row of each strongly connected component. The first `conditioned` of them
        are those that the condition needs.
    rules, bodies, literals: a row's first body, a body's first literal, and all literals.
    user_starts, users: for each row, the rows of its own component that use it.
    condition, watched: the literals that a world must meet, and those that are counted.
    required: for each row, one more than its literal in the condition, or 0.
    ranks: each variable's turn, if they are decided from the shallowest of the conditions upwards.
    order: the variables, of which the first `light` affect few rows.
    cone_starts, cones: the components that each light variable affects; last, those of all others.
    """

    variables: int
    light: int
    conditioned: int
    weights: Any
    chances: Any
    splits: Any
    ranks: Any
    components: Any
    rules: Any
    bodies: Any
    literals: Any
    user_starts: Any
    users: Any
    condition: Any
    watched: Any
    required: Any
    order: Any
    cone_starts: Any
    cones: Any

    def weighted(self, weights: Any) -> "Netlist":
        """The same rows, with the chances that the weights of all outcomes give."""
        sides = self._sides(weights)
        sides[~sides.any(1), 0] = 1  # no world comes this way
        return self._replace(weights=weights, chances=sides / sides.sum(1, keepdims=True))

    def slopes(self, counts: Any) -> Any:
        """The slopes of the condition's log-probability by the logarithms of all outcomes' weights.

        counts: of worlds that meet it: where each side of each variable is read, and all.
        """
        weights, reads = self.weights, counts[:-1].reshape(-1, 2) / counts[-1]
        sides = self._sides(weights)
        rates = reads / sides.clip(1e-300) - (reads.sum(1) / sides.sum(1).clip(1e-300))[:, None]
        bounds = self.splits.reshape(-1, 3)
        starts, sizes = bounds[:, :2].ravel(), np.diff(bounds).ravel()
        outcomes = np.arange(sizes.sum()) + np.repeat(starts - sizes.cumsum() + sizes, sizes)
        return weights * np.bincount(outcomes, np.repeat(rates.ravel(), sizes), len(weights))

    def _sides(self, weights: Any) -> Any:
        return np.add.reduceat(np.append(weights, 0), self.splits).reshape(-1, 3)[:, :2]


class Coins:
    """A problem in which each choice among many outcomes has become a tree of Boolean variables.

    weights: those of all outcomes of the problem's variables, in turn.
    outcomes: a literal for each of them.
    """

    def __init__(self, problem: Problem, weights: Sequence[float]) -> None:
        self._weights, self._cycles = np.array(weights, float), problem.cycles
        self._problem = problem._replace(rules=dict(problem.rules))  # with what `define` adds
        self._rules: dict[int, list[Body]] = {}
        self._splits: dict[int, tuple[int, int, int]] = {}
        self._numbers = count(max(chain(problem.rules, problem.leaves)) + 1)
        self._defined: dict[tuple[Body, ...], int] = {}
        self.outcomes: list[int] = []
        first = {}
        for variable, labels in problem.labels.items():
            first[variable] = start = len(self.outcomes)
            self._split(start, start + len(labels), ())
        self._same: dict[int, int] = {}
        for node, (variable, outcome) in problem.leaves.items():
            literal = self.outcomes[first[variable] + outcome]
            self._same[node], self._same[-node] = literal, -literal
        for atom, bodies in problem.rules.items():
            self._rules[atom] = [tuple(map(self._same.get, body, body)) for body in bodies]

    def netlist(
        self, condition: Sequence[int], watched: Sequence[int], relaxed: bool, apart: bool = False
    ) -> Netlist:
        """The rows that some literals need. Only if `relaxed` may variables be undecided.

        apart: gives each nogood a row, so that a move need not check all of them.
        """
        nogoods = nogoods_of(self._problem, condition)
        groups = [[body] for body in nogoods if apart or len(body) == 1]
        groups.append([body for body in nogoods if not (apart or len(body) == 1)])
        conjuncts = (-self.define(group) for group in groups if group)
        condition = list(dict.fromkeys(self._literals(conjuncts)))
        watched = list(map(self._same.get, watched, watched))
        # A row's key is an atom for where it may hold, and the atom's negation for where it must.
        components = self._components(condition, relaxed, set())
        conditioned = len(components)
        components += self._components(watched, relaxed, set(chain.from_iterable(components)))
        keys = list(chain.from_iterable(components))
        bodies = chain([(*condition, *watched)], *(self._rules[abs(key)] for key in keys))
        coins = sorted(self._splits.keys() & nodes_in(bodies))
        variables = {coin: variable for variable, coin in enumerate(coins)}
        rows = {key: row for row, key in enumerate(keys, 2 * len(coins))}

        def may(literal: int) -> int:
            if abs(literal) in variables:
                return 4 * variables[abs(literal)] + 2 * (literal < 0)
            return 2 * rows[literal if relaxed else abs(literal)] + (literal < 0)

        rules: list[list[list[int]]] = [[]] * (2 * len(coins))
        for key in keys:
            read = may if key > 0 else lambda literal: may(-literal) ^ 1
            rules.append([list(map(read, body)) for body in self._rules[abs(key)]])
        starts = list(accumulate(map(len, components), initial=2 * len(coins)))
        ends = list(map(may, condition)), list(map(may, watched))
        splits = np.array([self._splits[coin] for coin in coins], int).ravel()
        return _flattened(splits, rules, starts, conditioned, *ends, relaxed).weighted(
            self._weights
        )

    def constraints(self, condition: Sequence[int]) -> Constraints | None:
        """The condition as small tables, if it has that form."""
        return constraints_of(self._problem, condition)

    def define(self, bodies: list[Body]) -> int:
        """A literal that holds where one of some bodies does."""
        if len(bodies) == 1 == len(bodies[0]):
            return bodies[0][0]
        if (key := tuple(bodies)) not in self._defined:
            atom = self._defined[key] = next(self._numbers)
            self._problem.rules[atom] = bodies
            self._rules[atom] = [tuple(map(self._same.get, body, body)) for body in bodies]
        return self._defined[key]

    def alternatives(self, condition: Sequence[int]) -> list[list[int]]:
        """Wherever a condition's proofs part, a literal for each way. The nearest come first."""
        found, seen, pending = [], set(), list(condition)
        for literal in pending:
            if literal not in seen and (bodies := self._problem.rules.get(abs(literal))):
                seen.add(literal)
                if literal < 0:
                    bodies = [tuple(-each for each in body) for body in bodies]
                    found += [list(body) for body in bodies if len(body) > 1]
                elif len(bodies) > 1:
                    found.append([self.define([body]) for body in bodies])
                pending += chain.from_iterable(bodies)
        return found

    def log_bound(self, literal: int) -> float:
        """A literal's log-probability is at most that of the variables that it fixes outright."""
        units = (-body[0] for body in nogoods_of(self._problem, [literal]) if len(body) == 1)
        total = 0.0
        for fixed in {each for each in self._literals(units) if abs(each) in self._splits}:
            start, middle, end = self._splits[abs(fixed)]
            sides = self._weights[start:middle].sum(), self._weights[middle:end].sum()
            total += math.log(sides[fixed < 0] / sum(sides)) if sides[fixed < 0] else -math.inf
        return total

    def _split(self, start: int, end: int, path: Body) -> None:
        """Make the variables that tell some outcomes apart, and the literal of each outcome."""
        if end - start > 1:
            coin, middle = next(self._numbers), (start + end) // 2
            self._splits[coin] = start, middle, end
            self._split(start, middle, (*path, coin))
            self._split(middle, end, (*path, -coin))
        elif len(path) == 1:
            self.outcomes += path
        else:
            self.outcomes.append(next(self._numbers))
            self._rules[self.outcomes[-1]] = [path]

    def _literals(self, conjuncts: Iterable[int]) -> Iterator[int]:
        """The same conjunction, with the variables that lead to an outcome in its place."""
        for conjunct in conjuncts:
            literal = self._same.get(conjunct, conjunct)
            is_path = conjunct in self._problem.leaves and literal in self._rules
            yield from self._rules[literal][0] if is_path else [literal]

    def _components(self, roots: list[int], relaxed: bool, done: set[int]) -> list[list[int]]:
        """The keys of the rows that are still needed, with each component after those it uses."""
        needed: set[int] = set()
        pending = list(roots)
        while pending:
            key = pending.pop() if relaxed else abs(pending.pop())
            if key not in needed and key not in done and abs(key) in self._rules:
                needed.add(key)
                used = chain.from_iterable(self._rules[abs(key)])
                pending += used if key > 0 else map(int.__neg__, used)
        components = []
        for atom in self._rules:
            for sign in 1, -1:
                if sign * atom in needed:
                    members = [m for m in self._cycles.get(atom, [atom]) if sign * m in needed]
                    components.append([sign * member for member in self._outwards(members)])
                    needed.difference_update(components[-1])
        return components

    def _outwards(self, members: list[int]) -> list[int]:
        """A cycle's atoms by their distance from its entries, the order in which truth spreads."""
        if len(members) == 1:
            return members
        users: dict[int, list[int]] = {member: [] for member in members}
        for member in members:
            for literal in chain.from_iterable(self._rules[member]):
                users.get(literal, []).append(member)
        queue = [m for m in members if any(map(users.keys().isdisjoint, self._rules[m]))]
        for member in queue:
            queue += users.pop(member, ())
        return list(dict.fromkeys(queue + members))


def _flattened(
    splits: Any,
    rules: list[list[list[int]]],
    components: list[int],
    conditioned: int,
    condition: list[int],
    watched: list[int],
    can_move: bool,
) -> Netlist:
    variables = len(splits) // 3
    # A variable counts as a component here, with a negative number.
    owners = [row // 2 - variables for row in range(2 * variables)]
    owners += [at for at, span in enumerate(pairwise(components)) for _ in range(*span)]
    users: list[list[int]] = [[] for _ in rules]
    above: dict[int, set[int]] = {owner: set() for owner in owners}
    below: dict[int, dict[int, None]] = {owner: {} for owner in owners}
    sizes = dict.fromkeys(owners, 0)
    for row, bodies in enumerate(rules):
        for literal in chain.from_iterable(bodies):
            sizes[owners[row]] += 1
            if owners[literal >> 1] == owners[row]:
                users[literal >> 1].append(row)
            elif owners[row] < conditioned and can_move:
                above[owners[literal >> 1]].add(owners[row])
                below[owners[row]][owners[literal >> 1]] = None

    def cone(sources: Iterable[int], limit: float) -> list[int] | None:
        reached: set[int] = set()
        size, pending = 0, list(sources)
        while pending and size <= limit:
            for user in above[pending.pop()] - reached:
                reached.add(user)
                pending.append(user)
                size += sizes[user]
        return sorted(reached) if size <= limit else None

    limit = min(_LIGHT_CONE, sum(sizes.values()) / 4)
    found = {variable: cone([variable - variables], limit) for variable in range(variables)}
    light = {variable: own for variable, own in found.items() if own is not None}
    heavy = [variable for variable in found if variable not in light]
    cones = [*light.values(), cone([variable - variables for variable in heavy], np.inf) or []]
    required = [0] * len(rules)
    for literal in condition:
        required[literal >> 1] = literal + 1
    bodies = list(chain.from_iterable(rules))
    arrays = (
        *(components, _starts(rules), _starts(bodies), chain.from_iterable(bodies)),
        *(_starts(users), chain.from_iterable(users), condition, watched, required),
        *([*light, *heavy], _starts(cones), chain.from_iterable(cones)),
    )
    ranks = np.array(_ranks(below, [owners[literal >> 1] for literal in condition], variables), int)
    unsigned = (np.fromiter(each, np.uint32) for each in arrays)  # which numba indexes with faster
    return Netlist(variables, len(light), conditioned, None, None, splits, ranks, *unsigned)


def _ranks(below: dict[int, dict[int, None]], roots: list[int], variables: int) -> list[int]:
    """Variables that one component is the first to read share a rank, which keeps them fair."""
    heights: dict[int, int] = {}
    for owner, used in below.items():
        heights[owner] = 1 + max(map(heights.__getitem__, used), default=0)
    ranks: dict[int, int] = {}
    rank, seen = 0, set()
    pending = [(root, False) for root in sorted(roots, key=heights.__getitem__)][::-1]
    while pending:
        owner, is_due = pending.pop()
        if is_due:
            new = [used for used in below[owner] if used < 0 and used not in ranks]
            ranks.update(dict.fromkeys(new, rank))
            rank += bool(new)
        elif owner not in seen:
            seen.add(owner)
            pending += [(owner, True), *((used, False) for used in reversed(below[owner]))]
    return [ranks.get(variable - variables, 0) for variable in range(variables)]


def _starts(rows: Iterable[Sequence[Any]]) -> Iterable[int]:
    return accumulate(map(len, rows), initial=0)
