"""Worlds that meet a condition: by rejection if it is common, and otherwise in stages.

The stages are multilevel splitting. At a `strictness` s from 0 to 1, a side of a variable whose
chance is p is left open with probability p**s. At 0 any world may meet the condition, and at 1 all
is decided. From one stage to the next some variables are decided, worlds that can no longer meet
the condition are replaced by copies of the others, and Metropolis steps move the copies apart. The
product of the shares that survive is an unbiased estimate of the condition's probability.

Variables get stricter either all together, which favours no proof over another, or in turn, as in
a particle filter. The second is for chains, along which one undecided variable leaves all open.

Where the condition is made of small `Constraints`, a beam can take the place of the stages.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nsprolog.approximate import beams, kernels
from nsprolog.approximate.bits import WORDS, WORLDS
from nsprolog.approximate.constraints import Constraints
from nsprolog.approximate.netlist import Netlist

_ACCEPTANCE = 0.3
_CALL_WORK = 10_000  # what Python spends around a kernel
_NEARLY = 4  # times its own chance
_LOOSEST = 1e-300  # in place of 0, at which a side that has no chance would be open
_LATE, _CLEAR_LEAD = 0.9, 1.0
_LAST_GAP = 1e-8  # a condition that is still not met this close to a strictness of 1 is given up
_EDGE = np.repeat(np.array([0, -1], np.int64), WORDS)
# A step of a beam takes time for each row and variable. These limit its rows times the steps' cost.
_HASTY_BEAM, _THOROUGH_BEAM, _WIDEST_BEAM, _NARROWEST_BEAM = 1_700_000, 10**8, 4096, 64
_BEAM_CELLS, _BEAM_AGREEMENT, _BEAM_SWEEPS, _HASTY_MOVES = 4_000_000, 0.3, 3, 40_000
_NO_COUNTS = np.zeros(0, np.int64)

# For each variable: the row of its rarer side, the chance that only this is open, and that it is.
_Odds: TypeAlias = tuple[Any, Any, Any]


class Pace(NamedTuple):
    """The share meant to survive a stage, and the sweeps after it.

    A sweep has at most so many blocks, and so many repeats for the variables that seldom change.
    """

    survival: float
    sweeps: int
    blocks: int
    repeats: int = 0


# Found best on reachability, reliability and diagnosis; results change little around them.
_THOROUGH, _HASTY = Pace(0.4, 2, 100, 12), Pace(0.1, 1, 1)
_HASTY_TALLIES = Pace(1, 3, 1)


class Stage(NamedTuple):
    """A point on the way from 0 to 1, and how many of the heavy variables one move draws there."""

    progress: float
    block: int


class Plan(NamedTuple):
    """Stages, with each variable's turn, and what the population that found them estimated.

    used: which variables had a side open far more often than by chance, in the later stages.
    constraints: if a beam gives the population. There is then one stage, the last.
    """

    ranks: Any
    stages: list[Stage]
    log_chance: float
    used: Any
    constraints: Constraints | None = None

    @property
    def depth(self) -> float:
        """About how often worlds are resampled, and so how many share one line of descent."""
        return len(self.constraints.domains) / 2 + 1 if self.constraints else len(self.stages)


class Tally(NamedTuple):
    """What one run found.

    log_factor: the logarithm of its estimate of the condition's probability, but for the share of
        independent worlds that were rejected.
    counts: how many worlds that met the condition had each watched literal; last, all of them.
        For a gradient, in place of those literals: each side of each variable, where it is read.
    """

    log_factor: float
    counts: Any


class Sampler:
    """One stream of random worlds. It calls `check` with its `work` so far, which may stop it."""

    def __init__(
        self, net: Netlist, seed: Sequence[int], check: Callable[[int], None] | None = None
    ) -> None:
        self._net, self._seed, self._check, self.work = net, seed, check, 0
        self._state = np.random.SeedSequence(seed).generate_state(5 * WORDS, np.uint64).view("i8")
        rows = len(net.required)
        self._space = _rows(rows), _rows(rows), np.zeros(rows, bool), net.order.copy(), self._state
        # A variable that the condition fixes outright needs no search.
        chances, given = net.chances.copy(), net.condition[net.condition < 4 * net.variables] >> 1
        with np.errstate(divide="ignore"):
            self._log_given = float(np.log(chances.flat[given]).sum())
            chances.flat[given], chances.flat[given ^ 1] = 1, 0
            if not chances.flat[given].all():
                self._log_given = -math.inf
            self._least = chances.min(1)
            self._logs = np.log(self._least), np.log1p(-self._least)
        self._rare = 2 * np.arange(net.variables) + chances.argmin(1)
        self._read = np.zeros(rows, bool)
        end = net.bodies[net.rules[net.components[net.conditioned]]]
        self._read[net.literals[:end] >> 1] = True

    def reject(self, tiles: int, counts_reads: bool = False) -> Tally:
        """Draw independent worlds, and count those that meet the condition."""
        counts = self._counts(counts_reads)
        if self._log_given > -math.inf:
            odds = self._rare, self._least, self._least
            self._spend(kernels.draw_and_tally(self._net, self._space, odds, tiles, counts))
        return Tally(self._log_given, counts)

    def plan(self, constraints: Constraints | None, tiles: int) -> Plan | None:
        """The way that suits the condition, or `None` if none leads to a world that meets it."""
        beam, floor = constraints and self.beam(constraints, tiles), -math.inf
        if beam and constraints:
            # A population that has lost its way estimates too little.
            again = self.beam(constraints, tiles)
            gap = abs(again.log_chance - beam.log_chance) if again else math.inf
            floor = beam.log_chance + (_CLEAR_LEAD if gap < _BEAM_AGREEMENT else 0)
        ranks = self._net.ranks
        together = self._climb(np.zeros_like(ranks), tiles, _THOROUGH, floor)[0]
        in_turn = self._climb(ranks, tiles, _THOROUGH, floor)[0] if ranks.any() else None
        if not (together and in_turn):
            return together or in_turn or beam
        # Or else it puts off all decisions.
        late = sum(stage.progress > _LATE for stage in together.stages[:-1])
        margin = -_CLEAR_LEAD if 3 * late > len(together.stages) else _CLEAR_LEAD
        return in_turn if in_turn.log_chance > together.log_chance + margin else together

    def beam(self, constraints: Constraints, tiles: int) -> Plan | None:
        """The plan of taking a beam, if that leads to a world."""
        log_chance, _ = self._eliminate(constraints, tiles, _THOROUGH_BEAM)
        known = np.ones(self._net.variables, bool)
        plan = Plan(np.zeros_like(self._net.ranks), [Stage(1, 1)], log_chance, known, constraints)
        return plan if log_chance > -math.inf else None

    def follow(self, ranks: Any, floor: float, is_hasty: bool) -> Plan | None:
        """The stages for given turns, unless the log-probability is below a `floor`."""
        return self._climb(ranks, 1, _HASTY if is_hasty else _THOROUGH, floor)[0]

    def scout(self, known: Any) -> tuple[Plan, Any] | None:
        """Decide the `known` variables first. Also gives the share of each watched literal."""
        plan, population = self._climb(1 - known, 1, _THOROUGH)
        if not plan:
            return None
        counts, odds = self._counts(), self._odds(plan.ranks, 1)
        self._sweep(population, 1, odds, plan.stages[-1].block, _THOROUGH, counts)
        return plan, counts[:-1] / counts[-1]

    def split(self, plan: Plan, tiles: int, lingers: bool) -> Tally:
        """Take a population through the stages, and count it: if it `lingers`, as it moves on."""
        if plan.constraints:
            log_chance, population = self._eliminate(plan.constraints, tiles, _THOROUGH_BEAM)
        else:
            log_chance, population = self._descend(plan, tiles)
        counts, odds = self._counts(), self._odds(plan.ranks, 1)
        sweeps = (_BEAM_SWEEPS if plan.constraints else len(plan.stages) // 2 + 1) if lingers else 1
        for _ in range(sweeps if log_chance > -math.inf else 0):
            self._sweep(population, tiles, odds, plan.stages[-1].block, _THOROUGH, counts)
        return Tally(log_chance, counts)

    def hurry(self, way: Any, tiles: int) -> Tally:
        """As `split` with few moves: good enough for a gradient.

        If nothing is watched, it counts the variables that are read.

        way: `Constraints`, or else the variables' turns, for which stages are found on the way.
        """
        counts, block, pace = self._counts(not len(self._net.watched)), 1, _HASTY_TALLIES
        if isinstance(way, Constraints):
            log_chance, population = self._eliminate(way, tiles, _HASTY_BEAM)
            pace = pace._replace(sweeps=min(_HASTY_MOVES // len(self._net.cones) + 1, 8))
        else:
            plan, population = self._climb(way, tiles, _HASTY)
            log_chance, block = (plan.log_chance, plan.stages[-1].block) if plan else (-math.inf, 0)
        if log_chance > -math.inf:
            self._sweep(population, tiles, self._odds(self._net.ranks, 1), block, pace, counts)
        return Tally(log_chance, counts)

    def _descend(self, plan: Plan, tiles: int) -> tuple[float, Any]:
        population, alive = self._undecided(tiles), _rows(tiles + 2)
        log_chance, odds = self._log_given, self._odds(plan.ranks, 0)
        for progress, block in plan.stages:
            looser, odds = odds, self._odds(plan.ranks, progress)
            log_chance += _log(self._tighten(population, tiles, alive, looser, odds))
            if log_chance == -math.inf:
                break
            self._refill(population, tiles, alive)
            self._sweep(population, tiles, odds, block, _THOROUGH)
        return log_chance, population

    def _eliminate(self, constraints: Constraints, tiles: int, effort: int) -> tuple[float, Any]:
        """A beam's log-probability and population. What it leaves undecided is drawn afresh."""
        net, count = self._net, len(constraints.domains)
        width = max(min(effort // count**2, _WIDEST_BEAM), _NARROWEST_BEAM)
        width = min(width * tiles, _BEAM_CELLS // count)
        random = np.random.default_rng([*self._seed, self.work])
        log_chance, outcomes = beams.eliminate(
            constraints, net.weights, width, tiles * WORLDS, random
        )
        self._spend(width * (count * (count + 50) // 2 + 2 * len(constraints.arcs)))
        population = self._undecided(tiles)
        if outcomes is not None:
            # A variable is decided where its choice's outcome lies on one of its two sides.
            owners = constraints.firsts.searchsorted(net.splits[::3], "right") - 1
            bounds = (net.splits.reshape(-1, 3) - constraints.firsts[owners, None]).clip(0, 255)
            below = outcomes[owners, None] < bounds.astype(np.uint8)[..., None]
            below = np.packbits(below, axis=-1).view(np.int64)
            sides = (below[:, 1:] & ~below[:, :2]).reshape(-1, 2, tiles, WORDS)
            worlds = population[WORDS:-WORDS].reshape(tiles, -1, 2, WORDS)
            worlds &= ~sides[:, ::-1].transpose(2, 0, 1, 3)
            odds = (self._odds(net.ranks, progress) for progress in (0, 1))
            self._tighten(population, tiles, _rows(tiles + 2), *odds)
        return log_chance, population

    def _climb(
        self, ranks: Any, tiles: int, pace: Pace, floor: float = -math.inf
    ) -> tuple[Plan | None, Any]:
        """Find stages at which a good share survives. Also returns the last population."""
        if self._log_given == -math.inf:
            return None, None
        heavy = self._net.variables - self._net.light
        population, alive = self._undecided(tiles), _rows(tiles + 2)
        stages: list[Stage] = []
        progress, step, block = 0.0, 0.1, float(heavy)
        log_chance, odds = self._log_given, self._odds(ranks, 0)
        last_used = np.full(self._net.variables, np.inf)  # the log-probability by then
        while progress < 1:
            trial, further = population.copy(), min(progress + step, 1)
            stricter = self._odds(ranks, further)
            survival = self._tighten(trial, tiles, alive, odds, stricter)
            step = (further - progress) * _rescaling(survival, pace.survival)
            if survival >= pace.survival / 3:
                population, progress, odds = trial, further, stricter
                log_chance += _log(survival)
                stages.append(Stage(progress, round(block)))
                self._refill(population, tiles, alive)
                acceptance = self._sweep(population, tiles, odds, round(block), pace)
                block = min(max(block * _rescaling(acceptance, _ACCEPTANCE), 1), heavy)
                if pace is _THOROUGH:
                    last_used[self._in_use(population, tiles, odds)] = log_chance
            is_stuck = step * (ranks.max(initial=0) + 1) < _LAST_GAP and progress < 1
            if is_stuck or log_chance < floor:
                return None, None
        used = last_used <= (log_chance + self._log_given) / 2
        return Plan(ranks, stages, log_chance, used), population

    def _in_use(self, population: Any, tiles: int, odds: _Odds) -> Any:
        rare, low, high = odds
        kernels.count_rows(population, tiles, counts := np.zeros(2 * len(rare), np.int64))
        chances = np.stack([high, 1 - low])
        excess = counts[np.stack([rare, rare ^ 1])] - tiles * WORLDS * chances
        return (excess > 2 + 4 * np.sqrt(tiles * WORLDS * chances * (1 - chances))).any(0)

    def _counts(self, counts_reads: bool = False) -> Any:
        net = self._net
        return np.zeros((2 * net.variables if counts_reads else len(net.watched)) + 1, np.int64)

    def _spend(self, work: int) -> None:
        self.work += work + _CALL_WORK
        if self._check:
            self._check(self.work)

    def _odds(self, ranks: Any, progress: float) -> _Odds:
        strictness = (progress * (ranks.max(initial=0) + 1) - ranks).clip(_LOOSEST, 1)
        rare, common = self._logs
        is_read = self._read[self._rare] | (self._least == 0)
        low, high = -np.expm1(strictness * common), np.where(is_read, np.exp(strictness * rare), 1)
        # A world in which only the rare side is open is safe from later stages. If that could
        # happen early, most of the probability would lie with descendants too few to be seen. So
        # the common side stays open until the rare one is nearly decided, or if unread, to the end.
        delay = (_NEARLY * np.exp((1 - strictness) * rare.clip(-1e3))).clip(max=1) ** 2
        low *= np.where(is_read, delay, 1) * (self._read[self._rare ^ 1] & (strictness > _LOOSEST))
        low[strictness == 1] = high[strictness == 1] = self._least[strictness == 1]
        return self._rare, low, high

    def _undecided(self, tiles: int) -> Any:
        rows = 2 * self._net.variables
        population = _rows(tiles * rows + 2)  # rotating a row reads a little on either side
        population[:] = -1
        worlds = population[WORDS:-WORDS].reshape(tiles, rows, WORDS)
        worlds[:, self._rare[self._least == 0]] = 0
        return population

    def _tighten(self, population: Any, tiles: int, alive: Any, old: _Odds, new: _Odds) -> float:
        (_, low, high), (_, new_low, new_high) = old, new
        width = np.where(high > low, high - low, 1)
        odds = (
            self._rare,
            ((new_low - low) / width).clip(0, 1),
            ((new_high - low) / width).clip(0, 1),
        )
        survivors, work = kernels.tighten(self._net, self._space, odds, population, tiles, alive)
        self._spend(work)
        return float(survivors / (tiles * WORLDS))

    def _refill(self, population: Any, tiles: int, alive: Any) -> None:
        kernels.refill(population, tiles, 2 * self._net.variables, alive, _EDGE, self._state)

    def _sweep(
        self,
        population: Any,
        tiles: int,
        odds: _Odds,
        block: int,
        pace: Pace,
        counts: Any = _NO_COUNTS,
    ) -> float:
        """Move the worlds, and return the share of the moves of blocks that were accepted."""
        net = self._net
        block = min(block, net.variables - net.light)  # the plan may be of a wider condition
        blocks = block and min(math.ceil((net.variables - net.light) / block), pace.blocks)
        moves = pace.sweeps, pace.repeats, block, blocks
        accepted, work = kernels.sweep(net, self._space, odds, population, tiles, moves, counts)
        self._spend(work)
        return float(accepted / max(pace.sweeps * blocks * tiles * WORLDS, 1))


Samplers: TypeAlias = Callable[[Netlist], Sampler]  # each with a stream of its own


def _rows(count: int) -> Any:
    """Rows of `Bits` that start on a cache line."""
    words = np.zeros(count * WORDS + 8, np.int64)
    return words[-words.ctypes.data // 8 % 8 :][: count * WORDS]


def _log(share: float) -> float:
    return math.log(share) if share else -math.inf


def _rescaling(share: float, wanted: float) -> float:
    """By what to multiply a size, if a share falls exponentially with it."""
    return min(max(math.log(wanted) / min(_log(share), -1e-9), 0.2), 2)
