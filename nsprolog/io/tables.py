"""Reads CSV as spreadsheets save it and as people type it."""

import csv
import io
import math
import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from nsprolog.errors import DataError, Position, Source, suggestion
from nsprolog.io.text import read_source

_SEPARATORS = ",;\t|"
_SAMPLE_ROWS = 100
_END = "\0end\0"
_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:[.,'’\s]\d{3})+(?:[.,]\d+)?")


class Row(NamedTuple):
    """The cells of a row, without surrounding spaces, and where the row begins."""

    cells: list[str]
    position: Position


class Table:
    """A header and the rows below it, all of one width. Empty rows and columns are left out."""

    def __init__(self, header: Row, rows: list[Row], separator: str) -> None:
        self.header = header
        self.rows = rows
        self.separator = separator

    def column(self, name: str) -> int | None:
        """The index of the column with this name, in any letter case, if there is one."""
        found = [i for i, cell in enumerate(self.header.cells) if _same(cell, name)]
        if len(found) > 1:
            raise DataError(f"there are {len(found)} columns named {name}", self.header.position)
        return found[0] if found else None

    def number(self, cell: str, position: Position) -> int | float | None:
        """The number in a cell, or `None` for text. A number that reads two ways is an error."""
        if cell.endswith("%"):
            share = self.number(cell[:-1].rstrip("%").rstrip(), position)
            return None if share is None else float(f"{share / 100:.15g}")
        if _GROUPED.fullmatch(cell):
            if not _NUMBER.fullmatch(cell) or ("," in cell) != self._has_decimal_commas:
                cause = f"{cell} is ambiguous: write numbers as in 1234.5, with no thousands mark"
                raise DataError(cause, position)
        elif not _NUMBER.fullmatch(cell):
            return None
        elif "," in cell and self.separator == ",":
            raise DataError(f"{cell} is ambiguous: write numbers with a decimal point", position)
        if math.isinf(value := float(cell.replace(",", "."))):
            raise DataError(f"the number {cell[:30]} is too large", position)
        digits = cell.lstrip("+-")
        return int(cell[: -len(digits)] + digits[-310:]) if digits.isdigit() else value

    @cached_property
    def _has_decimal_commas(self) -> bool:
        return self.separator != "," and any(
            "," in cell and _NUMBER.fullmatch(cell) and not _GROUPED.fullmatch(cell)
            for row in self.rows
            for cell in row.cells
        )


def read_table(path: str | os.PathLike[str], goal_column: str | None = None) -> Table:
    """The table in a CSV file, whose separator may be a comma, semicolon, tab or bar.

    The header is the first row, below any title that an empty row sets apart. With
    `goal_column`, the header is the first row that holds that name; a goal such as ``f(a,b)``
    then needs no quotes, and a row may leave out its last cells.
    """
    source = read_source(path)
    separator, start = _layout(source, goal_column)
    header, *rows = (row for row in _rows(source, separator, start) if any(row.cells))
    width = _width(header.cells)
    if not all(header.cells[1:width]):
        column = header.cells.index("", 1) + 1
        cause = f"column {column} has no name; the header must be one row that names each column"
        raise DataError(cause, header.position)
    del header.cells[width:]
    table = Table(header, rows, separator)
    goals = None if goal_column is None else table.column(goal_column)
    for cells, position in rows:
        if goals is not None:
            _rejoin(cells, goals, separator)
            cells += [""] * (width - len(cells))
        if len(cells) != width:
            if len(cells) < width or any(cells[width:]):
                count = max(_width(cells), min(len(cells), width))
                hint = f"put a cell that holds {separator!r} in double quotes"
                if goals is None:
                    hint += ", and an empty row below a title"
                cause = f"this row has {count} cells, but the header on line "
                raise DataError(f"{cause}{header.position.line} has {width}; {hint}", position)
            del cells[width:]
    return table


def _same(cell: str, name: str) -> bool:
    return cell.casefold() == name.casefold()


def _width(cells: Sequence[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def _rows(source: Source, separator: str, start: int = 0) -> Iterator[Row]:
    # Where a quote is left open, the reader swallows the added last line.
    stream = io.StringIO(f"{source.text}\n{_END}")
    stream.seek(start)
    try:
        for cells in csv.reader(stream, delimiter=separator, skipinitialspace=True):
            if cells == [_END]:
                return
            if cells and cells[-1].endswith(_END):
                raise DataError("a quote in this row is never closed", Position(source, start))
            yield Row([cell.strip() for cell in cells], Position(source, start))
            start = stream.tell()
    except csv.Error as fault:
        raise DataError(f"{fault}; is a quote left open?", Position(source, start)) from None


def _layout(source: Source, goal_column: str | None) -> tuple[str, int]:
    """The separator that fits the most rows, and the offset of the header."""
    declared = re.match(r'(?i)"?sep=(.)"?\n', source.text)
    separators = declared[1] if declared and declared[1] in _SEPARATORS else _SEPARATORS
    best, best_fit, first_cells = None, (False, 0, 0), list[str]()
    for separator in separators:
        sample = _sample(source, separator, declared.end() if declared else 0)
        first_cells = max(first_cells, sample[0].cells if sample else [], key=len)
        rows = _from_header(sample, goal_column)
        if rows:
            width = _width(rows[0].cells)
            matching = sum(_width(row.cells) <= width <= len(row.cells) for row in rows)
            if width == 1:
                # One column, unless the lower rows all split. Then the header is really a title.
                lower = [row for row in rows[len(rows) // 2 :] if any(row.cells)]
                matching = goal_column is None and all(len(row.cells) > 1 for row in lower)
            if (fit := (width > 1, matching, width)) > best_fit:
                best, best_fit = (separator, rows[0].position.offset), fit
    if best is not None:
        return best
    if goal_column is None or not source.text.strip():
        list(_rows(source, ","))  # an open quote is the better explanation
        raise DataError("the file is empty; it needs a header row", Position(source, 0))
    near = suggestion(goal_column, first_cells).replace("did you mean", "is it misspelt as")
    raise DataError(f"no header row names the column {goal_column}{near}", Position(source, 0))


def _sample(source: Source, separator: str, start: int) -> list[Row]:
    """The first rows, from the first that is not empty and up to any that cannot be read."""
    rows: list[Row] = []
    try:
        for row in _rows(source, separator, start):
            if rows or any(row.cells):
                rows.append(row)
            if len(rows) == _SAMPLE_ROWS:
                break
    except DataError:
        pass
    return rows


def _from_header(rows: list[Row], goal_column: str | None) -> list[Row]:
    if goal_column is not None:
        named = (i for i, row in enumerate(rows) if any(_same(c, goal_column) for c in row.cells))
        return rows[next(named, len(rows)) :]
    header = widest = 0
    for index, row in enumerate(rows):
        filled = sum(map(bool, row.cells))
        if index and filled > widest and not any(rows[index - 1].cells):
            header = index
        widest = max(widest, filled)
    return rows[header:]


def _rejoin(cells: list[str], index: int, separator: str) -> None:
    """Put together a goal that was split at the separators within its brackets."""
    depth = 0
    for last, cell in enumerate(islice(cells, index, None), index):
        bare = re.sub(r"'[^']*'|\"[^\"]*\"|0'.", "", cell) if "'" in cell or '"' in cell else cell
        depth += bare.count("(") - bare.count(")")
        if depth <= 0:
            cells[index : last + 1] = [separator.join(cells[index : last + 1])]
            return
