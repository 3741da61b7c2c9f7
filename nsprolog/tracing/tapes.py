"""From traced functions to the machine's tapes.

A tape is an array: the number of its results, their registers, and then its instructions. Inputs
stand in the first registers, and a backward tape finds the seeds right after them. It repeats the
forward work, which is cheaper than fetching it from memory.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nsprolog.tracing import opcodes as op
from nsprolog.tracing.expressions import ZERO, Expressions
from nsprolog.tracing.guards import ALWAYS, guards_of

Tape: TypeAlias = NDArray[np.uint32]


class Program(NamedTuple):
    """Some functions of rows that share their uniform numbers.

    numbers: the uniform registers, with the constants in place. The `leaves` are to be given.
    prologue: works out all other uniform numbers.
    spread: pairs of a uniform register and a register of rows that is to hold it in every lane.
    forward, backward: for each function, the tapes for its outputs and its inputs' gradients.
    epilogue: after the backward tapes, works out the gradients by the leaves.
    has_slope: for each leaf, whether any output depends on it.
    registers: how many the rows need.
    """

    numbers: NDArray[np.float64]
    leaves: slice
    prologue: Tape
    spread: Tape
    forward: tuple[Tape, ...]
    backward: tuple[Tape, ...]
    epilogue: Tape
    has_slope: NDArray[np.bool_]
    registers: int


def assemble(
    graph: Expressions, leaves: range, functions: Sequence[tuple[list[int], list[int]]]
) -> Program:
    """The program for functions that are given by their input and output nodes."""
    passes: list[tuple[list[int], list[int], list[int]]] = []
    for inputs, outputs in functions:
        seeds = [graph.leaf(varies=True, has_slope=False) for _ in outputs]
        passes += (inputs, outputs, []), (inputs + seeds, *graph.adjoints(outputs, seeds, inputs))
    slopes = graph.collected_adjoints(leaves)
    same = graph.same
    needs = [_needed(graph, [*results, *collecting]) for _, results, collecting in passes]
    orders = [[node for node in need if graph.varies[node]] for need in needs]
    reads = [[_reads(graph.resolved(node)) for node in order] for order in orders]
    read = {x for own in reads for operands in own for x in operands}
    read |= {same[x] for _, results, _ in passes for x in results}
    first = max(len(given) for given, _, _ in passes)
    spread = {x: at for at, x in enumerate(sorted(x for x in read if not graph.varies[x]), first)}
    tapes, registers = [], first + len(spread)
    for (given, results, _), order, own in zip(passes, orders, reads):
        places = {x: at for at, x in enumerate(given)} | spread
        kept = [same[x] for x in results]
        registers = max(registers, _allocate(order, own, kept, places, first + len(spread)))
        tapes.append(_tape(graph, order, results, places.__getitem__))

    before = sorted({node for need in needs for node in need if not graph.varies[node]})
    after = sorted(set(_needed(graph, slopes)).difference(before))
    numbers = np.zeros(len(graph.nodes))
    numbers[list(graph.numbers)] = list(graph.numbers.values())
    return Program(
        numbers,
        slice(leaves.start, leaves.stop),
        _tape(graph, before, [], int),
        np.array(list(spread.items()), np.uint32).reshape(-1, 2),
        tuple(tapes[::2]),
        tuple(tapes[1::2]),
        _tape(graph, after, slopes, int),
        np.array(slopes) != ZERO,
        registers,
    )


def _needed(graph: Expressions, results: Iterable[int]) -> list[int]:
    """The instructions that some results need, in order."""
    needed, nodes = set(results), graph.nodes
    for node in range(max(needed, default=0), 0, -1):
        if node in needed:
            needed.update(nodes[node][1:])
    return sorted(node for node in needed if nodes[node][0] >= 0)


def _reads(node: list[int]) -> set[int]:
    """The operands that an instruction takes from the registers of rows."""
    start, step = (2, 2) if node[0] == op.WEIGH else (1, 2 if node[0] == op.COLLECT else 1)
    return set(node[start::step])


def _allocate(
    order: list[int], reads: list[set[int]], kept: list[int], places: dict[int, int], count: int
) -> int:
    """Give each node a register from `count` on, reusing recent ones. Returns the new count."""
    last = {x: node for node, operands in zip(order, reads) for x in operands}
    for x in (*kept, *places):
        last[x] = -1
    free: list[int] = []
    for node, operands in zip(order, reads):
        free += [places[x] for x in operands if last[x] == node]
        if not free:
            free, count = [count], count + 1
        places[node] = free.pop() if node in last else free[-1]
    return count


def _tape(
    graph: Expressions, order: list[int], results: list[int], place: Callable[[int], int]
) -> Tape:
    results = [graph.same[x] for x in results]
    bits, masks, zeroed = guards_of(graph, order, results)
    words = [len(results), *map(place, results)]
    for mask, nodes in groupby(order, masks.__getitem__):
        run, zeros = list[int](), list[int]()
        for node in nodes:
            run += _instruction(graph.resolved(node), place(node), place)
            run += (op.GUARD, bits[node], place(node), 0, 0) if node in bits else ()
            zeros += (place(node),) if node in zeroed else ()
        words += run if mask == ALWAYS else (op.SKIP, mask, len(zeros), len(run), 0, *zeros, *run)
    return np.array(words, np.uint32)


def _instruction(node: list[int], target: int, place: Callable[[int], int]) -> list[int]:
    code, *operands = node
    if code < op.DOT:
        return [code, target, *map(place, operands), 0, 0][:5]
    factor = place(operands.pop(0)) if code == op.COLLECT else 0
    start, step = (0, 1) if code == op.DOT else (1, 2)
    operands[start::step] = map(place, operands[start::step])
    return [code, target, len(operands) // 2, factor, 0, *operands]
