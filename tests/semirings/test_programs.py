"""The families, through programs."""

import math

import pytest
import torch
from torch import nn

from nsprolog import Error, Model, Program
from nsprolog.model import Elements
from nsprolog.semirings import Algebra
from nsprolog.training import load_model, save_model
from tests.semirings.perturbed import perturbed

EITHER = "0.3::a. 0.6::b. q :- a. q :- b. query(q)."
FAMILIES = [
    "algebra",
    "flow",
    "flow(dim=2, decomposition=product)",
    "deepset(decomposition=product)",
]
NEURAL = """
nn(net, [X], D, [0, 1]) :: bit(X, D).
t(0.5)::flip.
out(X, D) :- bit(X, D), \\+ flip.
out(X, D) :- bit(X, E), flip, D is 1 - E.
"""


def solve(text, semiring=None):
    return Program.from_string(text).solve(semiring)["q"]


@pytest.mark.parametrize("spec", FAMILIES)
def test_untrained_families_give_the_conditional_probability(spec):
    assert solve(EITHER, spec) == pytest.approx(0.72, rel=1e-5)
    assert solve(EITHER + "evidence(a, false).", spec) == pytest.approx(0.6, rel=1e-5)


@pytest.mark.parametrize("spec", [*FAMILIES, "deepset", "learned(maxtimes)", "product(log, flow)"])
def test_gradients_reach_every_part_and_a_checkpoint_keeps_them(spec, tmp_path):
    torch.manual_seed(0)
    program, inputs = Program.from_string(NEURAL + "0.4::seen. evidence(seen)."), torch.rand(3, 2)

    def network():
        return {"net": nn.Sequential(nn.Linear(2, 2), nn.Softmax(-1))}

    model = Model(program, network(), perturbed(spec).float())
    values = model.layer("out(X, D)", inputs=["X"])(inputs)
    (values[:, 0].sum() + model.law_loss()).backward()
    for part in model.networks, model.weights, model.semiring:
        assert any(p.grad is not None and p.grad.any() for p in part.parameters())
    save_model(model, tmp_path / "model.ckpt")
    again = load_model(program, tmp_path / "model.ckpt", networks=network())
    torch.testing.assert_close(again.layer("out(X, D)", inputs=["X"])(inputs), values)


def test_list_weights():
    text = "[0.5, 10]::a. [0.5, 2]::b. 0.5::c. q :- a. q :- b, c. query(q)."
    # q holds in 4 worlds with a, of mean value 11, and in one without, of value 2.
    assert solve(text, "expectation") == pytest.approx((4 * 11 + 2) / 5)
    assert solve(text, "product(probability, tropical)") == pytest.approx([5 / 8, 2.5])
    assert solve(EITHER, "product(maxtimes, count)") == pytest.approx([0.42, 3])
    assert solve("0.5::a. 0.5::b. q :- a. q :- b. query(q).", "entropy") == pytest.approx(
        math.log(3)
    )
    with pytest.raises(Error, match=r"1:\d+: .* a list of 2"):
        solve("[0.5, 1, 2]::q. query(q).", "expectation")


def test_explicit_labels_may_be_elements():
    # With i and -1 as the labels of a, and 2 and i as those of b: 2i + i² - 2.
    text = "labels([0, 1], [-1, 0])::a. labels([2, 0], [0, 1])::b. q :- a. q :- b. query(q)."
    complex_numbers = Algebra(modulus=[1, 0], layers=0, decoder=nn.Identity())
    assert solve(text, complex_numbers) == pytest.approx([-3, 2])


def test_a_network_may_return_elements():
    program = Program.from_string("nn(net, [X])::item(X). q(X, Y) :- item(X), \\+ item(Y).")
    complex_numbers = Algebra(modulus=[1, 0], layers=0, decoder=nn.Identity())
    layer = Model(program, {"net": Elements(nn.Identity())}, complex_numbers).layer(
        "q(X, Y)", ["X", "Y"]
    )
    labels = torch.tensor([[[1.0, 2.0], [3.0, -1.0]]])
    assert layer(labels, labels).tolist() == [[[5, 5]]]


@pytest.mark.parametrize(("key", "shared"), [("e(X)", False), ("e", True)])
def test_embeddings_of_atoms_and_of_predicates(key, shared):
    model = Model(Program.from_string(f"embed({key})::e(X)."), semiring="algebra(dim=2)")
    first, second = model(model.prepare(["e(1)", "e(2)"]))
    assert bool(first == second) == shared
    first.backward()
    assert any(p.grad is not None and p.grad.any() for p in model.elements.parameters())


def test_a_semiring_named_in_a_program_is_code(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import torch\nclass Best(torch.nn.Module):\n"
        "    dim, zero, one = 1, 0.0, 1.0\n"
        "    def add(self, a, b): return torch.maximum(a, b)\n"
        "    def mul(self, a, b): return a * b\n"
    )
    (tmp_path / "a.pl").write_text(""":- semiring("mine.py":'Best').\n""" + EITHER)
    assert Program.from_file(tmp_path / "a.pl").solve()["q"] == pytest.approx(0.42)
    with pytest.raises(Error, match=r"a.pl:1:\d+: mine.py is Python code"):
        Program.from_file(tmp_path / "a.pl", allow_python=False).solve()
