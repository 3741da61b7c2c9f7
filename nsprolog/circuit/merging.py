"""Joining circuits, so that one evaluation serves them all."""

from collections.abc import Sequence
from itertools import accumulate

from nsprolog.circuit.arrays import Circuit
from nsprolog.circuit.builder import Builder
from nsprolog.circuit.smoothing import smooth
from nsprolog.errors import DataError


def merge(circuits: Sequence[Circuit], choices: Sequence[Sequence[int]] | None = None) -> Circuit:
    """One circuit with the roots of all `circuits`, in order.

    By default they stand side by side, so their labels are concatenated too. To share labels,
    give ``choices[i][c]``, the merged circuit's number for choice `c` of circuit `i`.

    >>> builder = Builder(2)
    >>> both = builder.build([builder.mul(builder.literal(1), builder.literal(2))])
    >>> merge([both, both]).choice_count, merge([both, both], [[0, 1], [1, 2]]).choice_count
    (4, 3)
    """
    if choices is None:
        starts = accumulate((circuit.choice_count for circuit in circuits), initial=0)
        choices = [range(at, at + part.choice_count) for at, part in zip(starts, circuits)]
    counts: dict[int, int] = {}
    for circuit, numbers in zip(circuits, choices, strict=True):
        for number, count in zip(numbers, circuit.outcome_counts, strict=True):
            if counts.setdefault(number, count) != count:
                raise DataError(f"the circuits disagree on the outcomes of choice {number}")
    builder = Builder(counts.get(number, 2) for number in range(max(counts, default=-1) + 1))
    as_written = any(circuit.as_written for circuit in circuits)
    roots: list[int] = []
    given: list[int] = []
    for circuit, numbers in zip(circuits, choices):
        part = smooth(circuit) if as_written else circuit
        moved = builder.include(part, numbers)
        roots += (moved[node] for node in part.roots)
        given += (moved[node] for node in part.given)
    return builder.build(roots, given, as_written)
