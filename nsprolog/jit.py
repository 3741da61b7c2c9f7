"""Compiling functions with numba. Only modules that a plain program never loads import this."""

from collections.abc import Callable
from typing import Any

import numba


def cached(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the machine code on disk if there is a place for it."""
    try:
        return numba.njit(nogil=True, cache=True)(function)
    except RuntimeError:  # neither the package nor the user's cache folder can be written
        return numba.njit(nogil=True)(function)
