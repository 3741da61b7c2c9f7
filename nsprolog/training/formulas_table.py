"""Data sets of formula files, listed in a table."""

from os import PathLike
from pathlib import Path

from nsprolog.errors import DataError, Error, suggestion
from nsprolog.io.tables import read_table
from nsprolog.training.formulas import WeightedFormula


def read_formulas(path: str | PathLike[str]) -> list[WeightedFormula]:
    """The examples of a CSV file with the columns ``file``, ``target`` and perhaps ``weights``.

    A file is a DIMACS or .sdd file, relative to the table, and is compiled once however many rows
    name it. Weights are one number for each variable, separated by spaces. They take the place of
    those in the file.
    """
    table = read_table(path, "file")
    file, target, weights = map(table.column, ("file", "target", "weights"))
    if file is None or target is None:
        raise DataError("no column is named target", table.header.position)
    for name in table.header.cells if weights is None else ():
        if hint := suggestion(name.lower(), ["weights"]):
            raise DataError(f"the column {name} would be ignored{hint}", table.header.position)
    if not table.rows:
        raise DataError("the table has no rows", table.header.position)
    compiled: dict[str, WeightedFormula] = {}
    formulas = []
    for cells, position in table.rows:
        try:
            if not cells[file]:
                raise DataError("this row names no file")
            if cells[file] not in compiled:
                compiled[cells[file]] = WeightedFormula.from_file(Path(path).parent / cells[file])
            texts = [cells[target], *([] if weights is None else cells[weights].split())]
            numbers = [table.number(text, position) for text in texts]
            if None in numbers:
                raise DataError(f"expected a number, not {texts[numbers.index(None)]!r}")
            formula = compiled[cells[file]]._replace(target=numbers[0])
            formulas.append(formula.with_weights(numbers[1:]) if numbers[1:] else formula)
        except Error as error:
            raise error.at(position) from None
    return formulas
