"""Exact samples where the evidence is hard to compile: draw worlds, and keep those that fit."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nsprolog.analysis.distribution import Prior
from nsprolog.analysis.worlds import World
from nsprolog.ground.formula import Outcome
from nsprolog.ground.relevance import reached_choices
from nsprolog.ground.simulation import flags, where_true

_OUTCOMES_PER_BATCH, _LARGEST_BATCH = 30_000_000, 100_000
_TRIAL_BATCHES, _ENOUGH_TO_JUDGE = 10, 5


class RejectionSampler:
    """Samples from a mixture of priors, given the evidence of their question."""

    def __init__(self, mixture: Sequence[tuple[float, Prior]], seed: int | None) -> None:
        self._shares, self._parts = zip(*mixture)
        self._first, self._random = self._parts[0], np.random.default_rng(seed)
        self._legend, question = self._first.legend(mixture), self._first.question
        self._evidence = [seen.literal for seen in question.observations]
        self._observed = reached_choices(question.formula, self._evidence)
        self._batch = min(_LARGEST_BATCH, 1 + _OUTCOMES_PER_BATCH // (1 + len(self._observed)))
        self._kept: list[tuple[Any, dict[int, Any]]] = []

    def draws_per_sample(self) -> float:
        """About how many outcomes are drawn for each world that fits; infinite if none is found."""
        for _ in range(_TRIAL_BATCHES):
            self._kept.append(self._fitting())
            if (found := sum(len(parts) for parts, _ in self._kept)) >= _ENOUGH_TO_JUDGE:
                break
        return len(self._kept) * self._batch * len(self._observed) / found if found else math.inf

    def worlds(self) -> Iterator[World]:
        """Independent worlds that fit the evidence, without end."""
        step = 1 + _OUTCOMES_PER_BATCH // 100 // (1 + len(self._first.numbers))
        while True:
            parts, known = self._kept.pop() if self._kept else self._fitting()
            for start in range(0, len(parts), step):
                span = slice(start, start + step)
                columns = [
                    (known[n][span] if n in known else self._draw(n, parts[span])).tolist()
                    for n in self._first.numbers
                ]
                yield from self._first.worlds(columns, len(parts[span]), self._legend)

    def _fitting(self) -> tuple[Any, dict[int, Any]]:
        """The part of each world of a batch that fits, and the outcomes that the evidence reads."""
        self._first.budget.check("sampling")
        parts = self._random.choice(
            len(self._shares), self._batch, p=np.divide(self._shares, sum(self._shares))
        )
        columns = {number: self._draw(number, parts) for number in self._observed}

        def picks(outcome: Outcome) -> int:
            holds = columns[outcome.choice] == outcome.head
            return int.from_bytes(np.packbits(holds, bitorder="little").tobytes(), "little")

        fit = (1 << self._batch) - 1
        for bits in where_true(self._first.question.formula, self._evidence, self._batch, picks):
            fit &= bits
        kept = np.flatnonzero(list(flags(fit, self._batch)))
        return parts[kept], {number: column[kept] for number, column in columns.items()}

    def _draw(self, number: int, parts: Any) -> Any:
        """A choice's outcome in worlds that belong to these parts of the mixture."""
        rows = [np.cumsum(part.priors[self._first.place[number]]) for part in self._parts]
        uniform = self._random.random(len(parts))
        outcomes = np.zeros(len(parts), np.min_scalar_type(len(rows[0])))
        for at, row in enumerate(rows):
            own = parts == at if len(rows) > 1 else slice(None)
            outcomes[own] = np.searchsorted(row / row[-1], uniform[own], side="right")
        return outcomes
