"""The labels that joins have met, as a tensor. Numbers and ``embed`` take no Python step each."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from nsprolog.errors import Error
from nsprolog.ground.weights import Embedded
from nsprolog.model.batches import choice_table, evaluate_table
from nsprolog.model.elements import ElementKey, ElementTable
from nsprolog.model.execution import Execution, Resources
from nsprolog.model.graph import Graph
from nsprolog.model.translation import Translator
from nsprolog.proofs.joins.batch import Joined
from nsprolog.proofs.joins.catalog import Catalog
from nsprolog.proofs.joins.indexes import Column, grown
from nsprolog.semirings.labels import fact_labels, project
from nsprolog.syntax.terms import is_fixed


class JoinedLabels:
    """Follows the growing list of labels in a catalog."""

    def __init__(self, catalog: Catalog, translator: Translator) -> None:
        self.catalog, self._choices, self._translator = catalog, catalog.labels.choices, translator
        self._keys: list[ElementKey | None] = []
        # For each label: its number, or NaN; and its row in the table `_places`, or -1.
        self._numbers, self._rows = np.empty(0), np.empty(0, np.intp)
        self._places: Any = None

    def values(self, model: Resources, part: Joined, log: bool) -> Tensor:
        """The values [answers, ...] of some joined goals, or their scores if `log`."""
        execution, table = self._table(model, part.labels)
        return evaluate_table(execution, part.graph, table, log)[0]

    def _table(self, model: Resources, labels: Column) -> tuple[Execution, Tensor]:
        """The elements [1, labels, dim], and the execution of those that need one."""
        numbers, rows = self._look_up(model, labels)
        written, embedded = np.flatnonzero(numbers == numbers), np.flatnonzero(rows >= 0)
        others = np.flatnonzero((numbers != numbers) & (rows < 0))
        graph, nodes = self._translator.graph([self._choices[n][0] for n in labels[others]])
        execution, semiring = Execution(model, graph), model.semiring
        like = execution.label_like
        parts = [like.new_zeros(0, semiring.dim)]
        if len(written):
            weights = torch.as_tensor(numbers[written], dtype=like.dtype, device=like.device)
            parts.append(fact_labels(semiring, weights)[:, 0])
        if len(embedded):
            parts.append(project(semiring, _rows_of(model).at(rows[embedded]).to(like.dtype)))
        if len(others):
            pairs = [self._choices[number] for number in labels[others]]
            counts = [head + 1 for _, head in pairs]
            parts.append(choice_table(execution, nodes, counts, True)[0, np.cumsum(counts) - 1])
        places = np.empty(len(labels), np.intp)
        places[np.concatenate([written, embedded, others])] = np.arange(len(labels))
        index = torch.as_tensor(places, device=like.device)
        return execution, torch.cat(parts).index_select(0, index)[None]

    def make_parameters(self, model: Resources, labels: Column) -> Graph:
        """Make the rows that some labels lack, and return the graph of those of other kinds."""
        numbers, rows = self._look_up(model, labels := np.unique(labels))
        lacking = labels[(numbers != numbers) & (rows < 0)].tolist()
        model.elements.make(model.semiring, filter(None, map(self._keys.__getitem__, lacking)))
        others = [self._choices[number][0] for number in lacking if not self._keys[number]]
        return self._translator.graph(others)[0]

    def are_numbers(self, labels: Column) -> bool:
        """Whether some labels, whose parameters have been made, are all written as numbers."""
        others = labels[np.isnan(self._numbers.take(labels))].tolist()
        return all(isinstance(w, float) for at in others for w in self._choices[at][0].weights)

    def _look_up(self, model: Resources, labels: Column) -> tuple[Any, Any]:
        self._numbers = grown(self._numbers, len(self._choices), np.nan)
        self._rows = grown(self._rows, len(self._choices), -1)
        for choice, head in self._choices[len(self._keys) :]:
            weight, key = choice.weights[head], None
            try:
                if len(choice.weights) == 1 and isinstance(weight, float):
                    model.semiring.weighting.check([weight])
                    self._numbers[len(self._keys)] = weight
                elif all(type(w) is Embedded and is_fixed(w.key) for w in choice.weights):
                    key = ElementKey.of(weight)  # type: ignore[arg-type]
            except Error:  # the translator says so, with the place, if the label is needed
                pass
            self._keys.append(key)
        if len(labels) and (places := _rows_of(model).places) is not self._places:
            self._places, self._rows[:] = places, -1
        numbers = self._numbers.take(labels)
        for number in labels[(numbers != numbers) & (self._rows.take(labels) < 0)].tolist():
            if key := self._keys[number]:
                self._rows[number] = places.get(key.name, -1)
        return numbers, self._rows.take(labels)


def _rows_of(model: Resources) -> ElementTable:
    assert isinstance(model.elements, ElementTable)
    return model.elements
