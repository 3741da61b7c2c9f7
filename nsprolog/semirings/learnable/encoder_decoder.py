"""The two learned ends of a computation: α from weights to elements, and β from them to values."""

from typing import NamedTuple

import torch
from torch import Generator, Tensor, nn

from nsprolog.errors import SemiringError
from nsprolog.semirings.base import Semiring
from nsprolog.semirings.learnable.networks import Residual
from nsprolog.semirings.learnable.options import MAX_CLASSES, check_integer
from nsprolog.semirings.numerics import safe_log

# Stands in for the infinite logarithm of zero where a network must see a number.
_FAR = 100.0


class Coordinates(NamedTuple):
    """How the unconstrained coordinates that networks work in relate to a semiring.

    log_weights: a weight's coordinate starts as its logarithm, so 0 stays impossible.
    exp_elements, exp_values: elements, and values, are the exponentials of coordinates.
    """

    log_weights: bool = False
    exp_elements: bool = False
    exp_values: bool = False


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

    def forward(self, outcomes: Tensor) -> Tensor:
        weights, none = outcomes.to(self.network.weight.dtype).split(1, dim=-1)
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

    def forward(self, elements: Tensor) -> Tensor:
        outputs = self._outputs(elements)
        return outputs.exp() if self.classes or self.space.exp_values else outputs

    def logarithm(self, elements: Tensor) -> Tensor:
        """The logarithm of the values, which does not underflow where they would."""
        outputs = self._outputs(elements)
        return outputs if self.classes or self.space.log_weights else safe_log(outputs.clamp(min=0))

    def _outputs(self, elements: Tensor) -> Tensor:
        elements = elements.to(self.network.weight.dtype)
        coordinates = safe_log(elements) if self.space.exp_elements else elements
        outputs = self.network(coordinates.nan_to_num(torch.nan, _FAR, -_FAR))
        if self.classes:
            return outputs.log_softmax(-1)
        return torch.where(coordinates.isinf().all(-1), coordinates[..., 0], outputs[..., 0])


class EncoderDecoder(Semiring):
    """A semiring whose α is the module `encoder` and whose β is the module `decoder`."""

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
        values = self.decoder(elements)
        return values.squeeze(-1) if values.dim() == elements.dim() else values

    def log_prob(self, elements: Tensor) -> Tensor:
        if isinstance(self.decoder, Decoder):
            return self.decoder.logarithm(elements)
        return super().log_prob(elements)

    def _encoded(self, weights: Tensor, is_none: Tensor) -> Tensor:
        elements = self.encoder(torch.stack([weights, is_none], dim=-1))
        if elements.shape != (*weights.shape, self.dim):
            raise SemiringError(
                f"the encoder returned shape {list(elements.shape)}, "
                f"not {[*weights.shape, self.dim]}"
            )
        return elements
