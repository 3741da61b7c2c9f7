"""Choosing between SDDs and tables for each independent part.

Every limit here counts work, not time, so the same formula always gives the same circuit.
"""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import TypeAlias

from nsprolog.circuit import ONE
from nsprolog.compile.folding import literal_node
from nsprolog.compile.gates import Gates
from nsprolog.compile.problem import STAGE, Problem, Solution
from nsprolog.compile.sdd.task import Task
from nsprolog.limits import Budget

_Attempt: TypeAlias = Callable[[], Solution | None]

_FEW_VARIABLES = 12  # up to here an SDD is quick in any order, and gives the smallest circuit
_TRIAL_ROWS, _TRIAL_ROWS_PER_RULE = 1000, 8
_CHEAP_ROWS, _CHEAP_ROWS_PER_RULE = 1_000_000, 100
_SECOND_TRIAL_ROWS = 50_000
_MAX_ROWS = 5_000_000
_TRIAL_ELEMENTS = 2_000_000


def solve_parts(
    parts: list[Problem], gates: Gates, exact_scope: bool, budget: Budget, seed: int | None
) -> list[Solution]:
    """Solve each part: by the cheap methods first, and by an SDD of any size last."""
    solved: dict[int, Solution] = {}
    costly: dict[int, _Attempt] = {}
    for at, part in enumerate(parts):
        found = _read_off(part, gates)
        if not (found or exact_scope) and seed is None and len(part.labels) > _FEW_VARIABLES:
            found, attempt = _by_tables(part, gates, budget)
            if attempt:
                costly[at] = attempt
        if found:
            solved[at] = found
        if at % 1024 == 1023:
            budget.check(STAGE)

    def by_diagrams() -> None:
        unsolved = [at for at in range(len(parts)) if at not in solved]
        if unsolved:
            from nsprolog.compile.sdd.isolation import compile_tasks
            from nsprolog.compile.sdd.ordering import variable_order

            tasks = [
                Task(parts[at], variable_order(parts[at], seed), _limit(parts[at], at in costly))
                for at in unsolved
            ]
            results = zip(unsolved, compile_tasks(tasks, gates, budget))
            solved.update((at, found) for at, found in results if found)

    by_diagrams()
    while costly:
        at, attempt = costly.popitem()
        if at not in solved and (found := attempt()):
            solved[at] = found
    by_diagrams()
    return [solved[at] for at in range(len(parts))]


def _limit(part: Problem, has_alternative: bool) -> float:
    return _TRIAL_ELEMENTS + 20 * part.rule_count if has_alternative else inf


def _read_off(part: Problem, gates: Gates) -> Solution | None:
    """The solution of a part that is one variable, if that needs no conjunction."""
    if part.rules or (part.evidence and len(part.evidence) + len(part.answers) > 1):
        return None
    observed = literal_node(part, gates, part.evidence[0]) if part.evidence else ONE
    return Solution([literal_node(part, gates, answer) for answer in part.answers], observed)


def _by_tables(
    part: Problem, gates: Gates, budget: Budget
) -> tuple[Solution | None, _Attempt | None]:
    """The solution if tables give it cheaply, and a costlier attempt for when SDDs fail too."""
    from nsprolog.compile.tables.elimination import eliminate
    from nsprolog.compile.tables.plans import bucket_plan, forward_plan
    from nsprolog.compile.tables.rules import Rules

    rules = Rules(part, gates)
    attempt = partial(eliminate, rules, gates=gates, budget=budget)
    if found := attempt(forward_plan(rules), allowance=_TRIAL_ROWS, per_rule=_TRIAL_ROWS_PER_RULE):
        return found, None
    count = len(rules.items)
    buckets, estimate = bucket_plan(rules)
    cheap = estimate <= _CHEAP_ROWS + _CHEAP_ROWS_PER_RULE * count
    # Going forward guesses nothing, so it may still beat the buckets by far.
    second_trial = estimate if cheap else _SECOND_TRIAL_ROWS
    worth_trying = second_trial > _TRIAL_ROWS + 2 * _TRIAL_ROWS_PER_RULE * count and not part.cycles
    if worth_trying and (found := attempt(forward_plan(rules), allowance=second_trial)):
        return found, None
    plan = buckets if estimate < 20 * _MAX_ROWS else forward_plan(rules)
    last = partial(attempt, plan, allowance=_MAX_ROWS + _CHEAP_ROWS_PER_RULE * count)
    return (last(), None) if cheap else (None, last)
