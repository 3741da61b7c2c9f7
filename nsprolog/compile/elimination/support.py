"""The least-model meaning of cycles, within a factor's keys.

The atoms of a cycle have their values guessed. A guess of true stands only if the atom is founded:
derived without circularity. Until that is settled a key holds one bit per open clause, which says
that an atom is founded once some others are. An atom's upper bit says that it is founded.
"""

from typing import TypeAlias

from nsprolog.compile.elimination.bits import BitPool, bits_of

Clause: TypeAlias = tuple[int, int]  # the bit of an atom, and the bits of those that it waits for


class Support:
    """The open clauses met so far. `mask` has all their bits."""

    def __init__(self, pool: BitPool) -> None:
        self.mask = 0
        self._pool = pool
        self._bits: dict[Clause, int] = {}
        self._clauses: dict[int, Clause] = {}
        self._settled: dict[tuple[int, int], int | None] = {}

    def bit(self, head: int, awaited: int) -> int:
        """The bit which says that `head` is founded once all of `awaited` are."""
        if not awaited:
            return head << 1
        bit = self._bits.get((head, awaited))
        if bit is None:
            bit = self._bits[head, awaited] = self._pool.take_new()
            self._clauses[bit] = head, awaited
            self.mask |= bit
        return bit

    def settle(self, state: int, leaving: int) -> int | None:
        """Simplify the clause bits and upper bits of `state`, so that none waits for `leaving`.

        The atoms of `leaving` are true and have no rules to come. `None` if one is unfounded.
        """
        key = state, leaving
        if key not in self._settled:
            self._settled[key] = self._settle(state, leaving)
        return self._settled[key]

    def _settle(self, state: int, leaving: int) -> int | None:
        founded = (state & ~self.mask) >> 1
        clauses = set(map(self._clauses.__getitem__, bits_of(state & self.mask)))
        while True:
            clauses = {(head, rest & ~founded) for head, rest in clauses if not head & founded}
            newly = sum(head for head, rest in clauses if not rest)
            if not newly:
                break
            founded |= newly
        for atom in bits_of(leaving & ~founded):
            ways = [rest for head, rest in clauses if head == atom]
            if not ways:
                return None
            clauses = {
                (head, rest & ~atom | way)
                for head, rest in clauses
                if head != atom
                for way in (ways if rest & atom else (0,))
                if not head & way
            }
        return founded << 1 | sum(self.bit(*clause) for clause in _canonical(clauses))


def _canonical(clauses: set[Clause]) -> set[Clause]:
    """Equivalent states share a row if they are written alike: closed, and nothing redundant."""
    single: dict[int, int] = {}
    for head, rest in clauses:
        if not rest & (rest - 1):
            single[head] = single.get(head, 0) | rest
    for middle in single:
        for head, reached in single.items():
            if reached & middle:
                single[head] = reached | single[middle]
    closed = {(head, bit) for head, reached in single.items() for bit in bits_of(reached & ~head)}
    return closed | {(head, rest) for head, rest in clauses if not rest & single.get(head, 0)}
