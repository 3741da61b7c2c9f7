"""The fused CPU kernels: a whole circuit, forward and backward, in one compiled loop.

All three take the circuit as ``(offsets, left, right, outputs)`` and `labels` [batch, labels] in
float64. With no `seeds` they fill `result` [batch, outputs] with the values of the nodes
`outputs`. With `seeds` [batch, outputs], the gradient of those values, they fill `result`
[batch, labels] with the gradient of the labels.

Examples go through in tiles of `width`, side by side in memory, so that the inner loops become
vector instructions. The backward pass works a tile's values out again: that is faster than keeping
them for the whole batch, and memory does not grow with the batch.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import numpy as np
from numpy.typing import NDArray

from nsprolog.circuit import FIRST_LABEL, ONE, ZERO

Floats: TypeAlias = NDArray[np.float64]
Nodes: TypeAlias = NDArray[np.uint32]

# A product of two numbers within these bounds can neither underflow nor overflow.
SMALL, LARGE = 1e-150, 1e150


def _kernel(function: Callable[..., Any]) -> Any:
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the package nor the user's cache folder can be written
        return numba.njit(**options)(function)


@_kernel
def _load(rows: Floats, start: int, values: Floats, zero: float, one: float) -> None:
    """Set a tile's constants and labels. A short last tile repeats its last example."""
    for k in range(values.shape[1]):
        values[ZERO, k], values[ONE, k] = zero, one
        row = min(start + k, len(rows) - 1)
        for label in range(rows.shape[1]):
            values[FIRST_LABEL + label, k] = rows[row, label]


@_kernel
def _read(values: Floats, outputs: Nodes, rows: Floats, start: int) -> None:
    for k in range(min(values.shape[1], len(rows) - start)):
        for column in range(len(outputs)):
            rows[start + k, column] = values[outputs[column], k]


@_kernel
def _seed(adjoints: Floats, outputs: Nodes, seeds: Floats, start: int) -> None:
    for k in range(min(adjoints.shape[1], len(seeds) - start)):
        for column in range(len(outputs)):
            adjoints[outputs[column], k] += seeds[start + k, column]


@_kernel
def _drain(adjoints: Floats, rows: Floats, start: int) -> None:
    """Move out the labels' gradients. The gates have cleared their own."""
    for k in range(min(adjoints.shape[1], len(rows) - start)):
        for label in range(rows.shape[1]):
            rows[start + k, label] = adjoints[FIRST_LABEL + label, k]
            adjoints[FIRST_LABEL + label, k] = 0


@_kernel
def sum_product(
    circuit: tuple[Nodes, ...], width: int, labels: Floats, seeds: Floats, result: Floats
) -> bool:
    """+ and ×. Returns false, unfinished, if a value is so small or large as to need `wide`."""
    offsets, left, right, outputs = circuit
    first, gates = FIRST_LABEL + labels.shape[1], len(offsets) - 1
    values = np.empty((first + gates, width))
    adjoints = np.zeros((first + gates if len(seeds) else 0, width))
    for start in range(0, len(labels), width):
        _load(labels, start, values, 0.0, 1.0)
        for gate in range(gates):
            node = np.uint64(first + gate)
            a, b = left[offsets[gate]], right[offsets[gate]]
            for k in range(width):
                values[node, k] = values[a, k] * values[b, k]
            for element in range(offsets[gate] + 1, offsets[gate + 1]):
                a, b = left[element], right[element]
                for k in range(width):
                    values[node, k] += values[a, k] * values[b, k]
        if not len(seeds):
            unsafe, flat = 0, values.reshape(-1)
            for i in range(len(flat)):
                size = abs(flat[i])
                unsafe += (size > LARGE) | ((size < SMALL) & (size > 0))
            if unsafe:
                return False
            _read(values, outputs, result, start)
            continue
        _seed(adjoints, outputs, seeds, start)
        for gate in range(gates - 1, -1, -1):
            node = np.uint64(first + gate)
            for element in range(offsets[gate], offsets[gate + 1]):
                a, b = left[element], right[element]
                for k in range(width):
                    adjoints[a, k] += adjoints[node, k] * values[b, k]
                for k in range(width):
                    adjoints[b, k] += adjoints[node, k] * values[a, k]
            for k in range(width):
                adjoints[node, k] = 0
        _drain(adjoints, result, start)
    return True


@_kernel
def _power_of_two(exponent: float) -> float:
    """0 far below the range of a float, and at most 2^500, so that it can be multiplied."""
    # Adding 2^52 leaves a whole number in the low bits, from where it moves to the exponent's.
    biased = np.float64(min(max(exponent, -1023.0), 500.0) + (2.0**52 + 1023))
    return np.int64(biased.view(np.int64) << 52).view(np.float64)


