"""One goal shape as a torch module."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from nsprolog.errors import NetworkError, suggestion
from nsprolog.evaluate.eager import uncompiled
from nsprolog.model.batches import evaluate_template
from nsprolog.model.likelihood import Normaliser
from nsprolog.model.lookups import as_tensor
from nsprolog.model.sharing.slots import fill_each
from nsprolog.model.templates import Prepared
from nsprolog.model.values import select
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Term, Var


class Layer(nn.Module):
    """Maps a batch of tensors to the values of a goal's answers. `Model.layer` makes it.

    It holds the model, so its parameters are the model's.

    inputs: the names of the goal's variables that stand for tensors.
    terms: the answer of each column.
    """

    def __init__(self, model: Any, goal: Prepared, inputs: Sequence[str]) -> None:
        super().__init__()
        self.model, self.inputs, self._goal = model, list(inputs), goal
        self._answers = goal.template.answers
        self._normaliser: Normaliser | None = None
        variables = [Var(name) for name in inputs]
        self.terms: list[Term] = fill_each(self._answers, variables.__getitem__)

    @cached_property
    def answers(self) -> list[str]:
        """The text of each column's answer."""
        return [show(term) for term in self.terms]

    @uncompiled
    def forward(self, *tensors: Any, log: bool = False, **named: Any) -> Tensor:
        """The values ``[batch, answers]`` (and dim, for vector semirings), or `log_prob` if `log`.

        Each input is ``[batch, ...]``, given by name or in the order of `inputs`.
        """
        columns = self._columns(tensors, named)
        batch = len(columns[0]) if columns else 1
        if not batch:
            raise NetworkError("the batch is empty")
        model = self.model
        (goal,) = model.compiled([self._goal])
        if goal is not self._goal:
            if goal.template.answers != self._answers:
                raise NetworkError("the layer's goal has other answers than it had; make it anew")
            self._goal, self._normaliser = goal, None
        resources = model.resources()

        def columns_of(goal: Prepared) -> Tensor:
            results = evaluate_template(resources, goal.template, columns, batch, log)
            return select([results], goal.roots, 1)

        with model.observed():
            if not (log and model.has_contests):
                return columns_of(goal)
            if self._normaliser is None:
                self._normaliser = Normaliser([goal], model.contests([goal]))
            scores = torch.cat(list(map(columns_of, self._normaliser.entries)), 1)
        return self._normaliser(scores.transpose(0, 1)).transpose(0, 1)

    def log_prob(self, *tensors: Any, **named: Any) -> Tensor:
        """The log-probabilities ``[batch, answers]``, ready for ``nll_loss``."""
        return self(*tensors, log=True, **named)

    def extra_repr(self) -> str:
        return f"inputs={self.inputs}, answers={len(self.terms)}"

    def _columns(self, tensors: Sequence[Any], named: dict[str, Any]) -> list[Tensor]:
        given = dict(zip(self.inputs, tensors), **named)
        if given.keys() != set(self.inputs) or len(tensors) + len(named) != len(given):
            unknown = [name for name in named if name not in self.inputs]
            found = f"{len(tensors)} by position and {list(named)}" if tensors else list(named)
            hint = suggestion(unknown[0], self.inputs) if unknown else ""
            raise NetworkError(f"this layer takes the inputs {self.inputs}, not {found}{hint}")
        columns = [as_tensor(given[name], f"the input {name}") for name in self.inputs]
        sizes = {column.shape[:1] for column in columns}
        if len(sizes) > 1 or () in sizes:
            shapes = ", ".join(f"{n} {list(c.shape)}" for n, c in zip(self.inputs, columns))
            raise NetworkError(f"the inputs must all start with the same batch size: {shapes}")
        return columns
