"""DeepProbLog, driven the way that its examples drive it, as a second opinion and a baseline."""

import contextlib
import io
import warnings
from pathlib import Path

import torch
from torch import nn

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # about the approximate engine, which is not used
    import deepproblog
    from deepproblog.engines import ExactEngine
    from deepproblog.model import Model
    from deepproblog.network import Network
    from deepproblog.query import Query
    from problog.logic import Term

EXAMPLES = Path(deepproblog.__file__).parent / "examples"


class _Rows:
    def __init__(self, tensor):
        self.tensor = tensor

    def __getitem__(self, index):
        return self.tensor[int(index[0])]


class _OnTensors(nn.Module):
    """Hands a network its integer inputs as tensors, as nsprolog does."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, *columns):
        tensors = [
            column if torch.is_tensor(column) else torch.tensor([int(term) for term in column])
            for column in columns
        ]
        return self.network(*tensors)


class Peer:
    """The exact engine with its cache and batching on. `rows` is the tensor source ``x``."""

    def __init__(self, text, networks, rows=None):
        wrapped = [Network(_OnTensors(net), name, batching=True) for name, net in networks.items()]
        with contextlib.redirect_stdout(io.StringIO()):
            self.model = Model(text, wrapped, load=False)
            self.model.set_engine(ExactEngine(self.model), cache=True)
        self.model.add_tensor_source("x", _Rows(rows))

    def query(self, goal, indices=()):
        """A goal with ``{}`` for each row of ``x``. Placeholders let the peer reuse circuits."""
        names = [f"p{place}" for place in range(len(indices))]
        rows = [Term.from_string(f"tensor(x({index}))") for index in indices]
        return Query(Term.from_string(goal.format(*names)), dict(zip(map(Term, names), rows)))

    def probabilities(self, queries):
        """The differentiable probability of each ground query."""
        results = self.model.solve(queries)
        return torch.stack([torch.as_tensor(*result.result.values()) for result in results])
