"""What is asked of a program: grounded answers and observations, and the results for them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

from nsprolog.circuit import ZERO, Circuit
from nsprolog.errors import EvidenceError, ProgramError
from nsprolog.ground.clauses import negated
from nsprolog.ground.faults import brief
from nsprolog.ground.formula import Formula
from nsprolog.ground.grounder import Answer, Grounder, Observation
from nsprolog.ground.relevance import relevant
from nsprolog.ground.unify import unifiable
from nsprolog.io.display import html_table
from nsprolog.syntax.operators import Operators
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Term

_MOST_OBSERVATIONS_NAMED = 20


class Results(dict[str, Any]):
    """The value of each answer, by its text. `terms` has the answers as terms.

    `semiring` is the SPEC of the semiring that gave the values.

    >>> Results(["a"], [0.3], "probability")
    {'a': 0.3}
    """

    def __init__(
        self,
        terms: Iterable[Term] = (),
        values: Iterable[Any] = (),
        semiring: str | None = None,
        operators: Operators | None = None,
    ) -> None:
        self.semiring = semiring
        self.terms: dict[str, Term] = {}
        for term, value in zip(terms, values):
            text = show(term, operators)
            self.terms[text], self[text] = term, value

    def _repr_html_(self) -> str:
        return html_table(["query", self.semiring or "value"], list(self.items()))


class Question(NamedTuple):
    """Answers to be valued, given observations, all as literals of `formula`."""

    formula: Formula
    answers: list[Answer]
    observations: list[Observation]
    operators: Operators

    @property
    def literals(self) -> list[int]:
        """Those of the answers, and then those of the observations."""
        return [a.literal for a in self.answers] + [o.literal for o in self.observations]

    def relevant(self) -> "Question":
        """The same question, with only the rules that give its answers their scopes."""
        return self._replace(formula=relevant(self.formula, self.literals))

    def results(self, circuit: Circuit, values: Sequence[Any], semiring: str | None) -> Results:
        """The results for a circuit with one root per answer.

        An instance of a query with variables is left out if it holds in no possible world.
        """
        kept = [
            (answer.term, value)
            for answer, root, value in zip(self.answers, circuit.roots, values)
            if root != ZERO or answer.asked
        ]
        return Results([term for term, _ in kept], [v for _, v in kept], semiring, self.operators)


def pose(
    grounder: Grounder,
    queries: Iterable[Term] | None = None,
    evidence: Iterable[tuple[Term, bool | None]] = (),
    weights: Mapping[Term, Term] | None = None,
) -> Question:
    """Ground `queries`, by default the program's own, and the evidence.

    `evidence` replaces what the program observes of the same goal; `None` only removes that.
    `weights` gives ground heads other weights.
    """
    observations = grounder.evidence()
    replaced, added = set(), []
    for goal, value in evidence:
        replaced.add(negated(goal) or goal)
        if value is not None:
            added.append(grounder.observe(goal, value))
    observations = [seen for seen in observations if seen.term not in replaced] + added
    if queries is None:
        found = grounder.queries()
    else:
        found = [answer for query in queries for answer in grounder.answers(query)]
    answers: dict[Term, Answer] = {}
    for answer in found:
        if answer.asked or answer.term not in answers:
            answers[answer.term] = answer
    formula = _reweighted(grounder, weights) if weights else grounder.formula
    return Question(formula, list(answers.values()), observations, grounder.theory.operators)


def _reweighted(grounder: Grounder, weights: Mapping[Term, Term]) -> Formula:
    formula = copy(grounder.formula)
    formula.choices = list(formula.choices)
    clauses: dict[Term, set[int]] = {head: set() for head in weights}
    for number, choice in enumerate(formula.choices):
        if changed := clauses.keys() & choice.heads:
            if choice.exhaustive:
                raise ProgramError(f"the weight of {brief(changed.pop())} comes from a network")
            new = tuple(map(weights.get, choice.heads, choice.weights))
            formula.choices[number] = choice._replace(weights=new)
            for head in changed:
                clauses[head].add(choice.clause)
    for head, numbers in clauses.items():
        if len(numbers) > 1:
            raise ProgramError(f"{brief(head)} has a weight in several clauses, so none is the one")
        written = (h for c in grounder.theory.clauses if c.weights for h in c.heads)
        if not numbers and not any(unifiable(head, other) for other in written):
            raise ProgramError(f"{brief(head)} is not the head of a clause with a weight")
    return formula


def evidence_error(
    observations: Sequence[Observation], is_impossible: Callable[[list[int]], bool]
) -> EvidenceError:
    """The error that names a minimal set of the observations that cannot hold together.

    `is_impossible` says that of the conjunction of some literals.
    """
    needed: list[Observation] = []
    rest = list(observations)
    while rest and not (needed and is_impossible([seen.literal for seen in needed])):
        # The last of the shortest prefix that completes a clash must be part of it.
        low, high = 1, len(rest)
        while low < high:
            middle = (low + high) // 2
            if is_impossible([seen.literal for seen in needed + rest[:middle]]):
                high = middle
            else:
                low = middle + 1
        needed.insert(0, rest[low - 1])
        del rest[low - 1 :]
    named = [
        f"{brief(seen.term)} is {str(seen.value).lower()}"
        + (f" (line {seen.position.line})" if seen.position and len(needed) > 1 else "")
        for seen in needed[:_MOST_OBSERVATIONS_NAMED]
    ]
    if len(needed) > len(named):
        named.append(f"{len(needed) - len(named)} more")
    clash = "these cannot hold together" if len(needed) > 1 else "it cannot be that"
    cause = f"the evidence is impossible: {clash}{':' * (len(needed) > 1)} {', '.join(named)}"
    positions = [seen.position for seen in needed if seen.position]
    return EvidenceError(cause, positions[-1] if positions else None)
