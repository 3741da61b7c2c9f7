"""Why each answer has its value: its best proofs, and the choices that influence it most."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from heapq import nlargest
from typing import Any, NamedTuple

from nsprolog.analysis.distribution import Distribution
from nsprolog.analysis.names import head_names
from nsprolog.analysis.proofs import Assumption, Derivation, Prover
from nsprolog.analysis.subject import Subject, check_count
from nsprolog.analysis.trees import Narrator, Step, place_of, tree_lines
from nsprolog.analysis.worlds import probability_of, reached_choices, show_probability
from nsprolog.display import show_value
from nsprolog.errors import SemiringError
from nsprolog.ground.formula import Choice
from nsprolog.syntax.printer import show

_STEPS_IN_ALL = 300_000
_STEPS_PER_ANSWER = 2_000
_STEPS_PER_NODE = 30
# Proofs whose probability is worked out exactly, where the search's cost is only a guide to it.
_CANDIDATES_IN_ALL = 300
_COST_UNIT = 2.0**-40
_ROUNDING = 1e-13


class Proof(NamedTuple):
    """A tree of clauses in preorder, and the probability that all of it holds, given the evidence.

    The probabilities are `None` where the weights are not probabilities.
    """

    probability: float | None
    log_probability: float | None
    steps: list[Step]


class Influence(NamedTuple):
    """The derivative of an answer's value by the weight of one head of a choice."""

    choice: str
    gradient: float
    weight: float | None
    file: str | None
    line: int | None


class Explanation(NamedTuple):
    """An answer with its proofs and influences, best first. Print it to see the trees.

    `is_exact` is false if the search was cut short, so that there may be better proofs.
    """

    query: str
    value: Any
    proofs: list[Proof]
    is_exact: bool
    influences: list[Influence]

    def to_dict(self) -> dict[str, Any]:
        """The explanation as plain data."""
        proofs = [p._asdict() | {"steps": [s._asdict() for s in p.steps]} for p in self.proofs]
        influences = [influence._asdict() for influence in self.influences]
        return self._asdict() | {"proofs": proofs, "influences": influences}

    def __str__(self) -> str:
        lines = [f"{self.query}:\t{show_value(self.value)}"]
        for number, (_, log, steps) in enumerate(self.proofs, 1):
            probability = "" if log is None else f", probability {show_probability(log)}"
            lines += [f"  proof {number}{probability}", *(f"    {x}" for x in tree_lines(steps))]
        if not self.is_exact:
            lines.append("  the search for proofs was cut short, so there may be better ones")
        elif not self.proofs:
            lines.append("  no proof holds in any possible world")
        if self.influences:
            lines.append("  influence (d value / d weight)")
        for name, gradient, weight, file, line in self.influences:
            weighs = "" if weight is None else f" [{show_value(weight)}]"
            lines.append(
                f"    {gradient:<+12.5g}{name}{weighs}" + (f"  {file}:{line}" * bool(file))
            )
        return "\n".join(lines)

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))


def explain(subject: Subject, top: int) -> dict[str, Explanation]:
    """For each answer, by its text, its `top` best proofs and most influential heads."""
    check_count("top", top)
    results = subject.results()
    proofs, influences = _proofs(subject, top), _influences(subject, top)
    return {
        text: Explanation(text, value, *proofs.get(text, ([], True)), influences[text])
        for text, value in results.items()
    }


def _known_weights(
    subject: Subject, numbers: list[int], choices: list[Choice]
) -> dict[int, list[float]]:
    with suppress(SemiringError):  # they may be semiring elements
        return dict(zip(numbers, subject.weights([choices[number] for number in numbers])))
    return {}


def _influences(subject: Subject, top: int) -> dict[str, list[Influence]]:
    question = subject.question
    circuit, numbers = subject.compile()
    choices = [question.formula.choices[number] for number in numbers]
    weights = _known_weights(subject, numbers, question.formula.choices)
    names = head_names(subject.grounder, numbers)
    found: dict[str, list[Influence]] = {}
    for answer, gradient in zip(question.answers, subject.gradients(circuit, choices)):
        subject.budget.check("taking gradients")
        heads = [(g, c, head) for c, row in gradient.items() for head, g in enumerate(row) if g]
        strongest = nlargest(top, heads, key=lambda entry: abs(entry[0]))
        found[show(answer.term, question.operators)] = [
            Influence(
                names[c][head],
                slope,
                weights[numbers[c]][head] if weights else None,
                *place_of(choices[c].position),
            )
            for slope, c, head in strongest
            if abs(slope) > _ROUNDING * abs(strongest[0][0])
        ]
    return found


