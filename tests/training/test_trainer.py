import csv
import math
import random

import pytest
import torch
from torch import nn
from torch.utils.data import Dataset, IterableDataset

from nsprolog import Model, Program
from nsprolog.errors import DataError, Error, TrainingError
from nsprolog.model import Goal
from nsprolog.training import evaluate, load_model, runs, train
from nsprolog.training.checkpoint import read_checkpoint
from tests.training.tiny import BITS, GOALS, POINTS, tiny_model


def model_of(text, semiring=None):
    return Model(Program.from_string(text), semiring=semiring)


def test_weights_reach_the_relative_frequencies():
    model = model_of("t(_)::a. t(_)::c(1); t(_)::c(2); t(_)::c(3).")
    data = ["a", ("a", 0), ("a", False), ("a", 0.2), "c(1)", "c(2)", "c(2)", "c(3)"]
    train(model, data, epochs=120, lr=0.1)
    assert model(["a", "c(1)", "c(2)"]).tolist() == pytest.approx([0.3, 0.25, 0.5], abs=0.003)


def test_hidden_choices_do_not_stay_at_the_saddle_point():
    model = model_of("t(_)::h. t(_)::a :- h. t(_)::a :- \\+h. t(_)::b :- h. t(_)::b :- \\+h.")
    train(model, ["a, b", "\\+a, \\+b"], epochs=100, lr=0.3)
    assert model(["a, b"]).item() == pytest.approx(0.5, abs=0.03)  # independence gives 0.25


def test_squared_error_recovers_a_hidden_power():
    model = model_of("0.3::a. 0.6::b. q :- a. q :- b.", "pnorm(p=1)")
    train(model, [("q", (0.18**3 + 0.12**3 + 0.42**3) ** (1 / 3))], epochs=100)
    assert model.semiring.p.item() == pytest.approx(3, rel=0.03)


def test_costs_are_learned_in_the_tropical_semiring():
    model = model_of("t(1)::a. 2::b. q :- a, b.", "tropical")
    train(model, [("q", 5)], epochs=100, lr=0.2)
    assert model(["a"]).item() == pytest.approx(3, abs=0.02)


def test_class_targets_are_learned():
    model = model_of("0.9::a. 0.5::b. 0.1::c.", "learned(probability, classes=3)")
    data = [("a", 2), ("b", 0), ("c", 1)]
    train(model, data, epochs=80, lr=0.05)
    assert evaluate(model, data)["accuracy"] == 1


def test_the_law_loss_is_part_of_the_objective():
    def trained(law_weight):
        model = model_of("0.3::a. 0.6::b. q :- a. q :- b.", "deepset(dim=2)")
        model.semiring.law_weight = law_weight
        train(model, [("q", 0.5)], epochs=2)
        return model(["q"]).item()

    assert trained(1.0) == trained(1.0) != trained(0.0)


class Pairs(Dataset):
    def __len__(self):
        return len(BITS) // 2

    def __getitem__(self, i):
        inputs = {"X": POINTS[2 * i], "Y": POINTS[2 * i + 1]}
        return Goal(f"total(X, Y, {BITS[2 * i] + BITS[2 * i + 1]})", inputs=inputs), torch.ones(())


class Stream(IterableDataset):
    def __iter__(self):
        return iter(GOALS[:-1])


@pytest.mark.parametrize("data", [Pairs(), Stream()])
def test_a_dataset_trains_like_the_same_list(data):
    first, second = tiny_model(), tiny_model()
    train(first, GOALS[:-1], epochs=2, batch_size=5)
    train(second, data, epochs=2, batch_size=5)
    torch.testing.assert_close(first.state_dict(), second.state_dict())


def test_early_stopping_keeps_the_best_epoch(tmp_path):
    model, out = model_of("t(0.2)::a."), tmp_path / "a.ckpt"
    run = train(model, ["a"], [("a", 0.5)], out=out, epochs=50, lr=0.3, patience=3)
    losses = [epoch["validation_loss"] for epoch in run.history]
    assert len(losses) == run.best_epoch + 3 < 50
    for kept in model, load_model(model.program, out):
        assert evaluate(kept, [("a", 0.5)])["loss"] == pytest.approx(min(losses))


class Killed(BaseException):
    pass


class Noisy(Pairs):
    """Draws random numbers, as augmentation does, and dies after so many items."""

    def __init__(self, life=math.inf):
        self.life = life

    def __getitem__(self, i):
        self.life -= 1
        if self.life < 0:
            raise Killed
        goal, target = super().__getitem__(i)
        return goal._replace(
            inputs={k: v + random.random() for k, v in goal.inputs.items()}
        ), target


@pytest.mark.parametrize("life", [18, 24, 54])
def test_a_killed_run_resumes_to_the_same_result(tmp_path, monkeypatch, life):
    monkeypatch.setattr(runs.RunFile, "is_due", lambda *_, **__: True)

    def attempt(name, data, seed=0):
        model = tiny_model(nn.BatchNorm1d(4), nn.Dropout(0.2), seed=seed)
        first = model.networks["net"][0]
        first.weight.data = first.weight.data.T.contiguous().T  # strided, like channels_last
        files = {"out": tmp_path / f"{name}.ckpt", "metrics": tmp_path / f"{name}.csv"}
        train(model, data, GOALS[:3], epochs=4, batch_size=4, lr=0.3, **files)
        rows = list(csv.DictReader(files["metrics"].read_text().splitlines()))
        return read_checkpoint(files["out"]).sections, [row | {"seconds": 0} for row in rows]

    whole, whole_rows = attempt("whole", Noisy())
    with pytest.raises(Killed):
        attempt("parts", Noisy(life))
    parts, parts_rows = attempt("parts", Noisy(), seed=1)
    torch.testing.assert_close(parts, whole, rtol=0, atol=0)
    assert parts_rows == whole_rows and len(whole_rows) == 4


