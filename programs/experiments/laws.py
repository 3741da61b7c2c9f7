"""Measure each law of each family, after moving all its parameters at random."""

import torch
from common import options, plot_seeds, print_table

from nsprolog.semirings import check_laws, tensor_semiring

SPECS = [
    "pnorm(p=[-2, 0.5, 3, 500])",
    "algebra(dim=1)",
    "algebra(dim=4)",
    "flow(dim=1)",
    "flow(dim=4)",
    "flow(dim=4, decomposition=product)",
    "deepset(dim=4)",
    "deepset(dim=4, decomposition=product)",
]
LAWS = ["commutativity", "associativity", "identity", "annihilation", "distributivity"]
NOISE = 0.2


def errors(spec: str, seed: int) -> dict[str, float]:
    """The largest error of each law, over both operations."""
    torch.manual_seed(seed)
    semiring = tensor_semiring(spec).double()
    for parameter in semiring.parameters():
        parameter.data += NOISE * torch.randn_like(parameter)
    measured = check_laws(semiring, seed=seed)
    return {law: max(e for name, e in measured.items() if name.startswith(law)) for law in LAWS}


def main() -> None:
    given = options(__doc__)
    runs = {spec: [errors(spec, seed) for seed in given.seeds] for spec in SPECS}
    panels = {law: {spec: [run[law] for run in runs[spec]] for spec in SPECS} for law in LAWS}
    rows = [[f"`{s}`", *(f"{max(panels[law][s]):.1g}" for law in LAWS)] for s in SPECS]
    print_table(["family", *LAWS], rows)
    plot_seeds(given.plot, panels, "largest error (exact zeros are left out)")


if __name__ == "__main__":
    main()
