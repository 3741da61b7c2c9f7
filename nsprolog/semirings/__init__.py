"""Semirings: the fixed ones, the learnable families, and the interface for one's own.

>>> from nsprolog import semirings
>>> semirings.PNorm(p=2).spec
'pnorm(p=2.0)'
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nsprolog.semirings.spec import CLASSES, scalar_semiring, tensor_semiring
from nsprolog.semirings.weighting import COSTS, NUMBERS, PROBABILITIES

if TYPE_CHECKING:
    from nsprolog.semirings.base import Semiring
    from nsprolog.semirings.fixed.expectation import Entropy, Expectation
    from nsprolog.semirings.fixed.tensor import (
        Boolean,
        Count,
        Godel,
        LogProbability,
        MaxTimes,
        Probability,
        Tropical,
    )
    from nsprolog.semirings.laws import check_laws, law_loss
    from nsprolog.semirings.learnable.algebra import Algebra
    from nsprolog.semirings.learnable.bilinear import Bilinear
    from nsprolog.semirings.learnable.deepset import DeepSet
    from nsprolog.semirings.learnable.flow import Flow
    from nsprolog.semirings.learnable.learned import Learned
    from nsprolog.semirings.learnable.matrix import Matrix
    from nsprolog.semirings.learnable.pnorm import PNorm
    from nsprolog.semirings.learnable.power_mean import PowerMean
    from nsprolog.semirings.learnable.vector import Vector
    from nsprolog.semirings.observation import observing
    from nsprolog.semirings.product import Product

__all__ = [
    "COSTS",
    "NUMBERS",
    "PROBABILITIES",
    "Algebra",
    "Bilinear",
    "Boolean",
    "Count",
    "DeepSet",
    "Entropy",
    "Expectation",
    "Flow",
    "Godel",
    "Learned",
    "LogProbability",
    "Matrix",
    "MaxTimes",
    "PNorm",
    "PowerMean",
    "Probability",
    "Product",
    "Semiring",
    "Tropical",
    "Vector",
    "check_laws",
    "law_loss",
    "observing",
    "scalar_semiring",
    "tensor_semiring",
]

# These need torch, so they load on first use.
_HOMES = {name: module for module, name in CLASSES.values()}
_HOMES |= {"Semiring": "base", "check_laws": "laws", "law_loss": "laws"}
_HOMES["observing"] = "observation"


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
