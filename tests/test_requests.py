"""What a caller asks for takes effect, or is refused."""

import itertools
import math
import time
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner

from nsprolog import Error, Limits, Model, Program
from nsprolog.cli.group import nsprolog
from nsprolog.model import Logits
from nsprolog.training import evaluate, train

P = Program.from_string
PEOPLE = "0.3::f(X) :- member(X, [ann, bob]). 0.1::g(a, a). 0.1::g(a, b). 0.1::g(b, b)."


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ({"f(_)": 0.9}, [0.9, 0.9, 0.1, 0.1]),
        ({"f(ann)": 0.5, "f(X)": 0.9}, [0.5, 0.9, 0.1, 0.1]),
        ({"g(X, X)": 0.7}, [0.3, 0.3, 0.7, 0.1]),
        ({"g(a, _)": 0.7, "g(_, _)": 0.2}, [0.3, 0.3, 0.7, 0.7]),
        ({"g(b, b)": 0.7}, [0.3, 0.3, 0.1, 0.1]),
    ],
)
def test_a_weight_goes_to_each_head_that_it_matches(weights, expected):
    found = P(PEOPLE).solve(queries=["f(ann)", "f(bob)", "g(a,a)", "g(a,b)"], weights=weights)
    assert list(found.values()) == expected


def test_a_weight_may_be_for_an_instance_that_is_not_needed():
    assert P(PEOPLE).solve(queries=["f(ann)"], weights={"f(bob)": 0.9}) == {"f(ann)": 0.3}


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"f(anne)": 0.9}, r"did you mean f\(ann\)"),
        ({'f("ann")': 0.9}, "not the head"),
        ({"f(s(_))": 0.9}, "not the head"),
        ({"g(a, _)": 0.7, "g(_, b)": 0.2}, "both"),
    ],
)
def test_a_weight_for_no_head_is_refused(weights, message):
    with pytest.raises(Error, match=message):
        P(PEOPLE).solve(queries=["f(ann)", "g(a,b)"], weights=weights)


def test_weights_that_were_learned_together_are_replaced_together():
    program = P("t(0.2)::a; t(0.3)::b; t(0.1)::c.")
    options = {"queries": ["b"], "model": Model(program)}
    assert program.solve(weights={"a": 0.1, "b": 0.6, "c": 0.1}, **options) == {"b": 0.6}
    with pytest.raises(Error, match="learned together"):
        program.solve(weights={"a": 0.1}, **options)


def test_dropping_evidence_takes_effect():
    program = P(PEOPLE + " evidence(f(ann)). query(f(ann)).")
    assert program.solve(evidence={"f(_)": None}) == {"f(ann)": 0.3}
    with pytest.raises(Error, match="unknown predicate ff/1"):
        program.solve(evidence={"ff(ann)": None})


def test_a_subquery_follows_given_weights():
    program = P(PEOPLE + " P::q :- subquery(f(ann), P).")
    assert program.solve(queries=["q"], weights={"f(_)": 0.9}) == {"q": 0.9}


WORLDS = "0.3::a. 0.2::c(1); 0.7::c(2). q :- a. q :- c(1). evidence(q). query(c(_))."


def by_enumeration(powers):
    """The probability of each world of WORLDS that fits the evidence, by its true heads."""
    found = {}
    for p in powers:
        rows = [("a", 0.3), ("", 0.7)], [("c(1)", 0.2), ("c(2)", 0.7), ("", 0.1)]
        total = math.prod(sum(w**p for _, w in row) for row in rows) * len(powers)
        for (a, first), (c, second) in itertools.product(*rows):
            if a or c == "c(1)":
                found[a + c] = found.get(a + c, 0) + (first * second) ** p / total
    return found


def name_of(world):
    return "".join(head for head, holds in world.choices.items() if holds)


@pytest.mark.parametrize("powers", [[3], [0.5], [-2], [0.5, 4]])
def test_samples_follow_the_distribution_of_log_prob(powers):
    expected, spec = by_enumeration(powers), f"pnorm(p={powers if powers[1:] else powers[0]})"
    worlds = P(WORLDS).sample(4000, seed=0, semiring=spec)
    shares = {name: sum(name_of(world) == name for world in worlds) / 4000 for name in expected}
    total = sum(expected.values())
    assert shares == pytest.approx({name: p / total for name, p in expected.items()}, abs=0.025)
    assert worlds[0].probability == pytest.approx(expected[name_of(worlds[0])])
    log = Model(P(WORLDS), semiring=spec).log_prob(["a, c(2)"]).item()
    assert math.exp(log) == pytest.approx(expected["ac(2)"] / total, rel=1e-4)


@pytest.mark.parametrize("p", [3, -2])
def test_the_best_worlds_and_proofs_follow_it_too(p):
    expected, program = by_enumeration([p]), P(WORLDS)
    worlds = program.mpe(9, semiring=f"pnorm(p={p})")
    assert list(map(name_of, worlds)) == sorted(expected, key=expected.get, reverse=True)
    assert {name_of(world): world.probability for world in worlds} == pytest.approx(expected)
    (proof,) = program.explain(semiring=f"pnorm(p={p})")["c(2)"].proofs
    assert proof.probability == pytest.approx(expected["ac(2)"] / sum(expected.values()))


def test_a_large_power_leaves_rare_evidence_possible():
    (world,) = P("0.1::a. evidence(a).").mpe(semiring="pnorm(p=1000)")
    assert world.log_probability == pytest.approx(-1000 * math.log(9))


@pytest.mark.parametrize(
    ("method", "semiring"),
    [("sample", "algebra"), ("sample", "maxtimes"), ("mpe", "flow"), ("mpe", "pnorm(p=[1, 2])")],
)
def test_without_such_a_distribution_they_are_refused(method, semiring):
    with pytest.raises(Error, match="distribution"):
        getattr(P(WORLDS), method)(semiring=semiring)


