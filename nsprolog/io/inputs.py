"""The record of the files that have been read, which no output may replace."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path


class Inputs(dict[Path, bytes | None]):
    """Files and folders that were read, by their absolute paths.

    Code and stored parameters come with a digest. Clauses and tensors need none, since a
    fingerprint takes those as they were loaded.

    >>> with Inputs().recording() as inputs:
    ...     note_input("a.pl")
    >>> [path.name for path in inputs]
    ['a.pl']
    """

    @contextmanager
    def recording(self) -> Iterator["Inputs"]:
        """Add all that is read within a block. The records of outer blocks get it too."""
        token = _RECORDS.set((*_RECORDS.get(), self))
        try:
            yield self
        finally:
            _RECORDS.reset(token)


_RECORDS: ContextVar[tuple[Inputs, ...]] = ContextVar("records", default=())


def note_input(path: str | os.PathLike[str], content: bytes | None = None) -> None:
    """Every reader calls this. One of code or of stored parameters gives the file's `content`."""
    if content is not None:
        from hashlib import sha256

        content = sha256(content).digest()
    for record in _RECORDS.get():
        if not record.get(absolute := Path(path).absolute()):
            record[absolute] = content


def recorded() -> list[Path]:
    """All that the open records hold."""
    return [path for record in _RECORDS.get() for path in record]
