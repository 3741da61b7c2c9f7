"""Inductive link prediction: train on one graph, and rank missing links in another.

FOLDER and FOLDER_ind each hold train.txt, valid.txt and test.txt, whose lines are a head, a
relation and a tail with tabs between them. The reasoning is in links.pl.
"""

import argparse
import csv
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
MOST_DENSE_EXAMPLES = 16_000


def read_triples(folder: Path, *names: str) -> list[Triple]:
    """The distinct lines of some files."""
    triples = []
    for path in (folder / f"{name}.txt" for name in names):
        text = read_source(path, DataError).text
        separator = next((mark for mark in "\t;," if mark in text), " ")
        for number, line in enumerate(text.splitlines(), 1):
            cells = tuple(filter(None, map(str.strip, *csv.reader([line], delimiter=separator))))
            if cells and not line.startswith("# "):
                if len(cells) != 3:
                    raise DataError(f"{path}:{number}: expected a head, a relation and a tail")
                triples.append(cells)
    if not triples:
        raise DataError(f"{path}: there are no triples")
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
    parser.add_argument("folder", type=lambda name: Path(name).absolute())
    parser.add_argument("--semiring", help="a SPEC, in place of the program's")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, help="the most moves in a walk")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--lr", type=float, help="the peak learning rate")
    parser.add_argument("--validate", action="store_true", help="score FOLDER/valid.txt instead")
    given = parser.parse_args()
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
    steps, semiring = given.steps or steps, given.semiring or f"vector(seed={given.seed})"
    model = model_of(edges, [], steps, semiring)
    # Positive labels are learned as logarithms, which have further to go.
    rate = given.lr or (0.3 if is_positive(model.semiring) else 0.03)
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
