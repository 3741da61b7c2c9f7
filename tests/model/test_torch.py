"""A model is an ordinary torch module."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader

from nsprolog import Model, Program
from nsprolog.model import Goal

TEXT = """nn(train, [X], D, [0, 1]) :: bit(X, D). t(0.9)::clean.
total(A, B, S) :- clean, bit(A, X), bit(B, Y), S is X + Y.
total(_, _, 0) :- \\+clean."""
X = torch.linspace(-1, 1, 24).view(8, 3)


def make_layer(seed=0):
    torch.manual_seed(seed)
    network = nn.Sequential(nn.Linear(3, 2), nn.Softmax(1))
    model = Model(Program.from_string(TEXT), {"train": network}, "pnorm(p=2)")
    return model.layer("total(A, B, S)", ["A", "B"])


def goals():
    return [Goal(f"total(A, B, {n % 3})", inputs={"A": X[n], "B": -X[n]}) for n in range(8)]


def test_every_parameter_gets_a_gradient_and_is_saved():
    layer, other = make_layer(), make_layer(1)
    optimizer = torch.optim.SGD(layer.parameters(), 1.0)
    layer.log_prob(X, -X)[:, 1].mean().backward()
    assert len(list(layer.parameters())) == 4
    assert all(parameter.grad.abs().sum() > 0 for parameter in layer.parameters())
    optimizer.step()
    other.load_state_dict(layer.state_dict())
    assert_close(other(X, -X), layer(X, -X))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))])
def test_a_copy_is_equal_and_independent(clone):
    layer = make_layer()
    before, values = layer(X, -X), layer.model(goals())
    twin = clone(layer)
    for parameter in layer.parameters():
        parameter.data += 1
    assert_close(twin(X, -X), before)
    assert_close(twin.model(goals()), values)
    assert_close(twin.model(clone(layer.model.prepare(goals()))), values)


def test_types_follow_the_module():
    layer = make_layer()
    single = layer(X, -X)
    assert single.dtype == torch.float32
    assert_close(layer.double()(X, -X), single.double(), rtol=1e-5, atol=0)
    assert torch.autograd.gradcheck(layer.log_prob, (X[:2].double().requires_grad_(), X[2:4]))
    assert all(tensor.is_meta for tensor in layer.to("meta").state_dict().values())


def test_no_grad_inference_mode_and_autocast():
    layer = make_layer()
    with torch.inference_mode():
        expected = layer(X, -X)
    with torch.no_grad():
        assert not layer(X, -X).requires_grad
    with torch.autocast("cpu", torch.bfloat16):
        found = layer(X, -X)
    found.sum().backward()
    assert_close(found, expected, rtol=0.03, atol=0)


def test_goals_come_from_data_loader_workers():
    model = make_layer().model
    loader = DataLoader(goals(), batch_size=4, num_workers=1, collate_fn=list)
    assert_close(torch.cat([model(batch) for batch in loader]), model(goals()))


@pytest.mark.filterwarnings("ignore")
def test_lightning_trains_a_layer(tmp_path):
    lightning = pytest.importorskip("lightning")

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = make_layer()

        def training_step(self, batch, _=0):
            return -self.layer.log_prob(batch, -batch)[:, 1].mean()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.1)

    task = Task()
    before = task.training_step(X)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(max_epochs=3, accelerator="cpu", default_root_dir=tmp_path, **quiet)
    trainer.fit(task, DataLoader(X, batch_size=4))
    restored = Task.load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
    assert restored.training_step(X) < before
