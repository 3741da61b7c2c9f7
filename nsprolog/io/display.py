"""Values as people read them, on a terminal or in a notebook."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from nsprolog.syntax.literals import show_number

_MOST_ROWS = 200
_WIDEST_ALIGNED = 80
_CELL_STYLE = "text-align:left;white-space:pre-wrap"


def show_value(value: Any) -> str:
    """A semiring's value as text, with eight significant digits as ProbLog prints.

    >>> show_value(1 / 3), show_value(True), show_value([1.0, 0.25])
    ('0.33333333', 'true', '[1, 0.25]')
    """
    if isinstance(value, float):
        return f"{value:.8g}"
    if isinstance(value, int):
        return str(value).lower() if isinstance(value, bool) else show_number(value)
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(show_value, value)) + "]"
    return show_value(value.tolist()) if hasattr(value, "tolist") else str(value)


def show_values(values: Mapping[str, Any]) -> str:
    """One ``name:<TAB>value`` line for each entry, with the colons aligned."""
    width = max((len(name) for name in values if len(name) <= _WIDEST_ALIGNED), default=0)
    return "".join(f"{name.rjust(width)}:\t{show_value(value)}\n" for name, value in values.items())


def html_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """A table of texts and values for a notebook. A long one is cut short, and says so."""
    from html import escape

    def line(tag: str, cells: Iterable[Any]) -> str:
        # Within <code>, a notebook does not take dollar signs for mathematics.
        texts = (f"<code>{escape(show_value(cell))}</code>" for cell in cells)
        return (
            "<tr>" + "".join(f'<{tag} style="{_CELL_STYLE}">{t}</{tag}>' for t in texts) + "</tr>"
        )

    lines = [line("th", header), *(line("td", row) for row in rows[:_MOST_ROWS])]
    if len(rows) > _MOST_ROWS:
        lines.append(line("td", [f"and {len(rows) - _MOST_ROWS:,} more"]))
    return "\n".join(["<table>", *lines, "</table>"])
