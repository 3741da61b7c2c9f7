"""Clauses and goals as chains of steps. Users' text is only ever data in these closures."""

from collections.abc import Callable
from typing import Any, TypeAlias

from nsprolog.errors import Error, LimitError
from nsprolog.ground import tabling
from nsprolog.ground.arithmetic import COMPARISONS, PYTHON_FAULTS, failure
from nsprolog.ground.choices import Chooser, ground_choice, is_ground_fact
from nsprolog.ground.clauses import Clause, Rule
from nsprolog.ground.columns import RowRule
from nsprolog.ground.machine import (
    BARRIER,
    BEFORE_CUT,
    CALLER,
    CONDITION,
    HEADER,
    INHERIT,
    RETURN,
    TABLED,
    Frame,
    Machine,
    Modes,
    Site,
    Step,
    last_alternative,
    proceed,
)
from nsprolog.ground.patterns import Layout
from nsprolog.ground.store import Module
from nsprolog.ground.unify import Terms, unify, unify_all
from nsprolog.syntax.terms import (
    Real,
    Struct,
    Term,
    Var,
    arguments,
    deref,
    operands,
    struct,
    variables,
)

# Code is laid out forwards, but a step can be made only once the one after it exists.
Link: TypeAlias = Callable[[Step], Step]
Enter: TypeAlias = Callable[[Machine, Rule, Terms, Frame], Step | None]

_BRANCHES = {(";", 2), ("|", 2), ("->", 2), ("*->", 2)}
_CONSTANTS = {("true", 0), ("fail", 0), ("false", 0), ("!", 0)}
# The goals that are compiled in place. No program may redefine them.
CONTROL = _BRANCHES | _CONSTANTS | {(",", 2), ("\\+", 1)}
IN_PLACE = CONTROL | {(name, 2) for name in ("=", "is", *COMPARISONS)}

_DEEPEST_CONTROL = 100
_BITS_PER_ANSWER = 256  # a huge integer counts towards the size of the grounding


def _fail(_: Machine) -> None:
    return None


def _chain(links: list[Link]) -> Link:
    def link(then: Step) -> Step:
        for earlier in reversed(links):
            then = earlier(then)
        return then

    return link


def _ordered(modes: Modes) -> Modes:
    return BEFORE_CUT if modes == INHERIT else modes


def _cuts(goal: Term) -> bool:
    """Whether a goal holds a cut that commits the goals before it."""
    pending = [goal]
    while pending:
        goal = deref(pending.pop())
        if goal == "!":
            return True
        if type(goal) is Struct and (goal.name, len(goal.args)) in _BRANCHES | {(",", 2)}:
            pending += goal.args[1:] if goal.name.endswith("->") else goal.args
    return False


def _cut(slot: int, above: int, then: Step) -> Step:
    def cut(machine: Machine) -> Step:
        machine.cut(machine.env[slot] + above)
        return then

    return cut


def _soft_cut(slot: int, then: Step) -> Step:
    def soft_cut(machine: Machine) -> Step:
        machine.cut(machine.env[slot], machine.env[slot] + 1)
        return then

    return soft_cut


def _either(slot: int, first: Step, second: Step) -> Step:
    def either(machine: Machine) -> Step:
        machine.env[slot] = len(machine.stack)
        machine.push(last_alternative(machine, machine.env, second))
        return first

    return either


