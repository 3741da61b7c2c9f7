"""Fit joint distributions that independent facts cannot express, with a vector semiring."""

from itertools import product

import torch
from common import log, options, plot_seeds, print_table, summary
from torch import Tensor

import nsprolog

PROGRAM = r"""
embed(coin(N))::coin(N) :- between(1, 4, N).
side(N, 0) :- \+ coin(N).
side(N, 1) :- coin(N).
toss(A, B, C, D) :- side(1, A), side(2, B), side(3, C), side(4, D).
"""
TOSSES = torch.tensor(list(product([0, 1], repeat=4)))
DIMS = 1, 2, 4, 8, 16
SAMPLES = 20_000


def hidden_distributions() -> dict[str, Tensor]:
    """Probabilities of the 16 tosses."""
    heads = TOSSES.sum(1)
    shares = {
        "coins that mostly agree": torch.where(heads % 4 == 0, 20.0, 1.0),
        "noisy parity": torch.where(heads % 2 == 0, 9.0, 1.0),
        "random table": torch.empty(16).exponential_(),
    }
    return {name: share / share.sum() for name, share in shares.items()}


def excess(truth: Tensor, dim: int, steps: int) -> float:
    """The cross-entropy above the entropy, in nats, after learning from samples."""
    counts = torch.multinomial(truth, SAMPLES, replacement=True).bincount(minlength=16)
    model = nsprolog.Model(nsprolog.Program.from_string(PROGRAM), semiring=f"pnorm(dim={dim})")
    tosses = model.layer("toss(A, B, C, D)")
    for label in model.elements.parameters():
        label.data.normal_()
    optimiser = torch.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(steps):
        optimiser.zero_grad()
        (-(counts * tosses.log_prob()[0]).sum() / SAMPLES).backward()
        optimiser.step()
    log_prob = tosses.log_prob()[0].detach()
    assert abs(log_prob.logsumexp(0)) < 1e-4, "the tosses' probabilities must sum to one"
    return (truth * (truth.log() - log_prob)).sum().item()


def main() -> None:
    given = options(__doc__)
    results: dict[str, dict[str, list[float]]] = {}
    for seed in given.seeds:
        torch.manual_seed(seed)
        for name, truth in hidden_distributions().items():
            for dim in DIMS:
                nats = excess(truth, dim, 2 if given.quick else 400)
                results.setdefault(name, {}).setdefault(f"pnorm(dim={dim})", []).append(nats)
                log(name, "seed", seed, "dim", dim, nats)
    specs = next(iter(results.values()))
    rows = [[f"`{spec}`", *(summary(results[name][spec]) for name in results)] for spec in specs]
    print_table(["semiring", *results], rows)
    plot_seeds(given.plot, results, "cross-entropy above the entropy (nats)")


if __name__ == "__main__":
    main()
