"""Carrying out a plan: keeping track of what each factor holds, and of what may leave it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

from nsprolog.circuit import ONE, ZERO, Builder
from nsprolog.compile.elimination.bits import BitPool, TooWide
from nsprolog.compile.elimination.plans import Plan
from nsprolog.compile.elimination.rules import NO_ATOM, Rule, Rules
from nsprolog.compile.elimination.steps import Rows, Step
from nsprolog.compile.elimination.support import Support
from nsprolog.compile.marks import add_mark, derivatives
from nsprolog.compile.problem import STAGE, Solution
from nsprolog.limits import Budget

_CHECK_EVERY = 20_000
_GUESSES_PER_STEP = 8
_MAX_ROWS_AT_ONCE = 3_000_000
_CYCLIC_ROW_COST = 4
_OVERSHOOT = 8  # a step may look at this many times the rows allowed, as most are often refuted


def eliminate(
    rules: Rules, plan: Plan, gates: Builder, budget: Budget, allowance: float, per_rule: float = 0
) -> Solution | None:
    """Solve a problem, unless its factors outgrow `allowance` rows, plus `per_rule` so far."""
    start = gates.next_node
    try:
        return _Elimination(rules, gates, budget, allowance, per_rule).run(plan)
    except TooWide:
        gates.truncate(start)
        return None


class _Factor:
    """The rows for the rules taken in so far.

    mentions: for each vertex in play, the number of those rules that mention it.
    definitions: for each group outside cycles that still awaits rules, the number that it has.
    known: the value bits that the keys decide, and `cyclic` those of them that are in cycles.
    """

    def __init__(self) -> None:
        self.rows: Rows = {0: [ONE, ONE]}
        self.mentions: dict[int, int] = {}
        self.definitions: dict[int, int] = {}
        self.known = self.cyclic = 0
        self.joined_into: _Factor | None = None

    def current(self) -> "_Factor":
        """The factor that this one has become part of. Shortens the way for the next time."""
        factor = self
        while following := factor.joined_into:
            factor.joined_into = following.joined_into or following
            factor = following
        return factor


class _Elimination:
    def __init__(
        self, rules: Rules, gates: Builder, budget: Budget, allowance: float, per_rule: float
    ) -> None:
        self.rules, self.gates, self.budget = rules, gates, budget
        self.allowance, self.per_rule = allowance, per_rule
        self.work = self.next_check = 0
        self.labels, self.cycles = rules.problem.labels, rules.problem.cycles
        self.mentions = Counter(chain.from_iterable(rule.vertices for rule in rules.items))
        self.definitions = Counter(rule.vertices[0] for rule in rules.items)
        self.leaves: dict[int, dict[int, int]] = {}  # of each variable, with their outcomes
        for node, (variable, outcome) in rules.problem.leaves.items():
            if variable in self.mentions:
                self.leaves.setdefault(variable, {})[node] = outcome
        self.pool = BitPool()
        self.support = Support(self.pool)
        self.bit = {NO_ATOM: 0}  # of each node in play
        self.mask: dict[int, int] = {}  # of each vertex in play
        self.patterns: dict[int, list[int]] = {}  # of each variable in play, by outcome
        self.holders: dict[int, list[_Factor]] = {}
        self.marks = dict.fromkeys(rules.answers, ZERO)
        self.finished: list[int] = []
        # The factor being worked on, the step that it has yet to take, and that step's vertices.
        self.factor = _Factor()
        self.step = Step(gates, self.support)
        self.touched: dict[int, None] = {}

    def run(self, plan: Plan) -> Solution:
        for vertices, rules in plan:
            self._gather(vertices)
            for rule in rules:
                self._take_in(rule)
        self._flush()
        total = ONE
        for node in self.finished:
            total = self.gates.product(total, node)
        joint = derivatives(self.gates, total, [self.marks[atom] for atom in self.rules.answers])
        return Solution(joint, total if self.rules.observed else ONE)

    def _gather(self, vertices: Sequence[int]) -> None:
        """Make the join of the factors that hold `vertices` the current factor."""
        factors = {x.current(): None for vertex in vertices for x in self.holders.get(vertex, ())}
        if len(factors) == 1 and self.factor in factors:
            return
        self._flush()
        live = sorted(factors, key=lambda factor: len(factor.rows))
        self.factor = live[0] if live else _Factor()
        for other in live[1:]:
            self._join(other)

    def _join(self, other: _Factor) -> None:
        small, factor = sorted((self.factor, other), key=lambda factor: len(factor.mentions))
        shared, add = factor.known & small.known, self.gates.gate
        index: dict[int, list[tuple[int, int]]] = {}
        for key, elements in small.rows.items():
            index.setdefault(key & shared, []).append((key, add(elements)))
        self._spend(sum(len(index.get(key & shared, ())) for key in factor.rows))
        rows: Rows = {}
        for key, elements in factor.rows.items():
            if matches := index.get(key & shared):
                node = add(elements)
                for new, other_node in matches:
                    new |= key
                    if new in rows:
                        rows[new] += node, other_node
                    else:
                        rows[new] = [node, other_node]
        for vertex, count in small.mentions.items():
            if vertex in factor.mentions:
                self.touched[vertex] = None
            factor.mentions[vertex] = factor.mentions.get(vertex, 0) + count
        for group, count in small.definitions.items():
            factor.definitions[group] = factor.definitions.get(group, 0) + count
        factor.rows, small.rows, small.joined_into = rows, {}, factor
        factor.known |= small.known
        factor.cyclic |= small.cyclic
        self.factor = factor

    def _take_in(self, rule: Rule) -> None:
        heads, body, vertices = rule
        head, factor, masks, bit = vertices[0], self.factor, self.mask, self.bit
        for vertex in vertices[1:]:
            if not masks.get(vertex, 0) & factor.known:
                self._decide(vertex)
        if head not in masks:
            self._enter(head, self.rules.members[head])
        cycle = self.cycles.get(head)
        if (cycle or head in self.rules.observed) and not masks[head] & factor.known:
            self._decide(head)

        wanted = refused = awaited = 0
        for literal in body:
            if literal < 0:
                refused |= bit[-literal]
            else:
                wanted |= bit[literal]
                if cycle and self.cycles.get(literal) is cycle:
                    awaited |= bit[literal]
        if not wanted & refused and not awaited & masks[head]:
            if cycle:
                effect = self.support.bit(bit[head], awaited) | bit[head]
                draw = tuple((atom and effect, weight) for atom, weight in heads)
            else:
                effect = masks[head] << 1
                draw = tuple((bit[atom] << 1, weight) for atom, weight in heads)
            if len(draw) == 1:
                self.step.rules.append((wanted | refused, wanted, draw[0][0], None))
            else:
                if self.step.labels or self.step.own_draws_for not in (0, effect):
                    self._flush()
                self.step.own_draws_for = effect
                self.step.rules.append((wanted | refused, wanted, effect, draw))
            self.step.read |= wanted | refused

        mentions, touched = factor.mentions, self.touched
        for vertex in vertices:
            touched[vertex] = None
            if vertex in mentions:
                mentions[vertex] += 1
            else:
                mentions[vertex] = 1
                self.holders.setdefault(vertex, []).append(factor)
        if not cycle:
            factor.definitions[head] = factor.definitions.get(head, 0) + 1
        self.allowance += self.per_rule

    def _enter(self, vertex: int, nodes: Iterable[int]) -> None:
        mask = 0
        for node in nodes:
            self.bit[node] = self.pool.take()
            mask |= self.bit[node]
        self.mask[vertex] = mask

    def _decide(self, vertex: int) -> None:
        """Give a vertex a value in every row: by its rules, by its labels, or else by a guess."""
        factor = self.factor
        if factor.definitions.get(vertex) == self.definitions.get(vertex, -1):
            self._flush()
            return
        if vertex in self.labels and vertex not in self.mask:
            if self.step.labels or self.step.own_draws_for:
                self._flush()
            self._enter(vertex, self.leaves[vertex])
            patterns = self.patterns[vertex] = [0] * len(self.labels[vertex])
            for node, outcome in self.leaves[vertex].items():
                patterns[outcome] = self.bit[node]
            self.step.labels, self.step.patterns = self.labels[vertex], patterns
        else:
            if len(self.step.guesses) >= _GUESSES_PER_STEP:
                self._flush()
            if vertex not in self.mask:
                self._enter(vertex, self.rules.members[vertex])
            if vertex in self.labels:
                patterns = list(dict.fromkeys(self.patterns[vertex]))
            else:
                patterns = [self.bit[atom] for atom in self.rules.states[vertex]]
            self.step.guesses = [guess | x for guess in self.step.guesses for x in patterns]
            if vertex in self.cycles:
                factor.cyclic |= self.mask[vertex]
        factor.known |= self.mask[vertex]
        self.touched[vertex] = None

    def _flush(self) -> None:
        """Take the pending step, along with whatever its rules let the factor finish with."""
        if not self.touched:
            return
        factor, step = self.factor, self.step
        finished = []
        for vertex in self.touched:
            mask = self.mask[vertex]
            if mask & factor.cyclic:
                step.cyclic = factor.cyclic
            elif vertex in factor.definitions:
                step.guessed |= mask & factor.known
                if factor.definitions[vertex] == self.definitions[vertex]:
                    del factor.definitions[vertex]
                    step.verified |= mask & factor.known
                    step.assigned |= mask & ~factor.known
            if factor.mentions.get(vertex) == self.mentions[vertex]:
                finished.append(vertex)
                step.leaving |= mask
                for atom in filter(self.marks.__contains__, self.rules.members.get(vertex, ())):
                    self.marks[atom] = step.marks[self.bit[atom]] = add_mark(self.gates)
        room = min(_MAX_ROWS_AT_ONCE, _OVERSHOOT * (self.allowance - self.work))
        if len(factor.rows) * step.fan_out() > room:
            raise TooWide
        factor.rows = step.apply(factor.rows, self.budget)
        factor.known = (factor.known | step.assigned) & ~step.leaving
        factor.cyclic &= ~step.leaving
        for vertex in finished:
            del factor.mentions[vertex], self.holders[vertex], self.mask[vertex]
            for node in self.leaves.get(vertex) or self.rules.members[vertex]:
                self.pool.give_back(self.bit.pop(node))
        if finished and not factor.mentions and not factor.known:
            self.finished.append(self.gates.gate(factor.rows.get(0, [])))
            factor.rows = {0: [ONE, ONE]}
        self.step, self.touched = Step(self.gates, self.support), {}
        self._spend(len(factor.rows) * (_CYCLIC_ROW_COST if step.cyclic else 1))

    def _spend(self, rows: int) -> None:
        self.work += rows
        if self.work > self.allowance or rows > _MAX_ROWS_AT_ONCE:
            raise TooWide
        if self.work > self.next_check:
            self.next_check = self.work + _CHECK_EVERY
            self.budget.check(STAGE)
