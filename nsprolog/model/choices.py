"""The operation that gives a choice its weights or labels, for each kind of weight."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor

from nsprolog.errors import NetworkError
from nsprolog.model import outputs
from nsprolog.model.execution import Execution, Operation, Resources
from nsprolog.model.networks import IDENTITY, Logits
from nsprolog.model.parameters import Layout, learned_weights
from nsprolog.model.values import Block
from nsprolog.semirings.base import Semiring
from nsprolog.semirings.labels import explicit_label, outcome_labels, project, weight_size, widen
from nsprolog.semirings.numerics import with_remainder
from nsprolog.semirings.weighting import Probabilities


@dataclass(frozen=True)
class ChoiceOperation(Operation):
    """Its value is [nodes, batch, ...], in one of three forms.

    Single numbers are [..., outcomes], lists are [..., heads, weight_size], and if it
    `gives_labels` those are [..., outcomes, dim].
    """

    gives_labels: ClassVar[bool] = False
    heads: int
    none: bool

    def outcomes(self, semiring: Semiring, block: Tensor, encoded: bool) -> Tensor:
        """From its value, each outcome's weight, or its label if `encoded`."""
        if self.gives_labels or not encoded:
            return block
        if block.dim() == 4:
            return semiring.labels(block, self.none)
        return outcome_labels(semiring, block, self.heads)

    def completed(self, semiring: Semiring, weights: Tensor) -> Tensor:
        """Single numbers [..., heads], with that of "none" if there is one."""
        return with_remainder(weights, semiring.weighting) if self.none else weights


@dataclass(frozen=True)
class WrittenWeights(ChoiceOperation):
    """The numbers in the detail."""

    width: int

    def run(self, execution: Execution, details: Sequence[Any], operands: list[Block]) -> Tensor:
        return execution.repeated(execution.label_like.new_tensor(details))


@dataclass(frozen=True)
class LearnedShares(ChoiceOperation):
    """``t(...)`` weights, for the heads that are `learned`. The detail is a key and its layout."""

    learned: tuple[bool, ...]

    def run(self, execution: Execution, details: Sequence[Any], operands: list[Block]) -> Tensor:
        table = execution.model.weights
        rows = [table.existing(key, partial(table.start, key, layout)) for key, layout in details]
        layouts, weighting = [layout for _, layout in details], execution.model.semiring.weighting
        weights = learned_weights(torch.stack(rows), layouts, weighting)
        return execution.repeated(weights.to(execution.label_like.dtype))

    def make_parameters(self, model: Resources, details: Sequence[tuple[str, Layout]]) -> None:
        """Make the parameters that some nodes name."""
        for key, layout in details:
            model.weights.add_layout(key, layout)


@dataclass(frozen=True)
class NeuralWeights(ChoiceOperation):
    """The output of the network `name`, for a disjunction or else for a fact."""

    name: str
    is_fact: bool

    def run(self, execution: Execution, details: Sequence[None], operands: list[Block]) -> Tensor:
        output, model = execution.tensor(operands[0]), execution.model
        is_index = output.dim() == 2 and not (self.is_fact or output.is_floating_point())
        if self.name == IDENTITY and is_index:
            output = outputs.one_hot(output, self.heads)
        output = outputs.shaped(output, self.name, self.heads, self.is_fact)
        weighting, dtype = model.semiring.weighting, execution.label_like.dtype
        if model.networks.returns.get(self.name) is Logits:
            weights = outputs.from_logits(output.to(dtype), self.name, self.is_fact, weighting)
            return weights if self.none or not self.is_fact else weights[..., :1]
        weights = outputs.as_weights(output, self.name, self.is_fact, weighting, dtype)
        return self.completed(model.semiring, weights)


