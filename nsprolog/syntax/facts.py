"""Many ground facts at once, as columns."""

import re
from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

from nsprolog.errors import Source
from nsprolog.syntax.literals import simple_constant
from nsprolog.syntax.operators import Operators
from nsprolog.syntax.terms import Real, Term

_MOST_KEPT = 200_000  # constants, so that equal ones share memory


class Facts(NamedTuple):
    """Rows of one predicate, perhaps with a weight and a place in a file for each.

    places: the place of each row among those that were read with it, of any predicate.
    starts, ends: its offsets in the source. It has an end and `operators` if it is a clause there.
    is_named: whether the program chose the name, and not the data.
    """

    name: str
    columns: list[list[Term]]
    weights: Sequence[Term] | None
    places: Sequence[int]
    source: Source | None = None
    starts: Sequence[int] = ()
    ends: Sequence[int] = ()
    operators: Operators | None = None
    is_named: bool = True


class Constants(dict[str, Term]):
    """The term for the text of each simple argument. `KeyError` for a variable."""

    def __missing__(self, part: str) -> Term:
        if "9" < (text := part.lstrip())[0] <= "_":
            raise KeyError(part)
        if len(self) > _MOST_KEPT:
            self.clear()
        term = self[part] = simple_constant(text)
        return term


def facts_of(
    clauses: list[re.Match[str]], source: Source, operators: Operators, constants: Constants
) -> list[Facts] | None:
    """Plain clauses by predicate, if all are ground facts with arguments.

    The groups of each match are an empty start, the weight, the name, the arguments and the rest.
    """
    _, weights, names, texts, rests = zip(*map(re.Match.groups, clauses))
    if any(rests) or not all(texts) or "not" in names:
        return None
    starts, ends = list(map(re.Match.start, clauses, repeat(1))), list(map(re.Match.end, clauses))
    kinds = zip(names, map(str.count, texts, repeat(",")), map(bool, weights))
    groups: dict[tuple[str, int, bool], list[int]] = {}
    for place, kind in enumerate(kinds):
        groups.setdefault(kind, []).append(place)
    found = []
    for (name, commas, has_weights), places in groups.items():
        parts = ",".join(map(texts.__getitem__, places)).split(",")
        try:
            terms = list(map(constants.__getitem__, parts))
        except KeyError:
            return None
        columns = [terms[at :: commas + 1] for at in range(commas + 1)]
        own = list(map(Real, map(weights.__getitem__, places))) if has_weights else None
        begin, end = (list(map(offsets.__getitem__, places)) for offsets in (starts, ends))
        found.append(Facts(name, columns, own, places, source, begin, end, operators))
    return found
