"""Spending work where the intervals are still too wide.

Each part of a question has a study under its evidence. An answer that this hardly ever sees gets a
study of its own, with the answer added to the condition. Limits count work, not time, so that a
seed always gives the same result.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import partial
from typing import TypeAlias

import numba

from nsprolog.approximate.accuracy import PROMISED_ERROR, STAGE, Accuracy, Estimate, progress
from nsprolog.approximate.netlist import Coins
from nsprolog.approximate.studies import Bench, Splitting, Study, study_of
from nsprolog.compile.problem import Problem
from nsprolog.errors import EvidenceError, LimitError
from nsprolog.limits import Budget

_SECOND = 400_000_000  # about the work of one core in that time
_SHORT, _LONG, _LONGEST, _LONGEST_IF_ASKED = (s * _SECOND for s in (1.5, 10, 30, 600))
_LONGEST_RUN = 20 * _SECOND
_AIM, _RELATIVE_AIM, _FINEST_RELATIVE = 0.001, 0.05, 50
_UNRESOLVED = 0.25  # the relative error beyond which an answer gets a study of its own
_RARE, _FEW_RARE = 0.01, 4
_WORK_PER_REVIEW = 10_000  # of one answer's interval

_Step: TypeAlias = Callable[[], None]


class _Part:
    """The studies of answers and evidence that share choices."""

    def __init__(self, problem: Problem, coins: Coins, seed: list[int], bench: Bench) -> None:
        self.problem, self._coins, self._seed, self._bench = problem, coins, seed, bench
        main, self._planning = study_of(coins, problem.evidence, problem.answers, seed, bench)
        if main is None:
            raise EvidenceError(
                "no world was found that fits the evidence: "
                "it is impossible, or too tight a constraint for sampling"
            )
        self.main = main
        self._own: dict[int, tuple[bool, Study | None]] = {}  # by answer: its rare side, and study

    @property
    def studies(self) -> list[Study]:
        """All that have been started."""
        return [self.main, *(study for _, study in self._own.values() if study)]

    @property
    def work(self) -> int:
        """All that has been spent."""
        return self._planning + sum(study.work for study in self.studies)

    def estimates(self) -> list[Estimate]:
        """Those of the answers, from all that is known so far."""
        if not self.problem.answers:
            return []
        agrees = self.main.agrees
        found = [Estimate.of(*row)._replace(agrees=agrees) for row in zip(*self.main.marginals())]
        missed = Decimal(0)
        for at, (side, study) in self._own.items():
            if not (study and study.runs and self.main.agrees):
                continue
            seen = found[at] if side else found[at].complement()
            own = self._rare(study, seen)
            if (own.low if own.agrees else own.value) > 2 * seen.high:
                missed += own.high  # an explanation that the main study has lost
            elif not own.agrees:
                own = own._replace(high=max(own.value, seen.high))
            found[at] = own if side else own.complement()
        return [estimate.doubted(missed) for estimate in found] if missed else found

    def step(self, at: int, estimate: Estimate) -> _Step | None:
        """What would make a small answer, or an answer's small complement, more precise."""
        if at not in self._own:
            side = estimate.value < 0.5
            if (estimate if side else estimate.complement()).relative_error > _UNRESOLVED:
                # Independent worlds miss nothing, so an answer near 1 needs no second look.
                is_wanted = side or isinstance(self.main, Splitting)
                return partial(self._open, at, side) if is_wanted else None
            return self.main.advance
        if (study := self._own[at][1]) is None:
            return None
        is_own_turn = not self.problem.evidence or study.log_chance()[1] > self.main.log_chance()[1]
        return study.advance if is_own_turn else self.main.advance

    def has_own(self, at: int) -> bool:
        """Whether an answer has been given a study of its own."""
        return at in self._own

    def _open(self, at: int, side: bool) -> None:
        literal = self.problem.answers[at] * (1 if side else -1)
        condition, seed = [*self.problem.evidence, literal], [*self._seed, at + 1]
        study, work = study_of(self._coins, condition, [], seed, self._bench)
        self._own[at] = side, study
        self._planning += work
        while study and not study.is_ready:
            study.advance()

    def _rare(self, study: Study, seen: Estimate) -> Estimate:
        """A side's probability, from its odds against the other side in the main study."""
        (joint, spread), (given, given_spread) = study.log_chance(), self.main.log_chance()
        if not self.problem.evidence:
            given_spread = 0
        log_odds = Decimal(joint - given) - max(1 - seen.value, Decimal("0.5")).ln()
        # The other side's share is off by about as much as the two estimates differ.
        half = Decimal(math.hypot(spread, given_spread)) + 2 * abs(_logistic(log_odds) - seen.value)
        if not study.agrees:
            return Estimate(_logistic(log_odds), Decimal(0), Decimal(1), agrees=False)
        return Estimate(_logistic(log_odds), _logistic(log_odds - half), _logistic(log_odds + half))


