"""The evaluation of a proof graph on plain Python values."""

from collections.abc import Iterable
from decimal import localcontext
from typing import Any

from nsprolog.evaluate.proofs.scalar_fixpoints import settle
from nsprolog.proofs.graph import ProofGraph
from nsprolog.semirings.fixed.scalar import DECIMALS, ScalarSemiring


def solve(graph: ProofGraph, semiring: ScalarSemiring, labels: Iterable[Any]) -> list[Any]:
    """The decoded value of each root.

    >>> from decimal import Decimal
    >>> from nsprolog.proofs.graph import Rules, Stratum
    >>> from nsprolog.semirings import scalar_semiring
    >>> loop = Stratum(range(3, 4), [Rules([3], ([2],)), Rules([3], ([2], [3]))], "p/0")
    >>> solve(ProofGraph([1], [loop], [3]), scalar_semiring("probability"), [Decimal("0.999")])
    [999.0]
    """
    values = [semiring.zero, semiring.one, *labels]
    add, mul, value = semiring.add, semiring.mul, values.__getitem__
    with localcontext(DECIMALS):
        for stratum in graph.strata:
            if stratum.cycle:
                values += [semiring.zero] * len(stratum.nodes)
                settle(stratum, semiring, values, graph.budget)
                continue
            values += [None] * len(stratum.nodes)
            for heads, factors, complement in stratum.rules:
                terms: Iterable[Any] = map(value, factors[0])
                for column in factors[1:]:
                    terms = list(map(mul, terms, map(value, column)))
                for head, term in zip(heads, (1 - x for x in terms) if complement else terms):
                    values[head] = term if values[head] is None else add(values[head], term)
        return [semiring.decode(values[root]) for root in graph.roots]
