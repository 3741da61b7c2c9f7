"""Second derivatives of a kernel, from its twin: the same function in torch's own operations."""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch import Tensor

Twin: TypeAlias = Callable[..., Tensor]


def needs_twin(outer: Tensor) -> bool:
    """Whether a backward pass is itself differentiated or vectorised, which no kernel's can be."""
    return torch.is_grad_enabled() or not torch._C._has_storage(outer)


def differentiable_gradients(outer: Tensor, twin: Twin, *inputs: Any) -> list[Tensor | None]:
    """The gradient of ``twin(*inputs)`` by each input that needs one, with a graph of its own."""
    keep = torch.is_grad_enabled()
    with torch.enable_grad():
        # Views keep apart the inputs that were computed from each other.
        views = [x.view_as(x) if x is not None and x.requires_grad else x for x in inputs]
        wanted = [x for x in views if x is not None and x.requires_grad]
        total = twin(*views).reshape(outer.shape).to(outer.dtype)
    found = iter(torch.autograd.grad(total, wanted, outer, create_graph=keep, allow_unused=True))
    return [next(found) if x is not None and x.requires_grad else None for x in views]