class _Compiler:
    """Compiles the goals of one body. `clause` is given where errors should point into it."""

    def __init__(self, layout: Layout, module: Module, clause: Clause | None) -> None:
        self.layout = layout
        self.module = module
        self.clause = clause
        self.nesting = 0

    def body(self, body: Term, modes: Modes = INHERIT, barrier: int = BARRIER) -> Link:
        """`barrier` is the slot with the height of the stack to which a cut goes back."""
        self.nesting += 1
        if self.nesting > _DEEPEST_CONTROL:
            raise LimitError(f"goals are nested more than {_DEEPEST_CONTROL} levels deep")
        goals = operands(body, ",")
        last_cut = max((number for number, goal in enumerate(goals) if _cuts(goal)), default=0)
        ordered = _ordered(modes)
        links = [
            self._goal(goal, ordered if number < last_cut else modes, barrier)
            for number, goal in enumerate(goals)
        ]
        self.nesting -= 1
        return _chain(links)

    def _site(self, goal: Term, modes: Modes = INHERIT) -> Site:
        site = Site(goal, self.module, modes, self.clause)
        site.is_meta = self.layout.live
        return site

    def _goal(self, goal: Term, modes: Modes, barrier: int) -> Link:
        if type(goal) is Var:
            goal = struct("call", (goal,))
        if goal == "true":
            return lambda then: then
        if goal in ("fail", "false"):
            return lambda then: _fail
        if goal == "!":
            return lambda then: _cut(barrier, int(barrier != BARRIER), then)
        if type(goal) is Struct:
            key = (goal.name, len(goal.args))
            if key in _BRANCHES:
                return self._branches(goal, modes, barrier)
            if goal.name == "\\+" or (key == ("not", 1) and not self.module.find(key)):
                return self._negation(goal.args)
            if key in IN_PLACE:
                special = {"=": self._unification, "is": self._assignment}
                return special.get(goal.name, self._comparison)(goal)
        site = self._site(goal, modes)
        build = self.layout.builder(goal.args if type(goal) is Struct else ())
        return lambda then: lambda machine: machine.invoke(site, build(machine.env), then)

    def _branches(self, goal: Term, modes: Modes, barrier: int) -> Link:
        layout = self.layout
        # Whichever branch runs, all variables must have slots afterwards.
        prepare = layout.builder([] if layout.live else filter(layout.is_new, variables(goal)))
        branches = []
        while pair := arguments(goal, ";", 2) or arguments(goal, "|", 2):
            branches.append(deref(pair[0]))
            goal = deref(pair[1])
        branches.append(goal)
        if arguments(goal, "->", 2) or arguments(goal, "*->", 2):
            branches.append("fail")
        slots = [layout.allocate() for _ in branches]
        links = [self._branch(*each, modes, barrier) for each in zip(branches, slots)]

        def link(then: Step) -> Step:
            step = links[-1](then)
            for slot, branch in zip(slots[-2::-1], links[-2::-1]):
                step = _either(slot, branch(then), step)

            def enter(machine: Machine) -> Step:
                prepare(machine.env)
                return step

            return enter

        return link

    def _branch(self, goal: Term, slot: int, modes: Modes, barrier: int) -> Link:
        if parts := arguments(goal, "->", 2):
            test = self.body(parts[0], CONDITION, slot)
            rest = self.body(parts[1], modes, barrier)
            return lambda then: test(_cut(slot, 0, rest(then)))
        if parts := arguments(goal, "*->", 2):
            test = self.body(parts[0], _ordered(modes), slot)
            rest = self.body(parts[1], modes, barrier)
            return lambda then: test(_soft_cut(slot, rest(then)))
        return self.body(goal, modes, barrier)

    def _negation(self, goals: Terms) -> Link:
        known = len(self.layout.slots)
        inner = _chain([self.body(goal) for goal in goals])(proceed)
        self.layout.forget(known)

        def link(then: Step) -> Step:
            def negation(machine: Machine) -> Step:
                env, table = machine.env, tabling.Table(machine)
                table.exhaustive = machine.needs_all_proofs(goals)
                root = tabling.start(machine, table, None, (), tabling.negate, then)
                height = len(machine.stack)
                machine.env = [tabling.add_answer, root, height, table, TABLED, 0, None]
                machine.env += env[HEADER:]
                return inner

            return negation

        return link

    def _unification(self, goal: Struct) -> Link:
        layout = self.layout
        left, right = goal.args[::-1] if layout.is_new(goal.args[1]) else goal.args
        if layout.is_new(left) and left not in variables(right):
            value = layout.builder([right])
            return self._store(left, lambda env: value(env)[0], goal)
        build = layout.builder([left, right])

        def link(then: Step) -> Step:
            def unification(machine: Machine) -> Step | None:
                first, second = build(machine.env)
                return then if unify(first, second, machine.trail) else None

            return unification

        return link

    def _assignment(self, goal: Struct) -> Link:
        calculate = self.layout.calculation(goal.args[1])

        def value(env: Frame) -> Term:
            result = calculate(env)
            return result if type(result) is int else Real(result)

        return self._store(goal.args[0], value, goal)

    def _store(self, target: Term, value: Callable[[Frame], Term], goal: Term) -> Link:
        """Unify `target` with a value, which for a new variable is only to fill its slot."""
        site = self._site(goal)
        slot = self.layout.place(target) if self.layout.is_new(target) else None
        build = self.layout.builder([target] if slot is None else [])

        def link(then: Step) -> Step:
            def store(machine: Machine) -> Step | None:
                env = machine.env
                try:
                    result = value(env)
                except (Error, *PYTHON_FAULTS) as error:
                    raise _at(machine, site, error) from None
                if type(result) is int:
                    machine.size += result.bit_length() // _BITS_PER_ANSWER
                if slot is None:
                    return then if unify(build(env)[0], result, machine.trail) else None
                env[slot] = result
                return then

            return store

        return link

    def _comparison(self, goal: Struct) -> Link:
        site, holds = self._site(goal), COMPARISONS[goal.name]
        left, right = map(self.layout.calculation, goal.args)

        def link(then: Step) -> Step:
            def compare(machine: Machine) -> Step | None:
                env = machine.env
                try:
                    return then if holds(left(env), right(env)) else None
                except (Error, *PYTHON_FAULTS) as error:
                    raise _at(machine, site, error) from None

            return compare

        return link


