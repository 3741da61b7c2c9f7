"""Choosing between SDDs, variable elimination and branching for each independent part.

Each can be exponentially better than the others, so they take turns with growing allowances.
All but the last count work, not time, so the same formula always gives the same circuit.
"""

from collections.abc import Iterator
from math import inf
from time import process_time
from typing import TypeAlias

from nsprolog.circuit import ONE, Builder
from nsprolog.compile.branching.signs import is_routed, is_wide
from nsprolog.compile.folding import literal_node
from nsprolog.compile.problem import STAGE, Problem, Solution
from nsprolog.compile.sdd.task import Task
from nsprolog.limits import Budget

# An attempt is made on the spot and gives a solution or `None`, or else is a task for the SDDs.
_Attempts: TypeAlias = Iterator[Solution | Task | None]

_FEW_VARIABLES, _FEW_BITS = 12, 18  # up to either, an SDD is quick and gives the smallest circuit
# A row of a factor and an element of an SDD each take about a microsecond.
_NARROW_ROWS_PER_RULE = 8
_CHEAP_ROWS, _CHEAP_ROWS_PER_RULE = 150_000, 400
_MAX_ROWS = 5_000_000
_CHEAP_BITS, _CHEAP_ELEMENTS, _MAX_ELEMENTS = 200, 150_000, 10_000_000
_MOVES_PER_RULE, _ROWS_PER_MOVE = 5, 12
_FEW_RULES, _QUICK_MOVES, _QUICK_MOVES_PER_RULE = 20_000, 100, 2
_SHORT_CYCLE, _LONGEST_CYCLE, _MAX_MOVES = 11, 13, 1_500_000
_MAX_SECONDS = 18
_SPARE_SECONDS, _LEAST_PART = 4, 9  # earlier attempts that take longer shorten the last, so far
_RULES_PER_ALLOWANCE = 20_000  # so that size alone never makes a part too hard


def solve_parts(
    parts: list[Problem], gates: Builder, only_sdds: bool, budget: Budget, seed: int | None
) -> list[Solution | None]:
    """Solve each part, or give `None` if it takes more work than the budget allows.

    Tasks are gathered, so that many parts can share one child process.
    """
    solved: dict[int, Solution | None] = {}
    pending = {at: _attempts(x, gates, only_sdds, budget, seed) for at, x in enumerate(parts)}
    while pending:
        tasks: dict[int, Task] = {}
        for at, attempts in pending.items():
            attempt = next(filter(None, attempts), None)
            if isinstance(attempt, Task):
                tasks[at] = attempt
            else:
                solved[at] = attempt
            if at % 256 == 255:
                budget.check(STAGE)
        if tasks:
            from nsprolog.compile.sdd.isolation import compile_tasks

            results = compile_tasks(list(tasks.values()), gates, budget)
            solved.update((at, found) for at, found in zip(tasks, results) if found)
        pending = {at: pending[at] for at in tasks if at not in solved}
    return [solved[at] for at in range(len(parts))]


def _attempts(
    part: Problem, gates: Builder, only_sdds: bool, budget: Budget, seed: int | None
) -> _Attempts:
    yield _read_off(part, gates)
    may_choose = not only_sdds and seed is None
    if may_choose and part.cycles and not _is_small(part) and is_routed(part):
        from nsprolog.compile.walks import sum_walks

        yield sum_walks(part, gates, budget, _CHEAP_ROWS if budget.is_cheap else _MAX_ROWS)
    if may_choose and is_wide(part):
        yield _branch(part, gates, budget, _MOVES_PER_RULE * (part.rule_count + len(part.leaves)))
    spent, resumed = 0.0, process_time()
    if may_choose and not _is_small(part):
        for attempt in _elimination_attempts(part, gates, budget):
            spent += process_time() - resumed
            yield attempt
            resumed = process_time()
    if not budget.is_cheap and budget.limits.memory is not None:
        yield _task(part, seed, inf)  # whoever sets that limit has said how far to go
    elif not budget.is_cheap:
        # Some operations run long and make few elements, so this last attempt has a clock too.
        scale = 1 + part.rule_count / _RULES_PER_ALLOWANCE
        seconds = _MAX_SECONDS * scale
        seconds = max(seconds - max(spent - _SPARE_SECONDS, 0), seconds / _LEAST_PART)
        yield _task(part, seed, _MAX_ELEMENTS * scale)._replace(seconds=seconds)
    elif part.bit_count <= _CHEAP_BITS:
        yield _task(part, seed, _CHEAP_ELEMENTS)


