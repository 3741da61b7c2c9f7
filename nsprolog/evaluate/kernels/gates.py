"""The passes over a circuit whose operations are traced tapes; see `semirings.decomposed`.

`values` and `adjoints` are [nodes * width, span], for `span` examples. If those do not fill the
lanes, several gates of one level run side by side, each in a slot of `span` lanes.

plan: the circuit's gate offsets, left and right; its first gate; the gates in running order; and
    the bounds of the groups of them that run together.
tapes: those of a lone product, of a sum's term, and of its total.
form: the semiring's `adds_logs` and `convolves`.
state: the machine's registers and uniform numbers, rows [1 + size, lanes] for a group's own use,
    and room [3, slots] for its gates and their factors.
"""

import math
from typing import Any

import numpy as np

from nsprolog.circuit import ONE
from nsprolog.jit import cached_with
from nsprolog.tracing.floats import exp, larger, log
from nsprolog.tracing.lanes import full, magnitude, packed_rows, where
from nsprolog.tracing.machine import execute, inlined

_entry = cached_with(
    *(f"../../tracing/{name}" for name in ("floats", "lanes", "machine", "opcodes"))
)


@_entry
def forward(
    plan: Any, tapes: Any, form: Any, lanes: Any, state: Any, values: Any, sums: Any
) -> None:
    """Fill in the gates' values, and the latent sums [groups, size, lanes] that they come from."""
    (lone, term, total), (work, numbers, spare, nodes) = tapes, state
    width, size = int(lone[0]), sums.shape[1]
    registers, held = packed_rows(work, 0, lanes), packed_rows(spare, 0, lanes)
    adds_logs, is_direct = form[0], form[1] and nodes.shape[1] == 1
    for group in range(len(sums)):
        count, most = _open(plan, group, nodes, spare)
        latent, arity = packed_rows(sums[group], 0, lanes), held[0]
        for at in range(size):
            latent[at], held[1 + at] = 0.0, -math.inf
        if done := is_direct and most > 1:
            _convolve(plan, nodes[0, 0], width, packed_rows(values, 0, lanes), latent)
        for number in range(0 if done else most):
            _load(plan, number, nodes, width, values, work, lanes)
            execute(lone if most == 1 else term, registers, numbers)
            for at in range(size if most > 1 else 0):
                x = where(arity > number, registers[term[1 + at]], -math.inf if adds_logs else 0.0)
                if adds_logs:
                    latent[at], held[1 + at] = _with_log(latent[at], held[1 + at], x)
                else:
                    latent[at] += x
        if most > 1:
            for at in range(size):
                if adds_logs:
                    latent[at] = log(latent[at]) + held[1 + at]
                registers[at] = latent[at]
            execute(total, registers, numbers)
        results = (lone if most == 1 else total)[1 : 1 + width]
        _store(results, nodes[0, :count], values, work, lanes, False)


@_entry
def backward(
    plan: Any, tapes: Any, form: Any, lanes: Any, state: Any, values: Any, sums: Any, adjoints: Any
) -> None:
    """The gradient of `forward`. The term's tape also takes the latent sum."""
    (lone, term, total), (work, numbers, spare, nodes) = tapes, state
    width, size, slots = int(lone[0]) // 2, sums.shape[1], nodes.shape[1]
    registers, held = packed_rows(work, 0, lanes), packed_rows(spare, 0, lanes)
    for group in range(len(sums) - 1, -1, -1):
        count, most = _open(plan, group, nodes, spare)
        latent, arity = packed_rows(sums[group], 0, lanes), held[0]
        seeds = 2 * width + 1 if most == 1 else size
        _fetch(seeds, width, nodes[0], adjoints, work, lanes)
        for at in range(seeds, seeds + width):
            registers[at] = where(arity > 0.0, registers[at], 0.0)
        if most > 1:
            for at in range(size):
                registers[at] = latent[at]
            execute(total, registers, numbers)
            for at in range(size):
                held[1 + at] = registers[total[1 + at]]
            if form[1] and slots == 1:
                tables = packed_rows(values, 0, lanes), packed_rows(adjoints, 0, lanes)
                _convolve_back(plan, nodes[0, 0], width, tables, packed_rows(spare[1:], 0, lanes))
                continue
            for at in range(size):
                registers[2 * width + 1 + at] = latent[at]
        tape = lone if most == 1 else term
        for number in range(most):
            _load(plan, number, nodes, width, values, work, lanes)
            for at in range(size if most > 1 and (slots > 1 or not number) else 0):
                registers[2 * width + 1 + size + at] = where(arity > number, held[1 + at], 0.0)
            execute(tape, registers, numbers)
            _store(tape[1 : 1 + width], nodes[1, :count], adjoints, work, lanes, True)
            _store(tape[1 + width : 1 + 2 * width], nodes[2, :count], adjoints, work, lanes, True)


