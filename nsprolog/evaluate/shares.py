"""Doing without smoothing, in semirings whose `divide` is known to undo ⊗.

Each label is divided by its choice's total, and each root is multiplied by the totals in its scope.
That costs a few calls more, and spares a copy of the gates for each of many roots.
"""

from typing import Any

import torch
from torch import Tensor

from nsprolog.circuit import ONE, ZERO, Assumes, Builder, Circuit
from nsprolog.limits import collection_paused
from nsprolog.semirings.base import Semiring, innermost
from nsprolog.semirings.decomposed import Decomposed
from nsprolog.semirings.pairing import sum_in_pairs

_FEWEST_ELEMENTS = 30_000


def unsmoothed(circuit: Any, semiring: Semiring, labels: Tensor) -> tuple[Any, Tensor]:
    """A circuit that assumes nothing, and its labels, where that pays; otherwise those given."""
    inner = innermost(semiring)
    if not isinstance(circuit, Circuit) or circuit.element_count < _FEWEST_ELEMENTS:
        return circuit, labels
    if circuit.totals is None or circuit.assumes is not Assumes.UNIT_TOTALS:
        return circuit, labels
    is_known = inner.reduction or (isinstance(inner, Decomposed) and inner.convolves)
    if len(circuit.roots) == 1 or not (is_known and inner.divides):
        return circuit, labels
    owners = torch.repeat_interleave(torch.tensor(circuit.outcome_counts).long()).to(labels.device)
    entered = semiring.enter(labels).transpose(0, 1)
    totals = sum_in_pairs(inner.add, entered, owners)
    if inner.is_singular(totals).any() or not totals.isfinite().all():
        return circuit, labels
    shares = semiring.leave(inner.divide(entered, totals[owners]).transpose(0, 1))
    return circuit.derived(_with_totals), torch.cat([shares, labels], 1)


@collection_paused()
def _with_totals(circuit: Circuit) -> Circuit:
    """Its choices come twice: with their shares, and with their labels."""
    assert circuit.totals is not None
    count, gates, roots = circuit.choice_count, Builder([*circuit.outcome_counts] * 2), []
    for part, choices in (circuit.totals, range(count, 2 * count)), (circuit, range(count)):
        nodes = [ZERO, ONE, *(label for choice in choices for label in gates.labels(choice))]
        for elements in part.gates():
            nodes.append(gates.gate([nodes[factor] for pair in elements for factor in pair]))
        roots.append([nodes[root] for root in part.roots])
    return gates.build(list(map(gates.product, *roots)), [nodes[each] for each in circuit.given])
