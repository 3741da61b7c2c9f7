"""What passes along the path: a request, its grounded question, compiled, and the results."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from nsprolog.circuit import Circuit
from nsprolog.errors import EvidenceError, ProgramError
from nsprolog.ground.clauses import negated
from nsprolog.ground.code import IN_PLACE
from nsprolog.ground.faults import callable_parts
from nsprolog.ground.formula import Choice, Formula
from nsprolog.ground.grounder import Answer, Grounder, Observation, Shortcut, no_shortcut
from nsprolog.ground.theory import Theory
from nsprolog.ground.values import to_term
from nsprolog.ground.weights import Weight, ground_weight
from nsprolog.io.display import html_table
from nsprolog.syntax.operators import Operators
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Term


class Results(dict[str, Any]):
    """The value of each answer, by its text. `terms` has the answers as terms.

    `semiring` is the SPEC of the semiring that gave the values. If they are estimates, `intervals`
    has the 95% interval of each, and `disputed` those on which independent runs disagreed.
    If they are the best answers, `is_proved` says whether it is certain that no other is better.

    >>> Results([("a", 0.3)], "probability")
    {'a': 0.3}
    """

    def __init__(
        self,
        answers: Iterable[tuple[Term, Any]] = (),
        semiring: str | None = None,
        operators: Operators | None = None,
    ) -> None:
        self.semiring = semiring
        self.terms: dict[str, Term] = {}
        self.intervals: dict[str, tuple[Any, Any]] = {}
        self.disputed: list[str] = []
        self.is_proved = True
        for term, value in answers:
            text = show(term, operators)
            self.terms[text], self[text] = term, value

    def _repr_html_(self) -> str:
        header = ["query", self.semiring or "value"]
        if not self.intervals:
            return html_table(header, list(self.items()))
        rows = [(text, value, self.intervals[text]) for text, value in self.items()]
        return html_table([*header, "95% interval"], rows)


class Question(NamedTuple):
    """Answers to be valued, given observations, all as literals of `formula`.

    `summaries` has what each of its made-up choices stands for; see `worlds.question_of`.
    """

    formula: Formula
    answers: list[Answer]
    observations: list[Observation]
    operators: Operators
    summaries: Mapping[int, Any] = {}

    @property
    def literals(self) -> list[int]:
        """Those of the answers, and then those of the observations."""
        return [a.literal for a in self.answers] + [o.literal for o in self.observations]

    def some_answer(self) -> int:
        """The literal that holds where any of the answers does."""
        return self.formula.define([(answer.literal,) for answer in self.answers])

    def relevant(self) -> "Question":
        """The same question, with only the rules that give its answers their scopes."""
        from nsprolog.ground.relevance import relevant

        return self._replace(formula=relevant(self.formula, self.literals))


class Compiled(NamedTuple):
    """A circuit with its choices, in order, and the answer at each of its roots.

    `numbers` has each choice's number in the formula, while that is at hand.
    """

    circuit: Circuit
    choices: list[Choice]
    answers: list[Term]
    numbers: Sequence[int] = ()


class Request(NamedTuple):
    """What a caller asks, as terms.

    queries: in place of the program's own.
    evidence: replaces what the program observes of the same goal; `None` only removes that.
    weights: other weights for the heads that each key matches.
    has_own_evidence: whether the program's own observations count, as they do but in a subquery.
    """

    queries: Sequence[Term] | None = None
    evidence: Sequence[tuple[Term, bool | None]] = ()
    weights: Mapping[Term, Weight] | None = None
    has_own_evidence: bool = True


def request_of(theory: Theory, queries: Any, evidence: Any, weights: Any = None) -> Request:
    """A request from what users give: goals as text or terms, and dictionaries by such goals."""
    if not isinstance(weights or {}, Mapping):
        raise ProgramError("weights are a dictionary, such as {'rain': 0.3}")
    if isinstance(queries, str) or not isinstance(queries, Iterable | None):
        queries = [queries]
    return Request(
        None if queries is None else list(map(theory.term, queries)),
        [(theory.term(goal), truth) for goal, truth in observations_of(evidence)],
        {theory.term(h): ground_weight(to_term(w)) for h, w in (weights or {}).items()},
    )


def observations_of(evidence: Any) -> tuple[tuple[Any, bool | None], ...]:
    """Evidence, as a dictionary or as pairs, as checked pairs.

    >>> observations_of({"rain": 1, "wind": None})
    (('rain', True), ('wind', None))
    """
    pairs = evidence.items() if isinstance(evidence, Mapping) else evidence or ()
    pairs = list(pairs) if isinstance(pairs, Iterable) else [pairs]
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise EvidenceError("evidence is a dictionary, such as {'rain': True}, or such pairs")
    for goal, truth in pairs:
        if truth not in (True, False, None):
            cause = f"the evidence value {truth!r} for {goal} is neither True nor False"
            raise EvidenceError(cause)
    return tuple((goal, None if truth is None else bool(truth)) for goal, truth in pairs)


def pose(grounder: Grounder, request: Request, shortcut: Shortcut = no_shortcut) -> Question:
    """Ground a request. Its queries try the `shortcut` first, unless something is observed."""
    queries, evidence, weights, has_own_evidence = request
    loads = len(grounder.theory.loaded_by_goals)
    observations = grounder.evidence() if has_own_evidence else []
    replaced, added = set(), []
    for goal, value in evidence:
        replaced.add(negated(goal) or goal)
        if value is not None:
            added.append(grounder.observe(goal, value))
        else:
            replaced.update(_dropped(grounder.theory, negated(goal) or goal, observations))
    observations = [seen for seen in observations if seen.term not in replaced] + added
    shortcut = no_shortcut if observations or weights else shortcut
    if queries is None:
        found = grounder.queries(shortcut)
    else:
        found = [x for query in queries for x in shortcut(query) or grounder.answers(query)]
    if len(grounder.theory.loaded_by_goals) > loads:  # earlier goals have not seen those files
        return pose(grounder, request)
    answers: dict[Term, Answer] = {}
    for answer in found:
        if answer.asked or answer.term not in answers:
            answers[answer.term] = answer
    formula = grounder.formula
    if weights:
        from nsprolog.inference.reweighting import reweighted

        formula = reweighted(grounder, weights, has_own_evidence)
    return Question(formula, list(answers.values()), observations, grounder.theory.operators)


def _dropped(theory: Theory, goal: Term, observations: list[Observation]) -> list[Term]:
    """The observed instances of a goal. It need have none, but its predicate must exist."""
    from nsprolog.inference.reweighting import is_instance

    found = [seen.term for seen in observations if is_instance(seen.term, goal)]
    name, args = callable_parts(goal)
    is_known = (key := (name, len(args))) in IN_PLACE or theory.resolve(key, theory.user)
    if not (found or is_known or theory.unknown_fails):
        raise theory.unknown(key)
    return found
