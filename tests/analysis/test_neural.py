import math
from collections import Counter

import pytest
import torch

from nsprolog import Error, Model, Program
from nsprolog.errors import SemiringError
from nsprolog.model import Elements
from nsprolog.semirings import Flow
from nsprolog.training import Example, train

ADDITION = """
nn(net, [X], D, [0, 1, 2]) :: digit(X, D).
total(S) :- digit(tensor(x(0)), A), digit(tensor(x(1)), B), S is A + B.
"""
ROWS = [[0.5, 0.3, 0.2], [0.1, 0.6, 0.3]]


def addition(**options):
    program = Program.from_string(ADDITION)
    network = torch.nn.Sequential(torch.nn.Dropout(0.5))  # the identity, in evaluation mode
    return program, Model(program, {"net": network}, tensors={"x": torch.tensor(ROWS)}, **options)


def test_the_best_worlds_come_from_the_network():
    program, model = addition()
    worlds = program.mpe(top=9, model=model, evidence={"total(2)": True})
    assert [world.probability for world in worlds] == pytest.approx([0.18, 0.15, 0.02])
    assert worlds[0].choice_literals() == ["digit(tensor(x(0)),1)", "digit(tensor(x(1)),1)"]
    assert model.training


def test_decisions_and_assignments_come_from_the_network_and_a_checkpoint(tmp_path):
    program, model = addition()
    (best,) = program.map(model=model, queries=["total(_)"])
    assert best.assignment["total(2)"] and best.probability == pytest.approx(0.35)
    bets = "?::bet(1); ?::bet(2). win :- bet(S), total(S). utility(win, 10)."
    program = Program.from_string(ADDITION + bets)
    model = Model(program, {"net": torch.nn.Identity()}, tensors={"x": torch.tensor(ROWS)})
    assert program.dt(model=model)[:2] == ({"bet(1)": False, "bet(2)": True}, pytest.approx(3.5))

    program = Program.from_string("t(0.1)::a. ?::d. w :- a, d. utility(w, 4). utility(d, -1).")
    examples = [Example("a", float(at > 0)) for at in range(4)]
    train(Model(program), examples, epochs=1, out=tmp_path / "a.ckpt")
    assert program.dt().strategy == {"d": False}
    assert program.dt(checkpoint=tmp_path / "a.ckpt")[:2] == ({"d": True}, pytest.approx(2))


def test_samples_come_from_the_network():
    program, model = addition()
    worlds = program.sample(4000, seed=0, model=model, evidence={"total(2)": True})
    counts = Counter(world.choice_literals()[0] for world in worlds)
    for digit, share in enumerate([15 / 35, 18 / 35, 2 / 35]):
        assert counts[f"digit(tensor(x(0)),{digit})"] / 4000 == pytest.approx(share, abs=0.03)


def test_an_influence_takes_weight_from_the_other_outcomes():
    program, model = addition()
    why = program.explain(top=9, model=model, queries=["total(0)"])["total(0)"]
    assert why.proofs[0].probability == pytest.approx(0.05)
    slopes = {each.choice: each.gradient for each in why.influences}
    assert slopes["digit(tensor(x(1)),0)"] == pytest.approx(0.5)
    assert slopes["digit(tensor(x(1)),1)"] == pytest.approx(-0.5 * 0.1 / 0.4)


def test_influences_in_a_learned_semiring_match_differences():
    torch.manual_seed(0)
    semiring = Flow(dim=1).double()
    with torch.no_grad():
        for parameter in semiring.parameters():
            parameter += 0.1 * torch.randn_like(parameter)

    def modelled(weight):
        program = Program.from_string(f"{weight}::a. 0.6::b. q :- a; b. query(q).")
        return program, Model(program, semiring=semiring)

    program, model = modelled(0.3)
    slopes = {each.choice: each.gradient for each in program.explain(model=model)["q"].influences}
    up, down = (modelled(weight)[1].solve()["q"] for weight in (0.3001, 0.2999))
    assert slopes["a"] == pytest.approx((up - down) / 2e-4, rel=1e-3)
    assert all(parameter.grad is None for parameter in model.parameters())
    assert "start afresh" in program.ground(model=model)


def test_vector_values_have_the_norm_of_their_gradient():
    program = Program.from_string("0.3::a. 0.6::b. q :- a, b. query(q).")
    why = program.explain(semiring="pnorm(p=[1, 2])")["q"]
    assert why.influences[0][:2] == ("a", pytest.approx(math.hypot(0.6, 0.6)))


@pytest.mark.parametrize("spec", ["probability", "pnorm(p=2)", "count"])
def test_the_ground_program_has_the_networks_outputs(spec):
    program, model = addition(semiring=spec)
    text = program.ground(model=model, queries=["total(_)"])
    assert Program.from_string(text).solve() == pytest.approx(model.solve(["total(_)"]))


def test_a_drawing_has_the_networks_outputs():
    program, model = addition()
    assert "digit(tensor(x(0)),0)\\n0.5" in program.draw(model=model, queries=["total(0)"]).dot


def test_semiring_elements_have_proofs_but_no_probabilities():
    program = Program.from_string("nn(net, [tensor(x)])::a. q :- a. query(q).")
    networks, tensors = {"net": Elements(torch.nn.Identity())}, {"x": torch.tensor([[2.0], [3.0]])}
    model = Model(program, networks, "pnorm(p=2)", tensors)
    (proof,) = program.explain(model=model)["q"].proofs
    assert (proof.probability, [step.goal for step in proof.steps]) == (None, ["q", "a"])
    assert Program.from_string(program.ground(model=model)).solve() == pytest.approx({"q": 2})
    with pytest.raises(SemiringError, match="semiring elements"):
        program.mpe(model=model)


def test_a_model_excludes_another_semiring():
    program, model = addition()
    with pytest.raises(Error, match="its own semiring"):
        program.explain(model=model, semiring="count")
