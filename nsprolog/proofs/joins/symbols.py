"""Ground terms as numbers, so that a column of them is an array, and functions of such columns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from nsprolog.ground.arithmetic import COMPARISONS
from nsprolog.ground.faults import callable_parts
from nsprolog.proofs.joins.indexes import Column, Groups, Numbering, block, grown
from nsprolog.syntax.terms import Real, Struct, Term

# Below this, floats hold whole numbers exactly.
_EXACT = 2.0**53
_FUNCTIONS = {
    ("+", 2): np.add,
    ("-", 2): np.subtract,
    ("*", 2): np.multiply,
    ("-", 1): np.negative,
    ("abs", 1): np.abs,
}


class Symbols:
    """A number for each ground term that has been met. `terms` has them in order.

    >>> symbols = Symbols()
    >>> symbols.of(["a", 1, Real(1), "a"])
    array([0, 1, 2, 0], dtype=int32)
    """

    def __init__(self) -> None:
        self.terms: list[Term] = []
        self._numbers: dict[Term, int] = {}
        # For each symbol: its value, or NaN unless a float holds that; and whether it is real.
        self._values, self._valued = np.empty((2, 0)), 0
        self._computed = Memo(3, 1, self._computed_symbols)

    def of(self, terms: Iterable[Term]) -> Column:
        """The symbol of each term."""
        numbers, known, found = self._numbers, self.terms, []
        for term in terms:
            found.append(number := numbers.setdefault(term, len(known)))
            if number == len(known):
                known.append(term)
        return np.array(found, np.int32)

    def of_goals(self, goals: Sequence[Term], arity: int) -> Column:
        """The symbols of some goals' arguments, [arity, goals]."""
        rows = [callable_parts(goal)[1] for goal in goals]
        return block([self.of(row[at] for row in rows) for at in range(arity)], len(rows))

    def rows(self, columns: Column) -> list[tuple[Term, ...]]:
        """The terms in each row of some columns [width, n]."""
        return [tuple(map(self.terms.__getitem__, row)) for row in columns.T.tolist()]

    def of_numbers(self, values: Any, are_real: Any = False) -> Column:
        """The symbols of some floats, each of which stands for an integer unless it is real."""
        bits = np.where(are_real, values, values + 0.0).view(np.int32)
        flags = np.broadcast_to(np.int32(are_real), len(values))
        return self._computed.single(block([bits[::2], bits[1::2], flags], len(values)))

    def arithmetic(self, goal: Struct, columns: Mapping[Any, Column], count: int) -> Any:
        """For whole columns, the truth of a comparison or the result of ``is``.

        `None` means that floats might not give Prolog's result.
        """
        with np.errstate(all="ignore"):
            sides = [self._evaluate(side, columns) for side in goal.args[goal.name == "is" :]]
        if any(side is None for side in sides):
            return None
        values: list[Any] = [np.broadcast_to(side[0], count) for side in sides]
        if goal.name == "is":
            return self.of_numbers(values[0], sides[0][1])
        return COMPARISONS[goal.name](*values)

    def _evaluate(self, term: Term, columns: Mapping[Any, Column]) -> Any:
        if type(term) is Struct:
            function = _FUNCTIONS.get((term.name, len(term.args)))
            parts = [self._evaluate(arg, columns) for arg in term.args if function]
            if function is None or any(part is None for part in parts):
                return None
            are_real = parts[0][1] | parts[-1][1]
            values = function(*(part[0] for part in parts))
            values = np.where(are_real, values, values + 0.0)  # no integer is -0
        else:
            symbols = columns[term] if term in columns else self.of([term])
            values, flags = self._number_table().take(symbols, 1)
            are_real = flags > 0
        return (values, are_real) if (np.abs(values) < _EXACT).all() else None

    def _number_table(self) -> Any:
        if new := self.terms[self._valued :]:
            self._values = grown(self._values, len(self.terms))
            values = [x if isinstance(x, int | float) and abs(x) < _EXACT else np.nan for x in new]
            self._values[:, self._valued : len(self.terms)] = values, [type(x) is Real for x in new]
            self._valued = len(self.terms)
        return self._values

    def _computed_symbols(self, rows: Column) -> tuple[Column, list[Column]]:
        values = np.ascontiguousarray(rows[:2].T).view(np.float64)[:, 0].tolist()
        terms = (Real(x) if is_real else int(x) for x, is_real in zip(values, rows[2].tolist()))
        return np.arange(len(values), dtype=np.int32), [self.of(terms)]


class Memo:
    """A relation that is worked out once for each distinct input.

    solve: from new inputs [inputs, n], the place among them and the outputs of each solution.
    """

    def __init__(
        self, inputs: int, outputs: int, solve: Callable[[Column], tuple[Column, Sequence[Column]]]
    ) -> None:
        self.inputs, self.solutions, self._solve = Numbering(inputs), Groups(outputs), solve

    def groups(self, rows: Column) -> Column:
        """For each of the inputs [inputs, n], its group in `solutions`."""
        first = self.inputs.count
        groups = self.inputs.add(rows)
        if self.inputs.count > first:
            places, outputs = self._solve(self.inputs.rows(first))
            self.solutions.add(places + np.int32(first), outputs)
        return groups

    def single(self, rows: Column) -> Column:
        """The first output for each input, of a relation in which each has one solution."""
        groups = self.groups(rows)
        return self.solutions.columns[0].take(groups)


def memo_of(
    symbols: Symbols, inputs: int, outputs: int, solve: Callable[..., Iterable[Sequence[Term]]]
) -> Memo:
    """The memo of a function from some terms to the output terms of each solution."""

    def solve_all(rows: Column) -> tuple[Column, list[Column]]:
        found = [(at, each) for at, row in enumerate(symbols.rows(rows)) for each in solve(*row)]
        columns = [symbols.of([each[place] for _, each in found]) for place in range(outputs)]
        return np.array([at for at, _ in found], np.int32), columns

    return Memo(inputs, outputs, solve_all)
