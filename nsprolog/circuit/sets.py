"""Sets of choices that share their structure.

A circuit over n choices may have n different scopes of about n members each. As shared tries they
take O(n log n) space, and an operation visits only the parts in which two sets differ.
"""

from collections.abc import Callable
from operator import or_

EMPTY = 0
_LEAF_BITS = 10


class ChoiceSets:
    """The subsets of ``range(size)``, each known by one number.

    >>> sets = ChoiceSets(5000)
    >>> a, b = sets.single(3), sets.single(4000)
    >>> sets.without(sets.union(a, b), a) == b
    True
    """

    def __init__(self, size: int) -> None:
        self._height = (max(size - 1, 0) >> _LEAF_BITS).bit_length()
        # A set of height 0 is (its block of choices, a bit mask); a higher one is its halves.
        self._parts: list[tuple[int, int]] = [(0, 0)]
        self._numbers: list[dict[tuple[int, int], int]] = [{} for _ in range(self._height + 1)]
        self._unions: dict[tuple[int, int], int] = {}
        self._differences: dict[tuple[int, int], int] = {}

    def single(self, choice: int) -> int:
        """The set of one choice."""
        block, bit = divmod(choice, 1 << _LEAF_BITS)
        return self._from_mask(block, 1 << bit)

    def union(self, first: int, second: int) -> int:
        """The choices in either set."""
        return self._combine(first, second, self._height, or_, self._unions)

    def without(self, first: int, second: int) -> int:
        """The choices of the first set that are not in the second."""
        return self._combine(first, second, self._height, _and_not, self._differences)

    def split(self, members: int) -> tuple[int, int] | int:
        """Two sets that partition a set, cut at a power of two; or else its only member."""
        block = 0
        for height in range(self._height, 0, -1):
            low, high = self._parts[members]
            if low and high:
                below = height - 1
                return self._raise(low, below, 2 * block), self._raise(high, below, 2 * block + 1)
            members, block = low or high, 2 * block + (not low)
        mask = self._parts[members][1]
        first, last = (mask & -mask).bit_length() - 1, mask.bit_length() - 1
        if first == last:
            return (block << _LEAF_BITS) + first
        shift = (first ^ last).bit_length() - 1
        cut = last >> shift << shift
        upper = mask >> cut << cut
        return self._from_mask(block, mask ^ upper), self._from_mask(block, upper)

    def _from_mask(self, block: int, mask: int) -> int:
        return self._raise(self._number((block, mask), 0), 0, block)

    def _raise(self, members: int, height: int, block: int) -> int:
        """The whole set whose only part is `members`, the `block`-th of those at `height`."""
        for above in range(height + 1, self._height + 1):
            members = self._number((EMPTY, members) if block & 1 else (members, EMPTY), above)
            block >>= 1
        return members

    def _number(self, parts: tuple[int, int], height: int) -> int:
        number = self._numbers[height].setdefault(parts, len(self._parts))
        if number == len(self._parts):
            self._parts.append(parts)
        return number

    def _combine(
        self,
        first: int,
        second: int,
        height: int,
        on_masks: Callable[[int, int], int],
        known: dict[tuple[int, int], int],
    ) -> int:
        if first == second or not first or not second:
            return on_masks(first, second)  # right for the sets' numbers too, as EMPTY is 0
        found = known.get((first, second))
        if found is None:
            (a, b), (c, d) = self._parts[first], self._parts[second]
            if height:
                low = self._combine(a, c, height - 1, on_masks, known)
                high = self._combine(b, d, height - 1, on_masks, known)
                found = self._number((low, high), height) if low or high else EMPTY
            else:
                mask = on_masks(b, d)
                found = self._number((a, mask), 0) if mask else EMPTY
            if height == self._height or height & 1:  # half of the levels bound the work as well
                known[first, second] = found
        return found


def _and_not(first: int, second: int) -> int:
    return first & ~second
