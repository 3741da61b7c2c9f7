"""Monotone rational-quadratic splines (Durkan et al., Neural Spline Flows, 2019)."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

BINS = 8
BOUND = 5.0
PARAMETERS = 3 * BINS - 1
# Slopes stay between about 1/1000 and 1000, so that the inverse is well conditioned.
_MAX_LOG_SLOPE = math.log(1000)


def knots(raw: Tensor) -> Tensor:
    """The x, y and slope [..., 3, BINS + 1] of each knot, from any numbers [..., PARAMETERS]."""
    sizes, slopes = raw.split([2 * BINS, BINS - 1], -1)
    ends = _limited(sizes, _MAX_LOG_SLOPE / 2).exp().unflatten(-1, (2, BINS)).cumsum(-1)
    places = pad(ends, (1, 0)) * (2 * BOUND / ends[..., -1:]) - BOUND
    slopes = pad(_limited(slopes, _MAX_LOG_SLOPE), (1, 1)).exp()
    return torch.cat([places, slopes.unsqueeze(-2)], -2)


def spline(knots: Tensor, points: Tensor, inverse: bool) -> Tensor:
    """The spline, or its inverse, at `points` [...] between -BOUND and BOUND.

    >>> spline(knots(torch.zeros(PARAMETERS)), torch.tensor([-1.25, 2.5]), inverse=False)
    tensor([-1.2500,  2.5000])
    """
    shape = *points.shape, 3
    below = (points.unsqueeze(-1) > knots[..., int(inverse), 1:-1]).sum(-1)
    index, knots = below[..., None, None].expand(*shape, 1), knots.expand(*shape, -1)
    (x, y, first), (x_end, y_end, last) = (
        ends.gather(-1, index)[..., 0].unbind(-1) for ends in (knots[..., :-1], knots[..., 1:])
    )
    width, height = x_end - x, y_end - y
    slope = height / width
    bulge = first + last - 2 * slope
    if inverse:  # equations 6 to 8, divided by the height
        rise = (points - y) / height
        b = first - rise * bulge
        return x + width * 2 * slope * rise / (b + (b * b + 4 * (slope - b) * slope * rise).sqrt())
    share = (points - x) / width
    middle = share * (1 - share)
    return y + height * (slope * share * share + first * middle) / (slope + bulge * middle)


def _limited(numbers: Tensor, limit: float) -> Tensor:
    return numbers / (1 + numbers.abs() / limit)
