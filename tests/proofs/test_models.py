"""Sums over proofs with networks and learned labels: likelihoods, sharing and training."""

import math

import pytest
import torch
from torch import nn

from nsprolog import Model, Program
from nsprolog.errors import DataError, NetworkError, SemiringError
from nsprolog.model import Elements, Goal
from nsprolog.training import load_model, save_model, train
from tests.proofs.algebras import Matrices, Mean

SUMS = """
nn(net, [X], D, [0, 1, 2]) :: digit(X, D).
0.2::total(A, B, S) :- digit(A, X), digit(B, Y), S is X + Y.
0.1::total(A, _, S) :- digit(A, S).
"""


def model_of(text, semiring=None, **options):
    return Model(Program.from_string(text), semiring=semiring, semantics="proofs", **options)


def sums(a, b):
    """The value [batch, 5] of each total."""
    pairs = 0.2 * a[:, :, None] * b[:, None]
    totals = torch.stack([pairs.flip(2).diagonal(2 - s, 1, 2).sum(1) for s in range(5)], 1)
    return totals + nn.functional.pad(0.1 * a, (0, 2))


@pytest.mark.parametrize("spec", ["probability", "log", "pnorm(p=2)"])
def test_a_likelihood_is_normalised_over_the_result(spec):
    x, p = torch.rand(12, 3), 2 if "pnorm" in spec else 1
    model = model_of(SUMS, spec, networks={"net": nn.Softmax(1)}, tensors={"x": x})
    a, b = x.softmax(1)[:6] ** p, x.softmax(1)[6:] ** p
    values = sums(a, b) if p == 1 else 0.2 * sums(a, b) - 0.01 * nn.functional.pad(a, (0, 2))
    wanted = nn.functional.pad(values / values.sum(1, keepdim=True), (0, 1))
    goals = [f"total(tensor(x({s})), tensor(x({s + 6})), {s})" for s in range(6)]
    torch.testing.assert_close(model.log_prob(goals).exp(), wanted.diagonal())
    layer = model.layer("total(A, B, S)", ["A", "B"])
    torch.testing.assert_close(layer.log_prob(x[:6], x[6:]).exp(), wanted[:, :5])
    (found,) = model.distributions(
        [Goal("total(A, B, _)", inputs={"A": x[0], "B": x[6]})], log=True
    )
    torch.testing.assert_close(torch.stack(list(found.values())).exp(), wanted[0, :5])


def test_one_input_that_is_used_twice_counts_twice():
    x = torch.rand(1, 3)
    model = model_of(SUMS, networks={"net": nn.Softmax(1)}, tensors={"x": x})
    found = model([f"total(tensor(x(0)), tensor(x(0)), {total})" for total in range(5)])
    torch.testing.assert_close(found, sums(x.softmax(1), x.softmax(1))[0])


@pytest.mark.parametrize(
    ("spec", "probability"),
    [
        ("probability", 0.39),
        ("godel", 0.3),
        ("maxtimes", 0.3 / 1.3),
        ("tropical", 1 / (1 + math.exp(0.3))),
    ],
)
def test_without_a_result_a_value_is_a_probability_or_else_the_odds(spec, probability):
    model = model_of("0.3::a. q :- a. q :- a, a. r :- fail.", spec)
    assert model.log_prob(["q", "r"]).exp().tolist() == pytest.approx([probability, 0])


def test_a_sum_above_one_is_no_probability():
    model = model_of("0.7::q. 0.6::q. 0.7::r(x). 0.6::r(x). 0.7::r(y).")
    found = model.log_prob(["r(x)", "\\+ r(x)"]).exp().tolist()
    assert found == pytest.approx([0.65, 0.35])
    with pytest.raises(SemiringError, match="sum to 1.3, which is not a probability"):
        model.log_prob(["r(x)", "q"])


def test_a_goal_that_a_cut_hides_from_its_rivals_stands_alone():
    model = model_of(
        "f(X) :- s(X), w(X). s(X) :- member(Y, [1, 2]), t(X, Y). t(Y, Y) :- !. t(3, 1). 0.3::w(_)."
    )
    assert model.log_prob(["f(1)", "f(3)"]).exp().tolist() == pytest.approx([0.5, 0.3])


def test_one_answers_divergence_spares_the_others():
    model = model_of(
        "0.5::p(1). 0.5::p(2). 0.5::p(3). 0.5::p(4). p(X) :- l(X). l(9). l(X) :- l(X)."
    )
    assert model([f"p({n})" for n in range(1, 5)]).tolist() == [0.5] * 4


