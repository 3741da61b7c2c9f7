"""The labels that joins have met, as a tensor. Numbers and ``embed`` take no Python step each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nsprolog.errors import Error
from nsprolog.ground.formula import Choice
from nsprolog.ground.weights import Embedded
from nsprolog.model.batches import choice_table
from nsprolog.model.elements import ElementTable, Key
from nsprolog.model.execution import Execution, Resources
from nsprolog.model.graph import Graph
from nsprolog.model.translation import Translator
from nsprolog.proofs.joins.indexes import Column, grown
from nsprolog.semirings.labels import fact_labels, project
from nsprolog.syntax.terms import is_fixed


class JoinedLabels:
    """Follows a growing list of choices, each with the head whose label is meant."""

    def __init__(self, choices: Sequence[tuple[Choice, int]], translator: Translator) -> None:
        self._choices, self._translator = choices, translator
        self._keys: list[Key | None] = []
        # For each label: its number, or NaN; and its row in the table `_places`, or -1.
        self._numbers, self._rows = np.empty(0), np.empty(0, np.intp)
        self._places: Any = None

    def table(self, model: Resources, labels: Column) -> Tensor:
        """The elements [1, labels, dim]."""
        if not len(labels):
            return Execution(model, Graph()).label_like.new_zeros(1, 0, model.semiring.dim)
        numbers, rows = self._look_up(model, labels)
        written, embedded = np.flatnonzero(numbers == numbers), np.flatnonzero(rows >= 0)
        others = np.flatnonzero((numbers != numbers) & (rows < 0))
        graph, nodes = self._translator.graph([self._choices[n][0] for n in labels[others]])
        execution, semiring = Execution(model, graph), model.semiring
        like = execution.label_like
        parts = []
        if len(written):
            weights = torch.as_tensor(numbers[written], dtype=like.dtype, device=like.device)
            parts.append(fact_labels(semiring, weights)[:, 0])
        if len(embedded):
            parts.append(project(semiring, _table(model).at(rows[embedded]).to(like.dtype)))
        if len(others):
            pairs = [self._choices[number] for number in labels[others]]
            counts = [head + 1 for _, head in pairs]
            parts.append(choice_table(execution, nodes, counts, True)[0, np.cumsum(counts) - 1])
        places = np.empty(len(labels), np.intp)
        places[np.concatenate([written, embedded, others])] = np.arange(len(labels))
        return torch.cat(parts).index_select(0, torch.as_tensor(places, device=like.device))[None]

    def make_parameters(self, model: Resources, labels: Column) -> Graph:
        """Make the rows that some labels lack, and return the graph of those of other kinds."""
        numbers, rows = self._look_up(model, labels)
        lacking = labels[(numbers != numbers) & (rows < 0)].tolist()
        model.elements.make(model.semiring, filter(None, map(self._keys.__getitem__, lacking)))
        others = [self._choices[number][0] for number in lacking if not self._keys[number]]
        return self._translator.graph(others)[0]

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
                    key = Key.of(weight)  # type: ignore[arg-type]
            except Error:  # the translator says so, with the place, if the label is needed
                pass
            self._keys.append(key)
        if (places := _table(model).places) is not self._places:
            self._places, self._rows[:] = places, -1
        numbers = self._numbers.take(labels)
        for number in labels[(numbers != numbers) & (self._rows.take(labels) < 0)].tolist():
            if key := self._keys[number]:
                self._rows[number] = places.get(key.name, -1)
        return numbers, self._rows.take(labels)


def _table(model: Resources) -> ElementTable:
    assert isinstance(model.elements, ElementTable)
    return model.elements
