"""The method approximate: its time on hard programs, its growth, and its intervals' coverage."""

import argparse
import json
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from nsprolog import Program
from nsprolog.approximate.netlist import Coins
from nsprolog.approximate.populations import Sampler
from nsprolog.compile.problem import extract
from nsprolog.inference.approximate import estimate_answers
from tests.approximate.families import FAMILIES, LOSING
from tests.benchmarks import hard, processes
from tests.benchmarks.sampled_training import chains, cosines, formulas, paths, steps
from tests.benchmarks.unseen import UNSEEN

SMALL = {"reach": 12, "grid": 4, "smokers": 6, "qmr": 14, "rare": 3, "rarepath": 10}


def times(options):
    """Whole processes on one thread, with the default options."""
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only or hard.SIZES:
            path = Path(folder, "program.pl")
            path.write_text(hard.program(name, hard.SIZES[name], 1))
            command = [sys.executable, "-m", "nsprolog", "run", path, "--method", "approximate"]
            run = processes.run(command, 120, env=os.environ | {"NUMBA_NUM_THREADS": "1"})
            rows = [line.split("\t")[1:] for line in run.answers.values()]
            ends = [(value, json.loads(span)) for value, span in rows if "[" in span]
            widest = max(ends, key=lambda row: row[1][1] - row[1][0], default=run.fault)
            print(f"{name} {hard.SIZES[name]}: {run.seconds:.1f} s, {run.megabytes:.0f} MB", widest)


def growth(_options):
    """Independent worlds a second, and again at ten times the size."""
    for name, size in ("reach", 200), ("reach", 2000), ("grid", 16), ("grid", 51):
        inquiry = Program.from_string(hard.program(name, size, 1)).inquiry()
        formula = inquiry.question.formula
        problem, numbers = extract(formula, inquiry.question.literals, [], lambda _: 2)
        weights = sum(inquiry.labelling.weights([formula.choices[n] for n in numbers]), [])
        sampler = Sampler(Coins(problem, weights).netlist([], problem.answers, False), [0])
        sampler.reject(1)
        started = time.process_time()
        worlds = sampler.reject(500).counts[-1]
        print(f"{name} {size}: {worlds / (time.process_time() - started):,.0f} worlds a second")


def solved_exactly(name, seed):
    text = hard.program(name, SMALL[name], seed)
    return text, Program.from_string(text).solve()


def coverage(options):
    """Each run has a program and a seed of its own, and the exact shortcut is off."""
    families = {name: partial(solved_exactly, name) for name in SMALL} | FAMILIES | LOSING | UNSEEN
    for name in options.only or families:
        covered, disputed = [], 0
        for seed in range(options.runs):
            text, expected = families[name](seed)
            method = f"approximate(error={options.error}, seed={seed})"
            found = estimate_answers(Program.from_string(text).inquiry(method=method), False)
            covered += [low <= expected[x] <= high for x, (low, high) in found.intervals.items()]
            disputed += bool(found.disputed)
        print(f"{name}: {sum(covered)} of {len(covered)} covered, {disputed} disputed", flush=True)


def main(arguments):
    every = times, growth, coverage, steps, cosines, paths, formulas, chains
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser("python -m tests.benchmarks approximate", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=["times", "growth"])
    parser.add_argument("--only", nargs="+", choices=[*hard.SIZES, *FAMILIES, *LOSING, *UNSEEN])
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--error", type=float, default=0.02)
    options = parser.parse_args(arguments)
    for name in options.parts:
        parts[name](options)
