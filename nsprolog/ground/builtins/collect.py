"""All solutions of a goal as a list. Each world has its own list, so there may be many."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, TypeAlias

from nsprolog.ground import tabling
from nsprolog.ground.builtins.kinds import builtins
from nsprolog.ground.clauses import split_quantifiers
from nsprolog.ground.faults import wrong_type
from nsprolog.ground.formula import FALSE, TRUE, Body, Outcome
from nsprolog.ground.machine import (
    ALL,
    DEPTH,
    MARK,
    TABLED,
    Machine,
    Owner,
    Site,
    Step,
)
from nsprolog.ground.solver import Solver
from nsprolog.ground.unify import Terms, fresh_copy, unifiable, unify, variant
from nsprolog.syntax.terms import (
    NIL,
    Term,
    Var,
    arguments,
    is_ground,
    make_list,
    split_list,
    standard_order,
    struct,
    substitute,
    variables,
)

if TYPE_CHECKING:
    from nsprolog.ground.possibilities import Possibilities

# Instances of a template, each with the condition under which it is a solution.
Solutions: TypeAlias = list[tuple[Term, Body]]
Use: TypeAlias = Callable[[Solutions], Iterator[bool]]
# Where to go on, the numbers of items and assumptions to keep, a refusal, and the worlds left.
_Branch: TypeAlias = tuple[int, int, int, Body, int]

_FEW_CONDITIONS = 4


def with_proofs(
    solver: Solver, then: Step, site: Site, template: Term, goal: Term, use: Use
) -> Step | None:
    """Collect one solution per proof, in Prolog's order, and then make the attempts of `use`."""
    found: Solutions = []
    env, owner = solver.env, Owner(solver)

    def record(_: Machine) -> None:
        found.append((fresh_copy(template), solver.uncertain(solver.cond)))
        solver.size += 1

    def attempts() -> Iterator[bool]:
        solver.size -= len(found)
        yield from use(found)

    solver.attempt(attempts(), then)
    solver.env, solver.cond = [None, None, 0, owner, ALL, env[DEPTH], env[MARK]], ()
    return solver.call(goal, record, ALL, site.module)


def with_answers(
    solver: Solver, then: Step, site: Site, template: Term, goal: Term, use: Use
) -> Step | None:
    """Like `with_proofs`, but with one solution for each distinct instance of the goal."""

    def finish(machine: Machine, table: tabling.Table, names: Terms, step: Step) -> Step:
        found: Solutions = []
        for values, literal, _ in tabling.finished(table):
            instance = substitute(template, dict(zip(names, values)).__getitem__)
            found.append((instance, () if literal == TRUE else solver.uncertain((literal,))))
        return machine.attempt(use(found), step)

    names = tuple(variables(struct("-", (template, goal))))
    solver.env = tabling.start(solver, tabling.Table(solver), None, names, finish, then)
    return solver.call(goal, tabling.add_answer, TABLED, site.module)


def possibilities_for(solver: Solver, conds: set[Body]) -> "Possibilities | None":
    """What tells which of some conditions can hold together, unless they are few or plain."""
    nodes = solver.formula.nodes
    is_plain = (len(cond) == 1 and type(nodes[abs(x)]) is Outcome for cond in conds for x in cond)
    if len(conds) <= _FEW_CONDITIONS or all(is_plain):
        return None
    from nsprolog.ground.possibilities import Possibilities

    answers = (answer for table in solver.incomplete for answer in table.answers)
    return Possibilities(solver.formula, {literal for _, literal, _ in answers if literal != TRUE})


