"""The one training loop: gradient descent on an objective, and then its polish."""

import hashlib
import logging
import math
import random
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from nsprolog.errors import Error, TrainingError
from nsprolog.model.labelling import evaluation_mode
from nsprolog.training.objective import Objective
from nsprolog.training.polish import Polish
from nsprolog.training.processes import Processes
from nsprolog.training.reports import Epoch, progress_bar, write_metrics
from nsprolog.training.runs import Run, RunFile
from nsprolog.training.settings import Settings, make_optimizer, rate_share

_IMPROVING = 0.98  # of the loss before the last quarter of a run


class Loop:
    """One run. Each step's examples and random numbers follow from the seed and its number.

    validate: gives the figures on held-out examples, of which ``loss`` picks the best epoch.
    """

    def __init__(
        self,
        objective: Objective,
        settings: Settings,
        processes: Processes,
        validate: Callable[[], Epoch] | None = None,
        progress: bool = False,
    ) -> None:
        self.objective, self.model, self.settings = objective, objective.model, settings
        self.processes, self.validate, self.progress = processes, validate, progress
        self.optimizer = make_optimizer(objective, settings)
        self.parameters = [p for group in self.optimizer.param_groups for p in group["params"]]
        self.batch_size = settings.batch_size * processes.count
        self.epoch_steps = objective.epoch_steps(self.batch_size)
        self.epochs = settings.epoch_count(self.epoch_steps)
        free = {
            p for group in self.optimizer.param_groups if group["peak"] for p in group["params"]
        }
        named = {name: p for name, p in self.model.named_parameters() if p in free}
        self.polish = Polish(objective, named, settings, self.batch_size, self._seed)
        self.run = Run()
        # The parameters of the best epoch, and those around which new starts are scattered.
        self.best: dict[str, Tensor] = {}
        self.first: dict[str, Tensor] = {}
        self.file: RunFile | None = None
        self._step_losses: list[float] = []

    def keep_in(self, file: RunFile, restart: bool) -> None:
        """Save the run in a file from now on, and go on from the unfinished run that it holds."""
        self.file = file
        if not restart and (resumed := file.resume()):
            self.run, self.best, self.first = resumed
            if self.progress:
                place = f"step {self.run.step} of {self.epochs * self.epoch_steps}"
                tqdm.write(f"resuming {file.path} at {place}", sys.stderr)

    def fit(self, metrics: str | Path | None = None) -> Run:
        """Train until the last epoch, or until patience runs out, and then polish."""
        run, written = self.run, 0
        self._began = time.monotonic() - run.seconds
        if self.polish.starts > 1:
            self.first = self.first or _copy(self.polish.parameters)
        self.model.train()
        self._parallel = self.processes.parallel(self.objective)
        with progress_bar(self.epochs * self.epoch_steps, run.step, self.progress) as bar:
            while not self._is_over():
                if metrics is not None and run.history:
                    write_metrics(run.history, metrics, written)
                    written = len(run.history)
                self._epoch(bar)
            del self._parallel
            if self.polish.steps:
                self._polish(bar)
        if self.best:
            self.model.load_state_dict(self.best, strict=False)
        self.processes.copy_from_first(self.model.buffers())
        run.finished = True
        if self.file is not None:
            self.file.save(run, self.best, {})
        if metrics is not None:
            write_metrics(run.history, metrics, written)
        self.model.eval()
        if self.processes.rank == 0 and (remedy := self._remedy()):
            notice = "nsprolog: note: training stopped while the loss was still improving; raise %s"
            logging.getLogger(__name__).warning(notice, remedy)
        return run

    def _remedy(self) -> str | None:
        """The option that would let a run go on, if it ended while its loss was still falling."""
        history = self.run.history
        if self.run.best_epoch not in (None, len(history)):
            return None
        if self.polish.steps:
            return "--polish" if self.polish.ran_out else None
        name = "loss" if self.validate is None else "validation_loss"
        losses = [epoch[name] for epoch in history]
        if len(losses) == 1 and (quarter := len(self._step_losses) // 4):
            losses = [sum(self._step_losses[at * quarter :][:quarter]) for at in range(4)]
        earlier = losses[-1 - max(1, len(losses) // 4) :]
        is_falling = len(earlier) > 1 and earlier[-1] < _IMPROVING * earlier[0]
        return "--epochs" if is_falling and earlier[0] > 0 else None

    def _is_over(self) -> bool:
        done = len(self.run.history)
        stale = done - (self.run.best_epoch or 0) >= (self.settings.patience or math.inf)
        return stale or done == self.epochs

    def _epoch(self, bar: Any) -> None:
        run, epoch = self.run, len(self.run.history)
        bar.set_description_str(f"epoch {epoch + 1}/{self.epochs}", refresh=False)
        order = np.random.default_rng(_mixed(self.settings.seed, "order", epoch))
        done = run.step - epoch * self.epoch_steps
        batches = self.objective.batches(order, self.batch_size)
        for count, batch in enumerate(batches[done:], done + 1):
            run.epoch_loss += (loss := self._step(batch.tolist()))
            self._step_losses += [loss] * (self.epochs == 1)
            run.step += 1
            run.seconds = time.monotonic() - self._began
            status = f"loss {run.epoch_loss / count:.4g}"
            if self.validate is not None and run.history:
                status += f", validation {run.history[-1]['validation_loss']:.4g}"
            bar.set_postfix_str(status, refresh=False)
            bar.update()
            if count < self.epoch_steps:
                self._save_if_due(epoch_ended=False)
        run.history.append(self._figures(epoch + 1, run.epoch_loss / max(self.epoch_steps, 1)))
        run.epoch_loss = 0.0
        if self.polish.steps or not self._is_over():
            self._save_if_due(epoch_ended=True)

    def _polish(self, bar: Any) -> None:
        """The end of the last epoch, which stands unless the validation data speak against it."""

        def show(start: int) -> None:
            bar.set_description_str(f"polishing, start {start}", refresh=sys.stderr.isatty())

        run, best = self.run, self.best
        loss = self.polish(self.first, show)
        self.processes.copy_from_first(self.parameters)
        run.seconds = time.monotonic() - self._began
        figures = self._figures(len(run.history), loss)
        if self.best is not best or not best:
            run.history[-1] = figures
        run.history[-1]["seconds"] = figures["seconds"]

    def _figures(self, number: int, loss: float) -> Epoch:
        """An epoch's row of the history. If it is the best so far, its parameters are kept."""
        run, epoch = self.run, {"epoch": number, "loss": loss}
        if self.validate is not None:
            self.processes.copy_from_first(self.model.buffers())
            epoch |= {f"validation_{name}": value for name, value in self.validate().items()}
            best = run.history[run.best_epoch - 1] if run.best_epoch else {}
            if epoch["validation_loss"] < best.get("validation_loss", math.inf):
                run.best_epoch, self.best = number, _copy(self.model.state_dict())
        return epoch | {"seconds": round(run.seconds, 3)}

    def _step(self, batch: list[int]) -> float:
        """Make one update from this process's part of a batch. Returns the batch's mean loss."""
        own = batch[self.processes.rank :: self.processes.count]
        self._seed("step", self.run.step, self.processes.rank)
        for parameter in self.parameters:
            parameter.grad = None
        try:
            loss, objective = self._parallel(own, len(batch))
        except Error as error:
            self.processes.total([math.nan, math.nan])  # the other processes stop too
            raise self._stop(own, error) from None
        mean, total = self.processes.total([loss.item(), objective.item()])
        if not math.isfinite(total):
            raise self._stop(own if not objective.isfinite() else [])
        self.processes.backward(objective)
        if not _is_finite(objective, [parameter.grad for parameter in self.parameters]):
            raise self._stop(own)
        share = rate_share(self.run.step, self.epochs * self.epoch_steps)
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak"] * share
        self.optimizer.step()
        return mean

    def _stop(self, suspects: Sequence[int], failure: Error | None = None) -> Error:
        """The error for a failed step, which names the first example that also fails alone."""
        after = f"training stopped at step {self.run.step + 1}"
        if self.file is not None and self.file.saved_step is not None:
            after += f", and {self.file.path} holds step {self.file.saved_step}"
        cause = failure.cause if failure else "the loss or its gradient is not finite"
        for name, statistic in self.model.named_buffers():
            if ".running_" in name:  # the culprit has spoilt them for all examples
                statistic.nan_to_num_(1.0, 1.0, 1.0)
        with evaluation_mode(self.objective):  # batch normalisation cannot train on one example
            for index in suspects:
                try:
                    if self._is_sound(index):
                        continue
                except Error as error:
                    cause = error.cause + (f" (at {error.position})" if error.position else "")
                return self.objective.fault(index, f"{cause}; {after}")
        if suspects:
            return failure or self.objective.fault(suspects[0], f"in its batch, {cause}; {after}")
        return TrainingError(f"a step failed in another process; {after}")

    def _is_sound(self, index: int) -> bool:
        _, objective = self.objective([index], 1)
        if not objective.requires_grad:
            return _is_finite(objective, [])
        # Unlike `backward`, this does not wait for the other processes.
        gradients = torch.autograd.grad(objective, self.parameters, allow_unused=True)
        return _is_finite(objective, gradients)

    def _save_if_due(self, epoch_ended: bool) -> None:
        if self.file is not None and self.file.is_due(epoch_ended):
            self.file.save(self.run, self.best, self.first)

    def _seed(self, *place: object) -> None:
        seed_generators(self.processes.device, self.settings.seed, *place)


def seed_generators(device: torch.device, *place: object) -> None:
    """Seed every generator that a network or data set may use, so no state needs saving."""
    seed = _mixed(*place)
    random.seed(seed)
    np.random.seed(seed)
    (torch.default_generator.manual_seed if device.type == "cpu" else torch.manual_seed)(seed)


@contextmanager
def borrowed_generators(device: torch.device) -> Iterator[None]:
    """Afterwards, give the global random generators back the state that they had."""
    plain, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        random.setstate(plain)
        np.random.set_state(numpy)


def _mixed(*place: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(place).encode()).digest()[:4])


def _copy(state: dict[str, Any]) -> dict[str, Tensor]:
    return {name: value.detach().clone() for name, value in state.items()}


def _is_finite(objective: Tensor, gradients: Sequence[Tensor | None]) -> bool:
    sums = [gradient.sum() for gradient in gradients if gradient is not None]
    return math.isfinite(torch.stack([objective.detach(), *sums]).sum())
