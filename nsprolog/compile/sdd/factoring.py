"""Disjoining many conjunctions of two SDDs, without making each conjunction.

Arithmetic on uncertain numbers gives such atoms: a sum has one body for each pair of values that
add up to it. Taking common leading outcomes out of the terms leaves smaller disjunctions, which
different atoms share.
"""

from collections.abc import Callable, Iterable
from typing import TypeAlias

from nsprolog.compile.sdd.encoding import Encoding
from nsprolog.compile.sdd.lowering import Sdd
from nsprolog.compile.sdd.meter import AND, OR

_Term: TypeAlias = tuple[int, int]  # the handles of two SDDs, the upper one first

_ID_BITS = 48
_FEW_TERMS = 4
_MAX_DEPTH = 30


class Factoring:
    """Knows SDDs by integer handles, which are cheap to hash and sort from the top down."""

    def __init__(self, encoding: Encoding, apply: Callable[[Sdd, Sdd, int], Sdd]) -> None:
        self._encoding = encoding
        self._apply = apply
        self._nodes: dict[int, Sdd] = {}
        self._factors: dict[int, _Term] = {}
        self._sums: dict[tuple[_Term, ...], Sdd] = {}
        self._true = self.handle(encoding.manager.true())

    def handle(self, node: Sdd) -> int:
        """The handle of an SDD."""
        vtree = node.vtree()
        position = 2 * self._encoding.manager.var_count() if vtree is None else vtree.position()
        handle = position << _ID_BITS | node.id
        self._nodes[handle] = node
        return handle

    def disjoin(self, terms: Iterable[_Term], depth: int = 0) -> Sdd:
        """The SDD that holds where both halves of some term do."""
        groups: dict[int, list[_Term]] = {}
        factors = self._factors
        for upper, lower in terms:
            if lower < upper:
                upper, lower = lower, upper
            common, rest = factors.get(upper) or self._factor(upper)
            if common in groups:
                groups[common].append((rest, lower))
            else:
                groups[common] = [(rest, lower)]
        return self._either(
            self._apply(self._nodes[common], self._remainder(groups[common], depth + 1), AND)
            for common in sorted(groups, reverse=True)
        )

    def _remainder(self, terms: list[_Term], depth: int) -> Sdd:
        nodes = self._nodes
        if len(terms) <= _FEW_TERMS or depth > _MAX_DEPTH:
            return self._either(self._apply(nodes[a], nodes[b], AND) for a, b in terms)
        key = tuple(sorted(terms))
        if key not in self._sums:
            self._sums[key] = self.disjoin(terms, depth)
        return self._sums[key]

    def _either(self, nodes: Iterable[Sdd]) -> Sdd:
        remaining = iter(nodes)
        result = next(remaining)
        for node in remaining:
            result = self._apply(result, node, OR)
        return result

    def _factor(self, handle: int) -> _Term:
        """An SDD as a conjunction: of its only prime and sub, or else of itself and true."""
        node = self._nodes[handle]
        self._factors[handle] = handle, self._true
        if node.is_decision() and self._encoding.block_within(node) is None:
            live = [element for element in node.elements() if not element[1].is_false()]
            if len(live) == 1:
                self._factors[handle] = self.handle(live[0][0]), self.handle(live[0][1])
        return self._factors[handle]
