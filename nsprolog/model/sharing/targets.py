"""Goals that differ only in a target, which the program tests last, as in ``abs(X - Y) < 0.001``.

A target cannot be left free as a result can, but a `Rewriting` grounds the search for all of them
at once. That may take far longer than one goal does, so it is allowed only as many steps as the
goals would take on their own.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nsprolog.errors import Error
from nsprolog.ground.grounder import Answer
from nsprolog.ground.store import Key, Predicate
from nsprolog.ground.theory import Theory
from nsprolog.inference.answering import Inquiry
from nsprolog.inference.questions import Question, pose
from nsprolog.inference.worlds import question_of
from nsprolog.model.goals import Shape
from nsprolog.model.sharing.results import ResultArguments
from nsprolog.model.sharing.rewriting import Rewriting, Unsuited, names_in
from nsprolog.syntax.terms import Struct

_WORTH_A_TRY = 4  # times the steps of one goal, or of the last try


@dataclass
class _Family:
    """The steps of its goals so far and of the last one, and the steps that justify a try."""

    rewriting: Rewriting
    spent: int = 0
    last: int = 0
    due: int = 0


class Targets:
    """Grounds ground goals, with one search for those of a family where that pays."""

    def __init__(self, theory: Theory, results: ResultArguments) -> None:
        self._theory, self._results = theory, results
        self._rewritings: dict[tuple[Key, int], Rewriting | None] = {}
        self._families: dict[Shape, _Family] = {}
        self._coming: list[Shape] = []
        self._left: Counter[Shape | None] = Counter()

    def expect(self, shapes: list[Shape]) -> None:
        """Say which shapes are about to be asked for."""
        self._coming, self._left = shapes, Counter()

    def question(self, shape: Shape, inquiry: Inquiry) -> Question:
        """The question of an inquiry about a shape."""
        key = self._family_of(shape) if self._families else None
        if key in self._families and (shared := self._shared(key, inquiry)):
            return shared
        question = question_of(inquiry)
        steps = 0 if question.summaries else inquiry.grounder.steps
        if steps and (key := self._family_of(shape)):
            family = self._families.setdefault(key, _Family(self._target(shape)[1]))
            family.spent, family.last = family.spent + steps, steps
            family.due = family.due or _WORTH_A_TRY * steps
        return question

    def _shared(self, key: Shape, inquiry: Inquiry) -> Question | None:
        self._left.update(map(self._family_of, self._coming))
        self._coming, family, budget = [], self._families[key], inquiry.budget
        if (steps := family.spent + family.last * self._left[key]) < family.due:
            return None
        grounder, request, rewriting = inquiry.grounder, inquiry.request, family.rewriting
        query: Any = (request.queries or ())[0]
        grounder.budget = budget.limited(steps)
        try:
            with rewriting.installed():
                question = pose(grounder, request._replace(queries=[rewriting.goal(query)]))
            literal, kinds = question.answers[0].literal, question.formula.kinds
            if inquiry.labelling.sums_to_one(kinds) or rewriting.keeps_scopes(grounder, literal):
                return question._replace(answers=[Answer(query, literal, asked=True)])
        except Error:  # the goal then gets its own try, and so its own error
            pass
        finally:
            grounder.budget = budget
        family.due = _WORTH_A_TRY * steps
        return None

    def _family_of(self, shape: Shape) -> Shape | None:
        target = self._target(shape)
        return target and shape.with_free_argument(target[0])

    def _target(self, shape: Shape) -> Any:
        """The place of a ground query's last constant that is a target, and its rewriting."""
        query = shape.terms()[0]
        if shape.each or shape.hidden or type(query) is not Struct or not query.depth:
            return None
        for place in reversed(range(len(query.args))):
            key = (query.name, len(query.args)), place
            if type(query.args[place]) is not Struct:
                if key not in self._rewritings:
                    self._rewritings[key] = self._rewriting(*key)
                if rewriting := self._rewritings[key]:
                    return place, rewriting
        return None

    def _rewriting(self, key: Key, place: int) -> Rewriting | None:
        if not isinstance(self._theory.user.predicates.get(key), Predicate) or self._has_effects:
            return None
        try:
            return Rewriting(self._theory, self._results, key, place)
        except Unsuited:
            return None

    @cached_property
    def _has_effects(self) -> bool:
        """Whether the order of goals may matter beyond their bindings."""
        own = (x for x in self._theory.user.predicates.values() if isinstance(x, Predicate))
        bodies = [rule.clause.body for x in own if not x.only_facts for rule in x.rules]
        return any(name.startswith(("assert", "retract")) for name in names_in(bodies))
