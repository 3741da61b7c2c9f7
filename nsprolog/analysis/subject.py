"""What is inspected: a grounded question, and the semiring that gives its choices their weights."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeAlias

from nsprolog.analysis.gradients import scalar_gradients
from nsprolog.circuit import Circuit
from nsprolog.compile import Compiled, compile_formula
from nsprolog.errors import Error, SemiringError
from nsprolog.evaluate import scalar
from nsprolog.ground.faults import brief
from nsprolog.ground.formula import TRUE, Choice
from nsprolog.ground.grounder import Grounder
from nsprolog.ground.theory import Theory
from nsprolog.inference.answering import infer
from nsprolog.inference.questions import Question, Results
from nsprolog.limits import Budget, collection_paused
from nsprolog.semirings.fixed.scalar import FixedScalar
from nsprolog.semirings.weighting import (
    PROBABILITIES,
    Weighting,
    explicit_labels,
    written_number,
)
from nsprolog.syntax.terms import Term

# For some of a circuit's choices, the derivative of a value by the weight of each head.
Gradient: TypeAlias = dict[int, list[float]]


def check_count(name: str, count: object, least: int = 1) -> None:
    """Raise `Error` unless an argument is a whole number of at least `least`."""
    if not isinstance(count, int) or count < least:
        raise Error(f"{name} must be a whole number of at least {least}, not {count!r}")


class Subject:
    """A question to a program in a scalar semiring. `ask` grounds it with a given grounder.

    `stated` is the text that asked for the semiring, if there was any.
    """

    stated: str | None = None

    def __init__(
        self, program: Theory, ask: Callable[[Grounder], Question], semiring: Any, budget: Budget
    ) -> None:
        self.program = program
        self.semiring = semiring
        self.budget = budget
        self._ask = ask

    @cached_property
    def grounder(self) -> Grounder:
        """A grounder of its own, so that no result depends on what was asked before."""
        return Grounder(self.program, self.budget)

    @cached_property
    def question(self) -> Question:
        """The question, grounded as for `Program.solve`."""
        return self._ask(self.grounder).relevant()

    def traced(self) -> tuple[Question, Grounder]:
        """The same question in a formula that keeps its atoms and clauses."""
        grounder = Grounder(self.program, self.budget, trace=True)
        return self._ask(grounder), grounder

    @property
    def weighting(self) -> Weighting:
        """Which weights the semiring allows."""
        is_fixed = isinstance(self.semiring, FixedScalar)
        return self.semiring.definition.weighting if is_fixed else PROBABILITIES

    @property
    def _spec(self) -> str | None:
        return self.semiring.spec if isinstance(self.semiring, FixedScalar) else None

    def outcome_count(self, choice: Choice) -> int:
        """The number of heads of a choice, and one more if it may pick none of them."""
        return int(self.semiring.outcome_count(choice))

    def weights(self, choices: Sequence[Choice]) -> list[list[float]]:
        """The current weight of each outcome of each choice. `SemiringError` if one has none."""
        known: dict[tuple[Term, ...], list[float]] = {}
        for choice in choices:
            if choice.weights not in known:
                labels = explicit_labels(choice.weights)
                try:
                    numbers = [written_number(weight) for weight in labels or choice.weights]
                    for label in numbers if labels else ():
                        self.weighting.check_label(label)
                    numbers = numbers if labels else self.weighting.outcome_weights(numbers)
                except SemiringError as error:
                    raise error.at(choice.position) from None
                known[choice.weights] = numbers
        return [known[choice.weights] for choice in choices]

    def probabilities(self, choices: Sequence[Choice]) -> list[list[float]]:
        """`weights`, for uses that need them to be probabilities."""
        rows = self.weights(choices)
        for choice, row in zip(choices, rows):
            if not self.weighting.complement or min(row) < 0 or not 0 < sum(row) < float("inf"):
                cause = f"this needs probabilities, but the weights of {brief(choice.heads[0])}"
                raise SemiringError(
                    f"{cause} are {row[: len(choice.heads)]} in the semiring {self.semiring.spec}",
                    choice.position,
                )
        return rows

    def written(self, choices: Sequence[Choice]) -> list[Sequence[Term]]:
        """The current weights of each choice's heads, as a program would state them."""
        return [choice.weights for choice in choices]

    def semiring_lines(self) -> list[str]:
        """The lines with which a program states this semiring."""
        spec = self.stated if self._spec is None else self._spec
        if spec is None:
            raise SemiringError("this semiring is a Python object, which a program cannot state")
        return [] if spec == "probability" else [f":- semiring({spec})."]

    def results(self) -> Results:
        """The value of each answer."""
        return infer(self.question, self.semiring, self.budget)

    def compile(self, question: Question | None = None) -> Compiled:
        """The circuit that gives the answers their values. With no answer, it has one for true."""
        formula, answers, observations, _ = question or self.question
        with collection_paused():
            return compile_formula(
                formula,
                [answer.literal for answer in answers] or [TRUE],
                [observation.literal for observation in observations],
                lambda number: self.outcome_count(formula.choices[number]),
                only_sdds=bool(getattr(self.semiring, "soft_laws", ())),
                scoped=not self.sums_to_one(formula.choices),
                budget=self.budget,
            )

    def sums_to_one(self, choices: Sequence[Choice]) -> bool:
        """Whether a circuit over these choices needs neither an exact scope nor smoothing."""
        return all(map(self.semiring.sums_to_one, choices))

    def values(self, circuit: Circuit, choices: Sequence[Choice]) -> list[Any]:
        """The value of each root of a circuit over `choices`."""
        return scalar.solve(circuit, self.semiring, choices)

    def gradients(self, circuit: Circuit, choices: Sequence[Choice]) -> Iterator[Gradient]:
        """The gradient of each root's value. It is empty where the semiring has none."""
        semiring = self.semiring
        if isinstance(semiring, FixedScalar) and semiring.definition.label == "weight":
            return scalar_gradients(circuit, semiring, choices, self.weights(choices))
        return ({} for _ in circuit.roots)
