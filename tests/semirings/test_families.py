import copy
import pickle
import subprocess
import sys

import pytest
import torch
from torch import nn

from nsprolog import Error
from nsprolog.circuit import Circuit
from nsprolog.compile.formats.dimacs import compile_cnf
from nsprolog.semirings import Algebra, DeepSet, Flow, Learned, tensor_semiring
from nsprolog.semirings.labels import fact_labels
from nsprolog.semirings.learnable.networks import Invertible
from nsprolog.training.formulas import FormulaBatch, WeightedFormula
from tests.semirings.perturbed import chance, enumerated, models, perturbed, random_cnf, uniform

FAMILIES = [
    "algebra(dim=3)",
    "flow",
    "flow(dim=2)",
    "flow(dim=2, decomposition=product)",
    "deepset(dim=2)",
    "deepset(dim=2, decomposition=product, autoencoder=true)",
    "learned(pnorm(p=2.0, dim=2), hidden=0)",
    "learned(log, classes=3)",
    "product(probability, flow)",
]


def value(semiring, cnf, weights, order=None):
    formula = WeightedFormula(compile_cnf(cnf, order=order), weights)
    return FormulaBatch([formula]).evaluate(semiring)[0]


@pytest.mark.parametrize(
    "spec",
    ["algebra(dim=3)", "algebra(dim=1)", "learned(pnorm(p=[2, -1]))", "product(log, algebra)"],
)
def test_exact_families_give_the_enumerated_count_for_any_vtree(spec):
    for seed in range(3):
        semiring, cnf, weights = perturbed(spec, seed), random_cnf(seed), uniform(4, seed=seed)
        expected = semiring.decode(enumerated(semiring, cnf, fact_labels(semiring, weights)))
        for order in None, 1:
            torch.testing.assert_close(value(semiring, cnf, weights, order), expected)


@pytest.mark.parametrize(
    "spec",
    [
        "algebra",
        "flow",
        "flow(dim=3)",
        "flow(decomposition=product)",
        "deepset(decomposition=product)",
        "learned(probability)",
    ],
)
def test_untrained_families_start_as_probability(spec):
    cnf, weights = random_cnf(1), [0.3, 1.0, 0.6, 0.01]
    expected = sum(chance(world, weights) for world in models(cnf))
    assert value(spec, cnf, weights).item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("modulus", "expected"),
    [
        ([1, 0], [1 * 4 - 2 * 5, 1 * 5 + 2 * 4]),  # complex numbers
        ([0, 0], [4, 13]),  # dual numbers
        ([0, 0, 0], [4, 13, 28]),  # truncated convolution
        ([-1, 0, 0], [4 + 27, 13 + 18, 28]),  # cyclic convolution
        ([0, -1, -1], [4, 13 + 27 + 18, 28 + 27 + 2 * 18]),  # x³ = x + x², so x⁴ = x + 2x²
    ],
)
def test_algebra_contains_the_known_algebras(modulus, expected):
    a, b = torch.tensor([[1.0, 2, 3], [4, 5, 6]])[:, : len(modulus)]
    assert Algebra(modulus=modulus, layers=0).mul(a, b).tolist() == expected


def test_the_network_of_algebra_runs_only_at_leaves_and_roots():
    semiring, calls = Algebra(dim=2), []
    semiring.network.steps[0].register_forward_hook(lambda *_: calls.append(1))
    value(semiring, random_cnf(0, 6), uniform(6))
    assert len(calls) == 2


@pytest.mark.parametrize("spec", ["flow(dim=2)", "flow(decomposition=product)", "deepset"])
def test_a_given_graph_is_evaluated_with_add_and_mul(spec):
    semiring, graph = perturbed(spec), Circuit.builder(3)
    a, b, c = (graph.literal(v) for v in (1, 2, -3))
    pos, neg = uniform(2, 5, 3, semiring.dim)
    got = graph.build([graph.mul(graph.add(a, b), c)]).evaluate(semiring, pos, neg)
    expected = semiring.mul(semiring.add(pos[:, 0], pos[:, 1]), neg[:, 2])
    torch.testing.assert_close(got[:, 0], expected)


def test_deepset_is_a_sum_decomposition():
    semiring, (a, b) = perturbed("deepset"), uniform(2, 4)
    for operation, part in (semiring.add, semiring.plus), (semiring.mul, semiring.times):
        torch.testing.assert_close(operation(a, b), part.rho(part.phi(a) + part.phi(b)))
    many = uniform(5, 1, 4)
    expected = semiring.plus.rho(sum(map(semiring.plus.phi, many.flip(0))))
    torch.testing.assert_close(semiring.sum(many, torch.zeros(5, dtype=int), 1)[0], expected)


@pytest.mark.parametrize("keep_zero", [False, True])
@pytest.mark.parametrize("dim", [1, 2, 5])
def test_networks_invert_exactly_and_are_not_linear(dim, keep_zero):
    network = Invertible(dim, 2, 8, torch.Generator().manual_seed(0), keep_zero).double()
    torch.manual_seed(0)
    for parameter in network.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    x = torch.randn(200, dim).double() * torch.logspace(-3, 3, 200).double()[:, None]
    torch.testing.assert_close(network.inverse(network(x)), x, rtol=1e-8, atol=1e-8)
    a, b = uniform(2, 50, dim)
    assert (network(a) + network(b) - 2 * network((a + b) / 2)).abs().max() > 0.01
    assert network(torch.zeros(dim).double()).any() != keep_zero