def _is_small(part: Problem) -> bool:
    return len(part.labels) <= _FEW_VARIABLES or part.bit_count <= _FEW_BITS


def _read_off(part: Problem, gates: Builder) -> Solution | None:
    """The solution of a part that is one variable, if that needs no conjunction."""
    if part.rules or (part.evidence and len(part.evidence) + len(part.answers) > 1):
        return None
    observed = literal_node(part, gates, part.evidence[0]) if part.evidence else ONE
    return Solution([literal_node(part, gates, answer) for answer in part.answers], observed)


def _task(part: Problem, seed: int | None, limit: float) -> Task:
    from nsprolog.compile.sdd.ordering import variable_order

    return Task(part, variable_order(part, seed), limit)


def _branch(part: Problem, gates: Builder, budget: Budget, moves: float) -> Solution | None:
    from nsprolog.compile.branching.search import branch

    return branch(part, gates, budget, moves)


def _elimination_attempts(part: Problem, gates: Builder, budget: Budget) -> _Attempts:
    from nsprolog.compile.elimination.eliminate import eliminate
    from nsprolog.compile.elimination.plans import bucket_plan, forward_plan
    from nsprolog.compile.elimination.rules import Rules

    rules = Rules(part, gates)
    count = len(rules.items)
    forward = forward_plan(rules)

    def go_forward(rows: float) -> Solution | None:
        """The rows are granted as the rules go by, so that a bad plan fails early."""
        return eliminate(rules, forward, gates, budget, 1000 + rows / 8, rows / count)

    yield eliminate(rules, forward, gates, budget, 1000, _NARROW_ROWS_PER_RULE)
    if len(part.answers) == 1 and not part.cycles and part.rule_count <= _FEW_RULES:
        # Where each outcome leaves only one way on, as in a sort, few worlds need to be told apart.
        yield _branch(part, gates, budget, _QUICK_MOVES + _QUICK_MOVES_PER_RULE * part.rule_count)
    buckets, estimate = bucket_plan(rules)
    cheap = _CHEAP_ROWS + _CHEAP_ROWS_PER_RULE * count
    # Going forward guesses nothing outside cycles, so it may still beat the buckets by far.
    if not part.cycles and estimate > 1000 + 2 * _NARROW_ROWS_PER_RULE * count:
        yield go_forward(min(estimate, 4 * _CHEAP_ROWS + _CHEAP_ROWS_PER_RULE * count / 4))
    # In a cycle, branching finds each atom false, true, or true and done with.
    longest = min(max(map(len, part.cycles.values()), default=0), _LONGEST_CYCLE + 1)
    moves = min(2 * 3**longest, _MAX_MOVES) + _MOVES_PER_RULE * count
    moves = min(moves, estimate / _ROWS_PER_MOVE)
    if estimate > cheap and is_routed(part):
        rows = cheap if budget.is_cheap else min(estimate, _MAX_ROWS)
        yield _branch(part, gates, budget, rows / _ROWS_PER_MOVE)
    elif estimate > cheap and 0 < longest <= _SHORT_CYCLE and not budget.is_cheap:
        yield _branch(part, gates, budget, moves)
    if budget.is_cheap:
        if estimate <= cheap:
            yield eliminate(rules, buckets, gates, budget, cheap)
        return
    if estimate > cheap:
        rows = min(estimate, _MAX_ROWS + cheap)
        yield _task(part, None, rows / 3)
        if not part.cycles:
            yield go_forward(rows)
        elif _SHORT_CYCLE < longest <= _LONGEST_CYCLE:
            yield _branch(part, gates, budget, moves)
    if estimate < 20 * _MAX_ROWS:
        yield eliminate(rules, buckets, gates, budget, _MAX_ROWS + cheap)
