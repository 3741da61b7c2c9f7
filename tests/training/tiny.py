"""A small problem with a network, a learned weight and a learned semiring."""

import torch
from torch import nn

from nsprolog import Model, Program
from nsprolog.model import Logits

PROGRAM = """
nn(net, [X], B, [0, 1]) :: bit(X, B).
t(0.8) :: sound.
t(0.3) :: rare.
total(X, Y, S) :- sound, bit(X, A), bit(Y, B), S is A + B.
"""
POINTS = torch.randn(24, 2, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
BITS = (POINTS[:, 0] > 0).int().tolist()
GOALS = [
    f"total(tensor(x({i})), tensor(x({i + 1})), {BITS[i] + BITS[i + 1]})" for i in range(0, 24, 2)
] + ["rare"]


def tiny_model(*middle, seed=0, semiring="pnorm(p=1.5)", points=POINTS):
    torch.manual_seed(seed)
    network = nn.Sequential(nn.Linear(2, 4), *middle, nn.Linear(4, 2)).double()
    return Model(Program.from_string(PROGRAM), {"net": Logits(network)}, semiring, {"x": points})
