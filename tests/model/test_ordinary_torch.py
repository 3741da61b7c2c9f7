"""What any torch module can do, a model and its networks can."""

import pytest
import safetensors.torch
import torch
from torch import nn
from torch.testing import assert_close

from nsprolog import Circuit, Model, Program
from nsprolog.errors import DataError, NetworkError
from nsprolog.model import Logits
from nsprolog.semirings import PNorm
from nsprolog.training import load_model, save_model, train, write_program

TEXT = "nn(net, [X], B, [0, 1])::bit(X, B). total(X, Y, S) :- bit(X, A), bit(Y, B), S is A + B."
GOALS = [f"total(tensor(x({i})), tensor(x({i + 1})), {i % 3})" for i in range(5)]
X = torch.randn(6, 3, generator=torch.Generator().manual_seed(0))
NETWORKS = """
import torch
from torch import nn

def tied():
    network = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3), nn.Linear(3, 2))
    network[1].weight = network[0].weight
    return network

def lazy():
    return nn.Sequential(nn.LazyLinear(4), nn.LazyBatchNorm1d(), nn.LazyLinear(2))

class Sparse(nn.Linear):
    def __init__(self, layout):
        super().__init__(3, 2)
        mixing = torch.randn(3, 3) * (torch.rand(3, 3) < 0.6)
        self.register_buffer("mixing", mixing.to_sparse(layout=getattr(torch, layout)))

    def forward(self, x):
        return super().forward((self.mixing @ x.T).T)
"""


def declared(folder, call, options="logits"):
    (folder / "nets.py").write_text(NETWORKS)
    (folder / "p.pl").write_text(f':- network(net, "nets.py":{call}, [{options}]).\n{TEXT}')
    return Program.from_file(folder / "p.pl")


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("call", ["tied", "lazy", "'Sparse'(sparse_coo)", "'Sparse'(sparse_csr)"])
def test_networks_train_save_and_load(call, tmp_path):
    torch.manual_seed(0)
    program = declared(tmp_path, call)
    model = Model(program, tensors={"x": X})
    train(model, GOALS, GOALS, epochs=2, out=tmp_path / "m.ckpt", progress=False)
    assert_close(load_model(program, tmp_path / "m.ckpt", tensors={"x": X})(GOALS), model(GOALS))
    write_program(model, tmp_path / "learned.pl")
    written = Model(Program.from_file(tmp_path / "learned.pl"), tensors={"x": X})
    assert_close(written.eval()(GOALS), model(GOALS))


def test_tied_weights_that_are_stored_once_load(tmp_path):
    model = Model(declared(tmp_path, "tied"), tensors={"x": X})
    safetensors.torch.save_model(model.networks["net"], tmp_path / "w.safetensors")
    again = Model(declared(tmp_path, "tied", 'logits, weights("w.safetensors")'), tensors={"x": X})
    assert_close(again(GOALS), model(GOALS))


def test_a_lazy_network_that_never_ran_is_not_saved(tmp_path):
    with pytest.raises(DataError, match="run the model once"):
        save_model(Model(declared(tmp_path, "lazy")), tmp_path / "m.ckpt")


@pytest.mark.parametrize(
    ("body", "reader"),
    [
        ("nn(read, H)::f(H). q(X) :- split(X, H), f(H).", lambda a, b: a[:, 0] * b[:, 1]),
        ("nn(read, [H])::f(H). q(X) :- split(X, H), f(H).", lambda h: h[0][:, 0] * h[1][:, 1]),
        (
            "nn(read, [A, B])::f(A, B). "
            "q(X) :- split(X, H), tensor_index(H, 0, A), tensor_index(H, 1, B), f(A, B).",
            lambda a, b: list(a[:, 0] * b[:, 1]),
        ),
    ],
)
@pytest.mark.parametrize("batch", [1, 2, 5])
def test_a_network_may_return_a_list(body, reader, batch):
    program = Program.from_string("nn(two, [X], H)::split(X, H). " + body)
    networks = {"two": lambda x: [x[:, :1], x[:, 1:]], "read": reader}
    x = X[:batch].sigmoid()
    model = Model(program, networks, tensors={"x": x})
    assert_close(model.layer("q(X)", ["X"])(x)[:, 0], x[:, 0] * x[:, 2])
    assert_close(model([f"q(tensor(x({i})))" for i in range(batch)]), x[:, 0] * x[:, 2])


