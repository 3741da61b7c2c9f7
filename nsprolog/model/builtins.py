"""The tensor builtins, each written for one example."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from nsprolog.errors import NetworkError
from nsprolog.ground.values import to_python
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Struct, Term


def _stack(*tensors: Tensor) -> Tensor:
    return torch.stack(tensors)


def _one_hot(size: int, index: Tensor) -> Tensor:
    return index == torch.arange(size, device=index.device)


_OPERATIONS: dict[str, Callable[..., Tensor]] = {
    "add": torch.add,
    "mul": torch.mul,
    "dot": lambda x, y: (x * y).sum(-1),
    "rbf": lambda x, y: torch.exp(-torch.linalg.vector_norm(x - y)),
    "sigmoid": torch.sigmoid,
    "max": lambda *tensors: _stack(*tensors).max(0).values,
    "mean": lambda *tensors: _stack(*tensors).mean(0),
    "stack": _stack,
    "cat": lambda *tensors: torch.cat(tensors),
    "less_than": torch.lt,
    "one_hot": _one_hot,
    "tensor_index": lambda index, tensor: tensor[index],
}


def apply_builtin(builtin: Term, operands: list[Tensor], dtype: torch.dtype) -> Tensor:
    """Apply a builtin, such as ``add`` or ``one_hot(10)``, to each row of its operands."""
    name, settings = (builtin.name, builtin.args) if type(builtin) is Struct else (builtin, ())
    if name not in _OPERATIONS:
        raise NetworkError(f"there is no tensor builtin {show(builtin)}")
    function = partial(_OPERATIONS[str(name)], *map(to_python, settings))
    try:
        result = torch.vmap(function)(*operands)
    except (RuntimeError, TypeError, ValueError, IndexError) as fault:
        shapes = ", ".join(str(list(operand.shape[1:])) for operand in operands)
        reason = "" if name in ("add", "mul", "dot", "rbf") else f": {fault}"
        raise NetworkError(f"{show(builtin)} cannot take the shapes {shapes}{reason}") from None
    if name == "one_hot" and not result.any(-1).all():
        raise NetworkError(f"one_hot needs a whole number from 0 to {result.shape[-1] - 1}")
    return result.to(dtype) if result.dtype == torch.bool else result
