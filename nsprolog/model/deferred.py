"""Goals without a template of their own: those that are joined, and those that are ranked."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from nsprolog.circuit import ONE
from nsprolog.errors import Error, Position
from nsprolog.ground.examples import ExampleDirectives, Ranking, name_and_arity
from nsprolog.limits import Budget
from nsprolog.model.batches import evaluate_goals
from nsprolog.model.goals import Goal, GoalReader, hidden_facts
from nsprolog.model.graph import select
from nsprolog.model.joining import Answers, Joiner, kind_of
from nsprolog.model.ranking import Ranked, Ranker
from nsprolog.model.sharing.proof_rivals import result_place
from nsprolog.model.templates import Prepared
from nsprolog.proofs.joins.batch import Joined
from nsprolog.semirings.numerics import log_sum_segments
from nsprolog.syntax.terms import Struct, Term, Var, is_fixed, make_term, parts_of

_GOALS_PER_JOIN = 128


class Deferred(NamedTuple):
    """A goal that has been read, and is grounded with each batch that it is in.

    goal: its query is a term, and it says what it hides. group: equal for goals that are joined
    together. `possible` and `certain` are as for `Prepared`, once the goal has been prepared.
    """

    goal: Goal
    group: Any
    ranking: Ranking | None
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
        self._can_join = model.mode.sums_proofs
        self.joiner = Joiner(theory, directives, model.labelling().translator)
        self._ranker = Ranker(model, self.joiner, directives.decoders)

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
            group = kind_of(query) if self._is_joined(goal) else ranking and name_and_arity(query)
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

        Without `each` there is at most one for a goal.
        """
        model = self._model
        if (parts := self._joined(goals, each)) is not None:
            values = [self.joiner.values(model.resources(), part, log) for part in parts]
            places, arguments = (np.concatenate(x, -1) for x in list(zip(*parts))[2:])
            return Answers(places, arguments, values[0] if len(parts) == 1 else torch.cat(values))
        ready = model.compiled(goals, each)
        terms = [goal.answers if each else [asked.query] for goal, asked in zip(ready, goals)]
        places = np.repeat(np.arange(len(goals), dtype=np.int32), list(map(len, terms)))
        arguments = self.joiner.symbols.of_goals(
            list(chain.from_iterable(terms)), name_and_arity(goals[0].query)[1]
        )
        return Answers(places, arguments, evaluate_goals(model.resources(), ready, log))

    def values(self, goals: Sequence[Goal]) -> Tensor:
        """The value of each goal of one group, [goals, ...]."""
        found = self.answers(goals, each=False, log=False)
        lacking = np.setdiff1d(np.arange(len(goals)), found.goals)
        parts = [found.values]
        if len(lacking):
            queries = [goals[place].query for place in lacking]
            arguments = self.joiner.symbols.of_goals(queries, name_and_arity(queries[0])[1])
            parts.append(
                self.joiner.unproved(self._model.resources(), queries[0], arguments, False)
            )
        return select(parts, np.argsort(np.concatenate([found.goals, lacking])).tolist(), 0)

    def log_prob(self, goals: Sequence[Goal]) -> Tensor:
        """The log-probability of each goal of one group, against the other values of its result."""
        model, parts, places = self._model, [], np.empty(0, np.intp)
        if (opened := _with_free_result(goals)) and self._is_joined(opened[0]):
            found = self.answers(opened, each=True, log=True)
            asked = self.joiner.symbols.of_goals([x.query for x in goals], len(found.arguments))
            has_rivals = np.bincount(found.goals, minlength=len(goals)) > 1
            is_own = (found.arguments == asked[:, found.goals]).all(0) & has_rivals[found.goals]
            owners = torch.as_tensor(found.goals, dtype=torch.long, device=found.values.device)
            totals = log_sum_segments(found.values, owners, len(goals)).nan_to_num(neginf=0)
            logs = (found.values - totals[owners]).clamp(max=0)
            parts, places = (
                [select([logs], np.flatnonzero(is_own).tolist(), 0)],
                found.goals[is_own],
            )
        if len(rest := np.setdiff1d(np.arange(len(goals)), places)):
            parts.append(model.evaluate(model.compiled([goals[at] for at in rest]), log=True))
        return select(parts, np.argsort(np.concatenate([places, rest])).tolist(), 0)

    def distributions(self, goals: Sequence[Any]) -> list[dict[Term, Tensor] | None]:
        """For each deferred goal, its answers with their values."""
        results: list[Any] = [{} if self.has(goal) else None for goal in goals]
        for places in filter(lambda places: self.has(goals[places[0]]), _groups(goals)):
            asked = [goals[place].goal for place in places]
            found, name = self.answers(asked, each=True, log=False), asked[0].query.name
            rows = self.joiner.symbols.rows(found.arguments)
            for at, row, value in zip(found.goals, rows, found.values):
                results[places[at]][make_term(name, row)] = value
            for place, goal in zip(places, asked):
                if is_fixed(goal.query) and not results[place]:
                    results[place] = None  # it has its one answer even without a proof
        return results

    def _prepared(self, goals: list[Deferred]) -> list[Deferred]:
        model, is_ranked = self._model, goals[0].ranking is not None
        asked = [each.opened() if is_ranked else each.goal for each in goals]
        if (parts := self._joined(asked, is_ranked)) is None:
            model.make_parameters(ready := model.compiled(asked, is_ranked))
            return goals if is_ranked else ready
        query = goals[0].goal.query
        learns = not is_ranked and self.joiner.has_parameters(parts)
        opened = _with_free_result(asked) if learns else []
        if (rivals := self._joined(opened, True) if opened else []) is None:
            model.make_parameters(model.compiled(asked))
        arguments = self.joiner.symbols.of_goals(
            [x.goal.query for x in goals], name_and_arity(query)[1]
        )
        graph = self.joiner.make_parameters(
            model.resources(), parts + (rivals or []), query, arguments
        )
        model.make_graph_parameters([graph])
        if is_ranked:
            return goals
        roots = {
            at: root for p in parts for at, root in zip(p.goals.tolist(), p.graph.roots.tolist())
        }
        return [
            x._replace(possible=at in roots, certain=roots.get(at) == ONE)
            for at, x in enumerate(goals)
        ]

    def _is_joined(self, goal: Goal) -> bool:
        return (
            self._can_join and not (goal.inputs or goal.evidence) and self.joiner.suits(goal.query)
        )

    def _joined(self, goals: Sequence[Goal], each: bool) -> list[Joined] | None:
        if not all(map(self._is_joined, goals)):
            return None
        queries, hidden = [goal.query for goal in goals], [goal.hide for goal in goals]
        return self.joiner.ground(queries, hidden, each, Budget(self._model.limits))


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