@pytest.mark.parametrize("batch", [1, 2, 3])
def test_a_list_of_weights_has_a_row_for_each_example(batch):
    model = Model(Program.from_string(TEXT), {"net": lambda x: list(x[:, :2].softmax(-1))})
    assert_close(model.layer("bit(X, B)", ["X"])(X[:batch]), X[:batch, :2].softmax(-1))


def test_several_tensors_are_no_weights():
    model = Model(Program.from_string(TEXT), {"net": lambda x: [x, x]})
    with pytest.raises(NetworkError, match="a tensor for each of 6 examples"):
        model.layer("bit(X, B)", ["X"])(X)


def sums(spec):
    network = nn.Linear(3, 2).double()
    model = Model(Program.from_string(TEXT), {"net": Logits(network)}, spec, {"x": X}).double()
    return model, model.layer("total(X, Y, S)", ["X", "Y"]), network


def test_torch_compile_goes_around_models_layers_and_circuits():
    model, layer, _ = sums("pnorm(p=2)")
    builder = Circuit.builder(1)
    circuit = builder.build([builder.literal(-1)])

    def loss(x):
        pos = x[:, :1, None].sigmoid()
        rest = circuit.evaluate("probability", pos, 1 - pos).sum()
        return layer.log_prob(x.tanh(), x).sum() + model(GOALS).sum() + rest

    x = X.double().requires_grad_()
    compiled, plain = torch.compile(loss, backend="eager")(x), loss(x)
    assert_close(compiled, plain)
    assert_close(torch.autograd.grad(compiled, x), torch.autograd.grad(plain, x))
    assert_close(torch.compile(layer, backend="eager")(x, x), layer(x, x))


def one_bit_is_set(spec, x, y, model):
    """The value of ``total(X, Y, 1)``, written out."""
    first, second = (x.softmax(1) * y.softmax(1).flip(1)).unbind(1)
    if spec.startswith("pnorm"):
        return (first**model.semiring.p + second**model.semiring.p) ** (1 / model.semiring.p)
    return {"maxtimes": torch.maximum(first, second), "log": (first + second).log()}.get(
        spec, first + second
    )


@pytest.mark.parametrize("spec", ["probability", "log", "maxtimes", "pnorm(p=2)"])
def test_second_derivatives_and_func_grad(spec):
    model = Model(Program.from_string(TEXT), {"net": Logits(nn.Identity())}, spec).double()
    layer = model.layer("total(X, Y, 1)", inputs=["X", "Y"])
    x, y = X[:3, :2].double(), X[3:, :2].double()

    def ours(x):
        return layer(x, y).square().sum()

    def written_out(x):
        return one_bit_is_set(spec, x, y, model).square().sum()

    assert_close(torch.func.grad(ours)(x), torch.func.grad(written_out)(x))
    hessian = torch.autograd.functional.hessian
    assert_close(hessian(ours, x), hessian(written_out, x))
    assert torch.autograd.gradgradcheck(lambda x: layer.log_prob(x, y), x.requires_grad_())


def test_second_derivatives_by_a_learned_power():
    circuit = Circuit([0, 2, 4], [0, 2], left=[2, 3], right=[1, 4], roots=[6])
    semiring, weights = PNorm(p=2).double(), X[:2, :2].double().sigmoid()
    (raw,) = semiring.parameters()
    a, b, p = *weights.unbind(1), semiring.p
    expected = (a**p * (b**p + (1 - b) ** p) + ((1 - a) * b) ** p) ** (1 / p)

    def curvature(values):
        (slope,) = torch.autograd.grad(values.sum(), raw, create_graph=True)
        return torch.autograd.grad(slope.sum(), raw)

    values = circuit.evaluate(semiring, weights[..., None], 1 - weights[..., None])
    assert_close(curvature(values), curvature(expected))
