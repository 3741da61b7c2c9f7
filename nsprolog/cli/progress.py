"""Watches a run: a status line on a terminal, and an alarm behind the time limit."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

from nsprolog.errors import LimitError
from nsprolog.limits import Budget, Limits

_QUIET_SECONDS = 1.0
_GRACE_SECONDS = 1.0


class _StatusLine:
    """Shows the stage once a run has lasted long enough to make its user wonder."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._bar: Any = None
        self._lock = Lock()  # the sampler's threads would each start a line of their own

    def show(self, stage: str, detail: str) -> None:
        seconds = time.monotonic() - self._started
        if seconds < _QUIET_SECONDS:
            return
        text = f"[{seconds:.0f} s] {stage} {detail}"
        with self._lock:
            if self._bar is None:
                from tqdm import tqdm

                tqdm.monitor_interval = 0  # its thread would make forking the compiler unsafe
                self._bar = tqdm(desc=text, bar_format="{desc}", leave=False, miniters=1)
            self._bar.set_description_str(text, refresh=False)
            self._bar.update()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


@contextmanager
def watched(limits: Limits | None = None) -> Iterator[Budget]:
    """The budget of a run. Its progress shows on standard error, if that is a terminal."""
    line = _StatusLine()
    budget = Budget(limits, line.show if sys.stderr.isatty() else None)
    try:
        with _alarm(budget):
            yield budget
    finally:
        line.close()


@contextmanager
def _alarm(budget: Budget) -> Iterator[None]:
    """Stop code that never checks its budget, such as a user's Python predicate."""
    timeout = budget.limits.timeout
    if timeout is None or not hasattr(signal, "setitimer"):
        yield
        return

    def ring(*_: object) -> None:
        for stage in budget.running[-1:]:
            budget.check(stage)
        raise LimitError(f"the time limit of {timeout:g} s ran out")

    previous = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, timeout + _GRACE_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
