"""The evaluation of a proof graph on plain Python values."""

from collections.abc import Iterable
from decimal import Decimal, Overflow, localcontext
from functools import reduce
from math import prod
from typing import Any, TypeAlias

from nsprolog.proofs.graph import ProofGraph, Stratum
from nsprolog.semirings.fixed.scalar import DECIMALS, FixedScalar, ScalarSemiring

# The factors of each rule of each node.
_System: TypeAlias = dict[int, list[tuple[int, ...]]]
_Row: TypeAlias = dict[int, Decimal]

_SWEEPS_BEFORE_NEWTON, _NEWTON_STEPS, _SWEEPS_ON_FLOATS = 100, 300, 100_000
# At a critical point half the digits are lost.
_DIGITS, _SETTLED = 60, Decimal("1e-22")
# Weights that are meant to be critical, such as thirds, may be rounded to just beyond that.
_ROUNDING = Decimal("1e-15")


def solve(graph: ProofGraph, semiring: ScalarSemiring, labels: Iterable[Any]) -> list[Any]:
    """The decoded value of each root.

    >>> from nsprolog.proofs.graph import Rules
    >>> from nsprolog.semirings import scalar_semiring
    >>> loop = Stratum(range(3, 4), [Rules([3], ([2],)), Rules([3], ([2], [3]))], "p/0")
    >>> solve(ProofGraph([1], [loop], [3]), scalar_semiring("probability"), [Decimal("0.999")])
    [999.0]
    """
    values = [semiring.zero, semiring.one, *labels]
    add, mul, value = semiring.add, semiring.mul, values.__getitem__
    with localcontext(DECIMALS):
        for stratum in graph.strata:
            if stratum.cycle:
                values += [semiring.zero] * len(stratum.nodes)
                _fixpoint(stratum, semiring, values)
                continue
            values += [None] * len(stratum.nodes)
            for heads, factors, complement in stratum.rules:
                terms: Iterable[Any] = map(value, factors[0])
                for column in factors[1:]:
                    terms = list(map(mul, terms, map(value, column)))
                for head, term in zip(heads, (1 - x for x in terms) if complement else terms):
                    values[head] = term if values[head] is None else add(values[head], term)
        return [semiring.decode(values[root]) for root in graph.roots]


def _fixpoint(stratum: Stratum, semiring: ScalarSemiring, values: list[Any]) -> None:
    system: _System = {node: [] for node in stratum.nodes}
    for heads, factors, _ in stratum.rules:
        for head, row in zip(heads, zip(*factors)):
            system[head].append(row)
    is_fixed = isinstance(semiring, FixedScalar)
    try:
        if isinstance(semiring, FixedScalar) and semiring.definition.plus == "sum":
            with localcontext(prec=_DIGITS):
                converged = _converge(system, semiring, values)
        else:
            # Where ⊕ picks an argument, no best proof is deeper than there are nodes.
            on_floats = not is_fixed and isinstance(semiring.one, float)
            sweeps = range(len(system) + 1 + _SWEEPS_ON_FLOATS * on_floats)
            converged = any(not _sweep(system, semiring, values, number) for number in sweeps)
            converged &= not on_floats or all(abs(values[node]) < 1e300 for node in system)
    except (Overflow, OverflowError):
        converged = False
    if not converged:
        raise stratum.divergence()


def _sweep(system: _System, semiring: Any, values: list[Any], number: int) -> dict[int, Any]:
    """Work out each node anew, each time in the other direction. Returns the changed ones' past."""
    add, mul, value, changed = semiring.add, semiring.mul, values.__getitem__, {}
    for node in reversed(system) if number % 2 == 0 else system:
        total = reduce(add, [reduce(mul, map(value, row)) for row in system[node]])
        if total != values[node]:
            changed[node], values[node] = values[node], total
    return changed


def _converge(system: _System, semiring: FixedScalar, values: list[Any]) -> bool:
    """Sum by sweeps, and if that is slow then by Newton's method."""
    for node in system:  # whole numbers would not overflow, but fill the memory
        values[node] = Decimal(0)
    number = patience = 0
    while patience < _SWEEPS_BEFORE_NEWTON:
        changed = _sweep(system, semiring, values, number := number + 1)
        if all(abs(values[n] - old) <= _SETTLED * abs(values[n]) for n, old in changed.items()):
            if type(semiring.zero) is int:
                for node in system:
                    values[node] = int(values[node])
            return True
        patience += all(changed.values()) or number > len(system)
    return _newton({node: rows for node, rows in system.items() if values[node]}, values)


def _newton(system: _System, values: list[Any]) -> bool:
    """From below, the steps rise to the least fixpoint if there is one."""
    near = None
    for _ in range(_NEWTON_STEPS):
        rows: dict[int, _Row] = {node: {node: Decimal(1)} for node in system}
        gaps = {node: -values[node] for node in system}
        for node, products in system.items():
            for factors in products:
                gaps[node] += (term := prod(map(values.__getitem__, factors)))
                for factor in filter(system.__contains__, factors):
                    rows[node][factor] = rows[node].get(factor, 0) - term / values[factor]
        if all(abs(gap) <= _ROUNDING * abs(values[node]) for node, gap in gaps.items()):
            near = {node: values[node] for node in system}
        if not _eliminate(rows, gaps):
            break
        for node, step in gaps.items():
            values[node] += step
        if all(abs(step) <= _SETTLED * abs(values[node]) for node, step in gaps.items()):
            return True
    for node, value in (near or {}).items():
        values[node] = value
    return near is not None


def _eliminate(rows: dict[int, _Row], sides: _Row) -> bool:
    """Turn `sides` into the solution of a sparse system. A pivot that is not positive stops that:
    it is one minus the weight of the loops at a node.
    """
    readers: dict[int, set[int]] = {node: set() for node in rows}
    for node, row in rows.items():
        for column in row:
            readers[column].add(node)
    order, done = sorted(rows, key=lambda node: len(rows[node]) * len(readers[node])), set()
    for node in order:
        done.add(node)
        if (pivot := rows[node].pop(node)) <= _SETTLED**2:
            return False
        row = rows[node] = {column: entry / pivot for column, entry in rows[node].items()}
        sides[node] /= pivot
        for reader in readers[node] - done:
            other = rows[reader]
            scale = other.pop(node)
            sides[reader] -= scale * sides[node]
            for column, entry in row.items():
                other[column] = other.get(column, 0) - scale * entry
                readers[column].add(reader)
    for node in reversed(order):
        sides[node] -= sum(entry * sides[column] for column, entry in rows[node].items())
    return True
