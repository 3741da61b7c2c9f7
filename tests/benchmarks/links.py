"""The CPU time of a training query for links, on a graph and on ten renamed copies of it."""

import argparse
import random
import runpy
import statistics
import time
from pathlib import Path

import torch

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "programs" / "links" / "train.py"))
BATCH, STEPS = 64, 40


def milliseconds(triples, copies):
    edges = [(f"{h}/{n}", r, f"{t}/{n}") for n in range(copies) for h, r, t in triples]
    model = EXAMPLE["model_of"](edges, [], EXAMPLE["steps_for"](edges), None)
    goals = model.prepare(random.Random(0).sample(EXAMPLE["goals"](edges), BATCH * STEPS))
    optimizer, times = torch.optim.Adam(model.parameters(), fused=True), []
    for start in range(0, len(goals), BATCH):
        started = time.process_time()
        optimizer.zero_grad()
        (-model.log_prob(goals[start : start + BATCH]).mean()).backward()
        optimizer.step()
        times.append(time.process_time() - started)
    return 1e3 * statistics.median(times) / BATCH


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="it holds train.txt")
    triples = EXAMPLE["read_triples"](parser.parse_args(arguments).folder, "train")
    torch.set_num_threads(1)
    for copies in 1, 10:
        print(f"{copies * len(triples):,} edges: {milliseconds(triples, copies):.2f} ms a query")


if __name__ == "__main__":
    main()
