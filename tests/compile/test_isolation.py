import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from nsprolog.compile.formats.dimacs import Cnf, compile_cnf
from nsprolog.compile.sdd import isolation
from nsprolog.errors import LimitError
from nsprolog.limits import Budget, Limits
from tests.compile.test_pipeline import check
from tests.compile.worlds import Case, random_case


def hard_cnf():
    rng = random.Random(0)
    clauses = [
        tuple(x * rng.choice([1, -1]) for x in rng.sample(range(1, 201), 3)) for _ in range(400)
    ]
    return Cnf(200, clauses, {})


def workers(process=None):
    children = (process or psutil.Process()).children()
    return [x for x in children if x.status() != "zombie" and "sdd.worker" in "".join(x.cmdline())]


def test_children_of_several_threads_match_enumeration(monkeypatch):
    monkeypatch.setattr(isolation, "_SHALLOW_BITS", -1)
    cases = [random_case(random.Random(seed)) for seed in range(10)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(check, cases, [True] * len(cases)))


def test_a_diagram_too_deep_for_the_usual_stack():
    case = Case()
    coins = tuple(case.coin() for _ in range(5000))
    every = case.formula.define([coins])
    but_last = case.formula.define([(*coins[:-1], -coins[-1])])
    case.answers = [case.formula.define([(every,), (but_last,)])]
    assert case.evaluate(case.compile(only_sdds=True), [[1, 5]] * (len(coins) - 1) + [[2, 3]])[
        0
    ] == [2 + 3]


@pytest.mark.parametrize(
    ("limits", "cause"),
    [(Limits(timeout=0.3), "time limit of 0.3 s"), (Limits(memory=100), "memory limit of 100 MB")],
)
def test_limits_stop_the_child(limits, cause):
    with pytest.raises(LimitError, match=f"{cause} ran out while compiling"):
        compile_cnf(hard_cnf(), Budget(limits))
    assert not workers()


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_running_out_of_memory_is_an_error(monkeypatch):
    monkeypatch.setattr(isolation, "_default_memory", lambda: 400 * 2**20)
    with pytest.raises(LimitError, match="out of memory while compiling"):
        compile_cnf(hard_cnf())


def test_a_crash_is_an_error():
    def crash(stage, detail):
        for worker in workers():
            worker.send_signal(signal.SIGSEGV)

    with pytest.raises(LimitError, match="crashed or was killed while compiling"):
        compile_cnf(hard_cnf(), Budget(on_progress=crash))


def test_an_interrupt_leaves_no_child():
    def interrupt(stage, detail):
        if workers():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compile_cnf(hard_cnf(), Budget(on_progress=interrupt))
    assert not workers()


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_the_child_ends_with_a_killed_parent():
    code = f"from nsprolog.compile.formats.dimacs import *; compile_cnf({hard_cnf()})"
    with subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parents[2]) as parent:
        try:
            while not (found := workers(psutil.Process(parent.pid))):
                time.sleep(0.02)
            time.sleep(0.2)
        finally:
            parent.kill()
    deadline = time.monotonic() + 10
    with pytest.raises(psutil.NoSuchProcess):
        while time.monotonic() < deadline:
            if found[0].status() == "zombie":
                raise psutil.NoSuchProcess(found[0].pid)
            time.sleep(0.02)
