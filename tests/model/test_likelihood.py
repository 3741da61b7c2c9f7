"""`log_prob` is a log-probability in every semiring, against softmaxes worked out by hand."""

import math

import pytest
import torch
from torch import nn

from nsprolog import Model, Program
from nsprolog.errors import DataError, SemiringError
from nsprolog.model import Goal, Logits
from nsprolog.training import train

SUMS = """
nn(net, [X], D, [0, 1, 2]) :: digit(X, D).
total(A, B, S) :- digit(A, X), digit(B, Y), S is X + Y.
first(S, A, B) :- total(A, B, S).
both(A, B, X, Y) :- digit(A, X), digit(B, Y).
larger(A, B, M) :- digit(A, X), digit(B, Y), (X > Y -> M = X ; M = Y).
listed(A, B, [X, Y]) :- both(A, B, X, Y).
same(A, B) :- digit(A, X), digit(B, X).
"""
X = torch.randn(6, 3, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
A, B = "tensor(x(0))", "tensor(x(1))"
FAMILIES = ["learned(pnorm)", "algebra", "flow", "deepset", "deepset(decomposition=product)"]


def sums(spec):
    model = Model(Program.from_string(SUMS), {"net": Logits(nn.Identity())}, spec, {"x": X})
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for parameter in model.double().parameters():
            parameter += 0.1 * torch.randn(parameter.shape, generator=generator)
    return model


@pytest.mark.parametrize("spec", [*FAMILIES, "maxtimes", "tropical", "godel", "count"])
@pytest.mark.parametrize(
    "goal",
    ["total(A, B, R)", "first(R, A, B)", "both(A, B, R, Q)", "larger(A, B, R)", "listed(A, B, R)"],
)
def test_a_layers_answers_share_one_and_goals_agree_with_it(spec, goal):
    model = sums(spec)
    layer = model.layer(goal, ["A", "B"])
    logs = layer.log_prob(X[:1], X[1:2])[0]
    assert logs.logsumexp(0).item() == pytest.approx(0, abs=1e-9)
    goals = [answer.replace("A", A).replace("B", B) for answer in layer.answers]
    torch.testing.assert_close(model.log_prob(goals), logs)
    torch.testing.assert_close(model.log_prob(model.prepare(goals)), logs)
    torch.testing.assert_close(model.log_prob([f"\\+{goals[0]}"])[0].exp(), 1 - logs[0].exp())


def test_the_softmax_is_over_the_rivals_values():
    digits = X.softmax(-1)
    best = [
        max(digits[0, a] * digits[1, s - a] for a in range(3) if 0 <= s - a < 3) for s in range(5)
    ]
    found = sums("maxtimes").log_prob([f"total({A}, {B}, {s})" for s in range(6)])
    torch.testing.assert_close(found.exp(), torch.tensor([*best, 0]) / sum(best))


@pytest.mark.parametrize(
    ("text", "goal", "own", "others"),
    [
        # With no result, and with results that may hold together, there is only the negation.
        ("0.3::a. 0.6::b. q :- a. q :- b.", "q", 0.42, [0.28]),
        ("0.3::p(1). 0.6::p(2).", "p(1)", 0.3, [0.7]),
        # "None of them" is a rival, and all rivals range over the same choices.
        ("0.3::a. 0.6::b. p(1) :- a. p(2) :- \\+a, b.", "p(1)", 0.18, [0.42, 0.28]),
        # The cut makes p(2) hold in every world, though the open goal gives it in only some.
        ("0.3::a. f(1) :- a. p(X) :- f(X), !. p(2).", "p(2)", 1, []),
    ],
)
def test_rivals_split_the_worlds(text, goal, own, others):
    found = Model(Program.from_string(text), semiring="maxtimes").log_prob([goal])
    assert found.exp().item() == pytest.approx(own / (own + sum(others)))


def test_evidence_narrows_the_rivals():
    model = Model(Program.from_string("0.2::d(1); 0.3::d(2); 0.5::d(3)."), semiring="maxtimes")
    assert model.log_prob([Goal("d(1)", {"d(3)": False})]).exp().item() == pytest.approx(0.4)


def test_labels_that_do_not_sum_to_one_are_normalised():
    program = Program.from_string("labels(2, 6)::a.")
    for spec in "probability", "log", "pnorm(p=1)":
        assert Model(program, semiring=spec).log_prob(["a"]).item() == pytest.approx(math.log(0.25))


@pytest.mark.parametrize("spec", ["entropy", "expectation", "product(probability, count)"])
def test_values_that_are_no_scores_are_refused(spec):
    with pytest.raises(SemiringError, match="has no log_prob"):
        Model(Program.from_string("0.3::a."), semiring=spec).log_prob(["a"])


def test_parameters_that_only_rivals_name_are_made_in_time():
    text = "t(_, X, Y)::w(X, Y). p(X, 1) :- w(X, 1). p(X, 2) :- \\+w(X, 1), w(X, 2)."
    model = Model(Program.from_string(text), semiring="maxtimes")
    model.log_prob(model.prepare(["p(k, 1)"])).backward()
    assert len(list(model.weights.parameters())) == 2


@pytest.mark.parametrize(
    ("spec", "data", "options", "cause"),
    [
        ("algebra", [f"same({A}, {B})"], {}, "no result that could have been another"),
        ("flow", [(f"total({A}, {B}, 2)", 0)], {}, "every target is false"),
        ("algebra", [f"total({A}, {B}, 2)"], {"loss": "squared"}, "every target is true"),
        ("algebra(classes=3)", [(f"same({A}, {B})", 2)], {}, "same class"),
        ("count", [(f"same({A}, {B})", 2)], {}, "do not depend"),
        ("boolean", [f"same({A}, {B})"], {}, "do not depend"),
    ],
)
def test_data_that_cannot_teach_is_refused_before_a_step(spec, data, options, cause):
    model = Model(Program.from_string(SUMS), {"net": Logits(nn.Linear(3, 3))}, spec, {"x": X})
    before = [parameter.clone() for parameter in model.parameters()]
    with pytest.raises(DataError, match=cause):
        train(model, data, progress=False, **options)
    assert all(map(torch.equal, before, model.parameters()))


def test_true_and_false_goals_teach_without_a_result():
    model = Model(Program.from_string("t(_)::a. t(_)::b."), semiring="algebra")
    train(model, ["a", "a", "a", ("a", 0), ("b", 0), "b"], epochs=150, progress=False)
    assert model.log_prob(["a", "b"]).exp().tolist() == pytest.approx([0.75, 0.5], abs=0.03)
