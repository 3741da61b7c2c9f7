"""library(db): facts from SQLite databases."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any
from unicodedata import normalize

from nsprolog.errors import DataError, suggestion
from nsprolog.io.facts import Options, picked_columns
from nsprolog.io.inputs import note_input
from nsprolog.io.tables import column_index
from nsprolog.syntax.facts import Facts
from nsprolog.syntax.terms import Real, String, Term

_ROWS_AT_ONCE = 2000
_MOST_SHARED = 200_000  # distinct texts


def sqlite_facts(path: Path, options: Options) -> list[Facts]:
    """One predicate for each table, or for the one named. Those with the weight are uncertain."""
    if not path.is_file():
        raise DataError(f"cannot read {path}: there is no such file")
    if options.table is None and (options.name or options.columns is not None):
        raise DataError("the options name and columns need the option table")
    note_input(path)
    # SQLite takes the server of a network share as part of the path, and not as a host.
    address = re.sub("^file://(?!/)", "file:////", path.resolve().as_uri())
    try:
        with closing(sqlite3.connect(f"{address}?mode=ro", uri=True)) as database:
            tables = _tables(database, options.table)
        weighted = [
            table
            for table, (names, _) in tables.items()
            if options.weight is not None and column_index(names, options.weight) is not None
        ]
        if not weighted:  # this raises the error if a weight was asked for
            picked_columns([name for names, _ in tables.values() for name in names], options)
        unweighted = options._replace(weight=None)
        return [
            _facts(table, *content, options if table in weighted else unweighted)
            for table, content in tables.items()
        ]
    except sqlite3.Error as fault:
        raise DataError(f"cannot read the SQLite database {path}: {fault}") from None
    except DataError as error:
        raise DataError(f"{path}: {error.cause}") from None


def _tables(
    database: sqlite3.Connection, wanted: str | None
) -> dict[str, tuple[list[str], list[Any]]]:
    """The column names and columns of each table. Views are left out, since they are code."""
    listing = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
    stored = {normalize("NFC", name): name for (name,) in database.execute(listing)}
    tables = {}
    for name in stored:
        if wanted is None or name.casefold() == wanted.casefold():
            cursor = database.execute('SELECT * FROM "{}"'.format(stored[name].replace('"', '""')))
            tables[name] = [normalize("NFC", c[0]) for c in cursor.description], _columns(cursor)
    if wanted is not None and not tables:
        raise DataError(f"there is no table named {wanted}{suggestion(wanted, stored)}")
    return tables


def _columns(cursor: sqlite3.Cursor) -> list[list[Any]]:
    columns: list[list[Any]] = [[] for _ in cursor.description]
    shared: dict[str, str] = {}
    while rows := cursor.fetchmany(_ROWS_AT_ONCE):
        if len(shared) > _MOST_SHARED:
            shared.clear()
        for column, values in zip(columns, zip(*rows)):
            is_text = set(map(type, values)) == {str}
            column += map(shared.setdefault, values, values) if is_text else values
    return columns


def _facts(table: str, names: list[str], columns: list[list[Any]], options: Options) -> Facts:
    picked, weight = picked_columns(names, options)
    weights = None if weight is None else _terms(columns[weight])
    if weights and not set(map(type, weights)) <= {int, Real}:
        number, value = next(x for x in enumerate(weights, 1) if type(x[1]) not in (int, Real))
        raise DataError(f"the weight {value!r} in row {number} of {table} is not a number")
    terms, places = [_terms(columns[index]) for index in picked], range(len(columns[0]))
    return Facts(options.name or table, terms, weights, places, is_named=bool(options.name))


def _terms(column: list[Any]) -> list[Term]:
    """A column as terms. A text that is spelt like a NULL or a blob beside it is a string."""
    kinds = set(map(type, column))
    if kinds == {int} or (kinds == {str} and all(map(str.isascii, column))):
        return column
    if kinds == {float}:
        return list(map(Real, column))
    spelt = {x: "null" if x is None else x.hex() for x in column if isinstance(x, bytes | None)}
    taken = set(spelt.values())

    def term(value: Any) -> Term:
        if isinstance(value, str):
            return String(value) if value in taken else normalize("NFC", value)
        return Real(value) if isinstance(value, float) else spelt.get(value, value)

    return list(map(term, column))
