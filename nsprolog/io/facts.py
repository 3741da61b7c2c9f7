"""library(db): facts from CSV files, and the options that say how to read a table."""

import re
from collections.abc import Iterable, Sequence
from operator import contains
from pathlib import Path
from typing import Any, NamedTuple

from nsprolog.errors import DataError, suggestion
from nsprolog.io.cells import column_terms, for_each_cell, twins_error
from nsprolog.io.headers import check_title, settle_header
from nsprolog.io.tables import Table, column_index, read_table
from nsprolog.syntax.facts import Facts
from nsprolog.syntax.terms import Real, Term

_TOTALS = ("total", "totals", "grand total", "sum")
_MISSING = ("-", "?", "#n/a", "inf", "infinity", "n/a", "na", "nan", "none", "null")

Column = str | int  # a name, or a number from 1


class Options(NamedTuple):
    """The options of ``csv_load`` and ``sqlite_load``, as docs/data.md lists them."""

    weight: Column | None = None
    columns: Sequence[Column] | None = None
    text: Sequence[Column] = ()
    number: Sequence[Column] = ()
    header: bool | None = None
    skip: int | None = None
    separator: str | None = None
    table: str | None = None
    name: str | None = None


def csv_facts(path: Path, predicate: str, options: Options) -> Facts:
    """One fact of `predicate` for each row."""
    has_header = options.header is not False
    table = read_table(path, has_header=has_header, skip=options.skip, separator=options.separator)
    named = [options.weight, *(options.columns or ()), *options.text, *options.number]
    is_named = any(isinstance(name, str) and table.column(name) is not None for name in named)
    check_title(table, is_doubtful=False)
    if options.header is None:
        _check_repeats(table)
    if options.header is None and not is_named:
        settle_header(table)
    names = table.header.cells
    try:
        picked, weight = picked_columns(names, options)
        kinds = {_index(names, column): "text" for column in options.text}
        kinds |= {_index(names, column): "number" for column in options.number}
    except DataError as error:
        raise error.at(table.header.position) from None
    read = [column_terms(table, index, kinds.get(index)) for index in picked]
    columns = [terms for terms, _ in read]
    weights = None if weight is None else _weights(table, weight)
    _check_edges(table, [*columns, weights] if weights else columns, options.header is None)
    if weights and str in map(type, weights):
        at = list(map(type, weights)).index(str)
        raise DataError(f"the weight {weights[at]!r} is not a number", table.rows[at].position)
    if spelt_twice := [index for index, (_, has_twins) in zip(picked, read) if has_twins]:
        _check_distinct(table, zip(*columns), spelt_twice)
    rows = table.rows
    return Facts(predicate, columns, weights, range(len(rows)), rows.source, rows.starts)


def picked_columns(names: Sequence[str], options: Options) -> tuple[list[int], int | None]:
    """The index of each argument's column, and that of the weight's if there is one."""
    weight = None if options.weight is None else _index(names, options.weight, "weight column")
    if options.columns is None:
        return [index for index in range(len(names)) if index != weight], weight
    return [_index(names, column) for column in options.columns], weight


def _index(names: Sequence[str], column: Column, what: str = "column") -> int:
    if (index := column_index(names, column)) is not None:
        return index
    if isinstance(column, int):
        raise DataError(f"there is no column {column}; they are numbered 1 to {len(names)}")
    hint = suggestion(column, names) if any(names) else "; with no header, columns go by number"
    raise DataError(f"there is no {what} named {column}{hint}")


def _weights(table: Table, index: int) -> list[Any]:
    """The number in each row, or else the cell's text."""

    def plain(cells: list[str]) -> list[Term]:
        return list(map(Real, cells)) if table.are_plain(cells) and "-0" not in cells else []

    if found := for_each_cell(plain, cells := table.rows.columns[index]):
        return found
    weights: dict[str, Any] = dict.fromkeys(cells)
    for cell in weights:
        try:
            number = table.number(cell)
        except DataError as error:
            raise error.at(table.rows[cells.index(cell)].position) from None
        weights[cell] = cell if number is None else Real(number)
    return list(map(weights.__getitem__, cells))


def _check_repeats(table: Table) -> None:
    names, columns = table.header.cells, table.rows.columns
    if all(map(contains, columns, names)):
        for at, cells in enumerate(zip(*columns)):
            if list(cells) == names:
                cause = "this row repeats the header; remove it, or give the option header(false)"
                raise DataError(cause, table.rows[at].position)


def _check_distinct(table: Table, rows: Iterable[tuple[Term, ...]], columns: list[int]) -> None:
    """Refuse rows that differ only in how a number is spelt, which would be one fact."""
    firsts: dict[tuple[Term, ...], tuple[str, ...]] = {}
    for number, (row, cells) in enumerate(zip(rows, zip(*table.rows.columns))):
        first = firsts.setdefault(row, cells)
        for index in columns:
            if first[index] != cells[index]:
                raise twins_error(table, index, first[index], cells[index], number)


def _check_edges(table: Table, columns: list[list[Any]], may_have_units: bool) -> None:
    """Refuse a row of units or totals, which would otherwise become a fact."""
    if len(table.rows) < 3:
        return
    first, last = table.rows[0], table.rows[-1]
    tops = [column[0] for column in columns if str not in map(type, column[1:])]
    is_text = may_have_units and all(type(top) is str for top in tops)
    has_data = any(cell.lower() not in ("", *_MISSING) for cell in first.cells)
    words = [top.lower() for top in tops if is_text and re.fullmatch(r"\D+", top)]
    if words and not (has_data and set(words) <= set(_MISSING)):
        cause = "this row has text above columns of numbers; remove a row of units or a second "
        raise DataError(f"{cause}header, or give the option header(true)", first.position)
    label = last.cells[0]
    is_total = label.casefold().rstrip(":") in _TOTALS and any(map(_is_total, columns))
    if is_total and table.rows.columns[0].count(label) == 1:
        raise DataError("this row holds totals rather than data; remove it", last.position)


def _is_total(column: list[Any]) -> bool:
    *values, last = column
    total = sum(value for value in values if not isinstance(value, str))
    return not isinstance(last, str) and abs(total - last) <= 1e-3 * abs(last)
