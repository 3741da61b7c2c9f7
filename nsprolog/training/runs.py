"""The state of a run, and the checkpoint file from which it can go on."""

import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from nsprolog.errors import DataError
from nsprolog.model import Model
from nsprolog.training.checkpoint import Checkpoint, read_bytes, write_atomically
from nsprolog.training.models import restore, settings_of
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

    `identity` holds all that must be the same for a run to go on to the same result.
    """

    def __init__(
        self,
        path: str | Path,
        model: Model,
        optimizer: Optimizer,
        identity: dict[str, Any],
        processes: Processes,
    ) -> None:
        self.path, self.identity, self.processes = path, identity, processes
        self.model, self.optimizer = model, optimizer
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
            header = {**settings_of(self.model), "settings": self.identity}
            saved = Checkpoint(header | {"run": asdict(run)}, sections)
            write_atomically(self.path, saved.to_bytes())
        self.saved_step, self._saved_at = run.step, time.monotonic()
        self._saving_took = self._saved_at - started

    def resume(self) -> tuple[Run, dict[str, Tensor], dict[str, Tensor]] | None:
        """Load the unfinished run that the file holds. Returns what `save` was given."""
        saved = self._read()
        if saved is None or saved.header.get("run", {}).get("finished", True):
            return None
        for name, value in self.identity.items():
            if (before := saved.header["settings"].get(name)) != value:
                hashed = name in ("program", "data", "validation")
                other = f"different {name}" if hashed else f"{name} {before}, not {value}"
                raise DataError(f"{self.path} holds an unfinished run with {other}; {_RESTART}")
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

    def _read(self) -> Checkpoint | None:
        found = self.processes.rank == 0 and Path(self.path).is_file()
        content = self.processes.bytes_from_first(read_bytes(self.path) if found else b"")
        try:
            return Checkpoint.from_bytes(content, self.path) if content else None
        except DataError as error:
            raise DataError(f"{error.cause}; {_RESTART}") from None
