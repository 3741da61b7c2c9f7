"""Sampling under one condition for as long as is wanted, and the intervals that this gives."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nsprolog.approximate.accuracy import NORMAL_QUANTILE, wilson
from nsprolog.approximate.bits import WORDS, WORLDS
from nsprolog.approximate.netlist import Coins, Netlist
from nsprolog.approximate.populations import Plan, Sampler, Tally

_BATCH = 8
_PILOT_TILES, _LEAST_HITS = 8, 40  # with fewer hits than this, stages beat rejection
_LONGEST_CALL = 20_000_000  # in work
_PLAN_TILES = 1, 8
_GROUPS, _FEWEST_RUNS, _ENOUGH_RUNS = 32, 4, 16
_MOST_TILES, _POPULATION_BYTES = 64, 64 * 2**20
_WORK_PER_LITERAL = 3000  # of making a netlist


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

    def __init__(self, net: Netlist, seed: Sequence[int], bench: Bench) -> None:
        self.net, self._seed, self._bench = net, seed, bench
        self.runs = self.worlds = 0
        self.work = _WORK_PER_LITERAL * len(net.literals)

    def advance(self) -> None:
        """Add a batch of runs. If that is stopped, those before the stop still count."""
        tiles = self._tiles()

        def run(number: int) -> tuple[Tally, int]:
            sampler = Sampler(self.net, [*self._seed, 1, number], self._bench.check)
            return self._run(sampler, tiles), sampler.work

        for tally, work in self._bench.map(run, range(self.runs, self.runs + _BATCH)):
            self.add(tally, tiles, work)

    def add(self, tally: Tally, tiles: int, work: int) -> None:
        """Take in a run."""
        self._record(tally, tiles)
        self.runs += 1
        self.worlds += tiles * WORLDS
        self.work += work

    @abstractmethod
    def log_chance(self) -> tuple[float, float]:
        """The logarithm of the condition's probability, and the half-width of its interval."""

    @abstractmethod
    def marginals(self) -> tuple[Any, Any, Any]:
        """The probability of each watched literal given the condition, and its interval's ends."""

    @abstractmethod
    def _tiles(self) -> int: ...

    @abstractmethod
    def _run(self, sampler: Sampler, tiles: int) -> Tally: ...

    @abstractmethod
    def _record(self, tally: Tally, tiles: int) -> None: ...


