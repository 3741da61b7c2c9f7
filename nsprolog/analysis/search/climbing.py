"""A local search for a strategy, on sampled worlds. It compiles nothing."""

import math
from collections.abc import Iterator
from itertools import combinations
from random import Random

from nsprolog.errors import EvidenceError
from nsprolog.ground.formula import Outcome
from nsprolog.ground.simulation import where_true
from nsprolog.inference.questions import Question
from nsprolog.limits import Budget

_BATCHES, _WORLDS_PER_BATCH = 32, 2048
_WORLDS = _BATCHES * _WORLDS_PER_BATCH
_FEWEST_AGREEING = 200
_RANDOM_STARTS = 2
_MOST_PAIRS = 500
_DIGITS = 32

Picks = dict[int, int]


class Climber:
    """Changes one or two decisions at a time while that helps, from several starts.

    All strategies meet the same worlds, so their differences have little noise.

    gains: the utility of some literals.
    weights, counts: by number, the outcomes' weights for each other choice, and how many outcomes
        each decision has.
    """

    def __init__(
        self,
        question: Question,
        gains: dict[int, float],
        weights: dict[int, list[float]],
        counts: dict[int, int],
        budget: Budget,
        seed: int,
    ) -> None:
        self._question, self._gains, self._weights = question, gains, weights
        self._counts, self._budget, self._random = counts, budget, Random(seed)
        self._draw()

    def best(self) -> Picks:
        """The outcome of each decision in the best strategy that is found."""
        counts = self._counts.items()
        starts = [{n: count - 1 for n, count in counts}, {n: 0 for n, _ in counts}]
        starts += [{n: self._random.randrange(k) for n, k in counts} for _ in range(_RANDOM_STARTS)]
        (is_judged, _), picks = max(map(self._climbed, starts), key=lambda pair: pair[0])
        if not is_judged:
            cause = f"the evidence holds in fewer than {_FEWEST_AGREEING} of {_WORLDS:,} samples"
            raise EvidenceError(f"{cause}, too few to compare strategies; use the method exact")
        return picks

    def estimate(self, picks: Picks) -> tuple[float, float]:
        """A strategy's expected utility and its standard error, from worlds not yet seen."""
        self._draw()
        agreeing, holding = self._simulated(picks)
        mean, count = self._total(holding, agreeing) / agreeing.bit_count(), agreeing.bit_count()
        first = (1 << _WORLDS_PER_BATCH) - 1
        batches = (agreeing & first << at * _WORLDS_PER_BATCH for at in range(_BATCHES))
        errors = [self._total(holding, batch) - mean * batch.bit_count() for batch in batches]
        return mean, math.hypot(*errors) * math.sqrt(_BATCHES / (_BATCHES - 1)) / count

    def _climbed(self, picks: Picks) -> tuple[tuple[bool, float], Picks]:
        score, size = self._score(picks), 1
        while size <= 2:
            before = score
            for change in self._changes(picks, size):
                if (changed := self._score(picks | change)) > score:
                    score, picks = changed, picks | change
            size = 1 if score > before else size + 1
        return score, picks

    def _changes(self, picks: Picks, size: int) -> Iterator[Picks]:
        moves = [(n, at) for n, k in self._counts.items() for at in range(k) if at != picks[n]]
        if size == 2 and math.comb(len(moves), 2) > _MOST_PAIRS:
            return (dict(self._random.sample(moves, 2)) for _ in range(_MOST_PAIRS))
        return map(dict, combinations(moves, size))

    def _score(self, picks: Picks) -> tuple[bool, float]:
        """Until enough worlds agree with the evidence, it is their number that counts."""
        self._budget.check("searching")
        agreeing, holding = self._simulated(picks)
        if (count := agreeing.bit_count()) < _FEWEST_AGREEING:
            return False, count
        return True, self._total(holding, agreeing) / count

    def _total(self, holding: list[int], worlds: int) -> float:
        pairs = zip(self._gains.values(), holding)
        return math.fsum(gain * (bits & worlds).bit_count() for gain, bits in pairs)

    def _simulated(self, picks: Picks) -> tuple[int, list[int]]:
        """The worlds that agree with the evidence, and those of each literal with a utility."""
        agreeing = everywhere = (1 << _WORLDS) - 1

        def bits(outcome: Outcome) -> int:
            if outcome.choice in picks:
                return everywhere if picks[outcome.choice] == outcome.head else 0
            return self._worlds[outcome]

        literals = [*self._gains, *self._question.literals]
        found = where_true(self._question.formula, literals, _WORLDS, bits)
        for observed in found[len(self._gains) :]:
            agreeing &= observed
        return agreeing, found[: len(self._gains)]

    def _draw(self) -> None:
        self._worlds = {}
        for number, row in self._weights.items():
            undecided = (1 << _WORLDS) - 1
            for head, weight in enumerate(row):
                picked = undecided & self._tossed(weight and weight / math.fsum(row[head:]))
                self._worlds[Outcome(number, head)] = picked
                undecided ^= picked

    def _tossed(self, probability: float) -> int:
        """Independent bits, each set with this probability, built up by its binary digits."""
        digits, bits = round(probability * 2**_DIGITS), 0
        if digits >> _DIGITS:
            return -1
        for at in range(_DIGITS):
            fair = self._random.getrandbits(_WORLDS)
            bits = bits | fair if digits >> at & 1 else bits & fair
        return bits
