import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from nsprolog import Error, Model, Program

NETS = """from torch import nn

class Net(nn.Linear):
    def __init__(self, inputs=2, outputs=2):
        super().__init__(inputs, outputs, bias=False)
"""
RULES = "nn(net, [X], D, [a, b]) :: f(X, D).\nquery(f(tensor(x(1)), a)).\n"
NETWORK = ':- network(net, "nets.py":\'Net\'(2, outputs=2), [weights("w.safetensors"), logits]).\n'
TENSOR = ':- tensor(x, "x.npy").\n'


@pytest.fixture
def load(tmp_path):
    (tmp_path / "nets.py").write_text(NETS)
    save_file({"weight": torch.eye(2)}, tmp_path / "w.safetensors")
    np.save(tmp_path / "x.npy", np.log([[1, 1], [1, 3]]))
    np.savez(tmp_path / "x.npz", train=np.log([[1, 1], [1, 4]]))

    def load(text, **options):
        (tmp_path / "a.pl").write_text(text)
        return Program.from_file(tmp_path / "a.pl", **options)

    return load


def test_a_file_needs_no_driver(load):
    found = load(NETWORK + TENSOR + RULES).solve()
    assert found == pytest.approx({"f(tensor(x(1)),a)": 0.25})


def test_named_arrays_and_installed_classes(load):
    text = ":- network(net, 'torch.nn':'Softmax'(dim=1)). :- tensor(x, \"x.npz\")." + RULES
    assert Model(load(text))(["f(tensor(x(train, 1)), a)"]).item() == pytest.approx(0.2)


def test_arguments_replace_declarations(load):
    program = load(":- network(net, \"absent.py\":'Net'). :- tensor(x, absent)." + RULES)
    model = Model(program, {"net": lambda x: x}, tensors={"x": {1: [0.75, 0.25]}})
    assert list(model.solve().values()) == [0.75]


@pytest.mark.parametrize(
    "declaration, cause",
    [
        (NETWORK.replace("'Net'", "'Nett'"), "did you mean Net"),
        (NETWORK.replace("nets.py", "absent.py"), "cannot read"),
        (NETWORK.replace("outputs=2", "outputs=3"), "do not fit the network: size mismatch"),
        (NETWORK.replace("outputs", "output"), "building Net raised TypeError"),
        (NETWORK.replace("logits", "logit"), "did you mean logits"),
        (NETWORK.replace("w.safetensors", "x.npy"), "does not hold a state_dict"),
        (":- network(net, lenet).", "expected"),
        (":- network(net, 'torch':tensor(1)).", "not a torch.nn.Module"),
        (':- tensor(y, "absent.npy").', "there is no file"),
        (TENSOR, "declared twice"),
        (":- embedding(a, 0).", "size"),
    ],
)
def test_a_bad_declaration_is_reported_at_its_line(load, declaration, cause):
    with pytest.raises(Error, match=f"a.pl:2:\\d+: .*{cause}"):
        Model(load(TENSOR + declaration + "\n" + RULES))


@pytest.mark.parametrize("declaration", [NETWORK, ":- network(net, 'torch.nn':'Identity')."])
def test_no_python_means_no_networks_from_files(load, declaration):
    with pytest.raises(Error, match="switched off"):
        Model(load(declaration, allow_python=False))
