"""Expectation-maximisation, with Varadhan and Roland's extrapolation (SQUAREM) and new starts."""

import math
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from nsprolog.lfi.likelihood import Likelihood
from nsprolog.limits import Budget

_MOST_STARTS, _AGREEING_STARTS = 10, 3
_COST_OF_NEW_STARTS = 60_000  # about a fifth of a second
_FLOOR = 1e-12  # for extrapolated shares, since one of 0 could never grow again
_NOTHING = 1e-7
_GROWING = 1.01
_ROUNDING = 1e-13


class Group(NamedTuple):
    """Slots whose parameters sum to one, their starts, and which of those were not stated."""

    slots: range
    starts: list[float]
    is_free: list[bool]


class Point(NamedTuple):
    """Some parameters, their log-likelihood, and the parameters after one more step."""

    parameters: list[float]
    log_likelihood: float
    following: list[float]


class Climb(NamedTuple):
    """Where one start led."""

    point: Point
    iterations: int
    has_converged: bool


class Maximiser:
    """Maximises a likelihood over parameters of which slot 0 is 1, and the others in `groups`."""

    def __init__(self, likelihood: Likelihood, groups: Sequence[Group], budget: Budget) -> None:
        self._likelihood, self._groups, self._budget = likelihood, groups, budget
        self._steps = 0

    def best(self, seed: int, most: int, tolerance: float | None) -> Climb:
        """The best of several climbs, if they are cheap. Each has `most` iterations."""
        random = Random(seed)
        climbs = [self._climbed(self._start(random, keeps_stated=True), most, tolerance)]
        cost = self._likelihood.cost + len(climbs[0].point.parameters)
        best = climbs[0]
        while best.has_converged and len(climbs) < _MOST_STARTS:
            least = best.point.log_likelihood - 1e-6
            agreeing = sum(climb.point.log_likelihood > least for climb in climbs)
            if agreeing >= _AGREEING_STARTS or self._steps * cost > _COST_OF_NEW_STARTS:
                break
            climbs.append(self._climbed(self._start(random, keeps_stated=False), most, tolerance))
            if climbs[-1].point.log_likelihood > least + 2e-6:
                best = climbs[-1]
        return best

    def _start(self, random: Random, keeps_stated: bool) -> Point:
        """Equal starts can be a saddle. A group that the data say nothing about keeps its own."""
        drawn = [1.0]
        for _, starts, is_free in self._groups:
            moved = [free or not keeps_stated for free in is_free]
            shares = [random.uniform(0.1, 1) * is_moved for is_moved in moved]
            room = math.fsum(start for start, is_moved in zip(starts, moved) if is_moved)
            drawn += [room * x / sum(shares) if x else start for x, start in zip(shares, starts)]
        following = self._at(drawn).following
        for slots, starts, _ in self._groups:
            if all(math.isclose(drawn[at], following[at], rel_tol=1e-12) for at in slots):
                drawn[slots.start : slots.stop] = starts
        return self._at(drawn)

    def _climbed(self, point: Point, most: int, tolerance: float | None) -> Climb:
        start, reach = self._steps, 4.0
        while (left := most - (self._steps - start)) > 0:
            before, point = point, self._at(point.following)
            if left > 2:
                point, reach = self._extrapolated(before, point, reach)
            gain = point.log_likelihood - before.log_likelihood
            size = abs(point.log_likelihood)
            # A tiny weight that is still growing gains nothing yet.
            is_growing = any(new > old * _GROWING for old, new in zip(point[0], point[2]))
            is_slow = gain <= max(
                _default(size) if tolerance is None else tolerance, _ROUNDING * size
            )
            if is_slow and not (is_growing and tolerance is None):
                return Climb(self._with_zeros(point), self._steps - start, True)
        return Climb(point, self._steps - start, False)

    def _extrapolated(self, first: Point, second: Point, reach: float) -> tuple[Point, float]:
        """A jump along two steps, of a length up to `reach`, and the reach of the next."""
        rows = list(zip(first.parameters, second.parameters, second.following))
        change = [b - a for a, b, _ in rows]
        bend = [c - 2 * b + a for a, b, c in rows]
        length = max(1.0, min(reach, math.hypot(*change) / (math.hypot(*bend) or 1e-300)))
        jumped = []
        for (a, _, c), r, v in zip(rows, change, bend):
            own = min(length, -r / v) if r * v < 0 else length  # not past its own limit
            jumped.append(max(a + 2 * own * r + own**2 * v, c / 10, min(c, _FLOOR)))
        settled = self._at(self._at(self._normalised(jumped, second.following)).following)
        if settled.log_likelihood >= second.log_likelihood:
            return settled, reach * 4 if length == reach else reach
        return second, max(1.0, length / 4)

    def _with_zeros(self, point: Point) -> Point:
        """EM only approaches 0, so try it for the small weights that are shrinking."""
        for small in (1e-2, 1e-4, _NOTHING):
            pairs = zip(point.parameters, point.following)
            cut = [
                0.0 if new < small and (new < old or new < _NOTHING) else new for old, new in pairs
            ]
            if cut.count(0) > point.following.count(0):
                trial = self._at(self._normalised(cut, point.following))
                if trial.log_likelihood >= point.log_likelihood * (1 + _ROUNDING):
                    return trial
        return point

    def _at(self, parameters: list[float]) -> Point:
        self._budget.check("learning", f"in iteration {self._steps + 1:,}")
        self._steps += 1
        logs, uses = self._likelihood.expect(parameters)
        total = math.fsum(n * log for n, log in zip(self._likelihood.counts, logs) if n)
        return Point(parameters, total, self._normalised(uses, parameters))

    def _normalised(self, amounts: list[float], otherwise: list[float]) -> list[float]:
        shares = [1.0]
        for slots, _, _ in self._groups:
            own = amounts[slots.start : slots.stop]
            total = sum(own)
            shares += [x / total for x in own] if total else otherwise[slots.start : slots.stop]
        return shares


def _default(size: float) -> float:
    """The gain below which a climb stops, for a log-likelihood of this size."""
    return 1e-12 + 1e-10 * size * min(1, size / 1000)