def test_an_unfinished_run_or_another_file_is_not_replaced_unasked(tmp_path):
    out = tmp_path / "a.ckpt"
    with pytest.raises(Killed):
        train(tiny_model(), Noisy(30), out=out, epochs=3)
    with pytest.raises(DataError, match="unfinished run with epochs 3, not 2"):
        train(tiny_model(), Noisy(), out=out, epochs=2)
    with pytest.raises(DataError, match="unfinished run with different data"):
        train(tiny_model(), GOALS, out=out, epochs=3)
    out.write_text("notes")
    with pytest.raises(DataError, match="not a checkpoint.*--restart"):
        train(tiny_model(), GOALS, out=out, epochs=1)
    assert out.read_text() == "notes"
    assert train(tiny_model(), GOALS, out=out, epochs=1, restart=True).finished


class Spoiling(Pairs):
    asked = 0

    def __getitem__(self, i):
        self.asked += 1
        goal, target = super().__getitem__(i)
        if i == 7 and self.asked > 2 * len(self):
            goal.inputs["X"] = goal.inputs["X"] * math.nan
        return goal, target


def test_a_non_finite_loss_names_the_example_and_keeps_the_checkpoint(tmp_path):
    model, out = tiny_model(nn.BatchNorm1d(4)), tmp_path / "a.ckpt"
    with pytest.raises(TrainingError, match=r"example 7, total\(X, Y, .*a.ckpt holds step 3"):
        train(model, Spoiling(), out=out, epochs=3, batch_size=4)
    assert all(value.isfinite().all() for value in read_checkpoint(out).sections["model"].values())


def test_a_non_finite_gradient_stops_before_the_update():
    model = tiny_model()
    model.networks["net"][0].weight.register_hook(lambda gradient: gradient * math.inf)
    with pytest.raises(TrainingError, match="gradient is not finite"):
        train(model, GOALS)
    torch.testing.assert_close(model.state_dict(), tiny_model().state_dict())


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("rare,1.5", "target 1.5 is not a probability"),
        ("rar,1", "did you mean rare"),
        ("total(tensor(x(0)),tensor(x(1)),7),1", "has no proof"),
        ("total(tensor(x(0)),tensor(x(99)),1),1", "the index 99"),
    ],
)
@pytest.mark.parametrize("held_out", [False, True])
def test_a_bad_row_is_reported_before_training(tmp_path, row, message, held_out):
    model, data = tiny_model(semiring="probability"), tmp_path / "d.csv"
    data.write_text(f"query,target\nsound,1\n{row}\n")
    with pytest.raises(Error, match=f"d.csv:3:1: .*{message}"):
        train(model, *[GOALS] * held_out, data, out=tmp_path / "a.ckpt")
    assert list(tmp_path.iterdir()) == [data]


@pytest.mark.parametrize(
    ("text", "data", "settings", "message"),
    [
        ("0.5::a.", ["a"], {}, "nothing to learn"),
        ("t(_)::a.", [], {}, "no examples"),
        ("t(_)::a.", [3], {}, "example 0: .* is no goal"),
        ("t(_)::a.", ["a"], {"patience": 2}, "needs validation"),
        ("t(_)::a.", ["a"], {"lr": math.nan}, "lr is a number"),
        ("t(_)::a.", ["a"], {"device": "abacus"}, "cannot use the device"),
        ("t(_)::a.", ["a"], {"out": "missing/a.ckpt"}, "no folder missing"),
        (":- semiring(pnorm(p=1)). 0.5::a(1).", [("a(2)", 0.3)], {}, "has no proof"),
        ("t(_)::a.", ["a"], {"epoch": 1}, "did you mean epochs"),
        ("t(_)::a.", ["a"], {"starts": 0}, "starts is a whole number from 1"),
        ("t(_)::a.", ["a"], {"starts": 3, "polish": 0}, "cannot be 0"),
        ("t(_)::a.", ["a"], {"lr": "1e-3"}, "lr is a number"),
        ("t(_)::a.", None, {}, "not NoneType"),
        (":- semiring(tropical). t(_)::a.", ["a"], {}, "needs a target"),
    ],
)
def test_hopeless_runs_are_refused(text, data, settings, message):
    with pytest.raises(Error, match=message):
        train(model_of(text), data, **settings)


def test_a_program_is_no_model():
    with pytest.raises(Error, match="not a Program"):
        train(Program.from_string("t(_)::a."), ["a"])


def test_goals_that_teach_nothing_are_pointed_out(caplog):
    train(model_of("t(_)::a. b :- a. b :- \\+a."), ["a", "b", "b"], epochs=1)
    assert "example 1, b: it holds in every world" in caplog.text and "2 of the 3" in caplog.text


def test_evaluation_reports_likelihood_accuracy_and_error():
    model = model_of("0.6::c(1); 0.3::c(2); 0.1::c(3). 0.5::e. f(X) :- c(X), e.")
    figures = evaluate(model, ["c(1)", ("c(2)", 0), "c(3)"], batch_size=2)
    assert figures["log_likelihood"] == pytest.approx(math.log(0.6 * 0.7 * 0.1) / 3)
    assert figures["accuracy"] == pytest.approx(2 / 3)
    assert figures["absolute_error"] == pytest.approx((0.4 + 0.3 + 0.9) / 3)
    assert evaluate(model, ["f(1)", "f(2)"], predict=1)["accuracy"] == 0.5
    assert evaluate(model, [("e", 0.1)], loss="squared")["loss"] == pytest.approx(0.16)
    assert model.training
