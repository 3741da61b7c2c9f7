"""Runs a command that prints ``atom: value`` lines, and measures it from outside."""

import math
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple


class Run(NamedTuple):
    seconds: float
    megabytes: float
    answers: dict[str, str]
    fault: str  # empty if it answered in time


def installed(name):
    """The command of this name beside this Python."""
    return Path(sys.executable).with_name(name)


def run(command, timeout, **options):
    """One run, with `timeout` CPU seconds for each of its processes. `options` are `Popen`'s."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            command,
            stdout=output,
            stderr=errors,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (timeout, timeout)),
            **options,
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        lines, cause = [line.rpartition(":") for line in output], errors.readline().strip()
    seconds, fault = usage.ru_utime + usage.ru_stime, ""
    if process.returncode:
        # The kernel's limit and its account of the time differ by a few ticks.
        is_late = seconds > 0.95 * timeout - 0.1
        fault = f"over {timeout} s" if is_late else f"status {process.returncode} {cause}".strip()
    answers = {"".join(atom.split()): value for atom, _, value in lines}
    return Run(seconds, usage.ru_maxrss / 1024, answers, fault)


def agree(first, second):
    """Whether two runs print the same probabilities. An answer that is left out counts as 0."""
    return all(
        math.isclose(*(float(run.answers.get(atom, 0)) for run in (first, second)), abs_tol=1e-7)
        for atom in first.answers.keys() | second.answers.keys()
    )
