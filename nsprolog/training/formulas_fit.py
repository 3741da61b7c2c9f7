"""Fitting a semiring to weighted formulas, by the paper's objective (equation 17)."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import torch
from torch import Tensor

from nsprolog.errors import DataError, TrainingError
from nsprolog.semirings.base import Semiring
from nsprolog.semirings.laws import law_loss
from nsprolog.semirings.observation import Observed, observing
from nsprolog.training.formulas import FormulaBatch, WeightedFormula

Loss = Callable[[Tensor, Tensor], Tensor]


def fit_formulas(
    semiring: Semiring,
    formulas: Sequence[WeightedFormula],
    steps: int = 300,
    lr: float = 0.02,
    batch_size: int = 256,
    polish: int = 0,
    loss: Loss | None = None,
) -> float:
    """Train `semiring` in place on the targets of `formulas`, and return its loss on them all.

    The objective is the loss plus `law_loss`. Batches and the triples for the laws are drawn with
    torch's global generator.

    steps: the number of Adam steps, whose rate falls from `lr` to 0.
    polish: the evaluations that L-BFGS may then make, on all formulas at once. In float64 they
        give the precision that it takes to go from small formulas to large ones.
    loss: a function of values and targets. The default is the squared error, or the negative
        log-likelihood where the semiring has `classes`.

    >>> from nsprolog.circuit import Builder
    >>> from nsprolog.semirings import PNorm
    >>> graph, semiring = Builder(2), PNorm(p=1)
    >>> either = graph.build([graph.add(graph.literal(1), graph.literal(2))])
    >>> _ = fit_formulas(semiring, [WeightedFormula(either, [0.3, 0.4], 0.5)], steps=0, polish=20)
    >>> round(semiring.p.item(), 2)
    2.0
    """
    parameters = [parameter for parameter in semiring.parameters() if parameter.requires_grad]
    if not parameters:
        raise TrainingError("this semiring has nothing to learn")
    whole, seen = FormulaBatch(formulas), Observed()

    def objective(batch: FormulaBatch) -> Tensor:
        semiring.zero_grad()
        with observing() as latest:
            total = _task_loss(semiring, batch, loss)
        if semiring.training:
            seen[:] = latest
        total = total + law_loss(semiring, seen)
        total.backward()
        return total.detach()

    was_training = semiring.training
    semiring.train()
    try:
        adam = torch.optim.Adam(parameters, lr=lr)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, steps)
        for step, batch in zip(range(steps), _batches(formulas, whole, batch_size)):
            value = objective(batch)
            if not (value + torch.nn.utils.clip_grad_norm_(parameters, 1.0)).isfinite():
                raise TrainingError(f"the loss or its gradient is not finite at step {step + 1}")
            adam.step()
            schedule.step()
        if polish:
            # A line search needs a fixed objective, so the elements for the laws are drawn once.
            objective(whole)
            semiring.eval()
            _polish(parameters, lambda: objective(whole), polish)
        with torch.no_grad():
            return _task_loss(semiring, whole, loss).item()
    finally:
        semiring.train(was_training)


def _batches(
    formulas: Sequence[WeightedFormula], whole: FormulaBatch, size: int
) -> Iterator[FormulaBatch]:
    """Batches without end. They are made once, since laying out a new circuit takes time."""
    batches = [whole]
    if len(formulas) > size:
        groups = torch.randperm(len(formulas)).split(size)
        batches = [FormulaBatch([formulas[i] for i in group.tolist()]) for group in groups]
    while True:
        yield from (batches[i] for i in torch.randperm(len(batches)).tolist())


def _task_loss(semiring: Semiring, batch: FormulaBatch, loss: Loss | None) -> Tensor:
    if batch.targets is None:
        raise DataError("the formulas have no targets")
    elements = batch.elements(semiring)
    targets = batch.targets.to(elements)
    if loss is not None:
        return loss(semiring.decode(elements), targets)
    if classes := getattr(semiring, "classes", None):
        if targets.dim() > 1 or not torch.isin(targets, torch.arange(classes).to(targets)).all():
            raise DataError(f"each target must be a class from 0 to {classes - 1}")
        return torch.nn.functional.nll_loss(semiring.log_prob(elements), targets.long())
    values = semiring.decode(elements)
    if values.shape != targets.shape:
        shapes = f"{list(values.shape[1:])}, but a target has shape {list(targets.shape[1:])}"
        raise DataError(f"a value has shape {shapes}")
    return torch.nn.functional.mse_loss(values, targets)


class _NotFinite(Exception):
    """The line search tried parameters at which the objective overflows."""


def _polish(
    parameters: Sequence[Tensor], objective: Callable[[], Tensor], evaluations: int
) -> None:
    """Run L-BFGS, and leave the parameters at the best point that it saw."""
    best, best_value = [p.detach().clone() for p in parameters], torch.inf
    scale = 0.0

    def closure() -> float:
        nonlocal best, best_value, evaluations, scale
        evaluations -= 1
        with torch.random.fork_rng(devices=[]):
            value = objective().item()
        gradients = [p.grad for p in parameters if p.grad is not None]
        if not math.isfinite(value + sum(gradient.sum().item() for gradient in gradients)):
            raise _NotFinite
        if value < best_value:
            best, best_value = [p.detach().clone() for p in parameters], value
        # L-BFGS ignores curvature below a fixed size, so each run starts from an objective of 1.
        scale = scale or 1 / max(abs(value), 1e-30)
        for gradient in gradients:
            gradient *= scale
        return value * scale

    while evaluations > 0:
        before, scale = best_value, 0.0
        with suppress(_NotFinite):
            torch.optim.LBFGS(
                parameters,
                max_iter=evaluations,
                max_eval=evaluations,
                history_size=40,
                line_search_fn="strong_wolfe",
            ).step(closure)
        with torch.no_grad():
            for parameter, value in zip(parameters, best):
                parameter.copy_(value)
        if best_value >= before:
            return
