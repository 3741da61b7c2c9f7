"""The search over what is left of the rules, with a gate for each remainder."""

from itertools import chain
from typing import TypeAlias

from nsprolog.circuit import ONE, ZERO, Builder
from nsprolog.compile.branching.masks import Masks, places
from nsprolog.compile.marks import add_mark, derivatives
from nsprolog.compile.problem import STAGE, Problem, Solution
from nsprolog.limits import Budget

# The rules that can still fire and matter, and the atoms and variables in them that have a value.
# Any such value suits these rules, or they would be gone.
_State: TypeAlias = tuple[int, frozenset[int]]
# The state after a draw, the marks of the answers that came true, and the next variable to draw.
_Move: TypeAlias = tuple[_State, tuple[int, ...], int]

_CHECK_EVERY = 2_000
_FEW_LEAVES = 8
_ATOMS_PER_MOVE, _BITS_PER_MOVE = 100, 20_000  # either of these doubles the time of a move


class _TooLong(Exception):
    pass


def branch(problem: Problem, gates: Builder, budget: Budget, moves: float) -> Solution | None:
    """Solve a problem, unless that takes more than so many draws of an outcome."""
    start = gates.next_node
    try:
        return _Search(problem, gates, budget, moves).run()
    except _TooLong:
        gates.truncate(start)
        return None


