"""What a goal's score is normalised against under proofs, where no sum is normalised by itself.

A goal's result is its last argument that is a number or an atom. Its rivals are the answers that
the goal has with that argument left free. Proofs do not exclude each other, so nothing else could
tell them.
"""

from nsprolog.circuit import ZERO
from nsprolog.errors import Error
from nsprolog.ground.clauses import negated
from nsprolog.ground.code import CONTROL
from nsprolog.ground.formula import TRUE
from nsprolog.ground.grounder import Answer
from nsprolog.inference.questions import Question
from nsprolog.limits import Budget
from nsprolog.model.goals import Shape
from nsprolog.model.sharing.compiler import any_instance, each_instance
from nsprolog.model.sharing.rivals import Rivals
from nsprolog.model.templates import Contest, Template
from nsprolog.syntax.terms import NIL, Struct, Term, is_ground


class ProofRivals(Rivals):
    """The contests of one compiler's shapes, under proofs."""

    def _contest(self, shape: Shape, query: Term, budget: Budget) -> Contest:
        if (inner := negated(query)) is not None:
            contest = self._contest(shape.asking(inner), inner, budget)
            if contest.has_rivals:
                return contest._replace(own=tuple({*range(len(contest.roots))} - {*contest.own}))
        elif (place := result_place(query)) is not None and (
            family := self._family(shape.with_free_argument(place), budget)
        ):
            template, roots, places = family
            if query in places:
                return Contest(template, roots, (places[query],), True)
            # A cut can keep an answer from the open goal.
            if self._alone(shape, budget).template.circuit.roots[0] == ZERO:
                return Contest(template, roots, (), True)
        return self._alone(shape, budget)

    def _alone(self, shape: Shape, budget: Budget) -> Contest:
        """Where there is a complement, a value is a probability. Elsewhere it is the odds."""
        template = self._compiler.template(shape, "against one", _against_one, budget)
        if self._compiler.labelling.has_complement:
            return Contest(template, (0,), (0,), False, is_probability=True)
        return Contest(template, (0, 1), (0,) if template.circuit.roots[0] != ZERO else (), False)

    def _rivals_of(self, shape: Shape, budget: Budget) -> Template:
        template = self._compiler.template(shape, "", each_instance, budget)
        if len(template.answers) < 2 or not all(map(is_ground, template.answers)):
            raise Error("there are too few answers")
        return template


def result_place(query: Term) -> int | None:
    """Which argument of a goal is its result, if any is."""
    if (
        type(query) is not Struct
        or not is_ground(query)
        or (query.name, len(query.args)) in CONTROL
    ):
        return None
    for place, argument in reversed(list(enumerate(query.args))):
        if argument.name == "$slot" if type(argument) is Struct else argument != NIL:
            return place
    return None


def _against_one(question: Question) -> list[Answer]:
    (goal,) = any_instance(question)
    return [goal, goal._replace(literal=TRUE)]
