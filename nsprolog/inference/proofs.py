"""The semantics of proofs, exactly: the ground program is the circuit."""

from itertools import accumulate
from typing import Any

from nsprolog.circuit import FIRST_LABEL, ZERO
from nsprolog.errors import EvidenceError, SemiringError
from nsprolog.ground.clauses import Clause
from nsprolog.ground.examples import ExampleDirectives
from nsprolog.ground.faults import brief
from nsprolog.ground.formula import Choice
from nsprolog.ground.store import Key
from nsprolog.ground.weights import parse_weight
from nsprolog.inference.answering import Inquiry
from nsprolog.inference.joined import joined_results
from nsprolog.inference.labelling import Labelling
from nsprolog.inference.questions import Compiled, Question, Results
from nsprolog.limits import Budget
from nsprolog.proofs.building import Reduced
from nsprolog.proofs.solver import ProofFormula
from nsprolog.syntax.terms import Struct, Term, parts_of, substitute


def results_of(inquiry: Inquiry) -> Results:
    """The value of each answer, by the joins if the question is large and they can take it."""
    joined = joined_results(inquiry)
    return inquiry.evaluated() if joined is None else joined


def compile_answers(
    question: Question, labelling: Labelling, budget: Budget, order: int | None
) -> Compiled:
    """A root for each answer. There is only one graph, so `order` has no say."""
    with budget.stage("compiling") as sizes:
        reduced = reduced_program(question, labelling)
        decoders = ExampleDirectives(reduced.formula.theory).decoders
        choices = [question.formula.choices[number] for number in reduced.choices]
        keys = [_key(answer.term, decoders) for answer in question.answers] if decoders else []
        used, seen = len(choices), [key for key in dict.fromkeys(keys) if key is not None]
        counts = list(map(labelling.outcome_count, choices := choices + seen))
        graph: Any = reduced.graph(counts)
        graph.budget = budget
        if seen:
            labels = dict(zip(seen, list(accumulate(counts, initial=FIRST_LABEL))[used:]))
            graph.keys = [ZERO if key is None else labels[key] for key in keys]
        sizes.update(rules=graph.element_count)
    return Compiled(graph, choices, [answer.term for answer in question.answers], reduced.choices)


def reduced_program(question: Question, labelling: Labelling) -> Reduced:
    """The rules that the answers need. What has no meaning under proofs is refused."""
    for seen in question.observations:
        raise EvidenceError(
            f"the evidence on {brief(seen.term)} has no meaning under proofs, which has no worlds "
            "for it to rule out; take semantics(worlds), or state it as a fact",
            seen.position,
        )
    assert isinstance(question.formula, ProofFormula)
    reduced = Reduced(question.formula, [answer.literal for answer in question.answers])
    if reduced.complements and not labelling.has_complement:
        raise SemiringError(
            "under proofs, negating a goal that involves a weight needs a complement, which "
            f"probability, log and godel have and {labelling.name} has not",
            reduced.complements[0],
        )
    return reduced


def _key(answer: Term, decoders: dict[Key, Clause]) -> Choice | None:
    """The choice whose label the decoder sees with an answer, if it sees one."""
    if type(answer) is not Struct or not (clause := decoders.get((answer.name, len(answer.args)))):
        return None
    values = dict(zip(parts_of(clause.heads[0]), answer.args))
    weight = substitute(clause.weights[0], values.__getitem__)
    return Choice((weight,), (parse_weight(weight),))
