"""Noticing that an untabled call has come back to itself, by Brent's method for each predicate."""

from typing import NamedTuple, TypeAlias

from nsprolog.ground.machine import FIRST, Machine
from nsprolog.ground.store import Predicate
from nsprolog.ground.unify import Terms, open_size, variant

# A loop may be a generator that a cut will stop, such as ``nat(N) :- nat(M), N is M+1``. So it is
# given some steps and depth, the more where only a first solution is wanted.
_PATIENCE, _PATIENCE_FOR_FIRST = 20_000, 2_000_000
_DEEPEST_LOOP = 1024
_CELLS_PER_CALL = 16  # what comparing may cost, on average


class _Mark(NamedTuple):
    """An ancestor, with which the calls up to `span` levels below it are compared."""

    first_step: int
    depth: int = 0
    span: int = 1
    compare_until: int = 0
    call: tuple[Terms, int] | None = None


Marks: TypeAlias = dict[Predicate, _Mark]


def watch(
    machine: Machine,
    marks: Marks | None,
    call: tuple[Predicate, Terms, int],
    mode: int,
    depth: int,
) -> Marks | None:
    """The marks for the calls below this one, or `None` if it is in a loop that should end.

    `call` is the predicate, its arguments and the database's version.
    """
    predicate, args, version = call
    marks = marks or {}
    mark = marks.get(predicate)
    if mark is None:
        return {**marks, predicate: _Mark(machine.steps)}
    if depth <= mark.compare_until and mark.call == (variant(args, machine.trail)[0], version):
        patience = _PATIENCE_FOR_FIRST if mode == FIRST else _PATIENCE
        if machine.steps - mark.first_step > patience or mark.span >= _DEEPEST_LOOP:
            return None
    if depth < mark.depth + mark.span:
        return marks
    span = 2 * mark.span
    allowance = _CELLS_PER_CALL * span
    window = allowance // (1 + open_size(args, allowance))
    seen = (variant(args, machine.trail)[0], version) if window else None
    return {**marks, predicate: _Mark(mark.first_step, depth, span, depth + window, seen)}
