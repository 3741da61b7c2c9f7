"""The options that the learned families share: checking them, and writing them as a SPEC."""

from collections.abc import Mapping, Sequence
from inspect import signature
from typing import Any

from torch import Generator, nn

from nsprolog.errors import SemiringError, suggestion
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Real

MAX_DIM = 256
MAX_HIDDEN = 1024
MAX_LAYERS = 8
MAX_CLASSES = 100_000


def check_integer(name: str, value: Any, low: int, high: int) -> None:
    """Raise `SemiringError` unless an option is an integer from `low` to `high`."""
    if type(value) is not int or not low <= value <= high:
        raise SemiringError(f"{name} must be an integer from {low} to {high}, not {value}")


def check_shape(dim: Any, hidden: Any, layers: Any = 0) -> None:
    """Raise `SemiringError` unless these are sizes that a semiring's networks may have."""
    check_integer("dim", dim, 1, MAX_DIM)
    check_integer("hidden", hidden, 0, MAX_HIDDEN)
    check_integer("layers", layers, 0, MAX_LAYERS)


def check_law_weight(weight: Any) -> float:
    """The weight of a law loss, once it is seen to be one."""
    if type(weight) not in (int, float) or not 0 <= weight < float("inf"):
        raise SemiringError(f"law_weight must be a number of at least 0, not {weight}")
    return float(weight)


def is_product(decomposition: Any) -> bool:
    """Whether a decomposition is "product" rather than "sum"."""
    if decomposition not in ("sum", "product"):
        raise SemiringError(f"decomposition must be sum or product, not {decomposition}")
    return bool(decomposition == "product")


def seeded(seed: Any) -> Generator:
    """A generator of its own, so that building a semiring leaves torch's as it was."""
    check_integer("seed", seed, 0, 2**63 - 1)
    return Generator().manual_seed(seed)


def freeze(module: nn.Module, parts: str | Sequence[str]) -> None:
    """Keep the named submodules from training."""
    known = dict(module.named_children())
    for part in parts if isinstance(parts, list | tuple) else [parts]:
        if not isinstance(part, str) or part not in known:
            hint = suggestion(str(part), known) or f"; the parts are {', '.join(known)}"
            raise SemiringError(f"there is no part {part} to freeze{hint}")
        known[part].requires_grad_(False)


def write_spec(name: str, family: type, arguments: Mapping[str, Any]) -> str | None:
    """The SPEC for a call of `family`, or `None` if it holds a module that has no SPEC."""
    parts = []
    for key, parameter in signature(family).parameters.items():
        value = arguments[key]
        if isinstance(value, nn.Module):
            if parameter.default is not parameter.empty or not getattr(value, "spec", None):
                return None
            parts.append(str(value.spec))
        elif _written(value) != _written(parameter.default):
            parts.append(f"{key}={_written(value)}")
    return f"{name}({', '.join(parts)})" if parts else name


def _written(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_written, value))}]"
    return show(Real(value)) if isinstance(value, float) else str(value).lower()
