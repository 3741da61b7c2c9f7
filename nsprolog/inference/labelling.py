"""What gives a question's choices their outcomes, weights and values.

`ScalarLabelling` is the form on plain Python values. `nsprolog.model` has the torch form.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

from nsprolog.circuit import Circuit
from nsprolog.errors import SemiringError
from nsprolog.evaluate import scalar
from nsprolog.ground.formula import Choice
from nsprolog.ground.weights import Labels, Learnable, term_of
from nsprolog.inference.modes import Mode
from nsprolog.semirings.fixed.definitions import PROBABILITY
from nsprolog.semirings.fixed.scalar import FixedScalar, PNormScalar, ScalarSemiring
from nsprolog.semirings.weighting import Weighting
from nsprolog.syntax.terms import Term

# For some of a circuit's choices, the derivative of a value by the weight of each head.
Gradient: TypeAlias = dict[int, list[float]]
# For each choice, the weights that its outcomes have now, or `None` if they are as written.
Current: TypeAlias = Callable[[Sequence[Choice]], Sequence[list[float] | None]]


def as_written(choices: Sequence[Choice]) -> list[None]:
    """The `Current` of a program that has learned nothing."""
    return [None] * len(choices)


class Labelling(ABC):
    """A semiring and a mode, with the weights that choices have now.

    name: the semiring's SPEC, or else its class's name.
    spec: the SPEC with which a program can state it, if there is one.
    has_laws: whether a value is the same for every circuit of a formula.
    commutes: whether ⊗ does, as worlds need it to.
    has_unwritten_parameters: whether the semiring has learned what its SPEC does not say.
    inputs: the files that it was made from.
    """

    name: str
    spec: str | None
    mode: Mode
    weighting: Weighting
    current: Current
    has_laws = commutes = True
    has_unwritten_parameters = False
    inputs: Iterable[Path] = ()

    @property
    def has_complement(self) -> bool:
        """Whether, under proofs, the negation of a goal is one minus its value."""
        return self.spec in ("probability", "log", "godel")

    @abstractmethod
    def outcome_count(self, choice: Choice) -> int:
        """The number of labels of a choice. It raises an error for weights that have none."""

    @abstractmethod
    def sums_to_one(self, kinds: Set[type]) -> bool:
        """Whether ⊕ and ⊗ are + and ×, and weights of these kinds give labels that total one."""

    @abstractmethod
    def labels(self, choices: Sequence[Choice]) -> tuple[Any, Sequence[Any]]:
        """The scalar or tensor semiring that gives values, and each choice's labels in it."""

    @abstractmethod
    def values(self, circuit: Circuit, choices: Sequence[Choice]) -> list[Any]:
        """The value of each root of a circuit over `choices`, as plain numbers or lists."""

    @abstractmethod
    def gradients(self, circuit: Circuit, choices: Sequence[Choice]) -> Iterator[Gradient]:
        """The gradient of each root's value. It is empty where the semiring has none."""

    @abstractmethod
    def powers(self) -> list[tuple[float, float]]:
        """The distribution over worlds, if there is one, as a mixture: each part's share and p.

        In a part, choices are independent, and an outcome's chance goes by its weight to the p.
        """

    def weights(self, choices: Sequence[Choice]) -> list[list[float]]:
        """The current weight of each outcome of each choice. `SemiringError` if one has none."""
        written: dict[object, list[float]] = {}
        rows = []
        for choice, row in zip(choices, self.current(choices)):
            if row is None and (row := written.get(choice.weights)) is None:
                try:
                    row = written[choice.weights] = self.weighting.outcome_weights(choice)
                except SemiringError as error:
                    raise error.at(choice.position) from None
            rows.append(row)
        return rows

    def terms(self, choices: Sequence[Choice]) -> list[Sequence[Term]]:
        """The current weights of each choice's heads, as a program would state them."""
        rows: list[Sequence[Term]] = []
        for choice in choices:
            is_learnable = Learnable in map(type, choice.weights)
            weights = self.weights([choice])[0] if is_learnable else choice.weights
            rows.append(list(map(term_of, weights[: len(choice.heads)])))
        return rows

    def in_probability(self) -> "ScalarLabelling":
        """The same weights in the probability semiring."""

        def current(choices: Sequence[Choice]) -> Sequence[list[float] | None]:
            rows = self.current(choices)
            if not self.weighting.complement and any(rows):
                raise SemiringError(f"under {self.name} what was learned is not probabilities")
            return rows

        return ScalarLabelling(FixedScalar(PROBABILITY), self.mode, current)


class ScalarLabelling(Labelling):
    """The labelling in a semiring on plain values. It imports neither torch nor numpy."""

    def __init__(self, semiring: ScalarSemiring, mode: Mode, current: Current = as_written) -> None:
        self.semiring, self.mode, self.current = semiring, mode, current
        self.name, self.weighting = semiring.spec, semiring.weighting
        self.spec = semiring.spec if isinstance(semiring, FixedScalar) else None

    def outcome_count(self, choice: Choice) -> int:
        if self.current is as_written:
            return len(self.semiring.labels(choice))
        return self.weighting.outcome_count(choice)

    def sums_to_one(self, kinds: Set[type]) -> bool:
        return self.semiring.sums_to_one and Labels not in kinds

    def labels(self, choices: Sequence[Choice]) -> tuple[Any, Sequence[Any]]:
        return self.semiring, self._labels(choices)[0]

    def values(self, circuit: Circuit, choices: Sequence[Choice]) -> list[Any]:
        rows, total_one = self._labels(choices)
        if not isinstance(circuit, Circuit):
            from nsprolog.evaluate.proofs import scalar as over_proofs

            return over_proofs.solve(circuit, self.semiring, chain.from_iterable(rows))
        return scalar.solve(circuit, self.semiring, rows, total_one)

    def gradients(self, circuit: Circuit, choices: Sequence[Choice]) -> Iterator[Gradient]:
        from nsprolog.inference.gradients import scalar_gradients

        semiring = self.semiring
        if not (isinstance(semiring, FixedScalar) and semiring.has_gradients):
            return ({} for _ in circuit.roots)
        weights = self.weights(choices)
        return scalar_gradients(circuit, semiring, choices, weights, *self._labels(choices))

    def powers(self) -> list[tuple[float, float]]:
        if isinstance(self.semiring, PNormScalar):
            return [(1, self.semiring.p)]
        return [(1, 1)] if self.semiring.sums_to_one else []

    def _labels(self, choices: Sequence[Choice]) -> tuple[list[list[Any]], bool]:
        """Each choice's labels, and whether they all total one."""
        rows = list(map(self.semiring.labels, choices, self.current(choices)))
        return rows, self.sums_to_one({type(choice.weights[0]) for choice in choices})
