"""Sampled values and gradients in a model, against those of its exact circuits."""

import math

import pytest
import torch
from torch import nn

from nsprolog import Model, Program
from nsprolog.approximate.simulation import Simulation
from nsprolog.errors import TooHard
from nsprolog.inference import approximate
from nsprolog.inference.answering import compile_question
from nsprolog.model import Goal, Logits
from tests.benchmarks.sampled_training import sudoku

PATHS = """nn(net,[V],D,[shut,open,wide])::door(V,D).
link(G,A,B) :- nth0(K,[0-1,0-2,1-2,1-3,2-3,3-4,2-4,4-5,3-5],A-B), tensor_index(G,K,V),
    \\+door(V,shut).
reach(_,0). reach(G,B) :- reach(G,A), (link(G,A,B) ; link(G,B,A)).
far(G,N) :- member(N,[3,5]), reach(G,N)."""


@pytest.fixture
def always_sampled(monkeypatch):
    def refuse(*arguments):
        if (compiled := compile_question(*arguments)).choices:
            raise TooHard("")
        return compiled

    monkeypatch.setattr(approximate, "compile_question", refuse)


def model_of(method, semiring=None, **options):
    networks = {"net": Logits(nn.Identity())}
    return Model(Program.from_string(PATHS), networks, semiring, method=method, **options)


def logits(lean):
    noise = torch.randn(3, 9, 3, generator=torch.Generator().manual_seed(0))
    return noise + torch.tensor([lean, 0, 0])


def assert_alike(run, inputs, semiring=None):
    found = []
    for method in "exact", "approximate(error=0.01)":
        given = inputs.clone().requires_grad_()
        values = run(model_of(method, semiring), given)
        slopes = torch.autograd.grad(values.reshape(3, -1)[:, -1].sum(), given)[0]
        found.append((values.detach(), slopes.flatten(1).double()))
    (values, slopes), (estimates, estimated_slopes) = found
    assert not torch.equal(values, estimates)
    assert estimates.numpy() == pytest.approx(values.numpy(), rel=0.15, abs=1e-7)
    errors = (estimated_slopes - slopes).norm(dim=1) / slopes.norm(dim=1)
    assert errors.max() < 0.3


@pytest.mark.parametrize("lean", [-4, 0, 6], ids=["nearly certain", "open", "rare"])
def test_log_prob_and_its_gradient(always_sampled, lean):
    assert_alike(lambda model, x: model.layer("reach(G,5)", "G").log_prob(x), logits(lean))


@pytest.mark.parametrize("semiring", ["probability", "log", "pnorm(p=2)"])
def test_values_of_several_answers_given_evidence(always_sampled, semiring):
    def run(model, x):
        return model.layer("far(G,N)", "G", evidence={"reach(G,1)": False})(x)

    assert_alike(run, logits(1), semiring)


def test_answers_of_very_different_rarity_each_get_their_value(always_sampled):
    def run(model, x):
        return model.layer("reach(G,N)", "G").log_prob(x)

    exact, sampled = (run(model_of(m), logits(5)) for m in ("exact", "approximate(error=0.01)"))
    assert exact.min() < -11 and sampled == pytest.approx(exact, abs=0.5)


def test_a_value_is_the_same_in_any_batch(always_sampled, tmp_path):
    model, x = model_of("approximate", cache=tmp_path), logits(0)
    goals = [Goal(f"reach(G,{end})", inputs={"G": row}) for row in x for end in (0, 4, 5, 7)]
    together = model(goals)
    assert together[::4].tolist() == [1] * 3 and together[3::4].tolist() == [0] * 3
    again = model_of("approximate", cache=tmp_path)
    assert together.tolist() == pytest.approx([again([each]).item() for each in goals])


def test_a_cheap_goal_stays_exact():
    goals = [Goal("reach(G,5)", inputs={"G": row}) for row in logits(0)]
    assert torch.equal(model_of("approximate")(goals), model_of("exact")(goals))


def test_a_weight_is_learned_where_no_circuit_is_small():
    text = """t(0.5)::edge(X,Y) :- between(1,14,X), between(1,14,Y), X < Y.
        reach(1). reach(Y) :- (edge(X,Y) ; edge(Y,X)), reach(X).
        apart :- between(1,14,X), \\+reach(X)."""
    model = Model(Program.from_string(text), method="approximate")
    goals = model.prepare(["apart", "\\+apart"])
    assert isinstance(goals[0].template.circuit, Simulation)
    optimiser = torch.optim.SGD(model.parameters(), 0.05)
    for _ in range(25):
        optimiser.zero_grad()
        (-model.log_prob(goals).sum()).backward()
        optimiser.step()
    # Half of such graphs are connected at 0.2096, by the recursion in test_method.
    assert model.learned()[0].weights[0] == pytest.approx(0.21, abs=0.01)


def test_a_full_sudoku_has_its_known_probability(always_sampled):
    # Felgenhauer and Jarvis counted 6.671e21 grids.
    text, solution = sudoku(3)
    model = Model(Program.from_string(text), {"net": Logits(nn.Identity())}, method="approximate")
    misread = 9 * solution
    misread[0] = 9 * solution[1]
    logits = torch.stack([0 * solution, misread]).requires_grad_()
    logs = model.layer("goal(G)", "G").log_prob(logits)[:, 0]
    assert logs[0].item() == pytest.approx(math.log(6.671e21 / 9**81), abs=1.5)
    slopes = torch.autograd.grad(logs[1], logits)[0][1]
    assert slopes == pytest.approx(solution - misread.softmax(1), abs=0.01)