@pytest.mark.parametrize("spec", ["flow", "flow(dim=3)", "flow(dim=2, decomposition=product)"])
def test_flow_annihilates_exactly_with_finite_gradients(spec):
    semiring = perturbed(spec)
    a = uniform(4, semiring.dim).requires_grad_()
    zero = semiring.zero.detach().expand_as(a).clone().requires_grad_()
    assert torch.equal(semiring.mul(a, zero), zero)
    total = semiring.add(semiring.mul(a, zero), semiring.add(a, semiring.add(zero, zero)))
    by_a, *others = torch.autograd.grad(total.sum(), [a, zero, *semiring.inner.parameters()])
    torch.testing.assert_close(by_a, torch.ones_like(a))
    assert all(gradient.isfinite().all() for gradient in others)


@pytest.mark.parametrize("spec", [*FAMILIES, "entropy", "expectation"])
def test_gradients_are_finite_at_weights_of_zero_and_one(spec):
    semiring = perturbed(spec)
    weights = torch.tensor([0.0, 1.0, 0.0, 0.4], dtype=torch.float64, requires_grad=True)
    for seed in range(3):  # among them are formulas that these weights make impossible
        result = value(semiring, random_cnf(seed), weights)
        assert result.isfinite().all()
        result.sum().backward()
    for tensor in weights, *semiring.parameters():
        assert tensor.grad is None or tensor.grad.isfinite().all()


@pytest.mark.parametrize("spec", [*FAMILIES[:5], "entropy"])
def test_gradcheck(spec):
    semiring, weights = perturbed(spec), (0.1 + 0.8 * uniform(4)).requires_grad_()
    function = lambda w: value(semiring, random_cnf(0), w)  # noqa: E731
    assert torch.autograd.gradcheck(function, weights, fast_mode=True)


@pytest.mark.parametrize("spec", FAMILIES)
def test_a_spec_builds_the_same_semiring_and_leaves_the_generator_alone(spec):
    state = torch.get_rng_state()
    semiring = tensor_semiring(spec)
    again = tensor_semiring(semiring.spec)
    assert torch.equal(torch.get_rng_state(), state)
    assert semiring.spec == spec
    for other in again, copy.deepcopy(semiring), pickle.loads(pickle.dumps(semiring)):
        torch.testing.assert_close(other.state_dict(), semiring.state_dict(), rtol=0, atol=0)


def test_splines_match_those_of_zuko():
    code = """
import torch
from nsprolog.semirings.learnable.splines import knots, spline
from zuko.transforms import MonotonicRQSTransform
torch.manual_seed(0)
raw, x = 2 * torch.randn(500, 23).double(), 10 * torch.rand(500).double() - 5
peer = MonotonicRQSTransform(*raw.split([8, 8, 7], -1))
torch.testing.assert_close(spline(knots(raw), x, False), peer(x))
torch.testing.assert_close(spline(knots(raw), x, True), peer.inv(x))
"""
    subprocess.run([sys.executable, "-c", code], check=True)  # importing zuko patches torch


def test_parts_can_be_frozen_or_replaced():
    semiring = Algebra(dim=2, encoder=nn.Linear(2, 2), decoder=nn.Linear(2, 1), frozen=["inner"])
    assert semiring.spec is None
    result = value(semiring, random_cnf(0), uniform(4))
    result.backward()
    assert result.shape == () and semiring.modulus.grad is None
    assert semiring.encoder.weight.grad.any() and semiring.decoder.weight.grad.any()
    with pytest.raises(Error, match=r"the encoder returned shape \[3, 5\], not \[3, 1\]"):
        Flow(encoder=nn.Linear(2, 5)).encode(torch.rand(3))


def test_a_learned_encoder_tells_a_false_fact_from_a_true_one():
    true, false = perturbed("learned(maxtimes)").labels(torch.tensor([0.5]), none=True)
    assert (true - false).abs() > 1e-3


def test_class_probabilities_sum_to_one():
    semiring, elements = DeepSet(classes=3), torch.rand(5, 4)
    torch.testing.assert_close(semiring.decode(elements).sum(-1), torch.ones(5))
    torch.testing.assert_close(semiring.log_prob(elements).exp(), semiring.decode(elements))


def test_a_given_graph_is_divided_by_its_evidence():
    graph = Circuit.builder(2)
    a, b = graph.literal(1), graph.literal(2)
    circuit, pos = graph.build([graph.mul(a, b)], [b]), torch.tensor([[[0.25], [0.5]]])
    assert circuit.evaluate(Learned("probability"), pos, 1 - pos).item() == 0.25
    assert circuit.evaluate(Algebra(1, layers=0), pos, 1 - pos).item() == 0.25


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("algebra(dim=0)", "dim must be an integer from 1"),
        ("algebra(dim=100000)", "dim must be an integer from 1"),
        ("algebra(dim=3, modulus=[1, 0])", "has 2 coefficients"),
        ("algebra(modulus=[a])", "list of finite numbers"),
        ("flow(decomposition=max)", "sum or product"),
        ("flow(law_weight= -1)", "law_weight must be"),
        ("flow(classes=1)", "classes must be"),
        ("flow(frozen=[encodr])", "did you mean encoder"),
        ("flow(encoder=mlp)", "must be a torch module"),
        ("deepset(autoencoder=1)", "true or false"),
        ("deepset(hidden=2.5)", "hidden must be"),
        ("learned(expectation)", "of its own"),
        ("learned(flow)", "of its own"),
        ("product(log)", "at least two"),
    ],
)
def test_bad_options_are_refused(spec, cause):
    with pytest.raises(Error, match=cause):
        tensor_semiring(spec)
