"""The one path from a request to its results: ground, compile, label and evaluate."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from nsprolog.circuit import ZERO
from nsprolog.errors import EvidenceError, LimitError
from nsprolog.evaluate.scalar import ZeroEvidence
from nsprolog.ground.faults import brief
from nsprolog.ground.formula import TRUE
from nsprolog.ground.grounder import Answer, Grounder, Observation
from nsprolog.ground.solver import Solver
from nsprolog.ground.theory import Theory
from nsprolog.inference.labelling import Labelling
from nsprolog.inference.questions import Compiled, Question, Request, Results, pose
from nsprolog.limits import Budget, collection_paused
from nsprolog.syntax.terms import Term

FACTS_WORTH_JOINING = 1000
_DEEPEST_SUBQUERY = 30
_MOST_OBSERVATIONS_NAMED = 20
_ALWAYS = [Answer("true", TRUE)]


class Inquiry:
    """One request to a program, with the labelling that gives its answers their values.

    Each stage runs when it is first needed. A `grounder` may bring the tables of earlier goals.

    >>> from nsprolog import Program
    >>> program = Program.from_string("0.3::a. 0.6::b. q :- a, b.")
    >>> Inquiry(program.theory, program.labelling(), Request(["q"]), Budget()).results()
    {'q': 0.18}
    """

    def __init__(
        self,
        theory: Theory,
        labelling: Labelling,
        request: Request,
        budget: Budget,
        grounder: Grounder | None = None,
        depth: int = 0,
    ) -> None:
        self.theory, self.labelling, self.request, self.budget = theory, labelling, request, budget
        kind = labelling.mode.solver
        if grounder is None or grounder.kind is not kind:
            grounder = Grounder(theory, kind=kind)
        self.grounder = self.lent(grounder)
        self.has_subqueries = False
        self._depth = depth

    @cached_property
    def question(self) -> Question:
        """The request, grounded."""
        return pose(self.grounder, self.request)

    @property
    def inputs(self) -> list[Path]:
        """The files that the answers depend on."""
        return [*self.theory.inputs, *self.labelling.inputs]

    def traced(self) -> tuple[Question, Grounder]:
        """The same question in a formula that keeps its atoms and clauses."""
        grounder = self.lent(Grounder(self.theory, trace=True, kind=self.grounder.kind))
        return pose(grounder, self.request), grounder

    @cached_property
    def compiled(self) -> Compiled:
        """The question, compiled."""
        return compile_question(self.question, self.labelling, self.budget)

    def results(self) -> Results:
        """The value of each answer, worked out as its mode sees fit."""
        return self.labelling.mode.module.results_of(self)

    def evaluated(self) -> Results:
        """The value of each answer in the compiled question."""
        return answer(self.question, self.labelling, self.budget, self.compiled)

    def lent(self, grounder: Grounder) -> Grounder:
        """A grounder that works under this inquiry's budget, and answers its subqueries."""
        grounder.budget, grounder.subquery = self.budget, self._subquery
        grounder.joins = _joins if grounder.kind is Solver else None
        return grounder

    def _subquery(self, goal: Term, evidence: list[Term]) -> dict[Term, float]:
        """The probability of each answer of a goal, given only `evidence`."""
        if self._depth >= _DEEPEST_SUBQUERY:
            raise LimitError(f"subqueries are nested more than {_DEEPEST_SUBQUERY} deep")
        self.has_subqueries = True
        observed = [(term, True) for term in evidence]
        request = Request([goal], observed, self.request.weights, has_own_evidence=False)
        labelling = self.labelling.in_probability()
        # No interval could account for what a program does with an estimate.
        labelling.mode = labelling.mode._replace(method="exact")
        inner = Inquiry(self.theory, labelling, request, self.budget, depth=self._depth + 1)
        results = inner.results()
        return {results.terms[text]: value for text, value in results.items()}


def _joins(grounder: Grounder, goal: Term) -> Callable[[], list[Answer] | None] | None:
    """Under worlds, the joins may take a pure goal that reaches many facts."""
    from nsprolog.proofs.joins.purity import Purity, Unsupported

    purity = Purity(grounder.theory)
    try:
        predicate = purity.predicate(goal, grounder.theory.user)
        purity.has_values(predicate)
        if purity.fact_count(predicate) < FACTS_WORTH_JOINING:
            return None
    except Unsupported:
        return None
    from nsprolog.inference.joined_worlds import joined_answers

    return partial(joined_answers, grounder, goal)


def compile_question(
    question: Question, labelling: Labelling, budget: Budget, order: int | None = None
) -> Compiled:
    """A root for each answer, or one for true if there is none. `order` seeds another vtree.

    Evidence that holds in no world, whatever the weights, is refused.
    """

    def is_impossible(part: Question) -> bool:
        return _compile(part, labelling, budget, order).circuit.given[0] == ZERO

    compiled = _compile(question, labelling, budget, order)
    if compiled.circuit.given[0] == ZERO:
        raise evidence_error(question, is_impossible)
    return compiled


def answer(
    question: Question, labelling: Labelling, budget: Budget, compiled: Compiled | None = None
) -> Results:
    """The value of each answer. An instance of an open query is left out if it holds nowhere."""

    def values_of(compiled: Compiled) -> list[Any] | None:
        try:
            with budget.stage("evaluating"), collection_paused():
                return labelling.values(compiled.circuit, compiled.choices)
        except ZeroEvidence:
            return None

    def is_impossible(part: Question) -> bool:
        return values_of(_compile(part, labelling, budget, None)) is None

    compiled = compiled or compile_question(question, labelling, budget)
    if (values := values_of(compiled)) is None:
        raise evidence_error(question, is_impossible)
    rows = zip(question.answers, compiled.circuit.roots, values)
    kept = [(each.term, value) for each, root, value in rows if root != ZERO or each.asked]
    return Results(kept, labelling.name, question.operators)


def _compile(
    question: Question, labelling: Labelling, budget: Budget, order: int | None
) -> Compiled:
    with collection_paused():
        asked = question._replace(answers=question.answers or _ALWAYS)
        compiled = labelling.mode.module.compile_answers(asked, labelling, budget, order)
    return compiled if question.answers else compiled._replace(answers=[])


def evidence_error(question: Question, is_impossible: Callable[[Question], bool]) -> EvidenceError:
    """The error that names a minimal set of the observations that cannot hold together."""

    def clash(observations: Sequence[Observation]) -> bool:
        return is_impossible(question._replace(answers=[], observations=list(observations)))

    needed: list[Observation] = []
    rest = list(question.observations)
    while rest and not (needed and clash(needed)):
        # The last of the shortest prefix that completes a clash must be part of it.
        low, high = 1, len(rest)
        while low < high:
            middle = (low + high) // 2
            if clash(needed + rest[:middle]):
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
    why = "these cannot hold together:" if len(needed) > 1 else "it cannot be that"
    positions = [seen.position for seen in needed if seen.position]
    cause = f"the evidence is impossible: {why} {', '.join(named)}"
    return EvidenceError(cause, positions[-1] if positions else None)
