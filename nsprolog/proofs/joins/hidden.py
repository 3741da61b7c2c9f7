"""The facts that the examples of a batch hide."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nsprolog.ground.store import Predicate
from nsprolog.proofs.joins.catalog import Catalog
from nsprolog.proofs.joins.indexes import Column, Numbering, Places, block
from nsprolog.syntax.terms import Term

_MASK = 2**14 - 1


class Hidden:
    """Pairs of an example and the number of an atom that it hides."""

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


def hidden_atoms(catalog: Catalog, hidden: Sequence[Sequence[Term]]) -> dict[Predicate, Hidden]:
    """What is hidden of each predicate, given the facts that each example hides."""
    facts: dict[Predicate, list[tuple[int, Term]]] = {}
    for example, terms in enumerate(hidden):
        for fact in terms:
            predicate = catalog.purity.predicate(fact, catalog.theory.user)
            facts.setdefault(predicate, []).append((example, fact))
    found = {}
    for predicate, pairs in facts.items():
        args = catalog.symbols.of_goals([fact for _, fact in pairs], predicate.key[1])
        found[predicate] = Hidden([x for x, _ in pairs], catalog.atoms(predicate, args))
    return found
