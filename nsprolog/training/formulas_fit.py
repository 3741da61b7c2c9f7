"""Fitting a semiring to weighted formulas, by the paper's objective (equation 17)."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from nsprolog.errors import DataError, Error, TrainingError
from nsprolog.model.labelling import evaluation_mode
from nsprolog.semirings.base import Semiring
from nsprolog.semirings.laws import law_loss
from nsprolog.semirings.observation import Observed, observing
from nsprolog.training.formulas import FormulaBatch, WeightedFormula
from nsprolog.training.loop import Loop, borrowed_generators
from nsprolog.training.losses import Scores
from nsprolog.training.objective import Objective
from nsprolog.training.processes import Processes
from nsprolog.training.settings import Settings

Loss = Callable[[Tensor, Tensor], Tensor]


def fit_formulas(
    semiring: Semiring,
    formulas: Sequence[WeightedFormula],
    steps: int = 300,
    lr: float = 0.02,
    batch_size: int = 256,
    polish: int | None = None,
    loss: Loss | None = None,
    starts: int | None = None,
) -> float:
    """Train `semiring` in place on the targets of `formulas`, and return its loss on them all.

    This is the loop of `train`, whose seed is drawn with torch's global generator. The objective
    is the loss plus `law_loss`.

    steps: the number of Adam steps, whose rate peaks at `lr`.
    polish, starts: the most steps and starting points of the second-order fit that follows. By
        default a small semiring gets it under the squared error; see `Settings`.
    loss: a function of values and targets. The default is the squared error, or the negative
        log-likelihood where the semiring has `classes`.

    >>> from nsprolog.circuit import Builder
    >>> from nsprolog.semirings import PNorm
    >>> graph, semiring = Builder(2), PNorm(p=1)
    >>> either = graph.build([graph.add(graph.literal(1), graph.literal(2))])
    >>> _ = fit_formulas(semiring, [WeightedFormula(either, [0.3, 0.4], 0.5)])
    >>> round(semiring.p.item(), 2)
    2.0
    """
    trained = [parameter for parameter in semiring.parameters() if parameter.requires_grad]
    if not trained:
        raise TrainingError("this semiring has nothing to learn")
    seed, device = int(torch.randint(2**31, ())), trained[0].device
    settings = Settings(1, batch_size, lr, seed=seed, polish=polish, starts=starts)
    objective = FormulaObjective(semiring, formulas, steps, loss)
    with evaluation_mode(objective), borrowed_generators(device):
        objective.mean_loss()  # bad formulas and targets are refused before the first step
        Loop(objective, settings, Processes(device, alone=True)).fit()
        return objective.mean_loss()


class FormulaObjective(Objective):
    """A semiring with weighted formulas, as one epoch of `steps` batches."""

    def __init__(
        self, semiring: Semiring, formulas: Sequence[WeightedFormula], steps: int, loss: Loss | None
    ) -> None:
        super().__init__()
        self.model = self.semiring = semiring
        self.logic, self.formulas, self.steps, self.loss = [semiring], formulas, max(steps, 0), loss
        self.classes = getattr(semiring, "classes", None)
        self.squared = loss is None and not self.classes
        self._seen = Observed()
        # Laying out a new circuit takes time, so the same batches come round again.
        self._batch = lru_cache(None)(lambda indices: FormulaBatch([formulas[i] for i in indices]))

    def __len__(self) -> int:
        return len(self.formulas)

    def epoch_steps(self, batch_size: int) -> int:
        return self.steps

    def batches(self, random: np.random.Generator, batch_size: int) -> list[np.ndarray]:
        groups = [np.sort(group) for group in super().batches(random, batch_size)]
        rounds = range(math.ceil(self.steps / len(groups)))
        return [groups[i] for _ in rounds for i in random.permutation(len(groups))][: self.steps]

    def scores(self, indices: Sequence[int]) -> Scores:
        semiring, batch = self.semiring, self._batch(tuple(indices))
        if batch.targets is None:
            raise DataError("the formulas have no targets")
        with observing() as seen:
            elements = batch.elements(semiring)
        self._seen = seen if semiring.training else self._seen
        values, targets = semiring.decode(elements), batch.targets.to(elements)
        if self.loss is not None:
            losses = self.loss(values, targets).expand(len(indices))
        elif self.classes:
            if targets.dim() > 1 or not {*targets.tolist()} <= {*range(self.classes)}:
                raise DataError(f"each target must be a class from 0 to {self.classes - 1}")
            losses = -semiring.log_prob(elements).gather(1, targets.long()[:, None])[:, 0]
        elif values.shape == targets.shape:
            losses = (values - targets).square().reshape(len(indices), -1).mean(1)
        else:
            shapes = f"{list(values.shape[1:])}, but a target has shape {list(targets.shape[1:])}"
            raise DataError(f"a value has shape {shapes}")
        return Scores(losses, values, targets)

    @torch.no_grad()
    def mean_loss(self) -> float:
        """The loss on all the formulas."""
        return self.scores(range(len(self))).losses.mean().item()

    def law_loss(self) -> Tensor:
        return law_loss(self.semiring, self._seen)

    def fault(self, index: int, cause: str) -> Error:
        return TrainingError(f"formula {index}: {cause}")
