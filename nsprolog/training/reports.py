"""A run's history as a progress bar, a CSV file and a picture."""

import csv
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from tqdm.auto import tqdm

from nsprolog.errors import DataError
from nsprolog.io.outputs import write_files

Epoch: TypeAlias = dict[str, float]
_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}"


def progress_bar(steps: int, done: int, shown: bool) -> Any:
    """A tqdm bar for the steps of a run."""
    # In a log, a bar that is redrawn ten times a second would drown everything else.
    interval = 0.1 if sys.stderr.isatty() or "ipykernel" in sys.modules else 10
    return tqdm(total=steps, initial=done, disable=not shown, mininterval=interval, bar_format=_BAR)


def write_metrics(history: Sequence[Epoch], path: str | Path, written: int) -> None:
    """Write one CSV row per epoch, after the first `written` that the file already has."""
    rows = io.StringIO()
    writer = csv.DictWriter(rows, list(history[0]), lineterminator="\n")
    if not written:
        writer.writeheader()
    writer.writerows(history[written:])
    if not written:
        write_files([(path, rows.getvalue().encode())])
        return
    try:
        with open(path, "ab") as file:
            file.write(rows.getvalue().encode())
    except OSError as fault:
        raise DataError(f"cannot write {path}: {fault.strerror}") from None


def plot_format(path: str | Path) -> str:
    """The picture format that a file's suffix asks for, if it can be drawn."""
    try:
        from matplotlib.backend_bases import FigureCanvasBase
    except ImportError:
        raise DataError("plotting needs matplotlib: pip install matplotlib") from None
    suffix = Path(path).suffix.lower()[1:]
    if suffix not in FigureCanvasBase.get_supported_filetypes():
        raise DataError(f"cannot draw {path}: end its name in .png, .svg or .pdf")
    return suffix


def plot_history(history: Sequence[Epoch], path: str | Path) -> None:
    """Draw the losses, and the validation accuracy if there is one, against the epoch."""
    kind = plot_format(path)
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    panels = {"loss": {"loss": "training", "validation_loss": "validation"}}
    if "validation_accuracy" in history[0]:
        panels["accuracy"] = {"validation_accuracy": "validation"}
    figure = Figure(figsize=(5 * len(panels), 3.5), layout="constrained")
    epochs = [epoch["epoch"] for epoch in history]
    for place, (title, curves) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), place, xlabel="epoch", ylabel=title)
        for column, label in curves.items():
            if column in history[0]:
                values = [epoch[column] for epoch in history]
                colour = "C0" if label == "training" else "C1"
                axes.plot(epochs, values, ".-", color=colour, label=label)
        low, high = axes.dataLim.intervaly
        if 0 < 30 * low < high:
            axes.set_yscale("log")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.3)
        axes.legend()
    picture = io.BytesIO()
    figure.savefig(picture, format=kind, dpi=150)
    write_files([(path, picture.getvalue())])
