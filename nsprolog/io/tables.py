"""Reads CSV as spreadsheets save it and as people type it."""

import csv
import io
import math
import os
import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, compress, groupby
from typing import Any, NamedTuple

from nsprolog.errors import DataError, Position, Source, suggestion
from nsprolog.io.text import read_source
from nsprolog.syntax.printer import show

_SEPARATORS = ",;\t|"
SAMPLE_ROWS = 100
_CHARACTERS_AT_ONCE = 50_000
_MOST_SHARED = 120_000  # distinct cells of a column, up to which equal ones share their memory
_END = "\0end\0"
_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?")
_PLAIN = re.compile(r"-?[0-9]{1,15}(\.[0-9]{1,30})?")
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．，＋－％−", "0123456789.,+-%-")
_GOAL_TOKEN = re.compile(r"""(?x) 0'. | \w+ | '(?:[^'\\]|\\.)*' | "(?:[^"\\]|\\.)*" | . """)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:[.,'’\s]\d{3})+(?:[.,]\d+)?")


class Row(NamedTuple):
    """The cells of a row, without surrounding spaces, and where the row begins."""

    cells: list[str]
    position: Position


class Rows(Sequence[Row]):
    """Rows of one width, kept as `columns` of cells, with the offset at which each begins."""

    def __init__(self, source: Source, columns: list[list[str]], starts: "array[int]") -> None:
        self.source, self.columns, self.starts = source, columns, starts

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return [self[each] for each in range(len(self))[at]]
        return Row([column[at] for column in self.columns], Position(self.source, self.starts[at]))


class Table:
    """A header and the rows below it, all of one width. Empty rows and columns are left out.

    `title` has the rows above the header. In a table without a header, the names are empty.
    """

    def __init__(self, title: list[Row], header: Row, rows: Rows, separator: str) -> None:
        self.title = title
        self.header = header
        self.rows = rows
        self.separator = separator

    def drop_header(self) -> None:
        """Take the first row as data."""
        for column, cell in zip(self.rows.columns, self.header.cells):
            column.insert(0, cell)
        self.rows.starts.insert(0, self.header.position.offset)
        self.header = self.header._replace(cells=[""] * len(self.header.cells))

    def column(self, name: str) -> int | None:
        """The index of the column with this name, in any letter case, if there is one."""
        try:
            return column_index(self.header.cells, name)
        except DataError as error:
            raise error.at(self.header.position) from None

    def label(self, index: int) -> str:
        """A column as a program names it."""
        return show(self.header.cells[index] or index + 1)

    def number(self, cell: str, position: Position | None = None) -> int | float | None:
        """The number in a cell, or `None` for text. A number that reads two ways is an error."""
        if (plain := _PLAIN.fullmatch(cell)) and not self._has_decimal_commas:
            return float(cell) if plain[1] else int(cell)
        if not cell.isascii() and (narrow := cell.translate(_FULL_WIDTH)) != cell:
            return self.number(narrow, position)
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
        if not value and re.match("[^eE]*[1-9]", cell):
            raise DataError(f"the number {cell[:30]} is too small", position)
        digits = cell.lstrip("+-")
        return int(cell[: -len(digits)] + digits[-310:]) if digits.isdigit() else value

    def are_plain(self, cells: Iterable[str]) -> bool:
        """Whether all of some cells are numbers that `float` reads just as `number` does."""
        return all(map(_PLAIN.fullmatch, cells)) and not self._has_decimal_commas

    def may_mark_thousands(self, cell: str) -> bool:
        """Whether a cell such as 1.500 has no company that shows its point to be a decimal one."""
        return self.separator != "," and bool(_GROUPED.fullmatch(cell)) and not self._has_points

    @cached_property
    def _has_points(self) -> bool:
        return self._has_decimal(".")

    @cached_property
    def _has_decimal_commas(self) -> bool:
        return self.separator != "," and self._has_decimal(",")

    def _has_decimal(self, mark: str) -> bool:
        return any(
            mark in cell and _NUMBER.fullmatch(cell) and not _GROUPED.fullmatch(cell)
            for column in self.rows.columns
            if mark in "".join(column)
            for cell in column
        )


def column_index(names: Sequence[str], column: str | int) -> int | None:
    """The index of a column that is given by its name, in any letter case, or its number from 1."""
    if isinstance(column, int):
        return column - 1 if 0 < column <= len(names) else None
    found = [index for index, name in enumerate(names) if _same(name, column)]
    if len(found) > 1:
        raise DataError(f"there are {len(found)} columns named {column}")
    return found[0] if found else None


def read_table(
    path: str | os.PathLike[str],
    goal_column: str | None = None,
    *,
    has_header: bool = True,
    skip: int | None = None,
    separator: str | None = None,
) -> Table:
    """The table in a CSV file, whose separator by default is a comma, semicolon, tab or bar.

    The header is the first row, below `skip` lines or else any title that an empty row sets apart.
    With `goal_column`, the header is the first row that holds that name; a goal such as ``f(a,b)``
    then needs no quotes, and a row may leave out its last cells.
    """
    source = read_source(path)
    top = sum(len(line) + 1 for line in source.text.split("\n", skip or 0)[: skip or 0])
    if declared := re.compile(r'(?i)"?sep=([,;\t|])"?\n').match(source.text, top):
        top, separator = declared.end(), separator or declared[1]
    may_have_title = has_header and skip is None
    separator, start = _layout(source, top, separator or _SEPARATORS, goal_column, may_have_title)
    above = (row for row in _sample(source, separator, top) if row.position.offset < start)
    title = [row for row in above if any(row.cells)]
    header = next(row for row in _rows(source, separator, start) if any(row.cells))
    blocks = list(_blocks(source, separator, header.position.offset))
    del blocks[0].starts[0]
    for cells in blocks[0].columns:
        del cells[0]
    width = _width(header.cells)
    if not has_header:
        filled = (_width(list(map(any, block.columns))) for block in blocks)
        width = min(len(header.cells), max(width, *filled))
    elif not all(header.cells[1:width]):
        column = header.cells.index("", 1) + 1
        cause = f"column {column} has no name; the header must be one row that names each column"
        raise DataError(cause, header.position)
    del header.cells[width:]
    table = Table(title, header, Rows(source, [[] for _ in range(width)], array("q")), separator)
    goals = None if goal_column is None else table.column(goal_column)
    if goals is not None:
        _check_above(table, goals)
        rows = [row for block in blocks for row in block]
        for cells, position in rows:
            _rejoin(cells, position, goals, separator)
            cells += [""] * (width - len(cells))
        blocks = list(_grouped(source, rows))
    blocks.reverse()
    while blocks:
        block = blocks.pop()
        is_ragged = len(block.columns) < width or any(map(any, block.columns[width:]))
        for cells, position in block if is_ragged else ():
            if len(cells) < width or any(cells[width:]):
                count = max(_width(cells), min(len(cells), width))
                hint = f"put a cell that holds {separator!r} in double quotes"
                if goals is None and may_have_title:
                    hint += ", and an empty row below a title or else the option skip(N)"
                first = "header" if has_header else "row"
                cause = f"this row has {count} cells, but the {first} on line "
                raise DataError(f"{cause}{header.position.line} has {width}; {hint}", position)
        for cells, more in zip(table.rows.columns, block.columns):
            cells += more
        table.rows.starts += block.starts
    if not has_header:
        table.drop_header()
    return table


def _check_above(table: Table, goals: int) -> None:
    """Refuse rows above a named header that may be examples, as sorting a file leaves them."""
    for cells, position in table.title:
        goal = re.match(r"[a-z\\][^ (]*(\(|$)", "".join(cells[goals : goals + 1]))
        has_target = any(_NUMBER.fullmatch(c) or c.lower() in ("true", "false") for c in cells)
        if goal and (goal[1] or has_target or len(table.header.cells) == 1):
            cause = f"this row is above the header on line {table.header.position.line}"
            raise DataError(f"{cause}, but looks like data; move it below, or remove it", position)


def _same(cell: str, name: str) -> bool:
    return cell.casefold() == name.casefold()


def _width(cells: Sequence[object]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def _blocks(source: Source, separator: str, start: int) -> Iterator[Rows]:
    """The rows that are not empty. Where each line is a row of one width, many are read at once."""
    text, shared = source.text, defaultdict[int, dict[str, str]](dict)
    while start < len(text):
        end = text.find("\n", start + _CHARACTERS_AT_ONCE) + 1 or len(text)
        if block := _even_lines(source, separator, start, end):
            blocks = [block]
        else:
            rows = []
            for row in _rows(source, separator, start):
                if row.position.offset >= end:
                    end = row.position.offset
                    break
                rows += [row] * any(row.cells)
            else:
                end = len(text)
            blocks = list(_grouped(source, rows))
        for block in blocks:
            for index, cells in enumerate(block.columns):
                if len(shared[index]) < _MOST_SHARED:
                    cells[:] = map(shared[index].setdefault, cells, cells)
            yield block
        start = end


def _even_lines(source: Source, separator: str, start: int, end: int) -> Rows | None:
    lines = source.text[start:end].split("\n")
    try:
        *rows, last = csv.reader([*lines, _END], delimiter=separator, skipinitialspace=True)
    except csv.Error:
        return None
    if len(rows) != len(lines) or last != [_END] or len(set(map(len, rows)) - {0}) != 1:
        return None
    columns = [list(map(str.strip, cells)) for cells in zip(*filter(None, rows))]
    if not all(columns[0]) and not all(map(any, zip(*columns))):
        return None
    starts = accumulate(map((1).__add__, map(len, lines)), initial=start)
    return Rows(source, columns, array("q", compress(starts, rows)))


def _grouped(source: Source, rows: list[Row]) -> Iterator[Rows]:
    for _, alike in groupby(rows, key=lambda row: len(row.cells)):
        cells, positions = zip(*alike)
        starts = array("q", [position.offset for position in positions])
        yield Rows(source, list(map(list, zip(*cells))), starts)


def _rows(source: Source, separator: str, start: int = 0) -> Iterator[Row]:
    text, end = source.text, start

    def lines() -> Iterator[str]:
        nonlocal end
        while end <= len(text):
            begin, end = end, text.find("\n", end) + 1 or len(text) + 1
            yield text[begin : end - 1] + "\n"
        yield _END  # where a quote is left open, the reader swallows this line

    reader, line = csv.reader(lines(), delimiter=separator, skipinitialspace=True), 0
    try:
        for cells in reader:
            if cells == [_END]:
                return
            if cells and cells[-1].endswith(_END):
                raise DataError("a quote in this row is never closed", Position(source, start))
            if reader.line_num > (line := line + 1):
                line = reader.line_num
                _check_quotes(text[start:end], separator)
            yield Row(list(map(str.strip, cells)), Position(source, start))
            start = end
    except csv.Error as fault:
        raise DataError(f"{fault}; is a quote left open?", Position(source, start)) from None


def _check_quotes(text: str, separator: str) -> None:
    """Raise `csv.Error` for a row of several lines that two stray quotes have joined."""
    lines = io.StringIO(re.sub('" +', '"', text))
    next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))


