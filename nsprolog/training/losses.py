"""Losses, and the choice of one that suits a semiring and the targets."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from nsprolog.errors import DataError, TrainingError, suggestion
from nsprolog.evaluate.dispatch import is_normalised, sums_to_one
from nsprolog.model import Model
from nsprolog.semirings import Semiring
from nsprolog.semirings.base import innermost, overrides
from nsprolog.semirings.fixed.expectation import Entropy, Expectation
from nsprolog.semirings.labels import weight_size
from nsprolog.semirings.numerics import safe_log
from nsprolog.semirings.weighting import Probabilities
from nsprolog.syntax.terms import Term
from nsprolog.training.examples import Examples, Target


class Scores(NamedTuple):
    """A batch's loss per example, [batch], and the predictions and targets behind it."""

    losses: Tensor
    predictions: Tensor
    targets: Tensor


class Loss:
    """A way of scoring goals against targets.

    may_be_infinite: whether a false example that is certain has its true loss. In a run it must
        not, since it would hide all that the other examples say.
    """

    name: str
    may_be_infinite = False

    def __call__(self, model: Model, goals: list[Any], targets: Sequence[Target | None]) -> Scores:
        raise NotImplementedError

    def objection(self, semiring: Semiring, target: Target | None, possible: bool) -> str | None:
        """Why an example cannot be scored, if it cannot."""
        raise NotImplementedError

    def figures(self, scores: Scores) -> dict[str, Tensor]:
        """The figures other than the loss to report, each per example."""
        raise NotImplementedError

    def merits(self, model: Model, goals: Sequence[Any]) -> list[dict[Term, Tensor]]:
        """For each instance of each open goal, a number that is highest for the model's choice."""
        return model.distributions(goals, log=True)

    def check(self, semiring: Semiring, examples: Examples) -> None:
        """Raise a `DataError` at the first example that cannot be scored."""
        for index, (target, possible) in enumerate(zip(examples.targets, examples.possible)):
            if cause := self.objection(semiring, target, possible):
                raise examples.fault(index, cause)


class Likelihood(Loss):
    """The cross-entropy between a target and the probability that `log_prob` gives the goal."""

    name = "likelihood"

    def __call__(self, model: Model, goals: list[Any], targets: Sequence[Target | None]) -> Scores:
        logs = model.log_prob(goals := model.ready(goals))
        if all(target is None or target == 1 for target in targets):
            return Scores(-logs, logs, torch.ones_like(logs))
        wanted = logs.new_tensor([1.0 if target is None else target for target in targets])
        # A probability that has been rounded to 1 still leaves its negation a finite loss.
        excess = (logs.detach() + torch.finfo(logs.dtype).eps).clamp(min=0)
        false = (-(logs - excess).expm1()).log()
        # Near 1, a probability has too few digits left to give that of its negation.
        is_near = (logs > -(torch.finfo(logs.dtype).eps ** 0.5)) & (wanted < 1)
        if is_near.any() and not model.mode.sums_proofs:  # there a negation is only one minus it
            pairs = zip(goals, is_near.tolist())
            exact = model.log_prob([model.negation(goal) if near else goal for goal, near in pairs])
            false = torch.where(is_near & (exact.isfinite() | self.may_be_infinite), exact, false)
        true = logs.masked_fill(wanted == 0, 0)
        return Scores(-(wanted * true + (1 - wanted) * false), logs, wanted)

    def objection(self, semiring: Semiring, target: Target | None, possible: bool) -> str | None:
        if isinstance(target, tuple) or not (target is None or 0 <= target <= 1):
            return f"the target {_shown(target)} is not a probability from 0 to 1"
        if not possible and target != 0:
            return "this goal has no proof, so no training can make it true"
        return None

    def figures(self, scores: Scores) -> dict[str, Tensor]:
        probabilities = scores.predictions.exp()
        return {
            "log_likelihood": -scores.losses,
            "accuracy": (probabilities > 0.5) == (scores.targets > 0.5),
            "absolute_error": (probabilities - scores.targets).abs(),
        }