class _Worlds:
    """Splits the worlds by which solutions they have, skipping splits seen to be empty."""

    def __init__(self, solver: Solver, solutions: Solutions, wanted: Term) -> None:
        self.solver = solver
        self.solutions = solutions
        self.wanted, tail = split_list(wanted)
        if tail != NIL and type(tail) is not Var:
            raise wrong_type("list", wanted)
        self.longest = len(self.wanted) if tail == NIL else len(solutions)
        self.assumed: dict[int, None] = {}
        self.picked: dict[int, int] = {}  # for a choice, the node of the outcome that is assumed
        self.refusals: dict[Body, int] = {}
        self.possible = TRUE
        self.possibilities = possibilities_for(solver, {cond for _, cond in solutions})

    def _holds(self, literal: int) -> bool | None:
        if literal in self.assumed or -literal in self.assumed:
            return literal in self.assumed
        node = self.solver.formula.nodes[abs(literal)]
        if type(node) is Outcome and node.choice in self.picked:
            return literal < 0
        return None

    def _assume(self, literals: Body) -> None:
        for literal in literals:
            self.assumed[literal] = None
            if literal > 0 and type(node := self.solver.formula.nodes[literal]) is Outcome:
                self.picked.setdefault(node.choice, literal)

    def _retract(self, count: int) -> None:
        while len(self.assumed) > count:
            literal, _ = self.assumed.popitem()
            node = self.solver.formula.nodes[abs(literal)]
            if type(node) is Outcome and self.picked.get(node.choice) == literal:
                del self.picked[node.choice]

    def lists(self) -> Iterator[list[Term] | None]:
        """Each list, with its condition assumed by the solver, or `None` for a dead end."""
        taken: list[Term] = []
        pending: list[_Branch] = [(0, 0, 0, (), TRUE)]
        while pending:
            start, length, count, refusal, self.possible = pending.pop()
            del taken[length:]
            self._retract(count)
            self._assume(refusal)
            for place in range(start, len(self.solutions)):
                item, cond = self.solutions[place]
                if cond and not self._may_take(cond, place, len(taken), pending):
                    continue
                taken.append(item)
                if len(taken) > self.longest or (
                    len(taken) <= len(self.wanted)
                    and not unifiable(item, self.wanted[len(taken) - 1])
                ):
                    yield None
                    break
            else:
                assumed = self.solver.formula.define([tuple(self.assumed)])
                yield taken if self.solver.assume(assumed) else None

    def _may_take(self, cond: Body, place: int, length: int, pending: list[_Branch]) -> bool:
        truths = [self._holds(literal) for literal in cond]
        if False in truths:
            return False
        if undecided := tuple(literal for literal, t in zip(cond, truths) if t is None):
            if undecided not in self.refusals:
                self.refusals[undecided] = -self.solver.formula.define([undecided])
            if (refusal := self.refusals[undecided]) in self.assumed:
                return False
            holds = fails = self.possible
            if self.possibilities is not None:
                holds, fails = self.possibilities.split(self.possible, undecided)
            if holds == FALSE:
                self._assume((refusal,))
                return False
            if fails != FALSE:
                pending.append((place + 1, length, len(self.assumed), (refusal,), fails))
            self.possible = holds
            self._assume(undecided)
        return True


def each_list(solver: Solver, solutions: Solutions, result: Term, empty: bool) -> Iterator[bool]:
    """Unify `result` with the solutions of each world; with none only if it may be `empty`."""
    for taken in _Worlds(solver, solutions, result).lists():
        allowed = taken is not None and (empty or len(taken) > 0)
        yield allowed and unify(result, make_list(taken or ()), solver.trail)


def as_set(solver: Solver, solutions: Solutions) -> Solutions:
    """The distinct solutions in standard order."""
    merged: Solutions = []
    ordered = sorted(solutions, key=lambda solution: standard_order(solution[0]))
    for _, equal in groupby(ordered, key=lambda solution: standard_order(solution[0])):
        terms, conds = zip(*equal)
        literal = solver.formula.define(list(conds))
        merged.append((terms[0], () if literal == TRUE else (literal,)))
    return merged


@builtins.control("findall all all_or_none", 3)
def _gather(
    solver: Solver, then: Step, site: Site, template: Term, goal: Term, result: Term
) -> Step | None:
    collect = with_proofs if site.key[0] == "findall" else with_answers
    use = partial(each_list, solver, result=result, empty=site.key[0] != "all")
    return collect(solver, then, site, template, goal, use)


@builtins.control("possible", 1)
def _possible(solver: Solver, then: Step, site: Site, goal: Term) -> Step | None:
    def instances(found: Solutions) -> Iterator[bool]:
        return (unify(goal, instance, solver.trail) for instance, _ in found)

    return with_answers(solver, then, site, goal, goal, instances)


def by_group(
    solver: Solver,
    then: Step,
    site: Site,
    template: Term,
    goal: Term,
    collect: Callable[..., Step | None],
    use: Use,
) -> Step | None:
    """Run `use` on the solutions for each value of the goal's free variables, as bagof/3 does."""
    local, goal = split_quantifiers(template, goal)
    witness = make_list(variable for variable in variables(goal) if variable not in local)

    def groups(found: Solutions) -> Iterator[bool]:
        grouped: dict[Terms, tuple[Term, Solutions]] = {}
        for pair, cond in found:
            value, item = arguments(pair, "-", 2)
            first, members = grouped.setdefault(variant((value,), solver.trail)[0], (value, []))
            if not is_ground(value):
                own = dict(zip(variables(value), variables(first)))
                item = substitute(item, lambda v: own.get(v, v))  # noqa: B023 - called at once
            members.append((item, cond))
        for value, members in sorted(grouped.values(), key=lambda g: standard_order(g[0])):
            for succeeded in use(members):
                yield succeeded and unify(witness, value, solver.trail)

    return collect(solver, then, site, struct("-", (witness, template)), goal, groups)


@builtins.control("bagof", 3)
def _bagof(
    solver: Solver, then: Step, site: Site, template: Term, goal: Term, result: Term
) -> Step | None:
    use = partial(each_list, solver, result=result, empty=False)
    return by_group(solver, then, site, template, goal, with_proofs, use)


@builtins.control("setof", 3)
def _setof(
    solver: Solver, then: Step, site: Site, template: Term, goal: Term, result: Term
) -> Step | None:
    def use(members: Solutions) -> Iterator[bool]:
        return each_list(solver, as_set(solver, members), result, empty=False)

    return by_group(solver, then, site, template, goal, with_answers, use)
