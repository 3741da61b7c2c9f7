"""Joining circuits, so that one evaluation serves them all."""

from collections.abc import Sequence

from nsprolog.circuit.circuit import FIRST_LABEL, Circuit
from nsprolog.circuit.smoothing import smooth
from nsprolog.errors import DataError


def merge(circuits: Sequence[Circuit], choices: Sequence[Sequence[int]] | None = None) -> Circuit:
    """One circuit with the roots of all `circuits`, in order.

    By default they stand side by side, so their labels are concatenated too. To share labels,
    give ``choices[i][c]``, the merged circuit's number for choice `c` of circuit `i`.

    >>> both = Circuit([0, 2, 4], [0, 1], left=[2], right=[4], roots=[6])
    >>> merge([both, both]).choice_count, merge([both, both], [[0, 1], [1, 2]]).choice_count
    (4, 3)
    """
    if any(not circuit.assumes or circuit.totals for circuit in circuits):
        circuits = [smooth(circuit) for circuit in circuits]
    merged = side_by_side(circuits)
    return merged if choices is None else _share(merged, [c for part in choices for c in part])


def side_by_side(circuits: Sequence[Circuit]) -> Circuit:
    """The gates of all `circuits` just as they are. It is quick enough to do for every batch."""
    import numpy as np

    def offsets(field: str) -> bytes:
        joined = np.frombuffer(b"".join([getattr(c, field) for c in circuits]), np.int32)
        sizes = joined[1:] - joined[:-1]  # not positive where the next circuit starts
        return bytes(4) + sizes[sizes > 0].cumsum(dtype=np.int32).tobytes()

    if not circuits:
        return Circuit([0], [0], [], [], [])
    # Each circuit's nodes are three runs: constants, labels and gates. `moved` maps them all.
    runs = np.array([(FIRST_LABEL, c.label_count, c.gate_count) for c in circuits], np.int32)
    old_starts = (runs.cumsum() - runs.ravel()).reshape(runs.shape)
    new_starts = (runs.cumsum(0) - runs) * [0, 1, 1] + [0, FIRST_LABEL, FIRST_LABEL]
    new_starts[:, 2] += runs[:, 1].sum()
    shifts = (new_starts - old_starts).astype(np.int32).repeat(runs.ravel())
    moved = shifts + np.arange(len(shifts), dtype=np.int32)

    def nodes(field: str) -> bytes:
        parts = [getattr(circuit, field) for circuit in circuits]
        places = old_starts[:, 0].repeat(list(map(len, parts)))
        places += np.frombuffer(b"".join(parts), np.int32)
        return moved.take(places).tobytes()

    return Circuit(
        offsets("choice_offsets"),
        offsets("gate_offsets"),
        nodes("left"),
        nodes("right"),
        nodes("roots"),
        nodes("given"),
        max(circuit.assumes_without_totals for circuit in circuits),
    )


def _share(circuit: Circuit, choices: list[int]) -> Circuit:
    """The circuit in which choice `c` has become ``choices[c]``."""
    counts: dict[int, int] = {}
    for choice, count in zip(choices, circuit.outcome_counts, strict=True):
        if counts.setdefault(choice, count) != count:
            raise DataError(f"the circuits disagree on the outcomes of choice {choice}")
    offsets = [0]
    for choice in range(max(counts, default=-1) + 1):
        offsets.append(offsets[-1] + counts.get(choice, 2))
    moved = list(range(FIRST_LABEL))
    for choice in choices:
        moved += range(FIRST_LABEL + offsets[choice], FIRST_LABEL + offsets[choice + 1])
    moved += range(FIRST_LABEL + offsets[-1], FIRST_LABEL + offsets[-1] + circuit.gate_count)
    left, right, roots, given = (
        map(moved.__getitem__, nodes)
        for nodes in (circuit.left, circuit.right, circuit.roots, circuit.given)
    )
    return Circuit(offsets, circuit.gate_offsets, left, right, roots, given, circuit.assumes)