UNTRAINED = """:- network(net, 'torch.nn':'Linear'(1, 1), [logits]).
nn(net, [X])::b(X). query(b(0.5))."""


@pytest.mark.parametrize("line", "run mpe sample explain ground draw check shell evaluate".split())
def test_every_command_mentions_an_untrained_network(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.pl").write_text(UNTRAINED.replace("b(0.5)", "q") + " 0.5::q.")
    Path("d.csv").write_text("query\nq\n")
    words = [line, "p.pl", *["--data=d.csv"] * (line == "evaluate")]
    assert CliRunner().invoke(nsprolog, words, input="q\nq").stderr.count("untrained") == 1


def test_so_does_a_program(caplog):
    program = P(UNTRAINED.replace("b(0.5)", "q") + " 0.5::q.")
    program.solve(), program.mpe()
    assert caplog.text.count("untrained") == 1


CLASSES = "0.1::c(x,a); 0.7::c(x,b); 0.2::c(x,d). 0.2::c(y,a); 0.1::c(y,b); 0.7::c(y,d)."


def test_a_prediction_is_the_most_probably_true_class():
    model, true = Model(P(CLASSES), semiring="algebra(classes=2)"), ["c(x,b)", "c(y,d)"]
    goals = [f"c({key},{value})" for key in "xy" for value in "abd"]
    train(model, [(goal, int(goal in true)) for goal in goals], epochs=80, progress=False)
    assert evaluate(model, true, predict=-1)["accuracy"] == 1


@pytest.mark.parametrize(
    ("text", "semiring"),
    [
        ("3::c(a); 1::c(b); 2::c(d).", "tropical"),
        ("0.5::c(a); 0.1::c(b); 0.4::c(d).", "pnorm(p= -1)"),
    ],
)
def test_a_prediction_is_the_semirings_best(text, semiring):
    model = Model(P(text), semiring=semiring)
    assert evaluate(model, [("c(b)", 1)], predict=1, loss="squared")["accuracy"] == 1


def test_a_prediction_that_cannot_be_made_is_refused():
    model = Model(P("[0.1,90]::c(a); [0.9,1]::c(b)."), semiring="expectation")
    with pytest.raises(Error, match="means, not likelihoods"):
        evaluate(model, [("c(b)", 1)], predict=1)
    with pytest.raises(Error, match="validation"):
        train(Model(P("t(_)::c(a).")), ["c(a)"], predict=1, epochs=1)


@pytest.mark.parametrize(
    ("text", "semiring", "expected"),
    [
        ("0.9999999999::q.", "probability", 1e-10),
        ("0.9999999::a(_). q :- between(1, 9, X), a(X).", "probability", 1e-63),
        ("0.9999999::a(_). q :- between(1, 2, X), a(X).", "pnorm(p=2)", 1e-28),
        ("1.0::q.", "log", 0),
    ],
)
def test_the_loss_of_a_false_example_is_not_capped(text, semiring, expected):
    loss = evaluate(Model(P(text), semiring=semiring), [("q", 0), ("q", 1)])["loss"]
    assert 2 * loss == pytest.approx(-math.log(expected) if expected else math.inf, rel=1e-4)


def test_a_saturated_network_learns_from_a_false_example():
    network = torch.nn.Linear(1, 1)
    torch.nn.init.constant_(network.bias, 60)
    program = P("nn(net, [X])::b(X).")
    model = Model(program, {"net": Logits(network)}, tensors={"x": torch.zeros(1, 1)})
    run = train(model, [("b(tensor(x(0)))", 0)], epochs=1, lr=0.1, progress=False)
    assert run.history[0]["loss"] == pytest.approx(60, rel=1e-4) and network.bias < 60


@pytest.mark.parametrize("goals", [["q(1)", "q(2)"], [f"r({n})" for n in range(4)]])
def test_a_time_out_blames_the_stage_that_took_the_time(goals, monkeypatch):
    from nsprolog.compile import pipeline

    def slowly(*arguments, fold=pipeline.fold_private):
        now[0] += 100 * next(is_slow)
        arguments[-1].check("compiling")
        fold(*arguments)

    now, is_slow = [0.0], itertools.chain([goals[0] != "q(1)"], itertools.repeat(True))
    text = "0.5::a. s :- between(1, 50000, X), X < 0. q(1) :- a. q(2) :- a ; s."
    program = P(text + " r(N) :- (a ; s), between(0, 3, M), N is M.")
    model = Model(program, limits=Limits(timeout=50))
    monkeypatch.setattr(pipeline, "fold_private", slowly)
    for clock in "monotonic", "perf_counter":
        monkeypatch.setattr(time, clock, lambda: now[0])
    with pytest.raises(Error, match="ran out while compiling"):
        model(goals)


def test_a_misspelt_name_does_not_leave_the_declared_one_in_use(tmp_path, caplog):
    torch.save(torch.zeros(2, 2), tmp_path / "x.pt")
    (tmp_path / "n.py").write_text("from torch.nn import Sigmoid\n")
    text = (
        ':- network(reader, "n.py":\'Sigmoid\'). :- tensor(images, "x.pt"). nn(reader, [X])::a(X).'
    )
    (tmp_path / "m.pl").write_text(text)
    with pytest.raises(Error, match="did you mean reader"):
        Model(Program.from_file(tmp_path / "m.pl"), {"raeder": torch.nn.Tanh()})
    Model(Program.from_file(tmp_path / "m.pl"), tensors={"image": torch.ones(2, 2)})
    assert "did you mean images" in caplog.text