class _Search:
    def __init__(self, problem: Problem, gates: Builder, budget: Budget, moves: float) -> None:
        self.masks = masks = Masks(problem)
        self.gates, self.budget, self.problem = gates, budget, problem
        # A lone answer is found as evidence is, which cuts off the branches where it fails.
        self.is_lone = len(masks.answers) == 1 and not masks.evidence
        self.refused = {-x for x in (masks.answers if self.is_lone else masks.evidence)}
        self.marks = {} if self.is_lone else {x: add_mark(gates) for x in masks.answers}
        roots = set(map(abs, masks.answers + masks.evidence))
        self.inner = [
            (masks.mentions[atom], field)
            for atom, field in reversed(masks.fields.items())
            if atom not in roots
        ]
        self.felt = sum(  # the guards of the atoms whose failure has any effect
            guard
            for atom, guard in masks.guard.items()
            if masks.mentions[atom] or -atom in self.marks or -atom in self.refused
        )
        cost = 1 + len(self.inner) / _ATOMS_PER_MOVE + len(masks.heads) / _BITS_PER_MOVE
        self.moves_left = int(min(moves / cost, 1e18))
        self.values: dict[_State, int] = {(0, frozenset()): ONE}

    def run(self) -> Solution:
        masks, total = self.masks, ZERO
        alive = masks.rules & ~masks.impossible
        if first := self._settled(masks.guards, alive, set(), 0):
            total = self._marked(self._value(first), first[1])
        if self.is_lone:
            return Solution([total], ONE)
        joint = derivatives(self.gates, total, [self.marks[x] for x in masks.answers])
        return Solution(joint, total if masks.evidence else ONE)

    def _value(self, first: _Move) -> int:
        values = self.values
        pending: list[tuple[_Move, list[tuple[_Move | None, list[int]]] | None]] = [(first, None)]
        while pending:
            move, branches = pending.pop()
            state, _, variable = move
            if branches is not None:
                values[state] = self._gate(variable, branches)
            elif state not in values:
                branches = self._branches(state, variable)
                pending.append((move, branches))
                pending += [(x, None) for x, _ in branches if x and x[0] not in values]
        return values[first[0]]

    def _gate(self, variable: int, branches: list[tuple[_Move | None, list[int]]]) -> int:
        """The last branch is that of the outcomes which no other names."""
        gates, labels = self.gates, self.problem.labels[variable]
        ends = [(self.values[move[0]], move[1]) if move else (ZERO, ()) for move, _ in branches]
        if ends.count(ends[0]) == len(ends):
            return self._marked(*ends[0])
        groups: dict[tuple[int, tuple[int, ...]], list[int]] = {}
        for end, (_, outcomes) in zip(ends, branches):
            groups.setdefault(end, []).extend(outcomes)
        elements: list[int] = []
        for end, outcomes in groups.items():
            if not end[0]:
                continue
            if end == ends[-1]:
                others = [x for other, own in groups.items() if other != end for x in own]
                weight = gates.sum_without(labels, others)
            else:
                weight = gates.sum([labels[x] for x in outcomes])
            elements += weight, self._marked(*end)
        return gates.gate(elements)

    def _marked(self, node: int, marks: tuple[int, ...]) -> int:
        for mark in marks:
            node = self.gates.product(node, mark)
        return node

    def _branches(self, state: _State, variable: int) -> list[tuple[_Move | None, list[int]]]:
        masks, (alive, known) = self.masks, state
        users, leaves, touched = (
            masks.users,
            masks.leaves[variable],
            masks.mentions[variable] & alive,
        )
        if len(leaves) > _FEW_LEAVES and _FEW_LEAVES * touched.bit_count() < len(leaves):
            nodes = {abs(x) for place in places(touched) for x in masks.literals(place)}
            named = sorted(leaves.keys() & nodes)
        else:
            named = [leaf for leaf in leaves if (users[leaf] | users[-leaf]) & touched]
        undecided, rest = (alive + masks.rules) & masks.guards, alive & ~masks.naming[variable]
        draws = [((rest | alive & users[x]) & ~users[-x], [leaves[x]]) for x in named]
        if len(named) < len(self.problem.labels[variable]):
            draws.append((rest, []))
        before, self.moves_left = self.moves_left, self.moves_left - len(draws)
        if self.moves_left < 0:
            raise _TooLong
        if before // _CHECK_EVERY != self.moves_left // _CHECK_EVERY:
            self.budget.check(STAGE)
        return [
            (self._settled(undecided, left, {*known, variable}, touched), outcomes)
            for left, outcomes in draws
        ]

    def _settled(self, undecided: int, alive: int, known: set[int], woken: int) -> _Move | None:
        """Fire and drop rules until a draw is needed. `None` if that contradicts the evidence.

        `undecided` has the guards of the atoms without a value, and `woken` rules that may fire.
        """
        masks, marks = self.masks, list[int]()
        users, heads, needs, mentions = masks.users, masks.heads, masks.needs, masks.mentions
        while True:
            if woken := woken & alive:
                place = woken.bit_length() - 1
                woken ^= 1 << place
                if not needs(place)[0] <= known:
                    continue
                atom = literal = heads[place]
                alive &= ~masks.fields[atom]
            elif failed := undecided & self.felt & ~(alive + masks.rules):
                atom = heads[failed.bit_length() - 1]
                literal = -atom
            else:
                alive = self._needed(alive)
                undecided = (alive + masks.rules) & masks.guards
                if not alive:
                    return (0, frozenset()), tuple(sorted(marks)), 0
                stratum = masks.stratum[heads[(alive & -alive).bit_length() - 1]]
                place, variable = self._next_draw(alive & stratum, known)
                if variable:
                    state = alive, frozenset([x for x in known if mentions[x] & alive])
                    return state, tuple(sorted(marks)), variable
                if place < 0:  # the rest of this cycle is unfounded
                    alive &= ~stratum
                else:
                    woken = 1 << place
                continue
            if literal in self.refused:
                return None
            if literal in self.marks:
                marks.append(self.marks[literal])
            undecided ^= masks.guard[atom]
            alive &= ~users[-literal]
            known.add(atom)
            woken |= masks.watchers[atom]

    def _needed(self, alive: int) -> int:
        """`alive` without the rules of atoms that no rule uses."""
        while True:
            before = alive
            for mentions, field in self.inner:
                if not mentions & alive and field & alive:
                    alive &= ~field
            if alive == before or not self.problem.cycles:
                return alive

    def _next_draw(self, rules: int, known: set[int]) -> tuple[int, int]:
        """The first of some rules whose atoms all hold, or -1; and a variable it lacks, or 0."""
        masks = self.masks
        groups = [rules]
        if rules & ~masks.free:
            # In a cycle, all that one atom leads to is drawn before what the next does.
            atoms = sorted(known & self.problem.cycles.keys())
            groups = [rules & masks.free, *(rules & masks.watchers[atom] for atom in atoms)]
        for place in chain.from_iterable(map(places, groups)):
            vertices, variables = masks.needs(place)
            lacking = [x for x in variables if x not in known]
            if len(vertices - known) == len(lacking):
                return place, lacking[0] if lacking else 0
        return -1, 0
