"""Goals that are grounded anew for each batch, by joins, in place of having a template."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from nsprolog.limits import Budget
from nsprolog.model.goals import Goal
from nsprolog.model.joined_labels import JoinedLabels
from nsprolog.proofs.joins.batch import Joined
from nsprolog.proofs.joins.indexes import Column
from nsprolog.proofs.joins.joiner import Joiner
from nsprolog.proofs.joins.symbols import Symbols
from nsprolog.syntax.terms import Term, parts_of

# With fewer facts, a template for each shape of goal is quicker.
MANY_FACTS = 200


class Answers(NamedTuple):
    """For each answer: its goal's place, its arguments' symbols [arity, answers], and its value."""

    goals: Column
    arguments: Column
    values: Tensor

    def as_indices(self, *arrays: Any) -> list[Tensor]:
        """Some arrays of places, as tensors that can index the values."""
        return [torch.as_tensor(x, dtype=torch.long, device=self.values.device) for x in arrays]


class ModelJoins:
    """A model's `Joiner`, with the tensors that label its graphs. Goals are of one `kind_of`."""

    def __init__(self, model: Any) -> None:
        self._model, self._joiner = model, Joiner(model.theory)
        self._translator = model.labelling().translator
        self._labels = JoinedLabels(self._joiner.catalog, self._translator)

    @property
    def symbols(self) -> Symbols:
        """The numbers of terms, until goals are next grounded."""
        return self._joiner.catalog.symbols

    def suit(self, goal: Goal) -> bool:
        """Whether the joins are likely to take a goal, and to gain."""
        if not self._model.mode.sums_proofs or goal.inputs or goal.evidence:
            return False
        count = self._joiner.fact_count(goal.query)
        return count is not None and count >= MANY_FACTS

    def ground(self, goals: Sequence[Goal], each: bool) -> list[Joined] | None:
        """As `Joiner.ground`."""
        if not self.suit(goals[0]) or any(goal.inputs or goal.evidence for goal in goals):
            return None
        queries, hidden = [goal.query for goal in goals], [goal.hide for goal in goals]
        return self._joiner.ground(queries, Budget(self._model.limits), each, hidden)

    def answers(self, goals: Sequence[Goal], each: bool, log: bool) -> Answers | None:
        """The values, or scores if `log`, of what `ground` finds."""
        if (parts := self.ground(goals, each)) is None:
            return None
        values = [self._labels_of(x).values(self._model.resources(), x, log) for x in parts]
        return Answers(
            np.concatenate([part.goals for part in parts]),
            np.hstack([part.arguments for part in parts]),
            values[0] if len(parts) == 1 else torch.cat(values),
        )

    def unproved_scores(self, query: Term, arguments: Column) -> Tensor:
        """The scores of goals like `query`, with these arguments, if they have no proof."""
        part = self._joiner.unproved(query, arguments)
        return self._labels_of(part).values(self._model.resources(), part, log=True)

    def make_parameters(self, parts: Sequence[Joined], queries: Sequence[Term] = ()) -> bool:
        """Make those of some answers, and of `queries` should they have none.

        It tells whether the answers have labels other than numbers.
        """
        if queries:
            arguments = self.symbols.of_goals(queries, len(parts_of(queries[0])))
            parts = [*parts, self._joiner.unproved(queries[0], arguments)]
        own, labels = self._labels_of(parts[0]), np.concatenate([part.labels for part in parts])
        self._model.make_graph_parameters([own.make_parameters(self._model.resources(), labels)])
        return not own.are_numbers(labels)

    def _labels_of(self, part: Joined) -> JoinedLabels:
        if part.catalog is not self._labels.catalog:
            self._labels = JoinedLabels(part.catalog, self._translator)
        return self._labels
