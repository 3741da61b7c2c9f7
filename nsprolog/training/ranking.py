"""The loss of examples that a ``rank`` directive speaks of."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from nsprolog.model import Model
from nsprolog.semirings import Semiring
from nsprolog.training.examples import Examples, Target
from nsprolog.training.losses import Loss, Scores, choose_loss


class Ranks(Loss):
    """Minus the log-probability of each goal among its rivals, whose predictions are ranks.

    The answers of other examples are no rivals. A goal whose score is the lowest possible, as one
    with no proof has in probability, counts as a blind guess.
    """

    name = "likelihood"

    def __init__(self) -> None:
        self._known: dict[Any, set[Any]] = {}

    def __call__(self, model: Model, goals: list[Any], targets: Sequence[Target | None]) -> Scores:
        logs, ranks, sizes = model.rank(goals, self._known)
        losses = torch.where(logs == -torch.inf, sizes.log(), -logs)
        return Scores(losses, ranks, torch.ones_like(ranks))

    def check(self, semiring: Semiring, examples: Examples) -> None:
        for index, (target, ranking) in enumerate(zip(examples.targets, examples.rankings)):
            if ranking is None:
                raise examples.fault(
                    index, "other examples are ranked, but no rank directive fits it"
                )
            if target not in (None, 1):
                raise examples.fault(index, "an example that is ranked must be true")
            self._known.setdefault(ranking.question.key, set()).add(ranking.answer)

    def figures(self, scores: Scores) -> dict[str, Tensor]:
        ranks = scores.predictions
        return {"mrr": 1 / ranks, "hits@1": ranks <= 1, "hits@10": ranks <= 10}


def loss_for(name: str | None, model: Model, examples: Examples) -> Loss:
    """`choose_loss`, unless the examples are ranked."""
    if name in (None, Ranks.name) and any(examples.rankings):
        return Ranks()
    return choose_loss(name, model.semiring, examples.targets)