@inlined
def _convolve(plan: Any, node: int, width: int, values: Any, latent: Any) -> None:
    """Sum a gate's products of polynomials. Their tape is so short that feeding it costs more."""
    offsets, left, right, first, _, _ = plan
    for i in range(width):
        for j in range(width):
            total = latent[i + j]
            for element in range(offsets[node - first], offsets[node - first + 1]):
                total += values[left[element] * width + i] * values[right[element] * width + j]
            latent[i + j] = total


@inlined
def _convolve_back(plan: Any, node: int, width: int, tables: Any, seeds: Any) -> None:
    (offsets, left, right, first, _, _), (values, adjoints) = plan, tables
    for element in range(offsets[node - first], offsets[node - first + 1]):
        a, b = left[element] * width, right[element] * width
        for i in range(width):
            by_a = by_b = full(values, 0.0)
            for j in range(width):
                seed = seeds[i + j]
                by_a += seed * values[b + j]
                by_b += seed * values[a + j]
            adjoints[a + i] += by_a
            adjoints[b + i] += by_b


@inlined
def _with_log(total: Any, top: Any, x: Any) -> Any:
    """``total * exp(top) + exp(x)`` in the same form, with the largest exponent so far as `top`."""
    ratio = where(x == -math.inf, 0.0, exp(0.0 - magnitude(x - top)))
    return where(x > top, total * ratio + 1.0, total + ratio), larger(top, x)


@inlined
def _open(plan: Any, group: int, nodes: Any, spare: Any) -> tuple[int, int]:
    """Put a group's gates in ``nodes[0]`` and each lane's arity in ``spare[0]``.

    Returns their number and the largest arity. A spare slot repeats a gate, with the arity 0.
    """
    offsets, _, _, first, order, bounds = plan
    count, slots = bounds[group + 1] - bounds[group], nodes.shape[1]
    span, arity = spare.shape[1] // slots, 0
    for slot in range(slots):
        gate = order[bounds[group] + min(slot, count - 1)]
        nodes[0, slot], arity = first + gate, offsets[gate + 1] - offsets[gate]
        for lane in range(slot * span, (slot + 1) * span):
            spare[0, lane] = arity if slot < count else 0
    return count, arity


@inlined
def _load(
    plan: Any, number: int, nodes: Any, width: int, values: Any, work: Any, lanes: Any
) -> None:
    """Put the factors of each gate's element `number`, or of its last, in the first registers."""
    offsets, left, right, first, _, _ = plan
    span = values.shape[1]
    for slot in range(nodes.shape[1]):
        gate = nodes[0, slot] - first
        element = min(offsets[gate] + number, offsets[gate + 1] - 1)
        nodes[1, slot], nodes[2, slot] = left[element], right[element]
        is_alone = 1.0 if right[element] == ONE else 0.0
        if span == len(lanes):
            packed_rows(work, 0, lanes)[2 * width] = is_alone
        else:
            for lane in range(slot * span, (slot + 1) * span):
                work[2 * width, lane] = is_alone
    _fetch(0, width, nodes[1], values, work, lanes)
    _fetch(width, width, nodes[2], values, work, lanes)


@inlined
def _fetch(start: int, width: int, nodes: Any, table: Any, work: Any, lanes: Any) -> None:
    """Copy the nodes' rows of a table to the registers from `start` on."""
    span = np.uint64(table.shape[1])
    if span == len(lanes):
        registers, rows = packed_rows(work, 0, lanes), packed_rows(table, 0, lanes)
        for at in range(width):
            registers[start + at] = rows[nodes[0] * width + at]
        return
    for slot in range(np.uint64(len(nodes))):
        for at in range(width):
            register, row = np.uint64(start + at), np.uint64(nodes[slot] * width + at)
            for lane in range(span):
                work[register, slot * span + lane] = table[row, lane]


@inlined
def _store(results: Any, nodes: Any, table: Any, work: Any, lanes: Any, adds: bool) -> None:
    """Copy the registers `results` to the nodes' rows of a table, or add them to those."""
    span, width = np.uint64(table.shape[1]), len(results)
    if span == len(lanes):
        registers, rows = packed_rows(work, 0, lanes), packed_rows(table, 0, lanes)
        for at in range(width):
            x, row = registers[results[at]], nodes[0] * width + at
            rows[row] = rows[row] + x if adds else x
        return
    for slot in range(np.uint64(len(nodes))):
        for at in range(width):
            register, row = results[at], np.uint64(nodes[slot] * width + at)
            for lane in range(span):
                x = work[register, slot * span + lane]
                table[row, lane] = table[row, lane] + x if adds else x