class Squared(Loss):
    """The squared difference between a goal's value and its target, averaged over dimensions."""

    name = "squared"

    def __call__(self, model: Model, goals: list[Any], targets: Sequence[Target | None]) -> Scores:
        values = model(goals).reshape(len(goals), -1)
        width, rows = values.shape[1], []
        for target in targets:
            row = target if isinstance(target, tuple) else (1.0 if target is None else target,)
            if len(row) not in (1, width):
                raise DataError(f"the target has {len(row)} numbers, but the value has {width}")
            rows.append(row * (width // len(row)))
        wanted = values.new_tensor(rows)
        return Scores((values - wanted).square().mean(1), values, wanted)

    def objection(self, semiring: Semiring, target: Target | None, possible: bool) -> str | None:
        if not possible and target != 0 and semiring.reduction:  # others may learn to decode zero
            return "this goal has no proof, so no training can give it its target"
        if target is None:
            true_is_one = isinstance(semiring.weighting, Probabilities)
            if true_is_one and not _is_logarithmic(semiring):
                return None
            return "it needs a target, since no value stands for true in this semiring"
        if not all(map(math.isfinite, target if isinstance(target, tuple) else [target])):
            return f"the target {_shown(target)} is not finite"
        return None

    def figures(self, scores: Scores) -> dict[str, Tensor]:
        return {"absolute_error": (scores.predictions - scores.targets).abs().mean(1)}

    def merits(self, model: Model, goals: Sequence[Any]) -> list[dict[Term, Tensor]]:
        # A mean says nothing of what is probable, and `log_prob` tells the user so.
        if is_normalised(model.semiring) or isinstance(model.semiring, Expectation | Entropy):
            return super().merits(model, goals)
        sign = 1 if model.semiring.weighting.complement else -1  # the least cost is the best
        return [{t: sign * v.mean() for t, v in x.items()} for x in model.distributions(goals)]


class Classes(Loss):
    """Minus the log-probability of the target class, for a semiring that decodes to classes."""

    name = "likelihood"

    def __call__(self, model: Model, goals: list[Any], targets: Sequence[Target | None]) -> Scores:
        values = model(goals)
        wanted = values.new_tensor([1 if target is None else target for target in targets]).long()
        return Scores(-safe_log(values.gather(1, wanted[:, None])[:, 0]), values, wanted)

    def objection(self, semiring: Semiring, target: Target | None, possible: bool) -> str | None:
        classes = _classes(semiring)
        if target in range(classes) or (target is None and classes == 2):
            return None
        return f"its target must be a class from 0 to {classes - 1}"

    def figures(self, scores: Scores) -> dict[str, Tensor]:
        right = scores.predictions.argmax(1) == scores.targets
        return {"log_likelihood": -scores.losses, "accuracy": right}

    def merits(self, model: Model, goals: Sequence[Any]) -> list[dict[Term, Tensor]]:
        """An example is true where it has the class 1."""
        return [{term: v[1] for term, v in x.items()} for x in model.distributions(goals)]


def choose_loss(name: str | None, semiring: Semiring, targets: Sequence[Target | None]) -> Loss:
    """The loss of that name, or else the one that suits the semiring and the targets.

    >>> from nsprolog.semirings import PNorm
    >>> choose_loss(None, PNorm(), [None, 0]).name, choose_loss(None, PNorm(), [0.3]).name
    ('likelihood', 'squared')
    """
    if name not in (None, Likelihood.name, Squared.name):
        near = suggestion(name, [Likelihood.name, Squared.name])
        raise TrainingError(f"the loss is likelihood or squared, not {name}{near}")
    if _classes(semiring):
        if name == Squared.name:
            raise TrainingError("a semiring that decodes to classes has no squared error")
        return Classes()
    if name is not None:
        return Likelihood() if name == Likelihood.name else Squared()
    if all(target in (None, 0, 1) for target in targets):
        is_scored = overrides(semiring, "log_prob") and weight_size(semiring) == 1
        learns_scores = is_scored and bool(list(semiring.parameters()))
        return Likelihood() if learns_scores or is_normalised(semiring) else Squared()
    # In the log semiring, negative targets are its values and not probabilities.
    are_logs = _is_logarithmic(semiring) and any(isinstance(t, float) and t < 0 for t in targets)
    return Likelihood() if sums_to_one(semiring) and not are_logs else Squared()


def _is_logarithmic(semiring: Semiring) -> bool:
    reduction = innermost(semiring).reduction
    return bool(reduction and reduction.logarithmic)


def _classes(semiring: Semiring) -> int:
    return getattr(semiring, "classes", None) or 0


def _shown(target: Target | None) -> str:
    return f"{target:g}" if isinstance(target, float) else str(list(target or ()))
