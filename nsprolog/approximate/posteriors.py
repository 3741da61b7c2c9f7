"""Quick estimates of answers and their gradients, afresh for each example's weights.

The derivative of a log-probability by the logarithm of an outcome's weight is that outcome's
probability given the goal, less its probability beforehand. So samples give gradients too.
"""

import math
import zlib
from collections.abc import Callable
from itertools import chain
from threading import RLock
from typing import Any, TypeVar

import numpy as np

from nsprolog.approximate.accuracy import Accuracy
from nsprolog.approximate.bits import WORLDS
from nsprolog.approximate.constraints import Constraints
from nsprolog.approximate.netlist import Coins, Netlist
from nsprolog.approximate.populations import Sampler
from nsprolog.circuit import ONE, ZERO
from nsprolog.compile.problem import Problem
from nsprolog.ground.formula import FALSE, TRUE

_HITS, _LEAST_HITS, _MOST_TRIES = 1000, 40, 8
_MOST_TILES, _SECOND_TRY, _SMALL_NETLIST = 256, 8, 20_000

_Made = TypeVar("_Made")


class Posteriors:
    """A result depends only on the seed and the weights, so it is the same in any batch.

    Several roots share their netlists: each has a switch, and the condition is that one holds whose
    switch is on.
    """

    def __init__(self, problem: Problem, accuracy: Accuracy) -> None:
        self._answers, self._evidence = problem.answers, tuple(problem.evidence)
        self._open = tuple(x for x in dict.fromkeys(problem.answers) if abs(x) != TRUE)
        self._seed, hits = accuracy.seed, accuracy.error**-2 if accuracy.error else _HITS
        self._tiles = math.ceil(min(hits / WORLDS, _MOST_TILES))
        switches = dict(enumerate(self._open, max(chain(problem.rules, problem.leaves)) + 1))
        problem = problem._replace(
            leaves=problem.leaves | {node: (node, 0) for node in switches},
            labels=problem.labels | dict.fromkeys(switches, (ZERO, ONE)),
        )
        self._coins = Coins(problem, [1.0] * sum(map(len, problem.labels.values())))
        self._any = self._coins.define(list(switches.items()))
        self._made: dict[tuple[Any, ...], Any] = {}
        self._lock = RLock()  # examples are estimated on several threads

    def shared_logs(self, shares: Any) -> list[float | None]:
        """Each root's log-probability for the outcomes' `shares`, where they can share samples."""
        logs: dict[int, float] = {FALSE: -math.inf, TRUE: 0.0}
        condition, given = self._evidence, None
        while len(left := [answer for answer in self._open if answer not in logs]) > 1:
            weights, tiles = self._switched(shares, left), self._tiles
            tiles *= _MOST_TRIES if given is None and not condition else 1
            log_chance, counts, _ = self._sample(weights, condition, self._open, tiles)
            if (given := log_chance if given is None else given) == -math.inf:
                break
            # Those that were seen too seldom are sampled again, without the commoner ones.
            hits = {x: count for x, count in zip(self._open, counts.tolist()) if x not in logs}
            least = min(
                _LEAST_HITS, max(hits.values()) if condition != self._evidence else math.inf
            )
            for answer in (x for x in left if hits[x] >= least):
                share = math.log(hits[answer] / counts[-1]) if least else -math.inf
                logs[answer] = log_chance - given + share
            condition = (*self._evidence, self._any)
        return list(map(logs.get, self._answers))

    def log_and_slopes(self, shares: Any, root: int) -> tuple[float, Any]:
        """A root's log-probability, and its derivative by the logarithm of each share.

        It is not a number if no world is found that fits the evidence.
        """
        answer = self._answers[root]
        if self._evidence:
            holds, slopes = self._side(shares, answer, 1)
            fails, other_slopes = self._side(shares, answer, -1)
            if (total := np.logaddexp(holds, fails)) == -math.inf:
                return math.nan, shares
            weight = math.exp(fails - total) * (holds > -math.inf)
            return holds - total, weight * (slopes - other_slopes)
        # The rarer side differs most from the prior, so its samples say most about the slopes.
        net = self._net((), self._open, False).weighted(self._switched(shares, []))
        hits = self._sampler(net).reject(1).counts[self._open.index(answer)]
        if 2 * hits <= WORLDS:
            return self._side(shares, answer, 1, hits == 0)
        fails, slopes = self._side(shares, answer, -1, hits == WORLDS)
        holds = math.log1p(-min(math.exp(fails), 0.75))
        return holds, -math.exp(fails - holds) * slopes

    def _switched(self, shares: Any, answers: list[int]) -> Any:
        are_on = np.isin(self._open, answers)
        return np.append(shares, np.stack([are_on, ~are_on], 1))

    def _side(
        self, shares: Any, answer: int, sign: int, is_rare: bool = False
    ) -> tuple[float, Any]:
        """The log-probability of an answer or its negation with the evidence, and the slopes."""
        condition = (*self._evidence, sign * answer)
        if len(self._open) > 1 and not self._constraints(condition):
            condition = (*self._evidence, sign * self._any)
        weights = self._switched(shares, [answer])
        log_chance, counts, net = self._sample(weights, condition, (), self._tiles, is_rare)
        return log_chance, net.slopes(counts)[: len(shares)] if counts[-1] else 0 * shares

    def _sample(
        self,
        weights: Any,
        condition: tuple[int, ...],
        watched: tuple[int, ...],
        tiles: int,
        is_rare: bool = False,
    ) -> tuple[float, Any, Netlist]:
        """A condition's log-probability, and the counts of what is `watched`, or else is read."""
        if not is_rare:
            sampler = self._sampler(net := self._net(condition, watched, False).weighted(weights))
            log_chance, counts = sampler.reject(tiles, not watched)
            if counts[-1] >= _LEAST_HITS * tiles:
                more = min(tiles * tiles * WORLDS // int(counts[-1]), _MOST_TRIES * tiles)
                more *= bool(condition)
                counts = counts + sampler.reject(more, not watched).counts
                return log_chance + math.log(counts[-1] / ((tiles + more) * WORLDS)), counts, net
        net = self._net(condition, watched, True)
        if not (way := self._constraints(condition)):
            # A small problem can afford a large population, as Python takes most of its time.
            tiles = min(tiles * max(_SMALL_NETLIST // (len(net.literals) + 500), 1), _MOST_TILES)
        way = way or self._once(self._planned_ranks, condition, watched)
        log_chance, counts = (sampler := self._sampler(net := net.weighted(weights))).hurry(
            way, tiles
        )
        if not counts[-1]:
            log_chance, counts = sampler.hurry(way, _SECOND_TRY * tiles)
        return log_chance, counts, net

    def _net(self, condition: tuple[int, ...], watched: tuple[int, ...], relaxed: bool) -> Netlist:
        apart = relaxed and self._constraints(condition) is not None
        return self._once(self._coins.netlist, condition, watched, relaxed, apart)

    def _constraints(self, condition: tuple[int, ...]) -> Constraints | None:
        return self._once(self._coins.constraints, condition)

    def _planned_ranks(self, condition: tuple[int, ...], watched: tuple[int, ...]) -> Any:
        """The variables' turns, which are settled once, with even weights."""
        net = self._net(condition, watched, True)
        return (Sampler(net, [self._seed]).plan(None, 1) or net).ranks

    def _once(self, make: Callable[..., _Made], *arguments: Any) -> _Made:
        with self._lock:
            if (key := (make.__name__, *arguments)) not in self._made:
                self._made[key] = make(*arguments)
            return self._made[key]

    def _sampler(self, net: Netlist) -> Sampler:
        stream = (zlib.crc32(array.tobytes()) for array in (net.weights, net.condition))
        return Sampler(net, [self._seed, *stream])
