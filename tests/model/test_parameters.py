import pytest
import torch
from torch.testing import assert_close

from nsprolog import Model, Program, errors
from nsprolog.semirings.labels import project


def model_of(text, **options):
    return Model(Program.from_string(text), **options)


def fit(model, goals, steps=150):
    goals = model.prepare(goals)
    optimizer = torch.optim.Rprop(model.parameters(), lr=0.1)
    for _ in range(steps):
        optimizer.zero_grad()
        (-model.log_prob(goals).mean()).backward()
        optimizer.step()


@pytest.mark.parametrize(
    "text, expected",
    [
        ("t(0.3)::a. t(_)::b.", [0.3, 0.5, 0.35]),
        ("t(_)::a; t(_)::b.", [0.5, 0.5, 0]),
        ("t(1/4)::a; t(1/2)::b.", [0.25, 0.5, 0.25]),
        ("0.2::a; t(_)::b.", [0.2, 0.4, 0.4]),
        ("t(0.2)::a; t(_)::b; 0.5::c.", [0.2, 0.3, 0.5]),
        ("t(1.0)::a. t(0)::b.", [1, 0, 0]),
    ],
)
def test_starting_values(text, expected):
    model = model_of(text).double()
    assert model(["a", "b", "\\+a, \\+b"]).tolist() == pytest.approx(expected, abs=1e-8)


def test_training_finds_the_frequencies_and_stays_normalised():
    model = model_of("t(_)::a; 0.2::b; t(_)::c. t(0.5)::d; t(0.1)::e.")
    fit(model, ["a", "a", "a", "c", "d", "e", "e", "\\+d, \\+e"], steps=50)
    first, second = model.learned()
    assert first.weights == pytest.approx([0.6, 0.2, 0.2], abs=1e-3)
    assert second.weights == pytest.approx([0.25, 0.5], abs=1e-3)


def test_instances_share_a_parameter_unless_it_names_them():
    model = model_of("d(1). d('a.b'). t(_)::shared(X) :- d(X). t(_,X)::own(X) :- d(X).")
    assert len(list(model.parameters())) == 3
    goals = ["own(1)"] * 3 + ["\\+own(1)", "own('a.b')", "\\+own('a.b')"]
    fit(model, [*goals, "shared(1)", "\\+shared('a.b')", "\\+shared(1)", "\\+shared(1)"], steps=50)
    found = {item.instance: item.weights[0] for item in model.learned()}
    assert found == pytest.approx({(): 0.25, (1,): 0.75, ("a.b",): 0.5}, abs=1e-3)


def test_a_start_from_the_body_makes_a_parameter_per_value():
    model = model_of("t(P)::e(X) :- member(X-P, [1-0.1, 2-0.7]).")
    assert [item.weights[0] for item in model.learned()] == pytest.approx([0.1, 0.7])


def test_instances_that_only_goals_name_are_never_left_untrained():
    text = "t(0.2,X)::own(X)."
    model = model_of(text)
    with pytest.raises(errors.TrainingError, match="model.prepare"):
        model(["own(a)"])
    fit(model, ["own(a)", "\\+own(a)"], steps=40)
    fresh = model_of(text).eval()
    fresh.load_state_dict(model.state_dict())
    assert fresh(["own(a)", "own(b)"]).tolist() == pytest.approx([0.5, 0.2], abs=1e-3)


def test_keys_outlive_edits_elsewhere():
    keys = model_of("t(0.1)::p(X) :- q(X). q(1).").state_dict().keys()
    assert keys == model_of("q(2). 0.5::r. t(0.9)::p(Y) :- q(Y).").state_dict().keys()
    assert keys != model_of("t(0.1)::p(X) :- r(X). r(1).").state_dict().keys()
    assert len(model_of("t(_)::a. t(_)::a.").state_dict()) == 2


def test_costs_are_learned_as_they_are():
    model = model_of("t(3)::a. t(-2)::b. q :- a, b.", semiring="tropical")
    value = model(["q"])
    assert value.item() == 1
    assert [g.item() for g in torch.autograd.grad(value, list(model.parameters()))] == [1, 1]


def test_list_weights_mix_with_numbers_and_parameters():
    text = "[0.5, 4]::a; 0.25::b. t(0.5)::c. [0.5, 2]::d. q :- a, c, d."
    found = model_of(text, semiring="expectation")(["q"])
    assert_close(found, model_of("[0.125, 6]::q.", semiring="expectation")(["q"]))


def test_embedded_labels_are_shared_by_key():
    text = "d(1). d(2). embed(p)::p(X) :- d(X). embed(q(X))::q(X) :- d(X)."
    model = model_of(text, semiring="pnorm(dim=3)")
    assert set(model.elements) == {"p", "q(1)", "q(2)"}
    p1, p2, q1, q2 = model(["p(1)", "p(2)", "q(1)", "q(2)"])
    assert_close(p1, p2)
    assert_close(q1, project(model.semiring, model.elements["q(1)"])[0])
    assert not torch.equal(q1, q2)


def test_embeddings_are_declared_and_trained():
    text = "P::near(A, B) :- embed(A, X), embed(B, Y), rbf(X, Y, P)."
    model = model_of(":- embedding([a, b], 3). :- embedding(e(_), 3). " + text)
    assert set(model.embeddings) == {"a", "b"}
    distance = (model.embeddings["a"] - model.embeddings["b"]).norm()
    assert_close(model(["near(a, b)"])[0], (-distance).exp())
    fit(model, ["near(a, e(1))"], steps=30)
    assert model(["near(a, e(1))"]) > 0.9
    with pytest.raises(errors.NetworkError, match="c has no embedding"):
        model(["near(a, c)"])
    assert model_of(text, embeddings=2).eval()(["near(c, c)"]).item() == 1
