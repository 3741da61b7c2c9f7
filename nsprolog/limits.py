"""Limits on one run, and the budget through which each stage watches them."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import NamedTuple

from nsprolog.errors import LimitError, Position

MEGABYTE = 2**20
# A short run cannot fill the machine, so it need not import psutil to look.
_GRACE_SECONDS = 2
_SECONDS_BETWEEN_LOOKS = 0.005  # asking the system about memory is slow


class Limits(NamedTuple):
    """How much one run may use. `None` means no limit.

    timeout: seconds of wall-clock time.
    memory: megabytes that the run may add to the process, its compiler included.
    ground_size: distinct calls and answers that grounding may hold.
    depth: calls that may be in progress at once.
    steps: calls and retries that grounding may make.

    >>> Limits(timeout=10, memory=2000).timeout
    10
    """

    timeout: float | None = None
    memory: float | None = None
    ground_size: int = 4_000_000
    depth: int = 1_000_000
    steps: int = 60_000_000


class Budget:
    """The limits of a run that has started, with the time and sizes of its stages.

    `on_progress(stage, detail)` is called at each check, several times a second.
    `running` has the stages that have begun and not ended.
    """

    is_cheap = False

    def __init__(
        self, limits: Limits | None = None, on_progress: Callable[[str, str], None] | None = None
    ) -> None:
        self.limits = limits or Limits()
        self.on_progress = on_progress
        self.seconds: dict[str, float] = {}
        self.running: list[str] = []
        self.sizes: dict[str, dict[str, int]] = {}
        self._started, self._next_look = time.monotonic(), 0.0
        self._memory_at_start = 0 if self.limits.memory is None else resident_bytes()

    def cheap(self) -> "Budget":
        """The same budget, for a caller that would rather give up than compile anything costly."""
        budget = copy(self)
        budget.is_cheap = True
        return budget

    def limited(self, steps: int, ground_size: int | None = None) -> "Budget":
        """The same budget, for a search that is worth only so many steps, or calls and answers."""
        budget, limits = copy(self), self.limits
        size = min(ground_size or limits.ground_size, limits.ground_size)
        budget.limits = limits._replace(steps=min(steps, limits.steps), ground_size=size)
        return budget

    @property
    def is_spent(self) -> bool:
        """Whether the time or the memory has run out."""
        try:
            self.check("")
        except LimitError:
            return True
        return False

    @contextmanager
    def stage(self, name: str) -> Iterator[dict[str, int]]:
        """Time a stage, which may write its sizes into the dictionary that it gets."""
        started, before = time.perf_counter(), sum(self.seconds.values())
        self.running.append(name)
        try:
            yield self.sizes.setdefault(name, {})
        except MemoryError:
            raise LimitError(f"out of memory while {name}") from None
        finally:
            self.running.pop()
            within = sum(self.seconds.values()) - before  # the stages of subqueries
            own = time.perf_counter() - started - within
            self.seconds[name] = self.seconds.get(name, 0.0) + own

    def bytes_left(self) -> float | None:
        """The memory that the run may still take, if there is a limit."""
        if self.limits.memory is None:
            return None
        return self.limits.memory * MEGABYTE - (resident_bytes() - self._memory_at_start)

    def check(self, stage: str, detail: str = "", position: Position | None = None) -> None:
        """Raise `LimitError`, blaming `stage` and `detail`, if time or memory has run out."""
        if self.on_progress is not None:
            self.on_progress(stage, detail)
        doing = f"{stage} {detail}".rstrip()
        timeout, elapsed = self.limits.timeout, time.monotonic() - self._started
        if timeout is not None and elapsed > timeout:
            for other, seconds in self.seconds.items():
                if other != stage and seconds > elapsed / 2:  # it has left the rest no time
                    doing, position = other, None
            raise LimitError(f"the time limit of {timeout:g} s ran out while {doing}", position)
        if elapsed < self._next_look:
            return
        left = self.bytes_left()
        if left is not None and left < 0:
            limit = self.limits.memory
            raise LimitError(f"the memory limit of {limit:g} MB ran out while {doing}", position)
        if self.limits.memory is None and elapsed > _GRACE_SECONDS and _machine_is_nearly_full():
            raise LimitError(f"the machine's memory ran out while {doing}", position)
        self._next_look = elapsed + _SECONDS_BETWEEN_LOOKS


@contextmanager
def collection_paused() -> Iterator[None]:
    """Hold off the cycle collector, which would take a third of the time of building terms."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _machine_is_nearly_full() -> bool:
    import psutil

    memory = psutil.virtual_memory()
    return bool(memory.available < min(memory.total / 20, 500 * MEGABYTE))


def resident_bytes(pid: int | None = None) -> int:
    """The physical memory that a process, by default this one, now holds."""
    import psutil

    return int(psutil.Process(pid).memory_info().rss)
