"""Reads a text file as a source."""

import os
from pathlib import Path
from unicodedata import normalize

from nsprolog.errors import DataError, Error, Position, Source
from nsprolog.io.inputs import note_input


def read_source(path: str | os.PathLike[str], kind: type[Error] = DataError) -> Source:
    """The text of a UTF-8 file, with ``\\n`` for every line end. A fault is raised as `kind`.

    Accents are joined to their letters, so that a name is the same however an editor stored it.
    """
    name = os.fspath(path)
    note_input(name)
    try:
        return decoded(name, Path(name).read_bytes(), kind)
    except (OSError, ValueError) as fault:
        raise kind(f"cannot read {name}: {getattr(fault, 'strerror', fault)}") from None


def decoded(name: str, content: bytes, kind: type[Error] = DataError) -> Source:
    """What `read_source` makes of a file's content."""
    try:
        text = content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as fault:
        before = fault.object[: fault.start].decode()
        position = Position(Source(name, before), len(before))
        raise kind("this is not UTF-8 text; save the file as UTF-8", position) from None
    return Source(name, normalize("NFC", text))
