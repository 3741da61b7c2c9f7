"""The distribution over worlds given the evidence, as the circuit of that evidence.

The circuit is deterministic and decomposable but not smooth: picking one element of each gate
that is met fixes some choices, and leaves the others to their own weights.
"""

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal, localcontext
from functools import cached_property, partial
from itertools import repeat

from nsprolog.analysis.names import head_names, show_operand
from nsprolog.analysis.subject import Subject
from nsprolog.analysis.worlds import (
    Legend,
    World,
    bits_where,
    flags,
    log_of,
    where_true,
)
from nsprolog.circuit import FIRST_LABEL, Circuit
from nsprolog.compile import compile_formula
from nsprolog.evaluate.scalar import fold
from nsprolog.ground.formula import TRUE
from nsprolog.ground.grounder import Grounder
from nsprolog.ground.relevance import reached_choices
from nsprolog.inference.questions import Question, evidence_error
from nsprolog.limits import collection_paused
from nsprolog.semirings.fixed.definitions import PROBABILITY
from nsprolog.semirings.fixed.scalar import DECIMALS, FixedScalar
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import struct


class Distribution:
    """The choices that a question reaches, numbered from 0, and their joint distribution.

    numbers: the formula's number of each choice.
    weights, priors: the weight of each outcome of each choice, and its share of their sum.
    circuit, root: the circuit of the evidence, and its node.
    owners: for each node that is a label, its choice and its outcome.
    """

    def __init__(self, subject: Subject, question: Question, grounder: Grounder) -> None:
        self.question, self.budget, self._grounder = question, subject.budget, grounder
        self._evidence = [observation.literal for observation in question.observations]
        answers = [answer.literal for answer in question.answers]
        self.numbers = reached_choices(question.formula, answers + self._evidence)
        self.place = {number: at for at, number in enumerate(self.numbers)}
        self.weights = subject.probabilities([question.formula.choices[n] for n in self.numbers])
        totals = map(math.fsum, self.weights)
        self.priors = [[w / total for w in row] for row, total in zip(self.weights, totals)]
        self.circuit, self.owners, self._values = self._solve([TRUE], self._evidence)
        self.root = self.circuit.roots[0]
        if not self._values[self.root]:
            raise evidence_error(question.observations, self._is_impossible)

    def shares(self, gate: int) -> list[float]:
        """The probability of each element of a gate, given that the gate holds."""
        values = self._values
        with localcontext(DECIMALS):
            return [
                float(values[a] * values[b] / values[gate]) for a, b in self.circuit.elements(gate)
            ]

    def marginals(self) -> list[list[float]]:
        """The probability of each outcome of each choice, given the evidence."""
        met = [0.0] * self.circuit.node_count
        met[self.root] = 1.0
        for gate in range(self.root, self.circuit.first_gate - 1, -1):
            if met[gate]:
                for (left, right), share in zip(self.circuit.elements(gate), self.shares(gate)):
                    met[left] += met[gate] * share
                    met[right] += met[gate] * share
        fixed = [[0.0] * len(row) for row in self.priors]
        for node, (choice, outcome) in self.owners.items():
            fixed[choice][outcome] = met[node]
        free = [max(0.0, 1 - math.fsum(row)) for row in fixed]
        rows = zip(fixed, self.priors, free)
        return [[p + rest * q for p, q in zip(row, prior)] for row, prior, rest in rows]

    def log_marginals(self, literals: Sequence[int]) -> list[float]:
        """The log-probability of each of some literals, given the evidence."""
        circuit, _, values = self._solve(literals, self._evidence)
        with localcontext(DECIMALS):
            return [
                float((values[a] / values[b]).ln()) for a, b in zip(circuit.roots, circuit.given)
            ]

    def log_probability(self, allowed: dict[int, frozenset[int]], literals: Sequence[int]) -> float:
        """The log-probability, given the evidence, of some literals and some outcomes together.

        `allowed` has a set of outcomes for some of the formula's choices.
        """
        self.budget.check("weighing proofs")
        circuit, owners, values = self.circuit, self.owners, self._values
        if literals:
            circuit, owners, values = self._solve([TRUE], [*self._evidence, *literals])
        with localcontext(DECIMALS):
            probability = 1 / self._values[self.root]
            narrowed = {}  # their labels must still sum to one
            for number, outcomes in allowed.items():
                row = self.priors[self.place[number]]
                mass = sum(Decimal(repr(row[outcome])) for outcome in outcomes)
                narrowed[self.place[number]] = outcomes, mass
                probability *= mass
            if probability and any(choice in narrowed for choice, _ in owners.values()):
                labels = values[FIRST_LABEL : circuit.first_gate]
                for at, (choice, outcome) in enumerate(owners.values()):
                    if choice in narrowed:
                        outcomes, mass = narrowed[choice]
                        labels[at] *= Decimal(outcome in outcomes) / mass
                values = fold(circuit, FixedScalar(PROBABILITY), labels)
            return min(0.0, float((probability * values[circuit.roots[0]]).ln()))

    def worlds(self, columns: Sequence[Sequence[int]], count: int) -> Iterator[World]:
        """The `count` worlds in which choice `c` has the outcomes ``columns[c]``."""
        holds = where_true(
            self.question.formula,
            [answer.literal for answer in self.question.answers],
            count,
            lambda outcome: bits_where(columns[self.place[outcome.choice]], outcome.head),
        )
        outcomes = zip(*columns) if columns else repeat((), count)
        truths = zip(*[flags(bits, count) for bits in holds]) if holds else repeat((), count)
        return map(World, repeat(self._legend), outcomes, truths)

    @cached_property
    def _legend(self) -> Legend:
        answers, operators = self.question.answers, self.question.operators
        listed = partial(show_operand, operators=operators)
        return Legend(
            head_names(self._grounder, self.numbers),
            [list(map(log_of, row)) for row in self.weights],
            [show(answer.term, operators) for answer in answers],
            [
                (listed(struct("\\+", (a.term,))) if a.asked else None, listed(a.term))
                for a in answers
            ],
        )

    def _is_impossible(self, evidence: list[int]) -> bool:
        circuit, _, values = self._solve([TRUE], evidence)
        return not values[circuit.roots[0]]

    def _solve(
        self, answers: Sequence[int], evidence: Sequence[int]
    ) -> tuple[Circuit, dict[int, tuple[int, int]], list[Decimal]]:
        priors, place = self.priors, self.place
        with collection_paused(), localcontext(DECIMALS):
            circuit, numbers = compile_formula(
                self.question.formula,
                answers,
                evidence,
                lambda number: len(priors[place[number]]),
                scoped=False,
                budget=self.budget,
            )
            owners = [(place[n], at) for n in numbers for at in range(len(priors[place[n]]))]
            labels = [Decimal(repr(priors[choice][outcome])) for choice, outcome in owners]
            values = fold(circuit, FixedScalar(PROBABILITY), labels)
        return circuit, dict(enumerate(owners, FIRST_LABEL)), values
