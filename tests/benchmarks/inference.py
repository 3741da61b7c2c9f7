"""Whole `nsprolog run` processes: beside ProbLog or another nsprolog, and in several semirings.

Times are CPU seconds, children included, and memory is the peak of the largest process.
"""

import argparse
import math
import os
import random
import shlex
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from tests.benchmarks import families, networks
from tests.benchmarks.processes import Run, agree, installed, run

CLASSIC = ["grid:7", "smokers:12", "hmm:120", "bayes:150", "join:20000", "addition:2", "walk:4000"]
VARIED = ["network:17", "routes:50", "pedigree:60", "counting:70", "queens:8"]
UNTUNED = ["adder:18", "epidemic:12", "pattern:14", "knockout:16"]
WORKLOADS = CLASSIC + VARIED + UNTUNED
REACH = ["grid:10", "smokers:40", "addition:3"]
GROWTH = ["hmm:100", "bayes:150", "join:10000", "walk:10000", "network:100", "pedigree:200"]
SEMIRINGS = ["probability", "pnorm(p=2)", "maxtimes", "algebra"]
PARTS = ["peer", "reach", "growth", "shuffle", "semirings"]
NSPROLOG = [installed("nsprolog"), "run"]


class Bench:
    def __init__(self, directory, options):
        self.directory, self.timeout = Path(directory), options.timeout
        self.other, self.repeats = options.baseline, options.repeats

    def write(self, workload, shuffle=None):
        if workload.endswith(".net"):
            clauses = networks.clauses(workload)
        else:
            family, size = workload.split(":")
            clauses = getattr(families, family)(int(size), random.Random(0))
        if shuffle is not None:
            random.Random(shuffle).shuffle(clauses)
            clauses.sort(key=lambda clause: not clause.startswith(":-"))
        path = self.directory / "workload.pl"
        path.write_text("\n".join(clauses) + "\n")
        return path

    def median(self, command):
        """The median of three runs, or a single one that is long or fails."""
        runs = [run(command, self.timeout)]
        if runs[0].seconds < 2 and not runs[0].fault:
            runs += [run(command, self.timeout) for _ in range(2)]
        return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]

    def ours(self, workload, shuffle=None):
        result = self.median([*NSPROLOG, self.write(workload, shuffle)])
        if result.fault:
            sys.exit(f"nsprolog on {workload}: {result.fault}")
        return result

    def peer(self, workloads):
        """Beside ProbLog, with the better of its two compilers."""
        header("workload", "nsprolog s", "MB", "ProbLog s", "MB", "its compiler", "ratio")
        ratios = []
        for workload in workloads:
            ours = self.ours(workload)
            best, compiler, patience = Run(math.inf, 0, {}, "no answer"), "", self.timeout
            for name in "sdd", "ddnnf":
                theirs = run([installed("problog"), "-k", name, self.write(workload)], patience)
                if not theirs.fault and theirs.seconds < best.seconds:
                    best, compiler, patience = theirs, name, math.ceil(theirs.seconds)
            if best.fault:
                row(workload, *usage(ours), best.fault, "", "", "")
                continue
            if not agree(ours, best):
                sys.exit(f"the answers differ on {workload}")
            ratios.append(best.seconds / ours.seconds)
            row(workload, *usage(ours), *usage(best), compiler, f"{ratios[-1]:.1f}x")
        if ratios:
            row("geometric mean", *[""] * 5, f"{statistics.geometric_mean(ratios):.1f}x")

    def pairs(self, path):
        """Runs of both commands, up to the first fault. They take turns to go first."""
        # The other command must not import this checkout, from the path or the working folder.
        apart = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        sides = [
            lambda: run([*NSPROLOG, path], self.timeout),
            lambda: run([*self.other, "run", path], self.timeout, cwd=self.directory, env=apart),
        ]
        for repeat in range(self.repeats):
            step = (-1) ** repeat
            pair = [side() for side in sides[::step]][::step]
            yield pair
            if any(result.fault for result in pair):
                return

    def baseline(self, workloads):
        """Beside another nsprolog. A ratio is of neighbouring runs, so that drift cancels."""
        header("workload", "s", "MB", "baseline s", "MB", "time / baseline's", "quartiles")
        medians = []
        for workload in workloads:
            pairs = list(self.pairs(self.write(workload)))
            if any(result.fault for result in pairs[-1]):
                row(workload, *usage(pairs[-1][0]), *usage(pairs[-1][1]), "", "")
                continue
            if not agree(*pairs[-1]):
                sys.exit(f"the answers differ on {workload}")
            ratios = [ours.seconds / theirs.seconds for ours, theirs in pairs]
            low, median, high = statistics.quantiles(ratios, method="inclusive")
            medians.append(median)
            ours, theirs = (min(side, key=lambda run: run.seconds) for side in zip(*pairs))
            row(workload, *usage(ours), *usage(theirs), f"{median:.2f}x", f"{low:.2f}-{high:.2f}")
        if medians:
            row("geometric mean", *[""] * 4, f"{statistics.geometric_mean(medians):.2f}x", "")

    def semirings(self, workloads):
        header("workload", *SEMIRINGS)
        for workload in workloads:
            path = self.write(workload)
            runs = [self.median([*NSPROLOG, path, "--semiring", spec]) for spec in SEMIRINGS]
            cells = [result.fault or f"{result.seconds:.2f} s" for result in runs]
            for at, result in enumerate(runs):
                if at and not result.fault and not runs[0].fault:
                    cells[at] += f" ({result.seconds / runs[0].seconds:.1f}x)"
            row(workload, *cells)

    def reach(self, workloads):
        header("workload", "nsprolog s", "MB")
        for workload in workloads:
            row(workload, *usage(self.ours(workload)))

    def growth(self, workloads):
        header("workload", "s", "MB", "s at 10x the size", "MB", "time", "memory")
        for workload in (x for x in workloads if not x.endswith(".net")):
            small, large = self.ours(workload), self.ours(workload + "0")
            ratios = large.seconds / small.seconds, large.megabytes / small.megabytes
            row(workload, *usage(small), *usage(large), *(f"{ratio:.1f}x" for ratio in ratios))

    def shuffle(self, workloads):
        header("workload", "s as written", "s in 3 shuffled orders", "slowest / fastest")
        for workload in workloads:
            runs = [self.ours(workload, seed) for seed in (None, 1, 2, 3)]
            if not all(agree(runs[0], other) for other in runs):
                sys.exit(f"shuffling changes the answers on {workload}")
            times = [run.seconds for run in runs]
            shuffled = " ".join(f"{time:.2f}" for time in times[1:])
            row(workload, f"{times[0]:.2f}", shuffled, f"{max(times) / min(times):.1f}x")


