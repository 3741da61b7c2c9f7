"""Calling networks, and saying what their outputs are."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from nsprolog.errors import NetworkError, suggestion
from nsprolog.ground.faults import brief
from nsprolog.ground.values import to_python
from nsprolog.io.python import users_code
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Real, Term

IDENTITY = "identity"


class Logits(NamedTuple):
    """Declares that a network returns logits, to which the model applies softmax or sigmoid.

    >>> networks = {"digit": Logits(nn.Linear(64, 10))}
    """

    network: nn.Module


class Elements(NamedTuple):
    """Declares that a network returns one semiring element per outcome, ``[batch, outcomes, dim]``.

    A fact has two outcomes: true, then false.

    >>> networks = {"item": Elements(nn.Sequential(nn.Linear(64, 8), nn.Unflatten(1, (2, 4))))}
    """

    network: nn.Module


class Networks(nn.Module):
    """A model's networks by name. Unlike a ``ModuleDict``, it allows names such as ``train``."""

    def __init__(self, networks: dict[str, Any]) -> None:
        super().__init__()
        self.returns: dict[str, type | None] = {}
        for name, network in networks.items():
            self[name] = network

    def __setitem__(self, name: str, network: Any) -> None:
        declared = isinstance(network, (Logits, Elements))
        self.returns[name] = type(network) if declared else None
        network = network.network if declared else network
        if isinstance(network, type) or not callable(network):
            raise NetworkError(
                f"the network {name} must be a module or a function, not {network!r}"
            )
        self._modules[name] = network if isinstance(network, nn.Module) else _Function(network)

    def __getitem__(self, name: str) -> nn.Module:
        network = self._modules.get(name)
        if network is None:
            raise unknown_network(name, self)
        return network

    def __contains__(self, name: object) -> bool:
        return name in self.returns

    def __iter__(self) -> Any:
        return iter(self.returns)

    def items(self) -> list[tuple[str, nn.Module]]:
        """Each name with its network."""
        return [(name, self[name]) for name in self]

    def call(
        self, name: str, inputs: Sequence[Any], count: int, like: Tensor, is_weights: bool
    ) -> Tensor | tuple[Tensor, ...] | list[Tensor]:
        """Run a network on `count` rows. An input is a tensor, several, or that many terms.

        It gives a tensor, a tuple of several outputs, or a list with a tensor for each row.
        """
        network = self[name]
        first = next(network.parameters(), None)
        like = first if first is not None and first.is_floating_point() else like
        arguments = [_argument(column, like) for column in inputs]
        terms = [
            column[0]
            for column, given in zip(inputs, arguments)
            if type(given) is type(column) is list
        ]
        note = f", given {brief(terms[0])}, which is not a tensor(...) term," if terms else ""
        with users_code(f"the network {name}{note}", NetworkError):
            output = network(*arguments)
        parts = list(output) if isinstance(output, list | tuple) and output else [output]
        for part in parts:
            if not isinstance(part, Tensor):
                cause = f"the network {name} returned a {type(part).__name__}, not a tensor"
                raise NetworkError(cause)
        parts = parts if inputs else [part.expand(count, *part.shape) for part in parts]
        is_list = not isinstance(output, Tensor)
        are_batches = all(part.shape[:1] == (count,) for part in parts)
        if is_list and inputs and len(parts) == count and (is_weights or not are_batches):
            return parts
        if is_list and is_weights:
            cause = f"the network {name} returned a list of length {len(parts)} as weights"
            raise NetworkError(f"{cause}, which needs a tensor for each of {count} examples")
        if not are_batches:
            shapes = ", ".join(str(list(part.shape)) for part in parts[:5])
            raise NetworkError(
                f"the network {name} returned the shape {shapes} for a batch of {count}; "
                "its first dimension must be the batch"
            )
        return tuple(parts) if is_list else parts[0]


class _Function(nn.Module):
    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Any) -> Tensor:
        return self.function(*inputs)


def unknown_network(name: str, known: Iterable[str]) -> NetworkError:
    """The error for a network that the model lacks."""
    advice = suggestion(name, known) or (
        f"; declare it with :- network({show(name)}, \"FILE.py\":'ClassName'). "
        "or pass it in networks="
    )
    return NetworkError(f"unknown network {show(name)}{advice}")


def numbers(terms: Sequence[Term], like: Tensor) -> Tensor | None:
    """Terms as a vector of integers or of floats, if they are all numbers."""
    kinds = set(map(type, terms))
    if not kinds <= {int, Real}:
        return None
    try:
        return torch.tensor(terms, dtype=like.dtype if Real in kinds else None, device=like.device)
    except (OverflowError, RuntimeError, ValueError):
        raise NetworkError("an integer of more than 64 bits cannot go into a tensor") from None


def _argument(column: Any, like: Tensor) -> Any:
    if isinstance(column, tuple):
        return [_argument(part, like) for part in column]
    if isinstance(column, Tensor):
        return column.to(like.device, like.dtype if column.is_floating_point() else None)
    vector = numbers(column, like)
    return [to_python(term) for term in column] if vector is None else vector
