"""Checking what a network returned, and reading it as the weights of choices.

Outputs here are ``[choices, batch, ...]``. The checks take a few reductions for the whole batch.
"""

import torch
from torch import Tensor, nn

from nsprolog.errors import NetworkError
from nsprolog.semirings.weighting import Probabilities, Weighting

_ADVICE = "; if it returns logits, declare that with Logits(network) or the option logits"


def shaped(output: Tensor, name: str, heads: int, is_fact: bool) -> Tensor:
    """An output as [choices, batch, heads]."""
    if is_fact and output.dim() == 2:
        output = output.unsqueeze(-1)
    if output.shape[2:] != (heads,):
        wanted = "[batch] or [batch, 1]" if is_fact else f"[batch, {heads}], one for each value"
        raise shape_error(output, name, wanted)
    return output


def as_weights(
    output: Tensor, name: str, is_fact: bool, weighting: Weighting, dtype: torch.dtype
) -> Tensor:
    """An output that is the weights of heads, checked."""
    weights = output.to(dtype)
    if not isinstance(weighting, Probabilities):
        refuse_nan(weights, name)
        return weights
    _check_probabilities(weights.detach(), name, is_fact, tolerance(output))
    return at_most_one(weights) if is_fact else weights


def from_logits(logits: Tensor, name: str, is_fact: bool, weighting: Weighting) -> Tensor:
    """The weights of all outcomes. That of a false fact is not a difference, which would round."""
    if not weighting.complement:
        weights = nn.functional.pad(-logits, (0, 1)) if is_fact else -logits.log_softmax(-1)
    else:
        weights = torch.cat([logits, -logits], -1).sigmoid() if is_fact else logits.softmax(-1)
    refuse_nan(weights, name)
    return weights


def one_hot(indices: Tensor, heads: int) -> Tensor:
    """Integers as the rows of probabilities that pick them for certain."""
    low, high = map(int, indices.aminmax())
    if low < 0 or high >= heads:
        wrong = low if low < 0 else high
        raise NetworkError(f"identity was given {wrong}, but takes a place from 0 to {heads - 1}")
    return nn.functional.one_hot(indices.long(), heads)


def shape_error(output: Tensor, name: str, wanted: str) -> NetworkError:
    """The error for an output whose shape is not the `wanted` one."""
    shape = ", ".join(["batch", *map(str, output.shape[2:])])
    return NetworkError(f"the network {name} returned the shape [{shape}], not {wanted}")


def refuse_nan(values: Tensor, name: str) -> None:
    """Raise an error if a network's values hold NaN."""
    if values.detach().amax().isnan():
        raise NetworkError(f"the network {name} returned a value that is not a number (nan)")


def tolerance(values: Tensor) -> float:
    """How far rounding may take a sum of such probabilities from one."""
    return 0.03 if values.is_floating_point() and values.element_size() < 4 else 1e-3


def at_most_one(weights: Tensor) -> Tensor:
    """Probabilities without the excess of rounding, and with their gradient."""
    return weights - (weights.detach() - 1).clamp(min=0)


def _check_probabilities(weights: Tensor, name: str, is_fact: bool, slack: float) -> None:
    lowest = weights.amin().item()
    low, high = (bound.item() for bound in weights.sum(-1).aminmax())
    if lowest >= 0 and high <= 1 + slack and (is_fact or low >= 1 - slack):
        return
    refuse_nan(weights, name)
    if lowest < 0 or is_fact:
        found = f"{lowest if lowest < 0 else high:.6g}, which is not a probability"
    else:
        found = f"values that sum to {low if low < 1 - slack else high:.6g}, not to 1"
    raise NetworkError(f"the network {name} returned {found}{_ADVICE}")
