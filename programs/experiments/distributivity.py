"""Train `flow` on a distributive target, with and without the distributivity loss."""

from random import Random

import torch
from common import log, options, plot_seeds, print_table, summary
from routes import OPERATORS, TEST_SIZES, TRAINING_SIZES, compiled, error, examples, network
from torch import Tensor

from nsprolog.semirings import Flow, check_laws, law_loss, observing
from nsprolog.training.formulas import FormulaBatch
from nsprolog.training.formulas_fit import fit_formulas

OPERATOR = OPERATORS["2-norm"]
LAW_WEIGHTS = 0, 1, 100
NOISE = 0.3  # an untouched flow is distributive already
VTREES = 4


def log_loss(values: Tensor, targets: Tensor) -> Tensor:
    """The squared error of the logarithms."""
    return (values.log() - targets).square().mean()


def typical_violation(flow: Flow, batch: FormulaBatch) -> float:
    """The root-mean-square error of distributivity, on the values within unseen programs."""
    with observing() as seen:
        batch.evaluate(flow)
    flow.eval().law_weight = 1
    return torch.stack([law_loss(flow, seen) for _ in range(50)]).mean().sqrt().item()


def under_vtrees() -> list[FormulaBatch]:
    """The same programs of 16 choices, compiled in several ways."""
    random = Random("vtrees")
    networks = [network(random, 16) for _ in range(20)]
    return [FormulaBatch([compiled(edges, order) for edges in networks]) for order in range(VTREES)]


def main() -> None:
    given = options(__doc__)
    test = FormulaBatch(examples(OPERATOR, Random("test"), TEST_SIZES, 2 if given.quick else 40))
    shapes, steps = under_vtrees(), 2 if given.quick else 200
    results: dict[str, dict[str, list[float]]] = {}
    for seed in given.seeds:
        random = Random(seed)
        training = examples(OPERATOR, random, TRAINING_SIZES, 128)
        validation = FormulaBatch(examples(OPERATOR, random, TRAINING_SIZES, 128))
        for weight in LAW_WEIGHTS:
            torch.manual_seed(seed)
            flow = Flow(law_weight=weight, hidden=0).double()
            for parameter in flow.inner.parameters():
                parameter.data += NOISE * torch.randn_like(parameter)
            fit_formulas(flow, training, steps, lr=0.05, polish=steps // 2, loss=log_loss)
            with torch.no_grad():
                logs = torch.stack([batch.evaluate(flow.eval()).log() for batch in shapes])
                found = {
                    "typical violation": typical_violation(flow, validation),
                    "worst violation": check_laws(flow)["distributivity"],
                    "error at 8 or fewer": error(
                        validation.evaluate(flow).log(), validation.targets
                    ),
                    "error at 80 or more": error(test.evaluate(flow).log(), test.targets),
                    "spread over vtrees": (logs.amax(0) - logs.amin(0)).mean().item(),
                }
            log("seed", seed, "weight", weight, *found.values())
            for name, value in found.items():
                results.setdefault(name, {}).setdefault(f"law_weight={weight}", []).append(value)
    methods = next(iter(results.values()))
    rows = [[f"`{m}`", *(summary(results[name][m]) for name in results)] for m in methods]
    print_table(["flow", *results], rows)
    plot_seeds(given.plot, results, "")


if __name__ == "__main__":
    main()