@dataclass(frozen=True)
class JoinedWeight(Operation):
    """The numbers of one head's weight, from the tensors and numbers that it is written as."""

    arity: int

    def run(self, execution: Execution, details: Sequence[None], operands: list[Block]) -> Tensor:
        parts = list(map(execution.tensor, operands))
        weight = torch.cat([part.reshape(*part.shape[:2], -1) for part in parts], -1)
        if weight.shape[2] not in (1, weight_size(execution.model.semiring)):
            shapes = ", ".join(str(list(part.shape[2:])) for part in parts)
            raise NetworkError(f"a tensor of the shape {shapes} cannot be a weight")
        return weight


@dataclass(frozen=True)
class ComputedWeights(ChoiceOperation):
    """The `JoinedWeight` of each head, checked."""

    def run(self, execution: Execution, details: Sequence[None], operands: list[Block]) -> Tensor:
        semiring, given = execution.model.semiring, list(map(execution.tensor, operands))
        heads = [head.to(execution.label_like.dtype) for head in given]
        weights = torch.cat([head[..., :1] for head in heads], -1)
        rows = weights.detach().flatten(0, 1)
        if isinstance(semiring.weighting, Probabilities):
            total, slack = rows.sum(-1, keepdim=True), max(map(outputs.tolerance, given))
            rows = torch.where((total > 1) & (total <= 1 + slack), rows / total, rows)
            weights = outputs.at_most_one(weights)
        # The semiring has the words for a fault, so it is shown the worst rows.
        for row in (rows.amin(-1).argmin(), rows.sum(-1).argmax()):
            semiring.weighting.check(rows[row].tolist())
        if weight_size(semiring) == 1:
            return self.completed(semiring, weights)
        return torch.stack([h if h.shape[2] > 1 else widen(semiring, h)[:, :, 0] for h in heads], 2)


@dataclass(frozen=True)
class WrittenLabels(ChoiceOperation):
    """The two arguments of ``labels(Pos,Neg)``, which are the detail."""

    gives_labels = True

    def run(self, execution: Execution, details: Sequence[Any], operands: list[Block]) -> Tensor:
        semiring, like = execution.model.semiring, execution.label_like
        rows = [explicit_label(semiring, label, like) for pair in details for label in pair]
        return execution.repeated(torch.stack(rows).unflatten(0, (-1, 2)))


@dataclass(frozen=True)
class NeuralLabels(ChoiceOperation):
    """The elements that the network `name` returns. Under proofs, those of the heads will do."""

    gives_labels = True
    name: str
    heads_suffice: bool = False

    def run(self, execution: Execution, details: Sequence[None], operands: list[Block]) -> Tensor:
        output = execution.tensor(operands[0])
        shape = self.heads + self.none, execution.model.semiring.dim
        if self.heads_suffice and self.heads == 1 and output.shape[2:] == shape[1:]:
            output = output.unsqueeze(2)
        if self.heads_suffice and output.shape[2:] == (self.heads, shape[1]):
            output = torch.nn.functional.pad(output, (0, 0, 0, self.none))
        if output.shape[2:] != shape:
            count, part = (self.heads, "head") if self.heads_suffice else (shape[0], "outcome")
            wanted = f"[batch, {count}, {shape[1]}], an element for each {part}"
            raise outputs.shape_error(output, self.name, wanted)
        outputs.refuse_nan(output, self.name)
        return output.to(execution.label_like.dtype)


@dataclass(frozen=True)
class LearnedLabels(ChoiceOperation):
    """``embed(Key)``. The detail has each head's `ElementKey`."""

    gives_labels = True

    def run(self, execution: Execution, details: Sequence[Any], operands: list[Block]) -> Tensor:
        model = execution.model
        raw = model.elements.rows(model.semiring, [key for row in details for key in row])
        raw = raw if self.heads == 1 else raw[:, 0].unflatten(0, (len(details), -1))
        return execution.repeated(project(model.semiring, raw.to(execution.label_like.dtype)))

    def make_parameters(self, model: Resources, details: Sequence[Any]) -> None:
        """Make the parameters that some nodes name."""
        model.elements.make(model.semiring, [key for row in details for key in row])
