"""The fused CPU kernel: from labels to values and gradients in one compiled call.

Examples are columns, and go through in tiles of a few `Lanes`. A tile's gradient is worked out
right after its values, so memory does not grow with the batch.
"""

import math
from typing import Any

import numba

from nsprolog.circuit import FIRST_LABEL, ONE, ZERO
from nsprolog.evaluate.kernels import sweeps
from nsprolog.evaluate.kernels.modes import (
    FROM_LOGS,
    MAX_TIMES,
    MIN_PLUS,
    NORMALISE,
    POWER,
    TO_LOGS,
    WIDE,
)
from nsprolog.jit import cached_with
from nsprolog.tracing.floats import (
    LOG_TWO,
    compiled,
    exp,
    join,
    larger,
    log,
    power_of_two,
    smaller,
    split,
    wide_exp,
)
from nsprolog.tracing.lanes import (
    anywhere,
    full,
    magnitude,
    nonzero_magnitude,
    packed_rows,
    rows,
    where,
)


@cached_with("../../tracing/floats", "../../tracing/lanes", "modes", "sweeps")
def run(
    circuit: Any, mode: int, lanes: Any, start: int, stop: int, table: Any, work: Any, seeds: Any
) -> bool:
    """Evaluate the columns from `start` to `stop`. Returns false if `mode` cannot cope with them.

    circuit: its choice offsets, gate offsets, left, right, roots and given; and for each choice,
        whether the total that `NORMALISE` takes out of its labels is to multiply the roots.
    lanes: a tuple as long as a tile is wide.
    table: [2 * (labels + 1) + roots + 1, columns]. In: the labels and p. Out: their gradients, the
        roots' values, and the size of the smallest evidence.
    work: zeros [2 * nodes + 8, lanes], or 3 * nodes if wide. The 8 allow aligning with the cache.
    seeds: [roots, columns], the gradient of the values; or empty, for no gradients.
    """
    choices, offsets, left, right, roots, given, restored = circuit
    count = int(choices[-1])
    gates = FIRST_LABEL + count, offsets, left, right
    nodes = FIRST_LABEL + count + len(offsets) - 1
    aligned = -numba.int64(work.ctypes.data // 8) % 8
    values = packed_rows(work, aligned, lanes)
    adjoints = packed_rows(work[nodes:], aligned, lanes)
    exponents = packed_rows(work[2 * nodes :], aligned, lanes)
    tile = values, exponents, adjoints
    for column in range(start, stop, len(lanes)):
        inputs = rows(table, column, lanes)
        gradients = rows(table[count + 1 :], column, lanes)
        outputs = rows(table[2 * count + 2 :], column, lanes)
        if not _load(mode, count, inputs, values):
            return False
        shift = _normalise(choices, restored, values) if mode & NORMALISE else full(values, 0.0)
        if anywhere(shift != shift) or not _convert(mode, count, values, exponents):
            return False
        if mode & WIDE:
            sweeps.wide(gates, values, exponents)
        elif mode & (MAX_TIMES | MIN_PLUS):
            if not sweeps.best(gates, values, mode & MAX_TIMES != 0):
                return False
        elif not sweeps.sum_product(gates, values):
            return False
        if not mode & (WIDE | MIN_PLUS) and (_huge(values, roots) or _huge(values, given)):
            return False
        seeded = len(seeds) > 0, rows(seeds, column, lanes)
        by_p, by_shift = _leave(mode, (roots, given), inputs[count], shift, tile, outputs, seeded)
        if not len(seeds):
            continue
        if mode & WIDE:
            sweeps.wide_back(gates, values, exponents, adjoints)
        elif mode & (MAX_TIMES | MIN_PLUS):
            sweeps.best_back(gates, values, adjoints, mode & MAX_TIMES != 0)
        else:
            sweeps.sum_product_back(gates, values, adjoints)
        _convert_back(mode, count, tile, gradients)
        if mode & NORMALISE:
            _normalise_back(mode, choices, restored, by_shift, tile, gradients)
        gradients[count] = by_p
        if mode & POWER:
            _power_back(mode, count, inputs, gradients)
    return True


@compiled
def _load(mode: int, count: int, inputs: Any, values: Any) -> bool:
    """Set the constants and labels. Costs are negated, so that the best is always the largest."""
    values[ZERO] = -math.inf if mode & MIN_PLUS else 0.0
    values[ONE] = 0.0 if mode & MIN_PLUS else 1.0
    for label in range(count):
        x = inputs[label]
        if mode & POWER:
            x = (x if mode & FROM_LOGS else log(x)) * inputs[count]
            if anywhere(x - x != 0.0):  # not finite
                return False
        values[FIRST_LABEL + label] = 0.0 - x if mode & MIN_PLUS else x
    return True


@compiled
def _normalise(choices: Any, restored: Any, logs: Any) -> Any:
    """Make each choice's labels sum to one.

    Returns the logarithm of what is to multiply the roots, or NaN if some choice's labels sum to 0.
    """
    shift = full(logs, 0.0)
    for choice in range(len(choices) - 1):
        start, stop = FIRST_LABEL + choices[choice], FIRST_LABEL + choices[choice + 1]
        top, total = full(logs, -math.inf), full(logs, 0.0)
        for node in range(start, stop):
            top = larger(top, logs[node])
        for node in range(start, stop):
            logs[node] -= top
            total += exp(logs[node])
        total = log(total)
        for node in range(start, stop):
            logs[node] -= total
        shift += top + total if len(restored) and restored[choice] else total * 0.0
    return shift


@compiled
def _convert(mode: int, count: int, values: Any, exponents: Any) -> bool:
    """Make the labels plain or wide numbers. Returns false if one is too small to be plain."""
    least = full(values, 1.0)
    for node in range(FIRST_LABEL, FIRST_LABEL + count):
        if mode & (FROM_LOGS | POWER):
            mantissa, exponent = wide_exp(values[node])
        elif mode & WIDE:
            mantissa, exponent = split(values[node])
        else:
            least = smaller(least, nonzero_magnitude(values[node]))
            continue
        if mode & WIDE:
            values[node], exponents[node] = mantissa, exponent
        else:
            values[node] = mantissa * power_of_two(smaller(exponent, 1023.0))
            least = where(magnitude(exponent) > -math.log2(sweeps.SMALL), 0.0, least)
    return mode & MIN_PLUS != 0 or not anywhere(least < sweeps.SMALL)


@compiled
def _huge(values: Any, nodes: Any) -> bool:
    """Whether some of these nodes may have overflowed, or may do so in a ratio."""
    total = full(values, 0.0)
    for node in nodes:
        total += magnitude(values[node])
    return anywhere(where(total < 1 / sweeps.SMALL, 0.0, total) != 0.0)


@compiled
def _leave(mode: int, ends: Any, p: Any, shift: Any, tile: Any, outputs: Any, seeded: Any) -> Any:
    """Write the roots' values, and seed their adjoints. Returns the gradients of p and `shift`."""
    roots, given = ends
    values, exponents, adjoints = tile
    backward, seeds = seeded
    weakest, by_p, by_shift = full(values, 1.0), full(values, 0.0), full(values, 0.0)
    for at in range(len(roots)):
        root, evidence = roots[at], given[at]
        seed = seeds[at] if backward else full(values, 0.0)
        if mode & MIN_PLUS:
            outputs[at] = 0.0 - values[root]
            adjoints[root] += seed
            continue
        weakest = smaller(weakest, magnitude(values[evidence]))
        ratio = values[root] / values[evidence]
        exponent = exponents[root] - exponents[evidence] if mode & WIDE else full(values, 0.0)
        if mode & (TO_LOGS | POWER):
            result = log(ratio) + exponent * LOG_TWO + shift
            if not mode & TO_LOGS:
                logs = result / p
                result = exp(logs)
                seed = where(result == math.inf, 0.0, seed * result / p)
                by_p -= where(ratio == 0.0, 0.0, seed * logs)
            by_shift += where(ratio == 0.0, 0.0, seed)
            seed = where(ratio == 0.0, 0.0, seed / ratio)
        elif mode & WIDE:
            result = join(ratio, exponent)
            seed = join(seed, where(ratio == 0.0, smaller(exponent, 256.0), exponent))
        else:
            result = ratio
        outputs[at] = result
        if backward:
            seed /= values[evidence]
            adjoints[root] += seed
            adjoints[evidence] -= seed * ratio
    outputs[len(roots)] = weakest
    return by_p, by_shift


@compiled
def _convert_back(mode: int, count: int, tile: Any, gradients: Any) -> None:
    values, exponents, adjoints = tile
    for label in range(count):
        node = FIRST_LABEL + label
        if mode & (FROM_LOGS | POWER):
            gradients[label] = adjoints[node] * values[node]
        elif mode & WIDE:
            gradients[label] = join(adjoints[node], 0.0 - exponents[node])
        else:
            gradients[label] = adjoints[node]
        adjoints[node] = 0.0


@compiled
def _normalise_back(
    mode: int, choices: Any, restored: Any, by_shift: Any, tile: Any, gradients: Any
) -> None:
    values, exponents, _ = tile
    for choice in range(len(choices) - 1):
        by_total = by_shift if len(restored) and restored[choice] else full(values, 0.0)
        for label in range(choices[choice], choices[choice + 1]):
            by_total -= gradients[label]
        for label in range(choices[choice], choices[choice + 1]):
            share = values[FIRST_LABEL + label]
            if mode & WIDE:
                share = join(share, exponents[FIRST_LABEL + label])
            gradients[label] += share * by_total


@compiled
def _power_back(mode: int, count: int, inputs: Any, gradients: Any) -> None:
    for label in range(count):
        x, by_power = inputs[label], gradients[label]
        gradients[count] += by_power * (x if mode & FROM_LOGS else log(x))
        by_log = by_power * inputs[count]
        gradients[label] = by_log if mode & FROM_LOGS else by_log / x
