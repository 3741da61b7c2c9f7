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
    own_scores = select([scores], [starts[entry] + at for entry, own in owns for at in own], 0)
    own = log_sum_segments(own_scores, _owners([len(own) for _, own in owns], scores), len(owns))
    entered = torch.tensor([entry for entry, _ in owns], dtype=torch.long, device=scores.device)
    logs = log_shares(own, entered, scores, _owners(sizes, scores), len(sizes))
    if not any(alone := [contest.is_probability for own in contests for contest in own]):
        return logs
    is_alone = torch.tensor(alone, device=own.device).view(-1, *[1] * (own.dim() - 1))
    if (excess := own.detach().masked_fill(~is_alone, 0)).max() > _ROUNDING:
        place = int(excess.flatten().argmax()) // excess[0].numel()
        raise SemiringError(
            f"a goal's proofs sum to {excess.max().exp():.6g}, which is not a probability, and "
            "it has no result over whose values to normalise; ask for its value instead",
            entries[owns[place][0]].position,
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


def _owners(sizes: list[int], like: Tensor) -> Tensor:
    return torch.repeat_interleave(torch.tensor(sizes, dtype=torch.long)).to(like.device)
