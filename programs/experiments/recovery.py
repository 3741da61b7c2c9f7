"""Recover a hidden operator from programs of at most 8 choices, and test on 80 to 100."""

import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from collections import defaultdict
from pathlib import Path
from random import Random

import torch
from common import log, options, plot_seeds, print_table, summary
from routes import OPERATORS, TEST_SIZES, TRAINING_SIZES, Operator, error, formulas_of, program
from torch import Tensor

from nsprolog import Program
from nsprolog.analysis.check_known import name_algebra
from nsprolog.semirings import Algebra, Learned, PNorm, Semiring, tensor_semiring
from nsprolog.training import load_model
from nsprolog.training.formulas import FormulaBatch
from nsprolog.training.formulas_fit import fit_formulas

# These are tried in turn, until one fits held-out programs as well as the noise allows.
EXACT = [
    "pnorm",
    "learned(pnorm, hidden=0)",
    "algebra(dim=2, layers=0, hidden=0)",
    "algebra(dim=3, layers=0, hidden=0)",
]
GOOD_ENOUGH, NOISE_MARGIN = 1e-3, 1.25
PROGRAMS = 128


class Data:
    """Random programs with the operator's values, and those values as a user would record them."""

    def __init__(
        self, operator: Operator, random: Random, sizes: range, count: int, noise: float
    ) -> None:
        self.operator, self.text = operator, program(operator, random, sizes, count)
        exact = formulas_of(operator, self.text, count)
        self.batch = FormulaBatch(exact)
        values = torch.stack([formula.target for formula in exact])
        factors = values.new_tensor([1 + noise * random.gauss() for _ in exact])
        values = values.exp() if operator.in_logs else values
        self.recorded = values * factors
        self.own_misfit = ((values - self.recorded).norm() / self.recorded.norm()).item()
        self.formulas = [f._replace(target=value) for f, value in zip(exact, self.recorded)]

    def values(self, semiring: Semiring) -> Tensor:
        """A semiring's values, in float64 so that long products keep their digits."""
        with torch.no_grad():
            return self.batch.evaluate(semiring.double().eval())

    def misfit(self, semiring: Semiring) -> float:
        """The root-mean-square distance from the recorded values, as a share of their size."""
        distance = (self.values(semiring) - self.recorded).norm() / self.recorded.norm()
        return distance.nan_to_num(torch.inf).item()

    def error(self, semiring: Semiring) -> float:
        """The error against the operator's own values."""
        values = self.values(semiring)
        return error(values.log() if self.operator.in_logs else values, self.batch.targets)


def by_function(spec: str, data: Data, seed: int, quick: bool) -> Semiring:
    """What `fit_formulas` makes of a SPEC."""
    torch.manual_seed(seed)
    semiring = tensor_semiring(spec)
    if quick:
        fit_formulas(semiring, data.formulas, steps=2, polish=0)
    else:
        fit_formulas(semiring, data.formulas)
    return semiring


def by_command(spec: str, data: Data, seed: int, quick: bool) -> Semiring:
    """What `nsprolog train` makes of a SPEC, given a program and a CSV file."""
    rows = [f"route({number}),{value}" for number, value in enumerate(data.recorded.tolist())]
    with tempfile.TemporaryDirectory() as folder:
        source, table, out = (Path(folder, name) for name in ("a.pl", "a.csv", "a.ckpt"))
        source.write_text(data.text)
        table.write_text("\n".join(["query,target", *rows]))
        words = ["train", source, "--data", table, "--out", out, "--semiring", spec, "--seed", seed]
        words += ["--epochs", 1, "--polish", 0] if quick else []
        command = [sys.executable, "-m", "nsprolog", *map(str, words)]
        subprocess.run(command, check=True, stdout=sys.stderr)
        return load_model(Program.from_file(source), out).semiring


def reading(semiring: Semiring) -> str:
    """What a trained semiring has become."""
    if isinstance(semiring, Algebra):
        return name_algebra(semiring.modulus)
    norm = semiring.inner if isinstance(semiring, Learned) else semiring
    return f"p = {norm.p.item():.7g}" if isinstance(norm, PNorm) else ""


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--noise", type=float, default=0.0, help="on each target, such as 0.05")
    parser.add_argument("--programs", type=int, default=PROGRAMS, help="how many to train on")
    parser.add_argument("--specs", nargs="+", help="fit each of these, and choose among none")
    parser.add_argument("--operators", nargs="+", choices=OPERATORS, default=list(OPERATORS))
    parser.add_argument("--command", action="store_true", help="fit with nsprolog train")
    given = options(parser)
    fit = by_command if given.command else by_function
    ladders = {f"`{spec}`": [spec] for spec in given.specs or ()} or {"exact family": EXACT}
    small: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    large: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    findings = []
    for name in given.operators:
        operator = OPERATORS[name]
        near = Data(operator, Random("near"), TRAINING_SIZES, PROGRAMS, 0)
        far = Data(operator, Random("far"), TEST_SIZES, 2 if given.quick else 40, 0)
        for seed in given.seeds:
            random = Random(seed)
            training = Data(operator, random, TRAINING_SIZES, given.programs, given.noise)
            validation = Data(operator, random, TRAINING_SIZES, PROGRAMS, given.noise)
            for method, specs in ladders.items():
                tried = []
                for spec in specs:
                    semiring = fit(spec, training, seed, given.quick)
                    tried.append((validation.misfit(semiring), spec, semiring))
                    log(name, seed, spec, tried[-1][0])
                    if tried[-1][0] < GOOD_ENOUGH + NOISE_MARGIN * given.noise:
                        break
                _, spec, best = min(tried)
                small[name][method].append(near.error(best))
                large[name][method].append(far.error(best))
                misfits = f"{training.misfit(best):.3g} ({training.own_misfit:.3g})"
                findings.append([name, seed, f"`{spec}`", reading(best), misfits])
    rows = [[n, m, summary(small[n][m]), summary(large[n][m])] for n in small for m in ladders]
    print_table(["operator", "method", "error at 8 or fewer", "error at 80 or more"], rows)
    print_table(
        ["operator", "seed", "family", "found", "training misfit (the operator's own)"], findings
    )
    plot_seeds(given.plot, large, "error at 80 or more (1 is that of the best constant)")


if __name__ == "__main__":
    main()
