"""Whole `nsprolog run` processes beside ProbLog, with the better of its sdd and ddnnf compilers.

Times are CPU seconds, children included, and memory is the peak of the largest process.
"""

import argparse
import math
import os
import random
import resource
import runpy
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks import families

SHARED = ["grid:7", "smokers:12", "hmm:120", "bayes:150", "join:20000", "addition:2", "walk:4000"]
OWN = ["network:17", "routes:50", "pedigree:60", "counting:70", "queens:8"]
UNTUNED = ["adder:18", "epidemic:12", "pattern:14", "knockout:16"]
REACH = ["grid:10", "smokers:40", "addition:3"]
GROWTH = ["hmm:100", "bayes:150", "join:10000", "walk:10000", "network:100", "pedigree:200"]
PARTS = ["peer", "reach", "growth", "shuffle"]


class Run(NamedTuple):
    seconds: float
    megabytes: float
    answers: dict | None  # None if it failed or ran out of time


def run(command, path, timeout):
    """Run one of the commands that are installed beside this Python."""
    name, *arguments = command.split()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            [Path(sys.executable).with_name(name), *arguments, path],
            stdout=output,
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (timeout, timeout)),
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        output.seek(0)
        lines = [line.rpartition(":") for line in output]
    answers = None
    if process.returncode == 0:
        answers = {"".join(atom.split()): float(value) for atom, _, value in lines}
    return Run(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, answers)


def agree(ours, theirs):
    atoms = ours.keys() | theirs.keys()
    return all(math.isclose(ours.get(x, 0), theirs.get(x, 0), abs_tol=1e-7) for x in atoms)


class Bench:
    def __init__(self, makers, directory, timeout):
        self.makers, self.directory, self.timeout = makers, Path(directory), timeout

    def write(self, workload, shuffle=None):
        family, size = workload.split(":")
        clauses = self.makers[family](int(size), random.Random(0))
        if shuffle is not None:
            random.Random(shuffle).shuffle(clauses)
            clauses.sort(key=lambda clause: not clause.startswith(":-"))
        path = self.directory / "workload.pl"
        path.write_text("\n".join(clauses) + "\n")
        return path

    def ours(self, workload, shuffle=None):
        """The median of three runs, or a single long one."""
        path = self.write(workload, shuffle)
        runs = [run("nsprolog run", path, self.timeout)]
        if runs[0].answers is None:
            sys.exit(f"nsprolog failed or ran out of time on {workload}")
        if runs[0].seconds < 2:
            runs += [run("nsprolog run", path, self.timeout) for _ in range(2)]
        return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]

    def peer(self, workloads):
        header("workload", "nsprolog s", "MB", "ProbLog s", "MB", "its compiler", "ratio")
        ratios = []
        for workload in workloads:
            ours = self.ours(workload)
            best, compiler, patience = Run(math.inf, 0, None), "", self.timeout
            for name in "sdd", "ddnnf":
                theirs = run(f"problog -k {name}", self.write(workload), patience)
                if theirs.answers is not None and theirs.seconds < best.seconds:
                    best, compiler, patience = theirs, name, math.ceil(theirs.seconds)
            if best.answers is None:
                row(workload, *usage(ours), "no answer", "", "", "")
                continue
            if not agree(ours.answers, best.answers):
                sys.exit(f"the answers differ on {workload}")
            ratios.append(best.seconds / ours.seconds)
            row(workload, *usage(ours), *usage(best), compiler, f"{ratios[-1]:.1f}x")
        if ratios:
            row("geometric mean", *[""] * 5, f"{statistics.geometric_mean(ratios):.1f}x")

    def reach(self, workloads):
        header("workload", "nsprolog s", "MB")
        for workload in workloads:
            row(workload, *usage(self.ours(workload)))

    def growth(self, workloads):
        header("workload", "s", "MB", "s at 10x the size", "MB", "time", "memory")
        for workload in workloads:
            small, large = self.ours(workload), self.ours(workload + "0")
            ratios = large.seconds / small.seconds, large.megabytes / small.megabytes
            row(workload, *usage(small), *usage(large), *(f"{ratio:.1f}x" for ratio in ratios))

    def shuffle(self, workloads):
        header("workload", "s as written", "s in 3 shuffled orders", "slowest / fastest")
        for workload in workloads:
            runs = [self.ours(workload, seed) for seed in (None, 1, 2, 3)]
            if not all(agree(runs[0].answers, other.answers) for other in runs):
                sys.exit(f"shuffling changes the answers on {workload}")
            times = [run.seconds for run in runs]
            shuffled = " ".join(f"{time:.2f}" for time in times[1:])
            row(workload, f"{times[0]:.2f}", shuffled, f"{max(times) / min(times):.1f}x")


def usage(run):
    return f"{run.seconds:.2f}", f"{run.megabytes:.0f}"


def header(*names):
    print()
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells):
    print("| " + " | ".join(cells).replace(":", " ") + " |", flush=True)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workloads", help="a Python file whose FAMILIES adds families by name")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--only", nargs="+", metavar="FAMILY:SIZE", help="in place of the defaults")
    parser.add_argument("--timeout", type=int, default=20, help="CPU seconds for each process")
    options = parser.parse_args(arguments)
    makers = dict(vars(families))
    if options.workloads:
        makers.update(runpy.run_path(options.workloads)["FAMILIES"])
    defaults = {
        "peer": [SHARED, OWN, UNTUNED],
        "reach": [REACH],
        "growth": [GROWTH],
        "shuffle": [SHARED + OWN + REACH[:2]],
    }
    for workload in options.only or ():
        if workload.partition(":")[0] not in makers:
            parser.error(f"there is no family for {workload}")
    with tempfile.TemporaryDirectory() as directory:
        bench = Bench(makers, directory, options.timeout)
        for part in options.parts:
            for group in [options.only] if options.only else defaults[part]:
                if available := [x for x in group if x.partition(":")[0] in makers]:
                    getattr(bench, part)(available)
