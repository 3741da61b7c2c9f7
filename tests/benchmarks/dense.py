"""Bayesian networks beside pyAgrum, and long sums beside a hand-written convolution.

Times are CPU seconds on one thread. Those of networks are of whole processes.
"""

import argparse
import math
import statistics
import sys
import tempfile
import time
from importlib.util import find_spec

from tests.benchmarks import networks
from tests.benchmarks.inference import NSPROLOG, Bench, header, network_files, row, usage
from tests.benchmarks.processes import agree

BATCH = 16
DIGIT = "nn(net, [X], D, [0,1,2,3,4,5,6,7,8,9]) :: digit(X, D).\n"
SUMS = {
    "recursion": "total([], 0). total([X|Xs], S) :- digit(X, D), total(Xs, R), S is D + R.",
    "accumulator": """total(L, S) :- go(L, 0, S). go([], S, S).
        go([X|Xs], A, S) :- digit(X, D), B is A + D, go(Xs, B, S).""",
    "library": "total(L, S) :- maplist(digit, L, Ds), sum_list(Ds, S).",
}


def beside_pyagrum(files, options):
    header("network", "nsprolog s", "MB", "pyAgrum s", "MB", "time / pyAgrum's", "`pnorm(p=2)` s")
    ratios = []
    with tempfile.TemporaryDirectory() as directory:
        bench = Bench(directory, options)
        for file in files:
            ours, path = bench.ours(file), bench.write(file)
            theirs = bench.median([sys.executable, networks.__file__, file])
            pnorm = bench.median([*NSPROLOG, path, "--semiring", "pnorm(p=2)"])
            if not theirs.fault and not agree(ours, theirs):
                sys.exit(f"the answers differ on {file}")
            ratios += [] if theirs.fault else [ours.seconds / theirs.seconds]
            ratio = "" if theirs.fault else f"{ratios[-1]:.2f}x"
            row(file, *usage(ours), *usage(theirs), ratio, usage(pnorm)[0])
    if ratios:
        row("geometric mean", *[""] * 4, f"{statistics.geometric_mean(ratios):.2f}x", "")


def long_sums(sizes):
    import torch

    from nsprolog import Model, Program
    from nsprolog.model import Logits

    torch.set_num_threads(1)

    def convolved(network, inputs):
        """The same log-probabilities, by a tree of convolutions in float64."""
        rows = network(inputs).double().softmax(-1)
        while len(rows) > 1:
            width, pairs = rows.shape[-1], len(rows) // 2 * BATCH
            left, right = rows[::2].reshape(1, pairs, width), rows[1::2].reshape(pairs, 1, width)
            rows = torch.conv1d(left, right.flip(-1), padding=width - 1, groups=pairs)
            rows = rows.reshape(-1, BATCH, 2 * width - 1)
        return rows[0].log()

    def step_seconds(log_prob, inputs, sums):
        times = []
        for _ in range(5):
            started = time.process_time()
            torch.nn.functional.nll_loss(log_prob(inputs), sums).backward()
            times.append(time.process_time() - started)
        return statistics.median(times)

    header("digits", "style", "semiring", "ready s", "step ms", "convolution ms")
    cases = [(style, "probability") for style in SUMS] + [("recursion", "pnorm")]
    for size in sizes:
        network, inputs = torch.nn.Linear(16, 10), torch.randn(size, BATCH, 16)
        sums, names = torch.randint(10, (size, BATCH)).sum(0), [f"X{at}" for at in range(size)]
        by_hand = step_seconds(lambda x, net=network: convolved(net, x), inputs, sums)
        for style, spec in cases:
            started = time.process_time()
            model = Model(Program.from_string(DIGIT + SUMS[style]), {"net": Logits(network)}, spec)
            layer = model.layer(f"total([{','.join(names)}], S)", inputs=names)
            found = layer.log_prob(*inputs)
            ready = time.process_time() - started
            wanted = convolved(network, inputs).float()
            if spec == "probability" and not torch.allclose(found, wanted, rtol=1e-4, atol=1e-3):
                sys.exit(f"the sums of {size} digits differ")
            ours = step_seconds(lambda x, own=layer: own.log_prob(*x), inputs, sums)
            row(
                str(size), style, spec, f"{ready:.1f}", *(f"{1e3 * x:.0f}" for x in (ours, by_hand))
            )


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--networks", type=network_files, default=[], metavar="FOLDER", help="Hugin .net files")
    add("--digits", type=int, nargs="*", default=[16, 64, 256], help="powers of two")
    add("--timeout", type=int, default=20, help="CPU seconds for each process (default: 20)")
    parser.set_defaults(baseline=None, repeats=None)
    options = parser.parse_args(arguments)
    if any(size < 2 or not math.log2(size).is_integer() for size in options.digits):
        parser.error("--digits takes powers of two")
    if options.networks and not find_spec("pyagrum"):
        parser.error("--networks needs the pyagrum package")
    if options.networks:
        beside_pyagrum(options.networks, options)
    if options.digits:
        long_sums(options.digits)
