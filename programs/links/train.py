"""Inductive link prediction: train on one graph, and rank missing links in another.

FOLDER and FOLDER_ind each hold train.txt, valid.txt and test.txt, whose lines are a head, a
relation and a tail with tabs between them. The reasoning is in links.pl.
"""

import argparse
import csv
import math
import os
import random
import sys
from pathlib import Path

from nsprolog import Model, Program
from nsprolog.errors import DataError, Error
from nsprolog.io.text import read_source
from nsprolog.semirings.labels import is_positive
from nsprolog.syntax.terms import Term, struct
from nsprolog.training import evaluate, train

Triple = tuple[str, ...]

FEWEST_STEPS, MOST_STEPS, MOST_EDGES_WALKED = 3, 5, 10_000
FEWEST_EXAMPLES_SEEN, MOST_DENSE_EXAMPLES = 6_400, 16_000


def cells(line: str, separator: str) -> Triple:
    """The values on a line, whose quotes are taken for part of a name if they do not pair up."""
    try:
        (row,) = csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True)
    except csv.Error:
        row = []
    return tuple(filter(None, map(str.strip, row if len(row) >= 3 else line.split(separator))))


def triples_in(path: Path) -> list[Triple]:
    """The lines of a file, split at whichever separator gives them three values each."""
    text = read_source(path, DataError).text
    numbered = enumerate(map(str.strip, text.split("\n")), 1)
    lines = {number: line for number, line in numbered if line and not line.startswith("# ")}
    marks = "\t" if "\t" in text else ";," if ", " in text or "; " in text else ";, "
    readings = [[cells(line, mark) for line in lines.values()] for mark in marks]
    faults = [[n for n, row in zip(lines, rows) if len(row) != 3] for rows in readings]
    if all(faults):
        raise DataError(f"{path}:{min(faults, key=len)[0]}: expected a head, a relation and a tail")
    rows, *others = (rows for rows, own in zip(readings, faults) if not own)
    if rows and others:
        raise DataError(f"{path}: its lines can be split in two ways; put tabs between the values")
    relations = [relation.lower() for _, relation, _ in rows]
    has_header = (
        relations[:1] in (["relation"], ["predicate"]) and relations[0] not in relations[1:]
    )
    return rows[has_header:]


def read_triples(folder: Path, *names: str) -> list[Triple]:
    """The distinct triples of some files."""
    paths = [folder / f"{name}.txt" for name in names]
    if not (triples := [triple for path in paths for triple in triples_in(path)]):
        raise DataError(f"{paths[-1]}: there are no triples")
    return list(dict.fromkeys(triples))


def steps_for(edges: list[Triple]) -> int:
    """How long walks can be before those from one entity follow too many edges on average."""
    neighbours: dict[str, list[str]] = {}
    for head, _, tail in edges:
        neighbours.setdefault(head, []).append(tail)
        neighbours.setdefault(tail, []).append(head)
    ends = sorted(x for head, _, tail in edges for x in (head, tail))
    reached, walked = [{x} for x in random.Random(0).choices(ends, k=200)], 0.0
    for steps in range(MOST_STEPS):
        walked += sum(len(neighbours[x]) for own in reached for x in own) / len(reached)
        if walked > MOST_EDGES_WALKED:
            return max(steps, FEWEST_STEPS)
        reached = [own.union(*map(neighbours.__getitem__, own)) for own in reached]
    return MOST_STEPS


def model_of(edges: list[Triple], asked: list[Triple], steps: int, semiring: str | None) -> Model:
    """The program on one graph."""
    program = Program.from_file(Path(__file__).with_name("links.pl"))
    program.add_facts("steps", [steps])
    program.add_facts("edge", edges)
    program.add_facts(
        "entity", sorted({x for head, _, tail in edges + asked for x in (head, tail)})
    )
    return Model(program, semiring=semiring)


def goals(triples: list[Triple]) -> list[Term]:
    """Each link, asked from both ends."""
    inverses = [(tail, struct("inverse", (relation,)), head) for head, relation, tail in triples]
    return [struct("link", triple) for triple in [*triples, *inverses]]


def main() -> None:
    """Train, test and print the filtered mean reciprocal rank."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda name: Path(os.path.abspath(name)))
    parser.add_argument("--semiring", help="a SPEC, in place of the program's")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, help="the most moves in a walk")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--lr", type=float, help="the peak learning rate")
    parser.add_argument("--validate", action="store_true", help="score FOLDER/valid.txt instead")
    given = parser.parse_args()
    if any(value is not None and value <= 0 for value in (given.steps, given.epochs, given.lr)):
        parser.error("--steps, --epochs and --lr are numbers above 0")
    edges = read_triples(given.folder, "train")
    if given.validate:
        test_edges, test = edges, read_triples(given.folder, "valid")
    else:
        unseen = given.folder.with_name(given.folder.name + "_ind")
        test_edges, test = read_triples(unseen, "train"), read_triples(unseen, "valid", "test")

    steps, examples = steps_for(edges), goals(edges)
    # A dense graph gives each example many walks, and a second pass overfits them.
    epochs = 2 if steps == MOST_STEPS else 1
    if epochs == 1 and len(examples) > MOST_DENSE_EXAMPLES:
        examples = random.Random(given.seed).sample(examples, MOST_DENSE_EXAMPLES)
    epochs = max(epochs, math.ceil(FEWEST_EXAMPLES_SEEN / len(examples)))
    steps, semiring = given.steps or steps, given.semiring or f"vector(seed={given.seed})"
    model = model_of(edges, [], steps, semiring)
    # Single numbers and positive labels are learned as logarithms, which have further to go.
    rate = given.lr or (0.3 if model.semiring.dim == 1 or is_positive(model.semiring) else 0.03)
    train(model, examples, epochs=given.epochs or epochs, batch_size=64, lr=rate, seed=given.seed)
    tested = model_of(test_edges, test, steps, semiring)
    tested.load_state_dict(model.state_dict())
    figures = evaluate(tested, goals(test), batch_size=64)
    for name in "hits@1", "hits@10", "mrr":
        print(f"{name}: {figures[name]:.3f}")


if __name__ == "__main__":
    try:
        main()
    except Error as error:
        sys.exit(str(error))
