"""Compiling a problem bottom-up into SDDs."""

from collections.abc import Callable
from itertools import chain
from typing import Any

from nsprolog.circuit import Builder
from nsprolog.compile.problem import Solution, nodes_in
from nsprolog.compile.sdd.encoding import Encoding
from nsprolog.compile.sdd.factoring import Factoring
from nsprolog.compile.sdd.linear import without_linear_cycles
from nsprolog.compile.sdd.lowering import Sdd
from nsprolog.compile.sdd.meter import AND, OR, Meter, TooLarge, TooRisky
from nsprolog.compile.sdd.ordering import places
from nsprolog.compile.sdd.task import Task
from nsprolog.ground.formula import TRUE, Body

_HEAD_START, _HEAD_START_WITH_CYCLES = 50_000, 600_000  # elements
_WIDE = 8  # bodies


def compile_task(task: Task, gates: Builder, check: Callable[[], None]) -> Any:
    """The task's result, or `None` if it goes past a limit. `check` is called now and then."""
    try:
        compiler = _finished(task, check)
    except TooRisky:
        return None
    if compiler is None:
        return None
    if task.as_text:
        return compiler.encoding.texts(compiler.roots)
    evidence, *joint = compiler.encoding.lower(compiler.roots, gates)
    return Solution(joint, evidence)


def _finished(task: Task, check: Callable[[], None]) -> "_Compiler | None":
    # An order that suits one problem can be exponentially worse than its reverse on another of the
    # same shape, so once a compile grows large the two compete.
    head_start = _HEAD_START_WITH_CYCLES if task.problem.cycles else _HEAD_START
    rivals = [_Compiler(task, check)]
    head_start += 20 * rivals[0].problem.rule_count
    if rivals[0].run(min(head_start, task.limit)):
        return rivals[0]
    if not task.as_text:
        rivals.append(_Compiler(task._replace(order=task.order[::-1]), check))
    while (left := task.limit - sum(rival.made for rival in rivals)) > 0:
        best = min(rivals, key=_Compiler.forecast)
        if best.run(best.made + min(left, max(best.made, head_start) / 2)):
            return best
    return None


class _Compiler:
    """One attempt in one variable order. It can be resumed after it runs out of its allowance."""

    def __init__(self, task: Task, check: Callable[[], None]) -> None:
        problem, order = task.problem, task.order
        if problem.cycles:
            problem = without_linear_cycles(problem, places(problem, order))
        self.problem = problem
        self.encoding = Encoding([problem.labels[variable] for variable in order])
        self.manager = self.encoding.manager
        self.true, self.false = self.manager.true(), self.manager.false()
        self.place = {TRUE: len(order)} | places(problem, order)
        self.values = _Values(self)
        self.values[TRUE] = self.true
        self.solved: set[int] = set()
        self.roots: list[Sdd] = []
        self.meter = Meter(self.manager, task.max_pairs, check)
        self.factoring = Factoring(self.encoding, self.meter.apply)
        self.handles: dict[int, int] = {}

    @property
    def made(self) -> int:
        """The number of elements made so far."""
        return self.manager.size()

    def forecast(self) -> float:
        """The elements that it will have made in the end, if they grow with the square."""
        steps = len(self.problem.rules) + len(self.problem.answers) + 1
        return self.made * (steps / (1 + len(self.solved) + len(self.roots))) ** 2

    def run(self, allowance: float) -> bool:
        """Set `roots` to the evidence and then each answer with it, if the allowance suffices."""
        problem, values = self.problem, self.values
        self.meter.allow(allowance)
        try:
            for atom, bodies in problem.rules.items():
                if atom in self.solved:
                    continue
                if atom in problem.cycles:
                    self._fixpoint(problem.cycles[atom])
                else:
                    wide = len(bodies) > _WIDE and set(map(len, bodies)) == {2}
                    values[atom] = self._any_pair(bodies) if wide else self._any(bodies)
                    self.solved.add(atom)
            roots = self.roots
            if not roots:
                roots.append(self._all(tuple(problem.evidence)))
            for answer in problem.answers[len(roots) - 1 :]:
                roots.append(self.meter.apply(values[answer], roots[0], AND))
        except TooLarge:
            return False
        return True

    def _top(self, literal: int) -> int:
        return self.place[abs(literal)]

    def _all(self, body: Body) -> Sdd:
        if not body:
            return self.true
        # From the bottom up, each step only adds nodes on top. The other way is quadratic.
        literals = iter(sorted(body, key=self._top, reverse=True) if len(body) > 2 else body)
        result = self.values[next(literals)]
        for literal in literals:
            result = self.meter.apply(result, self.values[literal], AND)
        return result

    def _any(self, bodies: list[Body]) -> Sdd:
        if len(bodies) > 2:
            bottom = len(self.place)
            bodies = sorted(bodies, key=lambda body: -min(map(self._top, body), default=bottom))
        result = self.false
        for body in bodies:
            result = self.meter.apply(result, self._all(body), OR)
        return result

    def _any_pair(self, bodies: list[Body]) -> Sdd:
        handles = self.handles
        for literal in sorted(set(chain.from_iterable(bodies)).difference(handles)):
            handles[literal] = self.factoring.handle(self.values[literal])
        halves = map(handles.__getitem__, chain.from_iterable(bodies))
        return self.factoring.disjoin(zip(halves, halves))

    def _fixpoint(self, atoms: list[int]) -> None:
        """Raise the atoms from false until nothing changes, sweeping up and down the order."""
        rules, values = self.problem.rules, self.values
        users: dict[int, list[int]] = {atom: [] for atom in atoms}
        for atom in atoms:
            values.setdefault(atom, self.false)
            for node in nodes_in(rules[atom]):
                if node in users:
                    users[node].append(atom)
        atoms = sorted(atoms, key=self._top)
        stale = set(atoms)
        while stale:
            atoms.reverse()
            for atom in filter(stale.__contains__, atoms):
                stale.remove(atom)
                value = self._any(rules[atom])
                if value.id != values[atom].id:
                    values[atom] = value
                    stale.update(users[atom])
        self.solved.update(atoms)


class _Values(dict[int, Sdd]):
    """The SDD of each literal. Those of leaves and negations are made when first needed."""

    def __init__(self, compiler: _Compiler) -> None:
        self.leaves = compiler.problem.leaves
        self.place = compiler.place
        self.encoding = compiler.encoding

    def __missing__(self, literal: int) -> Sdd:
        if literal < 0:
            value = self[-literal].negate()
        else:
            value = self.encoding.outcome(self.place[literal], self.leaves[literal][1])
        self[literal] = value
        return value
