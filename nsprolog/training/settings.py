"""What can be set about a run, and the optimiser and schedule that follow from it."""

import math
from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import nn

from nsprolog.errors import TrainingError, suggestion
from nsprolog.training.objective import Objective

NETWORK_LR = 1e-3
LOGIC_LR = 0.05
_FEWEST_EPOCHS = 5
_FEWEST_STEPS = 500
_WARM_UP = 0.1
_BETAS = 0.9, 0.99
# A squared error's gradient shrinks by orders of magnitude as p nears its value, and a long
# memory of the first gradients would stall it on the way.
_SHORT_MEMORY = 0.7, 0.8


@dataclass(frozen=True)
class Settings:
    """The settings that decide the result of a run.

    epochs: passes over the data; by default 5, or as many as make 500 steps.
    batch_size: the most examples per step and process.
    lr: the peak learning rate; by default 0.001 for networks and 0.05 for the rest.
    logic_lr: the same, for ``t(...)`` weights and the semiring's own numbers alone.
    weight_decay: AdamW's, for networks.
    loss: ``likelihood`` or ``squared``; by default the one that suits the semiring and targets.
    predict: the argument of the validation goals whose accuracy is measured; see `evaluate`.
    patience: stop after this many epochs with no better validation loss.
    seed: decides the order of the examples, all random numbers in a step, and the start of each
        ``embed`` label that the examples are the first to need.
    polish: the most steps of the second-order fit that ends the run, or 0 for none. By default it
        is 200 for the squared error of a small semiring and for ``t(...)`` weights alone, else 0.
    starts: the most starting points for that fit; by default 48 for a small semiring, else 1.
    """

    epochs: int | None = None
    batch_size: int = 32
    lr: float | None = None
    logic_lr: float | None = None
    weight_decay: float = 0.0
    loss: str | None = None
    predict: int | None = None
    patience: int | None = None
    seed: int = 0
    polish: int | None = None
    starts: int | None = None

    @classmethod
    def from_keywords(cls, given: dict[str, Any]) -> "Settings":
        """The settings that a caller has typed."""
        known = [field.name for field in fields(cls)]
        for name in given.keys() - known:
            raise TrainingError(f"there is no setting {name}{suggestion(name, known)}")
        return cls(**given)

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "patience", "polish", "starts"):
            value, low = getattr(self, name), 0 if name == "polish" else 1
            if value is not None and (not isinstance(value, int) or value < low):
                raise TrainingError(f"{name} is a whole number from {low} up, not {value!r}")
        if self.polish == 0 and self.starts not in (None, 1):
            raise TrainingError("new starts are fitted by the polish, so it cannot be 0")
        for name in ("lr", "logic_lr", "weight_decay"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | float) and 0 <= value < 1e30):
                raise TrainingError(f"{name} is a number from 0 up, not {value!r}")

    @property
    def logic_rate(self) -> float:
        """The peak rate of ``t(...)`` weights and the semiring's own numbers."""
        return next(rate for rate in (self.logic_lr, self.lr, LOGIC_LR) if rate is not None)

    def epoch_count(self, steps_per_epoch: int) -> int:
        """How many epochs the run has."""
        return self.epochs or max(_FEWEST_EPOCHS, math.ceil(_FEWEST_STEPS / steps_per_epoch))


def make_optimizer(objective: Objective, settings: Settings) -> torch.optim.Optimizer:
    """AdamW, with each group's highest rate under ``peak``."""
    layers = [part for part in objective.semiring.modules() if isinstance(part, nn.Linear)]
    logic = {parameter for part in objective.logic for parameter in part.parameters()}
    logic -= {parameter for layer in layers for parameter in layer.parameters()}
    trained = [parameter for parameter in objective.parameters() if parameter.requires_grad]
    if not trained:
        raise TrainingError(
            "there is nothing to learn: the program has no network or t(_) weight, "
            "and its semiring no parameter"
        )
    groups: list[dict[str, Any]] = [
        {
            "params": [parameter for parameter in trained if parameter not in logic],
            "peak": NETWORK_LR if settings.lr is None else settings.lr,
            "weight_decay": settings.weight_decay,
        },
        {
            "params": [parameter for parameter in trained if parameter in logic],
            "peak": settings.logic_rate,
            "weight_decay": 0.0,
            "betas": _SHORT_MEMORY if objective.squared else _BETAS,
        },
    ]
    fused = all(p.is_floating_point() and p.device.type in ("cpu", "cuda") for p in trained)
    return torch.optim.AdamW(groups, betas=_BETAS, fused=fused)


def rate_share(step: int, steps: int) -> float:
    """The share of the peak rate at a step: a short linear rise, then a linear fall towards 0.

    >>> [round(rate_share(step, 20), 2) for step in (0, 1, 11, 19)]
    [0.5, 1.0, 0.5, 0.06]
    """
    return min(1.0, (step + 1) / (_WARM_UP * steps), (steps - step) / ((1 - _WARM_UP) * steps))
