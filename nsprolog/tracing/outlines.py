"""A module as its outline and its numbers. A trace depends on the outline alone."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import Tensor, nn

_CONTAINERS = {nn.Linear, nn.ModuleList, nn.Sequential, nn.Tanh}
_PLAIN = bool, int, float, str, tuple, type(None)
_UNREAD = {*vars(nn.Module()), "spec", "pace"}
# They may be the user's, and are called only on their own.
_ENDS = "encoder", "decoder"


class Foreign(Exception):
    """A module with code of the user's, which may do something else at each call."""


class Outline(NamedTuple):
    """A module's class, its settings, the shapes of its tensors, and the outlines of its parts."""

    kind: type[nn.Module]
    settings: tuple[tuple[str, Any], ...]
    shapes: tuple[tuple[str, Any], ...]
    parts: tuple[tuple[str, "Outline"], ...]

    def all_shapes(self) -> Iterator[Any]:
        """The shape of each tensor, in order."""
        yield from (shape for _, shape in self.shapes if shape is not None)
        for _, part in self.parts:
            yield from part.all_shapes()

    def filled(self, tensors: Iterator[Any]) -> Any:
        """A module like the one outlined, with these tensors."""
        module = object.__new__(self.kind)
        nn.Module.__init__(module)
        vars(module).update(self.settings)
        vars(module).update((n, None if s is None else next(tensors)) for n, s in self.shapes)
        module._modules.update((name, part.filled(tensors)) for name, part in self.parts)
        return module


def outline_of(module: Any, tensors: list[Any]) -> Outline:
    """A module's outline. Its parameters, buffers and paces are appended to `tensors`.

    >>> outline_of(nn.Linear(3, 2), tensors := []).filled(iter(tensors)).weight.shape
    torch.Size([2, 3])
    """
    kind, state = type(module), vars(module)
    if not (kind in _CONTAINERS or kind.__module__.startswith("nsprolog.")):
        raise Foreign
    if state["_forward_hooks"] or state["_forward_pre_hooks"] or state["_backward_hooks"]:
        raise Foreign
    settings = []
    for name in sorted(state.keys() - _UNREAD):
        if not isinstance(value := state[name], _PLAIN):
            raise Foreign
        settings.append((name, value))
    shapes: list[tuple[str, Any]] = []
    for name, tensor in (*state["_parameters"].items(), *state["_buffers"].items()):
        shapes.append((name, None if tensor is None else tensor.shape))
        if tensor is not None:
            if type(tensor) not in (Tensor, nn.Parameter):
                raise Foreign
            tensors.append(tensor)
    if hasattr(kind, "pace"):  # it changes in the first step, which must not cost a second trace
        shapes.append(("pace", ()))
        tensors.append(module.pace)
    parts = [(n, outline_of(m, tensors)) for n, m in state["_modules"].items() if n not in _ENDS]
    return Outline(kind, tuple(settings), tuple(shapes), tuple(parts))
