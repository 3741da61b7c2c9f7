"""The rows that are partway through a clause."""

from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

from nsprolog.proofs.joins.indexes import Column, Places, block
from nsprolog.proofs.joins.plans import Step
from nsprolog.syntax.terms import Var


class Frame(NamedTuple):
    """A column of `size` rows for each variable that has a value and is still needed."""

    columns: dict[Var, Column]
    size: int

    def block(self, names: Iterable[Var]) -> Column:
        """Some columns as one array [names, size]."""
        return block([self.columns[name] for name in names], self.size)

    def at(self, rows: Places, kept: Set[Var]) -> "Frame":
        """Some rows, which may repeat, of the columns that are kept."""
        columns = {name: column.take(rows) for name, column in self.columns.items() if name in kept}
        return Frame(columns, len(rows))

    def adding(self, names: Sequence[Var], columns: Iterable[Column]) -> "Frame":
        """The same rows with more columns."""
        return Frame(self.columns | dict(zip(names, columns)), self.size)

    def taking(self, step: Step, columns: Column, rows: Places) -> "Frame":
        """The same rows with those of a step's outputs that are kept, from `rows` of `columns`."""
        new = {name: x.take(rows) for name, x in zip(step.outputs, columns) if name in step.kept}
        return Frame(self.columns | new, self.size)
