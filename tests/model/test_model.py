"""Values and gradients of layers and goals, against enumeration."""

from itertools import product

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from nsprolog import Model, Program, errors
from nsprolog.model import Elements, Goal, Logits
from nsprolog.semirings import PNorm
from nsprolog.syntax.printer import show

SUMS = """nn(net, [X], D, [0, 1, 2]) :: digit(X, D).
total([], 0).
total([X|Xs], S) :- digit(X, D), total(Xs, R), S is D + R.
"""


class Counted(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 3, dtype=torch.float64)
        self.sizes = []

    def forward(self, x):
        self.sizes.append(len(x))
        return self.linear(x).softmax(-1)


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(12, 4, dtype=torch.float64)


def sums(x, semiring=None, network=None, text=SUMS):
    return Model(Program.from_string(text), {"net": network or Counted()}, semiring, {"x": x})


def goal(rows, total):
    return f"total([{','.join(f'tensor(x({row}))' for row in rows)}], {total})"


def enumerated(probabilities, rows, total, p=1):
    distinct = sorted(set(rows))
    value = 0 * probabilities.sum()
    for digits in product(range(3), repeat=len(distinct)):
        if sum(digits[distinct.index(row)] for row in rows) == total:
            value = value + probabilities[distinct, digits].prod() ** p
    return value ** (1 / p)


@pytest.mark.parametrize("p", [None, 2.0, -1.5])
def test_a_layer_equals_enumeration(x, p):
    model = sums(x, p and PNorm(p).double())
    layer = model.layer("total([A, B], S)", inputs=["A", "B"])
    assert layer.answers == [f"total([A, B],{total})" for total in range(5)]
    found = layer(A=x[:6], B=x[6:])
    assert model.networks["net"].sizes == [12]
    probabilities, power = model.networks["net"](x), model.semiring.p[0] if p else 1
    expected = [enumerated(probabilities, [n, n + 6], s, power) for n in range(6) for s in range(5)]
    expected = torch.stack(expected).view(6, 5)
    assert_close(found, expected)
    gradients = (
        torch.autograd.grad(values[:, 2].sum(), list(layer.parameters()))
        for values in (found, expected)
    )
    assert_close(*gradients)
    powers = expected**power
    assert_close(layer.log_prob(x[:6], x[6:]), (powers / powers.sum(1, keepdim=True)).log())


@pytest.mark.parametrize("semiring, p", [("probability", 1), ("pnorm(p=2)", 2)])
@pytest.mark.parametrize("worth_a_call", [0, 10**9])
def test_different_goals_share_one_call(x, semiring, p, worth_a_call, monkeypatch):
    monkeypatch.setattr("nsprolog.model.mixtures._WORTH_A_CALL", worth_a_call)
    model = sums(x, semiring)
    examples = [([0], 1), ([1, 2], 2), ([3, 3], 2), ([4, 0, 4], 3), ([5, 6], 2), ([7], 0)]
    examples += [([n, n + 1, n + 2], n) for n in range(6)]
    found = model([goal(*example) for example in examples])
    assert model.networks["net"].sizes == [8]
    probabilities = model.networks["net"](x)
    expected = torch.stack([enumerated(probabilities, *example, p) for example in examples])
    assert_close(found, expected)
    parameters = list(model.networks.parameters())
    assert_close(*(torch.autograd.grad(v.sum(), parameters) for v in (found, expected)))


def test_goals_that_differ_in_tensors_or_result_share_a_circuit(x):
    model = sums(x)
    prepared = model.prepare([goal([n, n + 1], n) for n in range(6)])
    assert len({item.template for item in prepared}) == 1
    assert [item.possible for item in prepared] == [True] * 5 + [False]
    probabilities = model.networks["net"](x)
    expected = torch.stack([enumerated(probabilities, [n, n + 1], n) for n in range(6)])
    assert_close(model(prepared), expected)
    assert_close(model.log_prob(prepared), expected.log())


def test_layers_for_ground_goals_keep_one_column(x):
    model = sums(x)
    whole = model.layer("total([A, B], S)", ["A", "B"])(x, -x)
    columns = [model.layer(f"total([A, B], {s})", ["A", "B"])(x, -x) for s in range(5)]
    assert_close(torch.cat(columns, 1), whole)


