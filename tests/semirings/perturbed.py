"""Semirings with random parameters, and algebraic model counts by enumeration."""

import math
import random
from functools import reduce
from itertools import product

import torch

from nsprolog.compile.formats.dimacs import Cnf
from nsprolog.semirings import tensor_semiring


def perturbed(spec, seed=0, size=0.2):
    """The semiring in float64, with every parameter that trains moved at random."""
    semiring = tensor_semiring(spec).double()
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in semiring.parameters():
            noise = torch.randn(parameter.shape, generator=generator)
            parameter += size * noise * parameter.requires_grad
    return semiring


def uniform(*shape, seed=0):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def models(cnf):
    """Each satisfying assignment, as a tuple of truth values."""
    return [
        world
        for world in product([True, False], repeat=cnf.variable_count)
        if all(any(world[abs(x) - 1] == (x > 0) for x in clause) for clause in cnf.clauses)
    ]


def random_cnf(seed, size=4):
    """A formula that depends on each of its variables."""
    rng = random.Random(seed)
    while True:
        clauses = [
            tuple(v * rng.choice([1, -1]) for v in rng.sample(range(1, size + 1), 3))
            for _ in range(size)
        ]
        worlds = set(models(cnf := Cnf(size, clauses, {})))
        if all(
            any((*w[:i], not w[i], *w[i + 1 :]) not in worlds for w in worlds) for i in range(size)
        ):
            return cnf


def enumerated(semiring, cnf, labels):
    """⊕ over the models of ⊗ of their labels, which are [variables, 2, dim]."""
    terms = (
        reduce(semiring.mul, (pair[int(not value)] for pair, value in zip(labels, world)))
        for world in models(cnf)
    )
    return reduce(semiring.add, terms)


def chance(world, weights):
    return math.prod(w if holds else 1 - w for holds, w in zip(world, weights))
