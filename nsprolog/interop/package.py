"""Finds and imports the installed problog package."""

import os
import sys
import warnings
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from nsprolog.errors import ProgramError


@cache
def library_folder() -> Path:
    """The folder of ProbLog's libraries, found without importing the package."""
    spec = find_spec("problog")
    if spec is None or spec.origin is None:
        raise ProgramError("this needs the problog package: pip install problog")
    return Path(spec.origin).resolve().parent / "library"


def library_path(name: str) -> Path | None:
    """The file that ``library(name)`` stands for, if ProbLog has it.

    >>> library_path("lists").name, library_path("record").name, library_path("../setup")
    ('lists.pl', 'record.py', None)
    """
    files = os.listdir(library_folder())
    for file in (name, f"{name}.pl", f"{name}.py"):
        if file in files and file.endswith((".pl", ".py")):
            return library_folder() / file
    return None


def problog_module(name: str) -> ModuleType:
    """The module ``problog.NAME``, imported without the package's changes to global state."""
    if "problog" not in sys.modules:
        library_folder()
        search_path, imports, depth = os.environ.get("PATH"), sys.path[:], sys.getrecursionlimit()
        os.environ["PATH"] = search_path or os.defpath  # the import fails without one
        try:
            with warnings.catch_warnings():
                import_module("problog")
        finally:
            sys.setrecursionlimit(depth)
            sys.path[:] = imports
            if search_path is None:
                del os.environ["PATH"]
            else:
                os.environ["PATH"] = search_path
    return import_module(f"problog.{name}")
