"""Learns how relations compose from small graphs, and tests that on larger ones.

FOLDER holds train.jsonl and test_*.jsonl, each perhaps gzipped. A line is one graph, such as
{"edges": [[0, "father", 1], [1, "sister", 2]], "query": [0, 2], "answer": "aunt"}.
"""

import argparse
import gzip
import json
import math
import sys
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from nsprolog import Error, Model, Program
from nsprolog.semirings import Bilinear
from nsprolog.syntax.terms import Term, struct
from nsprolog.training import evaluate, train

PROGRAM = Path(__file__).with_name("relations.pl")
STEPS, BATCH_SIZE = 300, 128
# The best learning rates on held-out chains, by a word in the SPEC.
RATES = {"bilinear": 0.3, "stochastic": 1.0, "": 0.1}


class Graph(NamedTuple):
    """Edges ``(from, relation, to)``, the pair of nodes that is asked about, and its relation."""

    edges: tuple[tuple[Any, str, Any], ...]
    query: tuple[Any, Any]
    answer: str


def read_graphs(path: Path) -> list[Graph]:
    """The graphs of a file with one JSON object per line."""
    try:
        data = path.read_bytes()
        text = (gzip.decompress(data) if path.suffix == ".gz" else data).decode("utf-8-sig")
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise Error(f"cannot read {path}: {error}") from None
    graphs = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                given = json.loads(line)
                start, end = given["query"]
                edges = tuple((x, str(relation), y) for x, relation, y in given["edges"])
                graphs.append(Graph(edges, (start, end), str(given["answer"])))
        except (ValueError, TypeError, KeyError) as error:
            cause = f"expected edges, a query and an answer, but found {error!r}"
            raise Error(f"{path}:{number}: {cause}") from None
    if not graphs:
        raise Error(f"{path} holds no graphs")
    return graphs


def read_folder(folder: Path) -> dict[str, list[Graph]]:
    """The graphs of ``train`` and then of each test file, by name, with test_9 before test_10."""
    files = [*folder.glob("*.jsonl.gz"), *folder.glob("*.jsonl")]
    paths = {path.name.rpartition(".jsonl")[0]: path for path in files}
    if "train" not in paths:
        raise Error(f"{folder} has no train.jsonl or train.jsonl.gz")
    tests = sorted((name for name in paths if name.startswith("test")), key=lambda x: (len(x), x))
    return {name: read_graphs(paths[name]) for name in ["train", *tests]}


def build(
    splits: dict[str, list[Graph]], semiring: str | None
) -> tuple[Model, dict[str, list[Term]]]:
    """A model with all the graphs as its facts, and the goals of each split."""
    graphs = list(dict.fromkeys(graph for split in splits.values() for graph in split))
    names = sorted({r for g in graphs for _, r, _ in g.edges} | {g.answer for g in graphs})
    program = Program.from_file(PROGRAM)
    program.add_facts("relation_name", [(name,) for name in names])
    program.add_facts("edge", [(n, *edge) for n, g in enumerate(graphs) for edge in g.edges])
    program.add_facts("asked", [(n, *g.query) for n, g in enumerate(graphs)])
    if semiring is None and len(names) > Bilinear().relations:
        semiring = f"powermean(bilinear(relations={len(names)}))"
    goals = {g: struct("answer", (n, g.answer)) for n, g in enumerate(graphs)}
    by_split = {name: [goals[graph] for graph in split] for name, split in splits.items()}
    return Model(program, semiring=semiring), by_split


def fit(model: Model, goals: list[Term], seed: int, steps: int = STEPS, **more: Any) -> None:
    """Train for the fewest whole epochs that make `steps` steps."""
    epochs = math.ceil(steps / math.ceil(len(goals) / BATCH_SIZE))
    rate = next(rate for word, rate in RATES.items() if word in (model.semiring.spec or ""))
    train(model, goals, epochs=epochs, batch_size=BATCH_SIZE, lr=rate, seed=seed, **more)


def accuracy(model: Model, goals: list[Term]) -> float:
    """The share of goals whose relation scores higher than every other."""
    return evaluate(model, goals)["hits@1"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--semiring", metavar="SPEC", help="default: powermean(bilinear)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", metavar="CHECKPOINT", help="keep the trained model here")
    chosen = parser.parse_args()
    try:
        model, goals = build(read_folder(chosen.folder), chosen.semiring)
        fit(model, goals.pop("train"), chosen.seed, out=chosen.out)
        for name, test in goals.items():
            print(f"{name}: {accuracy(model, test):.3f}", flush=True)
    except Error as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