def _layout(
    source: Source, top: int, separators: str, goal_column: str | None, may_have_title: bool
) -> tuple[str, int]:
    """The separator that fits the most rows from the offset `top`, and the header's offset."""
    best, best_fit, first_cells = None, (False, 0, 0), list[str]()
    for separator in separators:
        sample = _sample(source, separator, top)
        first_cells = max(first_cells, sample[0].cells if sample else [], key=len)
        rows = _from_header(sample, goal_column) if may_have_title else sample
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
        list(_rows(source, separators[0], top))  # an open quote is the better explanation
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
            if len(rows) == SAMPLE_ROWS:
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


def _rejoin(cells: list[str], position: Position, index: int, separator: str) -> None:
    """Put together a goal that has no double quotes around it, as it is written in the file."""
    if len(cells) <= index + 1 or "(" not in cells[index]:
        return
    text, start = position.source.text, position.offset
    mark = re.escape(separator)
    before = re.compile(f'(?: *(?:"[^"]*")*[^{mark}\n]*{mark}){{{index}}} *').match(text, start)
    if before is None or text.startswith('"', before.end()):
        return
    end = text.find("\n", before.end())
    line, depth = text[before.end() : None if end < 0 else end] + separator, 0
    for token in _GOAL_TOKEN.finditer(line):
        depth += (token[0] == "(") - (token[0] == ")")
        if token[0] == separator and depth <= 0:
            rest = csv.reader([line[token.end() : -1]], delimiter=separator, skipinitialspace=True)
            cells[index:] = map(str.strip, [line[: token.start()], *next(rest)])
            return
