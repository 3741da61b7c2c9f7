"""The interpreter of tapes. Each instruction works on a tile of rows, which repays its dispatch."""

from functools import partial
from typing import Any

from numba import uint64
from numba.extending import register_jitable

from nsprolog.jit import cached_with
from nsprolog.tracing import opcodes as op
from nsprolog.tracing.floats import exp, log, tanh
from nsprolog.tracing.lanes import (
    anywhere,
    full,
    lane_sum,
    magnitude,
    packed_rows,
    square_root,
    where,
)

# Counting references to an array would cost more than a short tape does.
_uncounted = partial(register_jitable, error_model="numpy", _nrt=False)
inlined = _uncounted(forceinline=True)
_entry = cached_with("floats", "lanes", "opcodes")
_0, _1, _2, _3, _4, _5 = map(uint64, range(6))  # unsigned indices spare a test for negative ones


@_uncounted()
def execute(tape: Any, registers: Any, numbers: Any) -> None:
    """Run a tape on the `Rows` of registers, with the uniform `numbers`."""
    at, end, holding = _1 + uint64(tape[0]), uint64(len(tape)), _0
    while at < end:
        code, target, a, b, c = tape[at], tape[at + _1], tape[at + _2], tape[at + _3], tape[at + _4]
        at += _5
        if code == op.ADD:
            registers[target] = registers[a] + registers[b]
        elif code == op.SUB:
            registers[target] = registers[a] - registers[b]
        elif code == op.MUL:
            registers[target] = registers[a] * registers[b]
        elif code == op.MUL_ADD:
            registers[target] = registers[a] * registers[b] + registers[c]
        elif code == op.DIV:
            registers[target] = registers[a] / registers[b]
        elif code == op.EXP:
            registers[target] = exp(registers[a])
        elif code == op.LOG:
            registers[target] = log(registers[a])
        elif code == op.TANH:
            registers[target] = tanh(registers[a])
        elif code == op.SQRT:
            registers[target] = square_root(registers[a])
        elif code == op.ABS:
            registers[target] = magnitude(registers[a])
        elif code == op.SIGN:
            x = registers[a]
            registers[target] = where(x > 0.0, 1.0, where(x < 0.0, -1.0, 0.0))
        elif code == op.LESS:
            registers[target] = where(registers[a] < registers[b], 1.0, 0.0)
        elif code == op.EQUAL:
            registers[target] = where(registers[a] == registers[b], 1.0, 0.0)
        elif code == op.WHERE:
            registers[target] = where(registers[a] != 0.0, registers[b], registers[c])
        elif code == op.DOT:
            total, stop = full(registers, 0.0), at + _2 * a
            while at < stop:
                total += registers[tape[at]] * registers[tape[at + _1]]
                at += _2
            registers[target] = total
        elif code == op.WEIGH:
            total, stop = full(registers, 0.0), at + _2 * a
            while at < stop:
                total += numbers[tape[at]] * registers[tape[at + _1]]
                at += _2
            registers[target] = total
        elif code == op.COLLECT:
            x, stop = registers[b], at + _2 * a
            while at < stop:
                numbers[tape[at]] += lane_sum(x * registers[tape[at + _1]])
                at += _2
        elif code == op.GUARD:
            holding |= uint64(target) if anywhere(registers[a] != 0.0) else _0
        elif code == op.SKIP:
            if not holding & uint64(target):
                for place in range(at, at + a):
                    registers[tape[place]] = 0.0
                at += b
            at += a


@_entry
def run_uniform(tape: Any, numbers: Any) -> None:
    """Run a prologue or an epilogue on the uniform numbers [count, 1]."""
    execute(tape, packed_rows(numbers, 0, (0,)), numbers.ravel())


@_entry
def run_rows(
    tape: Any, lanes: Any, work: Any, numbers: Any, inputs: Any, seeds: Any, results: Any
) -> None:
    """Fill each row of `results` from that of `inputs`, and of `seeds` if the tape runs backward.

    lanes: a tuple as long as a tile is wide. work: the registers [count, lanes].
    """
    count, width = inputs.shape
    for start in range(0, count, len(lanes)):
        size = min(len(lanes), count - start)
        for lane in range(len(lanes)):
            row = uint64(start + min(lane, size - 1))  # a spare lane repeats a row, with no seed
            for column in range(uint64(width)):
                work[column, lane] = inputs[row, column]
            for column in range(uint64(seeds.shape[1])):
                work[uint64(width) + column, lane] = seeds[row, column] if lane < size else 0.0
        execute(tape, packed_rows(work, 0, lanes), numbers)
        for column in range(uint64(results.shape[1])):
            register = tape[_1 + column]
            for lane in range(uint64(size)):
                results[uint64(start) + lane, column] = work[register, lane]
