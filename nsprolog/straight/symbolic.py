"""Running a goal once, and noting each draw and each function of what was drawn."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from nsprolog.ground.arithmetic import COMPARISONS
from nsprolog.ground.clauses import Rule
from nsprolog.ground.code import CONTROL
from nsprolog.ground.faults import callable_parts, name_and_arity
from nsprolog.ground.formula import FALSE, Choice, Outcome
from nsprolog.ground.grounder import Grounder
from nsprolog.ground.simulation import flags, where_true
from nsprolog.ground.store import Predicate
from nsprolog.ground.unify import Terms, Trail, fresh_copy, renamed, undo, unify, variant
from nsprolog.proofs.joins.purity import Unsupported
from nsprolog.straight.loops import LoopingPurity, reduced, written_out
from nsprolog.syntax.terms import (
    Struct,
    Term,
    Var,
    arguments,
    deref,
    is_fixed,
    operands,
    struct,
    substitute,
    subterms,
    variables,
)

_RANDOM = "$random"
_MOST_GOALS, _MOST_DRAWS, _MOST_RULES = 100_000, 10_000, 8
_MOST_REPEATS = 16  # of one call, with nothing drawn in between: more is taken for a cycle


class Choose(NamedTuple):
    """For each outcome of a choice, the values of some placeholders, or `None` for failure."""

    outputs: Terms
    choice: int
    values: list[Terms | None]


class Function(NamedTuple):
    """A pure goal over the placeholders `inputs`, whose variables give `outputs` their values."""

    inputs: Terms
    outputs: Terms
    goal: Term


def placeholders(term: Term) -> Terms:
    """Those in a term, each once."""
    return tuple(dict.fromkeys(filter(is_placeholder, subterms(term))))


def is_placeholder(term: Term) -> bool:
    """Whether a term stands for a value that depends on draws."""
    return type(term) is Struct and term.name == _RANDOM


class SymbolicRun:
    """Collects the `steps` of one goal. It raises `Unsupported` unless they are the same always."""

    def __init__(
        self, grounder: Grounder, purity: LoopingPurity, outcome_count: Callable[[Choice], int]
    ) -> None:
        self.steps: list[Choose | Function] = []
        self._grounder, self._purity, self._outcome_count = grounder, purity, outcome_count
        self._user = grounder.theory.user
        self._trail: Trail = []
        self._drawn: set[int] = set()
        self._draws: dict[Terms, Term] = {}  # each goal that has drawn, as it came out
        self._entered: Counter[Terms] = Counter()
        self._count = 0

    def run(self, goal: Term) -> None:
        """Bind the goal's variables to terms that may hold placeholders."""
        pending = operands(goal, ",")[::-1]
        for _ in range(_MOST_GOALS):
            if not pending:
                return
            pending += reversed(self._call(deref(pending.pop())))
            self._grounder.budget.check("grounding")
        raise Unsupported

    def _call(self, goal: Term) -> list[Term]:
        """Take one goal, and return those that come of it."""
        if sides := arguments(goal, "=", 2):
            if (tests := self._match(sides[:1], sides[1:])) is None:
                raise Unsupported
            self.steps += [Function(placeholders(test), (), test) for test in tests]
            return []
        if type(goal) is Struct and self._purity.is_loop(goal, self._user):
            return written_out(goal)
        if (is_builtin := self._purity.is_builtin(goal, self._user)) and (steps := reduced(goal)):
            return steps
        predicate = None if is_builtin else self._purity.predicate(goal, self._user)
        is_weighted = predicate is not None and self._purity.is_weighted(predicate)
        # A pure recursion over drawn values may take them one at a time.
        enters = predicate and (
            is_weighted or (self._purity.recurses(predicate) and placeholders(goal))
        )
        if predicate and enters and (body := self._only_body(predicate, goal)) is not None:
            self._entered[key := variant((goal,), self._trail)[0]] += 1
            if self._entered[key] > _MOST_REPEATS:
                raise Unsupported
            return body
        if (inputs := placeholders(goal)) and not is_weighted:
            self.steps.append(Function(inputs, *self._outputs(goal)))
        elif is_weighted and not inputs:
            self._draw(goal)
        elif is_weighted or not self._solve(goal):
            raise Unsupported
        return []

    def _outputs(self, goal: Term) -> tuple[Terms, Term]:
        """Bind a goal's variables to new placeholders. Returns those, and the goal as it was."""
        before, outputs = fresh_copy(goal), []
        for variable in variables(goal):
            self._count += 1
            outputs.append(struct(_RANDOM, (self._count,)))
            unify(variable, outputs[-1], self._trail)
        return tuple(outputs), before

    def _solve(self, goal: Term) -> bool:
        """Take the one solution of a pure goal, and tell whether it has one."""
        answers = [x for x in self._grounder.answers(fresh_copy(goal)) if x.literal != FALSE]
        if len(answers) > 1:
            raise Unsupported
        return bool(answers) and unify(goal, fresh_copy(answers[0].term), self._trail)

    def _only_body(self, predicate: Predicate, goal: Term) -> list[Term] | None:
        """Enter the one rule that applies, if there is but one and it has no weight or branch."""
        start, args = len(self._trail), callable_parts(goal)[1]
        if len(predicate.rules) > _MOST_RULES or any(x.clause.weights for x in predicate.rules):
            return None
        fitting = []
        for rule in predicate.living():
            goals = self._enter(rule, args)
            undo(self._trail, start)
            fitting += [rule] * (goals is not None)
            if goals and goals[0] == "!":
                break
        if len(fitting) == 1 and fitting[0].module is self._user:
            body = self._enter(fitting[0], args) or []
            body = body[body[:1] == ["!"] :]
            controls = (goal for goal in body if name_and_arity(goal) in CONTROL)
            if all(self._purity.is_builtin(goal, self._user) for goal in controls):
                return body
            undo(self._trail, start)
        return None

    def _enter(self, rule: Rule, args: Terms) -> list[Term] | None:
        """The goals that are left of a rule once its head and its leading comparisons hold."""
        *head, body = renamed((*rule.args, rule.clause.body))
        if (tests := self._match(tuple(head), args)) is None:
            return None
        goals = [] if body == "true" else operands(body, ",")
        while goals and type(first := substitute(goals[0])) is Struct and is_fixed(first):
            if first.name not in (*COMPARISONS, "\\=", "\\==", "==") or placeholders(first):
                break
            if not self._solve(goals.pop(0)):
                return None
        return tests + goals

    def _match(self, lefts: Terms, rights: Terms) -> list[Term] | None:
        """Unify terms, but for the equations on placeholders that are returned."""
        pairs, tests = list(zip(lefts, rights)), list[Term]()
        while pairs:
            left, right = map(deref, pairs.pop())
            if left is right:
                continue
            if Var not in (type(left), type(right)) and (
                is_placeholder(left) or is_placeholder(right)
            ):
                if not is_fixed(substitute(test := struct("=", (left, right)))):
                    raise Unsupported
                tests.append(substitute(test))
            elif type(left) is Struct and (inner := arguments(right, left.name, len(left.args))):
                pairs += zip(left.args, inner)
            elif not unify(left, right, self._trail):
                return None
        return tests

    def _draw(self, goal: Term) -> None:
        """A goal whose answers exclude each other, and depend on one choice of their own."""
        if (earlier := self._draws.get(key := variant((goal,), self._trail)[0])) is not None:
            unify(goal, earlier, self._trail)
            return
        self._draws[key] = goal
        formula, asked = self._grounder.formula, fresh_copy(goal)
        answers = self._grounder.answers(asked)
        literals = [answer.literal for answer in answers]
        choices: list[int] = []
        for node, *_ in formula.components(literals):
            if isinstance(leaf := formula.nodes[node], Outcome) and leaf.choice not in choices:
                choices.append(leaf.choice)
                if len(choices) > 1:
                    break
        if len(choices) != 1 or choices[0] in self._drawn or len(self._drawn) > _MOST_DRAWS:
            raise Unsupported
        self._drawn.add(choices[0])
        self._entered.clear()
        count, names = self._outcome_count(formula.choices[choices[0]]), variables(asked)
        values: list[Terms | None] = [None] * count
        for answer, bits in zip(
            answers, where_true(formula, literals, count, lambda x: 1 << x.head)
        ):
            trail: Trail = []
            unify(asked, answer.term, trail)
            row = tuple(map(substitute, names))
            undo(trail, 0)
            for outcome, holds in enumerate(flags(bits, count)):
                if holds and (values[outcome] is not None or not is_fixed(answer.term)):
                    raise Unsupported
                values[outcome] = row if holds else values[outcome]
        if len(set(values) - {None}) < 2:  # with no values to try, the search is as quick
            raise Unsupported
        self.steps.append(Choose(self._outputs(goal)[0], choices[0], values))
