"""Quick estimates of answers and their gradients, afresh for each example's weights.

The derivative of a log-probability by the logarithm of an outcome's weight is that outcome's
probability given the goal, less its probability beforehand. So samples give gradients too.
"""

import math
import zlib
from typing import Any

import numpy as np

from nsprolog.approximate.accuracy import Accuracy
from nsprolog.approximate.bits import WORLDS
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
        self._ranks: dict[tuple[int, ...], Any] = {}

    def common_logs(self, shares: Any) -> list[float | None]:
        """Each root's log-probability for the outcomes' `shares`, where one look is enough."""
        logs = [{FALSE: -math.inf, TRUE: 0.0}.get(answer) for answer in self._answers]
        open_roots = [at for at, log in enumerate(logs) if log is None]
        if len(open_roots) > 1:
            watched = tuple(self._answers[at] for at in open_roots)
            net = self._net(tuple(self._evidence), watched, relaxed=False)
            counts = self._sampler(net, shares).reject(_MOST_TRIES * self._tiles).counts
            for at, hits in zip(open_roots, counts):
                logs[at] = math.log(hits / counts[-1]) if hits >= _LEAST_HITS else None
        return logs

    def log_and_slopes(self, shares: Any, root: int) -> tuple[float, Any]:
        """A root's log-probability, and its derivative by the logarithm of each share.

        It is not a number if no world is found that fits the evidence.
        """
        answer = self._answers[root]
        if self._evidence:
            holds, given_holds = self._posterior(shares, (*self._evidence, answer))
            fails, given_fails = self._posterior(shares, (*self._evidence, -answer))
            if (total := np.logaddexp(holds, fails)) == -math.inf:
                return math.nan, shares
            weight = math.exp(fails - total) * (holds > -math.inf)
            return holds - total, weight * (given_holds - given_fails)
        # The rarer side differs most from the prior, so its samples say most about the slopes.
        counts = self._sampler(self._net((), (answer,), relaxed=False), shares).reject(1).counts
        if 2 * counts[0] <= counts[1]:
            holds, given = self._posterior(shares, (answer,))
            return holds, given - shares
        fails, given = self._posterior(shares, (-answer,))
        holds = math.log1p(-min(math.exp(fails), 0.75))
        return holds, math.exp(fails - holds) * (shares - given)

    def _posterior(self, shares: Any, condition: tuple[int, ...]) -> tuple[float, Any]:
        """The logarithm of a condition's probability, and that of each outcome given it."""
        outcomes = tuple(self._coins.outcomes)
        sampler = self._sampler(self._net(condition, outcomes, relaxed=False), shares)
        tiles, (log_chance, counts) = self._tiles, sampler.reject(self._tiles)
        if counts[-1] >= _LEAST_HITS * tiles:
            more = min(tiles * tiles * WORLDS // int(counts[-1]), _MOST_TRIES * tiles)
            counts = counts + sampler.reject(more).counts
            log_chance += math.log(counts[-1] / ((tiles + more) * WORLDS))
        else:
            net = self._net(condition, outcomes, relaxed=True)
            sampler, ranks = self._sampler(net, shares), self._ranks_of(condition, net)
            # A small problem can afford a large population, as Python takes most of its time.
            tiles = min(tiles * max(_SMALL_NETLIST // (len(net.literals) + 500), 1), _MOST_TILES)
            log_chance, counts = sampler.hurry(ranks, tiles)
            if not counts[-1]:
                log_chance, counts = sampler.hurry(ranks, _SECOND_TRY * tiles)
        return log_chance, counts[:-1] / counts[-1] if counts[-1] else shares

    def _net(self, condition: tuple[int, ...], watched: tuple[int, ...], relaxed: bool) -> Netlist:
        if (key := (condition, watched[:1], len(watched), relaxed)) not in self._nets:
            self._nets[key] = self._coins.netlist(condition, watched, relaxed)
        return self._nets[key]

    def _ranks_of(self, condition: tuple[int, ...], net: Netlist) -> Any:
        """The variables' turns, which are settled once, with even weights."""
        if condition not in self._ranks:
            plan = Sampler(net, [self._seed]).plan(1)
            self._ranks[condition] = plan.ranks if plan else net.ranks
        return self._ranks[condition]

    def _sampler(self, net: Netlist, shares: Any) -> Sampler:
        stream = zlib.crc32(shares.tobytes()), zlib.crc32(net.condition.tobytes())
        return Sampler(net.weighted(shares), [self._seed, *stream])
