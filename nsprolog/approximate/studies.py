"""Sampling under one condition for as long as is wanted, and the intervals that this gives."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from nsprolog.approximate.accuracy import NORMAL_QUANTILE, wilson
from nsprolog.approximate.bits import WORDS, WORLDS
from nsprolog.approximate.explanations import Stratum
from nsprolog.approximate.netlist import WORK_PER_LITERAL, Coins, Netlist
from nsprolog.approximate.populations import Sampler, Tally

_BATCH = 8
_PILOT_TILES, _LEAST_HITS = 8, 40  # with fewer hits than this, stages beat rejection
_LONGEST_CALL = 20_000_000  # in work
_PLAN_TILES = 1, 8
_GROUPS, _FEWEST_RUNS, _ENOUGH_RUNS = 32, 4, 16
_MOST_TILES, _POPULATION_BYTES = 64, 64 * 2**20
_MOST_STRATA = 8


class Bench(NamedTuple):
    """What all studies share: a `map` that may use threads, and the `check` of a `Sampler`."""

    map: Callable[..., Iterator[Any]]
    check: Callable[[int], None]


class Study(ABC):
    """Independent runs under one condition. Run `i` is the same whichever thread takes it.

    agrees: whether the runs agree well enough for their spread to measure the error.
    is_ready: whether there are enough of them to stop.
    """

    agrees = is_ready = True

    def __init__(self, seed: Sequence[int], bench: Bench) -> None:
        self._seed, self._bench = seed, bench
        self.runs = self.worlds = self.work = 0

    def advance(self) -> None:
        """Add a batch of runs. If that is stopped, those before the stop still count."""
        run = partial(self._run, tiles := self._tiles())
        for tallies, work in self._bench.map(run, range(self.runs, self.runs + _BATCH)):
            self.add(tallies, tiles, work)

    def add(self, tallies: list[Tally], tiles: int, work: int) -> None:
        """Take in a run, which has a tally for each stratum."""
        self._record(tallies, tiles)
        self.runs += 1
        self.worlds += len(tallies) * tiles * WORLDS
        self.work += work

    def _sampler(self, net: Netlist, *stream: int) -> Sampler:
        return Sampler(net, [*self._seed, *stream], self._bench.check)

    @abstractmethod
    def log_chance(self) -> tuple[float, float]:
        """The logarithm of the condition's probability, and the half-width of its interval."""

    @abstractmethod
    def marginals(self) -> tuple[Any, Any, Any]:
        """The probability of each watched literal given the condition, and its interval's ends."""

    @abstractmethod
    def _tiles(self) -> int: ...

    @abstractmethod
    def _run(self, tiles: int, number: int) -> tuple[list[Tally], int]: ...

    @abstractmethod
    def _record(self, tallies: list[Tally], tiles: int) -> None: ...


