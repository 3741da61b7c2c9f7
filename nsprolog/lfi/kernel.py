"""`Likelihood.expect` for many interpretations, in floats."""

from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from nsprolog.circuit import FIRST_LABEL, ONE
from nsprolog.jit import cached

if TYPE_CHECKING:
    from nsprolog.lfi.likelihood import Part

_LANES = 32


class Arrays:
    """Some parts as arrays. The interpretations that share one are evaluated side by side."""

    def __init__(self, parts: "Sequence[Part]") -> None:
        self._rows = []
        for circuit, slots, scales, members, refused in parts:
            gates = (
                np.frombuffer(x, np.int32)
                for x in (circuit.gate_offsets, circuit.left, circuit.right)
            )
            starts = np.cumsum([0, *map(len, refused)])
            wholes = (np.array(x, np.int64) for x in (slots, members, starts, [*chain(*refused)]))
            self._rows.append((*gates, circuit.roots[0], np.array(scales, float), *wholes))

    def expect(
        self, parameters: list[float], counts: list[int], smallest: float
    ) -> tuple[list[float], list[float]]:
        """An interpretation less probable than `smallest` is left out, with the logarithm -inf."""
        logs, uses = np.full(len(counts), -np.inf), np.zeros(len(parameters))
        given = np.array(parameters), np.array(counts, float), smallest
        for row in self._rows:
            _expect(*row, *given, logs, uses)
        return logs.tolist(), uses.tolist()


@cached
def _expect(
    offsets: Any,
    left: Any,
    right: Any,
    root: int,
    scales: Any,
    slots: Any,
    members: Any,
    starts: Any,
    refused: Any,
    parameters: Any,
    counts: Any,
    smallest: float,
    logs: Any,
    uses: Any,
) -> None:
    first, lanes = FIRST_LABEL + len(slots), min(_LANES, len(members))
    count = first + len(offsets) - 1
    values, slopes = np.empty((count, lanes)), np.empty((count, lanes))
    for done in range(0, len(members), lanes):
        values.fill(0.0)
        slopes.fill(0.0)
        used = min(lanes, len(members) - done)
        for lane in range(used):
            values[ONE, lane] = 1.0
            for label in range(len(slots)):
                values[FIRST_LABEL + label, lane] = parameters[slots[label]] * scales[label]
            for place in range(starts[done + lane], starts[done + lane + 1]):
                values[FIRST_LABEL + refused[place], lane] = 0.0
        for gate in range(first, count):
            for at in range(offsets[gate - first], offsets[gate - first + 1]):
                _add_product(values[gate], values[left[at]], values[right[at]])
        for lane in range(used):
            member, total = members[done + lane], values[root, lane]
            if total > smallest:
                logs[member] = np.log(total)
                slopes[root, lane] = counts[member] / total
        for gate in range(count - 1, first - 1, -1):
            for at in range(offsets[gate - first], offsets[gate - first + 1]):
                _add_product(slopes[left[at]], slopes[gate], values[right[at]])
                _add_product(slopes[right[at]], slopes[gate], values[left[at]])
        for node in range(FIRST_LABEL, first):
            for lane in range(used):
                uses[slots[node - FIRST_LABEL]] += slopes[node, lane] * values[node, lane]


@cached
def _add_product(sums: Any, left: Any, right: Any) -> None:
    for lane in range(len(sums)):
        sums[lane] += left[lane] * right[lane]
