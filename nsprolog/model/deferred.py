"""Goals without a template of their own: those that are joined, and those that are ranked."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from nsprolog.circuit import ONE, ZERO
from nsprolog.errors import Error, Position
from nsprolog.ground.examples import ExampleDirectives, RankedGoal
from nsprolog.ground.faults import name_and_arity
from nsprolog.model.batches import evaluate_goals
from nsprolog.model.goals import Goal, GoalReader, hidden_facts
from nsprolog.model.joining import Answers, ModelJoins
from nsprolog.model.likelihood import log_shares
from nsprolog.model.mixtures import Mixtures
from nsprolog.model.ranking import GoalRanker, Ranked
from nsprolog.model.sharing.proof_rivals import result_place
from nsprolog.model.templates import Prepared
from nsprolog.model.values import select
from nsprolog.proofs.joins.joiner import kind_of
from nsprolog.semirings.numerics import log_sum_segments
from nsprolog.syntax.terms import Struct, Term, Var, make_term, parts_of

_GOALS_PER_JOIN = 64


class Deferred(NamedTuple):
    """A goal that has been read, and is grounded with each batch that it is in.

    goal: its query is a term, and it says what it hides. group: equal for goals that are joined
    together. `possible` and `certain` are as for `Prepared`, once the goal has been prepared.
    """

    goal: Goal
    group: Any
    ranking: RankedGoal | None
    possible: bool = True
    certain: bool = False

    @property
    def position(self) -> Position | None:
        """Where errors about it point."""
        return self.goal.position

    def opened(self) -> Goal:
        """The goal with its ranked argument left free."""
        assert self.ranking is not None
        return self.goal._replace(query=self.ranking.question.goal)


class Deferrer:
    """Decides which goals of a model are deferred, and answers them: by joins if it can."""

    def __init__(self, model: Any, directives: ExampleDirectives) -> None:
        self._model, self._directives, theory = model, directives, model.theory
        self._reader = GoalReader(theory.operators, theory.term)
        self.joins = ModelJoins(model)
        self._ranker = GoalRanker(model, self.joins, directives.decoders)

    @staticmethod
    def has(goal: Any) -> bool:
        """Whether a goal is deferred."""
        return type(goal) is Deferred

    def defer(self, given: Any) -> Any:
        """A goal as a `Deferred` if it is to be one, and otherwise as it is."""
        if type(given) in (Prepared, Deferred):
            return given
        goal = given if isinstance(given, Goal) else Goal(given)
        try:
            query = self._reader.read(goal.query)
            hidden = (*hidden_facts(goal, self._reader), *self._directives.hidden(query))
            if type(query) is not Struct:  # as a query, an atom would be read again as text
                return goal._replace(hide=hidden)
            goal, ranking = goal._replace(query=query, hide=hidden), self._directives.ranking(query)
            group = kind_of(query) if self.joins.suit(goal) else ranking and name_and_arity(query)
        except Error:  # preparing it says what is wrong
            return given
        return Deferred(goal, (group, not ranking, result_place(query)), ranking) if group else goal

    def prepare(self, goals: Sequence[Any]) -> list[Any]:
        """Ground the deferred goals once, to check them and to make their parameters."""
        found = list(goals)
        for places in filter(lambda places: self.has(goals[places[0]]), _groups(goals)):
            for start in range(0, len(places), _GOALS_PER_JOIN):
                chunk = places[start : start + _GOALS_PER_JOIN]
                for place, goal in zip(chunk, self._prepared([goals[place] for place in chunk])):
                    found[place] = goal
        return found

    def by_group(self, goals: Sequence[Any], run: Callable[[list[Any]], Tensor]) -> Tensor:
        """A row for each goal, from running the goals of each group together."""
        places = _groups(goals)
        parts = [run([goals[place] for place in group]) for group in places]
        return select(parts, np.argsort(np.concatenate(places)).tolist(), 0)

    def rank(self, goals: Sequence[Deferred], known: Mapping[Any, Any]) -> Ranked:
        """As `Model.rank`."""

        def run(group: list[Deferred]) -> Tensor:
            asked, rankings = [each.goal.query for each in group], [each.ranking for each in group]
            found = self.answers([each.opened() for each in group], each=True, log=True)
            return torch.stack(self._ranker.rank(asked, rankings, found, known), 1)  # type: ignore[arg-type]

        with self._model.observed():
            return Ranked(*self.by_group(goals, run).unbind(1))

    def answers(self, goals: Sequence[Goal], each: bool, log: bool) -> Answers:
        """The values, or scores if `log`, of the answers of goals that are of one group.

        Without `each` there is one for each goal.
        """
        if (found := self.joins.answers(goals, each, log)) is not None:
            return found
        ready = self._model.compiled(goals, each)
        terms = [goal.answers if each else [asked.query] for goal, asked in zip(ready, goals)]
        places = np.repeat(np.arange(len(goals), dtype=np.int32), list(map(len, terms)))
        arguments = self.joins.symbols.of_goals(
            list(chain.from_iterable(terms)), name_and_arity(goals[0].query)[1]
        )
        return Answers(
            places, arguments, evaluate_goals(self._model.resources(), ready, log, Mixtures())
        )

    def values(self, goals: Sequence[Goal]) -> Tensor:
        """The value of each goal of one group, [goals, ...]."""
        found = self.answers(goals, each=False, log=False)
        return select([found.values], np.argsort(found.goals).tolist(), 0)

    def log_prob(self, goals: Sequence[Goal]) -> Tensor:
        """The log-probability of each goal of one group, against the other values of its result."""
        model, parts, places = self._model, [], np.empty(0, np.intp)
        opened = _with_free_result(goals)
        if opened and (found := self.joins.answers(opened, each=True, log=True)):
            asked = self.joins.symbols.of_goals([x.query for x in goals], len(found.arguments))
            places = np.flatnonzero(np.bincount(found.goals, minlength=len(goals)) > 1)
            is_own = (found.arguments == asked[:, found.goals]).all(0)
            contests, is_own, entered = found.as_indices(found.goals, is_own.nonzero()[0], places)
            own = log_sum_segments(found.values[is_own], contests[is_own], len(goals))
            parts = [log_shares(own[entered], entered, found.values, contests, len(goals))]
        if len(rest := np.setdiff1d(np.arange(len(goals)), places)):
            parts.append(model.evaluate(model.compiled([goals[at] for at in rest]), log=True))
        return select(parts, np.argsort(np.concatenate([places, rest])).tolist(), 0)

    def distributions(self, goals: Sequence[Any], log: bool) -> list[dict[Term, Tensor] | None]:
        """For each goal that can be joined, its answers with their values or log-probabilities."""
        results: list[Any] = [None] * len(goals)
        for places in filter(lambda places: self.has(goals[places[0]]), _groups(goals)):
            asked = [goals[place].goal for place in places]
            if (found := self.joins.answers(asked, each=True, log=log)) is None:
                continue
            values, own = found.values, [dict[Term, Tensor]() for _ in places]
            if log:
                (contests,) = found.as_indices(found.goals)
                values = log_shares(values, contests, values, contests, len(asked))
            rows = self.joins.symbols.rows(found.arguments)
            for at, row, value in zip(found.goals, rows, values):
                own[at][make_term(asked[0].query.name, row)] = value
            if log:
                self._normalise_only_answers(asked, own)
            for place, answers in zip(places, own):
                results[place] = answers
        return results

    def _normalise_only_answers(self, goals: list[Goal], found: list[dict[Term, Tensor]]) -> None:
        """A goal's only answer has the log-probability that it would have if it were asked for."""
        groups: dict[int | None, list[int]] = {}
        for at, answers in enumerate(found):
            if len(answers) == 1:
                groups.setdefault(result_place(*answers), []).append(at)
        for places in groups.values():
            asked = [goals[at]._replace(query=next(iter(found[at]))) for at in places]
            for at, goal, value in zip(places, asked, self.log_prob(asked)):
                found[at][goal.query] = value

    def _prepared(self, goals: list[Deferred]) -> list[Deferred]:
        model, is_ranked = self._model, goals[0].ranking is not None
        asked = [each.opened() if is_ranked else each.goal for each in goals]
        if (parts := self.joins.ground(asked, is_ranked)) is None:
            model.make_parameters(ready := model.compiled(asked, is_ranked))
            return goals if is_ranked else ready
        learns = self.joins.make_parameters(parts, [each.goal.query for each in goals])
        if is_ranked:
            return goals
        if learns and (opened := _with_free_result(asked)):
            if (rivals := self.joins.ground(opened, True)) is None:
                model.make_parameters(model.compiled(asked))
            else:
                self.joins.make_parameters(rivals)
        roots = {
            at: root for p in parts for at, root in zip(p.goals.tolist(), p.graph.roots.tolist())
        }
        return [
            x._replace(possible=roots[at] != ZERO, certain=roots[at] == ONE)
            for at, x in enumerate(goals)
        ]


def _groups(goals: Sequence[Any]) -> list[list[int]]:
    """The places of the goals in each group. Those that are not deferred are one more."""
    found: dict[Any, list[int]] = {}
    for place, goal in enumerate(goals):
        found.setdefault(goal.group if type(goal) is Deferred else None, []).append(place)
    return list(found.values())


def _with_free_result(goals: Sequence[Goal]) -> list[Goal]:
    """Goals of one group with their result left free; none if they have no result."""
    if (place := result_place(goals[0].query)) is None:
        return []
    name, rows = name_and_arity(goals[0].query)[0], [parts_of(goal.query) for goal in goals]
    queries = [make_term(name, [*row[:place], Var(), *row[place + 1 :]]) for row in rows]
    return [goal._replace(query=query) for goal, query in zip(goals, queries)]
