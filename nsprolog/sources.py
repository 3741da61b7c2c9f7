"""Reads a text file as a source."""

import os
from pathlib import Path

from nsprolog.errors import DataError, Error, Position, Source


def read_source(path: str | os.PathLike[str], kind: type[Error] = DataError) -> Source:
    """The text of a UTF-8 file, with ``\\n`` for every line end. A fault is raised as `kind`."""
    name = os.fspath(path)
    try:
        return Source(name, Path(name).read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as fault:
        before = fault.object[: fault.start].decode()
        position = Position(Source(name, before), len(before))
        raise kind("this is not UTF-8 text; save the file as UTF-8", position) from None
    except (OSError, ValueError) as fault:
        raise kind(f"cannot read {name}: {getattr(fault, 'strerror', fault)}") from None
