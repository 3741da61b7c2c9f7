"""The training loop."""

import hashlib
import logging
import math
import random
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from nsprolog.errors import Error, TrainingError
from nsprolog.model import Model
from nsprolog.model.model import evaluation_mode
from nsprolog.training.checkpoint import check_writable
from nsprolog.training.losses import choose_loss
from nsprolog.training.metrics import Measure, prepare_examples
from nsprolog.training.models import check_model
from nsprolog.training.processes import Processes, local_device, process_group
from nsprolog.training.reports import write_metrics
from nsprolog.training.runs import Run, RunFile
from nsprolog.training.settings import Settings, make_optimizer, rate_share

_JITTER = 0.1
_LARGE_BLOCK = 30 * 2**20
_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}"


def train(
    model: Model,
    data: Any,
    validation: Any = None,
    *,
    out: str | Path | None = None,
    restart: bool = False,
    device: str | None = None,
    progress: bool = True,
    metrics: str | Path | None = None,
    **settings: Any,
) -> Run:
    """Learn a model's networks, ``t(...)`` weights and semiring together, in place.

    data, validation: a file's name, a list or a torch `Dataset`. An item is a goal, which should
        be true, or a pair of a goal and its target. With validation data, the model ends with
        the parameters of its best epoch.
    out: the checkpoint to keep. If it holds an unfinished run, that goes on, unless `restart`.
    metrics: a CSV file for the history, which gains a row after each epoch.
    settings: the fields of `Settings`, such as `epochs`, `batch_size`, `lr` and `seed`.

    >>> from nsprolog import Program
    >>> model = Model(Program.from_string("t(_)::heads."))
    >>> run = train(model, ["heads", "heads", "heads", ("heads", 0)], epochs=100, progress=False)
    >>> round(model(["heads"]).item(), 2)
    0.75
    """
    check_model(model)
    chosen = Settings.from_keywords(settings)
    if chosen.patience and validation is None:
        raise TrainingError("early stopping needs validation data")
    if device is not None:
        model.to(local_device(device))
    with process_group(model.weights.like.device) as processes:
        for path in filter(None, [out, metrics] if processes.rank == 0 else []):
            check_writable(path)
        trainer = Trainer(model, data, validation, chosen, processes, progress)
        trainer.start(out, restart)
        return trainer.fit(metrics if processes.rank == 0 else None)


