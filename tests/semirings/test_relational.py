"""Matrices, the bilinear product and the power mean, against their formulas."""

import math
from itertools import product

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from nsprolog import Model, Program
from nsprolog.errors import SemiringError
from nsprolog.semirings import Bilinear, Matrix, PowerMean, check_laws, law_loss, tensor_semiring
from nsprolog.semirings.laws import broken_laws
from nsprolog.semirings.learnable.power_mean import power_mean
from tests.semirings.perturbed import perturbed, uniform

SPECS = [
    "matrix",
    "matrix(size=3, stochastic=true)",
    "bilinear(relations=3)",
    "bilinear(relations=3, saturation=0.0)",
    "powermean(bilinear(relations=3), p=-0.5)",
    "powermean(matrix(size=2, stochastic=true), p=2.0)",
]


def double(*numbers):
    return torch.tensor(numbers, dtype=torch.float64)


def mean_of(numbers, p):
    if p <= 0 and 0 in numbers:
        return 0.0
    if p == 0:
        return math.prod(numbers) ** (1 / len(numbers))
    return (sum(x**p for x in numbers) / len(numbers)) ** (1 / p)


groups = st.lists(st.just(0.0) | st.floats(1e-6, 1e3), min_size=2, max_size=5)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(groups, min_size=1, max_size=3), st.sampled_from([-8, -1, -1e-5, 0, 1e-5, 0.01, 3]))
def test_the_power_mean_is_its_formula(sets, p):
    pairs = sorted((x, at) for at, numbers in enumerate(sets) for x in numbers)
    numbers, index = zip(*pairs)
    elements, power = double(*numbers).requires_grad_(), double(p)[0].requires_grad_()
    means = power_mean(elements, torch.tensor(index), len(sets), power)
    assert means.tolist() == pytest.approx([mean_of(x, p) for x in sets], rel=1e-6, abs=1e-300)
    assert all(g.isfinite().all() for g in torch.autograd.grad(means.sum(), [elements, power]))


@pytest.mark.parametrize("p", [-3, -2e-4, -1e-4, 0, 5e-5, 1, 4])
def test_the_gradient_of_the_power_mean_passes_through_zero(p):
    index = torch.tensor([1, 0, 1, 1, 0])
    inputs = (uniform(5, 2, 3) + 0.1).requires_grad_(), double(p)[0].requires_grad_()
    assert torch.autograd.gradcheck(lambda x, p: power_mean(x, index, 2, p), inputs)


@pytest.mark.parametrize("p, expected", [(1000, 1e30), (-1000, 1e-30), (0, 1.0)])
def test_the_power_mean_keeps_its_range(p, expected):
    mean = PowerMean(p=p).add(torch.tensor([1e-30]), torch.tensor([1e30]))
    assert mean.item() == pytest.approx(expected, rel=1e-3, abs=0)


@pytest.mark.parametrize("start, truth", [(1, -2), (-1, 2)])
def test_p_is_learned_across_zero(start, truth):
    semiring, (a, b) = PowerMean(p=start).double(), uniform(2, 50, 1) + 0.05
    optimizer = torch.optim.Adam(semiring.parameters(), 0.5)
    for _ in range(200):
        optimizer.zero_grad()
        wanted = ((a**truth + b**truth) / 2) ** (1 / truth)
        (semiring.add(a, b) - wanted).square().mean().backward()
        optimizer.step()
    assert semiring.p.item() == pytest.approx(truth, abs=0.05)


@pytest.mark.parametrize("saturation", [0, 3])
def test_the_bilinear_product_is_its_formula(saturation):
    semiring = perturbed(f"bilinear(relations=3, saturation={saturation})", size=3)
    (a, b), table = uniform(2, 4), semiring.logits.sigmoid()
    composed = sum(a[i + 1] * b[j + 1] * table[i, j] for i, j in product(range(3), repeat=2))
    composed = composed * (1 + saturation) / (1 + saturation * composed.max())
    expected = [a[0] * b[0], *(composed + a[0] * b[1:] + a[1:] * b[0])]
    assert torch.allclose(semiring.mul(a, b), torch.stack(expected))


