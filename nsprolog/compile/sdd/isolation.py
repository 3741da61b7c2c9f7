"""Running PySDD where it cannot hurt the caller.

PySDD ignores Ctrl-C during an operation, recurses on the C stack, and exits the process when
memory runs out. So only compiles that are provably small run here. The others go to a fresh
interpreter, which shares no threads, locks or libraries with this one.
"""

import os
import sys
from math import inf
from mmap import mmap
from typing import Any

from nsprolog.circuit import Builder
from nsprolog.compile.problem import STAGE
from nsprolog.compile.sdd.task import STACK_BYTES_PER_BIT, Task
from nsprolog.errors import LimitError
from nsprolog.limits import MEGABYTE, Budget, resident_bytes

# One operation visits at most one pair of nodes per assignment, and at most every pair of nodes.
_FEW_BITS, _MAX_PAIRS = 18, 4_000_000
_SHALLOW_BITS = 64
_WINDOWS_STACK_BYTES, _OWN_STACK_BYTES = 2_000_000, 700_000  # all there is; what callers may use
_SMALL_ELEMENTS, _SMALL_BYTES = 300_000, 600 * MEGABYTE
_POLL_SECONDS = 0.1
_START_UP_BYTES = 400 * MEGABYTE  # address space that Python and PySDD reserve but hardly touch
_BOOT = f"import sys; sys.path[:] = sys.argv[1:]; from {__package__}.worker import main; main()"
_ADVICE = "the formula is too hard to compile exactly"


def compile_tasks(tasks: list[Task], gates: Builder, budget: Budget) -> list[Any]:
    """The result of each task, or `None` where it went past its limit."""
    results: list[Any] = [None] * len(tasks)
    large = []
    for at, task in enumerate(tasks):
        if _is_safe_here(task):
            results[at] = _compile_here(task, gates, budget)
            if results[at] or task.limit <= _SMALL_ELEMENTS:
                continue
        large.append(at)
    if large:
        for at, result in zip(large, _compile_apart([tasks[at] for at in large], gates, budget)):
            results[at] = result
    return results


def _compile_here(task: Task, gates: Builder, budget: Budget) -> Any:
    from nsprolog.compile.sdd.diagrams import compile_task

    max_pairs = inf if task.problem.bit_count <= _FEW_BITS else _MAX_PAIRS
    small = task._replace(limit=min(task.limit, _SMALL_ELEMENTS), max_pairs=max_pairs)
    return compile_task(small, gates, lambda: budget.check(STAGE))


def _is_safe_here(task: Task) -> bool:
    deepest = min(_SHALLOW_BITS, (_stack_bytes() - _OWN_STACK_BYTES) / STACK_BYTES_PER_BIT)
    if task.problem.bit_count > deepest or task.problem.rule_count > _SMALL_ELEMENTS:
        return False
    try:  # under a limit on address space, even a small compile may find no room
        mmap(-1, _SMALL_BYTES).close()
    except OSError:
        return False
    return True


def _stack_bytes() -> int:
    """The size of this thread's stack. Where no limit says, it is taken to be as on Windows."""
    try:
        import resource
    except ImportError:
        return _WINDOWS_STACK_BYTES
    size = resource.getrlimit(resource.RLIMIT_STACK)[0]
    return _WINDOWS_STACK_BYTES if size == resource.RLIM_INFINITY else size


def _compile_apart(tasks: list[Task], gates: Builder, budget: Budget) -> list[Any]:
    import pickle
    import subprocess
    import tempfile

    allowed, seconds = budget.bytes_left(), sum(task.seconds for task in tasks)
    memory = _default_memory() if allowed is None else max(int(allowed), 0) + _START_UP_BYTES
    with tempfile.TemporaryFile() as request:
        pickle.dump((os.getpid(), memory, gates.next_node), request)
        pickle.dump(tasks, request)
        request.seek(0)
        command = [sys.executable, "-S", "-c", _BOOT, *_import_path()]
        pipe = subprocess.PIPE
        try:
            # In a session of its own it gets no Ctrl-C, and is stopped from here instead.
            child = subprocess.Popen(
                command, stdin=request, stdout=pipe, stderr=pipe, start_new_session=True
            )
        except OSError as error:
            raise LimitError(f"could not start a process for {STAGE}: {error}") from None
        with child:
            try:
                while True:
                    try:
                        reply, complaint = child.communicate(timeout=_POLL_SECONDS)
                        break
                    except subprocess.TimeoutExpired:
                        budget.check(STAGE)
                        if seconds < inf and _child_seconds(child.pid) > seconds:
                            return [None] * len(tasks)
                        if allowed is not None and _child_bytes(child.pid) > allowed:
                            raise LimitError(_out_of_memory(budget)) from None
            finally:
                child.kill()
                child.wait()
    if child.returncode:
        last_words = complaint.decode(errors="replace").strip().rpartition("\n")[2]
        if any(sign in last_words for sign in ("alloc", "MemoryError", "start new thread")):
            raise LimitError(_out_of_memory(budget))
        cause = last_words or f"exit status {child.returncode}"
        raise LimitError(
            f"the SDD library crashed or was killed while {STAGE} ({cause}): {_ADVICE}"
        )
    results, items = pickle.loads(reply)
    gates.items += items
    return results


def _import_path() -> list[str]:
    """Where the child finds both packages without the start-up hooks of editable installs."""
    from importlib.util import find_spec

    specs = filter(None, map(find_spec, ("nsprolog", "pysdd")))
    homes = [os.path.dirname(os.path.dirname(spec.origin or "")) for spec in specs]
    # On Windows, part of the standard library is in DLLs, beside Lib.
    standard = os.path.dirname(os.__file__), sys.base_prefix, sys.base_exec_prefix
    paths = [path for path in map(str, sys.path) if path.startswith(standard)]
    return [path for path in paths if not path.endswith("-packages")] + homes


def _default_memory() -> int:
    """Half of the machine's memory, which leaves room for the caller and the result, up to 8 GB."""
    import psutil

    return min(int(psutil.virtual_memory().total) // 2, 8192 * MEGABYTE)


def _child_bytes(pid: int) -> int:
    import psutil

    try:
        return resident_bytes(pid)
    except psutil.Error:  # it has just ended
        return 0


def _child_seconds(pid: int) -> float:
    import psutil

    try:
        return float(sum(psutil.Process(pid).cpu_times()[:2]))
    except psutil.Error:  # it has just ended
        return 0


def _out_of_memory(budget: Budget) -> str:
    limit = budget.limits.memory
    what = "out of memory" if limit is None else f"the memory limit of {limit:g} MB ran out"
    return f"{what} while {STAGE}: {_ADVICE}"
