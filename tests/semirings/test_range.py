"""Evidence, long products and extreme weights in the learnable families."""

import math

import pytest
import torch

from nsprolog import Circuit, Model, Program
from nsprolog.circuit import ZERO
from nsprolog.errors import EvidenceError
from nsprolog.evaluate import dispatch, layered
from nsprolog.evaluate.scalar import ZeroEvidence
from nsprolog.semirings import tensor_semiring
from nsprolog.semirings.fixed.definitions import DEFINITIONS
from nsprolog.semirings.labels import outcome_labels
from tests.semirings.perturbed import perturbed, uniform

PROBABILITIES = [
    "algebra",
    "flow",
    "flow(decomposition=product)",
    "deepset(decomposition=product)",
    "learned(probability)",
    "learned(pnorm)",
]
DIVIDING = [
    "algebra",
    "algebra(modulus=[0, 0], frozen=[inner])",
    "flow(dim=2)",
    "flow(dim=2, decomposition=product)",
    "learned(pnorm(p=[2, -1]))",
    "learned(maxtimes)",
    "learned(log)",
    "product(probability, algebra(dim=2))",
]


def chain(count, given=True):
    """a or b, with `count` more facts that are either given or part of the goal."""
    graph = Circuit.builder(count + 2)
    facts = [graph.literal(v) for v in range(3, count + 3)]
    while len(facts) > 1:
        facts = [graph.mul(*facts[i : i + 2]) for i in range(0, len(facts), 2)]
    a, not_a, b, not_b = map(graph.literal, (1, -1, 2, -2))
    either = graph.add(graph.mul(a, graph.add(b, not_b)), graph.mul(not_a, b))
    return graph.build([graph.mul(either, *facts)], facts if given and count else None)


def table(semiring, count, weight):
    weights = torch.tensor([0.3, 0.6] + [weight] * count, dtype=torch.float64, requires_grad=True)
    return weights, outcome_labels(semiring, torch.stack([weights, 1 - weights], -1), 1).view(
        1, -1, semiring.dim
    )


@pytest.mark.parametrize("spec", PROBABILITIES)
def test_untrained_scores_of_a_long_product_are_log_probabilities(spec):
    semiring = tensor_semiring(spec)
    weights, labels = table(semiring, 2000, 0.5)
    score = dispatch.log_scores(chain(2000, given=False), semiring, labels)
    assert score.item() == pytest.approx(math.log(0.72) + 2000 * math.log(0.5), rel=1e-10)
    score.backward()
    assert weights.grad.tolist() == pytest.approx([0.4 / 0.72, 0.7 / 0.72] + [2] * 2000)


@pytest.mark.parametrize("spec", PROBABILITIES)
def test_untrained_families_condition_on_evidence_of_1e_minus_400(spec):
    semiring = tensor_semiring(spec)
    weights, labels = table(semiring, 40, 1e-10)
    value = dispatch.values(chain(40), semiring, labels)
    assert value.item() == pytest.approx(0.72)
    assert torch.autograd.grad(value, weights)[0][:2].tolist() == pytest.approx([0.4, 0.7])


@pytest.mark.parametrize("spec", DIVIDING)
@pytest.mark.parametrize("count", [3, 60, 3000])
def test_independent_evidence_changes_no_value_or_gradient_after_training(spec, count):
    semiring, found = perturbed(spec, size=0.1), []
    parameters = [p for p in semiring.parameters() if p.requires_grad]
    for facts in 0, count:
        weights, labels = table(semiring, facts, 0.3)
        value = dispatch.values(chain(facts), semiring, labels)
        slopes = torch.autograd.grad(value.sum(), [weights, *parameters], materialize_grads=True)
        found.append((value, slopes[0][:2], *slopes[1:]))
    torch.testing.assert_close(*found, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("spec", [*PROBABILITIES, "deepset", "learned(maxtimes)"])
@pytest.mark.parametrize("slow", [False, True])
@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_trained_scores_of_long_products_have_finite_gradients(spec, slow, scale):
    semiring = perturbed(spec).float()
    if slow:
        semiring.load_state_dict(semiring.state_dict() | {"pace": torch.tensor(0.02)})
    weights, labels = table(semiring, 2000, 0.5)
    score = dispatch.log_scores(chain(2000, given=False), semiring, labels * scale)
    score.backward()
    assert score.isfinite() and weights.grad.isfinite().all() and weights.grad.any()
    assert all(p.grad is None or p.grad.isfinite().all() for p in semiring.parameters())


@pytest.mark.parametrize(
    "spec",
    [
        "algebra",
        "algebra(modulus=[0, 0], frozen=[inner])",
        "flow(dim=2, decomposition=product)",
        "deepset",
        "deepset(decomposition=product)",
    ],
)
def test_the_wide_form_agrees_with_the_plain_one(spec, monkeypatch):
    semiring, found = perturbed(spec, size=0.1), []
    labels = (0.2 + uniform(3, 10, semiring.dim)).requires_grad_()
    inputs = [labels, *(p for p in semiring.parameters() if p.requires_grad)]
    for in_range in True, False:
        monkeypatch.setattr(layered, "in_range", lambda *_, answer=in_range: answer)
        values = dispatch.values(chain(3), semiring, labels)
        found.append((values, *torch.autograd.grad(values.sum(), inputs, materialize_grads=True)))
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("spec", [*PROBABILITIES, "product(tropical, probability)"])
def test_impossible_evidence_is_refused(spec):
    semiring = tensor_semiring(spec)
    with pytest.raises(ZeroEvidence):
        dispatch.values(chain(2), semiring, table(semiring, 2, 0.0)[1])


@pytest.mark.parametrize("spec", PROBABILITIES)
def test_contradictory_evidence_is_refused_after_training(spec):
    graph, semiring = Circuit.builder(1), perturbed(spec)
    with pytest.raises(ZeroEvidence):
        dispatch.values(graph.build([ZERO], [ZERO]), semiring, uniform(1, 2, semiring.dim))


@pytest.mark.parametrize("given", ["a", "(b ; \\+b)"])
def test_evidence_without_an_inverse_is_refused(given):
    # 1 + x + x² is 0 at the complex roots of x³ - 1.
    text = "labels([1,1,1],[1,0,0])::a. labels([0,1,1],[1,0,0])::b. 0.5::q."
    with pytest.raises(EvidenceError):
        Program.from_string(f"{text} e :- {given}. evidence(e). query(q).").solve("algebra(dim=3)")


@pytest.mark.parametrize("inner", [*DEFINITIONS, "pnorm(p=2)", "pnorm(p= -2)"])
def test_untrained_learned_has_the_values_of_its_semiring(inner):
    program = Program.from_string("0.3::a. 0.6::b; 0.1::c. q :- a. q :- b. evidence(c, false).")
    expected = program.solve(inner, queries=["q", "a"])
    if inner in ("count", "boolean"):  # their own α ignores the weights
        expected = program.solve("probability" if inner == "count" else "godel", queries=["q", "a"])
        expected = {
            goal: value * (0.9 if inner == "count" else 1) for goal, value in expected.items()
        }
    assert program.solve(f"learned({inner})", queries=["q", "a"]) == pytest.approx(expected)


@pytest.mark.parametrize("spec", PROBABILITIES)
def test_weights_near_zero_and_one_keep_their_meaning(spec):
    model = Model(Program.from_string("0.9999999999::a. 0.3::c. no :- \\+a."), semiring=spec)
    assert model.solve(["no"])["no"] == pytest.approx(1e-10, rel=1e-6, abs=0)
    assert model.solve(["c"], {"a": False})["c"] == pytest.approx(0.3)
