"""Clauses as sequences of steps on columns, for one pattern of bound arguments."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple, TypeAlias

from nsprolog.ground.clauses import Clause, Rule
from nsprolog.ground.store import Predicate
from nsprolog.ground.unify import Terms
from nsprolog.ground.weights import Learnable, Neural, parse_weight
from nsprolog.proofs.joins.purity import Purity, Unsupported, counted
from nsprolog.syntax.terms import (
    Struct,
    Term,
    Var,
    arguments,
    is_fixed,
    make_list,
    operands,
    struct,
    variables,
)

Pattern: TypeAlias = tuple[bool, ...]
# A frame's columns go by its clause's variables, and by these.
CALL, EXAMPLE = Var("call"), Var("example")

_MOST_BRANCHES = 64
# They give a free argument just the values that they accept for a bound one.
_GENERATORS = {"is", "=", "between", "member"}


@dataclass(eq=False)
class Step:
    """It reads the columns `inputs` and adds `outputs`. Only those in `kept` are needed later."""

    inputs: Sequence[Var]
    outputs: Sequence[Var]
    kept: set[Var] = field(default_factory=set, init=False)


@dataclass(eq=False)
class Constant(Step):
    """Its output is `term`."""

    term: Term


@dataclass(eq=False)
class Copy(Step):
    """Its output is its input."""


@dataclass(eq=False)
class Compare(Step):
    """Keeps the rows whose two inputs are the same, or else those in which they differ."""

    same: bool


@dataclass(eq=False)
class Builtin(Step):
    """A pure goal. It is solved once for each distinct input, unless it is plain arithmetic."""

    goal: Struct


@dataclass(eq=False)
class Call(Step):
    """A goal of the program. If its answers have values, their nodes are the last output.

    repeats: the column for the nodes of answers that have no value, but several proofs. It is
        added only if there are such answers. Without it, each proof gives a row.
    """

    predicate: Predicate
    pattern: Pattern
    repeats: Var | None = None


@dataclass(eq=False)
class Count(Step):
    """The number of solutions of any of `branches`. With no output, there must be none."""

    branches: list[list[Step]]


@dataclass(eq=False)
class Label(Step):
    """The label of head number `head` of a clause, whose weights' variables are the inputs."""

    clause: Clause
    head: int


class Plan(NamedTuple):
    """From a call's bound arguments to its free ones, and the factors of that ground rule.

    tests_free_argument: whether one meets a negation or a test before it has its value.
    """

    bound: Sequence[Var]
    steps: list[Step]
    free: Sequence[Var]
    factors: Sequence[Var]
    tests_free_argument: bool


def plans(
    rule: Rule,
    pattern: Pattern,
    purity: Purity,
    has_values: bool,
    labelled_by: Callable[[Clause], list[Var]],
) -> list[Plan]:
    """A plan for each branch of the body of a rule, whose answers may have values."""
    found = []
    for goals in _branches(rule.clause.body, purity, rule):
        planner = _Planner(rule, purity, set(), has_values)
        bound = planner.receive([arg for arg, is_bound in zip(rule.args, pattern) if is_bound])
        planner.add_goals(goals)
        free = [planner.column(arg) for arg, is_bound in zip(rule.args, pattern) if not is_bound]
        factors = planner.label(labelled_by) + planner.factors
        _note_kept(planner.steps, {CALL, *free, *factors}, purity.is_hidden)
        found.append(Plan(bound, planner.steps, free, factors, planner.tests_free_argument))
    return found


def calls_in(steps: Iterable[Step]) -> Iterator[Call]:
    """The calls among some steps, and within their counts."""
    for step in steps:
        if isinstance(step, Call):
            yield step
        for branch in step.branches if isinstance(step, Count) else ():
            yield from calls_in(branch)


def weight_variables(clause: Clause) -> list[Var]:
    """The variables of a clause's weights, but for the unknown of ``t(_)``."""
    bound, needed = set(variables(make_list([*clause.heads, clause.body]))), []
    for written in clause.weights:
        weight = parse_weight(written)
        if isinstance(weight, Neural) and weight.output is not None:
            raise Unsupported
        is_unknown = isinstance(weight, Learnable) and weight.start is None
        unknown = {weight.term.args[0]} - bound if is_unknown else ()  # type: ignore[union-attr]
        needed += [variable for variable in variables(written) if variable not in unknown]
    return list(dict.fromkeys(needed))


def _branches(body: Term, purity: Purity, rule: Rule) -> list[list[Term]]:
    """A body as a disjunction of conjunctions."""
    branches: list[list[Term]] = [[]]
    for goal in operands(body, ","):
        options = [[goal]]
        if arguments(goal, ";", 2) and not purity.is_builtin(goal, rule.module):
            options = [b for part in operands(goal, ";") for b in _branches(part, purity, rule)]
        if len(branches) * len(options) > _MOST_BRANCHES:
            raise Unsupported
        branches = [first + rest for first, rest in product(branches, options)]
    return branches


