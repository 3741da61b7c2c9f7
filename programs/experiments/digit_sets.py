"""Learn to read digits, and the operator that combines a set of them, from results alone."""

from collections.abc import Callable
from pathlib import Path

import torch
from common import log, options, plot_seeds, print_table, summary
from torch import Tensor, nn

import nsprolog
from nsprolog.model import Elements, load_tensors
from nsprolog.semirings import Algebra, PNorm, Semiring

# From digits [sets, size] to the result [sets, size, outputs] of each set's first 1, 2, ... digits.
Task = Callable[[Tensor], Tensor]
Digits = tuple[Tensor, Tensor]

TASKS: dict[str, Task] = {
    "sum": lambda digits: digits.cumsum(1).unsqueeze(-1) / SCALE,
    "maximum": lambda digits: digits.cummax(1).values.unsqueeze(-1) / SCALE,
    "sum modulo 5": lambda digits: nn.functional.one_hot(digits.cumsum(1) % 5, 5) - 1 / 5,
}
SCALE = 10  # numbers are learned in tens
SYMBOLS = 24
TRAINING_SIZE, TEST_SIZES = 5, (5, 20, 50)
IMAGES_PER_STEP, SETS_PER_STEP = 128, 128
VALIDATION_IMAGES = 5000
# After these shares of the steps, those larger than the winner drop out, and then all but it.
HEAT, FINAL = 0.3, 0.8
TIE = 1.25  # a smaller candidate wins if its validation loss is within this factor of the best


def reader() -> nn.Module:
    """A small network from an image to a distribution over symbols that have no given meaning."""
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 5, 2), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 32, 5, 2), nn.BatchNorm2d(32), nn.ReLU(), nn.Flatten()),
        *(nn.Linear(512, 96), nn.BatchNorm1d(96), nn.ReLU()),
        *(nn.Linear(96, SYMBOLS), nn.Softmax(-1)),
    )


class Element(nn.Module):
    """From symbols to the labels of an item: a learned element if true, and one if false."""

    def __init__(self, semiring: Semiring) -> None:
        super().__init__()
        self.positive, self.one = semiring.positive, semiring.one.detach()
        self.meanings = nn.Parameter(0.7 * torch.randn(SYMBOLS, semiring.dim) / semiring.dim**0.5)

    def forward(self, symbols: Tensor) -> Tensor:
        true = symbols @ (self.meanings.abs() if self.positive else self.meanings)
        return torch.stack([true, self.one.expand_as(true)], dim=1)


class Reasoner(nn.Module):
    """The program's goal `operation` in a semiring."""

    def __init__(self, name: str, operation: str, semiring: Semiring) -> None:
        super().__init__()
        self.name, self.operation = f"{operation} in {name}", operation
        program = nsprolog.Program.from_file(Path(__file__).with_suffix(".pl"))
        self.model = nsprolog.Model(program, {"element": Elements(Element(semiring))}, semiring)
        self.layers: dict[int, Callable[..., Tensor]] = {}

    def forward(self, symbols: Tensor) -> Tensor:
        sets, size, _ = symbols.shape
        if size not in self.layers:
            inputs = [f"X{i}" for i in range(size)]
            goal = f"{self.operation}([{', '.join(inputs)}], Size)"
            self.layers[size] = self.model.layer(goal, inputs=inputs)
        return self.layers[size](*symbols.unbind(1)).reshape(sets, size, -1)


class DeepSets(nn.Module):
    """The baseline: a perceptron on the sum of learned vectors."""

    name = "Deep Sets"

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.phi = nn.Linear(SYMBOLS, 16, bias=False)
        self.rho = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, outputs))

    def forward(self, symbols: Tensor) -> Tensor:
        return self.rho(self.phi(symbols).cumsum(1))


def reasoners(outputs: int) -> list[nn.Module]:
    """The same candidates for every task, from the smallest up."""
    # Class scores have a mean of 0. An offset for them would outlast the signal in long products.
    algebras = [
        Algebra(dim, layers=0, decoder=nn.Linear(dim, outputs, bias=outputs == 1)) for dim in (4, 8)
    ]
    return [
        Reasoner("pnorm", "plus", PNorm(p=2, dim=outputs)),
        *(Reasoner(f"algebra(dim={algebra.dim})", "times", algebra) for algebra in algebras),
    ]


def losses(
    heads: list[nn.Module], symbols: Tensor, digits: Tensor, task: Task, sets: int
) -> Tensor:
    """Each head's mean distance from the results of random sets.

    Unlike its square, the distance is least at the exact operator even if some images are misread.
    """
    members = torch.randint(len(digits), (sets, TRAINING_SIZE))
    inputs, results = symbols[members], task(digits[members])
    return torch.stack([(head(inputs) - results).norm(dim=-1).mean() for head in heads])