def _proofs(subject: Subject, top: int) -> dict[str, tuple[list[Proof], bool]]:
    question, grounder = subject.traced()
    assert grounder.trace is not None
    formula, roots = question.formula, [answer.literal for answer in question.answers]
    weights = _known_weights(subject, reached_choices(formula, roots), formula.choices)
    distribution = None
    with suppress(SemiringError):
        distribution = Distribution(subject, question, grounder)
    counts = cache(lambda number: subject.outcome_count(formula.choices[number]))
    price = cache(_pricing(subject, distribution, weights))
    prover = Prover(formula, roots, grounder.trace, counts, price, subject.budget)
    is_guide = bool(distribution and question.observations)
    searches = [_search(prover, root, top, len(roots), is_guide) for root in roots]

    logs: Iterator[float | None] = iter(lambda: None, 0)
    if distribution is not None:
        wholes = [formula.add_node([d.leaves]) for found, _ in searches for d in found]
        logs = iter(distribution.log_probabilities(wholes) if wholes else [])
    narrator = Narrator(formula, grounder.trace, question.operators, weights)
    explained = {}
    for answer, (found, bound) in zip(question.answers, searches):
        ranked = [(log, d) for d, log in zip(found, logs) if log != -math.inf]
        ranked.sort(key=lambda pair: -round(pair[0] or 0, 12))
        proofs = [
            Proof(
                None if log is None else probability_of(log),
                log,
                narrator.steps(answer.term, answer.literal, derivation.bodies),
            )
            for log, derivation in ranked[:top]
        ]
        last = proofs[-1].log_probability if len(proofs) == top else -math.inf
        is_exact = bound < math.inf if last is None else last >= bound - 1e-9
        explained[show(answer.term, question.operators)] = proofs, is_exact or bound == -math.inf
    return explained


def _pricing(
    subject: Subject, distribution: Distribution | None, weights: dict[int, list[float]]
) -> Callable[[Assumption], int | None]:
    """The cost of an assumption: by its probability, or else by its written cost, or else one."""
    marginals = dict(zip(distribution.numbers, distribution.marginals())) if distribution else {}
    are_costs = bool(weights) and not subject.weighting.complement

    def price(assumption: Assumption) -> int | None:
        choice, outcomes = assumption
        cost = 1.0
        if marginals:
            probability = math.fsum(marginals[choice][outcome] for outcome in outcomes)
            cost = -math.log(probability) if probability else math.inf
        elif are_costs:
            cost = min(weights[choice][outcome] for outcome in outcomes)
        return None if cost == math.inf else round(min(max(cost, 0), 1e200) / _COST_UNIT)

    return price


def _search(
    prover: Prover, root: int, top: int, answer_count: int, is_guide: bool
) -> tuple[list[Derivation], float]:
    """Candidates for the best proofs, and a bound on the log-probability of all other proofs.

    `is_guide` says that costs are no bound, since the evidence ties the choices together.
    """
    share = max(_STEPS_PER_ANSWER, _STEPS_IN_ALL // answer_count)
    wanted = max(2 * top, _CANDIDATES_IN_ALL // answer_count)
    found: dict[tuple[int, ...], Derivation] = {}
    for guided in (False, True):
        steps = share + guided * _STEPS_PER_NODE * top * prover.size
        seen: dict[tuple[int, ...], Derivation] = {}
        plain = 0
        for derivation in prover.proofs(root, steps, guided):
            if derivation.leaves not in seen:
                seen[derivation.leaves] = derivation
                found.setdefault(derivation.leaves, derivation)
                plain += derivation.is_plain and not is_guide
                if plain == top or len(seen) == wanted:
                    bound = math.inf if guided or is_guide else -derivation.cost * _COST_UNIT
                    return sorted(found.values(), key=lambda each: each.cost), bound
        if prover.finished:
            break
    return sorted(
        found.values(), key=lambda each: each.cost
    ), -math.inf if prover.finished else math.inf
