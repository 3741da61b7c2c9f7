"""DeepProbLog's own example programs, unchanged, against DeepProbLog."""

import pytest
import torch
from torch import nn

from nsprolog import Model, Program

pytest.importorskip("deepproblog")
peer = pytest.importorskip("tests.deepproblog_peer")


class Net(nn.Module):
    """Takes one vector, or any number of digits."""

    def __init__(self, classes, digits=0):
        super().__init__()
        self.linear = nn.Linear(10 * digits or 3, classes, dtype=torch.float64)

    def forward(self, *inputs):
        if not inputs[0].is_floating_point():
            inputs = [nn.functional.one_hot(column, 10).double() for column in inputs]
        return self.linear(torch.cat(inputs, 1)).softmax(1)


SORTS = [
    "forth_sort([3,1,2],[1,2,3])",
    "forth_sort([4,0,4,2],[0,2,4,4])",
    "forth_sort([7,5],[7,5])",
]
CASES = {
    "minimal/addition.pl": (
        {"mnist_net": (10,)},
        [f"addition({{}},{{}},{s})" for s in range(5, 10)],
    ),
    "MNIST/models/addition.pl": (
        {"mnist_net": (10,)},
        ["addition({},{},4)", "multi_addition([{},{}],[{}],63)"],
    ),
    "MNIST/models/all_digit_addition.pl": ({"mnist_net": (10,)}, ["addition({},{},{})"]),
    "MNIST/models/any_sum.pl": ({"mnist_net": (10,)}, ["anysum([[{},{}],[{},{}]],2)"]),
    "MNIST/models/noisy_addition.pl": ({"mnist_net": (10,)}, ["addition_noisy({},{},7)"]),
    "Forth/Sort/compare.pl": ({"swap_net": (2, 2)}, SORTS),
    "Forth/Sort/quicksort.pl": ({"swap_net": (2, 2)}, SORTS),
    "Forth/Add/choose.pl": ({"neural1": (10, 3), "neural2": (2, 3)}, ["add([7],[5],0,[1,2])"]),
    "HWF/model.pl": (
        {"net1": (10,), "net2": (4,)},
        ["expression([{}],3.0)", "expression([{},{},{}],0.5)", "expression([{},{},{}],6.0)"],
    ),
    "Coins/model.pl": ({"net1": (2,), "net2": (2,)}, ["game({},win)", "game({},loss)"]),
    "Poker/model.pl": ({"net1": (4,)}, ["cards([{},{},a,b],own,c,[card(king),card(ace),c])"]),
}


@pytest.mark.parametrize("name", CASES)
def test_probabilities_and_gradients_agree(name):
    torch.manual_seed(0)
    sizes, goals = CASES[name]
    networks = {key: Net(*size) for key, size in sizes.items()}
    parameters = list(nn.ModuleDict(networks).parameters())
    rows = torch.randn(20, 3, dtype=torch.float64)
    examples = [(goal, range(at, at + goal.count("{}"))) for at, goal in enumerate(goals)]

    other = peer.Peer((peer.EXAMPLES / name).read_text(), networks, rows)
    expected = other.probabilities([other.query(*example) for example in examples])
    model = Model(Program.from_file(peer.EXAMPLES / name), networks, tensors={"x": rows})
    found = model([goal.format(*[f"tensor(x({n}))" for n in used]) for goal, used in examples])

    assert expected.min() > 0
    torch.testing.assert_close(found, expected, rtol=1e-6, atol=0)
    ours, theirs = (torch.autograd.grad(p.log().sum(), parameters) for p in (found, expected))
    torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=1e-8)