def _note_kept(
    steps: list[Step], needed: set[Var], is_hidden: Callable[[Predicate], bool]
) -> set[Var]:
    """Tell each step what is needed after it, and return what is needed before the first."""
    for step in reversed(steps):
        step.kept, needed = needed, needed - {*step.outputs} | {*step.inputs}
        if isinstance(step, Call) and is_hidden(step.predicate):
            needed.add(EXAMPLE)
        if isinstance(step, Call):
            needed.discard(step.repeats)
        elif isinstance(step, Count):
            inner = [_note_kept(branch, {CALL}, is_hidden) - {CALL} for branch in step.branches]
            step.inputs = list(set().union(*inner))
            needed.update(step.inputs)
    return needed


class _Planner:
    def __init__(self, rule: Rule, purity: Purity, bound: set[Var], has_values: bool) -> None:
        self.rule, self.purity, self.bound, self.has_values = rule, purity, bound, has_values
        self.steps: list[Step] = []
        self.factors: list[Var] = []
        self.tests_free_argument = False

    def add(self, step: Step) -> None:
        self.steps.append(step)
        self.bound.update(step.outputs)

    def is_bound(self, term: Term) -> bool:
        return self.bound.issuperset(variables(term))

    def column(self, term: Term) -> Var:
        """The column that holds a term, all of whose variables must have values."""
        if not self.is_bound(term):
            raise Unsupported
        if type(term) is Var:
            return term
        made = Var()
        if is_fixed(term):
            self.add(Constant([], [made], term))
        else:
            self.add(Builtin(variables(term), [made], struct("=", (made, term))))
        return made

    def receive(
        self, terms: Iterable[Term], step: Callable[[list[Var]], Step] | None = None
    ) -> list[Var]:
        """Columns that come from outside, or from a step, and must then match `terms`."""
        columns: list[Var] = []
        unmatched = []
        for term in terms:
            if type(term) is Var and term not in self.bound and term not in columns:
                columns.append(term)
            else:
                columns.append(Var())
                unmatched.append((columns[-1], term))
        self.bound.update(columns)
        if step is not None:
            self.add(step(list(columns)))
        for column, term in unmatched:
            self.unify(column, term)
        return columns

    def unify(self, left: Term, right: Term) -> None:
        if not self.is_bound(left):
            left, right = right, left
        column = self.column(left)
        if self.is_bound(right):
            self.add(Compare([column, self.column(right)], [], True))
        elif type(right) is Var:
            self.add(Copy([column], [right]))
        else:
            self.builtin(struct("=", (column, right)))

    def note_test(self, goal: Term) -> None:
        free = set(variables(goal)) - self.bound
        self.tests_free_argument |= not free.isdisjoint(variables(make_list(self.rule.args)))

    def builtin(self, goal: Struct) -> None:
        if goal.name not in _GENERATORS:
            self.note_test(goal)
        names = variables(goal)
        self.add(
            Builtin(
                [v for v in names if v in self.bound],
                [v for v in names if v not in self.bound],
                goal,
            )
        )

    def add_goals(self, goals: Iterable[Term]) -> None:
        for goal in goals:
            name, args = (goal.name, goal.args) if type(goal) is Struct else (goal, ())
            if goal == "true":
                continue
            if (name, len(args)) == ("=", 2):
                self.unify(*args)
            elif (name, len(args)) == ("is", 2) and (
                type(args[0]) is not Var or args[0] in self.bound
            ):
                self.builtin(struct("is", (result := Var(), args[1])))
                self.unify(result, args[0])
            elif self.purity.is_builtin(goal, self.rule.module):
                if name in ("==", "\\==", "\\=") and self.is_bound(goal):
                    self.add(Compare(list(map(self.column, args)), [], name == "=="))
                else:
                    self.builtin(struct(",", ("true", goal)) if type(goal) is not Struct else goal)
            elif inner := counted(goal):
                self.count(*inner)
            else:
                self.call(self.purity.predicate(goal, self.rule.module), args)

    def count(self, goal: Term, *result: Term) -> None:
        self.note_test(goal)
        branches = []
        for goals in _branches(goal, self.purity, self.rule):
            inner = _Planner(self.rule, self.purity, set(self.bound), False)
            inner.add_goals(goals)
            calls = [step.predicate for step in inner.steps if isinstance(step, Call)]
            if result and any(map(self.purity.merges_proofs, calls)):
                raise Unsupported
            branches.append(inner.steps)
        self.receive(result, lambda outputs: Count([], outputs, branches))

    def call(self, predicate: Predicate, args: Terms) -> None:
        pattern = tuple(map(self.is_bound, args))
        inputs = [self.column(arg) for arg, is_bound in zip(args, pattern) if is_bound]
        free = [arg for arg, is_bound in zip(args, pattern) if not is_bound]
        if not (are_distinct_variables(free) or self.purity.is_table(predicate)):
            raise Unsupported
        nodes = [Var()] if self.purity.has_values(predicate) else []
        repeats = Var() if self.has_values and not nodes else None
        self.factors += [repeats] if repeats else nodes
        self.receive(free, lambda found: Call(inputs, found + nodes, predicate, pattern, repeats))

    def label(self, labelled_by: Callable[[Clause], list[Var]]) -> list[Var]:
        clause = self.rule.clause
        if not clause.weights:
            return []
        self.add(
            Label(list(map(self.column, labelled_by(clause))), [Var()], clause, self.rule.head)
        )
        return list(self.steps[-1].outputs)


def are_distinct_variables(terms: Sequence[Term]) -> bool:
    """Whether some arguments say nothing about their values."""
    return len({term for term in terms if type(term) is Var}) == len(terms)
