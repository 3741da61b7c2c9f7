"""Tabling: each distinct call is solved once, and each of its answers gets one formula node.

A call that meets an unfinished table is put aside as a consumer, with a copy of its frames.
Tables that wait on each other form a group, whose oldest member, the leader, feeds answers to
consumers until none is new and then completes the whole group.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from nsprolog.errors import ProgramError
from nsprolog.ground.faults import indicator
from nsprolog.ground.formula import FALSE, TRUE, Body
from nsprolog.ground.machine import (
    BARRIER,
    CALLER,
    HEADER,
    OWNER,
    TABLED,
    Frame,
    Machine,
    Owner,
    Step,
)
from nsprolog.ground.store import Predicate
from nsprolog.ground.unify import Terms, open_size, renamed, variant
from nsprolog.syntax.terms import Renaming, Struct, Term, Var, substitute

_LARGE_OPEN_TERM = 500

# Each answer is the values of the call's variables, its literal, and whether it has variables.
Answers: TypeAlias = list[tuple[Terms, int, bool]]
Cache: TypeAlias = dict[Terms, "Table | Answers"]


class LoopedAnswers(list[tuple[Terms, int, bool]]):
    """The answers of a call that leads to a loop, so that its proofs may have no end."""


class Table(Owner):
    """The answers of a call that is still being solved."""

    __slots__ = (
        "answers",
        "cache",
        "consumers",
        "index",
        "key",
        "loops_before",
        "open",
        "work_base",
    )

    def __init__(
        self,
        machine: Machine,
        predicate: Predicate | None = None,
        cache: Cache | None = None,
        key: Terms = (),
    ) -> None:
        Owner.__init__(self, machine, predicate)
        self.cache = cache
        self.key = key
        self.answers: Answers = []
        self.open: dict[Terms, Terms] | None = None
        self.consumers: list[_Consumer] | None = None
        self.index = len(machine.incomplete)  # negative once complete
        self.work_base = len(machine.work)
        self.loops_before = machine.loops_met
        machine.incomplete.append(self)
        machine.leaders.append(self.index)
        machine.size += 1


class _Consumer:
    """A branch that waits for the answers of an unfinished table."""

    __slots__ = ("answers", "cond", "env", "queued", "seen", "then", "variables")

    def __init__(self, machine: Machine, answers: Answers, variables: Terms, then: Step) -> None:
        renaming = Renaming()
        self.answers = answers
        self.cond = machine.cond
        self.env = _copy_frames(machine.env, renaming)
        self.variables = tuple(substitute(variable, renaming) for variable in variables)
        self.then = then
        self.seen = 0
        self.queued = True


def _copy_frames(env: Frame, renaming: Renaming) -> Frame:
    first = copy = env[:]
    while True:
        for slot in range(HEADER, len(copy)):
            if type(copy[slot]) in (Var, Struct):
                copy[slot] = substitute(copy[slot], renaming)
        if copy[CALLER] is None:
            copy[BARRIER] = None  # the choicepoints that it could prune are gone
            return first
        caller = copy[CALLER] = copy[CALLER][:]
        copy = caller


def is_large(terms: Terms) -> bool:
    """Whether the terms are so big and open that copying them at each call would be quadratic."""
    return open_size(terms, _LARGE_OPEN_TERM) >= _LARGE_OPEN_TERM


Then: TypeAlias = Callable[[Machine, Table, Terms, Any], Step | None]


def start(
    machine: Machine, table: Table, goal: Term | None, variables: Terms, then: Then, step: Any
) -> Frame:
    """Begin to fill `table`, and return the frame in which `add_answer` must run.

    When the goal has no alternatives left, ``then(machine, table, variables, step)`` runs in the
    caller's frame. `goal` names the answers in a trace.
    """
    machine.push(_finish(machine, table, variables, then, step))
    machine.cond = ()
    return [None, None, len(machine.stack), table, TABLED, 0, None, goal, *variables]


def add_answer(machine: Machine) -> None:
    """The step that records a solution in the table of its frame."""
    env, cond = machine.env, machine.cond
    table: Table = env[OWNER]
    key, values, variables = variant(tuple(env[HEADER + 1 :]), machine.trail)
    bodies = table.solutions.get(key)
    if bodies is None:
        bodies = table.solutions[key] = [cond]
        if variables:
            _keep_open_answer(machine, table, key, values)
        if table.consumers is not None or machine.trace is not None:
            _publish(machine, table, key, bodies)
            if machine.trace is not None and env[HEADER] is not None:
                machine.trace.atoms[table.answers[-1][1]] = substitute(env[HEADER], Renaming())
    elif machine.counts_proofs or (cond and (not bodies or bodies[0])):
        bodies.append(cond)
    elif cond:
        return
    else:
        bodies[:] = [cond]
    machine.size += 1
    if machine.trace is not None and machine.counts_proofs:
        cond = () if not table.exhaustive and all(map(machine.is_certain, cond)) else cond
    elif machine.trace is not None:
        if cond := machine.uncertain(cond):
            return
        machine.trace.certain.add(machine.trace.node_of[id(bodies)])
    if not key and not cond and env[BARRIER] is not None and not table.exhaustive:
        del machine.stack[env[BARRIER] :]  # a ground goal that is certain needs no other proof


def _keep_open_answer(machine: Machine, table: Table, key: Terms, values: Terms) -> None:
    if table.predicate is not None and is_large(values):
        machine.avoid_table(table.predicate)
    if table.open is None:
        table.open = {}
    table.open[key] = renamed(values)
    machine.size += open_size(values, machine.budget.limits.ground_size)


def _answer(table: Table, key: Terms, literal: int) -> tuple[Terms, int, bool]:
    if table.open is not None and key in table.open:
        return table.open[key], literal, True
    return key, literal, False


def _publish(machine: Machine, table: Table, key: Terms, bodies: list[Body]) -> None:
    """Give an answer a node before all of its proofs are known."""
    certain = bodies == [()] and machine.trace is None and not machine.counts_proofs
    literal = TRUE if certain else machine.formula.add_node(bodies)
    machine.published(literal, table)
    table.answers.append(_answer(table, key, literal))
    if machine.trace is not None:
        machine.trace.node_of[id(bodies)] = literal
    for consumer in table.consumers or ():
        if not consumer.queued:
            consumer.queued = True
            machine.work.append(consumer)


def _finish(
    machine: Machine, table: Table, variables: Terms, then: Then, step: Any
) -> Iterator[Step | None]:
    work, leaders = machine.work, machine.leaders
    while len(work) > table.work_base and leaders[-1] == table.index:
        consumer = work.pop()
        while consumer.seen < len(consumer.answers):
            answer = consumer.answers[consumer.seen]
            consumer.seen += 1
            machine.cond, machine.env = consumer.cond, consumer.env
            yield consumer.then if _take(machine, consumer.variables, answer) else None
        consumer.queued = False
    machine.env = table.caller
    if leaders[-1] == table.index:
        leaders.pop()
        if table.consumers is not None and table.exhaustive:
            machine.recursive.update(t.predicate for t in machine.incomplete[table.index :])
        while table.index >= 0:
            _complete(machine, machine.incomplete.pop())
    machine.stack.pop()
    yield then(machine, table, variables, step)


def _complete(machine: Machine, table: Table) -> None:
    if machine.trace is None:
        if table.consumers is None:
            merge = machine.merge
            table.answers = [_answer(table, k, merge(b)) for k, b in table.solutions.items()]
        else:
            table.answers = [
                (values, TRUE if bodies == [()] else literal, is_open)
                for (values, literal, is_open), bodies in zip(
                    table.answers, table.solutions.values()
                )
            ]
    if machine.loops_met != table.loops_before:
        table.answers = LoopedAnswers(table.answers)
    table.index = -1
    table.consumers = None
    if table.cache is not None:
        table.cache[table.key] = table.answers


def abandon(machine: Machine, count: int) -> None:
    """Forget the unfinished tables after the first `count`."""
    while len(machine.incomplete) > count:
        table = machine.incomplete.pop()
        if machine.leaders[-1] == table.index:
            machine.leaders.pop()
            del machine.work[table.work_base :]
        if table.cache is not None:
            table.cache.pop(table.key, None)


def _take(machine: Machine, variables: Any, answer: tuple[Terms, int, bool]) -> bool:
    values, literal, is_open = answer
    if variables:
        for variable, value in zip(variables, renamed(values) if is_open else values):
            variable.ref = value
        machine.trail += variables
    return literal == TRUE or machine.assume(literal)


def _take_each(
    machine: Machine, answers: Answers, variables: Terms, then: Step
) -> Iterator[Step | None]:
    env = machine.env  # a choicepoint's first alternative is taken at once
    for answer in answers:
        machine.env = env
        yield then if _take(machine, variables, answer) else None


def take_answers(machine: Machine, answers: Answers, variables: Terms, then: Step) -> Step | None:
    """Go on with `then` for each answer of a complete table."""
    if len(answers) > 1:
        return machine.push(_take_each(machine, answers, variables, then))
    return then if answers and _take(machine, variables, answers[0]) else None


def consume(machine: Machine, table: Table, variables: Terms, then: Step) -> Step | None:
    """Go on with `then` for each answer of `table`, now or as the answers come."""
    if table.index < 0:
        return take_answers(machine, table.answers, variables, then)
    machine.loops_met += 1
    while machine.leaders[-1] > table.index:
        machine.leaders.pop()
    if table.consumers is None:
        if machine.trace is None:
            for key, bodies in table.solutions.items():
                _publish(machine, table, key, bodies)
        table.consumers = []
    consumer = _Consumer(machine, table.answers, variables, then)
    table.consumers.append(consumer)
    machine.work.append(consumer)
    return None


def take_finished(machine: Machine, table: Table, unbound: Terms, then: Step) -> Step | None:
    """Go on with `then` for each answer of a table whose caller cannot wait for late ones."""
    return take_answers(machine, finished(table), unbound, then)


def finished(table: Table) -> Answers:
    """All answers of a table. It is refused if they depend on what is done with all of them."""
    if table.index >= 0:
        name = "this goal" if table.predicate is None else indicator(*table.predicate.key)
        raise ProgramError(
            f"{name} depends on itself through a cut, a condition, catch/3 or a collection of "
            "its own answers, so it has no definite meaning"
        )
    return table.answers


def negate(machine: Machine, table: Table, _: Terms, then: Step) -> Step | None:
    """Go on with `then` where the goal of a table without variables fails.

    An unfinished table is taken to be uncertain. That is right unless the ground program has a
    cycle through this negation, which is checked once all tables are complete.
    """
    if table.index >= 0 and not table.answers:
        table.consumers = []
        _publish(machine, table, (), table.solutions.setdefault((), []))
    literal = table.answers[0][1] if table.answers else FALSE
    if table.index >= 0 and literal != TRUE:
        machine.early_negations.append(literal)
    return then if machine.deny(literal, table.index < 0) else None