class Rejection(Study):
    """Independent worlds, of which those count that meet the condition."""

    def __init__(self, net: Netlist, seed: Sequence[int], bench: Bench) -> None:
        super().__init__(seed, bench)
        self._net, self.work = net, WORK_PER_LITERAL * len(net.literals)
        self._counts: Any = 0
        tallies, work = self._run(_PILOT_TILES, 0)
        self.add(tallies, _PILOT_TILES, work)

    @property
    def hits(self) -> int:
        """The number of worlds that have met the condition."""
        return int(self._counts[-1])

    def log_chance(self) -> tuple[float, float]:
        share, low, _ = wilson(self._counts[-1] / self.worlds, self.worlds)
        return self._log_given + math.log(share), math.log(share / low)

    def marginals(self) -> tuple[Any, Any, Any]:
        hits = self._counts[-1]
        return wilson(self._counts[:-1] / hits, hits)

    def _tiles(self) -> int:
        done = self.worlds // WORLDS
        return max(min(done // (4 * _BATCH), _LONGEST_CALL * done // self.work), 1)

    def _run(self, tiles: int, number: int) -> tuple[list[Tally], int]:
        sampler = self._sampler(self._net, 0, number)
        return [sampler.reject(tiles)], sampler.work

    def _record(self, tallies: list[Tally], tiles: int) -> None:
        ((self._log_given, counts),) = tallies
        self._counts = self._counts + counts


class Splitting(Study):
    """Independent populations, each weighted by its own estimate of the condition's probability.

    The weights let populations that found different explanations make up for each other. Runs are
    pooled in a fixed number of groups, and get larger as they go on. An explanation that they lose
    becomes a stratum, which has a population of its own in each run; and the runs start afresh.
    """

    def __init__(self, stratum: Stratum, watched: int, seed: Sequence[int], bench: Bench) -> None:
        super().__init__(seed, bench)
        self._watched, self._streams, self._has_lost = watched, count(), False
        self._start([stratum])

    @property
    def is_ready(self) -> bool:  # type: ignore[override]
        return self._kept >= _ENOUGH_RUNS

    @property
    def agrees(self) -> bool:  # type: ignore[override]
        """That their weights vary by less than their mean. Beyond that, tails hide the error."""
        if self._has_lost or self._kept < _FEWEST_RUNS or not self._counted:
            return False
        if not self.is_ready and any(stratum.has_unseen for stratum in self._strata):
            return False  # it is too early to tell whether they have lost something
        return bool(2 * _effective(self._weights()) > _effective(self._sizes))

    def advance(self) -> None:
        """Add a batch of runs, and as many more as it takes if that shows a lost explanation."""
        super().advance()
        if self._counted and self._divide():
            while not self.is_ready:
                self.advance()

    def log_chance(self) -> tuple[float, float]:
        total = np.logaddexp.reduce(self._log_weights) - math.log(self._sizes.sum() or 1)
        if not self.agrees:
            return float(total), math.inf
        count = _effective(self._sizes)
        variance = np.square(self._weights() - self._sizes / self._sizes.sum()).sum()
        # The weights have a heavy tail, and a run stops just when their spread looks small.
        degrees = max((count - 1) / 4, 2)
        return float(total), _student(degrees) * math.sqrt(variance * count / (count - 1))

    def marginals(self) -> tuple[Any, Any, Any]:
        weights = self._weights()
        share = (weights @ self._shares).clip(0, 1)
        if not self.agrees:
            return share, np.zeros_like(share), np.ones_like(share)
        count = _effective(weights)
        variance = np.square(weights) @ np.square(self._shares - share) * count / (count - 1)
        independent = share * (1 - share) / variance.clip(min=1e-300)
        # A side that many populations never saw tells little of its variance. Then only the
        # lines of descent count.
        seen = np.minimum((self._shares > 0).sum(0), (1 - self._shares[self._sizes > 0] > 0).sum(0))
        lines = min(_lines(stratum, self._sizes.sum()) for stratum in self._strata)
        most = np.where(4 * seen < 3 * min(self._kept, _GROUPS), lines, self._counted)
        sizes = np.where(independent > 0, np.minimum(independent, most), most)
        return wilson(share, sizes, _student(count - 1))

    def _start(self, strata: list[Stratum]) -> None:
        self._strata, self._kept, self._counted = strata, 0, 0
        self._sizes, self._log_weights = np.zeros(_GROUPS), np.full(_GROUPS, -np.inf)
        self._shares = np.zeros((_GROUPS, self._watched))

    def _divide(self) -> bool:
        """Search new strata, and divide those that have lost an explanation. Says if any has."""
        log_chance, strata = self.log_chance()[0], []
        for stratum in self._strata:
            if stratum.suspects is None:
                stratum.search(log_chance, lambda net: self._sampler(net, 2, next(self._streams)))
            lost = stratum.lost(log_chance)
            strata += stratum.divided(lost) if lost else [stratum]
            self.work, stratum.work = self.work + stratum.work, 0
        self._has_lost = len(strata) > _MOST_STRATA
        if self._has_lost or len(strata) == len(self._strata):
            return False
        self._start(strata)
        return True

    def _weights(self) -> Any:
        if not self._counted:
            return np.zeros(_GROUPS)
        return np.exp(self._log_weights - np.logaddexp.reduce(self._log_weights))

    def _tiles(self) -> int:
        fitting = _POPULATION_BYTES // (16 * WORDS * self._strata[0].net.variables + 1)
        # Runs that disagree need larger populations more than they need further ones.
        doublings = self._kept // (_GROUPS if self.agrees else _ENOUGH_RUNS)
        return max(min(1 << min(doublings, 20), _MOST_TILES, fitting), 1)

    def _run(self, tiles: int, number: int) -> tuple[list[Tally], int]:
        samplers = [self._sampler(s.net, 1, number, at) for at, s in enumerate(self._strata)]
        pairs = zip(samplers, self._strata)
        tallies = [sampler.split(each.plan, tiles, self._watched > 0) for sampler, each in pairs]
        return tallies, sum(sampler.work for sampler in samplers)

    def _record(self, tallies: list[Tally], tiles: int) -> None:
        group, self._kept = self._kept % _GROUPS, self._kept + 1
        self._sizes[group] += tiles
        for stratum, (log_factor, counts) in zip(self._strata, tallies):
            if (log_weight := log_factor + math.log(tiles)) > -math.inf:
                stratum.note(counts[self._watched : -1], _lines(stratum, tiles))
                self._log_weights[group] = total = np.logaddexp(
                    self._log_weights[group], log_weight
                )
                change = counts[: self._watched] / counts[-1] - self._shares[group]
                self._shares[group] += math.exp(log_weight - total) * change
        self._counted += int(max(tallies, key=lambda tally: tally.log_factor).counts[-1])


def study_of(
    coins: Coins, condition: list[int], watched: list[int], seed: Sequence[int], bench: Bench
) -> tuple[Study | None, int]:
    """The study that suits a condition, or `None` if no world is found to meet it, and the work."""
    rejection = Rejection(coins.netlist(condition, watched, relaxed=False), seed, bench)
    if rejection.hits >= _LEAST_HITS:
        return rejection, rejection.work
    sampler = Sampler(
        coins.netlist(condition, watched, relaxed=True, apart=True), [*seed, 3], bench.check
    )
    plans = map(partial(sampler.plan, coins.constraints(condition)), _PLAN_TILES)
    plan = next(filter(None, plans), None)
    study = plan and Splitting(Stratum(coins, condition, watched, plan), len(watched), seed, bench)
    return study or None, sampler.work + rejection.work


def _lines(stratum: Stratum, tiles: float) -> float:
    """The lines of descent at the end: the worlds that are as good as independent."""
    return tiles * WORLDS / stratum.plan.depth


def _effective(weights: Any) -> float:
    """The number of equal weights that would average as well as these."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def _student(degrees: float) -> float:
    """The 97.5% quantile of Student's t, by its series in one over the degrees of freedom.

    >>> round(_student(3), 1), round(_student(15), 2)
    (3.2, 2.13)
    """
    return NORMAL_QUANTILE + 2.372 / degrees + 2.823 / degrees**2 + 2.556 / degrees**3
