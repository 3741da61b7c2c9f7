"""Log-probabilities from scores, by a softmax over each goal's contest."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nsprolog.errors import SemiringError
from nsprolog.model.templates import Contest, Prepared
from nsprolog.semirings.numerics import log_sum_segments

# As far as a network's probabilities may be from summing to one.
_ROUNDING = 1e-3


class Normaliser:
    """From the scores at the roots of `entries` to log-probabilities at those of some goals.

    `contests` has one for each root of each goal.
    """

    def __init__(self, goals: Sequence[Prepared], contests: Sequence[Sequence[Contest]]) -> None:
        self.entries: list[Prepared] = []
        owns: list[tuple[int, tuple[int, ...]]] = []
        for goal, own_contests in zip(goals, contests):
            known: dict[tuple[int, int], int] = {}  # the answers of a goal mostly share a contest
            for contest in own_contests:
                key, template = (id(contest.template), id(contest.roots)), contest.template
                if known.setdefault(key, len(self.entries)) == len(self.entries):
                    self.entries.append(goal._replace(template=template, roots=contest.roots))
                owns.append((known[key], contest.own))
        sizes = [len(entry.roots) for entry in self.entries]
        starts, counts = list(accumulate(sizes, initial=0)), [len(own) for _, own in owns]
        self._contests = np.arange(len(sizes)).repeat(sizes)
        self._entered = np.array([entry for entry, _ in owns], np.int64)
        self._places = np.array([starts[entry] + at for entry, own in owns for at in own], np.int64)
        self._owners = None if {*counts} == {1} else np.arange(len(owns)).repeat(counts)
        self._alone = [contest.is_probability for own in contests for contest in own]

    def __call__(self, scores: Tensor) -> Tensor:
        """Log-probabilities [roots, ...], from the scores [roots of the entries, ...]."""

        def index(places: Any) -> Tensor:
            return torch.as_tensor(places, device=scores.device)

        if scores.isnan().any():
            raise SemiringError(
                "a value has no logarithm, so this semiring needs a log_prob of its own"
            )
        own = scores.index_select(0, index(self._places))
        if self._owners is not None:
            own = log_sum_segments(own, index(self._owners), len(self._entered))
        logs = log_shares(
            own, index(self._entered), scores, index(self._contests), len(self.entries)
        )
        if not any(self._alone):
            return logs
        is_alone = index(self._alone).view(-1, *[1] * (own.dim() - 1))
        if (excess := own.detach().masked_fill(~is_alone, 0)).max() > _ROUNDING:
            place = int(excess.flatten().argmax()) // excess[0].numel()
            raise SemiringError(
                f"a goal's proofs sum to {excess.max().exp():.6g}, which is not a probability, and "
                "it has no result over whose values to normalise; ask for its value instead",
                self.entries[self._entered[place]].position,
            )
        return torch.where(is_alone, own.clamp(max=0), logs)


def log_shares(
    own: Tensor, entered: Tensor, scores: Tensor, contests: Tensor, count: int
) -> Tensor:
    """The softmax over rivals: the log of the share of each of `own` in the contest it `entered`.

    `scores` has all that compete, each in one of `count` `contests`.

    >>> scores, contests = torch.tensor([1.0, 3.0, 5.0]).log(), torch.tensor([0, 0, 1])
    >>> log_shares(scores, contests, scores, contests, 2).exp()
    tensor([0.2500, 0.7500, 1.0000])
    """
    totals = log_sum_segments(scores, contests, count).nan_to_num(torch.nan, neginf=0)
    return (own - totals.index_select(0, entered)).clamp(max=0)
