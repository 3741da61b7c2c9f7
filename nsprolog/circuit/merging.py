"""Joining circuits, so that one evaluation serves them all."""

from collections.abc import Sequence
from typing import Any

from nsprolog.circuit.arrays import FIRST_LABEL, Circuit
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
    if any(circuit.as_written for circuit in circuits):
        circuits = [smooth(circuit) for circuit in circuits]
    merged = side_by_side(circuits)
    return merged if choices is None else _share(merged, [c for part in choices for c in part])


def side_by_side(circuits: Sequence[Circuit]) -> Circuit:
    """The gates of all `circuits` just as they are. It is quick enough to do for every batch."""
    import numpy as np

    def joined(field: str) -> tuple[Any, Any]:
        """All circuits' arrays as one, and the circuit that each item is from."""
        parts = [getattr(circuit, field) for circuit in circuits]
        owners = np.arange(len(parts)).repeat([len(part) for part in parts])
        return np.frombuffer(b"".join(parts), np.int32), owners

    def offsets(field: str) -> bytes:
        sizes = np.diff(joined(field)[0])
        return bytes(4) + sizes[sizes > 0].cumsum(dtype=np.int32).tobytes()

    if not circuits:
        return Circuit([0], [0], [], [], [])
    labels = np.array([circuit.label_count for circuit in circuits])
    gates = np.array([circuit.gate_count for circuit in circuits])
    label_shift = labels.cumsum() - labels
    gate_shift = gates.cumsum() - gates + labels.sum() - labels
    first_gate = FIRST_LABEL + labels

    def moved(field: str) -> bytes:
        nodes, owners = joined(field)
        shift = np.where(nodes < first_gate[owners], label_shift[owners], gate_shift[owners])
        return (nodes + shift * (nodes >= FIRST_LABEL)).astype(np.int32).tobytes()

    return Circuit(
        offsets("choice_offsets"),
        offsets("gate_offsets"),
        moved("left"),
        moved("right"),
        moved("roots"),
        moved("given"),
        all(circuit.as_written for circuit in circuits),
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
    return Circuit(offsets, circuit.gate_offsets, left, right, roots, given, circuit.as_written)
