"""library(db): facts from CSV files and SQLite databases."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from nsprolog.errors import DataError, Position, suggestion
from nsprolog.io.tables import Table, read_table

_TOTALS = ("total", "totals", "grand total", "sum")


class Facts(NamedTuple):
    """The rows of one predicate, perhaps with a weight and a place in its file for each."""

    name: str
    rows: list[Any]
    weights: list[Any] | None
    arity: int
    positions: list[Position] | None = None


def csv_facts(path: Path, predicate: str, weight_column: str | None = None) -> list[Facts]:
    """One fact of `predicate` for each row. Its arguments are all but the weight column."""
    table = read_table(path)
    _check_header(table)
    columns = [_column(table, index) for index in range(len(table.header.cells))]
    _check_edges(table, columns)
    weights = None
    if weight_column is not None:
        index = table.column(weight_column)
        if index is None:
            cause = _no_column(weight_column, table.header.cells)
            raise DataError(cause, table.header.position)
        weights = columns.pop(index)
        for weight, row in zip(weights, table.rows):
            if isinstance(weight, str):
                raise DataError(f"the weight {weight!r} is not a number", row.position)
    rows = list(zip(*columns)) if columns else [()] * len(table.rows)
    positions = [row.position for row in table.rows]
    return [Facts(predicate, rows, weights, len(columns), positions)]


def _no_column(name: str, names: list[str]) -> str:
    return f"there is no weight column named {name}{suggestion(name, names)}"


def _check_header(table: Table) -> None:
    cells, position = table.header
    if cells == [str(number) for number in range(len(cells))]:  # as pandas names columns
        return
    for cell in cells:
        if table.number(cell, position) is not None:
            cause = f"the first row must name the columns, but holds the number {cell}"
            raise DataError(cause, position)


def _column(table: Table, index: int) -> list[Any]:
    """The numbers and texts in a column. If one number has a fraction, all are floats."""
    values: dict[str, Any] = {}
    unclear = None
    has_text = False
    for cells, position in table.rows:
        if (cell := cells[index]) not in values:
            text = cell.replace("\N{NO-BREAK SPACE}", " ")
            try:
                number = table.number(cell, position)
                has_text = has_text or (number is None and bool(cell))
            except DataError as error:
                number, unclear = None, unclear or error
            values[cell] = text if number is None else number
    if unclear and not has_text:
        raise unclear
    if any(isinstance(value, float) for value in values.values()):
        values = {cell: v if isinstance(v, str) else float(v) for cell, v in values.items()}
    return [values[row.cells[index]] for row in table.rows]


def _check_edges(table: Table, columns: list[list[Any]]) -> None:
    """Refuse a row of units or totals, which would otherwise become a fact."""
    if len(table.rows) < 3:
        return
    first, last = table.rows[0], table.rows[-1]
    numeric = [c for c in columns if not any(isinstance(value, str) for value in c[1:])]
    if numeric and all(isinstance(c[0], str) for c in numeric) and any(c[0] for c in numeric):
        cause = (
            "this row has text above columns of numbers; remove a row of units or a second header"
        )
        raise DataError(cause, first.position)
    label = last.cells[0]
    is_new = all(row.cells[0] != label for row in table.rows[:-1])
    if label.casefold().rstrip(":") in _TOTALS and is_new and any(_is_total(c) for c in columns):
        raise DataError("this row holds totals rather than data; remove it", last.position)


def _is_total(column: list[Any]) -> bool:
    *values, last = column
    total = sum(value for value in values if not isinstance(value, str))
    return not isinstance(last, str) and abs(total - last) <= 1e-3 * abs(last)


def sqlite_facts(path: Path, weight_column: str | None = None) -> list[Facts]:
    """One predicate for each table. Those with the weight column are uncertain."""
    if not path.is_file():
        raise DataError(f"cannot read {path}: there is no such file")
    # SQLite takes the server of a network share as part of the path, and not as a host.
    address = re.sub("^file://(?!/)", "file:////", path.resolve().as_uri())
    try:
        with closing(sqlite3.connect(f"{address}?mode=ro", uri=True)) as database:
            tables = _tables(database)
    except sqlite3.Error as fault:
        raise DataError(f"cannot read the SQLite database {path}: {fault}") from None
    every_name = [name for names, _ in tables.values() for name in names]
    if weight_column is not None and weight_column.casefold() not in map(str.casefold, every_name):
        raise DataError(f"{path}: {_no_column(weight_column, every_name)}")
    facts = []
    for table, (names, rows) in tables.items():
        folded = [name.casefold() for name in names]
        weights = None
        if weight_column is not None and weight_column.casefold() in folded:
            index = folded.index(weight_column.casefold())
            weights = [row.pop(index) for row in rows]
            for number, weight in enumerate(weights, 1):
                if isinstance(weight, str):
                    cause = f"the weight {weight!r} in row {number} of {table} is not a number"
                    raise DataError(f"{path}: {cause}")
        facts.append(Facts(table, rows, weights, len(names) - (weights is not None)))
    return facts


def _tables(database: sqlite3.Connection) -> dict[str, tuple[list[str], list[list[Any]]]]:
    """The column names and rows of each table. Views are left out, since they are code."""
    listing = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
    tables = {}
    for (name,) in database.execute(listing).fetchall():
        cursor = database.execute('SELECT * FROM "{}"'.format(name.replace('"', '""')))
        rows = [[_value(value) for value in row] for row in cursor]
        tables[name] = [column[0] for column in cursor.description], rows
    return tables


def _value(value: Any) -> Any:
    if value is None:
        return "null"
    return value.hex() if isinstance(value, bytes) else value
