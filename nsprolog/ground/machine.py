"""The backtracking machine: frames, choicepoints, and the condition of the current branch.

Code is a chain of steps. A step returns the next one, or `None` to fail, so a Prolog call takes
no Python recursion. All worlds are searched at once: `cond` lists the literals under which the
current branch exists, and each choicepoint remembers its own.
"""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from nsprolog.errors import Error, LimitError, Position
from nsprolog.ground.clauses import Clause
from nsprolog.ground.faults import Thrown, callable_parts, indicator
from nsprolog.ground.formula import FALSE, TRUE, Body, Formula
from nsprolog.ground.store import Key, Module, Predicate
from nsprolog.ground.unify import Terms, Trail
from nsprolog.limits import Budget
from nsprolog.syntax.terms import Term

# A frame is this header, then a clause's arguments, variables and constants.
RETURN, CALLER, BARRIER, OWNER, MODE, DEPTH, MARK, HEADER = range(8)
Frame: TypeAlias = list[Any]
Step: TypeAlias = Callable[[Any], Any]

# What the caller needs of a goal's solutions: just the set, their order, or also every repeat.
TABLED, FIRST, ALL = range(3)
# The mode of a goal for each mode of its clause.
Modes: TypeAlias = tuple[int, int, int]
INHERIT: Modes = (TABLED, FIRST, ALL)
BEFORE_CUT: Modes = (FIRST, FIRST, ALL)
CONDITION: Modes = (FIRST, FIRST, FIRST)

_LONGEST_CONDITION = 32
_STEPS_BETWEEN_CHECKS = 500
PATIENCE, _STEPS_PER_ANSWER = 400_000, 20
_SECONDS_BETWEEN_CHECKS = 0.05
_EXHAUSTED: Any = object()


class Site:
    """A goal in a clause, with the predicate that it was last found to call."""

    __slots__ = ("clause", "generation", "goal", "is_meta", "key", "modes", "module", "target")

    def __init__(
        self, goal: Term, module: Module, modes: Modes = INHERIT, clause: Clause | None = None
    ) -> None:
        name, args = callable_parts(goal)
        self.key: Key = (name, len(args))
        self.goal = goal
        self.module = module
        self.modes = modes
        self.clause = clause
        self.is_meta = False
        self.generation = -1
        self.target: Any = None

    @property
    def position(self) -> Position | None:
        """Where the goal is written."""
        if self.clause is None or self.clause.sentence is None:
            return None
        return self.clause.sentence.locate(self.goal)


class Owner:
    """What collects the solutions of a goal, apart from the branch that asked for them.

    An `exhaustive` one, and all below it, try every clause even after a goal has been proved.
    """

    __slots__ = ("caller", "cond", "exhaustive", "height", "predicate", "solutions")

    def __init__(self, machine: "Machine", predicate: Predicate | None = None) -> None:
        self.caller = machine.env
        self.cond = machine.cond
        self.exhaustive: bool = (outer := machine.env[OWNER]) is not None and outer.exhaustive
        self.height = len(machine.stack)
        self.predicate = predicate
        self.solutions: dict[Terms, list[Body]] = {}


class Trace:
    """What explanations need of a formula. While tracing, no node is folded away.

    atoms: the answer that a node stands for.
    clauses: for each node that marks the use of a clause, that clause. A body holds one such
        marker, then the literals of the clause's goals, in which untabled calls are spelt out.
    certain: nodes known to hold in every world.
    """

    def __init__(self) -> None:
        self.atoms: dict[int, Term] = {}
        self.clauses: dict[int, Clause] = {}
        self.certain: set[int] = set()
        self.node_of: dict[int, int] = {}  # by the id of its list of bodies


class _Finished(Exception):
    pass


def _finish() -> None:
    raise _Finished


