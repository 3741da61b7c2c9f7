"""The heaviest proofs of each node, by a search that keeps a few at each and works bottom up.

On numbers it is exact. A vector's size is its norm, which the sizes of its factors do not settle,
so there more proofs are kept, and a heavier one may still be missed.
"""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal, localcontext
from heapq import nlargest
from itertools import product
from operator import attrgetter
from typing import Any, NamedTuple

from nsprolog.analysis.over_proofs.rules import GroundRules, Rule
from nsprolog.semirings.fixed.scalar import DECIMALS, FixedScalar, ScalarSemiring

_KEPT_OF_VECTORS = 12
_SIZE = attrgetter("size")


class Derivation(NamedTuple):
    """A proof of `node` by `rule`, from those of its factors. Only weights give an element."""

    size: Any
    element: Any
    node: int
    rule: Rule | None = None
    parts: tuple["Derivation", ...] = ()


class _Numbers:
    """Products and sizes in a scalar semiring."""

    is_exact = True

    def __init__(self, semiring: Any) -> None:
        self.semiring, self.one = semiring, semiring.one
        is_costs = isinstance(semiring, FixedScalar) and semiring.definition.plus == "min"
        self._sign = -1 if is_costs else 1

    def of_weight(self, weight: float) -> Any:
        return self.semiring.encode(weight)

    def times(self, left: Sequence[Any], right: Sequence[Any]) -> Iterable[Any]:
        return map(self.semiring.mul, left, right)

    def sizes(self, elements: Sequence[Any]) -> list[Any]:
        return [self._sign * x if isinstance(x, Decimal | float | int) else 0 for x in elements]

    def shown(self, element: Any) -> Any:
        return self.semiring.decode(element)


class _Tensors:
    """The same for elements [dim] of a tensor semiring, many at a time."""

    def __init__(self, semiring: Any) -> None:
        import torch

        from nsprolog.semirings.base import constants, innermost

        self._torch, self.semiring = torch, semiring
        self._like = next(semiring.parameters(), torch.empty(0))
        self.one = constants(semiring, self._like)[1].detach()
        self.is_exact = semiring.dim == 1 and innermost(semiring).reduction is not None

    def of_weight(self, weight: float) -> Any:
        return self.semiring.encode(self._like.new_tensor(weight))

    def times(self, left: Sequence[Any], right: Sequence[Any]) -> Iterable[Any]:
        with self._torch.no_grad():
            return self.semiring.mul(self._stack(left), self._stack(right)).unbind()

    def sizes(self, elements: Sequence[Any]) -> list[Any]:
        with self._torch.no_grad():
            stacked = self._stack(elements)
            if not (reduction := self.semiring.reduction) or not self.is_exact:
                return stacked.double().norm(dim=-1).tolist()
            power = 1 if reduction.power is None else reduction.power(1).item()
            return (self.semiring.log_prob(stacked) * power).tolist()

    def shown(self, element: Any) -> Any:
        if self.is_exact and self.semiring.reduction:
            return self.semiring.decode(element).item()
        return self.sizes([element])[0]

    def _stack(self, elements: Sequence[Any]) -> Any:
        return self._torch.stack([element.to(self._like) for element in elements])


class Search:
    """`best` has each node's heaviest proofs. Unless `is_exact`, there may be heavier ones."""

    def __init__(self, ground: GroundRules, top: int) -> None:
        self._ground, labelling = ground, ground.inquiry.labelling
        semiring, rows = labelling.labels(ground.ground_choices())
        scale = self.scale = (_Numbers if isinstance(semiring, ScalarSemiring) else _Tensors)(
            semiring
        )
        self._kept, self.is_exact = top if scale.is_exact else max(top, _KEPT_OF_VECTORS), True
        leaves = ground.by_label(rows)
        for node, value in zip(ground.denied, ground.values(list(ground.denied))):
            leaves[node] = scale.of_weight(math.exp(value) if labelling.spec == "log" else value)
        with localcontext(DECIMALS):
            self._unit, *sizes = scale.sizes([scale.one, *leaves.values()])
            self.best = {x: [Derivation(size, leaves[x], x)] for x, size in zip(leaves, sizes)}
            self._settle()

    def _settle(self) -> None:
        """Work out the nodes level by level, and again wherever a cycle changes what they read."""
        ground, readers = self._ground, dict[int, set[int]]()
        for node, rules in ground.rules.items():
            for factor in {factor for rule in rules for factor in rule.factors}:
                readers.setdefault(factor, set()).add(node)
        for level in ground.levels():
            stale, members = level, set(level)
            for _ in range(self._kept * (len(level) + 1)):
                ground.inquiry.budget.check("searching for proofs")
                changed = self._update(stale)
                stale = sorted({x for node in changed for x in readers.get(node, ())} & members)
                if not stale:
                    break
            self.is_exact &= not stale

    def _update(self, nodes: list[int]) -> list[int]:
        """Find the proofs of some nodes from those of their factors. Returns those that changed."""
        rules = [(node, rule) for node in nodes for rule in self._ground.rules[node]]
        partial = [[Derivation(self._unit, None, node, rule)] for node, rule in rules]
        for step in range(max(len(rule.factors) for _, rule in rules)):
            longer = [at for at, (_, rule) in enumerate(rules) if step < len(rule.factors)]
            pairs = [
                list(product(partial[at], self.best.get(rules[at][1].factors[step], ())))
                for at in longer
            ]
            both = [
                (a.element, b.element)
                for row in pairs
                for a, b in row
                if a.element is not None and b.element is not None
            ]
            elements = list(self.scale.times(*zip(*both))) if both else []
            made = zip(self.scale.sizes(elements) if both else (), elements)
            for at, row in zip(longer, pairs):
                found = []
                for a, b in row:
                    weighed = b if a.element is None else a if b.element is None else next(made)
                    found.append(Derivation(*weighed[:2], a.node, a.rule, (*a.parts, b)))
                partial[at] = self._heaviest(found)
        proofs: dict[int, list[Derivation]] = {node: [] for node in nodes}
        for (node, _), found in zip(rules, partial):
            proofs[node] += found
        changed = []
        for node in nodes:
            found = self._heaviest(proofs[node])
            if list(map(_SIZE, found)) != list(map(_SIZE, self.best.get(node, ()))):
                self.best[node] = found
                changed.append(node)
        return changed

    def _heaviest(self, proofs: list[Derivation]) -> list[Derivation]:
        self.is_exact &= self.scale.is_exact or len(proofs) <= self._kept
        return nlargest(self._kept, proofs, key=_SIZE)
