"""Whether the first row of a table of facts is its header, where the program does not say.

CSV does not record that. A row is never left out in doubt: there is a notice or an error.
"""

import logging
import re

from nsprolog.errors import DataError
from nsprolog.io.tables import SAMPLE_ROWS, Table

# Where nothing else tells a header from a row of texts, these words do.
_USUAL_NAMES = frozenset(
    """address age category child city class code col color colour column concept country date
    description destination dst edge end entity first friend from group head id item key kind label
    last left location name next node note number object parent person place predicate product
    relation right role second source src start state status subject tag tail target term text time
    title to token type user value word year""".split()
)
_SAY_WHICH = "give csv_load the option header(true) or header(false)"


def settle_header(table: Table) -> None:
    """Keep the first row as the header, or make it a row of data, or refuse the table."""
    cells, position = table.header
    typed = [cell for index, cell in enumerate(cells) if _holds_numbers(table, index)]
    numbered = cells == list(map(str, range(len(cells))))  # as pandas names columns
    if numbered and not typed:
        return
    if number := next((cell for cell in cells if _is_number(table, cell)), None):
        cause = f"the first row must name the columns, but holds the number {number}"
        raise DataError(f"{cause}; {_SAY_WHICH}", position)
    is_usual = [not _USUAL_NAMES.isdisjoint(re.findall("[a-z]+", c.casefold())) for c in cells]
    is_sure = any(not re.search(r"\d", cell) for cell in typed)
    like_data = None if is_sure else _like_data(table)
    if like_data and (typed or any(is_usual) or table.title):
        cause = f"the first row may name the columns or hold data, as {like_data}"
        raise DataError(f"{cause}; {_SAY_WHICH}", position)
    if like_data:
        table.drop_header()
        _notice(table, f"the first row is taken as data, since {like_data}")
    elif not (typed or all(is_usual)):
        check_title(table, is_doubtful=True)
        row = "this row, below a title," if table.title else "the first row"
        _notice(table, f"{row} is taken as the names of the columns: {', '.join(cells)}")


def check_title(table: Table, is_doubtful: bool) -> None:
    """Refuse rows above the header that may be a table. Above a doubtful header, more may."""
    title = table.title
    split_rows = sum(sum(map(bool, row.cells)) > 1 for row in title)
    is_long = len(title) > 2 or len(title) >= len(table.rows)
    if split_rows > 1 or (is_doubtful and is_long and len(title) > 1):
        line = table.header.position.line
        raise DataError(
            f"the rows above line {line} may be a title or a table; "
            f"to leave them out, give csv_load the option skip({line - 1})",
            title[0].position,
        )


def _is_number(table: Table, cell: str) -> bool:
    try:
        return table.number(cell) is not None
    except DataError:
        return True


def _holds_numbers(table: Table, index: int) -> bool:
    cells = [cell for row in table.rows[:SAMPLE_ROWS] if (cell := row.cells[index])]
    return bool(cells) and all(_is_number(table, cell) for cell in cells)


def _like_data(table: Table) -> str | None:
    """What the first row shares with the others that names would not, if anything."""
    names = set(table.header.cells) - {""}
    recurs = not all(map(names.isdisjoint, table.rows.columns))
    for row in table.rows if recurs else ():
        if not names.isdisjoint(row.cells):
            return f"{min(names.intersection(row.cells))} is also on line {row.position.line}"
    for index, cell in enumerate(table.header.cells):
        shapes = {re.sub(r"\d", "0", row.cells[index]) for row in table.rows[:SAMPLE_ROWS]}
        if cell[:1].isdigit() and re.sub(r"\d", "0", cell) in shapes:
            return f"{cell} is written like the cells below it"
    return None


def _notice(table: Table, what: str) -> None:
    logging.getLogger(__name__).warning("%s: note: %s; %s", table.header.position, what, _SAY_WHICH)