def test_the_penalty_joins_the_law_loss():
    semiring = perturbed("powermean(bilinear(relations=2, sparsity=0.5))")
    expected = 0.5 * semiring.base.logits.sigmoid().sum()
    assert torch.allclose(law_loss(semiring, torch.empty(0, 3)), expected)


def test_stochastic_labels_and_their_products_have_rows_that_sum_to_one():
    semiring = Matrix(size=3, stochastic=True)
    a, b = semiring.project(5 * uniform(2, 9))
    assert torch.allclose(semiring.mul(a, b).view(3, 3), a.view(3, 3) @ b.view(3, 3))
    assert torch.allclose(semiring.mul(a, b).view(3, 3).sum(-1), double(1, 1, 1))


@pytest.mark.parametrize("spec", SPECS)
def test_exactly_the_stated_laws_are_broken(spec):
    semiring = perturbed(spec, size=2)
    errors = check_laws(semiring, samples=200)
    assert [law for law, error in errors.items() if error > 1e-9] == broken_laws(semiring)


@pytest.mark.parametrize("spec", SPECS)
def test_specs_build_the_same_semiring(spec):
    assert tensor_semiring(spec).spec == spec


@pytest.mark.parametrize("spec", [*SPECS, "powermean", "product(probability, bilinear)"])
def test_worlds_are_refused(spec):
    program = Program.from_string("0.3::a. 0.6::b. q :- a. q :- b. query(q).")
    with pytest.raises(SemiringError, match=r"semantics\(proofs\)"):
        Model(program, semiring=spec).solve()


@pytest.mark.parametrize(
    "spec, cause",
    [
        ("matrix(size=1)", "size must be an integer"),
        ("matrix(stochastic=yes)", "true or false"),
        ("bilinear(relations=1000)", "relations must be an integer"),
        ("bilinear(sparsity= -1)", "sparsity must be a number"),
        ("powermean(p=high)", "p must be a number"),
        ("powermean(log)", "elements from 0 up"),
        ("powermean(algebra)", "elements from 0 up"),
    ],
)
def test_wrong_options_are_refused(spec, cause):
    with pytest.raises(SemiringError, match=cause):
        tensor_semiring(spec)


def test_a_power_mean_refuses_negative_numbers():
    with pytest.raises(SemiringError, match="from 0 up, not -1"):
        PowerMean("matrix").add(torch.ones(16), -torch.ones(16))


def test_each_key_needs_its_own_relation():
    semiring, noise = Bilinear(relations=2), torch.zeros(3)
    assert semiring.embedding_start(noise, None, 1).tolist() == [0, 0, 1]
    with pytest.raises(SemiringError, match="more than 2 keys"):
        semiring.embedding_start(noise, None, 2)


@pytest.mark.parametrize("stochastic", [False, True])
def test_matrices_multiply_in_the_order_of_a_proof(stochastic):
    text = """:- semantics(proofs). :- decoder(scored(K), key(K)).
    embed(key(a))::a. embed(key(b))::b.
    q :- a, b, b.
    0.5::q :- b, a.
    scored(a) :- q."""
    model = Model(Program.from_string(text), semiring=Matrix(3, stochastic))
    rows = model.elements.at([model.elements.places[f"key({name})"] for name in "ab"]).view(2, 3, 3)
    a, b = rows.softmax(-1) if stochastic else rows
    total = a @ b @ b + 0.5 * b @ a
    score = (total[0] @ a[0]).log() if stochastic else (total * a).sum()
    assert torch.allclose(model(["q", "scored(a)"]), torch.stack([total[0, 0], score]), atol=1e-6)


@pytest.mark.parametrize("spec", ["matrix", "matrix(stochastic=true)", "bilinear"])
def test_plain_weights_keep_their_values_round_a_cycle(spec):
    program = Program.from_string(":- semantics(proofs). 0.3::q. 0.5::q :- q. query(q).")
    assert Model(program, semiring=spec).solve()["q"] == pytest.approx(0.3 / (1 - 0.5), rel=1e-5)
