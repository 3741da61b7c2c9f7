"""The bits of a factor's keys.

An atom in play has two neighbouring bits: its value, and above it whether a rule has fired for
it. A leaf uses only the lower one. Bits are reused, so keys stay as short as the plan is narrow.
"""

from collections.abc import Iterator
from heapq import heappop, heappush

_MAX_PAIRS = 4096


class TooWide(Exception):
    """The plan needs more than it was allowed."""


class BitPool:
    """Hands out the lower bit of a free pair."""

    def __init__(self) -> None:
        self._free: list[int] = []
        self._count = 0

    def take(self) -> int:
        """The lowest pair that is not in use."""
        return heappop(self._free) if self._free else self.take_new()

    def take_new(self) -> int:
        """A pair that has never been used."""
        if self._count == _MAX_PAIRS:
            raise TooWide
        self._count += 1
        return 1 << 2 * (self._count - 1)

    def give_back(self, bit: int) -> None:
        """Free a pair."""
        heappush(self._free, bit)


def bits_of(mask: int) -> Iterator[int]:
    """Each set bit, as a mask of its own.

    >>> list(bits_of(10))
    [2, 8]
    """
    while mask:
        bit = mask & -mask
        yield bit
        mask ^= bit
