"""The two indexes behind every join: numbering distinct rows, and listing the rows of a number."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nsprolog.jit import cached

Column: TypeAlias = NDArray[np.int32]
Places: TypeAlias = NDArray[np.intp]

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def block(columns: Sequence[Any], count: int) -> Column:
    """Columns of `count` rows, of which there may be none, as one array [columns, count]."""
    return np.array(columns, np.int32).reshape(len(columns), count)


def grown(array: Any, size: int, fill: float = 0) -> Any:
    """An array whose last axis has at least `size` entries, and room to spare if it is new."""
    if size <= (old := array.shape[-1]):
        return array
    larger = np.full((*array.shape[:-1], 2 * size), fill, array.dtype)
    larger[..., :old] = array
    return larger


class Numbering:
    """Gives each distinct row of `width` integers the next number.

    >>> numbering = Numbering(2)
    >>> numbering.add(block([[7, 8, 7], [1, 1, 1]], 3)), numbering.find(block([[8, 9], [1, 1]], 2))
    (array([0, 1, 0], dtype=int32), array([ 1, -1], dtype=int32))
    """

    def __init__(self, width: int) -> None:
        self.count = 0
        self._keys = np.empty((512, width), np.int32)
        self._slots = np.full(1024, -1, np.int32)

    def add(self, rows: Column) -> Column:
        """The number of each of the rows [width, n]."""
        numbers, done = np.empty(rows.shape[1], np.int32), 0
        while True:
            self.count, done = _number(self._slots, self._keys, self.count, rows, done, numbers, 1)
            if done == len(numbers):
                return numbers
            old = self.rows()
            self._keys = np.empty((4 * len(self._keys), len(rows)), np.int32)
            self._slots = np.full(2 * len(self._keys), -1, np.int32)
            _number(self._slots, self._keys, 0, old, 0, np.empty(self.count, np.int32), 1)

    def find(self, rows: Column) -> Column:
        """As `add`, with -1 for a row that has no number."""
        numbers = np.empty(rows.shape[1], np.int32)
        _number(self._slots, self._keys, self.count, rows, 0, numbers, 0)
        return numbers

    def rows(self, first: int = 0) -> Column:
        """The rows [width, n] with numbers from `first` on."""
        return np.ascontiguousarray(self._keys[first : self.count].T)


class Groups:
    """Rows of `width` integers, each of which belongs to a numbered group.

    >>> groups = Groups(1)
    >>> groups.add(np.int32([1, 0, 1]), [np.int32([10, 20, 30])])
    >>> asking, found = groups.match(np.int32([2, 1]))
    >>> asking, groups.columns[0][found]
    (array([1, 1]), array([10, 30], dtype=int32))
    """

    def __init__(self, width: int) -> None:
        self.count = 0
        self.columns = np.empty((width, 0), np.int32)
        self._earlier = np.empty(0, np.int32)
        self._last, self._sizes = np.empty(0, np.int32), np.empty(0, np.int32)

    def add(self, groups: Column, columns: Sequence[Column | int]) -> None:
        """Add a row to each of `groups`. A single number stands for a column of it."""
        first, self.count = self.count, self.count + len(groups)
        self.columns, self._earlier = (
            grown(self.columns, self.count),
            grown(self._earlier, self.count),
        )
        for own, column in zip(self.columns, columns):
            own[first : self.count] = column
        self._make_room(groups)
        _link(self._last, self._earlier, self._sizes, groups, first)

    def sizes(self, groups: Column) -> Column:
        """The number of rows in each of `groups`, among which -1 has none."""
        self._make_room(groups)
        return self._sizes.take(groups)

    def match(self, groups: Column, sizes: Column | None = None) -> tuple[Places, Places]:
        """For each row of each of `groups`: that group's place there, and the row's number."""
        sizes = self.sizes(groups) if sizes is None else sizes
        asking, found = np.empty((2, sizes.sum(dtype=np.intp)), np.intp)
        _follow(self._last, self._earlier, groups, sizes, asking, found)
        return asking, found

    def _make_room(self, groups: Column) -> None:
        size = groups.max(initial=0) + 2  # the last stays empty, for -1
        self._last, self._sizes = grown(self._last, size), grown(self._sizes, size)


@cached
def _number(
    slots: Any, keys: Any, count: int, rows: Any, start: int, numbers: Any, adds: int
) -> tuple[int, int]:
    """Open addressing. Returns the new count and the rows done, which are fewer once it is full."""
    width, mask = len(rows), len(slots) - 1
    for row in range(start, len(numbers)):
        mixed = np.uint64(0)
        for place in range(width):
            mixed = (mixed ^ np.uint64(np.uint32(rows[place, row]))) * _MIXER
            mixed ^= mixed >> np.uint64(32)
        slot = np.int64(mixed >> np.uint64(1)) & mask
        number = slots[slot]
        while number >= 0:
            differs = 0
            for place in range(width):
                differs |= keys[number, place] ^ rows[place, row]
            if not differs:
                break
            slot = (slot + 1) & mask
            number = slots[slot]
        if number < 0 and adds:
            if count == len(keys):
                return count, row
            for place in range(width):
                keys[count, place] = rows[place, row]
            number = slots[slot] = count
            count += 1
        numbers[row] = number
    return count, len(numbers)


@cached
def _link(last: Any, earlier: Any, sizes: Any, groups: Any, first: int) -> None:
    for row in range(len(groups)):
        group = groups[row]
        earlier[first + row], last[group] = last[group], first + row
        sizes[group] += 1


@cached
def _follow(last: Any, earlier: Any, groups: Any, sizes: Any, asking: Any, found: Any) -> None:
    end = 0
    for place in range(len(groups)):
        row, start = last[groups[place]], end
        end += sizes[place]
        for at in range(end - 1, start - 1, -1):
            asking[at], found[at] = place, row
            row = earlier[row]
