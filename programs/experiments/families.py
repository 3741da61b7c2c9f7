"""Learn MNIST digits from a function of two, with `nsprolog train` in each learnable family."""

import argparse
import io
import json
import operator
import statistics
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from random import Random
from typing import Any

from common import log, options, print_table
from safetensors.torch import save_file

from nsprolog.cli.group import nsprolog
from nsprolog.model import load_tensors

SEMIRINGS = [
    "probability",
    "pnorm",
    "learned(pnorm)",
    "algebra",
    "flow",
    "deepset(decomposition=product)",
    "deepset",
]
FUNCTIONS = {"sum": ("+", operator.add), "product": ("*", operator.mul)}
PROGRAM = """
:- network(reader, {file}:lenet(10), [logits]).
:- tensor(image, "images.safetensors").
nn(reader, [Image], Digit, [0,1,2,3,4,5,6,7,8,9]) :: digit(Image, Digit).
result(Left, Right, Result) :- digit(Left, A), digit(Right, B), Result is A {sign} B.
"""


def command(*words: object) -> dict[str, Any]:
    """Run a subcommand of nsprolog, and return its figures."""
    with redirect_stdout(io.StringIO()) as output:
        if status := nsprolog([*map(str, words), "--format", "json"], standalone_mode=False):
            raise SystemExit(status)
    return json.loads(output.getvalue())


def write_task(folder: Path, function: str, labels: dict[str, list[int]]) -> None:
    """The program, and examples that put each image in one pair and give only the pair's result."""
    sign, apply = FUNCTIONS[function]
    file = json.dumps(str(Path(__file__).resolve().parents[1] / "handwriting.py"))
    (folder / "digits.pl").write_text(PROGRAM.format(file=file, sign=sign))
    for part, digits in labels.items():
        order = Random(0).sample(range(len(digits)), len(digits))
        rows = (
            f"result(tensor(image({part},{a})), tensor(image({part},{b})), "
            f"{apply(digits[a], digits[b])})\n"
            for a, b in zip(order[::2], order[1::2])
        )
        (folder / f"{part}.csv").write_text("query\n" + "".join(rows))


def accuracy(folder: Path, semiring: str, seed: int, epochs: int) -> float:
    """Train with default options, and return the percentage of test results that are right."""
    program, out = folder / "digits.pl", folder / "model.safetensors"
    settings = "--semiring", semiring, "--seed", seed, "--epochs", epochs
    command("train", program, "--data", folder / "train.csv", "--out", out, *settings)
    test = "--data", folder / "test.csv", "--predict", -1
    figures = command("evaluate", program, "--load", out, *test)
    out.unlink()
    return 100 * figures["accuracy"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--semirings", nargs="+", default=SEMIRINGS, metavar="SPEC")
    parser.add_argument("--functions", nargs="+", default=[*FUNCTIONS], choices=FUNCTIONS)
    parser.add_argument("--epochs", type=int, default=1, help="default: 1")
    parser.add_argument("--validate", action="store_true", help="test on 10,000 training images")
    given = options(parser, mnist="a folder with MNIST's four gzipped IDX files")

    def load(name: str) -> dict[str, Any]:
        train, test = (
            load_tensors(given.mnist / f"{s}-{name}-ubyte.gz") for s in ("train", "t10k")
        )
        if given.validate:
            train, test = train[:-10_000], train[-10_000:]
        size = 64 if given.quick else None
        return {"train": train[:size].clone(), "test": test[:size].clone()}

    labels = {part: digits.tolist() for part, digits in load("labels-idx1").items()}
    with tempfile.TemporaryDirectory() as name:
        save_file(load("images-idx3"), (folder := Path(name)) / "images.safetensors")
        for function in given.functions:
            write_task(folder, function, labels)
            rows = []
            for semiring in given.semirings:
                found = []
                for seed in given.seeds:
                    found.append(accuracy(folder, semiring, seed, given.epochs))
                    log(function, semiring, seed, f"{found[-1]:.2f}")
                figures = *found, statistics.mean(found)
                rows.append([f"`{semiring}`", *(f"{figure:.2f}" for figure in figures)])
            print_table([function, *(f"seed {seed}" for seed in given.seeds), "mean"], rows)


if __name__ == "__main__":
    main()