def usage(run):
    return run.fault or f"{run.seconds:.2f}", f"{run.megabytes:.0f}"


def header(*names):
    print()
    row(*names)
    print("|---" * len(names) + "|")


def row(workload, *cells):
    print("| " + " | ".join([Path(workload).name.replace(":", " "), *cells]) + " |", flush=True)


def known_workload(text):
    family, _, size = text.partition(":")
    is_family = size.isdigit() and any(x.startswith(f"{family}:") for x in WORKLOADS)
    if not is_family and not (text.endswith(".net") and Path(text).is_file()):
        raise argparse.ArgumentTypeError(f"{text} is neither FAMILY:SIZE nor a .net file")
    return text


def network_files(folder):
    if not (files := sorted(Path(folder).glob("*.net"))):
        raise argparse.ArgumentTypeError(f"there is no .net file in {folder}")
    return [str(file) for file in files]


def command_line(text):
    name, *arguments = shlex.split(text) or [""]
    if not (found := shutil.which(name)):
        raise argparse.ArgumentTypeError(f"there is no command '{name}'")
    return [os.path.abspath(found), *arguments]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add, either = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    either("--parts", nargs="+", choices=PARTS, default=PARTS)
    either("--baseline", type=command_line, metavar="COMMAND", help="compare with this nsprolog")
    add("--repeats", type=int, default=9, help="pairs of runs with --baseline (default: 9)")
    add("--networks", type=network_files, default=[], metavar="FOLDER", help="Hugin .net files")
    add("--only", nargs="+", type=known_workload, help="FAMILY:SIZE or FILE.net, not the defaults")
    add("--timeout", type=int, default=20, help="CPU seconds for each process (default: 20)")
    options = parser.parse_args(arguments)
    if options.repeats < 2 or options.timeout < 1:
        parser.error("--repeats must be at least 2, and --timeout at least 1")
    tenfold = [workload + "0" for workload in GROWTH]
    defaults = {
        "peer": [CLASSIC, VARIED, UNTUNED],
        "reach": [REACH],
        "growth": [GROWTH],
        "shuffle": [CLASSIC + VARIED + REACH[:2]],
        "semirings": [WORKLOADS + options.networks],
        "baseline": [WORKLOADS, REACH + tenfold + options.networks],
    }
    with tempfile.TemporaryDirectory() as directory:
        bench = Bench(directory, options)
        for part in ["baseline"] if options.baseline else options.parts:
            for group in [options.only] if options.only else defaults[part]:
                getattr(bench, part)(group)
