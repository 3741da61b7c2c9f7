"""Compiling functions with numba. Only modules that a plain program never loads import this."""

import inspect
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba


def cached(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the machine code on disk if there is a place for it."""
    try:
        return numba.njit(nogil=True, cache=True)(function)
    except RuntimeError:  # neither the package nor the user's cache folder can be written
        return numba.njit(nogil=True)(function)


def cached_with(*modules: str) -> Callable[[Callable[..., Any]], Any]:
    """`cached`, for a function that includes code from these modules, by relative path."""

    def decorate(function: Callable[..., Any]) -> Any:
        # numba notices a change only in the function's own file, so the others go into its name.
        home = Path(inspect.getfile(function))
        sources = ((home.parent / f"{name}.py").read_bytes() for name in modules)
        function.__qualname__ += f"_{zlib.crc32(b''.join(sources)):08x}"
        return cached(function)

    return decorate