class Trainer:
    """One run. Each step's examples and random numbers follow from the seed and its number."""

    def __init__(
        self,
        model: Model,
        data: Any,
        validation: Any,
        settings: Settings,
        processes: Processes,
        progress: bool,
    ) -> None:
        self.model, self.settings, self.processes = model, settings, processes
        self.progress = progress and processes.rank == 0
        self._seed("prepare")
        self.examples = prepare_examples(model, data, self.progress)
        self.loss = choose_loss(settings.loss, model.semiring, self.examples.targets)
        self.loss.check(model.semiring, self.examples)
        if (certain := self.examples.certain) and processes.rank == 0:
            count = f"{len(certain):,} of the {len(self.examples):,} goals"
            cause = f"it holds in every world, whatever is learned; so do {count}"
            logging.getLogger(__name__).warning("%s", self.examples.fault(certain[0], cause))
        self.validate = None
        if validation is not None:
            held_out = prepare_examples(model, validation, self.progress)
            self.validate = Measure(model, held_out, self.loss, settings.predict)
        self.optimizer = make_optimizer(model, settings, self.loss)
        self.parameters = [p for group in self.optimizer.param_groups for p in group["params"]]
        self.epoch_steps = math.ceil(len(self.examples) / (settings.batch_size * processes.count))
        self.epochs = settings.epoch_count(self.epoch_steps)
        self.run = Run()
        self.best: dict[str, Tensor] | None = None
        self.file: RunFile | None = None

    def start(self, out: str | Path | None, restart: bool) -> None:
        """Give all processes the same parameters, from `out` if it holds an unfinished run."""
        # Even shares are a saddle point wherever a hidden choice could swap its outcomes.
        for _, logits in sorted(self.model.weights.named_parameters()):
            if logits.requires_grad and not logits.any() and self.optimizer.param_groups[1]["peak"]:
                logits.data += _JITTER * torch.randn(logits.shape).to(logits)
        self.processes.copy_from_first(self.model.state_dict().values())
        if out is None:
            return
        self.file = RunFile(out, self.model, self.optimizer, self._identity(), self.processes)
        if not restart and (resumed := self.file.resume()):
            self.run, self.best = resumed
            self._say(f"resuming {out} at step {self.run.step} of {self.epochs * self.epoch_steps}")

    def fit(self, metrics: str | Path | None) -> Run:
        """Train until the last epoch, or until patience runs out."""
        run, steps = self.run, self.epochs * self.epoch_steps
        written = 0
        began = time.monotonic() - run.seconds
        self.model.train()
        # Once glibc has freed a block this large, it stops handing each step's activations back
        # to the system only to fault them in again, which takes a tenth of a small network's time.
        np.empty(_LARGE_BLOCK, np.uint8)
        with self._bar(steps) as bar:
            while not run.finished:
                epoch, done = divmod(run.step, self.epoch_steps)
                bar.set_description_str(f"epoch {epoch + 1}/{self.epochs}", refresh=False)
                for count, batch in enumerate(self._batches(epoch)[done:], done + 1):
                    run.epoch_loss += self._step(batch.tolist(), rate_share(run.step, steps))
                    run.step += 1
                    run.seconds = time.monotonic() - began
                    bar.set_postfix_str(self._status(count), refresh=False)
                    bar.update()
                    if count < self.epoch_steps:
                        self._save_if_due(epoch_ended=False)
                self._end_epoch(epoch + 1)
                self._save_if_due(epoch_ended=True)
                if metrics is not None:
                    write_metrics(run.history, metrics, written)
                    written = len(run.history)
        self.model.eval()
        return run

    def _batches(self, epoch: int) -> list[Any]:
        """The shuffled examples in batches of even size, so that none is left nearly empty."""
        order = np.random.default_rng(self._mixed("order", epoch)).permutation(len(self.examples))
        return np.array_split(order, self.epoch_steps)

    def _step(self, batch: list[int], share: float) -> float:
        """Make one update from this process's part of a batch. Returns the batch's mean loss."""
        rank, count = self.processes.rank, self.processes.count
        own = batch[rank::count]
        self._seed("step", self.run.step, rank)
        loss, failure = math.nan, None
        try:
            loss = self._backward(own, len(batch))
        except Error as error:
            failure = error
        (total,) = self.processes.total([loss])
        if not math.isfinite(total):
            raise self._stop(own if not math.isfinite(loss) else [], failure)
        self.processes.sum_gradients(self.parameters)
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak"] * share
        self.optimizer.step()
        return total

    def _backward(self, indices: Sequence[int], batch_size: int) -> float:
        """Set the gradients for part of a batch. Returns its loss, or NaN if one is not finite."""
        for parameter in self.parameters:
            parameter.grad = None
        if not indices:
            return 0.0
        loss = self.loss(self.model, *self.examples.batch(indices)).losses.sum() / batch_size
        objective = loss + self.model.law_loss() * (len(indices) / batch_size)
        if objective.requires_grad:
            objective.backward()
        sums = [p.grad.sum() for p in self.parameters if p.grad is not None]
        finite = math.isfinite(torch.stack([objective.detach(), *sums]).sum())
        return loss.item() if finite else math.nan

    def _stop(self, suspects: Sequence[int], failure: Error | None) -> Error:
        """The error for a failed step, which names the first example that also fails alone."""
        after = f"training stopped at step {self.run.step + 1}"
        if self.file is not None and self.file.saved_step is not None:
            after += f", and {self.file.path} holds step {self.file.saved_step}"
        cause = failure.cause if failure else "the loss or its gradient is not finite"
        for part in self.model.networks.modules():
            for name, statistic in part.named_buffers(recurse=False):
                if name.startswith("running_"):  # the culprit has spoilt them for all examples
                    statistic.nan_to_num_(1.0, 1.0, 1.0)
        with evaluation_mode(self.model):  # batch normalisation cannot train on a single example
            for index in suspects:
                try:
                    if math.isfinite(self._backward([index], 1)):
                        continue
                except Error as error:
                    cause = error.cause + (f" (at {error.position})" if error.position else "")
                return self.examples.fault(index, f"{cause}; {after}", TrainingError)
        if suspects:
            cause = f"in its batch, {cause}; {after}"
            return failure or self.examples.fault(suspects[0], cause, TrainingError)
        return TrainingError(f"a step failed in another process; {after}")

    def _end_epoch(self, number: int) -> None:
        run = self.run
        epoch = {"epoch": number, "loss": run.epoch_loss / self.epoch_steps}
        run.epoch_loss = 0.0
        if self.validate is not None:
            self.processes.copy_from_first(self.model.buffers())
            figures = self.validate(self.settings.batch_size, self.processes)
            epoch |= {f"validation_{name}": value for name, value in figures.items()}
            lowest = (
                run.history[run.best_epoch - 1]["validation_loss"] if run.best_epoch else math.inf
            )
            if figures["loss"] < lowest:
                run.best_epoch = number
                self.best = {name: value.clone() for name, value in self.model.state_dict().items()}
        run.history.append(epoch | {"seconds": round(run.seconds, 3)})
        stale = number - (run.best_epoch or 0) >= (self.settings.patience or math.inf)
        run.finished = number == self.epochs or stale
        if run.finished:
            if self.best is not None:
                self.model.load_state_dict(self.best, strict=False)
            self.processes.copy_from_first(self.model.buffers())

    def _save_if_due(self, epoch_ended: bool) -> None:
        if self.file is not None and (self.run.finished or self.file.is_due(epoch_ended)):
            self.file.save(self.run, self.best)

    def _identity(self) -> dict[str, Any]:
        sentences = [clause.sentence for clause in self.model.program.clauses if clause.sentence]
        texts = [s.position.source.text[s.position.offset : s.end] for s in sentences]
        return {
            "program": hashlib.sha256("\n".join(texts).encode()).hexdigest()[:16],
            "semiring": self.model.semiring.spec,
            "data": self.examples.digest,
            "validation": self.validate and self.validate.examples.digest,
            "processes": self.processes.count,
            **asdict(self.settings),
            "loss": self.loss.name,
        }

    def _mixed(self, *place: object) -> int:
        digest = hashlib.sha256(repr((self.settings.seed, *place)).encode()).digest()
        return int.from_bytes(digest[:4])

    def _seed(self, *place: object) -> None:
        """Seed every generator that a network or data set may use, so no state needs saving."""
        seed = self._mixed(*place)
        random.seed(seed)
        np.random.seed(seed)
        on_cpu = self.processes.device.type == "cpu"
        (torch.default_generator.manual_seed if on_cpu else torch.manual_seed)(seed)

    def _bar(self, steps: int) -> Any:
        # In a log, a bar that is redrawn ten times a second would drown everything else.
        interval = 0.1 if sys.stderr.isatty() or "ipykernel" in sys.modules else 10
        return tqdm(
            total=steps,
            initial=self.run.step,
            disable=not self.progress,
            mininterval=interval,
            bar_format=_BAR,
        )

    def _status(self, steps_in_epoch: int) -> str:
        status = f"loss {self.run.epoch_loss / steps_in_epoch:.4g}"
        if self.validate is not None and self.run.history:
            status += f", validation {self.run.history[-1]['validation_loss']:.4g}"
        return status

    def _say(self, message: str) -> None:
        if self.progress:
            tqdm.write(message, sys.stderr)
