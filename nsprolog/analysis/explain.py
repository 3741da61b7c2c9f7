"""Why each answer has its value: its best proofs, and the choices that influence it most."""

from collections.abc import Sequence
from contextlib import suppress
from heapq import nlargest
from typing import Any, NamedTuple

from nsprolog.analysis.distribution import Distribution
from nsprolog.analysis.names import head_names
from nsprolog.analysis.parts import in_parts
from nsprolog.analysis.ranking import Ranker
from nsprolog.analysis.trees import Narrator, Step, place_of, tree_lines
from nsprolog.analysis.worlds import probability_of, show_probability
from nsprolog.errors import SemiringError, check_count
from nsprolog.ground.formula import Choice
from nsprolog.ground.relevance import reached_choices
from nsprolog.inference.answering import Inquiry
from nsprolog.io.display import show_value
from nsprolog.syntax.printer import show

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


def explain(inquiry: Inquiry, top: int) -> dict[str, Explanation]:
    """For each answer, by its text, its `top` best proofs and most influential heads."""
    check_count("top", top)
    if inquiry.labelling.mode.sums_proofs:
        from nsprolog.analysis.over_proofs import explain as over_proofs  # it builds on this module

        return over_proofs.explain(inquiry, top)
    results = inquiry.results()
    proofs, influences = _proofs(inquiry, top), _influences(inquiry, top)
    return {
        text: Explanation(text, value, *proofs.get(text, ([], True)), influences[text])
        for text, value in results.items()
    }


def _known_weights(
    inquiry: Inquiry, numbers: Sequence[int], choices: list[Choice]
) -> dict[int, list[float]]:
    with suppress(SemiringError):  # they may be semiring elements
        return dict(
            zip(numbers, inquiry.labelling.weights([choices[number] for number in numbers]))
        )
    return {}


def _influences(inquiry: Inquiry, top: int) -> dict[str, list[Influence]]:
    question, every = inquiry.question, inquiry.compiled.numbers
    weights = _known_weights(inquiry, every, question.formula.choices)
    names = dict(zip(every, head_names(inquiry.grounder, every)))
    found: dict[str, list[Influence]] = {}
    for answers, (circuit, choices, _, numbers) in in_parts(inquiry):
        for answer, gradient in zip(answers, inquiry.labelling.gradients(circuit, choices)):
            inquiry.budget.check("taking gradients")
            heads = [(g, c, head) for c, row in gradient.items() for head, g in enumerate(row) if g]
            strongest = nlargest(top, heads, key=lambda entry: abs(entry[0]))
            found[show(answer.term, question.operators)] = [
                Influence(
                    names[numbers[c]][head],
                    slope,
                    weights[numbers[c]][head] if weights else None,
                    *place_of(choices[c].position),
                )
                for slope, c, head in strongest
                if abs(slope) > _ROUNDING * abs(strongest[0][0])
            ]
    return found


def _proofs(inquiry: Inquiry, top: int) -> dict[str, tuple[list[Proof], bool]]:
    question, grounder = inquiry.traced()
    assert grounder.trace is not None
    formula, roots = question.formula, [answer.literal for answer in question.answers]
    weights = _known_weights(inquiry, reached_choices(formula, roots), formula.choices)
    distribution = None
    with suppress(SemiringError):
        # Without one distribution of the semiring's own, proofs go by the weights as probabilities.
        powers = {p for _, p in inquiry.labelling.powers()}
        distribution = Distribution(
            inquiry, question, grounder, powers.pop() if len(powers) == 1 else 1
        )
    ranker = Ranker(inquiry, formula, grounder.trace, roots, distribution, weights)
    narrator = Narrator(formula, grounder.trace, question.operators, weights)
    explained = {}
    for term, root, _ in question.answers:
        ranked, is_exact = ranker.best(root, top)
        proofs = [
            Proof(
                None if log is None else probability_of(log),
                log,
                narrator.steps(term, root, derivation.bodies),
            )
            for log, derivation in ranked
        ]
        explained[show(term, question.operators)] = proofs, is_exact
    return explained
