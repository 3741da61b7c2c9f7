"""Each learnable family teaches a network from true sums alone, and fits values."""

import pytest
import torch
from torch import nn

from nsprolog import Model, Program
from nsprolog.semirings import tensor_semiring
from nsprolog.training import evaluate, load_model, save_model, train
from tests.semirings.perturbed import perturbed

FAMILIES = [
    "learned(pnorm)",
    "learned(probability)",
    "algebra",
    "flow",
    "flow(decomposition=product)",
    "deepset(decomposition=product)",
]
DICE = Program.from_string("""
    nn(reader, [Picture], Face, [0,1,2,3,4,5]) :: die(Picture, Face).
    total(A, B, Total) :- die(A, X), die(B, Y), Total is X + Y.
""")


def rolls(count):
    faces = torch.randint(6, (2, count))
    return torch.eye(6)[faces] + 0.1 * torch.randn(2, count, 6), faces.sum(0)


def dice(spec, **options):
    torch.manual_seed(0)
    return Model(DICE, {"reader": nn.Sequential(nn.Linear(6, 6), nn.Softmax(-1))}, spec, **options)


def step(layer, optimizer):
    pictures, totals = rolls(64)
    optimizer.zero_grad()
    nn.functional.nll_loss(layer.log_prob(*pictures), totals).backward()
    optimizer.step()


@pytest.mark.parametrize("spec", FAMILIES)
def test_the_tutorials_loop_learns_and_a_checkpoint_keeps_it(spec, tmp_path):
    model = dice(spec)
    layer = model.layer("total(A, B, Total)", ["A", "B"])
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(60):
        step(layer, optimizer)
    pictures, totals = rolls(200)
    for results in layer(*pictures), layer.log_prob(*pictures):
        assert (results.argmax(1) == totals).float().mean() > 0.95
    untrained = tensor_semiring(spec).labels(torch.tensor([0.3]), True)
    assert not torch.allclose(model.semiring.labels(torch.tensor([0.3]), True), untrained, 0.01)
    save_model(model, tmp_path / "dice.ckpt")
    again = load_model(DICE, tmp_path / "dice.ckpt", networks=dict(dice(spec).networks.items()))
    assert torch.equal(again.layer("total(A, B, Total)", ["A", "B"])(*pictures), layer(*pictures))


@pytest.mark.parametrize("spec", FAMILIES)
def test_train_learns_from_true_goals(spec):
    torch.manual_seed(0)
    pictures, totals = rolls(640)
    goals = [
        f"total(tensor(x(0,{i})), tensor(x(1,{i})), {t})" for i, t in enumerate(totals.tolist())
    ]
    layers = nn.Linear(6, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 6)
    model = Model(DICE, {"reader": nn.Sequential(*layers, nn.Softmax(-1))}, spec, {"x": pictures})
    train(model, goals[:512], epochs=4, progress=False)
    assert evaluate(model, goals[512:], predict=-1)["accuracy"] > 0.95


def test_only_an_untrained_semiring_that_passes_on_a_likelihood_slows_down():
    def pace(semiring, log=True, learns=True):
        model = dice(semiring)
        model.networks.requires_grad_(learns)
        layer = model.layer("total(A, B, Total)", ["A", "B"])
        results = (layer.log_prob if log else layer)(*rolls(4)[0])
        assert model.semiring.pace == 1
        results[:, 0].sum().backward()
        return model.semiring.pace

    assert pace("algebra") < 1
    assert pace("algebra", log=False) == pace("algebra", learns=False) == 1
    assert pace(perturbed("algebra").float()) == 1


@pytest.mark.parametrize("spec", ["algebra", "flow(decomposition=product)", "deepset"])
def test_scores_rise_with_values_through_zero(spec):
    semiring = perturbed(spec)
    element = semiring.encode(torch.tensor(0.5).double()).detach()
    weight, found = semiring.decoder.network.weight, []
    for factor in -2, -1e-3, 0, 1e-3, 2:
        with torch.no_grad():
            semiring.decoder.network.bend[-1].weight.zero_()
            weight.copy_(factor * element)
        found.append(semiring.log_prob(element))
        assert torch.autograd.grad(found[-1], weight)[0] @ element > 0
    assert torch.stack(found).isfinite().all() and (torch.stack(found).diff() > 0).all()


def test_learned_costs_score_the_cheapest_answer_highest():
    costs = torch.tensor([[0.0], [2.0]])
    assert tensor_semiring("learned(tropical)").log_prob(costs).tolist() == [0, -2]


def test_the_spec_of_learned_shows_the_current_p(tmp_path):
    program = Program.from_string("0.3::a. 0.6::b. q :- a. q :- b. query(q).")
    model = Model(program, semiring="learned(pnorm(p=2), hidden=3)")
    model.semiring.inner.log_scale.data += torch.tensor(2.0).log()
    assert model.semiring.spec == "learned(pnorm(p=4.0), hidden=3)"
    save_model(model, tmp_path / "p.ckpt")
    assert load_model(program, tmp_path / "p.ckpt").solve() == model.solve()
