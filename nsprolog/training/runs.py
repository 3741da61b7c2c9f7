"""The state of a run, and the checkpoint file from which it can go on."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from nsprolog.errors import DataError
from nsprolog.io.outputs import replace_files
from nsprolog.model import Model
from nsprolog.training.checkpoint import Checkpoint, read_bytes
from nsprolog.training.examples import Examples
from nsprolog.training.fingerprints import EXAMPLES, START
from nsprolog.training.models import is_own, owner_of, restore, settings_of, was_loaded
from nsprolog.training.processes import Processes
from nsprolog.training.reports import Epoch

_SECONDS_BETWEEN_SAVES = 30
# An epoch's end is saved only while saving takes less than this share of the time.
_SAVING_SHARE = 0.02
_RESTART = "to replace it, pass --restart (restart=True in Python)"


@dataclass
class Run:
    """How far training has come.

    history: for each epoch, its number, mean loss, validation figures and the seconds so far.
    best_epoch: the epoch of the lowest validation loss, whose parameters are the result.
    step, epoch_loss, seconds: the updates made, the loss summed over this epoch, and the time.
    """

    history: list[Epoch] = field(default_factory=list)
    best_epoch: int | None = None
    step: int = 0
    epoch_loss: float = 0.0
    seconds: float = 0.0
    finished: bool = False


class RunFile:
    """The checkpoint of a run, which the first process writes.

    `identity` holds all that must be the same for a run to go on to the same result: the
    settings, and under ``digests`` those of all that was loaded.
    """

    def __init__(
        self,
        path: str | Path,
        model: Model,
        optimizer: Optimizer,
        identity: dict[str, Any],
        processes: Processes,
        examples: Sequence[Examples] = (),
    ) -> None:
        self._examples = examples
        self.path, self.identity, self.processes = path, identity, processes
        self.model, self.optimizer = model, optimizer
        self._owner = owner_of(model, path)
        self.saved_step: int | None = None
        self._saved_at = time.monotonic()
        self._saving_took = 0.0
        names = {parameter: name for name, parameter in model.named_parameters()}
        self._parameters = [p for group in optimizer.param_groups for p in group["params"]]
        self._names = [names[parameter] for parameter in self._parameters]

    def is_due(self, epoch_ended: bool) -> bool:
        """Whether it is time to save."""
        wait = max(self._saving_took / _SAVING_SHARE, 0 if epoch_ended else _SECONDS_BETWEEN_SAVES)
        return time.monotonic() - self._saved_at >= wait

    def save(self, run: Run, best: dict[str, Tensor], first: dict[str, Tensor]) -> None:
        """Write the run, with the `best` parameters, if there are any, as the ones to use."""
        started = time.monotonic()
        if self.processes.rank == 0:
            slots = {
                f"{self._names[number]}.{slot}": value
                for number, state in self.optimizer.state_dict()["state"].items()
                for slot, value in state.items()
            }
            sections = {
                "model": best or self.model.state_dict(),
                "optimizer": slots,
                "first": first,
            }
            if best and not run.finished:
                sections["latest"] = self.model.state_dict()
            header = {**settings_of(self.model), **self._owner, "settings": self.identity}
            saved = Checkpoint(header | {"run": asdict(run)}, sections)
            replace_files([(self.path, saved.to_bytes())])
        self.saved_step, self._saved_at = run.step, time.monotonic()
        self._saving_took = self._saved_at - started

    def resume(self) -> tuple[Run, dict[str, Tensor], dict[str, Tensor]] | None:
        """Load the unfinished run that the file holds. Returns what `save` was given."""
        saved = self._read()
        if saved is None:
            return None
        if saved.header.get("run", {}).get("finished", True):
            if not is_own(self.model, saved, self.path):
                raise DataError(f"{self.path} is the checkpoint of another program; {_RESTART}")
            return None
        if other := next(self._differences(saved.header["settings"]), None):
            raise DataError(f"{self.path} holds an unfinished run with {other}; {_RESTART}")
        if "digests" not in saved.header["settings"] and self.processes.rank == 0:
            notice = "%s does not record its tables, tensors or code, so they must be as they were"
            logging.getLogger(__name__).warning(notice, self.path)
        restore(self.model, saved.sections.get("latest", saved.sections["model"]), self.path)
        numbers = {name: number for number, name in enumerate(self._names)}
        state: dict[int, dict[str, Tensor]] = {}
        for key, tensor in saved.sections.get("optimizer", {}).items():
            name, _, slot = key.rpartition(".")
            if name not in numbers:
                raise DataError(f"{self.path} holds a run that also trains {name}; {_RESTART}")
            # The fused optimiser needs its moments laid out in memory like their parameter.
            like = tensor if slot == "step" else self._parameters[numbers[name]]
            state.setdefault(numbers[name], {})[slot] = torch.empty_like(like).copy_(tensor)
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
        run = Run(**saved.header["run"])
        self.saved_step = run.step
        best = saved.sections["model"] if "latest" in saved.sections else {}
        return run, dict(best), dict(saved.sections.get("first", {}))

    def _differences(self, settings: dict[str, Any]) -> Iterator[str]:
        # A run that replaces the checkpoint that it began from no longer has that start.
        starts = ("semiring", START) if was_loaded(self.model, self.path) else ()
        for name, value in self.identity.items():
            if name not in (*starts, "digests") and (before := settings.get(name)) != value:
                hashed = name in ("program", "data", "validation")
                yield f"different {name}" if hashed else f"{name} {before}, not {value}"
        for name, before in settings.get("digests", {}).items():
            if name in starts or before == self.identity["digests"].get(name):
                continue
            # Items that are augmented at random have nothing that stays the same.
            if name != EXAMPLES or not any(each.is_augmented() for each in self._examples):
                yield f"different {name}"

    def _read(self) -> Checkpoint | None:
        found = self.processes.rank == 0 and Path(self.path).is_file()
        content = self.processes.bytes_from_first(read_bytes(self.path) if found else b"")
        try:
            return Checkpoint.from_bytes(content, self.path) if content else None
        except DataError as error:
            raise DataError(f"{error.cause}; {_RESTART}") from None
