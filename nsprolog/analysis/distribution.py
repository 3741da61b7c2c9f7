"""The distribution over worlds given the evidence, as the circuit of that evidence.

The circuit is deterministic and decomposable but not smooth: picking one element of each gate
that is met fixes some choices, and leaves the others to their own weights.
"""

import math
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from decimal import Decimal, localcontext
from itertools import repeat
from typing import TypeVar

from nsprolog.analysis.worlds import Legend, World, legend_of, log_of
from nsprolog.circuit import FIRST_LABEL, Circuit
from nsprolog.errors import SemiringError
from nsprolog.evaluate.scalar import backward, fold
from nsprolog.ground.faults import brief
from nsprolog.ground.formula import TRUE, Choice
from nsprolog.ground.grounder import Answer, Grounder
from nsprolog.ground.relevance import reached_choices
from nsprolog.ground.simulation import bits_where, flags, where_true
from nsprolog.inference.answering import Inquiry, answer, compile_question
from nsprolog.inference.labelling import Labelling
from nsprolog.inference.questions import Question
from nsprolog.limits import collection_paused
from nsprolog.semirings.fixed.definitions import PROBABILITY
from nsprolog.semirings.fixed.scalar import DECIMALS, FixedScalar, PNormScalar

_PROBABILITY = FixedScalar(PROBABILITY)
_Part = TypeVar("_Part", bound="Prior")


class Prior:
    """The choices that a question reaches, numbered from 0, before the evidence is heeded.

    numbers: the formula's number of each choice.
    priors: for each outcome of each choice, its share of the sum of their weights to the power `p`.
    log_weights: the logarithms of those; or where `p` is 1, of the weights as they are.
    """

    def __init__(self, inquiry: Inquiry, question: Question, grounder: Grounder, p: float) -> None:
        inquiry.labelling.mode.require_worlds("a best or sampled world")
        self.question, self.budget, self._grounder = question, inquiry.budget, grounder
        self.numbers = reached_choices(question.formula, question.literals)
        self.place = {number: at for at, number in enumerate(self.numbers)}
        choices = [question.formula.choices[number] for number in self.numbers]
        rows = list(map(tuple, _probabilities(inquiry.labelling, choices)))
        known = {row: _shares(row, p) for row in set(rows)}
        self._exact = [known[row][0] for row in rows]
        self.priors = [list(map(float, row)) for row in self._exact]
        self.log_weights = [known[row][1] for row in rows]

    def worlds(
        self, columns: Sequence[Sequence[int]], count: int, legend: Legend
    ) -> Iterator[World]:
        """The `count` worlds in which choice `c` has the outcomes ``columns[c]``."""
        holds = where_true(
            self.question.formula,
            [each.literal for each in self.question.answers],
            count,
            lambda outcome: bits_where(columns[self.place[outcome.choice]], outcome.head),
        )
        outcomes = zip(*columns) if columns else repeat((), count)
        truths = zip(*[flags(bits, count) for bits in holds]) if holds else repeat((), count)
        return map(World, repeat(legend), outcomes, truths)

    def legend(self, parts: "Sequence[tuple[float, Prior]]") -> Legend:
        """What worlds share, in a mixture of distributions like this one with these shares."""
        logs = [(math.log(share), part.log_weights) for share, part in parts]
        return legend_of(self._grounder, self.numbers, logs, self.question.answers)


