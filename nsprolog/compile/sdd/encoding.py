"""Variables with any number of outcomes, as blocks of Boolean variables in an SDD manager.

The vtree is right-linear over the blocks, so an SDD is a multi-valued decision diagram whose
primes are sets of outcomes. Outcomes have a prefix code: every assignment to a block is some
outcome, so no constraint is needed, and a function depends on a block only if it depends on the
variable.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

from pysdd.sdd import SddManager, Vtree

from nsprolog.circuit import Builder
from nsprolog.compile.sdd.lowering import Sdd, lower


class Encoding:
    """A manager with one block for each variable, given as the circuit nodes of its outcomes."""

    def __init__(self, variables: list[Sequence[int]]) -> None:
        self._labels = variables
        widths = [(len(labels) - 1).bit_length() for labels in variables]
        self._first_bit = list(accumulate(widths, initial=1))
        self._block_of_bit = [-1] + [at for at, width in enumerate(widths) for _ in range(width)]
        self.manager = SddManager(vtree=_vtree(tuple(widths)))
        self._codes: dict[int, list[Sdd]] = {}
        self._sets: dict[int, frozenset[int]] = {}

    def outcome(self, block: int, outcome: int) -> Sdd:
        """The SDD for one outcome of a variable."""
        if block not in self._codes:
            self._codes[block] = self._encode(self._first_bit[block], len(self._labels[block]))
        return self._codes[block][outcome]

    def block_within(self, node: Sdd) -> int | None:
        """The block that a decision node lies within, unless it spans several."""
        bit = node.vtree().position() // 2 + 1  # the last one to the left of the node
        block = self._block_of_bit[bit]
        return block if block == self._block_of_bit[bit + 1] else None

    def lower(self, roots: list[Sdd], gates: Builder) -> list[int]:
        """The circuit node of each root."""
        block_of_bit, all_labels = self._block_of_bit, self._labels
        boolean = len(block_of_bit) == len(all_labels) + 1

        def leaf(node: Sdd) -> int | None:
            literal = node.literal
            if boolean:
                return all_labels[abs(literal) - 1][literal < 0] if literal else None
            block = block_of_bit[abs(literal)] if literal else self.block_within(node)
            if block is None:
                return None
            labels = all_labels[block]
            return gates.sum([labels[outcome] for outcome in sorted(self._outcomes(node, block))])

        return lower(roots, gates, leaf)

    def texts(self, roots: list[Sdd]) -> list[str]:
        """The vtree and then each root, in the file formats of the SDD package."""
        texts = []
        with TemporaryDirectory() as directory:
            path = Path(directory, "saved")
            for saved in (self.manager.vtree(), *roots):
                saved.save(bytes(path))
                texts.append(path.read_text(encoding="ascii"))
        return texts

    def _encode(self, bit: int, count: int) -> list[Sdd]:
        high, low = self.manager.literal(bit), self.manager.literal(-bit)
        halves = (high, count // 2), (low, count - count // 2)
        return [
            code
            for first, size in halves
            for code in ([first] if size == 1 else map(first.conjoin, self._encode(bit + 1, size)))
        ]

    def _outcomes(self, node: Sdd, block: int) -> frozenset[int]:
        """The outcomes on whose codes a node within a block holds, reading unused bits as true."""
        count = len(self._labels[block])
        if node.is_true() or node.is_false():
            return frozenset(range(count) if node.is_true() else ())
        if node.id not in self._sets:
            if literal := node.literal:
                depth = abs(literal) - self._first_bit[block]
                found = [x for x in range(count) if _code_bit(x, count, depth) == (literal > 0)]
            else:
                found = []
                for prime, sub in node.elements():
                    if not sub.is_false():
                        found += self._outcomes(prime, block) & self._outcomes(sub, block)
            self._sets[node.id] = frozenset(found)
        return self._sets[node.id]


def _code_bit(outcome: int, count: int, depth: int) -> bool:
    while True:
        half = count // 2
        high = outcome < half or count == 1
        if depth == 0 or count == 1:
            return high
        outcome, count = (outcome, half) if high else (outcome - half, count - half)
        depth -= 1


@lru_cache(maxsize=256)  # a manager copies its vtree, and small parts often have the same one
def _vtree(widths: tuple[int, ...]) -> Vtree:
    if max(widths, default=1) == 1:  # a manager with no variable would exit the process
        return Vtree(var_count=len(widths) or 1, vtree_type="right")
    lines: list[str] = []

    def line(kind: str, *fields: int) -> int:
        lines.append(" ".join(map(str, (kind, len(lines), *fields))))
        return len(lines) - 1

    def block(first: int, width: int) -> int:
        if width == 1:
            return line("L", first)
        half = width // 2
        return line("I", block(first, half), block(first + half, width - half))

    blocks = list(map(block, accumulate(widths, initial=1), widths))
    below = blocks.pop()
    while blocks:
        below = line("I", blocks.pop(), below)
    with TemporaryDirectory() as directory:  # PySDD takes a custom vtree only from a file
        path = Path(directory, "blocks.vtree")
        path.write_text("\n".join([f"vtree {len(lines)}", *lines, ""]), encoding="ascii")
        return Vtree.from_file(bytes(path))
