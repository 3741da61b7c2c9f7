"""Circuits of ⊕ and ⊗ as plain arrays, free of any semiring, SDD manager or tensor library."""

from nsprolog.circuit.builder import Builder
from nsprolog.circuit.circuit import FIRST_LABEL, ONE, ZERO, Assumes, Circuit
from nsprolog.circuit.merging import merge, side_by_side
from nsprolog.circuit.smoothing import scope, smooth

__all__ = [
    "FIRST_LABEL",
    "ONE",
    "ZERO",
    "Assumes",
    "Builder",
    "Circuit",
    "merge",
    "scope",
    "side_by_side",
    "smooth",
]
