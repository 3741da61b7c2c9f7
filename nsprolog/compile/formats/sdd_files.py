"""The .sdd and .vtree files of the SDD package.

Its own reader exits the process on a bad file and trusts whatever parses, so they are read and
checked here.
"""

from collections.abc import Iterator
from os import PathLike
from typing import NamedTuple

from nsprolog.circuit import ONE, ZERO, Assumes, Builder, Circuit
from nsprolog.compile.formats.dimacs import read_weights
from nsprolog.compile.formats.lines import MAX_VARIABLES, Line, read_lines

_MODULUS = 2**61 - 1


class _Node(NamedTuple):
    """A node, the vtree positions that it spans, and its weighted model count at a random point.

    Two functions have the same such fingerprint only if they are equal, all but certainly.
    """

    node: int
    first: float
    last: float
    fingerprint: int


_CONSTANTS = {
    "F": _Node(ZERO, float("inf"), -1, 0),
    "T": _Node(ONE, float("inf"), -1, 1),
}


def read_sdd(path: str | PathLike[str], vtree: str | PathLike[str] | None = None) -> Circuit:
    """The circuit of an .sdd file: one root, and a Boolean choice for each variable.

    The variables are those of the .vtree file, or without one those up to the highest in use.
    """
    from random import Random

    records = list(_records(path, "sdd"))
    count = MAX_VARIABLES if vtree is None else _vtree_variables(vtree)
    if vtree is None:
        literals = (line.literal(3, count) for kind, line in records if kind == "L")
        count = max(map(abs, literals), default=0)
    gates = Builder(count)
    random = Random(0)
    places: dict[int, tuple[int, int]] = {}  # each variable's vtree position and random weight
    nodes: dict[int, _Node] = {}
    for kind, line in records:
        if kind in _CONSTANTS:
            node = _CONSTANTS[kind]
        elif kind == "L":
            position, literal = line.integer(2), line.literal(3, count)
            place, weight = places.setdefault(abs(literal), (position, random.getrandbits(60)))
            if not literal or place != position or position < 0:
                raise line.error(f"{literal} is not a literal of vtree node {position}", 3)
            weight = weight if literal > 0 else (1 - weight) % _MODULUS
            node = _Node(gates.literal(literal), position, position, weight)
        elif kind == "D":
            node = _decision(line, nodes, gates)
        else:
            raise line.error("expected a node of kind F, T, L or D")
        if line.integer(1) in nodes:
            raise line.error(f"node {line.words[1]} is defined twice", 1)
        nodes[line.integer(1)] = node
    return gates.build([node.node], assumes=Assumes.UNIT_TOTALS)


def read_sdd_weights(path: str | PathLike[str]) -> dict[int, float]:
    """The weights in the comments of an .sdd file, which are written as in a DIMACS file."""
    lines = [line for line in read_lines(path) if line.words[1:2] == ["p"]]
    return read_weights(lines, MAX_VARIABLES)


def _decision(line: Line, nodes: dict[int, _Node], gates: Builder) -> _Node:
    position, size = line.integer(2), line.integer(3)
    if len(line.words) != 4 + 2 * size:
        raise line.error(f"expected {size} pairs of a prime and a sub", 3)
    children = []
    for at in range(4, len(line.words)):
        if (child := nodes.get(line.integer(at))) is None:
            raise line.error(f"node {line.words[at]} is not defined above this line", at)
        if child.first <= position if at % 2 else child.last >= position:
            raise line.error(f"node {line.words[at]} is on the wrong side of the vtree", at)
        children.append(child)
    pairs = [pair for pair in zip(children[::2], children[1::2]) if pair[0].node]
    if sum(prime.fingerprint for prime, _ in pairs) % _MODULUS != 1:
        raise line.error("the primes of this node overlap or leave a gap")
    if len({sub.fingerprint for _, sub in pairs}) < len(pairs):
        raise line.error("this node is not compressed: two of its subs are equal")
    return _Node(
        gates.gate([x for prime, sub in pairs if sub.node for x in (prime.node, sub.node)]),
        min(child.first for child in children),
        max(child.last for child in children),
        sum(prime.fingerprint * sub.fingerprint for prime, sub in pairs) % _MODULUS,
    )


def _vtree_variables(path: str | PathLike[str]) -> int:
    leaves = []
    for kind, line in _records(path, "vtree"):
        if kind not in ("L", "I"):
            raise line.error("expected a node of kind L or I")
        if kind == "L":
            leaves.append(line)
    unseen = set(range(1, len(leaves) + 1))
    for line in leaves:
        if line.integer(2) not in unseen:
            raise line.error(f"expected each of the variables 1 to {len(leaves)} once", 2)
        unseen.remove(line.integer(2))
    return len(leaves)


def _records(path: str | PathLike[str], format_name: str) -> Iterator[tuple[str, Line]]:
    """The kind and the line of each node, after checking their number against the header."""
    lines = read_lines(path)
    header, *rest = [line for line in lines if line.words[0][0] not in "cC"] or lines[-1:]
    if header.words[0].lower() != format_name:
        raise header.error(f"expected the header '{format_name} NODES'")
    if not rest or header.integer(1) != len(rest):
        cause = f"the header promises {header.integer(1)} nodes, but there are {len(rest)}"
        raise header.error(cause if rest else "there are no nodes", 1)
    return ((line.words[0].upper(), line) for line in rest)
