"""The small networks that learned semirings are made of.

Each draws its first parameters from the generator that it is given, never from torch's own.
"""

import math
from typing import Any

import torch
from torch import Generator, Tensor, nn

from nsprolog.semirings.learnable import splines
from nsprolog.semirings.reuse import reused
from nsprolog.tracing.rowwise import rowwise
from nsprolog.tracing.symbols import seldom

_LARGEST = math.exp(splines.BOUND)


def linear(inputs: int, outputs: int, generator: Generator, gain: float = 1.0) -> nn.Linear:
    """A linear layer whose outputs start at about `gain` times the size of its inputs."""
    layer = nn.Linear(inputs, outputs, device="meta")
    for name, unset in list(layer.named_parameters()):  # `to_empty` would import sympy
        start = torch.empty(unset.shape, device="cpu")
        setattr(
            layer, name, nn.Parameter(start.normal_(0, gain / inputs**0.5, generator=generator))
        )
    return layer


def perceptron(inputs: int, hidden: int, outputs: int, generator: Generator) -> nn.Module:
    """A network with one hidden layer, which starts as the zero function."""
    first, last = linear(inputs, hidden, generator), linear(hidden, outputs, generator, gain=0.0)
    return nn.Sequential(first, nn.Tanh(), last)


class Paced(nn.Module):
    """A module in which `pace` scales how far each parameter has moved from its start.

    That slows it under any optimiser. A smaller gradient would not, since Adam ignores its size.
    """

    pace = 1.0

    def moves(self) -> list[Tensor]:
        """How far the parameters that `pace` scales are from their start."""
        return list(self.parameters())

    def paced(self, move: Tensor, dtype: torch.dtype) -> Tensor:
        """The part of a move that is in effect."""
        return move.to(dtype) * self.pace


class Residual(Paced):
    """An affine map that starts as `weight` [outputs, inputs], plus a perceptron if `hidden`.

    The perceptron is bounded, so far from the training data the affine part decides. At a pace
    below 1 the map keeps 0 at 0, since any offset would drown the products of small weights.

    >>> Residual(torch.eye(2), 8, Generator())(torch.tensor([1.0, 2.0])).tolist()
    [1.0, 2.0]
    """

    start: Tensor

    def __init__(self, weight: Tensor, hidden: int, generator: Generator) -> None:
        super().__init__()
        outputs, inputs = weight.shape
        self.register_buffer("start", weight.clone(), persistent=False)
        self.weight = nn.Parameter(weight.clone())
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.bend: Any = perceptron(inputs, hidden, outputs, generator) if hidden else None

    def moves(self) -> list[Tensor]:
        last = [] if self.bend is None else self.bend[-1].parameters()
        return [self.weight - self.start, self.bias, *last]

    @rowwise
    def forward(self, x: Tensor) -> Tensor:
        return self.change(x, 1.0 * (self.pace == 1)) + self.offset(x.dtype)

    def change(self, x: Tensor, least: Any = 0.0) -> Tensor:
        """``self(x) - self(0)``. Unless `least` is 1, it keeps its precision for the smallest x."""
        rows, (matrix, bias, *bend) = x.reshape(-1, x.shape[-1]), self._weights(x.dtype)
        y = rows @ matrix
        if bend:
            # On a tiny row the perceptron is linear, so it is measured where rounding allows.
            (first, shift, last, minus_rest), limits = bend, torch.finfo(x.dtype)
            share = rows.detach().abs().amax(-1, keepdim=True).div_(limits.eps**0.5)
            share = share.clamp_(min=least).clamp_(max=1)
            hidden = torch.addmm(shift, rows / share.clamp(min=limits.tiny), first).tanh_()
            y = y.addcmul_(torch.addmm(minus_rest, hidden, last), share)
        return y.view(*x.shape[:-1], len(bias))

    @reused
    def offset(self, dtype: torch.dtype) -> Tensor:
        """``self(0)``."""
        _, bias, *bend = self._weights(dtype)
        return (bias - bend[-1] if bend else bias) * (self.pace == 1)

    @reused
    def _weights(self, dtype: torch.dtype) -> list[Tensor]:
        """The matrices and biases in effect, and last minus the perceptron's value at 0."""
        matrix, bias = self.start.to(dtype).lerp(self.weight.to(dtype), self.pace), self.bias
        if self.bend is None:
            return [matrix.T, bias.to(dtype)]
        first, _, last = self.bend
        shift, weight = first.bias.to(dtype), self.paced(last.weight, dtype)
        bend = first.weight.to(dtype).T, shift, weight.T, -(weight @ shift.tanh())
        return [matrix.T, bias.to(dtype) + last.bias.to(dtype), *bend]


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

    @rowwise
    def forward(self, x: Tensor) -> Tensor:
        for step in self.steps:
            x = step(x, inverse=False)
        return x

    @rowwise
    def inverse(self, y: Tensor) -> Tensor:
        """The vectors that the network maps to `y`."""
        for step in reversed(self.steps):
            y = step(y, inverse=True)
        return y