class Machine(ABC):
    """The state of a search, and the loop that runs it.

    What its conditions mean is the semantics of worlds here. `nsprolog.proofs.solver` has another.
    """

    counts_proofs = False

    def __init__(self, budget: Budget, trace: bool) -> None:
        self.budget = budget
        self.formula = Formula()
        self.trace = Trace() if trace else None
        self.env: Frame = []
        self.cond: Body = ()
        self.trail: Trail = []
        self.stack: list[list[Any]] = []  # each [alternatives, length of the trail, cond]
        self.site: Site | None = None  # the last goal started in the user's own clauses
        self.size = 0
        self.steps = 0
        self.on_waste: Callable[[], None] | None = None  # for a long search that keeps little
        self._check_due = 0.0
        # The state of tabling; see tabling.py.
        self.incomplete: list[Any] = []
        self.leaders: list[int] = []
        self.work: list[Any] = []
        self.early_negations: list[int] = []
        self.loops_met = 0
        self.recursive: set[Any] = set()  # predicates with a call that was part of a loop
        self.choices: dict[Any, int] = {}
        # The solutions of calls into Python, in this attempt at a goal and in earlier ones.
        self.calls_made: dict[Any, deque[list[Terms]]] = {}
        self.calls_to_replay: dict[Any, deque[list[Terms]]] = {}

    @abstractmethod
    def invoke(self, site: Site, args: Terms, then: Step) -> Step | None:
        """Call the predicate that `site` names, and go on with `then` at each solution."""

    @abstractmethod
    def avoid_table(self, predicate: Predicate) -> None:
        """Start again without tabling a predicate, unless it needs its table to end."""

    def push(self, alternatives: Iterator[Step | None]) -> Step:
        """Add a choicepoint. Each alternative sets `env` and yields its step, or `None`."""
        self.stack.append([alternatives, len(self.trail), self.cond])
        return backtrack

    def attempt(self, attempts: Iterator[bool], then: Step) -> Step:
        """Add a choicepoint that goes on with `then`, in this frame, where an attempt succeeds."""
        return self.push(self._each_success(self.env, attempts, then))

    def _each_success(
        self, env: Frame, attempts: Iterator[bool], then: Step
    ) -> Iterator[Step | None]:
        self.env = env
        for succeeded in attempts:
            yield then if succeeded else None
            self.env = env

    def assume(self, literal: int) -> bool:
        """Narrow the branch to where `literal` holds; false if that is plainly nowhere."""
        cond = self.cond
        if literal == TRUE or literal in cond:
            return True
        if literal == FALSE or -literal in cond:
            return False
        if len(cond) >= _LONGEST_CONDITION and self.uncertain((literal,)):
            cond = (self.formula.add_node([cond]),)
        self.cond = (*cond, literal)
        return True

    def choose(self, literal: int) -> bool:
        """`assume` the head of the current clause, whose body has just been proved."""
        return self.assume(literal)

    def deny(self, literal: int, is_final: bool) -> bool:
        """`assume` a negation. Unless the literal `is_final`, it may yet get more proofs."""
        return not self.is_certain(literal) and self.assume(-literal)

    def merge(self, bodies: list[Body]) -> int:
        """The literal of an answer with these proofs."""
        return self.formula.define(bodies)

    def published(self, node: int, table: Any) -> None:  # noqa: B027 - worlds need no note
        """Note that an answer of a table has a node before all of its proofs are known."""

    def needs_all_proofs(self, goals: Terms) -> bool:
        """Whether a negation of these goals depends on more than their having a certain proof."""
        return self.env[OWNER].exhaustive

    def thrown_under(self, height: int) -> Body:
        """What the recovery of the catch/3 at `height` must assume, for an error thrown now."""
        return self.cond

    def is_certain(self, literal: int) -> bool:
        """Whether a literal is known to hold, whatever the choices."""
        return literal == TRUE or not self.uncertain((literal,))

    def uncertain(self, cond: Body) -> Body:
        """The literals of `cond` that are not known to hold in every world."""
        if self.trace is None:
            return cond
        return tuple(literal for literal in cond if literal not in self.trace.certain)

    def cut(self, height: int, stop: int | None = None) -> None:
        """Take away the choicepoints from `height` up, in the worlds where this branch exists."""
        stack, cond = self.stack, self.uncertain(self.cond)
        if not cond and stop is None:
            del stack[height:]
            return
        for point in stack[height:stop]:
            if extra := tuple(literal for literal in cond if literal not in point[2]):
                earlier = point[2]
                if len(earlier) >= _LONGEST_CONDITION:
                    earlier = (self.formula.add_node([earlier]),)
                point[2] = (*earlier, -self.formula.define([extra]))
            else:
                point[0] = None
        while stop is None and len(stack) > height and stack[-1][0] is None:
            stack.pop()

    def run(self, step: Step, recover: Callable[["Machine", Thrown], None]) -> None:
        """Run a step and all that follows from it. `recover` takes errors to their catch/3."""
        self.env, self.cond = [None, None, 1, None, TABLED, 0, None], ()
        self.push(iter(_finish, 0))
        self.steps, self.size = 0, -len(self.formula.nodes)  # limits apply to each goal
        start = self.size
        while True:
            try:
                for _ in range(_STEPS_BETWEEN_CHECKS):
                    step = step(self) or backtrack
            except _Finished:
                return
            except Thrown as error:
                recover(self, error)
                step = backtrack
            self.steps += _STEPS_BETWEEN_CHECKS
            self.check_growth()
            is_wasteful = self.steps >= max(PATIENCE, _STEPS_PER_ANSWER * (self.size - start))
            if is_wasteful and (on_waste := self.on_waste):
                self.on_waste = None
                on_waste()

    def culprit(self) -> str:
        """The predicate that is being solved."""
        if self.site is None:
            return "the query"
        if self.site.clause is None or not self.site.clause.heads:
            return indicator(*self.site.key)
        name, args = callable_parts(self.site.clause.heads[0])
        return indicator(name, len(args))

    def reserve(self, cells: int) -> None:
        """Refuse to build a term of this many cells if grounding may not hold so much."""
        if cells > (most := self.budget.limits.ground_size):
            raise LimitError(f"a term would have more than {most:,} parts")

    def check_growth(self) -> None:
        """Raise `LimitError` if the search has gone past a limit."""
        if time.monotonic() > self._check_due:
            self.budget.check("grounding", self.culprit())
            self._check_due = time.monotonic() + _SECONDS_BETWEEN_CHECKS
        limits = self.budget.limits
        if self.size + len(self.formula.nodes) > limits.ground_size:
            reached = f"holds more than {limits.ground_size:,} calls and answers"
        elif max(len(self.incomplete), self.env[DEPTH]) > limits.depth:
            reached = f"is more than {limits.depth:,} calls deep"
        elif len(self.stack) > 2 * limits.depth:
            reached = f"has more than {2 * limits.depth:,} alternatives left to try"
        elif self.steps > limits.steps:
            reached = f"has taken more than {limits.steps:,} steps"
        else:
            return
        raise LimitError(f"grounding {reached}; {self.culprit()} may never end")

    def blame(self, error: Error) -> Error:
        """Point an error at the goal that was running."""
        if error.position is None and self.site is not None:
            if isinstance(error, LimitError) and self.culprit() not in error.cause:
                error.cause += f" in {self.culprit()}"
            error.at(self.site.position)
        return error


def backtrack(machine: Machine) -> Step | None:
    """The step that takes the next alternative of the newest choicepoint."""
    alternatives, length, machine.cond = machine.stack[-1]
    trail = machine.trail
    while len(trail) > length:
        trail.pop().ref = None
    if alternatives is not None:
        step: Step | None = next(alternatives, _EXHAUSTED)
        if step is not _EXHAUSTED:
            return step
    machine.stack.pop()
    return None


def proceed(machine: Machine) -> Step:
    """The step that ends a clause."""
    env = machine.env
    machine.env = env[CALLER]
    step: Step = env[RETURN]
    return step


def last_alternative(machine: Machine, env: Frame, step: Step) -> Iterator[Step]:
    """The alternatives of a choicepoint that has just one."""
    machine.stack.pop()
    machine.env = env
    yield step
