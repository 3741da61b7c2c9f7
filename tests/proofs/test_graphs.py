"""The evaluators of proof graphs, against a recursion over the rules."""

import math
import random
from functools import reduce

import pytest
import torch

from nsprolog.circuit import FIRST_LABEL, ONE
from nsprolog.evaluate import dispatch
from nsprolog.proofs.graph import ProofGraph, Rules, Stratum
from nsprolog.semirings import tensor_semiring
from nsprolog.semirings.base import constants
from tests.proofs.algebras import Cross, Matrices, Mean, Signed

SPECS = ["probability", "log", "maxtimes", "tropical", "godel", "count", "pnorm(p=[2, -1])"]
SPECS += ["learned(pnorm(dim=2))", "algebra(dim=2)", Matrices, Cross, Mean, Signed]


def make(spec):
    torch.manual_seed(0)
    return (tensor_semiring(spec) if isinstance(spec, str) else spec()).double()


def random_graph(seed, complements=False):
    rng, strata = random.Random(seed), []
    counts = [rng.randint(1, 3) for _ in range(rng.randint(1, 3))]
    first = FIRST_LABEL + sum(counts)
    for _ in range(rng.randint(0, 3)):
        nodes, rules = range(first, first + rng.randint(1, 3)), []
        for heads in [nodes, *[rng.choices(nodes, k=2) for _ in range(rng.randint(0, 2))]]:
            columns = [rng.choices(range(1, first), k=len(heads)) for _ in range(rng.randint(1, 4))]
            rules.append(Rules(list(heads), tuple(columns)))
        if complements:
            rules.append(Rules([first], ([FIRST_LABEL],), True))
        strata.append(Stratum(nodes, rules))
        first = nodes.stop
    return ProofGraph(counts, strata, [first - 1, *rng.choices(range(1, first), k=2)])


def by_recursion(graph, semiring, labels):
    values = [c.expand(len(labels), -1) for c in constants(semiring, labels)]
    values += labels.unbind(1)
    for stratum in graph.strata:
        for node in stratum.nodes:
            terms = []
            for heads, factors, complement in stratum.rules:
                for head, *row in zip(heads, *factors):
                    row = [values[factor] for factor in row if factor != ONE] or [values[ONE]]
                    terms += [1 - row[0] if complement else reduce(semiring.mul, row)] * (
                        head == node
                    )
            is_mean = isinstance(semiring, Mean)
            values.append(torch.stack(terms).mean(0) if is_mean else reduce(semiring.add, terms))
    return torch.stack([values[root] for root in graph.roots], 1)


def weights_for(graph):
    return 0.1 + 0.8 * torch.rand(2, graph.label_count, dtype=torch.float64)


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("spec", SPECS)
def test_graphs_alone_and_side_by_side(spec, fused):
    semiring = make(spec)
    graphs = [random_graph(seed, spec == "probability") for seed in range(8)]
    labels = [semiring.encode(weights_for(graph)).detach() for graph in graphs]
    expected = [by_recursion(graph, semiring, x) for graph, x in zip(graphs, labels)]
    for graph, x, wanted in zip(graphs, labels, expected):
        torch.testing.assert_close(dispatch.evaluate(graph, semiring, x, fused=fused), wanted)
    together = dispatch.values(graphs, semiring, torch.cat(labels, 1), fused)
    torch.testing.assert_close(together, semiring.decode(torch.cat(expected, 1)))


@pytest.mark.parametrize("spec", [*SPECS[:4], SPECS[6], Signed, Cross])
def test_first_and_second_derivatives(spec):
    semiring = make(spec)
    graphs = [random_graph(seed, spec in ("probability", "log")) for seed in (0, 5, 9)]
    weights = torch.cat([weights_for(graph) for graph in graphs], 1).requires_grad_()
    for route in (dispatch.values, dispatch.log_scores)[: 1 + (spec is not Cross)]:

        def run(weights, route=route):
            return route(graphs, semiring, semiring.encode(weights))

        assert torch.autograd.gradcheck(run, weights, fast_mode=True)
        assert torch.autograd.gradgradcheck(run, weights, fast_mode=True)


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("spec", ["probability", "log", "maxtimes", "pnorm(p=2)"])
def test_a_long_product_does_not_underflow(spec, fused):
    strata = [Stratum(range(n, n + 1), [Rules([n], ([n - 1], [2]))]) for n in range(3, 202)]
    weight = torch.full((1, 1), 1e-3, requires_grad=True)
    score = dispatch.log_scores(
        ProofGraph([1], strata, [201]), tensor_semiring(spec), weight, fused
    )
    power = 400 if "pnorm" in spec else 200
    assert score.item() == pytest.approx(power * math.log(1e-3))
    assert torch.autograd.grad(score, weight)[0].item() == pytest.approx(power / 1e-3, rel=1e-5)
