"""Summing over the worlds that meet `Constraints`: forward elimination with a bounded table.

A row of the table is a partial world: for each variable, the set of outcomes still allowed. Its
weight is the probability of those sets, so it already pays for what it has ruled out. At each step
every row branches on its most nearly certain variable. If that makes too many, the heavy rows are
kept and the light ones resampled, which leaves all sums unbiased, and exact while there is room.
"""

import math
from typing import Any

import numba
import numpy as np

from nsprolog.approximate.bits import trailing_zeros
from nsprolog.approximate.constraints import Constraints
from nsprolog.approximate.kernels import inner
from nsprolog.jit import cached_with

_CHUNK = 5  # bits of a set that are looked up at once
_DECIDED = 2**31 - 1
_FINE = 2**20  # steps of a key for each outcome that a variable may well take


def eliminate(
    constraints: Constraints, shares: Any, width: int, worlds: int, random: np.random.Generator
) -> tuple[float, Any]:
    """The log-probability, or -inf if no row is left, and some equally likely worlds.

    Those are outcomes [variables, worlds], each counted from its first.
    """
    count, most = len(constraints.domains), max(int(constraints.domains.max()).bit_length(), 1)
    bits = np.arange(-(-most // _CHUNK) * _CHUNK)
    places = (constraints.firsts[:, None] + bits).clip(max=len(shares) - 1)
    chances = shares[places] * (constraints.domains[:, None] >> bits.clip(max=63) & 1)
    members = np.arange(1 << _CHUNK)[:, None] >> np.arange(_CHUNK) & 1
    parts = chances.reshape(count, -1, _CHUNK)
    # For each chunk of each set: the sum of its chances, and of their squares.
    sums = np.stack([parts @ members.T, parts**2 @ members.T], -1)
    rows = np.empty((2, width, count), np.int64), np.empty((2, width, count), np.int32)
    branches = np.empty(width * most), np.empty((width * most, 3), np.int32)
    weights, uniforms = np.empty(width), random.random(count)
    log_chance, left = _eliminate(constraints, chances, sums, rows, branches, weights, uniforms)
    if not left:
        return log_chance, None
    ends = weights[:left].cumsum()
    picks = ends[:-1].searchsorted((np.arange(worlds) + random.random()) * (ends[-1] / worlds))
    random.shuffle(picks)  # each tile gets moves of its own, so each must be a fair sample
    outcomes = np.frexp(rows[0][count & 1, :left])[1].astype(np.uint8) - 1
    return log_chance, np.ascontiguousarray(outcomes[picks].T)


@inner
def _measure(sums: Any, variable: int, outcomes: int) -> tuple[float, int]:
    """A set's probability, and its key: in effect, how many outcomes share that."""
    total = squares = 0.0
    for chunk in range(sums.shape[1]):
        part = numba.uint64(outcomes >> chunk * _CHUNK & (1 << _CHUNK) - 1)
        total += sums[variable, chunk, part, 0]
        squares += sums[variable, chunk, part, 1]
    return total, int(_FINE * total * total / (squares + 1e-300))


@inner
def _decide(net: Any, sums: Any, sets: Any, keys: Any, variable: int, outcome: int) -> float:
    """Give a row's variable its outcome. Returns the share that this leaves of the others' sets."""
    sets[variable], keys[variable], left = 1 << outcome, _DECIDED, 1.0
    for arc in range(net.arc_starts[variable], net.arc_starts[variable + 1]):
        target, first, stride = net.arcs[arc, 0], net.arcs[arc, 1], net.arcs[arc, 2]
        place, is_last = first + stride * outcome, True
        for at in range(net.arcs[arc, 3], net.arcs[arc, 4]):
            is_last &= keys[net.others[at, 0]] == _DECIDED
            place += net.others[at, 1] * trailing_zeros(sets[net.others[at, 0]])
        before = sets[target]
        after = before & net.sets[numba.uint64(place)]
        if is_last and after != before:
            mass, keys[target] = _measure(sums, target, after)
            if not mass:
                return 0.0
            left *= mass / _measure(sums, target, before)[0]
            sets[target] = after
    return left


@inner
def _easiest(keys: Any) -> int:
    least = numba.int64(_DECIDED) << 32
    for variable in range(len(keys)):
        least = min(least, numba.int64(keys[variable]) << 32 | variable)
    return numba.int64(least & 0xFFFFFFFF)  # type: ignore[return-value]


@inner
def _threshold(weights: Any, count: int, width: int) -> float:
    """The weight above which rows are kept, so that `width` are left with those resampled."""
    threshold, kept = math.inf, -1
    while count > width:
        heavy, light = 0, 0.0
        for at in range(count):
            heavy += weights[at] > threshold
            light += 0.0 if weights[at] > threshold else weights[at]
        if heavy <= kept or heavy >= width:
            return threshold
        threshold, kept = light / (width - heavy), heavy
    return 0.0


@cached_with("bits", "kernels")
def _eliminate(
    net: Any,
    chances: Any,
    sums: Any,
    rows: Any,
    branches: Any,
    weights: Any,
    uniforms: Any,
) -> tuple[float, int]:
    (sets, keys), (branch_weights, origins), variables = rows, branches, len(net.domains)
    log_chance, count, weights[0], total = 0.0, 1, 1.0, 1.0
    for variable in range(variables):
        sets[0, 0, variable] = net.domains[variable]
        mass, keys[0, 0, variable] = _measure(sums, variable, net.domains[variable])
        if not mass:
            return -math.inf, 0
        log_chance += math.log(mass)
    for step in range(variables):
        old, new, made = step & 1, ~step & 1, 0
        for row in range(count):
            variable = _easiest(keys[old, row])
            outcomes = sets[old, row, variable]
            scale = weights[row] / total / _measure(sums, variable, outcomes)[0]
            while outcomes:
                outcome, outcomes = trailing_zeros(outcomes), outcomes & outcomes - 1
                branch_weights[made] = scale * chances[variable, outcome]
                origins[made, 0], origins[made, 1], origins[made, 2] = row, variable, outcome
                made += branch_weights[made] > 0
        threshold = _threshold(branch_weights, made, len(weights))
        count, total, due = 0, 0.0, uniforms[step] * threshold
        for branch in range(made):
            due -= min(branch_weights[branch], threshold)
            if due > 0 or count == len(weights):
                continue
            due += threshold
            row, variable, outcome = origins[branch, 0], origins[branch, 1], origins[branch, 2]
            for each in range(variables):
                sets[new, count, each] = sets[old, row, each]
                keys[new, count, each] = keys[old, row, each]
            left = _decide(net, sums, sets[new, count], keys[new, count], variable, outcome)
            weights[count] = left * max(branch_weights[branch], threshold)
            total += weights[count]
            count += weights[count] > 0
        if not count:
            return -math.inf, 0
        log_chance += math.log(total)
    return log_chance, count
