"""A picture of a semiring's ⊕ and ⊗ beside those of known semirings."""

from collections.abc import Sequence

import torch
from matplotlib.figure import Figure
from torch import Tensor

from nsprolog.semirings.base import Semiring
from nsprolog.semirings.labels import fact_labels
from nsprolog.semirings.laws import in_float64

BESIDE = ("probability", "pnorm(p=2)", "maxtimes", "godel")
MAX_OUTPUTS = 4
_WEIGHTS = 0.02, 1.0, 50
_TITLE_WIDTH = 24


def operation_tables(semiring: Semiring | str) -> Tensor:
    """``β(α(a) ⊕ α(b))`` and then the same for ⊗, on a grid of weights: [2, a, b, outputs]."""
    semiring = in_float64(semiring)
    with torch.no_grad():
        labels = fact_labels(semiring, torch.linspace(*_WEIGHTS, dtype=torch.float64))[:, 0]
        a, b = torch.broadcast_tensors(labels[:, None], labels[None])
        values = semiring.decode(torch.stack([semiring.add(a, b), semiring.mul(a, b)]))
    return values.reshape(2, len(labels), len(labels), -1).double()


def plot_semiring(semiring: Semiring | str, beside: Sequence[Semiring | str] = BESIDE) -> Figure:
    """Contour plots of ⊕ (top) and ⊗ (bottom) over two weights, with `beside` on the right.

    A semiring with several outputs gets a column for each of the first four. A notebook shows
    the figure, and its `savefig` writes it.

    >>> len(plot_semiring("pnorm(p=3)", beside=["probability"]).axes)
    4
    """
    own = _columns(semiring)
    columns = own + [column for known in beside for column in _columns(known)]
    figure = Figure(figsize=(2.3 * len(columns) + 0.4, 5.0), layout="constrained")
    panels = figure.subplots(2, len(columns), sharex=True, sharey=True, squeeze=False)
    weights = torch.linspace(*_WEIGHTS)
    for number, (title, tables) in enumerate(columns):
        for panel, table in zip(panels[:, number], tables):
            colours = "Oranges" if number < len(own) else "Blues"
            finite = table[table.isfinite()]
            if len(finite) and finite.max() - finite.min() > 1e-9:
                panel.contourf(weights, weights, table, levels=8, cmap=colours, alpha=0.6)
                lines = panel.contour(weights, weights, table, 8, colors="k", linewidths=0.5)
                panel.clabel(lines, fontsize=7, fmt="%.3g")
            else:
                panel.text(0.5, 0.5, f"{table[0, 0]:.3g} everywhere", ha="center")
            panel.set(aspect="equal", xlim=(0, 1), ylim=(0, 1), xticks=[0, 0.5, 1])
        panels[0, number].set_title(title, fontsize=10, parse_math=False)
        panels[1, number].set_xlabel("weight a")
    for panel, symbol in zip(panels[:, 0], "⊕⊗"):
        panel.set_ylabel(f"a {symbol} b\nweight b")
    return figure


def _columns(semiring: Semiring | str) -> list[tuple[str, Tensor]]:
    name = semiring if isinstance(semiring, str) else getattr(semiring, "spec", None)
    name = name or type(semiring).__name__
    name = name if len(name) <= _TITLE_WIDTH else name.partition("(")[0]
    tables = operation_tables(semiring).unbind(-1)
    if len(tables) == 1:
        return [(name, tables[0])]
    titles = (f"{name}\noutput {number + 1} of {len(tables)}" for number in range(MAX_OUTPUTS))
    return list(zip(titles, tables))