def test_a_mean_takes_all_rules_of_an_atom_at_once():
    model = model_of("0.1::p(x). 0.2::p(x). 0.9::p(x). 0.5::q :- p(x). 0.8::q.", Mean())
    assert model(["p(x)", "q"]).tolist() == pytest.approx([0.4, 0.5])


@pytest.mark.parametrize("shape", [(4,), (1, 4), (2, 4)])
def test_a_network_of_elements_need_give_only_the_heads(shape):
    text = "nn(net, [X]) :: step(X). walk(A, B) :- step(A), step(B)."
    model = model_of(text, Matrices(), networks={"net": Elements(nn.Identity())})
    a, b = torch.rand(2, 3, *shape)
    layer = model.layer("walk(A, B)", ["A", "B"])
    first, second = (x.view(3, -1, 2, 2)[:, 0] for x in (a, b))
    torch.testing.assert_close(layer(a, b)[:, 0], (first @ second).flatten(1))
    with pytest.raises(NetworkError, match=r"\[batch, 1, 4\], an element for each head"):
        layer(*torch.rand(2, 3, 5))


def test_a_decoder_sees_its_key():
    text = ":- decoder(link(R, _), asked(R)). embed(e(Y))::edge(Y). link(_, Y) :- edge(Y)."
    model = model_of(text, "vector(dim=3)")
    found = model(model.prepare(["link(a, x)", "link(b, x)", "link(a, y)"]))
    rows = torch.cat(list(model.elements.parameters()))
    row = {name: rows[at] for name, at in model.elements.places.items()}
    pairs = [("e(x)", "asked(a)"), ("e(x)", "asked(b)"), ("e(y)", "asked(a)")]
    wanted = [model.semiring.score(row[label], row[key]) for label, key in pairs]
    torch.testing.assert_close(found, torch.stack(wanted))
    assert model.solve(["link(b, x)"])["link(b,x)"] == pytest.approx(wanted[1].item(), rel=1e-5)


def test_training_finds_the_weight_of_a_loop_and_a_checkpoint_keeps_the_semantics(tmp_path):
    program = Program.from_string("0.1::q. t(_)::q :- q.")
    model = Model(program, semantics="proofs")
    train(model, [("q", 0.4)], epochs=60, progress=False)
    assert model.learned()[0].weights[0] == pytest.approx(0.75, abs=0.02)
    save_model(model, tmp_path / "model.ckpt")
    found = load_model(program, tmp_path / "model.ckpt").solve(["q"])
    assert found["q"] == pytest.approx(model(["q"]).item())


@pytest.mark.parametrize(
    "first, then, value", [("proofs", "worlds", 0.5), ("worlds", "proofs", 0.25)]
)
def test_weights_carry_over_to_the_other_semantics_but_labels_do_not(first, then, value, tmp_path):
    program, path = Program.from_string("t(0.5)::a. q :- a, a."), tmp_path / "model.ckpt"
    save_model(Model(program, semantics=first), path)
    assert load_model(program, path, semantics=then)(["q"]).item() == pytest.approx(value)
    program, path = Program.from_string("embed(a)::a."), tmp_path / "labels.ckpt"
    save_model(Model(program, semantics=first), path)
    with pytest.raises(DataError, match=rf"learned under semantics\({first}\)"):
        load_model(program, path, semantics=then)


def test_training_on_true_goals_learns_the_shares_of_their_results():
    model = model_of("embed(k(S))::side(S) :- member(S, [heads, tails]).")
    train(model, ["side(heads)"] * 3 + ["side(tails)"], epochs=100, progress=False)
    assert model.log_prob(["side(heads)"]).exp().item() == pytest.approx(0.75, abs=0.02)


def test_a_cached_graph_keeps_its_cycles(tmp_path, monkeypatch):
    text = "0.1::q. 0.75::q :- q. 0.5::r.\nr :- r."
    assert model_of(text, cache=tmp_path)(["q"]).item() == pytest.approx(0.4)
    model_of(text, cache=tmp_path).prepare(["r"])
    monkeypatch.delattr("nsprolog.inference.proofs.compile_answers")
    model = model_of(text, cache=tmp_path)
    assert model(["q"]).item() == pytest.approx(0.4)
    with pytest.raises(SemiringError, match="<string>:2:.* r/0 diverges"):
        model(["r"])


def test_a_seed_decides_where_labels_start():
    def started(seed):
        model = Model(
            Program.from_string("embed(k(X))::p(X). q(X) :- member(X, [1, 2]), p(X)."),
            semantics="proofs",
        )
        train(model, ["q(1)"], epochs=1, lr=0, seed=seed, progress=False)
        return model(["q(1)", "q(2)", "p(3)"]).tolist()

    first, again, other = map(started, (1, 1, 2))
    assert first == again and first[0] != other[0] and first[2] == other[2]
