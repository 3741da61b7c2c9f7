"""The torch form of a labelling, whose weights come from networks or from training."""

import math
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from nsprolog.circuit import Circuit
from nsprolog.errors import SemiringError
from nsprolog.evaluate import dispatch
from nsprolog.ground.faults import brief
from nsprolog.ground.formula import Choice
from nsprolog.ground.values import to_term
from nsprolog.ground.weights import Labels, needs_tensors, term_of
from nsprolog.inference.gradients import at_constant_sum
from nsprolog.inference.labelling import Gradient, Labelling, ScalarLabelling
from nsprolog.inference.modes import Mode
from nsprolog.model.batches import choice_table
from nsprolog.model.execution import Execution, Resources
from nsprolog.model.translation import Translator
from nsprolog.semirings.base import Semiring, name_of, required_dtype
from nsprolog.semirings.fixed.expectation import Entropy, Expectation
from nsprolog.semirings.fixed.scalar import FixedScalar, PNormScalar, ScalarSemiring
from nsprolog.semirings.fixed.tensor import Fixed
from nsprolog.semirings.labels import encodes_alike
from nsprolog.semirings.learnable.pnorm import PNorm
from nsprolog.semirings.numerics import decimals
from nsprolog.syntax.terms import Term, struct


@contextmanager
def evaluation_mode(*modules: nn.Module) -> Iterator[None]:
    """Switch modules to evaluation, and then each of their parts back to the mode that it had."""
    modes = [(part, part.training) for module in modules for part in module.modules()]
    for module in modules:
        module.eval()
    try:
        yield
    finally:
        for part, training in modes:
            part.training = training


def _scalar_form(semiring: Semiring) -> ScalarSemiring | None:
    if type(semiring) is PNorm and semiring.network is None:  # its SPEC has a rounded p
        return PNormScalar(*semiring.powers) if semiring.dim == 1 else None
    is_fixed = semiring.spec and isinstance(semiring, Fixed)
    return FixedScalar(semiring.definition) if is_fixed else None  # type: ignore[arg-type]


