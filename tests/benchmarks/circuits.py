"""Forward and backward through `Circuit.evaluate`, beside KLay's log semiring.

    python -m tests.benchmarks.circuits [--sizes 3 4 5 6] [--parts fused layered learned threads]

The circuits are SDDs of seeded random 3-CNFs: shallow ones on a balanced vtree, and deep ones on a
right-linear vtree. Times are the least CPU time of a few runs on one thread, except for the
two-thread ratio, which needs wall-clock time and an idle machine.
"""

import argparse
import random
import time
from functools import cache
from itertools import cycle

import torch
from pysdd.sdd import SddManager, Vtree

from nsprolog.circuit import Assumes, Circuit
from nsprolog.semirings import tensor_semiring

PARTS = ("fused", "layered", "learned", "threads", "compiled")
BATCHES = (1, 128)
VTREES = ("balanced", "right")
# For each power of ten, a number of variables at which a 3-CNF grows to that many elements.
VARIABLES = {3: 20, 4: 30, 5: 42, 6: 56}


@cache
def random_sdd(vtree, size):
    """The first conjunction of random clauses to reach ``10**size`` elements, and its circuit."""
    count, rng = VARIABLES[size], random.Random(size)
    manager = SddManager.from_vtree(Vtree(count, vtree_type=vtree))
    node = manager.true()
    while node.size() < 10**size:
        a, b, c = (v * rng.choice([-1, 1]) for v in rng.sample(range(1, count + 1), 3))
        node &= manager.literal(a) | manager.literal(b) | manager.literal(c)
        assert not node.is_false()
    return node, Circuit.from_sdd(node)


def seconds(step, clock=time.process_time, budget=1.0):
    step()
    times = []
    while len(times) < 2 or (sum(times) < budget and len(times) < 200):
        started = clock()
        step()
        times.append(clock() - started)
    return min(times)


def probabilities(circuit, batch):
    generator = torch.Generator().manual_seed(0)
    return 0.1 + 0.8 * torch.rand(batch, circuit.var_count, generator=generator)


def training_step(compute, *inputs):
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]

    def step():
        values = compute(*inputs)
        values.sum().backward()
        return values.detach().flatten()

    return step


def our_step(circuit, spec, batch, fused=True):
    semiring, weights = tensor_semiring(spec), probabilities(circuit, batch)
    labels = [x.contiguous() for x in semiring.labels(weights.unsqueeze(-1), none=True).unbind(2)]
    return training_step(
        lambda pos, neg: circuit.evaluate(semiring, pos, neg, fused=fused), *labels
    )


def klay_step(shape, batch, semiring="log", compiled=False):
    import klay

    node, circuit = random_sdd(*shape)
    theirs = klay.Circuit()
    theirs.add_sdd(node)
    module = theirs.to_torch_module(semiring, compile=compiled)
    weights = probabilities(circuit, batch).squeeze(0)  # it is faster without a batch axis of 1
    labels = weights, 1 - weights
    return training_step(module, *(label.log() if semiring == "log" else label for label in labels))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(title, *cells):
    print(f"\n{title}\n")
    row(*cells)
    row(*["---"] * len(cells))


def beside_klay(shapes, specs, title, fused=True, semiring="log", compiled=False):
    header(
        title,
        "vtree",
        "elements",
        "batch",
        f"KLay {semiring}",
        *specs,
        *["unsmoothed"] * (not fused),
    )
    for shape in shapes:
        node, circuit = random_sdd(*shape)
        circuits = [circuit] * len(specs)
        if not fused:  # KLay does not smooth, so also time the same work as it does
            circuits.append(Circuit.from_sdd(node))
            circuits[-1].assumes = Assumes.NOTHING
        for batch in BATCHES:
            theirs = klay_step(shape, batch, semiring, compiled)
            ours = [our_step(c, spec, batch, fused) for c, spec in zip(circuits, cycle(specs))]
            torch.testing.assert_close(ours[0](), theirs(), rtol=1e-3, atol=1e-5)
            base = seconds(theirs)
            cells = (f"{1e3 * t:,.2f} ms, {base / t:.1f}x" for t in map(seconds, ours))
            row(shape[0], f"{node.size():,}", batch, f"{1e3 * base:,.1f} ms", *cells)


def learned(shapes):
    specs = "algebra(dim=4)", "flow(dim=4)", "deepset(dim=4)"
    header("Learned semirings, per element and example", "vtree", "elements", "batch", *specs)
    for shape in shapes:
        node, circuit = random_sdd(*shape)
        for batch in 1, 32:
            work = node.size() * batch
            if work < 1_000_000:  # a network's activations are kept for each of them
                times = (seconds(our_step(circuit, spec, batch)) for spec in specs)
                row(
                    shape[0],
                    f"{node.size():,}",
                    batch,
                    *(f"{1e9 * t / work:,.0f} ns" for t in times),
                )


def threads(shapes, batch=1024):
    header(
        f"Two threads, log, batch {batch}, wall-clock",
        "vtree",
        "elements",
        "one",
        "two",
        "speed-up",
    )
    for shape in shapes:
        node, circuit = random_sdd(*shape)
        step, times = our_step(circuit, "log", batch), []
        for count in 1, 2:
            torch.set_num_threads(count)
            times.append(seconds(step, time.perf_counter))
        torch.set_num_threads(1)
        cells = (f"{1e3 * t:,.1f} ms" for t in times)
        row(shape[0], f"{node.size():,}", *cells, f"{times[0] / times[1]:.2f}x")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", nargs="+", type=int, choices=VARIABLES, default=[3, 4, 5])
    parser.add_argument("--vtrees", nargs="+", choices=VTREES, default=VTREES)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS[:-1])
    options = parser.parse_args(arguments)
    shapes = [(vtree, size) for vtree in options.vtrees for size in options.sizes]
    parts = options.parts
    torch.set_num_threads(1)
    if "fused" in parts:
        beside_klay(shapes, ["log", "pnorm(p=2)", "maxtimes", "tropical"], "Fused kernels")
    if "layered" in parts:
        beside_klay(shapes, ["log"], "Layered evaluator", fused=False)
        beside_klay(shapes, ["probability"], "Layered evaluator", fused=False, semiring="real")
    if "compiled" in parts:
        beside_klay(shapes, ["log"], "Beside KLay with torch.compile", compiled=True)
    if "learned" in parts:
        learned(shapes)
    if "threads" in parts:
        threads(shapes)


if __name__ == "__main__":
    main()
