"""Chains of networks, their inputs, and the tensor builtins."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from nsprolog import Model, Program, errors

A, B = torch.tensor([[1.0, -2.0], [0.5, 3.0]]), torch.tensor([[4.0, 0.5], [-1.0, 2.0]])


def seen_by_network(body):
    """What a network is given for `T`, for the two examples of `A` and `B`."""
    seen = []

    def spy(value):
        seen.append(value)
        return torch.ones(len(value))

    program = Program.from_string(f"nn(spy, [T]) :: spy(T). q(A, B) :- {body}, spy(T).")
    Model(program, {"spy": spy}).layer("q(A, B)", ["A", "B"])(A, B)
    return seen[0]


@pytest.mark.parametrize(
    "body, expected",
    [
        ("add(A, B, T)", A + B),
        ("mul(A, 2, T)", 2 * A),
        ("dot(A, B, D), mul(D, A, T)", torch.stack([3 * A[0], 5.5 * A[1]])),
        ("rbf(A, B, T)", (-((A - B) ** 2).sum(1).sqrt()).exp()),
        ("sigmoid(A, T)", A.sigmoid()),
        ("max([A, B], T)", A.maximum(B)),
        ("mean([A, B], T)", (A + B) / 2),
        ("stack([A, B], T)", torch.stack([A, B], 1)),
        ("T = [A, B]", torch.stack([A, B], 1)),
        ("one_hot(1, 2, H), cat([A, H], T)", torch.cat([A, torch.tensor([[0, 1], [0, 1]])], 1)),
        ("list_to_tensor([1, 2.5], T)", torch.tensor([[1, 2.5], [1, 2.5]])),
        ("tensor_index(A, 1, T)", A[:, 1]),
        ("tensor_index(A, [1, 0], T)", A.flip(1)),
        (
            "tensor_index(B, -1, X), tensor_index(A, 0, Y), tensor_index(B, 0, Z), T = [X, Y, Z]",
            torch.stack([B[:, 1], A[:, 0], B[:, 0]], 1),
        ),
        ("T = 7", torch.tensor([7, 7])),
    ],
)
def test_builtins(body, expected):
    assert_close(seen_by_network(body), expected)


def test_other_terms_arrive_as_python_values():
    assert seen_by_network('T = [a, "text", 1]') == [["a", "text", 1]] * 2
    seen = []
    program = Program.from_string("nn(net, [T]) :: f(T).")
    model = Model(program, {"net": lambda words: seen.extend(words) or torch.ones(len(words))})
    model(["f([a, b])", "f([c, d])", "f(e)"])
    assert sorted(seen, key=str) == [["a", "b"], ["c", "d"], "e"]


def test_a_comparison_holds_for_certain():
    layer = Model(Program.from_string("")).layer("less_than(A, B)", ["A", "B"])
    assert layer(A[:, 0], B[:, 0]).tolist() == [[1], [0]]


@pytest.mark.parametrize(
    "body, cause",
    [
        ("cat([A, B], C), add(A, C, T)", r"add cannot take the shapes \[2\], \[4\]"),
        ("add(A, x, T)", "expected a tensor or a number, not x"),
        ("one_hot(2, 2, T)", "from 0 to 1"),
        ("tensor_index(A, 2, T)", r"tensor_index\(2\) cannot take the shape \[2\]"),
        ("cat([], T)", "a list with items"),
    ],
)
def test_bad_operands(body, cause):
    with pytest.raises(errors.NetworkError, match=cause):
        seen_by_network(body)


def test_a_program_may_define_a_builtins_name():
    assert Model(Program.from_string("0.5::add(1, 2, 3)."))(["add(1, 2, 3)"]).item() == 0.5


def test_chained_networks_are_each_called_once_per_depth():
    text = """nn(step, [H], Next) :: step(H, Next). nn(head, [H]) :: good(H).
    run(0, H) :- good(H).
    run(N, H) :- N > 0, step(H, Next), M is N - 1, run(M, Next)."""
    step, head, calls = nn.Linear(2, 2), nn.Sequential(nn.Linear(2, 1), nn.Sigmoid()), []
    for name, network in ("step", step), ("head", head):
        network.register_forward_hook(lambda *_, name=name: calls.append(name))
    model = Model(Program.from_string(text), {"step": step, "head": head}, tensors={"x": A})
    found = model(["run(0, tensor(x(0)))", "run(2, tensor(x(0)))", "run(1, tensor(x(1)))"])
    assert calls == ["step", "step", "head"]
    assert_close(found, torch.cat([head(A[0]), head(step(step(A[0]))), head(step(A[1]))]))


def test_a_long_chain_needs_no_recursion():
    text = "P::p(P). run(0, H) :- p(H). run(N, H) :- N > 0, step(H, G), M is N - 1, run(M, G)."
    program = Program.from_string("nn(step, [H], G) :: step(H, G). " + text)
    layer = Model(program, {"step": lambda h: 1 - h}).layer("run(1501, H)", ["H"])
    assert layer(torch.tensor([0.25])).item() == 0.75
