"""Time `dt` and `lfi` beside ProbLog's, as whole processes in CPU seconds."""

import argparse
import itertools
import random
import tempfile
from pathlib import Path

from tests.benchmarks import networks
from tests.benchmarks.processes import installed, run

MARKETING = """?::marketed(P) :- person(P).
0.2::keen(_). 0.3::convinced(_, _).
trusts(X, Y) :- knows(X, Y). trusts(X, Y) :- knows(Y, X).
buys(X) :- marketed(X), keen(X).
buys(X) :- trusts(X, Y), convinced(X, Y), buys(Y).
utility(buys(P), 5) :- person(P). utility(marketed(P), -2) :- person(P).
"""
OBSERVED = 0.7


def marketing(count, edges):
    people = "".join(f"person({at}). " for at in range(count))
    return [MARKETING + people + "".join(f"knows({a}, {b}). " for a, b in edges)]


def random_graph(count):
    """Connected, with 13 edges for 8 people, as in DTProbLog's example."""
    rng = random.Random(0)
    edges = {(rng.randrange(at), at) for at in range(1, count)}
    while len(edges) < count * 13 // 8:
        edges.add(tuple(sorted(rng.sample(range(count), 2))))
    return marketing(count, sorted(edges))


def band(count):
    """Each person knows the next two."""
    return marketing(count, [(a, b) for a in range(count) for b in (a + 1, a + 2) if b < count])


def small_network():
    rng, variables = random.Random(0), {}
    for at in range(8):
        parents = rng.sample(list(variables), min(at, 2))
        chances = [rng.uniform(0.1, 0.9) for _ in range(2 ** len(parents))]
        variables[f"v{at}"] = networks.Variable(2, parents, [[p, 1 - p] for p in chances])
    return variables


def learning(variables, count, is_boolean=False):
    """A network with all tables to be learned, and samples that show some of its variables."""

    def literal(name, state):
        return "\\+" * state + name if is_boolean else networks.atom(name, state)

    rng, lines, samples = random.Random(1), [], []
    for name, (states, parents, _) in variables.items():
        head = "; ".join(f"t(_)::{literal(name, at)}" for at in range(1 if is_boolean else states))
        for given in itertools.product(*(range(variables[parent].states) for parent in parents)):
            lines.append(
                head + " :- " * bool(given) + ", ".join(map(literal, parents, given)) + "."
            )
    for _ in range(count):
        world = networks.sampled(variables, variables, rng).items()
        seen = [pair for pair in world if rng.random() < OBSERVED]
        samples.append("".join(f"evidence({literal(*pair)}).\n" for pair in seen))
    return ["\n".join(lines), "---\n".join(samples)]


def main(arguments):
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks tasks", description=__doc__)
    parser.add_argument("--timeout", type=int, default=60, help="CPU seconds for each run")
    parser.add_argument("--net", help="a Bayesian network in Hugin's format, to learn as well")
    parser.add_argument("--only", default="", help="only the jobs whose names have this")
    options = parser.parse_args(arguments)
    jobs = {
        "dt, 8 people": random_graph(8),
        "dt, 16 people": random_graph(16),
        "dt, 50 people in a band": band(50),
        "lfi, 8 nodes, 5 samples": learning(small_network(), 5, True),
        "lfi, 8 nodes, 500 samples": learning(small_network(), 500, True),
    }
    if options.net:
        name = f"lfi, {Path(options.net).stem}, 1,000 samples"
        jobs[name] = learning(networks.read(options.net), 1000)
    print("| job | nsprolog | ProbLog |\n|---|---|---|")
    for name, texts in jobs.items():
        if options.only in name:
            with tempfile.TemporaryDirectory() as folder:
                files = [Path(folder, file) for file in ("model.pl", "data.ev")[: len(texts)]]
                for file, text in zip(files, texts):
                    file.write_text(text)
                tools = installed("nsprolog"), installed("problog")
                runs = [run([tool, name.split(",")[0], *files], options.timeout) for tool in tools]
            cells = [each.fault or f"{each.seconds:.2f} s" for each in runs]
            print("|", " | ".join([name, *cells]), "|", flush=True)