def test_evidence_of_probability_zero_is_blamed_on_its_goal():
    model = Model(Program.from_string("P::f(P). 0.5::a."))
    row = errors.Position(errors.Source("data.csv", "row"), 0)
    bad = Goal("a", {"f(P)": True}, {"P": 0.0}, row)
    with pytest.raises(errors.EvidenceError, match="^data.csv:1:1"):
        model(["a", bad])
    with pytest.raises(errors.EvidenceError, match=r"cannot be that f\(0.0\) is true"):
        model.solve(["a"], {"a": True, "f(0.0)": True})


def test_rounding_above_one_is_forgiven():
    model = Model(Program.from_string("P::f(P). nn(identity, [P])::g(P)."))
    for goal in "\\+f(P)", "\\+g(P)":
        assert model.layer(goal, ["P"])(torch.tensor([1 + 1e-6])).item() == 0


def test_goals_carry_inputs_evidence_and_free_variables(x):
    model = sums(x)
    p = model.networks["net"](x)
    found = model(
        [
            Goal("total([A, B], 2)", inputs={"A": x[0], "B": x[1].numpy()}),
            Goal("total([A, B], 2)", [("digit(A, 0)", True)], {"A": x[0], "B": x[1]}),
            Goal("digit(tensor(x(2)), 1)", {"digit(tensor(x(2)), 0)": False}),
            "digit(tensor(x(3)), D), D > 0",
            "true",
        ]
    )
    expected = enumerated(p, [0, 1], 2), p[1, 2], p[2, 1] / (1 - p[2, 0]), 1 - p[3, 0], p[0].sum()
    assert_close(found, torch.stack(expected))


def test_distributions_name_their_instances(x):
    model = sums(x)
    first, none = model.distributions(["digit(tensor(x(7)), D)", "total([], 1), digit(a, _)"])
    assert list(map(show, first)) == [f"digit(tensor(x(7)),{digit})" for digit in range(3)]
    assert_close(torch.stack(list(first.values())), model.networks["net"](x)[7])
    assert none == {}


def test_solve_is_in_evaluation_mode_and_restores_it(x):
    network = nn.Sequential(nn.Dropout(0.9), Counted())
    model = sums(x, network=network, text=SUMS + "query(digit(tensor(x(0)), _)).")
    assert list(model.solve().values()) == pytest.approx(network[1](x)[0].tolist())
    assert network[0].training


def test_tensors_of_different_shapes_go_in_separate_calls():
    rows = [torch.ones(2), torch.ones(4), torch.zeros(2)]
    program = Program.from_string("nn(net, [X]) :: on(X).")
    model = Model(program, {"net": lambda v: v.sum(1) / 4}, tensors={"x": rows})
    expected = torch.tensor([0.5, 1, 0])
    assert_close(model([f"on(tensor(x({row})))" for row in range(3)]), expected)
    assert_close(model([Goal("on(X)", inputs={"X": row}) for row in rows]), expected)


def test_logits_keep_tiny_probabilities():
    program = Program.from_string("nn(id, [X], D, [a, b]) :: f(X, D). nn(one, [X]) :: g(X).")
    model = Model(program, {"id": Logits(nn.Identity()), "one": Logits(lambda v: v[:, 1])})
    logits = torch.tensor([[0.0, -300.0]])
    assert_close(model.layer("f(X, D)", ["X"]).log_prob(logits), logits)
    assert_close(model.layer("g(X)", ["X"]).log_prob(logits), logits[:, 1:])


def test_labels_come_straight_from_inputs():
    text = "nn(identity, [T], D, [0,1,2]) :: d(T, D). P :: f(P)."
    model = Model(Program.from_string(text))
    layer = model.layer("d(A, D), d(B, D), f(P)", ["A", "B", "P"])
    row, weight = torch.tensor([[0.2, 0.3, 0.5]]), torch.tensor([0.5], requires_grad=True)
    found = layer(row, torch.tensor([1]), weight)
    assert_close(found, torch.tensor([[0, 0.15, 0]]))
    assert_close(torch.autograd.grad(found.sum(), weight)[0], torch.tensor([0.3]))
    with pytest.raises(errors.NetworkError, match="was given 3"):
        layer(row, torch.tensor([3]), weight)
    with pytest.raises(errors.NetworkError, match=r"takes one tensor.* not \[2\]"):
        model(["d(2, 2)"])
    with pytest.raises(errors.SemiringError, match="1.5 is out of range"):
        layer(row, row, torch.tensor([1.5]))


