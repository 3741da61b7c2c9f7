"""The small networks that learned semirings are made of.

Each draws its first parameters from the generator that it is given, never from torch's own.
"""

import sys
from functools import cache
from types import ModuleType
from typing import Any

import torch
from torch import Generator, Tensor, nn

from nsprolog.semirings.reuse import reused

_BINS = 8
_BOUND = 5.0


def linear(inputs: int, outputs: int, generator: Generator, gain: float = 1.0) -> nn.Linear:
    """A linear layer whose outputs start at about `gain` times the size of its inputs."""
    layer = nn.Linear(inputs, outputs, device="meta").to_empty(device="cpu")
    for parameter in layer.parameters():
        nn.init.normal_(parameter, std=gain / inputs**0.5, generator=generator)
    return layer


def perceptron(inputs: int, hidden: int, outputs: int, generator: Generator) -> nn.Module:
    """A network with one hidden layer, which starts as the zero function."""
    first, last = linear(inputs, hidden, generator), linear(hidden, outputs, generator, gain=0.0)
    return nn.Sequential(first, nn.Tanh(), last)


class Residual(nn.Module):
    """An affine map that starts as `weight` [outputs, inputs], plus a perceptron if `hidden`.

    The perceptron is bounded, so far from the training data the affine part decides.

    >>> Residual(torch.eye(2), 8, Generator())(torch.tensor([1.0, 2.0])).tolist()
    [1.0, 2.0]
    """

    def __init__(self, weight: Tensor, hidden: int, generator: Generator) -> None:
        super().__init__()
        outputs, inputs = weight.shape
        self.weight = nn.Parameter(weight.clone())
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.bend = perceptron(inputs, hidden, outputs, generator) if hidden else None

    def forward(self, x: Tensor) -> Tensor:
        y = nn.functional.linear(x, self.weight, self.bias)
        return y if self.bend is None else y + self.bend(x)


class Invertible(nn.Module):
    """A learned bijection of vectors [..., dim] with a closed-form inverse, at first the identity.

    Each layer bends every coordinate with a monotone spline and then applies an invertible
    matrix. Above one dimension, each half of the coordinates shapes the other half's splines.
    With `keep_zero` the splines bend the logarithm of each magnitude, so that zero stays zero
    and small numbers keep their precision.

    >>> network, x = Invertible(2, 1, 8, Generator()), torch.tensor([0.5, -1.0])
    >>> torch.allclose(network.inverse(network(x)), x, atol=1e-5)
    True
    """

    def __init__(
        self, dim: int, layers: int, hidden: int, generator: Generator, keep_zero: bool = False
    ) -> None:
        super().__init__()
        steps: list[nn.Module] = []
        for _ in range(layers):
            halves = [(0, dim // 2), (dim // 2, dim)] if dim > 1 and hidden else [(0, dim)]
            steps += [_Splines(dim, *half, hidden, generator, keep_zero) for half in halves]
            steps.append(_Mixing(dim, keep_zero))
        self.steps = nn.ModuleList(steps)

    def forward(self, x: Tensor) -> Tensor:
        for step in self.steps:
            x = step(x, inverse=False)
        return x

    def inverse(self, y: Tensor) -> Tensor:
        """The vectors that the network maps to `y`."""
        for step in reversed(self.steps):
            y = step(y, inverse=True)
        return y


class _Splines(nn.Module):
    """Bends coordinates `start` to `stop`, by splines that depend on the other coordinates."""

    def __init__(
        self, dim: int, start: int, stop: int, hidden: int, generator: Generator, keep_zero: bool
    ) -> None:
        super().__init__()
        self.sizes = [start, stop - start, dim - stop]
        self.keep_zero = keep_zero
        self.knots = nn.Parameter(torch.zeros(stop - start, 3 * _BINS - 1))
        others = dim - (stop - start)
        # Each hidden unit moves a knot as fast as its own parameter, which would wreck the spline.
        self.damping = 1 / max(hidden, 1)
        self.shaper = perceptron(others, hidden, self.knots.numel(), generator) if others else None

    def forward(self, vectors: Tensor, inverse: bool) -> Tensor:
        before, x, after = vectors.split(self.sizes, dim=-1)
        if self.shaper is None:
            spline = self._unshaped()
        else:
            shape = self.shaper(torch.cat([before, after], dim=-1)) * self.damping
            spline = _spline(self.knots + shape.unflatten(-1, self.knots.shape))
        # The spline is the identity outside its bound, but infinities there spoil its gradient.
        inside = (x.detach().abs().log() if self.keep_zero else x).abs() < _BOUND
        safe = torch.where(inside, x, 1.0)
        bend = spline.inv if inverse else spline
        bent = safe.sign() * bend(safe.abs().log()).exp() if self.keep_zero else bend(safe)
        return torch.cat([before, torch.where(inside, bent, x), after], dim=-1)

    @reused
    def _unshaped(self) -> Any:
        return _spline(self.knots)


def _spline(knots: Tensor) -> Any:
    parts = knots.split([_BINS, _BINS, _BINS - 1], dim=-1)
    return _zuko_transforms().MonotonicRQSTransform(*parts, bound=_BOUND)


class _Mixing(nn.Module):
    """An affine map whose matrix is an exponential, and so invertible for any parameters."""

    def __init__(self, dim: int, keep_zero: bool) -> None:
        super().__init__()
        self.exponent = nn.Parameter(torch.zeros(dim, dim))
        self.shift = 0.0 if keep_zero else nn.Parameter(torch.zeros(dim))

    def forward(self, x: Tensor, inverse: bool) -> Tensor:
        if inverse:
            return (x - self.shift) @ self._matrix(-1)
        return x @ self._matrix(1) + self.shift

    @reused
    def _matrix(self, power: int) -> Tensor:
        return torch.matrix_exp(power * self.exponent)


@cache
def _zuko_transforms() -> ModuleType:
    """zuko's transforms, without the patches that importing them applies to torch."""
    from torch.distributions import Distribution, transforms

    if "zuko.transforms" in sys.modules:
        return sys.modules["zuko.transforms"]
    validate, constraints = Distribution._validate_args, vars(Distribution)["arg_constraints"]
    inverse_name = transforms._InverseTransform.__name__
    import zuko.transforms

    Distribution._validate_args = validate
    Distribution.arg_constraints = constraints  # type: ignore[method-assign]
    transforms._InverseTransform.__name__ = inverse_name
    del transforms.Transform.call_and_ladj  # type: ignore[attr-defined]
    # The rest of zuko needs those patches, so a user's own import must apply them afresh.
    for name in [name for name in sys.modules if name.partition(".")[0] == "zuko"]:
        del sys.modules[name]
    return zuko.transforms
