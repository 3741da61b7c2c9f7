"""Random programs that ask for a route through a network, valued by a hidden operator."""

from collections.abc import Callable, Sequence
from functools import cache
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor

import nsprolog
from nsprolog.semirings import PNorm, Semiring
from nsprolog.semirings.numerics import with_remainder
from nsprolog.training.formulas import FormulaBatch, WeightedFormula

RULES = """
reached(0).
reached(To) :- edge(From, To), reached(From).
"""
MANY_RULES = """
route(N) :- last(N, Stop), reached(N, Stop).
reached(_, 0).
reached(N, To) :- edge(N, From, To), reached(N, From).
"""
TRAINING_SIZES, TEST_SIZES = range(1, 9), range(80, 101)


class CountModulo3(Semiring):
    """Element k is the probability of the route with k edges present, modulo 3."""

    dim, zero, one = 3, 0.0, (1.0, 0.0, 0.0)

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        return a + b

    def mul(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.stack([a[..., k, None] * b.roll(k, -1) for k in range(3)]).sum(0)

    def labels(self, weights: Tensor, none: bool) -> Tensor:
        return torch.eye(3)[[1, 0]] * with_remainder(weights).unsqueeze(-1)

    def decode(self, elements: Tensor) -> Tensor:
        return elements[..., 0]


class ExpectedCount(CountModulo3):
    """The probability of the route, and the number of edges present weighted by it."""

    dim, one = 2, (1.0, 0.0)  # type: ignore[assignment]

    def mul(self, a: Tensor, b: Tensor) -> Tensor:
        (p, x), (q, y) = a.unbind(-1), b.unbind(-1)
        return torch.stack([p * q, p * y + q * x], dim=-1)

    def labels(self, weights: Tensor, none: bool) -> Tensor:
        return torch.tensor([[1, 1], [1, 0]]) * with_remainder(weights).unsqueeze(-1)

    def decode(self, elements: Tensor) -> Tensor:
        return elements[..., 1]


class Operator(NamedTuple):
    """A hidden operator.

    in_logs: whether its values shrink exponentially with size, and so are given as logarithms.
        Otherwise few edges are in doubt, since a count of many is uniform modulo 3.
    """

    value: Callable[[FormulaBatch], Tensor]
    in_logs: bool


OPERATORS = {
    "2-norm": Operator(lambda batch: batch.evaluate(PNorm(p=2).double()).log(), True),
    "max-times": Operator(lambda batch: batch.evaluate("maxtimes").log(), True),
    "shortest path": Operator(lambda batch: -batch.evaluate("tropical"), True),
    "expectation": Operator(lambda batch: batch.evaluate(ExpectedCount()), False),
    "count modulo 3": Operator(lambda batch: batch.evaluate(CountModulo3()), False),
}


def network(random: Random, size: int) -> tuple[tuple[int, int], ...]:
    """`size` edges that each lead up to 3 stops on, and that all lie on a route to the last."""
    stops = size // 2 if size > 20 else random.randint(size // 2 + 1, min(size, size // 2 + 2))
    spare = [(i, i + hop) for hop in (2, 3) for i in range(stops + 1 - hop)]
    return (*((i, i + 1) for i in range(stops)), *sorted(random.sample(spare, size - stops)))


@cache
def compiled(edges: tuple[tuple[int, int], ...], order: int | None = None) -> WeightedFormula:
    """The program for a network."""
    facts = "".join(f"0.5::edge({start}, {end}).\n" for start, end in edges)
    program = nsprolog.Program.from_string(facts + RULES)
    return WeightedFormula.from_program(program, f"reached({max(map(max, edges))})", order=order)


def program(operator: Operator, random: Random, sizes: Sequence[int], count: int) -> str:
    """A program with `count` random networks. The goal route(N) crosses the Nth."""
    lines = [MANY_RULES]
    for number, size in enumerate(random.choices(sizes, k=count)):
        edges = network(random, size)
        for start, end in edges:
            draw = random.random()
            weight = 0.1 + 0.8 * draw if operator.in_logs else 1 - draw * min(0.9, 3 / size)
            lines.append(f"{weight}::edge({number}, {start}, {end}).")
        lines.append(f"last({number}, {max(map(max, edges))}).")
    return "\n".join(lines)


def examples(
    operator: Operator, random: Random, sizes: Sequence[int], count: int
) -> list[WeightedFormula]:
    """Formulas for random networks and weights, with their values."""
    return formulas_of(operator, program(operator, random, sizes, count), count)


def formulas_of(operator: Operator, text: str, count: int) -> list[WeightedFormula]:
    """The goals of a `program` as formulas, with their values."""
    networks = nsprolog.Program.from_string(text)
    formulas = [WeightedFormula.from_program(networks, f"route({n})") for n in range(count)]
    with torch.no_grad():
        values = operator.value(FormulaBatch(formulas))
    return [formula._replace(target=value) for formula, value in zip(formulas, values)]


def error(values: Tensor, targets: Tensor | None) -> float:
    """The root-mean-square error over the targets' standard deviation: 1 for the best constant."""
    assert targets is not None
    ratio = (values - targets).square().mean().sqrt() / targets.std()
    return torch.inf if ratio.isnan() else ratio.item()