class Distribution(Prior):
    """The joint distribution of those choices, given the evidence.

    circuit, root: the circuit of the evidence, and its node.
    owners: for each node that is a label, its choice and its outcome.
    """

    def __init__(self, inquiry: Inquiry, question: Question, grounder: Grounder, p: float) -> None:
        super().__init__(inquiry, question, grounder, p)
        self._labelling = inquiry.labelling.in_probability()
        self.circuit, self.owners, self._values = self._solve([TRUE])
        self.root = self.circuit.roots[0]
        if not self._values[self.root]:
            answer(question._replace(answers=[]), self._labelling, self.budget)  # it says why

    @property
    def evidence(self) -> Decimal:
        """The probability of the evidence."""
        return self._values[self.root]

    @property
    def values(self) -> Sequence[Decimal]:
        """The probability of each node of the circuit."""
        return self._values

    def shares(self, gate: int) -> list[float]:
        """The probability of each element of a gate, given that the gate holds."""
        values = self._values
        with localcontext(DECIMALS):
            return [
                float(values[a] * values[b] / values[gate]) for a, b in self.circuit.elements(gate)
            ]

    def marginals(self) -> list[list[float]]:
        """The probability of each outcome of each choice, given the evidence."""
        fixed = [[0.0] * len(row) for row in self.priors]
        values = self._values
        with localcontext(DECIMALS):
            for node, slope in backward(self.circuit, _PROBABILITY, values, self.root).items():
                choice, outcome = self.owners[node]
                fixed[choice][outcome] = float(slope * values[node] / values[self.root])
        free = [max(0.0, 1 - math.fsum(row)) for row in fixed]
        rows = zip(fixed, self.priors, free)
        return [[p + rest * q for p, q in zip(row, prior)] for row, prior, rest in rows]

    def log_marginals(self, literals: Sequence[int]) -> list[float]:
        """The log-probability of each of some literals, given the evidence."""
        circuit, _, values = self._solve(literals)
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
            circuit, owners, values = self._solve([self.question.formula.define([tuple(literals)])])
        with localcontext(DECIMALS):
            probability = 1 / self._values[self.root]
            narrowed = {}  # their labels must still sum to one
            for number, outcomes in allowed.items():
                mass = sum(self._exact[self.place[number]][outcome] for outcome in outcomes)
                narrowed[self.place[number]] = outcomes, mass
                probability *= mass
            if probability and any(choice in narrowed for choice, _ in owners.values()):
                labels = values[FIRST_LABEL : circuit.first_gate]
                for at, (choice, outcome) in enumerate(owners.values()):
                    if choice in narrowed:
                        outcomes, mass = narrowed[choice]
                        labels[at] *= Decimal(outcome in outcomes) / mass
                values = fold(circuit, _PROBABILITY, labels)
            return min(0.0, float((probability * values[circuit.roots[0]]).ln()))

    def _solve(
        self, literals: Sequence[int]
    ) -> tuple[Circuit, dict[int, tuple[int, int]], list[Decimal]]:
        """The circuit of each literal with the evidence, its labels' owners, and its values."""
        priors, place = self._exact, self.place
        question = self.question._replace(answers=[Answer("true", each) for each in literals])
        circuit, _, _, numbers = compile_question(question, self._labelling, self.budget)
        with collection_paused(), localcontext(DECIMALS):
            owners = [(place[n], at) for n in numbers for at in range(len(priors[place[n]]))]
            labels = [priors[choice][outcome] for choice, outcome in owners]
            values = fold(circuit, _PROBABILITY, labels)
        return circuit, dict(enumerate(owners, FIRST_LABEL)), values


def mixture_of(
    inquiry: Inquiry, kind: type[_Part], stand_ins: Container[str] = ()
) -> list[tuple[float, _Part]]:
    """The distribution that `log_prob` gives the worlds of a question, as parts with their shares.

    The semirings in `stand_ins` have none, and go by that of probability.
    """
    labelling, question = inquiry.labelling, inquiry.question.relevant()
    shares: dict[float, float] = defaultdict(float)
    for share, p in [(1, 1)] if labelling.name in stand_ins else labelling.powers():
        shares[p] += share
    if not shares:
        numbers = reached_choices(question.formula, question.literals)
        _probabilities(labelling, [question.formula.choices[n] for n in numbers])  # it says where
        raise SemiringError(
            f"the semiring {labelling.name} has no distribution over worlds, "
            "as probability and pnorm have"
        )
    return [(s, kind(inquiry, question, inquiry.grounder, p)) for p, s in shares.items() if s]


def priors_of(labelling: Labelling, choices: Sequence[Choice], p: float) -> list[list[float]]:
    """The `priors` of a distribution over some choices, with nothing compiled."""
    return [list(map(float, _shares(row, p)[0])) for row in _probabilities(labelling, choices)]


def _shares(weights: Sequence[float], p: float) -> tuple[list[Decimal], list[float]]:
    """The `priors` of one choice, as decimals that cannot underflow, and its `log_weights`."""
    if p == 1:
        total = math.fsum(weights)
        return [Decimal(repr(w / total)) for w in weights], list(map(log_of, weights))
    with localcontext(DECIMALS):
        powers = list(map(PNormScalar(p).encode, weights))
        whole = sum(powers)
        shares = [power / whole for power in powers]
        return shares, [float(share.ln()) for share in shares]


def _probabilities(labelling: Labelling, choices: Sequence[Choice]) -> list[list[float]]:
    rows = labelling.weights(choices)
    for choice, row in zip(choices, rows):
        if not labelling.weighting.complement or min(row) < 0 or not 0 < sum(row) < math.inf:
            cause = f"this needs probabilities, but the weights of {brief(choice.heads[0])}"
            cause += f" are {row[: len(choice.heads)]} in the semiring {labelling.name}"
            raise SemiringError(cause, choice.position)
    return rows
