"""The faults that nsprolog reports, and the places in a file that they point to."""

from collections.abc import Iterable
from typing import NamedTuple

_EXCERPT_WIDTH = 100


class Source(NamedTuple):
    """A named text: a file, or a string that stands in for one."""

    name: str
    text: str


class Position(NamedTuple):
    """A character offset in a source. Lines and columns are worked out only when shown.

    >>> str(Position(Source("a.pl", "a.\\nb :- c."), 8))
    'a.pl:2:6'
    """

    source: Source
    offset: int

    @property
    def line(self) -> int:
        """The line number, from 1."""
        return self.source.text.count("\n", 0, self.offset) + 1

    @property
    def column(self) -> int:
        """The column number, from 1."""
        return self.offset - self.source.text.rfind("\n", 0, self.offset)

    def excerpt(self) -> str:
        """The source line, shortened if long, above a caret."""
        before = min(self.column - 1, _EXCERPT_WIDTH // 2)
        start = self.offset - before
        line = self.source.text[start : start + _EXCERPT_WIDTH].split("\n", 1)[0]
        shown = "".join(char if char.isprintable() else " " for char in line).rstrip()
        return f"    {shown}\n    {' ' * before}^" if shown else ""

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def __repr__(self) -> str:
        return str(self)


class Error(Exception):
    """A fault in a program or its data. It prints as ``file:line:column: cause``.

    >>> print(Error("no such thing", Position(Source("a.pl", "a :- b."), 5)))
    a.pl:1:6: no such thing
        a :- b.
             ^
    """

    def __init__(self, cause: str, position: Position | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.position = position

    def at(self, position: Position | None) -> "Error":
        """Point at `position`, unless the error already has a more exact place."""
        if self.position is None:
            self.position = position
        return self

    def __str__(self) -> str:
        if self.position is None:
            return self.cause
        return f"{self.position}: {self.cause}\n{self.position.excerpt()}".rstrip()


class ParseError(Error):
    """Text that is not a well-formed program."""


class ProgramError(Error):
    """A well-formed program that has no meaning, or that fails while it is grounded."""


class EvidenceError(Error):
    """Observations that are malformed or cannot hold together."""


class SemiringError(Error):
    """An unknown semiring, or a weight or an operation that a semiring does not allow."""


class NetworkError(Error):
    """A network or tensor that is missing or has the wrong shape or values."""


class DataError(Error):
    """A data file or checkpoint that cannot be used."""


class ClashError(DataError):
    """An output that would replace an input, another output or a checkpoint."""


class TrainingError(Error):
    """Training that cannot go on, such as after a non-finite loss."""


class LimitError(Error):
    """A run that went past a limit on time, memory or size."""


class TooHard(LimitError):
    """A formula whose circuit would take more work than was allowed."""


def check_count(name: str, count: object, least: int = 1) -> None:
    """Raise `Error` unless an argument is a whole number of at least `least`."""
    if not isinstance(count, int) or count < least:
        raise Error(f"{name} must be a whole number of at least {least}, not {count!r}")


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message that offers the known word nearest to `word`, if one is near.

    >>> suggestion("pnrom", ["log", "pnorm"])
    '; did you mean pnorm?'
    """
    from difflib import get_close_matches

    close = get_close_matches(word, list(known), n=1)
    return f"; did you mean {close[0]}?" if close else ""