def _at(machine: Machine, site: Site, error: Exception) -> Error:
    if site.clause is not None:
        machine.site = site
    return error if isinstance(error, Error) else failure(error)


def _enter_ground_fact(machine: Machine, rule: Rule, args: Terms, header: Frame) -> Step | None:
    if not unify_all(args, rule.args, machine.trail):
        return None
    clause = rule.clause
    if clause.weights and not machine.assume(ground_choice(machine, clause) + rule.head):
        return None
    machine.env = header[CALLER]
    step: Step = header[RETURN]
    return step


def _enter_certain_row(machine: Machine, rule: Rule, args: Terms, header: Frame) -> Step | None:
    if not unify_all(args, rule.args, machine.trail):
        return None
    machine.env = header[CALLER]
    step: Step = header[RETURN]
    return step


def compile_rule(rule: Rule) -> Enter:
    """Set and return `rule.enter`, which starts the rule on some arguments and a frame header."""
    if type(rule) is RowRule:
        rule.enter = _enter_certain_row if rule.table.weights is None else _enter_ground_fact
        return rule.enter
    clause = rule.clause
    if is_ground_fact(clause):
        rule.enter = _enter_ground_fact
        return _enter_ground_fact
    layout = Layout(len(rule.args))
    matchers = layout.matchers(rule.args)
    compiler = _Compiler(layout, rule.module, None if rule.module.is_library else clause)
    try:
        body = compiler.body(clause.body)
    except Error as error:
        raise error.at(clause.position) from None
    first = body(Chooser(clause, rule.head, layout).link(proceed) if clause.weights else proceed)
    template = layout.template

    def enter(machine: Machine, _: Rule, args: Terms, header: Frame) -> Step | None:
        env = [*header, *args, *template]
        for match in matchers:
            if not match(env, machine.trail):
                return None
        machine.env = env
        return first

    rule.enter = enter
    return enter


def compile_goal(goal: Term, module: Module) -> tuple[Step, list[Any]]:
    """The first step of a goal of the running search, and the slots that its frame needs."""
    layout = Layout(live=True)
    return _Compiler(layout, module, None).body(goal)(proceed), layout.template
