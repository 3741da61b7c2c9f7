"""The two learned ends of a computation: α from weights to elements, and β from them to values."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Generator, Tensor, nn

from nsprolog.errors import SemiringError
from nsprolog.semirings.base import Semiring
from nsprolog.semirings.learnable.networks import Paced, Residual
from nsprolog.semirings.learnable.options import MAX_CLASSES, check_integer
from nsprolog.semirings.numerics import rescale, safe_log
from nsprolog.tracing.rowwise import rowwise

# Stands in for the infinite logarithm of zero where a network must see a number.
_FAR = 100.0
# Below this share of its element's size, a value's score leaves its logarithm to pass through 0.
_KNEE = 1e-3
# The pace under a likelihood. It brings the usual rate for logic, 0.05, to that for networks.
_SLOW = 0.02


class Coordinates(NamedTuple):
    """How the unconstrained coordinates that networks work in relate to a semiring.

    log_weights: a weight's coordinate starts as its logarithm, so 0 stays impossible.
    exp_elements, exp_values: elements, and values, are the exponentials of coordinates.
    costs: a low value is a good one.
    """

    log_weights: bool = False
    exp_elements: bool = False
    exp_values: bool = False
    costs: bool = False


class Encoder(nn.Module):
    """The default α: outcomes [..., 2] to elements [..., dim].

    An outcome is its weight, and then 1 if it is "none" (a false fact) or 0 if it is a head.
    At first the coordinates are `unit` times the weight's.
    """

    def __init__(self, space: Coordinates, unit: Tensor, hidden: int, generator: Generator) -> None:
        super().__init__()
        self.space = space
        start = torch.zeros(2 * len(unit), 2 if space.log_weights else 1)
        start[:, 0] = unit.repeat(2)
        self.network = Residual(start, hidden, generator)

    @rowwise
    def forward(self, outcomes: Tensor) -> Tensor:
        weights, none = outcomes.split(1, dim=-1)
        features, impossible = weights, weights == 0
        if self.space.log_weights:
            features = torch.cat([weights.masked_fill(impossible, 1).log(), weights], dim=-1)
        if_head, if_none = self.network(features).chunk(2, dim=-1)
        coordinates = torch.where(none > 0, if_none, if_head)
        if self.space.log_weights:
            coordinates = coordinates.masked_fill(impossible, -torch.inf)
        return coordinates.exp() if self.space.exp_elements else coordinates


class Decoder(nn.Module):
    """The default β: elements [..., dim] to values [...], or to probabilities [..., classes].

    A value starts as the inverse of `Encoder`.
    """

    def __init__(
        self,
        space: Coordinates,
        unit: Tensor,
        hidden: int,
        classes: int | None,
        generator: Generator,
    ) -> None:
        super().__init__()
        self.space, self.classes = space, classes
        # Reading each dimension differently lets training tell the dimensions apart.
        start = torch.randn(classes or 1, len(unit), generator=generator) / len(unit) ** 0.5
        if classes is None:
            start += (1 - start @ unit) * unit / (unit @ unit)
        self.network = Residual(start, hidden, generator)

    def forward(self, elements: Tensor, excess: Tensor | None = None, log: bool = False) -> Tensor:
        """The values of ``elements * exp(excess)``, or if `log` their scores."""
        # Once a likelihood has shaped them, values must rank answers as their scores do.
        is_scored = (log or self.network.pace < 1) and not (self.classes or self.space.costs)
        rows = [elements] if excess is None else [elements, excess]
        return self._decoded(*rows, log=log, is_scored=is_scored)

    @rowwise
    def _decoded(
        self, elements: Tensor, excess: Tensor | None = None, *, log: bool, is_scored: bool
    ) -> Tensor:
        space = self.space
        if space.log_weights:
            coordinates = safe_log(elements) if space.exp_elements else elements
            coordinates = coordinates if excess is None else coordinates + excess
            outputs = self.network(coordinates.nan_to_num(torch.nan, _FAR, -_FAR))
        else:
            coordinates, elements = elements, elements.nan_to_num(torch.nan, _FAR, -_FAR)
            change = self.network.change(elements)
            if is_scored:
                scores = _signed_log(change[..., 0], elements)
                scores = scores if excess is None else scores + excess[..., 0]
                return scores if log else scores.exp()
            if excess is not None:  # class probabilities are 0 or 1 long before they overflow
                change = rescale(change, excess.clamp(max=0) if self.classes else excess)
            outputs = change + self.network.offset(elements.dtype)
        if self.classes:
            return outputs.log_softmax(-1) if log else outputs.softmax(-1)
        outputs = torch.where(coordinates.isinf().all(-1), coordinates[..., 0], outputs[..., 0])
        if log:
            return -outputs if space.costs else outputs
        return outputs.exp() if space.exp_values else outputs


def _signed_log(values: Tensor, elements: Tensor) -> Tensor:
    """The logarithm of values [...], continued so that it falls on smoothly through 0.

    It is exact where a value is the size of its element, and -inf only for the element 0.
    """
    size = elements.abs().amax(-1)
    share = values / size.masked_fill(size == 0, 1)
    return safe_log(size) + (share / _KNEE).asinh() - math.asinh(1 / _KNEE)


class EncoderDecoder(Semiring):
    """A semiring whose α is the module `encoder` and whose β is the module `decoder`.

    A likelihood only compares answers. While the networks that give the weights still return
    noise, it is best served by an α and β that ignore them, and then nothing is learned. So an
    untrained semiring takes a slow `pace` for good when a gradient passes through its scores to
    anything else that learns. Fitting values leaves it at full pace.
    """

    any_dtype = True
    pace = 1.0

    def __init__(
        self,
        space: Coordinates,
        unit: Tensor,
        hidden: int,
        classes: int | None,
        encoder: nn.Module | None,
        decoder: nn.Module | None,
        generator: Generator,
    ) -> None:
        super().__init__()
        if classes is not None:
            check_integer("classes", classes, 2, MAX_CLASSES)
        for name, given in ("encoder", encoder), ("decoder", decoder):
            if given is not None and not isinstance(given, nn.Module):
                raise SemiringError(f"the {name} must be a torch module, not {given}")
        self.dim, self.classes, self.positive = len(unit), classes, space.exp_elements
        self.has_log_prob = classes is not None  # over the classes
        self.space = space
        self.encoder = Encoder(space, unit, hidden, generator) if encoder is None else encoder
        if decoder is None:
            decoder = Decoder(space, unit, hidden, classes, generator)
        self.decoder = decoder

    def encode(self, weights: Tensor, none: bool = False) -> Tensor:
        """α: the weights [...] of heads, or else of "none" outcomes, to elements [..., dim]."""
        return self._encoded(weights, torch.full_like(weights, none))

    def encode_outcomes(self, weights: Tensor, heads: int) -> Tensor:
        is_none = torch.zeros_like(weights)
        is_none[..., heads:] = 1
        return self._encoded(weights, is_none)

    def decode(self, elements: Tensor) -> Tensor:
        values = _called(self.decoder, elements)
        return values.squeeze(-1) if values.dim() == elements.dim() else values

    def log_prob(self, elements: Tensor) -> Tensor:
        if isinstance(self.decoder, Decoder):
            return self._watched(self.decoder(elements, log=True))
        values = self.decode(elements)
        return self._watched(-values if self.space.costs else safe_log(values.abs()))

    def read(self, elements: Tensor, excess: Tensor, log: bool) -> Tensor:
        if not isinstance(self.decoder, Decoder) or type(self).decode is not EncoderDecoder.decode:
            return super().read(elements, excess, log)
        results = self.decoder(elements, excess, log)
        return self._watched(results) if log else results

    def _watched(self, scores: Tensor) -> Tensor:
        """The scores, whose gradient now slows this semiring down if that is due."""
        if self.pace == 1 and scores.requires_grad and not self.classes and self._is_untrained():
            own = set(self.parameters())
            if any(leaf not in own for leaf in _leaves(scores)):
                scores.register_hook(lambda _: self._set_pace(_SLOW))
        return scores

    def _is_untrained(self) -> bool:
        parts = (part for part in self.modules() if isinstance(part, Paced))
        return not any(move.any() for part in parts for move in part.moves())

    def _set_pace(self, pace: float) -> None:
        for part in self.modules():
            if part is self or isinstance(part, Paced):
                part.pace = pace

    def _save_to_state_dict(self, state: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(state, prefix, keep_vars)
        if self.pace != 1:
            state[prefix + "pace"] = torch.tensor(self.pace, dtype=torch.float64)

    def _load_from_state_dict(self, state: Any, prefix: str, *others: Any) -> None:
        if any(key.startswith(prefix) for key in state):
            self._set_pace(float(state.pop(prefix + "pace", 1)))
        super()._load_from_state_dict(state, prefix, *others)

    def _encoded(self, weights: Tensor, is_none: Tensor) -> Tensor:
        elements = _called(self.encoder, torch.stack([weights, is_none], dim=-1))
        if elements.shape != (*weights.shape, self.dim):
            raise SemiringError(
                f"the encoder returned shape {list(elements.shape)}, "
                f"not {[*weights.shape, self.dim]}"
            )
        return elements


def _leaves(result: Tensor) -> Iterator[Tensor]:
    """The tensors that a gradient of `result` would reach."""
    pending: list[Any] = [result.grad_fn]
    seen = {None, *pending}
    while pending:
        node = pending.pop()
        if hasattr(node, "variable"):
            yield node.variable
        fresh = {before for before, _ in node.next_functions} - seen
        seen |= fresh
        pending += fresh


def _called(module: nn.Module, inputs: Tensor) -> Tensor:
    """Call α or β. A user's own module gets numbers of the type of its parameters."""
    parameter = None if isinstance(module, Encoder | Decoder) else next(module.parameters(), None)
    return (
        module(inputs) if parameter is None else module(inputs.to(parameter.dtype)).to(inputs.dtype)
    )
