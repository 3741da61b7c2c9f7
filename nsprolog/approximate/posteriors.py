"""Quick estimates of answers and their gradients, afresh for each example's weights.

The derivative of a log-probability by the logarithm of an outcome's weight is that outcome's
probability given the goal, less its probability beforehand. So samples give gradients too.
"""

import math
import zlib
from threading import RLock
from typing import Any

import numpy as np

from nsprolog.approximate.accuracy import Accuracy
from nsprolog.approximate.bits import WORLDS
from nsprolog.approximate.constraints import Constraints
from nsprolog.approximate.netlist import Coins, Netlist
from nsprolog.approximate.populations import Sampler
from nsprolog.compile.problem import Problem
from nsprolog.ground.formula import FALSE, TRUE

_HITS, _LEAST_HITS, _MOST_TRIES = 1000, 40, 8
_MOST_TILES, _SECOND_TRY, _SMALL_NETLIST = 256, 8, 20_000


class Posteriors:
    """A result depends only on the seed and the weights, so it is the same in any batch."""

    def __init__(self, problem: Problem, accuracy: Accuracy) -> None:
        self._answers, self._evidence, self._seed = problem.answers, problem.evidence, accuracy.seed
        hits = accuracy.error**-2 if accuracy.error else _HITS
        self._tiles = math.ceil(min(hits / WORLDS, _MOST_TILES))
        self._coins = Coins(problem, [1.0] * sum(map(len, problem.labels.values())))
        self._nets: dict[tuple[Any, ...], Netlist] = {}
        self._ways: dict[tuple[int, ...], Any] = {}
        self._lock = RLock()  # examples are estimated on several threads

    def common_logs(self, shares: Any) -> list[float | None]:
        """Each root's log-probability for the outcomes' `shares`, where one look is enough."""
        logs = [{FALSE: -math.inf, TRUE: 0.0}.get(answer) for answer in self._answers]
        open_roots = [at for at, log in enumerate(logs) if log is None]
        if len(open_roots) > 1:
            watched = tuple(self._answers[at] for at in open_roots)
            net = self._net(tuple(self._evidence), watched, relaxed=False)
            counts = self._sampler(net.weighted(shares)).reject(_MOST_TRIES * self._tiles).counts
            for at, hits in zip(open_roots, counts):
                logs[at] = math.log(hits / counts[-1]) if hits >= _LEAST_HITS else None
        return logs

    def log_and_slopes(self, shares: Any, root: int) -> tuple[float, Any]:
        """A root's log-probability, and its derivative by the logarithm of each share.

        It is not a number if no world is found that fits the evidence.
        """
        answer = self._answers[root]
        if self._evidence:
            holds, slopes = self._estimate(shares, (*self._evidence, answer))
            fails, other_slopes = self._estimate(shares, (*self._evidence, -answer))
            if (total := np.logaddexp(holds, fails)) == -math.inf:
                return math.nan, shares
            weight = math.exp(fails - total) * (holds > -math.inf)
            return holds - total, weight * (slopes - other_slopes)
        # The rarer side differs most from the prior, so its samples say most about the slopes.
        hits = self._sampler(self._net((), (answer,), False).weighted(shares)).reject(1).counts[0]
        if 2 * hits <= WORLDS:
            return self._estimate(shares, (answer,), hits > 0)
        fails, slopes = self._estimate(shares, (-answer,), hits < WORLDS)
        holds = math.log1p(-min(math.exp(fails), 0.75))
        return holds, -math.exp(fails - holds) * slopes

    def _estimate(
        self, shares: Any, condition: tuple[int, ...], may_be_common: bool = True
    ) -> tuple[float, Any]:
        """The logarithm of a condition's probability, and its slopes."""
        tiles = self._tiles
        if may_be_common:
            net = self._net(condition, (), False).weighted(shares)
            log_chance, counts = (sampler := self._sampler(net)).reject(tiles, True)
            if counts[-1] >= _LEAST_HITS * tiles:
                more = min(tiles * tiles * WORLDS // int(counts[-1]), _MOST_TRIES * tiles)
                counts = counts + sampler.reject(more, True).counts
                log_chance += math.log(counts[-1] / ((tiles + more) * WORLDS))
                return log_chance, net.slopes(counts)
        way, net = self._way(condition), self._net(condition, (), True).weighted(shares)
        if not isinstance(way, Constraints):
            # A small problem can afford a large population, as Python takes most of its time.
            tiles = min(tiles * max(_SMALL_NETLIST // (len(net.literals) + 500), 1), _MOST_TILES)
        log_chance, counts = (sampler := self._sampler(net)).hurry(way, tiles)
        if not counts[-1]:
            log_chance, counts = sampler.hurry(way, _SECOND_TRY * tiles)
        return log_chance, net.slopes(counts) if counts[-1] else 0 * shares

    def _net(self, condition: tuple[int, ...], watched: tuple[int, ...], relaxed: bool) -> Netlist:
        with self._lock:
            if (key := (condition, watched[:1], len(watched), relaxed)) not in self._nets:
                apart = relaxed and isinstance(self._ways.get(condition), Constraints)
                self._nets[key] = self._coins.netlist(condition, watched, relaxed, apart)
            return self._nets[key]

    def _way(self, condition: tuple[int, ...]) -> Any:
        """Constraints, or else the variables' turns, which are settled once, with even weights."""
        with self._lock:
            if condition not in self._ways:
                way: Any = self._coins.constraints(condition)
                if not way:
                    net = self._net(condition, (), True)
                    way = (Sampler(net, [self._seed]).plan(None, 1) or net).ranks
                self._ways[condition] = way
            return self._ways[condition]

    def _sampler(self, net: Netlist) -> Sampler:
        stream = (zlib.crc32(array.tobytes()) for array in (net.weights, net.condition))
        return Sampler(net, [self._seed, *stream])
