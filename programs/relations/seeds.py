"""Runs train.py's training with several seeds, prints a table, and plots p over the steps."""

import argparse
from pathlib import Path
from statistics import mean

from matplotlib.figure import Figure
from train import Graph, accuracy, build, fit, read_folder

from nsprolog.semirings import PowerMean


def run(
    splits: dict[str, list[Graph]], semiring: str | None, seed: int
) -> tuple[dict[str, float], list[float]]:
    """The accuracy on each test file, and p at each step if the semiring has a power mean."""
    model, goals = build(splits, semiring)
    powers: list[float] = []
    if isinstance(learned := model.semiring, PowerMean):
        learned.move.register_hook(lambda _: powers.append(learned.p.item()))
    fit(model, goals.pop("train"), seed, progress=False)
    return {name: accuracy(model, test) for name, test in goals.items()}, powers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", metavar="FOLDER")
    parser.add_argument("--semiring", metavar="SPEC")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--plot", metavar="PICTURE")
    chosen = parser.parse_args()
    figure = Figure(figsize=(6, 3.2), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "step", "ylabel": "p"})
    axes.axhline(0, color="grey", linewidth=0.5)
    for colour, folder in enumerate(chosen.folders):
        splits = read_folder(folder)
        results, curves = zip(*(run(splits, chosen.semiring, s) for s in range(chosen.seeds)))
        print(f"{folder.name}: the mean, and each seed")
        for name in results[0]:
            each = [result[name] for result in results]
            print(f"  {name}: {mean(each):.3f} ", *(f"{x:.3f}" for x in each), flush=True)
        if curves[0]:
            print("  p:", *(f"{curve[-1]:.2f}" for curve in curves), flush=True)
        lines = [axes.plot(curve, color=f"C{colour}", linewidth=1)[0] for curve in curves]
        lines[0].set_label(folder.name)
    if chosen.plot:
        axes.legend(frameon=False)
        figure.savefig(chosen.plot, dpi=110)


if __name__ == "__main__":
    main()
