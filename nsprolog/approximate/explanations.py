"""Looking for an explanation of a condition that its populations have lost.

At a middle stage, millions of long proofs can crowd out a short one that is worth more in the end.
All populations then agree, and all are wrong. So the ways of meeting the condition that no
population has shown are suspects, and each gets a population that is made to take it. The likeliest
suspects are those of scouts: populations in which whatever is known to be used is decided first.
"""

import math
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np

from nsprolog.approximate.constraints import Constraints
from nsprolog.approximate.netlist import WORK_PER_LITERAL, Coins, Netlist
from nsprolog.approximate.populations import Plan, Sampler, Samplers

_SCOUTS, _FEWEST_TRIES, _WORK_OF_TRIES = 3, 8, 60_000_000
_NEGLIGIBLE = math.log(1e-4)


class Suspect(NamedTuple):
    """A literal that populations have not shown, and the stages that lead to it."""

    literal: int
    plan: Plan


class Stratum:
    """The worlds that meet a condition, with the stages that lead to them.

    After the `watched` literals, its netlist counts `probes`: at first every way of meeting the
    condition, and after the `search` the suspects.
    """

    def __init__(self, coins: Coins, condition: list[int], watched: list[int], plan: Plan) -> None:
        self._coins, self._condition, self._watched, self.plan = coins, condition, watched, plan
        self._alternatives = coins.alternatives(condition)
        self.suspects: list[Suspect] | None = None
        self.work = 0
        self._probe(list(dict.fromkeys(chain.from_iterable(self._alternatives))))

    @property
    def has_unseen(self) -> bool:
        """Whether some probe has been shown by no run."""
        return not self._sightings.all()

    def note(self, counts: Any, lines: float) -> None:
        """Take in a run's counts of the probes, and its number of independent lines of descent."""
        self._sightings += counts > 0
        self._lines.append(lines)

    def search(self, log_chance: float, samplers: Samplers) -> None:
        """Find the suspects whose probability is not negligible beside the given one."""
        candidates, floor = self._candidates(samplers), log_chance + _NEGLIGIBLE
        # A hasty look comes first. It estimates too little, and by as much for the whole stratum.
        hasty_floor = -math.inf
        if candidates and not self.plan.constraints:
            if hasty := (whole := samplers(self.net)).follow(self.plan.ranks, -math.inf, True):
                hasty_floor = floor + min(hasty.log_chance - self.plan.log_chance, 0)
            self.work += whole.work
        suspects, started = [], self.work
        literals = (self._coins.define(list(zip(group))) for group in candidates)
        for tries, literal in enumerate(x for x in literals if self._coins.log_bound(x) > floor):
            if tries >= _FEWEST_TRIES and self.work - started > _WORK_OF_TRIES:
                break
            sampler = samplers(self._netlist([*self._condition, literal], self._watched))
            plan = None
            if constraints := self._constraints(literal):
                plan = sampler.beam(constraints, 1)
            elif hasty_floor == -math.inf or sampler.follow(self.plan.ranks, hasty_floor, True):
                plan = sampler.follow(self.plan.ranks, floor, False)
            suspects += [Suspect(literal, plan)] if plan and plan.log_chance > floor else []
            self.work += sampler.work
        self.suspects = suspects
        self._probe([suspect.literal for suspect in suspects])

    def lost(self, log_chance: float) -> Suspect | None:
        """The likeliest suspect that runs since the search have shown far less than they should."""
        lost = []
        for suspect, sightings in zip(self.suspects or (), self._sightings):
            share = math.exp(min(suspect.plan.log_chance - log_chance, 0))
            if 3 * sightings + 3 < -np.expm1(-share * np.array(self._lines)).sum():
                lost.append(suspect)
        return max(lost, key=lambda suspect: suspect.plan.log_chance, default=None)

    def divided(self, suspect: Suspect) -> list["Stratum"]:
        """The worlds without a suspect, and those with it."""
        rest = self.plan._replace(constraints=self._constraints(-suspect.literal))
        sides = (-suspect.literal, rest), suspect
        return [Stratum(self._coins, [*self._condition, x], self._watched, p) for x, p in sides]

    def _constraints(self, literal: int) -> Constraints | None:
        return self.plan.constraints and self._coins.constraints([*self._condition, literal])

    def _probe(self, probes: list[int]) -> None:
        self._probes, self._sightings = probes, np.zeros(len(probes), int)
        self._lines: list[float] = []
        self.net = self._netlist(self._condition, [*self._watched, *probes])

    def _netlist(self, condition: list[int], watched: list[int]) -> Netlist:
        net = self._coins.netlist(condition, watched, relaxed=True, apart=True)
        self.work += WORK_PER_LITERAL * len(net.literals)
        return net

    def _candidates(self, samplers: Samplers) -> list[tuple[int, ...]]:
        """Groups of probes: those that scouts met, in turn with those nearest to the condition."""
        seldom = (4 * self._sightings <= len(self._lines)).tolist()
        unseen = {probe: at for at, probe in enumerate(self._probes) if seldom[at]}
        if not unseen:
            return []
        merits = self._scouted(samplers(self.net))
        groups: list[tuple[int, ...]] = []
        for ways in self._alternatives:
            if group := tuple(way for way in ways if way in unseen):
                # Many alike may matter together, though none does alone.
                groups += [group, *zip(group)]
        merit = {group: max(merits[unseen[way]] for way in group) for group in groups}
        met = sorted((g for g in merit if merit[g] > -math.inf), key=lambda g: -merit[g])
        return list(filter(None, dict.fromkeys(chain.from_iterable(zip_longest(merit, met)))))

    def _scouted(self, sampler: Sampler) -> list[float]:
        """For each probe, the largest log-probability that a scout gives it."""
        known, merits = self.plan.used, np.full(len(self._probes), -np.inf)
        for _ in range(0 if known.all() else _SCOUTS):
            if not (found := sampler.scout(known)):
                break
            plan, shares = found
            with np.errstate(divide="ignore"):
                merits = np.maximum(merits, plan.log_chance + np.log(shares[len(self._watched) :]))
            if (known := known | plan.used).all() or known.sum() == (plan.ranks == 0).sum():
                break
        self.work += sampler.work
        return merits.tolist()
