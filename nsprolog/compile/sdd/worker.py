"""The child process that compiles large SDDs: tasks on standard input, gates on standard output."""

import gc
import os
import pickle
import sys
import threading
from contextlib import suppress

from nsprolog.circuit import Builder
from nsprolog.compile.sdd.diagrams import compile_task
from nsprolog.compile.sdd.task import STACK_BYTES_PER_BIT, Task
from nsprolog.limits import MEGABYTE

_LARGEST_STACK_ON_WINDOWS = 255 * MEGABYTE
_PR_SET_PDEATHSIG, _SIGKILL = 1, 9


def main() -> None:
    """Serve one request, and exit with status 0 only if the whole reply was written."""
    gc.disable()
    parent, memory, first_node = pickle.load(sys.stdin.buffer)
    _end_with(parent)
    memory = _limit_memory(memory)
    tasks: list[Task] = pickle.load(sys.stdin.buffer)
    bits = max(task.problem.bit_count for task in tasks)
    stack = min(bits * STACK_BYTES_PER_BIT, memory // 2)
    try:
        threading.stack_size((16 + stack // MEGABYTE) * MEGABYTE)
    except ValueError:
        threading.stack_size(_LARGEST_STACK_ON_WINDOWS)
    thread = threading.Thread(target=_serve, args=(tasks, Builder(0, first_node), parent))
    thread.start()
    thread.join()
    os._exit(1)


def _serve(tasks: list[Task], gates: Builder, parent: int) -> None:
    results = [compile_task(task, gates, lambda: _exit_if_orphaned(parent)) for task in tasks]
    pickle.dump((results, gates.items), sys.stdout.buffer)
    sys.stdout.buffer.flush()
    os._exit(0)


def _end_with(parent: int) -> None:
    """On Linux the kernel can end this process with its parent, even in mid-operation."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, _SIGKILL)
    _exit_if_orphaned(parent)


def _exit_if_orphaned(parent: int) -> None:
    if os.name == "posix" and os.getppid() != parent:
        os._exit(1)


def _limit_memory(size: int) -> int:
    """Limit the address space, and return the limit now in force."""
    if os.name == "posix":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        soft, hard = resource.getrlimit(resource.RLIMIT_AS)
        if soft != resource.RLIM_INFINITY:
            size = min(size, soft)
        with suppress(ValueError, OSError):  # macOS does not support this limit
            resource.setrlimit(resource.RLIMIT_AS, (size, hard))
    return size
