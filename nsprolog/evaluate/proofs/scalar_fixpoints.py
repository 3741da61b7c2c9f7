"""The least fixpoint of a stratum with a cycle, on plain Python values.

A slow sum has two remedies. Extrapolating the sweeps suits a well connected graph, and Newton's
method one that elimination keeps sparse. They take turns, with twice the effort each time.
"""

from decimal import Decimal, Overflow, localcontext
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from math import prod
from typing import Any, TypeAlias

from nsprolog.limits import Budget
from nsprolog.proofs.graph import Stratum
from nsprolog.semirings.fixed.scalar import FixedScalar, ScalarSemiring

_Row: TypeAlias = dict[int, Decimal]

_FIRST_ROUNDS, _NEWTON_STEPS, _ROUNDS_ON_FLOATS = 25, 300, 50_000
# At a critical point half the digits are lost.
_DIGITS, _SETTLED = 60, Decimal("1e-22")
# Weights that are meant to be critical, such as thirds, may be rounded to just beyond that.
_ROUNDING = Decimal("1e-15")
# While each round gains less than this share of the one before, no remedy is needed.
_QUICK = Decimal("0.75")


class _TooDense(Exception):
    pass


def settle(
    stratum: Stratum, semiring: ScalarSemiring, values: list[Any], budget: Budget | None
) -> None:
    """Raise the `values` of a stratum's nodes from zero to their fixpoint, if they have one."""
    system = _System(stratum, semiring, values, budget)
    try:
        if isinstance(semiring, FixedScalar) and semiring.definition.plus == "sum":
            with localcontext(prec=_DIGITS):
                converged = system.add_up()
        elif isinstance(semiring, FixedScalar):
            converged = system.pick_best()
        else:
            on_floats = isinstance(semiring.one, float)
            rounds = range(len(stratum.nodes) // 2 + 2 + _ROUNDS_ON_FLOATS * on_floats)
            converged = any(not system.round() for _ in rounds)
            converged &= not on_floats or all(abs(values[node]) < 1e300 for node in stratum.nodes)
    except (Overflow, OverflowError):
        converged = False
    if not converged:
        raise stratum.divergence()


class _System:
    """The factors of each rule of each node, and the values so far."""

    def __init__(
        self, stratum: Stratum, semiring: Any, values: list[Any], budget: Budget | None
    ) -> None:
        self.semiring, self.values = semiring, values
        self._budget, self._name = budget, stratum.cycle or ""
        self.rules: dict[int, list[tuple[int, ...]]] = {node: [] for node in stratum.nodes}
        for heads, factors, _ in stratum.rules:
            for head, row in zip(heads, zip(*factors)):
                self.rules[head].append(row)
        self._size = sum(len(heads) * len(factors) for heads, factors, _ in stratum.rules)
        self._effort = 0

    def round(self, winners: dict[int, Any] | None = None) -> dict[int, Any]:
        """Work out each node anew, to and fro. Returns the old values of those that changed.

        `winners` gets the rule that gave each of them its value.
        """
        self._check()
        add, mul, values = self.semiring.add, self.semiring.mul, self.values
        before: dict[int, Any] = {}
        for node in [*reversed(self.rules), *self.rules]:
            terms = [reduce(mul, map(values.__getitem__, row)) for row in self.rules[node]]
            if (total := reduce(add, terms)) != values[node]:
                before.setdefault(node, values[node])
                values[node] = total
                if winners is not None:
                    winners[node] = self.rules[node][terms.index(total)]
        return before

    def pick_best(self) -> bool:
        """Whether a ⊕ that picks an argument settles. No best proof is deeper than all nodes."""
        winners: dict[int, Any] = {}
        for count in range(1, len(self.rules) // 2 + 3):
            if not self.round(winners):
                return True
            if count.bit_count() == 1:
                try:
                    TopologicalSorter(winners).prepare()
                except CycleError:  # a node has bettered itself, and can do so for ever
                    return False
        return False

    def add_up(self) -> bool:
        """Whether the sums converge."""
        values, rounds = self.values, _FIRST_ROUNDS
        # Whole numbers would not overflow, but fill the memory. So they are only tried at the end.
        is_whole = type(self.semiring.zero) is int
        for node in self.rules:
            values[node] = Decimal(0)
        while (converged := self._extrapolate(rounds)) is None:
            start, self._effort = values[:], 4 * rounds * self._size
            try:
                converged = self._newton()
                break
            except _TooDense:
                values[:], rounds = start, 2 * rounds
        for node in self.rules if is_whole and converged else ():
            values[node] = int(values[node])
        return converged

    def _extrapolate(self, rounds: int) -> bool | None:
        """Whether some more rounds converge, or `None` if they leave that open."""
        values, earlier, uncounted = self.values, dict[int, Decimal](), len(self.rules)
        gained: Any = 0
        while rounds:
            before = self.round()
            gains = {node: values[node] - old for node, old in before.items()}
            if all(abs(gain) <= _SETTLED * abs(values[node]) for node, gain in gains.items()):
                return True
            is_spreading = uncounted > 0 and not all(before.values())
            last, gained = gained, sum(map(abs, gains.values()))
            is_quick = gained < _QUICK * last
            rounds, uncounted = rounds - (not (is_spreading or is_quick)), uncounted - 1
            if gains.keys() == earlier.keys() and all(gain > 0 for gain in earlier.values()):
                # All later gains shrink by no more than the least of these ratios.
                ratios = [gain / earlier[node] for node, gain in gains.items()]
                low, high = min(ratios), max(ratios)
                if low >= 1:
                    return False
                if low > 0 and high - low < (1 - low) / 1000:
                    for node, gain in gains.items():
                        values[node] += gain * low / (1 - low)
                    gains = {}
            earlier = gains
        return None

    def _newton(self) -> bool:
        """From below, the steps rise to the least fixpoint if there is one."""
        values, near, effort = self.values, None, self._effort
        live = {node: rules for node, rules in self.rules.items() if values[node]}
        for _ in range(_NEWTON_STEPS):
            rows: dict[int, _Row] = {node: {node: Decimal(1)} for node in live}
            gaps, self._effort = {node: -values[node] for node in live}, effort
            for node, rules in live.items():
                for factors in rules:
                    gaps[node] += (term := prod(map(values.__getitem__, factors)))
                    for factor in filter(live.__contains__, factors):
                        rows[node][factor] = rows[node].get(factor, 0) - term / values[factor]
            if all(abs(gap) <= _ROUNDING * abs(values[node]) for node, gap in gaps.items()):
                near = {node: values[node] for node in live}
            if not self._eliminate(rows, gaps):
                break
            for node, step in gaps.items():
                values[node] += step
            if all(abs(step) <= _SETTLED * abs(values[node]) for node, step in gaps.items()):
                return True
        for node, value in (near or {}).items():
            values[node] = value
        return near is not None

    def _eliminate(self, rows: dict[int, _Row], sides: _Row) -> bool:
        """Turn `sides` into the solution. Returns false if a node's loops weigh 1 or more."""
        readers: dict[int, set[int]] = {node: set() for node in rows}
        for node, row in rows.items():
            for column in row:
                readers[column].add(node)
        order, cheapest = [], [(0, node) for node in rows]
        while cheapest:
            known, node = heappop(cheapest)
            if (cost := len(rows[node]) * len(readers[node])) > known:
                heappush(cheapest, (cost, node))
                continue
            self._effort -= cost
            if cost > len(rows):
                self._check()
            if self._effort < 0:
                raise _TooDense
            order.append(node)
            for column in rows[node]:
                readers[column].remove(node)
            if (pivot := rows[node].pop(node)) <= _SETTLED**2:
                return False
            row = rows[node] = {column: entry / pivot for column, entry in rows[node].items()}
            sides[node] /= pivot
            for reader in readers[node]:
                other = rows[reader]
                scale = other.pop(node)
                sides[reader] -= scale * sides[node]
                for column, entry in row.items():
                    other[column] = other.get(column, 0) - scale * entry
                    readers[column].add(reader)
        for node in reversed(order):
            sides[node] -= sum(entry * sides[column] for column, entry in rows[node].items())
        return True

    def _check(self) -> None:
        if self._budget is not None:
            self._budget.check("evaluating", self._name)
