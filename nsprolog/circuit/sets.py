"""Sets of choices that share their structure.

A circuit over n choices may have n different scopes of about n members each. As shared tries they
take O(n log n) space, and an operation visits only the parts in which two sets differ.
"""

EMPTY = 0
_LEAF_BITS = 11
_Parts = tuple[int, int, int, int]


class ChoiceSets:
    """Sets of choices, each known by one number.

    >>> sets = ChoiceSets()
    >>> a, b = sets.single(3), sets.single(4000)
    >>> sets.without(sets.union(a, b), a) == b
    True
    """

    def __init__(self) -> None:
        # A set is (first, width, a, b) within the `width` choices from `first`, a power of two.
        # If that is a leaf's width, `a` is its bit mask; otherwise `a` and `b` are its two halves,
        # neither of them empty.
        self._parts: list[_Parts] = [(0, 0, 0, 0)]
        self._numbers: dict[_Parts, int] = {}
        self._leaf = 1 << _LEAF_BITS
        self._unions: dict[tuple[int, int], int] = {}
        self._differences: dict[tuple[int, int], int] = {}

    def single(self, choice: int) -> int:
        """The set of one choice."""
        bit = choice % self._leaf
        return self._from_mask(choice - bit, 1 << bit)

    def union(self, one: int, other: int) -> int:
        """The choices in either set."""
        if one == other or not one or not other:
            return one or other
        if self._parts[one][1] < self._parts[other][1]:
            one, other = other, one
        first, width, a, b = self._parts[one]
        start, size, c, d = self._parts[other]
        if not first <= start < first + width:
            width = 1 << (first ^ start).bit_length()
            halves = (one, other) if first < start else (other, one)
            return self._from_halves(first - first % width, width, *halves)
        if width == self._leaf:
            return self._from_mask(first, a | c)
        if size < width:
            if start < first + width // 2:
                return self._from_halves(first, width, self.union(a, other), b)
            return self._from_halves(first, width, a, self.union(b, other))
        if (one, other) not in self._unions:
            halves = self.union(a, c), self.union(b, d)
            self._unions[one, other] = self._from_halves(first, width, *halves)
        return self._unions[one, other]

    def without(self, one: int, other: int) -> int:
        """The choices of one set that are not in the other."""
        if one == other:
            return EMPTY
        first, width, a, b = self._parts[one]
        start, size, c, d = self._parts[other]
        if max(first, start) >= min(first + width, start + size):
            return one
        if size > width:
            return self.without(one, c if first < start + size // 2 else d)
        if width == self._leaf:
            return self._from_mask(first, a & ~c)
        if size < width:
            return self._from_halves(first, width, self.without(a, other), self.without(b, other))
        if (one, other) not in self._differences:
            halves = self.without(a, c), self.without(b, d)
            self._differences[one, other] = self._from_halves(first, width, *halves)
        return self._differences[one, other]

    def split(self, members: int) -> tuple[int, int] | int:
        """Two sets that partition a set, cut at a power of two; or else its only member."""
        first, width, a, b = self._parts[members]
        if width > self._leaf:
            return a, b
        lowest, highest = (a & -a).bit_length() - 1, a.bit_length() - 1
        if lowest == highest:
            return first + lowest
        shift = (lowest ^ highest).bit_length() - 1
        cut = highest >> shift << shift
        upper = a >> cut << cut
        return self._from_mask(first, a ^ upper), self._from_mask(first, upper)

    def _from_mask(self, first: int, mask: int) -> int:
        # Python's hash of a run of bits repeats every 61 places, so its ends go into the key too.
        ends = mask.bit_length() * self._leaf + (mask & -mask).bit_length()
        return self._number((first, self._leaf, mask, ends)) if mask else EMPTY

    def _from_halves(self, first: int, width: int, low: int, high: int) -> int:
        return self._number((first, width, low, high)) if low and high else low or high

    def _number(self, parts: _Parts) -> int:
        number = self._numbers.setdefault(parts, len(self._parts))
        if number == len(self._parts):
            self._parts.append(parts)
        return number
