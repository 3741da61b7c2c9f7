"""Recover a hidden operator from programs of at most 8 choices, and test on 80 to 100."""

from random import Random
from typing import Any

import torch
from common import log, options, plot_seeds, print_table, summary
from routes import OPERATORS, TEST_SIZES, TRAINING_SIZES, Operator, error, examples
from scipy.optimize import least_squares
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from nsprolog.analysis.check_known import name_algebra
from nsprolog.semirings import Algebra, Learned, PNorm, Semiring, tensor_semiring
from nsprolog.training.formulas import FormulaBatch, WeightedFormula
from nsprolog.training.formulas_fit import fit_formulas

# These are tried in turn, until one has a validation error below GOOD_ENOUGH.
EXACT = [
    "pnorm",
    "learned(pnorm, hidden=0)",
    "algebra(dim=2, layers=0, hidden=0)",
    "algebra(dim=3, layers=0, hidden=0)",
]
GOOD_ENOUGH = 1e-3
BASELINES = ["deepset", "learned(probability)", "learned(probability, hidden=0)"]
FEW_PARAMETERS = 50
RESTARTS = 25


def prediction(semiring: Semiring, operator: Operator, values: Tensor) -> Tensor:
    """Values on the targets' scale. A semiring with values of either sign learns the logarithm."""
    return values.log() if operator.in_logs and getattr(semiring, "positive", False) else values


def start(spec: str, noise: float) -> Semiring:
    """A semiring with random parameters, so that none starts as the answer."""
    semiring = tensor_semiring(spec).double()
    for parameter in semiring.parameters():
        parameter.data += noise * torch.randn_like(parameter)
    return semiring


@torch.no_grad()
def solve(semiring: Semiring, operator: Operator, batch: FormulaBatch, steps: int) -> float:
    """Fit by a trust-region Gauss-Newton method, and return the squared error."""

    def residuals(point: Any) -> Any:
        vector_to_parameters(torch.tensor(point), semiring.parameters())
        return (prediction(semiring, operator, batch.evaluate(semiring)) - batch.targets).numpy()

    first = parameters_to_vector(semiring.parameters()).numpy()
    found = least_squares(residuals, first, max_nfev=steps, gtol=1e-14)
    return float((residuals(found.x) ** 2).sum())


def fitted(spec: str, operator: Operator, formulas: list[WeightedFormula], quick: bool) -> Semiring:
    """Networks get gradient descent. Small semirings get restarts, on small programs first."""
    network = start(spec, 0.02)
    if len(parameters_to_vector(network.parameters())) > FEW_PARAMETERS:

        def loss(values: Tensor, targets: Tensor) -> Tensor:
            return (prediction(network, operator, values) - targets).square().mean()

        steps = 2 if quick else 200
        fit_formulas(network, formulas, steps, lr=0.03, polish=steps, loss=loss)
        return network.eval()
    small, whole = (
        FormulaBatch([f for f in formulas if len(f.weights) <= 5]),
        FormulaBatch(formulas),
    )
    runs: list[tuple[float, Semiring]] = []
    for _ in range(1 if quick else RESTARTS if spec.startswith("algebra") else 2):
        semiring = start(spec, 0.5)
        for batch in small, whole:
            squared_error = solve(semiring, operator, batch, 2 if quick else 30)
        runs.append((squared_error, semiring))
        if squared_error < 1e-12:
            break
    return min(runs, key=lambda run: run[0])[1]


@torch.no_grad()
def score(semiring: Semiring, operator: Operator, batch: FormulaBatch) -> float:
    """The error on a batch."""
    return error(prediction(semiring, operator, batch.evaluate(semiring)), batch.targets)


def reading(semiring: Semiring) -> str:
    """What a trained semiring has become."""
    if isinstance(semiring, Algebra):
        return name_algebra(semiring.modulus)
    norm = semiring.inner if isinstance(semiring, Learned) else semiring
    return f"p = {norm.p.item():.7g}" if isinstance(norm, PNorm) else ""


def main() -> None:
    given = options(__doc__)
    methods = ["exact family", *BASELINES]
    results = {name: {method: list[float]() for method in methods} for name in OPERATORS}
    findings = []
    for name, operator in OPERATORS.items():
        test = FormulaBatch(
            examples(operator, Random("test"), TEST_SIZES, 2 if given.quick else 40)
        )
        for seed in given.seeds:
            torch.manual_seed(seed)
            random = Random(seed)
            training = examples(operator, random, TRAINING_SIZES, 128)
            validation = FormulaBatch(examples(operator, random, TRAINING_SIZES, 128))
            tried = []
            for spec in EXACT:
                semiring = fitted(spec, operator, training, given.quick)
                tried.append((score(semiring, operator, validation), spec, semiring))
                if tried[-1][0] < GOOD_ENOUGH:
                    break
            _, spec, best = min(tried)
            baselines = [fitted(other, operator, training, given.quick) for other in BASELINES]
            for method, semiring in zip(methods, [best, *baselines]):
                results[name][method].append(found := score(semiring, operator, test))
                log(name, seed, method, score(semiring, operator, validation), found)
            findings.append([name, seed, f"`{spec}`", reading(best)])
    rows = [[name, *map(summary, results[name].values())] for name in results]
    print_table(["operator", *methods], rows)
    print_table(["operator", "seed", "exact family", "found"], findings)
    plot_seeds(given.plot, results, "test error (1 is that of the best constant)")


if __name__ == "__main__":
    main()
