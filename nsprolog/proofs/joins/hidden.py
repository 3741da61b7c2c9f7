"""The facts that the examples of a batch hide."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nsprolog.ground.store import Predicate
from nsprolog.proofs.joins.catalog import Catalog
from nsprolog.proofs.joins.indexes import Column, Numbering, Places, block
from nsprolog.syntax.terms import Term

_MASK = 2**14 - 1
# The example that hides nothing.
NOBODY = -1


class Pairs:
    """Pairs of an example and the number of something that it hides."""

    def __init__(self, examples: Sequence[int], atoms: Column) -> None:
        self._pairs = Numbering(2)
        self._pairs.add(block([examples, atoms], len(atoms)))
        # Few atoms are hidden by anyone, so most rows need no look at the pairs.
        self._is_safe = np.ones(_MASK + 1, bool)
        self._is_safe[atoms & _MASK] = False

    def visible(self, examples: Column, rows: Places, atoms: Column) -> Any:
        """Whether the example of each of `rows` sees the atom that goes with it."""
        visible = self._is_safe.take(atoms & _MASK)
        suspects = np.flatnonzero(~visible)
        pairs = [examples.take(rows.take(suspects)), atoms.take(suspects)]
        visible[suspects] = self._pairs.find(block(pairs, len(suspects))) < 0
        return visible


class Hidden:
    """What the examples of a batch hide, given the facts of each.

    atoms: for some predicates, their atoms. symbols: the arguments of them all.
    """

    def __init__(self, catalog: Catalog, hidden: Sequence[Sequence[Term]] = ()) -> None:
        facts: dict[Predicate, list[tuple[int, Term]]] = {}
        for example, terms in enumerate(hidden):
            for fact in terms:
                predicate = catalog.purity.predicate(fact, catalog.theory.user)
                facts.setdefault(predicate, []).append((example, fact))
        self.atoms: dict[Predicate, Pairs] = {}
        owners, symbols = [], [np.empty(0, np.int32)]
        for predicate, pairs in facts.items():
            examples = [example for example, _ in pairs]
            args = catalog.symbols.of_goals([fact for _, fact in pairs], predicate.key[1])
            self.atoms[predicate] = Pairs(examples, catalog.atoms(predicate, args))
            owners += examples * len(args)
            symbols += list(args)
        self.symbols = Pairs(owners, np.concatenate(symbols))

    def concerned(self, examples: Column, anchors: Sequence[Column]) -> Column:
        """Each row's example, or `NOBODY` if no fact that it hides has one of the `anchors`."""
        rows = np.arange(len(examples))
        is_safe = [self.symbols.visible(examples, rows, column) for column in anchors]
        return np.where(np.logical_and.reduce(is_safe), np.int32(NOBODY), examples)
