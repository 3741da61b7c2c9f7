"""Running many independent jobs on all cores, once they are seen to take long enough."""

import multiprocessing
import os
import signal
import time
import warnings
from collections.abc import Callable, Generator, Iterator
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from nsprolog.errors import Error, LimitError

T = TypeVar("T")

_WORTH_SECONDS = 0.5
_MOST_WORKERS = 8  # each may grow tables of its own
_POLL_SECONDS = 0.1


def run_jobs(
    work: Callable[[int], T], count: int, check: Callable[[], None]
) -> Generator[tuple[int, T], None, None]:
    """Each number below `count` with ``work(number)``, in any order. `check` may stop the wait."""
    started = time.perf_counter()
    for number in range(count):
        spent, left = time.perf_counter() - started, count - number
        is_long = spent > _WORTH_SECONDS / 2 and spent / max(number, 1) * left > _WORTH_SECONDS
        if is_long and (workers := min(_cores(), left)) > 1:
            yield from _in_parallel(work, range(number, count), workers, check)
            return
        yield number, work(number)


def _cores() -> int:
    # Only a fork shares a program's Python functions and the tables so far. It is unsafe on macOS,
    # which like Windows lacks this function.
    if not hasattr(os, "sched_getaffinity") or multiprocessing.current_process().daemon:
        return 1
    return min(len(os.sched_getaffinity(0)), _MOST_WORKERS)


def _in_parallel(
    work: Callable[[int], T], numbers: range, workers: int, check: Callable[[], None]
) -> Iterator[tuple[int, T]]:
    context = multiprocessing.get_context("fork")
    children: dict[Any, Any] = {}
    try:
        for first in range(workers):
            reader, writer = context.Pipe(duplex=False)
            share = numbers[first::workers]
            arguments = work, share, writer, [reader, *children]
            child = context.Process(target=_serve, args=arguments, daemon=True)
            try:
                with warnings.catch_warnings(), writer:
                    # The warning is about threads, and the child never uses torch's.
                    warnings.simplefilter("ignore", DeprecationWarning)
                    child.start()
            except OSError:  # no room for another process
                reader.close()
                yield from ((number, work(number)) for number in share)
            else:
                children[reader] = child
        busy = list(children)
        while busy:
            check()
            ready: list[Any] = wait(busy, _POLL_SECONDS)
            for reader in ready:
                try:
                    reply = reader.recv()
                except (EOFError, OSError):
                    raise LimitError(
                        "a process died while grounding, perhaps out of memory"
                    ) from None
                if isinstance(reply, Error):
                    raise reply
                if reply is None:
                    busy.remove(reader)
                else:
                    yield reply
    finally:
        for reader, child in children.items():
            child.kill()
            child.join()
            reader.close()


def _serve(
    work: Callable[[int], T], numbers: range, writer: Connection, readers: list[Any]
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    for reader in readers:  # so that writing ends this process if its parent is gone
        reader.close()
    try:
        for number in numbers:
            writer.send((number, work(number)))
        writer.send(None)
    except Error as error:
        writer.send(error)
