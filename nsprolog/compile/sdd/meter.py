"""Applying operations to SDDs within an allowance."""

from collections.abc import Callable
from math import inf
from typing import Any

from nsprolog.compile.sdd.lowering import Sdd

AND, OR = 0, 1  # the operations of `SddManager.apply`
_CHECK_EVERY = 100_000


class TooLarge(Exception):
    """The manager has made more elements than it was allowed."""


class TooRisky(Exception):
    """The next operation might visit more pairs of elements than was allowed."""


class Meter:
    """Counts a manager's elements. None is ever freed, so a limit on memory bounds the work too."""

    def __init__(self, manager: Any, max_pairs: float, check: Callable[[], None]) -> None:
        self._manager = manager
        self._max_pairs = max_pairs
        self._check = check
        self._allowance = inf
        self._next_check: float = 0

    def allow(self, elements: float) -> None:
        """Set the number of elements that the manager may hold."""
        self._allowance, self._next_check = elements, 0

    def apply(self, first: Sdd, second: Sdd, operation: int) -> Sdd:
        """`AND` or `OR` of two SDDs."""
        size = self._manager.size()
        if size * size > self._max_pairs and first.size() * second.size() > self._max_pairs:
            raise TooRisky
        if size >= self._next_check:
            self._check()
            if size > self._allowance:
                raise TooLarge
            self._next_check = min(size + _CHECK_EVERY, self._allowance)
        return self._manager.apply(first, second, operation)