class _Splines(Paced):
    """Bends coordinates `start` to `stop`, by splines that depend on the other coordinates."""

    def __init__(
        self, dim: int, start: int, stop: int, hidden: int, generator: Generator, keep_zero: bool
    ) -> None:
        super().__init__()
        self.sizes = start, stop - start, dim - stop
        self.keep_zero = keep_zero
        self.knots = nn.Parameter(torch.zeros(stop - start, splines.PARAMETERS))
        others = dim - (stop - start)
        # Each hidden unit moves a knot as fast as its own parameter, which would wreck the spline.
        self.damping = 1 / max(hidden, 1)
        self.shaper: Any = (
            perceptron(others, hidden, self.knots.numel(), generator) if others else None
        )

    def moves(self) -> list[Tensor]:
        return [self.knots, *([] if self.shaper is None else self.shaper[-1].parameters())]

    def forward(self, vectors: Tensor, inverse: bool) -> Tensor:
        before, x, after = vectors.split(self.sizes, dim=-1)
        # The spline is the identity outside its bound, but infinities there spoil its gradient.
        size = x.detach().abs()
        inside = seldom(
            (size > 1 / _LARGEST) & (size < _LARGEST) if self.keep_zero else size < splines.BOUND
        )
        if self.shaper is None:
            knots = self._unshaped(x.dtype)
        else:
            first, bias, last, raw = self._shaper(x.dtype)
            hidden = nn.functional.linear(torch.cat([before, after], dim=-1), first, bias).tanh()
            raw = nn.functional.linear(hidden, last, raw)
            knots = splines.knots(raw.unflatten(-1, self.knots.shape))
        safe = torch.where(inside, x, 1.0)
        bent = splines.spline(knots, safe.abs().log() if self.keep_zero else safe, inverse)
        bent = safe.sign() * bent.exp() if self.keep_zero else bent
        return torch.cat([before, torch.where(inside, bent, x), after], dim=-1)

    @reused
    def _unshaped(self, dtype: torch.dtype) -> Tensor:
        return splines.knots(self.paced(self.knots, dtype))

    @reused
    def _shaper(self, dtype: torch.dtype) -> tuple[Tensor, ...]:
        first, _, last = self.shaper
        weight, bias = (self.paced(p, dtype) * self.damping for p in (last.weight, last.bias))
        raw = self.paced(self.knots, dtype).flatten() + bias
        return first.weight.to(dtype), first.bias.to(dtype), weight, raw


class _Mixing(Paced):
    """An affine map whose matrix is an exponential, and so invertible for any parameters."""

    def __init__(self, dim: int, keep_zero: bool) -> None:
        super().__init__()
        self.exponent = nn.Parameter(torch.zeros(dim, dim))
        self.shift = None if keep_zero else nn.Parameter(torch.zeros(dim))

    def forward(self, x: Tensor, inverse: bool) -> Tensor:
        matrix, shift = self._map(inverse, x.dtype)
        return x @ matrix if shift is None else x @ matrix + shift

    @reused
    def _map(self, inverse: bool, dtype: torch.dtype) -> tuple[Tensor, Tensor | None]:
        exponent = self.paced(self.exponent, dtype)
        exponent = -exponent if inverse else exponent
        matrix = exponent.exp() if len(exponent) == 1 else torch.matrix_exp(exponent)
        if self.shift is None:
            return matrix, None
        shift = self.paced(self.shift, dtype)
        return matrix, -shift @ matrix if inverse else shift