def estimate(
    parts: Sequence[tuple[Problem, Coins]], accuracy: Accuracy, budget: Budget
) -> list[list[Estimate]]:
    """The probability of each part's answers, given its evidence.

    When a limit runs out, the result is the best so far, if every part has one.
    """
    detail, is_over = "", False

    def check(work: int) -> None:
        budget.check(STAGE, detail)
        if work > _LONGEST_RUN or is_over:
            raise LimitError("the program is too large, or its evidence too unlikely, for sampling")

    started: list[_Part] = []
    threads = vars(numba.config)["NUMBA_NUM_THREADS"]
    with budget.stage(STAGE) as sizes, ThreadPoolExecutor(threads) as pool:
        try:
            for number, part in enumerate(parts):
                started.append(_Part(*part, [accuracy.seed, number], Bench(pool.map, check)))
            while waiting := [p.main for p in started if p.problem.answers and not p.main.is_ready]:
                for study in waiting:
                    study.advance()
                detail = progress([each for part in started for each in part.estimates()])
            reviewing = 0
            while found := [part.estimates() for part in started]:
                detail = progress([each for row in found for each in row])
                reviewing += _WORK_PER_REVIEW * sum(map(len, found))
                for allowance, steps in _tiers(started, found, accuracy.error):
                    if steps and _work(started) + reviewing < allowance:
                        break
                else:
                    break
                for step in dict.fromkeys(steps):
                    step()
                    if _work(started) + reviewing >= allowance:
                        break
        except LimitError:
            has_runs = [part.main.runs or not part.problem.answers for part in started]
            if len(started) < len(parts) or not all(has_runs):
                raise
        finally:
            is_over = True  # which stops the other threads
        studies = [study for part in started for study in part.studies]
        sizes.update(worlds=sum(study.worlds for study in studies))
    return [part.estimates() for part in started]


def _tiers(
    parts: list[_Part], found: list[list[Estimate]], error: float | None
) -> Iterator[tuple[float, list[_Step]]]:
    """What is left to do, the most urgent first, with the total work up to which it is done."""
    rows = [(part, at, each) for part, own in zip(parts, found) for at, each in enumerate(own)]

    def narrowing(width: float) -> list[_Step]:
        wide = (row for row in rows if row[2].error > width)
        return [
            (p.has_own(at) and e.agrees and p.step(at, e)) or p.main.advance for p, at, e in wide
        ]

    def refining(some: list[tuple[_Part, int, Estimate]]) -> list[_Step]:
        return [step for part, at, each in some if (step := part.step(at, each))]

    yield _LONGEST_IF_ASKED if error else _LONGEST, narrowing(error or PROMISED_ERROR)
    # An answer at 0 or 1 is where an explanation that was lost would show.
    yield (
        _LONG,
        refining([(p, at, e) for p, at, e in rows if e.value in (0, 1) and not p.has_own(at)]),
    )
    yield _SHORT, narrowing(error or _AIM)
    relative = min(_RELATIVE_AIM, _FINEST_RELATIVE * (error or 1))
    rare = [row for row in rows if row[2].value < _RARE]
    rare.sort(key=lambda row: -row[2].relative_error)
    rough = [row for row in rare if row[2].relative_error > relative]
    yield _SHORT if len(rare) > _FEW_RARE else _LONG, refining(rough)


def _work(parts: list[_Part]) -> int:
    return sum(part.work for part in parts)


def _logistic(log_odds: Decimal) -> Decimal:
    odds = log_odds.exp()
    return odds / (1 + odds)
