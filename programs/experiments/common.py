"""What the experiments share: their options, their tables and their plots."""

import argparse
import statistics
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from matplotlib.figure import Figure


def options(parser: argparse.ArgumentParser | str | None, **arguments: str) -> argparse.Namespace:
    """Read the command line, given a parser or description, and the positional `arguments`."""
    if not isinstance(parser, argparse.ArgumentParser):
        parser = argparse.ArgumentParser(description=parser)
    for name, text in arguments.items():
        parser.add_argument(name, type=Path, help=text)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5), help="default: 0 to 4")
    parser.add_argument("--plot", type=Path, help="also draw the results, to this PNG or SVG file")
    parser.add_argument("--quick", action="store_true", help="barely train, as a test of the code")
    torch.set_num_threads(1)
    return parser.parse_args()


def log(*words: object) -> None:
    """Report progress, with the CPU time so far."""
    shown = (f"{word:.3g}" if isinstance(word, float) else word for word in words)
    print(f"[{time.process_time():4.0f} s]", *shown, file=sys.stderr, flush=True)


def summary(values: Sequence[float], digits: int = 2) -> str:
    """The median over seeds, and then the least and the greatest."""
    low, middle, high = (f"{pick(values):.{digits}g}" for pick in (min, statistics.median, max))
    return middle if low == high else f"{middle} ({low} to {high})"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table."""
    for row in header, ["---"] * len(header), *rows:
        print("| " + " | ".join(map(str, row)) + " |")
    print()


def plot_seeds(path: Path | None, panels: dict[str, dict[str, list[float]]], label: str) -> None:
    """Draw a panel per title, with a row per method and a dot per seed on a logarithmic axis."""
    if path is None:
        return
    methods = list(dict.fromkeys(method for panel in panels.values() for method in panel))
    size = 2.4 + 1.9 * len(panels), 1.1 + 0.28 * len(methods)
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axis, (title, panel) in zip(axes, panels.items()):
        for method, values in panel.items():
            row = methods.index(method)
            axis.semilogx(values, [row] * len(values), "o", color=f"C{row % 10}", alpha=0.6)
        axis.set_title(title, fontsize=10)
        axis.tick_params(labelsize=8)
        axis.tick_params(which="minor", labelbottom=False)
        axis.grid(alpha=0.3)
    axes[0].set_yticks(range(len(methods)), methods)
    axes[0].set_ylim(len(methods) - 0.5, -0.5)
    figure.supxlabel(label, fontsize=10)
    figure.savefig(path, dpi=90)