def train(
    heads: list[nn.Module], task: Task, data: Digits, steps: int
) -> tuple[nn.Module, nn.Module]:
    """A reader, and the head that fits best. The digits serve only to work out sets' results."""
    (images, held_images), (digits, held_digits) = (
        part.split([len(part) - VALIDATION_IMAGES, VALIDATION_IMAGES]) for part in data
    )
    network = reader()
    parameters = dict(nn.ModuleList([network, *heads]).named_parameters())
    # The logarithm of p has much further to go than any weight.
    rates = [0.1 if name.endswith("log_scale") else 0.02 for name in parameters]
    groups = [
        {"params": [p for p, own in zip(parameters.values(), rates) if own == rate], "lr": rate}
        for rate in sorted(set(rates))
    ]
    optimiser = torch.optim.Adam(groups, fused=True)
    peaks = [group["lr"] for group in optimiser.param_groups]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, peaks, steps, pct_start=0.15)
    for step in range(steps):
        if step in (int(HEAT * steps), int(FINAL * steps)) and len(heads) > 1:
            with torch.no_grad():
                trial = losses(heads, network.eval()(held_images), held_digits, task, 2000)
            log("   validation:", *trial.tolist())
            winner = int((trial <= TIE * trial.min()).nonzero()[0])
            heads = heads[: winner + 1] if step == int(HEAT * steps) else [heads[winner]]
        batch = torch.randint(len(images), (IMAGES_PER_STEP,))
        optimiser.zero_grad()
        symbols = network.train()(images[batch])
        losses(heads, symbols, digits[batch], task, SETS_PER_STEP).sum().backward()
        nn.utils.clip_grad_norm_(parameters.values(), 1.0)
        optimiser.step()
        schedule.step()
    return network.eval(), heads[0]


def errors(predicted: Tensor, results: Tensor) -> list[float]:
    """At each test size, the mean absolute error of a number or the share of wrong classes."""
    if results.shape[-1] == 1:
        wrong = SCALE * (predicted - results).abs().squeeze(-1)
    else:
        wrong = (predicted.argmax(-1) != results.argmax(-1)).float()
    return [wrong[:, size - 1].mean().item() for size in TEST_SIZES]


def read_mnist(folder: Path, part: str) -> Digits:
    """The images and digits of "train" or "t10k"."""
    images, digits = (sorted(folder.glob(f"{part}-{kind}*")) for kind in ("images", "labels"))
    if not images or not digits:
        raise SystemExit(f"{folder} does not hold MNIST's {part} files")
    return torch.as_tensor(load_tensors(images[0])[:]), load_tensors(digits[0]).long()


def main() -> None:
    given = options(__doc__, mnist="a folder with MNIST's four IDX files")
    training, (images, digits) = read_mnist(given.mnist, "train"), read_mnist(given.mnist, "t10k")
    results: dict[tuple[str, str], list[list[float]]] = {}
    chosen: dict[str, list[str]] = {name: [] for name in TASKS}
    for seed in given.seeds:
        for name, task in TASKS.items():
            torch.manual_seed(seed)
            members = torch.randint(len(digits), (2000, max(TEST_SIZES)))
            truth = task(digits[members])
            outputs = truth.shape[-1]
            for method, heads in (
                ("nsprolog", reasoners(outputs)),
                ("Deep Sets", [DeepSets(outputs)]),
            ):
                network, head = train(heads, task, training, 20 if given.quick else 1200)
                with torch.no_grad():
                    found = errors(head(network(images)[members]), truth)
                results.setdefault((name, method), []).append(found)
                chosen[name] += [str(head.name)] * (method == "nsprolog")
                log(name, "seed", seed, head.name, *found)
    rows = [[*key, *(summary(e, 3) for e in zip(*runs))] for key, runs in results.items()]
    print_table(["task", "method", *(f"error at size {size}" for size in TEST_SIZES)], rows)
    print_table(["task", "chosen, by seed"], [[name, ", ".join(chosen[name])] for name in TASKS])
    panels: dict[str, dict[str, list[float]]] = {name: {} for name in TASKS}
    for column, size in enumerate(TEST_SIZES):
        for (name, method), runs in results.items():
            panels[name][f"{method}, size {size}"] = [run[column] for run in runs]
    plot_seeds(given.plot, panels, "test error")


if __name__ == "__main__":
    main()
