"""What the trainer minimises: a loss over numbered examples, plus the law loss."""

import math
import sys
from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn

from nsprolog.errors import Error, TrainingError
from nsprolog.model import Model
from nsprolog.semirings import Semiring
from nsprolog.training.examples import Examples
from nsprolog.training.losses import Loss, Scores, Squared


class Objective(nn.Module):
    """A module with its examples.

    logic: the parts of `model` that are not the program's networks or embeddings.
    squared: whether an example's loss is the squared distance of its prediction from its target.
    has_networks: whether the program around the semiring has any.
    example_size: the size of the largest example's circuit, or a huge number if that is unknown.
    """

    model: nn.Module
    semiring: Semiring
    logic: Sequence[nn.Module]
    squared: bool
    has_networks = False
    example_size = sys.maxsize

    def __len__(self) -> int:
        raise NotImplementedError

    def scores(self, indices: Sequence[int]) -> Scores:
        """The losses of some examples, with the predictions and targets behind them."""
        raise NotImplementedError

    def law_loss(self) -> Tensor:
        """The law loss, on the values that the last `scores` in training mode met."""
        raise NotImplementedError

    def fault(self, index: int, cause: str) -> Error:
        """An error that names an example."""
        raise NotImplementedError

    def forward(self, indices: Sequence[int], batch_size: int) -> tuple[Tensor, Tensor]:
        """What some examples add to a batch's mean loss, and to that plus the law loss."""
        loss = self.scores(indices).losses.sum() / batch_size
        return loss, loss + self.law_loss() * (len(indices) / batch_size)

    def epoch_steps(self, batch_size: int) -> int:
        """The number of batches in an epoch."""
        return math.ceil(len(self) / batch_size)

    def batches(self, random: np.random.Generator, batch_size: int) -> list[np.ndarray]:
        """An epoch's shuffled examples in batches of even size, so that none is nearly empty."""
        return np.array_split(random.permutation(len(self)), math.ceil(len(self) / batch_size))


class GoalObjective(Objective):
    """A program's model, with goals and their targets."""

    model: Model

    def __init__(self, model: Model, examples: Examples, loss: Loss) -> None:
        super().__init__()
        self.model, self.semiring, self.examples, self.loss = model, model.semiring, examples, loss
        self.logic = model.weights, model.elements, model.semiring
        self.squared = isinstance(loss, Squared)
        self.has_networks = any(True for _ in model.networks.children())
        if not model.has_contests and model.semiring.dim == 1:
            self.example_size = examples.largest

    def __len__(self) -> int:
        return len(self.examples)

    def scores(self, indices: Sequence[int]) -> Scores:
        return self.loss(self.model, *self.examples.batch(indices))

    def law_loss(self) -> Tensor:
        return self.model.law_loss()

    def fault(self, index: int, cause: str) -> Error:
        return self.examples.fault(index, cause, TrainingError)
