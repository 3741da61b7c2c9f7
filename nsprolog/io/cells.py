"""The terms in a column of a table. Cells that mean different things give different terms."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import filterfalse

from nsprolog.errors import DataError
from nsprolog.io.tables import Table
from nsprolog.syntax.terms import Real, Term

_PADDED = re.compile(r"[-+]?[0０]\d")  # 02134 and 008.45 are codes, though they read as numbers
_CODE = re.compile(r"(?=.*\d)[\w.-]+")
_DECIMAL = re.compile(r"[-+]?\d*[.,](\d+)")
_WHOLE = re.compile(r"\+?[0-9]+(E[0-9]+)?")
_WORD = re.compile(r"[^\W\d]|$")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_FRACTION = re.compile(r"-?(?:0|[1-9][0-9]{0,14})\.[0-9]{1,30}")
_NO_BREAK = "\N{NO-BREAK SPACE}"
_FLOAT_DIGITS = 15
_SAMPLE = 20_000

Number = int | float


def column_terms(table: Table, index: int, kind: str | None = None) -> tuple[list[Term], bool]:
    """A column as terms, and whether it spells some number in two ways.

    `kind` is ``text`` or ``number`` where the program says which the column holds.
    """
    cells = table.rows.columns[index]
    is_text = kind == "text" or (kind is None and all(map(_WORD.match, cells)))
    if is_text and _NO_BREAK not in "".join(cells):
        return list(cells), False
    if not is_text and (plain := for_each_cell(partial(_plain_numbers, table), cells)):
        return plain, False
    distinct = dict.fromkeys(cells)
    numbers = {} if kind == "text" else _numbers(table, cells, list(distinct), kind == "number")
    has_codes = any(_CODE.fullmatch(cell) for cell in distinct if cell not in numbers)
    if has_codes:  # beside V10, 250.10 and 1E3 are codes too
        numbers = {cell: x for cell, x in numbers.items() if str(x) == cell.replace(",", ".")}
    elif kind is None:
        _check_thousands(table, index, cells, numbers)
    if all(isinstance(x, int) or _is_whole_power(cell, x) for cell, x in numbers.items()):
        numbers = {cell: int(x) for cell, x in numbers.items()}
    has_twins = kind is None and len(set(numbers.values())) < len(numbers)
    if has_twins:
        _check_twins(table, index, cells, numbers)
    widens = float in map(type, numbers.values()) and not (has_codes and has_twins)
    terms: dict[str, Term] = {
        cell: x if isinstance(x, int) and not (widens and float(x) == x) else Real(x)
        for cell, x in numbers.items()
    }
    terms |= {cell: cell.replace(_NO_BREAK, " ") for cell in distinct.keys() - terms}
    return list(map(terms.__getitem__, cells)), has_twins


def for_each_cell(read: Callable[[list[str]], list[Term]], cells: list[str]) -> list[Term]:
    """What `read` makes of some cells, or nothing. Where many seem equal, it reads each once."""
    sample = cells[:: 1 + len(cells) // _SAMPLE]
    if len(set(sample)) > 0.95 * len(sample):
        return read(cells)
    terms = dict(zip(distinct := list(dict.fromkeys(cells)), read(distinct)))
    return list(map(terms.__getitem__, cells)) if terms else []


def _plain_numbers(table: Table, cells: list[str]) -> list[Term]:
    """The terms for some cells, if they are numbers that leave no room for any doubt."""
    others = list(filterfalse(_INTEGER.fullmatch, cells))
    if not others:
        return list(map(int, cells))
    if table.separator != "," or not all(map(_FRACTION.fullmatch, others)):
        return []
    count = len(set(map(float, cells)))
    return list(map(Real, cells)) if count == len(cells) or count == len(set(cells)) else []


def twins_error(table: Table, index: int, first: str, second: str, row: int) -> DataError:
    """The error for two cells of a column that would become one number."""
    name = table.label(index)
    return DataError(
        f"{first} and {second} are one number, but may be two codes; "
        f"give csv_load the option text({name}) or number({name})",
        table.rows[row].position,
    )


def _numbers(
    table: Table, cells: list[str], distinct: Sequence[str], is_stated: bool
) -> dict[str, Number]:
    """The cells that are numbers. One that reads two ways is text if others in its column are."""
    numbers = {}
    unclear = None
    has_text = False
    for cell in distinct:
        try:
            number = table.number(cell) if is_stated or not _PADDED.match(cell) else None
            if number is not None:
                numbers[cell] = number
            elif cell and is_stated:
                raise DataError(f"expected a number, not {cell[:60]!r}")
            elif cell:
                has_text = True
        except DataError as error:
            unclear = unclear or error.at(table.rows[cells.index(cell)].position)
    if unclear and not has_text:
        raise unclear
    return numbers


def _is_whole_power(cell: str, number: float) -> bool:
    """Whether a cell is an integer as spreadsheets and numpy write one: 1.2E+01."""
    return "e" in cell.lower() and number.is_integer() and abs(number) < 10**_FLOAT_DIGITS


def _check_thousands(
    table: Table, index: int, cells: list[str], numbers: dict[str, Number]
) -> None:
    """Refuse 1.500 where it may be 1500: among integers, or in a file with semicolons."""
    first = next((cell for cell in numbers if "." in cell), None)
    is_suspect = table.separator == ";" or int in map(type, numbers.values())
    if first and is_suspect and table.may_mark_thousands(first):
        raise DataError(
            f"{first} is ambiguous: remove a thousands mark, or else give csv_load the "
            f"option number({table.label(index)})",
            table.rows[cells.index(first)].position,
        )


def _check_twins(table: Table, index: int, cells: list[str], numbers: dict[str, Number]) -> None:
    """Refuse 1.1 beside 1.10, +49 beside 49, and decimals that differ past a float's digits."""
    decimals: dict[Number, re.Match[str]] = {}
    wholes: dict[Number, str] = {}
    for cell, number in numbers.items():
        if decimal := _DECIMAL.fullmatch(cell):
            first = decimals.setdefault(number, decimal)
            if first[1] != decimal[1] or (first is not decimal and len(cell) > _FLOAT_DIGITS):
                raise twins_error(table, index, first[0], cell, cells.index(cell))
        elif _WHOLE.fullmatch(cell) and wholes.setdefault(number, cell) != cell:
            raise twins_error(table, index, wholes[number], cell, cells.index(cell))
