"""Goals that are grounded anew for each batch, by joins, in place of having a template."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from nsprolog.evaluate import dispatch
from nsprolog.ground.examples import ExampleDirectives, name_and_arity, predicate_of
from nsprolog.ground.store import Predicate
from nsprolog.ground.theory import Theory
from nsprolog.limits import Budget
from nsprolog.model.execution import Resources
from nsprolog.model.graph import Graph
from nsprolog.model.joined_labels import JoinedLabels
from nsprolog.model.translation import Translator
from nsprolog.proofs.joins.batch import Joined, join, pattern_of, unproved
from nsprolog.proofs.joins.database import Database
from nsprolog.proofs.joins.engine import TooLarge
from nsprolog.proofs.joins.indexes import Column
from nsprolog.proofs.joins.purity import Unsupported
from nsprolog.syntax.terms import Term

# With fewer facts, a template for each shape of goal is quicker.
MANY_FACTS = 200


class Answers(NamedTuple):
    """For each answer: its goal's place, its arguments' symbols [arity, answers], and its value."""

    goals: Column
    arguments: Column
    values: Tensor


class Joiner:
    """The joins of one version of a program. Each call takes goals of one `kind_of`."""

    def __init__(
        self, theory: Theory, directives: ExampleDirectives, translator: Translator
    ) -> None:
        self._theory, self._decoders, self._translator = theory, directives.decoders, translator
        self._hidden: set[Predicate] = set()
        self._suits: dict[Any, bool] = {}
        self._renew()

    def suits(self, query: Term) -> bool:
        """Whether the joins are likely to take a goal, and to gain."""
        try:
            if (kind := kind_of(query)) not in self._suits:
                self._suits[kind] = False
                purity = self._database.purity
                predicate = purity.predicate(query, self._theory.user)
                self._suits[kind] = (
                    purity.fact_count(predicate) >= MANY_FACTS and not purity.has_evidence
                )
        except Unsupported:
            return False
        return self._suits[kind]

    def ground(
        self, queries: Sequence[Term], hidden: Sequence[Sequence[Term]], each: bool, budget: Budget
    ) -> list[Joined] | None:
        """The goals' answers, in parts if they are many; `None` if the joins cannot take them."""
        if not self.suits(queries[0]):
            return None
        tables = {predicate_of(self._theory, fact) for facts in hidden for fact in facts}
        if self._database.is_full or not tables <= self._hidden:
            self._hidden = self._hidden | tables
            self._renew()
        decoder, parts, start, size = (
            self._decoders.get(name_and_arity(queries[0])),
            [],
            0,
            len(queries),
        )
        while start < len(queries):
            self._database.budget, span = budget, slice(start, start + size)
            try:
                with budget.stage("grounding"):
                    part = join(self._database, queries[span], hidden[span], each, decoder)
            except TooLarge:
                self._database.tables.clear()
                if not (size := size // 2):
                    return None
            except Unsupported:
                self._suits[kind_of(queries[0])] = False
                self._renew()
                return None
            except BaseException:
                self._renew()
                raise
            else:
                parts.append(part._replace(goals=part.goals + np.int32(start)))
                start += size
        return parts

    def unproved(self, model: Resources, query: Term, arguments: Column, log: bool) -> Tensor:
        """`values` for goals like `query`, with these arguments, if they have no proof."""
        return self.values(model, self._unproved(query, arguments), log)

    def values(self, model: Resources, part: Joined, log: bool) -> Tensor:
        """The values [answers, ...], or the scores if `log`."""
        table = self._labels.table(model, part.labels)
        values = (dispatch.log_scores if log else dispatch.values)(
            part.graph, model.semiring, table
        )
        wide = torch.promote_types(model.like.dtype, torch.float32)
        return values[0].to(wide) if values.is_floating_point() else values[0]

    def has_parameters(self, parts: Sequence[Joined]) -> bool:
        """Whether some answers have labels other than numbers."""
        choices = self._database.labels.choices
        labels = np.unique(np.concatenate([part.labels for part in parts])).tolist()
        return not all(
            isinstance(weight, float) for at in labels for weight in choices[at][0].weights
        )

    def make_parameters(
        self, model: Resources, parts: Sequence[Joined], query: Term, arguments: Column
    ) -> Graph:
        """As `JoinedLabels.make_parameters`, for some answers and for goals without any."""
        parts = [*parts, self._unproved(query, arguments)]
        labels = np.unique(np.concatenate([part.labels for part in parts]))
        return self._labels.make_parameters(model, labels)

    def _unproved(self, query: Term, arguments: Column) -> Joined:
        return unproved(self._database, arguments, self._decoders.get(name_and_arity(query)))

    def _renew(self) -> None:
        self._database = Database(self._theory, self._hidden)
        self.symbols = self._database.symbols
        self._labels = JoinedLabels(self._database.labels.choices, self._translator)


def kind_of(query: Term) -> Any:
    """A goal's predicate, and which of its arguments are bound."""
    return name_and_arity(query), pattern_of(query)
