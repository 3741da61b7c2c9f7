import math

import pytest
import torch

from nsprolog import Error, Program
from nsprolog.circuit import Circuit
from nsprolog.compile.formats.dimacs import compile_cnf
from nsprolog.errors import EvidenceError
from nsprolog.evaluate.dispatch import evaluate
from nsprolog.semirings import Entropy, Expectation, Product
from nsprolog.semirings.labels import check_lists
from tests.semirings.perturbed import chance, models, random_cnf, uniform


def value(semiring, circuit, weights):
    labels = semiring.labels(weights.unsqueeze(1), none=True).reshape(1, -1, semiring.dim)
    return semiring.decode(evaluate(circuit, semiring, labels))[0, 0]


@pytest.mark.parametrize("seed", range(6))
def test_values_agree_with_enumeration(seed):
    cnf, (weights, costs) = random_cnf(seed), uniform(2, 4, seed=seed)
    weights[0] = [0, 1, weights[0]][seed % 3]
    circuit, worlds = compile_cnf(cnf), models(cnf)
    chances = [chance(world, weights.tolist()) for world in worlds]
    totals = [sum(cost for cost, holds in zip(costs.tolist(), w) if holds) for w in worlds]
    shares = [p / sum(chances) for p in chances]
    mean = sum(share * total for share, total in zip(shares, totals))
    entropy = -sum(share * math.log(share) for share in shares if share)

    assert value(Entropy(), circuit, weights) == pytest.approx(entropy)
    assert value(Expectation(), circuit, torch.stack([weights, costs], -1)) == pytest.approx(mean)
    product = Product("probability", "tropical", "expectation", "pnorm(p=[1, 2])")
    lists = torch.stack([weights, costs, weights, costs, weights], -1)
    expected = [sum(chances), min(totals), mean, sum(chances), math.hypot(*chances)]
    assert value(product, circuit, lists).tolist() == pytest.approx(expected)


def test_a_probability_too_small_for_a_float_keeps_its_expectation():
    graph = Circuit.builder(400)
    circuit = graph.build([graph.mul(*map(graph.literal, range(1, 401)))])
    assert value(Expectation(), circuit, torch.tensor([[0.01, 2.0]] * 400)) == 800


def test_an_impossible_query_gets_zero():
    circuit = Circuit.builder(1).build([0])
    assert value(Expectation(), circuit, torch.tensor([[0.5, 2.0]])) == 0
    assert value(Entropy(), circuit, torch.tensor([0.5])) == 0


def test_each_factor_of_a_product_treats_evidence_as_it_would_alone():
    graph = Circuit.builder(2)
    a, b = graph.literal(1), graph.literal(2)
    circuit = graph.build([graph.mul(a, b)], [b])
    weights = torch.tensor([[0.25, 3.0], [0.5, 4.0]])
    assert value(Product("probability", "tropical"), circuit, weights).tolist() == [0.25, 7]
    weights[1, 0] = 0
    with pytest.raises(Error, match="evidence is impossible"):
        value(Product("probability", "tropical"), circuit, weights)


@pytest.mark.parametrize(
    ("semiring", "weights", "cause"),
    [
        (Expectation, [[0.5]], "probability, finite value"),
        (Expectation, [[1.5, 1]], "out of range"),
        (lambda: Product("tropical", "log"), [[1, 2, 3]], "list of 2 numbers"),
        (lambda: Product("tropical", "expectation"), [[5, 0.7, 1], [5, 0.7, 1]], "more than 1"),
    ],
)
def test_bad_lists_are_refused(semiring, weights, cause):
    with pytest.raises(Error, match=cause):
        check_lists(semiring(), weights)


@pytest.mark.parametrize("spec", ["expectation", "entropy"])
def test_evidence_of_probability_zero_is_refused(spec):
    with pytest.raises(EvidenceError, match="a is true"):
        Program.from_string("0.0::a. 0.5::b. evidence(a). query(b).").solve(spec)
