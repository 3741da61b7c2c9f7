"""Log-probabilities from scores, by a softmax over each goal's contest."""

from collections.abc import Callable, Sequence
from itertools import accumulate

import torch
from torch import Tensor

from nsprolog.errors import SemiringError
from nsprolog.model.graph import select
from nsprolog.model.templates import Contest, Prepared
from nsprolog.semirings.numerics import log_sum_segments

# As far as a network's probabilities may be from summing to one.
_ROUNDING = 1e-3


def normalised(
    goals: Sequence[Prepared],
    contests: Sequence[Sequence[Contest]],
    scores_of: Callable[[list[Prepared]], Tensor],
) -> Tensor:
    """The log-probability [roots, ...] at the roots of each goal in turn.

    `contests` has one for each root, and `scores_of` gives the scores at some goals' roots.
    """
    entries: list[Prepared] = []
    owns: list[tuple[int, tuple[int, ...]]] = []
    for goal, own_contests in zip(goals, contests):
        known: dict[tuple[int, int], int] = {}  # the answers of one goal mostly share a contest
        for contest in own_contests:
            key = id(contest.template), id(contest.roots)
            if known.setdefault(key, len(entries)) == len(entries):
                entries.append(goal._replace(template=contest.template, roots=contest.roots))
            owns.append((known[key], contest.own))
    scores = scores_of(entries)
    if scores.isnan().any():
        raise SemiringError(
            "a value has no logarithm, so this semiring needs a log_prob of its own"
        )
    sizes = [len(entry.roots) for entry in entries]
    starts = list(accumulate(sizes, initial=0))
    totals = _log_sums(scores, sizes)
    own_scores = select([scores], [starts[entry] + at for entry, own in owns for at in own], 0)
    shares = _log_sums(own_scores, [len(own) for _, own in owns])
    totals = select([totals], [entry for entry, _ in owns], 0)
    if any(alone := [contest.is_probability for own in contests for contest in own]):
        totals = totals.index_fill(0, torch.tensor(alone, device=totals.device).nonzero()[:, 0], 0)
        if (excess := (shares - totals).detach().nan_to_num(0)).max() > _ROUNDING:
            place = int(excess.flatten().argmax()) // excess[0].numel()
            raise SemiringError(
                f"a goal's proofs sum to {excess.max().exp():.6g}, which is not a probability, and "
                "it has no result over whose values to normalise; ask for its value instead",
                entries[owns[place][0]].position,
            )
    return (shares - totals.nan_to_num(neginf=0)).clamp(max=0)


def _log_sums(scores: Tensor, sizes: list[int]) -> Tensor:
    index = torch.repeat_interleave(torch.tensor(sizes, dtype=torch.long)).to(scores.device)
    return log_sum_segments(scores, index, len(sizes))