def test_elements_and_explicit_labels_are_smoothed():
    text = "nn(net, [X]) :: a(X). labels(2, 5) :: b. q(X) :- a(X). q(_) :- b."
    model = Model(Program.from_string(text), {"net": Elements(nn.Identity())})
    found = model.layer("q(X)", ["X"])(torch.tensor([[[3.0], [7.0]]]))
    assert found.item() == 3 * 2 + 3 * 5 + 7 * 2


def test_weights_of_choices_give_differentiable_values(x):
    model = sums(x, text=SUMS + "0.25::c.")
    circuit, choices, _, _ = model.inquiry("digit(tensor(x(1)), 2), c", None).compiled
    weights = [row.detach().requires_grad_() for row in model.choice_weights(choices)]
    value = model.circuit_values(circuit, choices, weights)
    assert_close(value, model.networks["net"](x)[1, 2:] / 4)
    gradients = sorted(torch.autograd.grad(value, weights), key=len)
    assert gradients[1].tolist() == [0, 0, 0.25]


def test_a_changed_program_is_grounded_again():
    program = Program.from_string("0.5::a(1). q :- a(_).")
    model = Model(program)
    assert model(["q"]).item() == 0.5
    program.add_facts("a", [(2,)], [0.5])
    assert model(["q"]).item() == 0.75


@pytest.mark.parametrize(
    "network, cause",
    [
        (lambda v: v.softmax(1), r"returned the shape \[batch, 4\], not \[batch, 3\]"),
        (lambda v: v[:, :3], "not a probability; if it returns logits"),
        (lambda v: v[:, :3].abs() + 1, "sum to"),
        (lambda v: v[:, :3] * torch.nan, "not a number"),
        (lambda v: v[0, :3], "first dimension must be the batch"),
        (lambda v: [v], "returned a list"),
        (nn.Linear(5, 3), "raised RuntimeError"),
    ],
)
def test_a_bad_output_names_the_network_and_the_clause(x, network, cause):
    with pytest.raises(errors.NetworkError, match=f":1:1: the network net .*{cause}"):
        sums(x, network=network)([goal([0, 1], 1)])


@pytest.mark.parametrize(
    "query, cause",
    [
        ("digit(tensor(x(12)), 0)", r"tensor\(x\(12\)\): the index 12 is not one of 0 to 11"),
        ("digit(tensor(y(0)), 0)", "unknown tensor source y"),
        ("digt(tensor(x(0)), 0)", "did you mean digit"),
        ("digit(", "expected|end|closed"),
        (Goal("digit(A, 0)", inputs={"B": 1}), "has no variable B"),
        (Goal("true", {"total([], 1)": True}), "total"),
    ],
)
def test_a_bad_goal_is_reported_at_its_row(x, query, cause):
    row = errors.Position(errors.Source("data.csv", "\nrow"), 1)
    bad = (query if isinstance(query, Goal) else Goal(query))._replace(position=row)
    with pytest.raises(errors.Error, match=f"^data.csv:2:1: .*({cause})"):
        sums(x).prepare([goal([0], 0), bad, goal([1, 2], 0)])


def test_misuse_is_explained(x):
    with pytest.raises(errors.NetworkError, match=":1:1: unknown network net; did you mean nett"):
        Model(Program.from_string(SUMS), {"nett": Counted()}).layer("digit(X, D)", ["X"])
    with pytest.raises(errors.NetworkError, match="networks is a dictionary"):
        Model(Program.from_string(SUMS), Counted())
    with pytest.raises(errors.ProgramError, match="if one of B, S is a tensor"):
        sums(x).layer("total([A, B], S)", ["A"])
    with pytest.raises(errors.NetworkError, match=r"given x\(0\), which is not a tensor"):
        sums(x)(["digit(x(0), 1)"])
    layer = sums(x).layer("total([A, B], S)", ["A", "B"])
    with pytest.raises(errors.NetworkError, match="takes the inputs"):
        layer(A=x)
    with pytest.raises(errors.NetworkError, match="same batch size"):
        layer(x, x[:2])
    with pytest.raises(errors.ProgramError, match="list of goals"):
        sums(x)(goal([0], 0))
