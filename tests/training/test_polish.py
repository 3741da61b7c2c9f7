"""The second-order fit that ends a run, and its new starts."""

import math
import random

import numpy as np
import pytest
import torch

from nsprolog import Model, Program
from nsprolog.circuit import Builder
from nsprolog.semirings import Algebra, PNorm, Semiring
from nsprolog.training import evaluate, polish, runs, train
from nsprolog.training.checkpoint import read_checkpoint
from nsprolog.training.formulas import FormulaBatch, WeightedFormula
from nsprolog.training.formulas_fit import fit_formulas
from tests.training.test_trainer import Killed, model_of
from tests.training.tiny import GOALS, tiny_model

EITHER = "0.3::a. 0.6::b. q :- a. q :- b."
CUBIC = [("q", (0.18**3 + 0.12**3 + 0.42**3) ** (1 / 3))]


class Wavy(Semiring):
    """Decodes x to cos(frequency x), whose squared error has many local minima."""

    dim, zero, one = 1, 0.0, 1.0
    add, mul = staticmethod(torch.add), staticmethod(torch.mul)

    def __init__(self):
        super().__init__()
        self.frequency = torch.nn.Parameter(torch.tensor([[0.2]]))

    def decode(self, elements):
        return (30 * elements @ self.frequency).cos()[..., 0]


def waves(noise):
    """A program, and its goals with the values of a frequency of 1."""
    weights, draws = [n / 100 for n in range(1, 41)], random.Random(0)
    text = " ".join(f"{weight}::f({n})." for n, weight in enumerate(weights))
    data = [(f"f({n})", math.cos(30 * w) + noise * draws.gauss()) for n, w in enumerate(weights)]
    return Program.from_string(text), data


@pytest.fixture
def fits(monkeypatch):
    """The points from which the polish starts."""
    calls, fit = [], polish.Polish._fit
    monkeypatch.setattr(polish.Polish, "_fit", lambda *a, **k: (calls.append(a[1]), fit(*a, **k)))
    return calls


@pytest.mark.parametrize("noise", [0, 0.05])
def test_new_starts_leave_a_local_minimum(noise):
    program, data = waves(noise)
    once, often = Model(program, semiring=Wavy()), Model(program, semiring=Wavy())
    train(once, data, epochs=2, starts=1)
    run = train(often, data, epochs=2)
    assert abs(once.semiring.frequency.item()) < 0.7
    assert abs(often.semiring.frequency.item()) == pytest.approx(1, abs=1e-5 + noise / 5)
    assert len(run.history) == 2
    assert run.history[-1]["loss"] == pytest.approx(evaluate(often, data)["loss"], abs=1e-9)


def test_an_algebra_learns_to_count_and_extrapolates():
    def all_of(weights):
        graph = Builder(len(weights))
        circuit = graph.build([graph.mul(*map(graph.literal, range(1, len(weights) + 1)))])
        return WeightedFormula(circuit, weights, len(weights) * math.prod(weights))

    draws = random.Random(0)
    formulas = [all_of([draws.uniform(0.5, 1) for _ in range(1 + n % 5)]) for n in range(30)]
    torch.manual_seed(0)
    semiring = Algebra(dim=2, layers=0, hidden=0)
    fit_formulas(semiring, formulas, steps=0)
    long = FormulaBatch([all_of([0.99] * 40)])
    assert long.evaluate(semiring).item() == pytest.approx(40 * 0.99**40, rel=0.01)
    assert {parameter.dtype for parameter in semiring.parameters()} == {torch.float32}


def test_tiny_values_are_fitted_like_large_ones():
    graph = Builder(2)
    either = graph.build([graph.add(graph.literal(1), graph.literal(2))])
    semiring = PNorm()
    fit_formulas(semiring, [WeightedFormula(either, [3e-20, 4e-20], 5e-20)], steps=5)
    assert semiring.p.item() == pytest.approx(2, rel=1e-5)


def test_weights_reach_the_greatest_likelihood():
    model = model_of("t(_)::rare. t(_)::c(1); t(_)::c(2); t(_)::c(3). t(0.4)::unseen.")
    data = ["rare"] + [("rare", 0)] * 499 + ["c(1)"] + ["c(2)"] * 3 + ["c(3)"] * 6
    train(model, data, epochs=1, starts=3)
    found = model(["rare", "c(1)", "c(2)", "unseen"]).tolist()
    assert found == pytest.approx([0.002, 0.1, 0.3, 0.4], rel=1e-4)


def test_the_search_ends_at_an_exact_fit_or_when_starts_agree(fits):
    train(model_of(EITHER, "pnorm"), CUBIC, epochs=1)
    assert len(fits) == 2
    train(model_of(EITHER, "pnorm"), [("q", 0.5), ("q", 0.55)], epochs=1)
    assert 2 + 8 < len(fits) < 20


def test_there_is_no_polish_for_networks_or_at_a_rate_of_zero(fits):
    train(tiny_model(), GOALS, epochs=1)
    train(model_of(EITHER, "algebra"), CUBIC, epochs=1)
    train(model_of(EITHER, "pnorm"), CUBIC, epochs=1, logic_lr=0)
    train(model_of(EITHER, "pnorm"), CUBIC, epochs=1, polish=0)
    assert not fits


def test_networks_are_polished_on_request():
    losses = [train(tiny_model(), GOALS, epochs=1, polish=n).history[-1]["loss"] for n in (0, 20)]
    assert losses[1] < losses[0] / 10


@pytest.mark.parametrize(("held_out", "kept"), [(0.9, True), (0.3, False)])
def test_validation_data_decide_whether_the_polish_stands(held_out, kept):
    model, validation = model_of("t(0.3)::a."), [("a", held_out)]
    run = train(model, [("a", 0.9)], validation, epochs=2)
    assert (model(["a"]).item() == pytest.approx(0.9, abs=1e-4)) == kept
    lowest = run.history[run.best_epoch - 1]["validation_loss"]
    assert evaluate(model, validation)["loss"] == pytest.approx(lowest)


def test_a_run_that_is_killed_while_polishing_resumes_to_the_same_bits(tmp_path, monkeypatch):
    program, data = waves(0.05)

    def attempt(name, semiring):
        out = tmp_path / name
        train(Model(program, semiring=semiring), data, data[:9], out=out, epochs=2, starts=6)
        return read_checkpoint(out).sections

    def die(*_):
        raise Killed

    monkeypatch.setattr(runs.RunFile, "is_due", lambda *_, **__: True)
    whole = attempt("whole", Wavy())
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(polish.Polish, "_search", die)
        attempt("parts", Wavy())
    other = Wavy()
    other.frequency.data += 1
    torch.testing.assert_close(attempt("parts", other), whole, rtol=0, atol=0)


def test_training_leaves_the_global_generators_as_they_were():
    def state():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before = state()
    train(model_of(EITHER, "pnorm"), CUBIC, epochs=1)
    assert state() == before