@_kernel
def wide(
    circuit: tuple[Nodes, ...],
    width: int,
    labels: Floats,
    label_exponents: Floats,
    seeds: Floats,
    result: Floats,
    result_exponents: Floats,
) -> bool:
    """+ and × on numbers ``mantissa * 2**exponent``. Gradients are those of the mantissas."""
    offsets, left, right, outputs = circuit
    first, gates = FIRST_LABEL + labels.shape[1], len(offsets) - 1
    values, exponents = np.empty((first + gates, width)), np.empty((first + gates, width))
    adjoints = np.zeros((first + gates if len(seeds) else 0, width))
    top, top_of_all, total = np.empty(width), np.empty(width), np.empty(width)
    for start in range(0, len(labels), width):
        _load(labels, start, values, 0.0, 1.0)
        _load(label_exponents, start, exponents, 0.0, 0.0)
        for gate in range(gates):
            node = np.uint64(first + gate)
            for k in range(width):
                top[k], top_of_all[k], total[k] = -np.inf, -np.inf, 0.0
            for element in range(offsets[gate], offsets[gate + 1]):
                a, b = left[element], right[element]
                for k in range(width):
                    exponent = exponents[a, k] + exponents[b, k]
                    top_of_all[k] = max(top_of_all[k], exponent)
                    top[k] = max(top[k], exponent if values[a, k] * values[b, k] else -np.inf)
            # A zero has an exponent only to scale its gradient; it must not crowd out real terms.
            for k in range(width):
                top[k] = top[k] if top[k] > -np.inf else top_of_all[k]
            for element in range(offsets[gate], offsets[gate + 1]):
                a, b = left[element], right[element]
                for k in range(width):
                    scale = _power_of_two(exponents[a, k] + exponents[b, k] - top[k])
                    total[k] += values[a, k] * values[b, k] * scale
            for k in range(width):
                bits = np.int32(np.float64(total[k]).view(np.int64) >> 52 & 2047)
                shift = np.float64(bits) - 1022 if bits else 0.0
                values[node, k] = total[k] * _power_of_two(-shift)
                exponents[node, k] = top[k] + shift
        if not len(seeds):
            _read(values, outputs, result, start)
            _read(exponents, outputs, result_exponents, start)
            continue
        _seed(adjoints, outputs, seeds, start)
        for gate in range(gates - 1, -1, -1):
            node = np.uint64(first + gate)
            for element in range(offsets[gate], offsets[gate + 1]):
                a, b = left[element], right[element]
                for k in range(width):
                    scale = _power_of_two(exponents[a, k] + exponents[b, k] - exponents[node, k])
                    total[k] = adjoints[node, k] * scale
                for k in range(width):
                    adjoints[a, k] += total[k] * values[b, k]
                for k in range(width):
                    adjoints[b, k] += total[k] * values[a, k]
            for k in range(width):
                adjoints[node, k] = 0
        _drain(adjoints, result, start)
    return True


@_kernel
def best(
    circuit: tuple[Nodes, ...],
    width: int,
    multiply: bool,
    labels: Floats,
    seeds: Floats,
    result: Floats,
) -> bool:
    """max with × if `multiply`, and otherwise with +. The first best term takes the gradient."""
    offsets, left, right, outputs = circuit
    first, gates = FIRST_LABEL + labels.shape[1], len(offsets) - 1
    values = np.empty((first + gates, width))
    adjoints = np.zeros((first + gates if len(seeds) else 0, width))
    share = np.empty(width)
    for start in range(0, len(labels), width):
        _load(labels, start, values, 0.0 if multiply else -np.inf, 1.0 if multiply else 0.0)
        for gate in range(gates):
            node = np.uint64(first + gate)
            for k in range(width):
                values[node, k] = -np.inf
            for element in range(offsets[gate], offsets[gate + 1]):
                a, b = left[element], right[element]
                for k in range(width):
                    term = values[a, k] * values[b, k] if multiply else values[a, k] + values[b, k]
                    better = (term > values[node, k]) | (term != term)  # NaN must not vanish
                    values[node, k] = term if better else values[node, k]
        if not len(seeds):
            _read(values, outputs, result, start)
            continue
        _seed(adjoints, outputs, seeds, start)
        for gate in range(gates - 1, -1, -1):
            node = np.uint64(first + gate)
            for element in range(offsets[gate], offsets[gate + 1]):
                a, b = left[element], right[element]
                for k in range(width):
                    term = values[a, k] * values[b, k] if multiply else values[a, k] + values[b, k]
                    share[k] = adjoints[node, k] if term == values[node, k] else 0.0
                    adjoints[node, k] -= share[k]
                for k in range(width):
                    adjoints[a, k] += share[k] * values[b, k] if multiply else share[k]
                for k in range(width):
                    adjoints[b, k] += share[k] * values[a, k] if multiply else share[k]
            for k in range(width):
                adjoints[node, k] = 0
        _drain(adjoints, result, start)
    return True
