"""Refusing data from which a model could learn nothing but a constant."""

from torch import Tensor

from nsprolog.errors import DataError
from nsprolog.evaluate.dispatch import is_normalised
from nsprolog.model import Model
from nsprolog.semirings.base import name_of
from nsprolog.semirings.spec import scalar_semiring
from nsprolog.training.examples import Examples, chunks
from nsprolog.training.losses import Classes, Likelihood, Loss

_CHUNK = 256


def check_teachable(model: Model, examples: Examples, loss: Loss) -> None:
    """Raise a `DataError` if training on these examples could not teach the model's semiring."""
    if cause := _objection(model, examples, loss):
        raise DataError(f"this data cannot teach {name_of(model.semiring)}: {cause}")


def _objection(model: Model, examples: Examples, loss: Loss) -> str | None:
    semiring = model.semiring
    scalar = semiring.spec and scalar_semiring(semiring.spec)
    if scalar and not scalar.has_gradients:
        return "its values do not depend on the size of any weight"
    if any(examples.rankings):
        return None
    decoder = getattr(semiring, "decoder", None)
    parameters: list[Tensor] = [] if decoder is None else list(decoder.parameters())
    targets = {1 if target is None else target for target in examples.targets}
    if len(targets) > 1 or not any(parameter.requires_grad for parameter in parameters):
        return None
    cheat = "so its decoder would learn to give that answer whatever the goal"
    if isinstance(loss, Classes):
        return f"every example has the same class, {cheat}"
    if not isinstance(loss, Likelihood):
        return f"every target is true, {cheat}; use the likelihood" if targets == {1} else None
    if targets == {0}:
        return f"every target is false, {cheat}; add true examples"
    if targets != {1} or is_normalised(semiring):
        return None
    for indices in chunks(range(len(examples)), _CHUNK):
        goals = [getattr(goal, "goal", goal) for goal in model.ready(examples.batch(indices)[0])]
        contests = model.contests(model.compiled(goals))
        if any(contest.has_rivals for (contest,) in contests):
            return None
    return (
        f"every goal is true, and has no result that could have been another, {cheat}; add false "
        "examples, give the goals a result such as the 7 in sum(A, B, 7), or take pnorm"
    )
