"""Files of words and numbers, read line by line so that a fault can be pointed at."""

import re
from math import isfinite
from os import PathLike
from typing import NamedTuple

from nsprolog.errors import DataError, Position, Source
from nsprolog.io.text import read_source

MAX_VARIABLES = 2_000_000


class Line(NamedTuple):
    """The words of a line that has some, and the offset at which it starts."""

    words: list[str]
    source: Source
    offset: int

    def error(self, cause: str, at: int = 0) -> DataError:
        """An error that points at word number `at`, or else at the last word."""
        found = re.compile(r"\S+").finditer(self.source.text, self.offset)
        starts = [word.start() for _, word in zip(self.words[: at + 1], found)]
        return DataError(cause, Position(self.source, starts[-1]))

    def integer(self, at: int) -> int:
        """Word number `at`, as an integer."""
        try:
            return int(self.words[at])
        except (IndexError, ValueError):
            raise self._expected("an integer", at) from None

    def number(self, at: int) -> float:
        """Word number `at`, as a finite number, which may be written as a fraction."""
        try:
            above, _, below = self.words[at].partition("/")
            value = float(above) / float(below or 1)
        except (IndexError, ValueError, ZeroDivisionError):
            raise self._expected("a number", at) from None
        if not isfinite(value):
            raise self._expected("a finite number", at)
        return value

    def literal(self, at: int, variable_count: int) -> int:
        """Word number `at`, as 0 or a literal."""
        literal = self.integer(at)
        if abs(literal) > variable_count:
            raise self.error(f"variable {abs(literal)} is past the last one, {variable_count}", at)
        return literal

    def variable_count(self, at: int) -> int:
        """Word number `at`, as a number of variables."""
        count = self.integer(at)
        if not 0 <= count <= MAX_VARIABLES:
            raise self.error(f"the number of variables must be from 0 to {MAX_VARIABLES:,}", at)
        return count

    def _expected(self, what: str, at: int) -> DataError:
        found = repr(self.words[at][:40]) if at < len(self.words) else "the end of the line"
        return self.error(f"expected {what}, but found {found}", at)


def read_lines(path: str | PathLike[str]) -> list[Line]:
    """The lines of a file that are not blank, of which there is at least one."""
    source = read_source(path)
    lines, offset = [], 0
    for text in source.text.split("\n"):
        if words := text.split():
            lines.append(Line(words, source, offset))
        offset += len(text) + 1
    if not lines:
        raise DataError("the file is empty", Position(source, 0))
    return lines