class ModelLabelling(Labelling):
    """A model's parts, which run in evaluation mode and are left unchanged.

    Where the semiring has a scalar form, that gives the values, just as for a plain program.
    `stated` is the SPEC that built the semiring, and `reads` counts the uses of what was learned.
    """

    def __init__(self, model: Resources, mode: Mode, stated: str | None = None) -> None:
        self.model, self.mode, self.translator = model, mode, Translator(model, mode.sums_proofs)
        semiring = model.semiring
        self.name, self.spec = name_of(semiring), semiring.spec or stated
        self.weighting, self.has_laws = semiring.weighting, not semiring.soft_laws
        self.commutes = semiring.commutes
        self.current, self.reads = self._current, 0
        scalar = _scalar_form(semiring)
        self._scalar = ScalarLabelling(scalar, mode, self.current) if scalar else None
        self.has_unwritten_parameters = not scalar and bool(list(semiring.parameters()))

    def outcome_count(self, choice: Choice) -> int:
        return self.translator.outcome_count(choice)

    def sums_to_one(self, kinds: Set[type]) -> bool:
        gives_labels = self.translator.may_give_labels(kinds)
        return dispatch.sums_to_one(self.model.semiring) and not gives_labels

    def labels(self, choices: Sequence[Choice]) -> tuple[Any, Sequence[Any]]:
        if scalar := self._scalar_for(choices):
            return scalar.labels(choices)
        semiring, counts = self.model.semiring, list(map(self.outcome_count, choices))
        with self._inspecting():
            table = choice_table(*self._run(choices), counts)[0]
            if table.dim() == 1:
                table = semiring.encode(table.to(required_dtype(semiring) or table.dtype))
        return semiring, table.split(counts)

    def values(self, circuit: Circuit, choices: Sequence[Choice]) -> list[Any]:
        if scalar := self._scalar_for(choices):
            return scalar.values(circuit, choices)
        with self._inspecting():
            execution, nodes = self._run(choices)
            table = choice_table(execution, nodes, circuit.outcome_counts)
            return dispatch.values(circuit, self.model.semiring, table)[0].tolist()

    def gradients(self, circuit: Circuit, choices: Sequence[Choice]) -> Iterator[Gradient]:
        """Where values or weights are vectors, a derivative is the norm of a Jacobian's block."""
        if scalar := self._scalar_for(choices):
            yield from scalar.gradients(circuit, choices)
            return
        with self._inspecting():
            leaves = [row.clone().requires_grad_() for row in self.choice_weights(choices)]
            with torch.enable_grad():
                values = self.circuit_values(circuit, choices, leaves)
                roots = [root.reshape(-1).unbind() for root in values]
        options: dict[str, Any] = {"retain_graph": True, "materialize_grads": True}
        for parts in roots:
            has_slopes = leaves and values.requires_grad
            slopes = [torch.autograd.grad(part, leaves, **options) for part in parts if has_slopes]
            gradient: Gradient = {}
            for number, blocks in enumerate(zip(*slopes)):
                columns = torch.stack(blocks, 1).flatten(1).T.tolist()
                if any(map(any, columns)):
                    gradient[number] = self._by_head(choices[number], leaves[number], columns)
            yield gradient

    def powers(self) -> list[tuple[float, float]]:
        semiring = self.model.semiring
        if not (reduction := semiring.reduction) or not dispatch.is_normalised(semiring):
            return [(1, 1)] if isinstance(semiring, Expectation | Entropy) else []
        with self._inspecting():
            powers = decimals(reduction.power(1).flatten()) if reduction.power else [1]
            shares = reduction.log_mixture().exp().tolist() if reduction.log_mixture else [1]
        return list(zip(shares, powers))

    def terms(self, choices: Sequence[Choice]) -> list[Sequence[Term]]:
        rows: list[Sequence[Term]] = []
        for choice, block in zip(choices, self._unwritten(choices)):
            gives_labels = self.translator.gives_labels(choice)
            if block is None:
                rows.append(list(map(term_of, choice.weights)))
            elif gives_labels and len(choice.heads) == 1 < len(block):
                rows.append([struct("labels", tuple(map(to_term, block.tolist())))])
            elif gives_labels or (choice.exhaustive and not self.weighting.complement):
                cause = f"no weights can stand for the labels of {brief(choice.heads[0])}"
                raise SemiringError(f"{cause} and the other heads", choice.position)
            else:
                if choice.exhaustive:  # rounding must not leave room for "none"
                    block = block / block.sum()
                numbers = block.tolist()
                rows.append(list(map(to_term, numbers[: len(choice.heads)])))
        return rows

    def choice_weights(self, choices: Sequence[Choice]) -> list[Tensor]:
        """As `Model.choice_weights`."""
        pairs = zip(choices, self._blocks(choices))
        return [b if self.translator.gives_labels(c) else b[: len(c.heads)] for c, b in pairs]

    def circuit_values(
        self, circuit: Circuit, choices: Sequence[Choice], weights: Sequence[Tensor]
    ) -> Tensor:
        """As `Model.circuit_values`."""
        semiring, (graph, nodes) = self.model.semiring, self.translator.graph(choices)
        encoded = any(map(self.translator.gives_labels, choices)) or not encodes_alike(semiring)
        parts = [self.model.like.new_zeros(1, 0, *[semiring.dim] * encoded)]
        for operation, row in zip(map(graph.operation, nodes), weights):
            row = operation.completed(semiring, row) if row.dim() == 1 else row
            parts.append(operation.outcomes(semiring, row[None, None], encoded)[0])
        return dispatch.values(circuit, semiring, torch.cat(parts, 1))[0]

    def _scalar_for(self, choices: Sequence[Choice]) -> ScalarLabelling | None:
        labelled = filter(self.translator.gives_labels, choices)
        has_elements = any(needs_tensors(choice.weights[0]) for choice in labelled)
        return None if has_elements else self._scalar

    def _current(self, choices: Sequence[Choice]) -> list[list[float] | None]:
        pairs = zip(choices, self._unwritten(choices))
        return [None if block is None else self._numbers(choice, block) for choice, block in pairs]

    def _unwritten(self, choices: Sequence[Choice]) -> list[Tensor | None]:
        """The value of each choice whose weights are not written as numbers."""
        is_written = [all(isinstance(w, float | Labels) for w in c.weights) for c in choices]
        others = [choice for choice, written in zip(choices, is_written) if not written]
        self.reads += len(others)
        with self._inspecting():
            blocks = iter(self._blocks(others))
        return [None if written else next(blocks) for written in is_written]

    def _numbers(self, choice: Choice, block: Tensor) -> list[float]:
        if self.translator.gives_labels(choice):
            cause = f"{brief(choice.heads[0])} has semiring elements, not numbers, as weights"
            raise SemiringError(cause, choice.position)
        if block.dim() > 1:  # a list's first number is its probability
            return self.weighting.completed(block[:, 0].tolist(), self.weighting.has_none(choice))
        return block.tolist()

    def _by_head(self, choice: Choice, weights: Tensor, columns: list[list[float]]) -> list[float]:
        heads, weighting = len(choice.heads), self.weighting
        # Where there is an outcome "none", autograd has already counted what a head takes from it.
        if weights.dim() == 1 and weighting.complement and not weighting.has_none(choice):
            columns = [at_constant_sum(column, weights.tolist(), heads) for column in columns]
        return [row[0] if len(row) == 1 else math.hypot(*row) for row in zip(*columns)][:heads]

    def _run(self, choices: Sequence[Choice]) -> tuple[Execution, list[int]]:
        graph, nodes = self.translator.graph(choices)
        return Execution(self.model, graph), nodes

    def _blocks(self, choices: Sequence[Choice]) -> list[Tensor]:
        execution, nodes = self._run(choices)
        return [execution.tensor(execution.values.gather((node,)))[0, 0] for node in nodes]

    @contextmanager
    def _inspecting(self) -> Iterator[None]:
        modules = [part for part in self.model if isinstance(part, nn.Module)]
        with torch.no_grad(), evaluation_mode(*modules):
            yield
