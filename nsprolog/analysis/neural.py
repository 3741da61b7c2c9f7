"""Inspecting a `Model`, whose weights come from networks or from training."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from nsprolog.analysis.gradients import at_constant_sum
from nsprolog.analysis.subject import Gradient, Subject
from nsprolog.circuit import Circuit
from nsprolog.errors import SemiringError
from nsprolog.evaluate.dispatch import sums_to_one
from nsprolog.ground.faults import brief
from nsprolog.ground.formula import Choice
from nsprolog.ground.grounder import Grounder
from nsprolog.ground.theory import Theory
from nsprolog.ground.values import to_term
from nsprolog.inference.questions import Question, Results
from nsprolog.limits import Budget
from nsprolog.model.model import Model, evaluation_mode
from nsprolog.semirings.learnable.pnorm import PNorm
from nsprolog.semirings.weighting import Weighting, explicit_labels
from nsprolog.syntax.terms import Real, Term, struct


class ModelSubject(Subject):
    """A question to a model, which runs in evaluation mode and is left unchanged."""

    def __init__(
        self, program: Theory, ask: Callable[[Grounder], Question], model: Model, budget: Budget
    ) -> None:
        if not isinstance(model, Model):
            raise SemiringError(f"model must be an nsprolog.Model, not {type(model).__name__}")
        super().__init__(program, ask, model.semiring, budget)
        self.model = model

    @property
    def weighting(self) -> Weighting:
        return self.model.semiring.weighting

    @property
    def _spec(self) -> str | None:
        return self.model.semiring.spec

    def outcome_count(self, choice: Choice) -> int:
        return self.model.outcome_count(choice)

    def weights(self, choices: Sequence[Choice]) -> list[list[float]]:
        rows = []
        for choice, tensor in zip(choices, self._tensors(choices)):
            if _is_written(choice):
                rows += super().weights([choice])
            elif self.model.is_labelled(choice):
                cause = f"{brief(choice.heads[0])} has semiring elements, not numbers, as weights"
                raise SemiringError(cause, choice.position)
            else:
                rows.append(self._numbers(choice, tensor))
        return rows

    def written(self, choices: Sequence[Choice]) -> list[Sequence[Term]]:
        rows: list[Sequence[Term]] = []
        for choice, tensor in zip(choices, self._tensors(choices)):
            is_labelled = self.model.is_labelled(choice)
            if _is_written(choice):
                rows.append(choice.weights)
            elif is_labelled and len(choice.heads) == 1 < len(tensor):
                rows.append([struct("labels", tuple(map(to_term, tensor.tolist())))])
            elif is_labelled or (choice.exhaustive and not self.weighting.complement):
                cause = f"no weights can stand for the labels of {brief(choice.heads[0])}"
                raise SemiringError(f"{cause} and the other heads", choice.position)
            else:
                numbers = tensor.tolist() if tensor.dim() > 1 else self._numbers(choice, tensor)
                rows.append(list(map(to_term, numbers[: len(choice.heads)])))
        return rows

    def semiring_lines(self) -> list[str]:
        lines = super().semiring_lines()
        is_stated = isinstance(self.semiring, PNorm) and self.semiring.dim == 1
        if not is_stated and any(True for _ in self.semiring.parameters()):
            lines.append("% The semiring's parameters are not in this text, and start afresh.")
        return lines

    def results(self) -> Results:
        return self.model.answer(self.question, self.budget)

    def sums_to_one(self, choices: Sequence[Choice]) -> bool:
        return not (not sums_to_one(self.semiring) or any(map(self.model.is_labelled, choices)))

    def values(self, circuit: Circuit, choices: Sequence[Choice]) -> list[Any]:
        with torch.no_grad(), evaluation_mode(self.model):
            return self.model.circuit_values(circuit, choices, self._tensors(choices)).tolist()

    def gradients(self, circuit: Circuit, choices: Sequence[Choice]) -> Iterator[Gradient]:
        """Where values or weights are vectors, a derivative is the norm of a Jacobian's block."""
        leaves = [row.clone().requires_grad_() for row in self._tensors(choices)]
        with torch.enable_grad(), evaluation_mode(self.model):
            values = self.model.circuit_values(circuit, choices, leaves)
            roots = [root.reshape(-1).unbind() for root in values]
        for parts in roots:
            if not (leaves and values.requires_grad):
                yield {}
                continue
            options: dict[str, Any] = {"retain_graph": True, "materialize_grads": True}
            slopes = [torch.autograd.grad(part, leaves, **options) for part in parts]
            gradient: Gradient = {}
            for number, blocks in enumerate(zip(*slopes)):
                columns = torch.stack(blocks, 1).flatten(1).T.tolist()
                if any(map(any, columns)):
                    gradient[number] = self._by_head(choices[number], leaves[number], columns)
            yield gradient

    def _by_head(self, choice: Choice, weights: Tensor, columns: list[list[float]]) -> list[float]:
        heads = len(choice.heads)
        # Where there is an outcome "none", autograd has already counted what a head takes from it.
        if weights.dim() == 1 and self.outcome_count(choice) == heads and self.weighting.complement:
            columns = [at_constant_sum(column, weights.tolist(), heads) for column in columns]
        return [row[0] if len(row) == 1 else math.hypot(*row) for row in zip(*columns)][:heads]

    def _numbers(self, choice: Choice, weights: Tensor) -> list[float]:
        row = weights.reshape(len(choice.heads), -1)[:, 0].tolist()  # a list's first number
        total = math.fsum(row)
        if self.outcome_count(choice) > len(row):
            return [*row, max(1 - total, 0.0) if self.weighting.complement else 0.0]
        is_rounded = self.weighting.complement and math.isclose(total, 1, abs_tol=1e-3)
        return [weight / total for weight in row] if is_rounded else row

    def _tensors(self, choices: Sequence[Choice]) -> list[Tensor]:
        with torch.no_grad(), evaluation_mode(self.model):
            return self.model.choice_weights(choices)


def _is_written(choice: Choice) -> bool:
    return bool(explicit_labels(choice.weights)) or all(type(w) is Real for w in choice.weights)
