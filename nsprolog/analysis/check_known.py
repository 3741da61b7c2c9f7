"""Reading a trained semiring: its parameters, and the known semiring that it is nearest to."""

from collections import Counter
from functools import cache
from random import Random
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from nsprolog.compile.formats.dimacs import Cnf, compile_cnf
from nsprolog.semirings.base import Semiring
from nsprolog.semirings.laws import in_float64
from nsprolog.semirings.learnable.algebra import Algebra
from nsprolog.semirings.learnable.pnorm import PNorm
from nsprolog.semirings.learnable.power_mean import PowerMean
from nsprolog.training.formulas import FormulaBatch, WeightedFormula

KNOWN = (
    *("probability", "log", "maxtimes", "tropical", "godel", "count", "entropy"),
    *(f"pnorm(p={p})" for p in (-2, -1, 0.5, 2, 3, 5)),
)
# An error of 0.01 in a coefficient splits a double root this far.
_SAME_ROOT = 0.2


class Nearest(NamedTuple):
    """A known semiring, and the relative root-mean-square difference of values from it."""

    semiring: str
    distance: float


def nearest_known(semiring: Semiring | str) -> list[Nearest]:
    """For each output of a semiring, the known one whose values on small formulas are nearest.

    Values include α and β, so the answer does not depend on how elements are represented.
    Class probabilities are like no known value, and get an empty list.

    >>> [near.semiring for near in nearest_known("pnorm(p=[1.05, 80])")]
    ['probability', 'maxtimes']
    """
    semiring = in_float64(semiring)
    if getattr(semiring, "classes", None):
        return []
    with torch.no_grad():
        known = torch.stack([_probes().evaluate(spec).double() for spec in KNOWN])
        outputs = _probes().evaluate(semiring).reshape(known.shape[1], -1).T
    distances = (outputs[:, None] - known).norm(dim=-1) / known.norm(dim=-1)
    least, which = distances.nan_to_num(torch.inf, torch.inf).min(-1)
    return [Nearest(KNOWN[i], distance) for i, distance in zip(which.tolist(), least.tolist())]


def parameters_of(semiring: Semiring) -> dict[str, Any]:
    """The parameters that a person can read, by their path, and how many there are in all.

    >>> parameters_of(Algebra(modulus=[1, 0], layers=0, hidden=0))
    {'modulus': [1.0, 0.0], 'algebra': 'complex numbers', 'count': 13}
    """
    found: dict[str, Any] = {}
    for path, part in semiring.named_modules():
        prefix = f"{path}." if path else ""
        if isinstance(part, PNorm) and part.network is None:
            found[f"{prefix}p"] = part.p.tolist()
            if part.mixture is not None:
                found[f"{prefix}mixture"] = part.mixture.softmax(0).tolist()
        elif isinstance(part, PowerMean):
            found[f"{prefix}p"] = [part.p.item()]
        elif isinstance(part, Algebra):
            found[f"{prefix}modulus"] = part.modulus.tolist()
            found[f"{prefix}algebra"] = name_algebra(part.modulus)
    count = sum(parameter.numel() for parameter in semiring.parameters())
    return {**found, "count": count} if count else {}


def name_algebra(modulus: Tensor) -> str:
    """What R[x]/(f) is, up to a change of basis and with close roots of f taken as one.

    >>> name_algebra(torch.tensor([1.001, -2.0]))
    'dual numbers'
    """
    dim = len(modulus)
    if not modulus.isfinite().all():
        return "undefined"
    clusters: list[list[complex]] = []
    for root in np.roots([1.0, *reversed(modulus.tolist())]).tolist():
        near = [c for c in clusters if any(abs(root - other) < _SAME_ROOT for other in c)]
        clusters = [c for c in clusters if c not in near] + [sum(near, [root])]
    # Each factor is a field and a multiplicity. Conjugate roots make one complex factor.
    heights = [(sum(cluster).imag, len(cluster)) for cluster in clusters]
    factors = Counter(("C" if y > 1e-9 else "R", size) for y, size in heights if y > -1e-9)
    if factors == {("R", dim): 1}:
        return {1: "real numbers", 2: "dual numbers"}.get(dim, f"counts up to {dim - 1}")
    if factors == {("C", 1): 1}:
        return "complex numbers"
    names = (
        (field if size == 1 else f"{field}[x]/(x^{size})")
        for (field, size), count in sorted(factors.items(), reverse=True)
        for _ in range(count)
    )
    cyclic = factors == Counter({("R", 1): 2 - dim % 2, ("C", 1): (dim - 1) // 2})
    return " x ".join(names) + (f", as for counts modulo {dim}" if cyclic else "")


@cache
def _probes() -> FormulaBatch:
    random, formulas = Random(0), list[WeightedFormula]()
    while len(formulas) < 48:
        clauses = [
            tuple(v * random.choice((1, 1, -1)) for v in random.sample(range(1, 5), 2))
            for _ in range(random.randint(1, 3))
        ]
        weights = [random.uniform(0.1, 0.9) for _ in range(4)]
        formulas.append(WeightedFormula(compile_cnf(Cnf(4, clauses, {})), weights))
    return FormulaBatch(formulas)