class Rejection(Study):
    """Independent worlds, of which those count that meet the condition."""

    _counts: Any = 0
    _log_given = 0.0

    def log_chance(self) -> tuple[float, float]:
        share, low, _ = wilson(self._counts[-1] / self.worlds, self.worlds)
        return self._log_given + math.log(share), math.log(share / low)

    def marginals(self) -> tuple[Any, Any, Any]:
        hits = self._counts[-1]
        return wilson(self._counts[:-1] / hits, hits)

    def _tiles(self) -> int:
        done = self.worlds // WORLDS
        return max(min(done // (4 * _BATCH), _LONGEST_CALL * done // self.work), 1)

    def _run(self, sampler: Sampler, tiles: int) -> Tally:
        return sampler.reject(tiles)

    def _record(self, tally: Tally, tiles: int) -> None:
        self._counts = self._counts + tally.counts
        self._log_given = tally.log_factor


class Splitting(Study):
    """Independent populations, each weighted by its own estimate of the condition's probability.

    The weights let populations that found different explanations make up for each other. Runs are
    pooled in a fixed number of groups, and get larger as they go on.
    """

    def __init__(self, net: Netlist, seed: Sequence[int], bench: Bench, plan: Plan) -> None:
        super().__init__(net, seed, bench)
        self._plan = plan
        self._sizes, self._log_weights = np.zeros(_GROUPS), np.full(_GROUPS, -np.inf)
        self._shares = np.zeros((_GROUPS, len(net.watched)))
        self._counted = 0

    @property
    def is_ready(self) -> bool:  # type: ignore[override]
        return self.runs >= _ENOUGH_RUNS

    @property
    def agrees(self) -> bool:  # type: ignore[override]
        """That their weights vary by less than their mean. Beyond that, tails hide the error."""
        if self.runs < _FEWEST_RUNS or not self._counted:
            return False
        return bool(2 * _effective(self._weights()) > _effective(self._sizes))

    def log_chance(self) -> tuple[float, float]:
        total = np.logaddexp.reduce(self._log_weights) - math.log(self._sizes.sum() or 1)
        if not self.agrees:
            return float(total), math.inf
        count = _effective(self._sizes)
        variance = np.square(self._weights() - self._sizes / self._sizes.sum()).sum()
        return float(total), _student(count - 1) * math.sqrt(variance * count / (count - 1))

    def marginals(self) -> tuple[Any, Any, Any]:
        weights = self._weights()
        share = (weights @ self._shares).clip(0, 1)
        if not self.agrees:
            return share, np.zeros_like(share), np.ones_like(share)
        count = _effective(weights)
        variance = np.square(weights) @ np.square(self._shares - share) * count / (count - 1)
        independent = share * (1 - share) / variance.clip(min=1e-300)
        # A side that many populations never saw tells little of its variance. Then only the
        # lines of descent count, of which about one in each stage's number is left at the end.
        seen = np.minimum((self._shares > 0).sum(0), (1 - self._shares[self._sizes > 0] > 0).sum(0))
        lines = self.worlds / len(self._plan.stages)
        most = np.where(4 * seen < 3 * min(self.runs, _GROUPS), lines, self._counted)
        sizes = np.where(independent > 0, np.minimum(independent, most), most)
        return wilson(share, sizes, _student(count - 1))

    def _weights(self) -> Any:
        if not self._counted:
            return np.zeros(_GROUPS)
        return np.exp(self._log_weights - np.logaddexp.reduce(self._log_weights))

    def _tiles(self) -> int:
        fitting = _POPULATION_BYTES // (16 * WORDS * self.net.variables + 1)
        # Runs that disagree need larger populations more than they need further ones.
        doublings = self.runs // (_GROUPS if self.agrees else _ENOUGH_RUNS)
        return max(min(1 << min(doublings, 20), _MOST_TILES, fitting), 1)

    def _run(self, sampler: Sampler, tiles: int) -> Tally:
        return sampler.split(self._plan, tiles)

    def _record(self, tally: Tally, tiles: int) -> None:
        group, log_weight = self.runs % _GROUPS, tally.log_factor + math.log(tiles)
        self._sizes[group] += tiles
        if log_weight > -math.inf:
            self._log_weights[group] = total = np.logaddexp(self._log_weights[group], log_weight)
            change = tally.counts[:-1] / tally.counts[-1] - self._shares[group]
            self._shares[group] += math.exp(log_weight - total) * change
            self._counted += int(tally.counts[-1])


def study_of(
    coins: Coins, condition: list[int], watched: list[int], seed: Sequence[int], bench: Bench
) -> tuple[Study | None, int]:
    """The study that suits a condition, or `None` if no world is found to meet it, and the work."""
    rejection = Rejection(coins.netlist(condition, watched, relaxed=False), seed, bench)
    sampler = Sampler(rejection.net, [*seed, 0, 0], bench.check)
    rejection.add(tally := sampler.reject(_PILOT_TILES), _PILOT_TILES, sampler.work)
    if tally.counts[-1] >= _LEAST_HITS:
        return rejection, rejection.work
    net = coins.netlist(condition, watched, relaxed=True)
    sampler = Sampler(net, [*seed, 0, 1], bench.check)
    plan = next(filter(None, map(sampler.plan, _PLAN_TILES)), None)
    return Splitting(net, seed, bench, plan) if plan else None, sampler.work + rejection.work


def _effective(weights: Any) -> float:
    """The number of equal weights that would average as well as these."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def _student(degrees: float) -> float:
    """The 97.5% quantile of Student's t, by its series in one over the degrees of freedom.

    >>> round(_student(3), 1), round(_student(15), 2)
    (3.2, 2.13)
    """
    return NORMAL_QUANTILE + 2.372 / degrees + 2.823 / degrees**2 + 2.556 / degrees**3
