"""Skipping the instructions that a whole tile of rows can do without.

A guard is a condition that is often false in every lane, and has one bit. An instruction's mask
has the bits of the guards of which one must hold for it to run. It is skipped either because only
an unpicked side reads it, or because it is an adjoint of such a side, and so is 0.
"""

from functools import reduce
from operator import or_
from typing import NamedTuple

from nsprolog.tracing import opcodes as op
from nsprolog.tracing.expressions import ZERO, Expressions

ALWAYS = -1
_BITS = 32


class Guards(NamedTuple):
    """The bit of each guard, the mask of each instruction, and those that leave 0 when skipped."""

    bits: dict[int, int]
    masks: dict[int, int]
    zeroed: set[int]


def guards_of(graph: Expressions, order: list[int], results: list[int]) -> Guards:
    """The guards of some instructions in running order, whose `results` are always needed."""
    guards = [node for node in order if node in graph.guards][:_BITS]
    bits = {node: 1 << number for number, node in enumerate(guards)}
    if not bits:
        return Guards(bits, dict.fromkeys(order, ALWAYS), set())
    nonzero = _nonzero(graph, order, bits)
    needed = dict.fromkeys([*results, *bits], ALWAYS)
    masks, later = {}, 0
    for node in reversed(order):
        later |= bits.get(node, 0)
        mask = nonzero[node] if nonzero[node] != ALWAYS else needed.get(node, ALWAYS)
        masks[node] = mask = ALWAYS if mask & later else mask
        code, *operands = graph.resolved(node)
        for place, x in enumerate(operands):
            is_guarded = code == op.WHERE and place == 1 and operands[0] in bits and mask == ALWAYS
            needed[x] = needed.get(x, 0) | (bits[operands[0]] if is_guarded else mask)
    zeroed = {x for x in order if masks[x] != ALWAYS and needed.get(x, 0) & ~masks[x]}
    return Guards(bits, masks, zeroed)


def _nonzero(graph: Expressions, order: list[int], bits: dict[int, int]) -> dict[int, int]:
    """For each instruction, the guards of which one must hold for it to be other than 0."""
    found = {ZERO: 0}

    def product(a: int, b: int) -> int:
        return b if a == ALWAYS else a

    for node in order:
        code, *operands = graph.resolved(node)
        masks = [found.get(x, ALWAYS) for x in operands]
        if code in (op.MUL, op.MUL_ADD, op.DOT, op.WEIGH):
            found[node] = reduce(or_, map(product, masks[::2], [*masks[1::2], ALWAYS]))
        elif code in (op.ADD, op.SUB):
            found[node] = masks[0] | masks[1]
        elif code == op.WHERE:
            found[node] = product(masks[1], bits.get(operands[0], ALWAYS)) | masks[2]
        else:
            found[node] = masks[0] if code in (op.DIV, op.COLLECT) else ALWAYS
    return found
