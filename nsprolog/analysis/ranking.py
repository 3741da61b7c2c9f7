"""The best proofs of each answer, by their probability given the evidence.

The search goes by costs, which treat a proof's assumptions as independent. That is exact for
many programs. For the others it finds candidates, whose probabilities are then worked out.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from nsprolog.analysis.distribution import Distribution
from nsprolog.analysis.proofs import Assumption, Derivation, Prover
from nsprolog.analysis.worlds import log_of
from nsprolog.ground.formula import Formula, Outcome
from nsprolog.ground.machine import Trace
from nsprolog.inference.answering import Inquiry

# The effort is shared between the answers. It counts work and not time, so that runs agree.
_STEPS_IN_ALL, _STEPS_PER_ANSWER, _STEPS_PER_NODE = 300_000, 2_000, 30
_CANDIDATES_IN_ALL = 300
_ELEMENTS_IN_ALL, _ELEMENTS_PER_NODE = 3_000_000, 100
_MOST_SUPPORT_BITS = 2**31
_COST_UNIT = 2.0**-40


class Ranking(NamedTuple):
    """Proofs with their log-probabilities, if they have any, and whether none is better."""

    proofs: list[tuple[float | None, Derivation]]
    is_exact: bool


class Ranker:
    """Ranks the proofs of `roots`.

    Without a `distribution`, they go by `weights` where those are costs, or else by their length.
    """

    def __init__(
        self,
        inquiry: Inquiry,
        formula: Formula,
        trace: Trace,
        roots: Sequence[int],
        distribution: Distribution | None,
        weights: dict[int, list[float]],
    ) -> None:
        self._distribution, self._shares = distribution, max(1, len(roots))
        weighting = inquiry.labelling.weighting
        self._costs = {} if weighting.complement else weights
        self._has_gains = any(min(row) < 0 for row in self._costs.values())  # these count as 0
        self._marginals: dict[int, list[float]] = {}
        if distribution is not None:
            self._marginals = dict(zip(distribution.numbers, distribution.marginals()))
        self._is_conditioned = bool(distribution and distribution.question.observations)
        counts = cache(lambda number: weighting.outcome_count(formula.choices[number]))
        prices = cache(self._price), self._price_negations
        self._prover = Prover(formula, roots, trace, counts, *prices, inquiry.budget)
        self._independent = _independent_nodes(formula, roots)
        work = 1 if distribution is None else 1 + distribution.circuit.element_count
        if self._prover.negations:  # each candidate may then need a circuit of its own
            work = 10 * work + _ELEMENTS_PER_NODE * self._prover.size
        self._candidates = min(_CANDIDATES_IN_ALL, _ELEMENTS_IN_ALL // work) // self._shares

    def best(self, root: int, top: int) -> Ranking:
        """The `top` best proofs that are found for a root. Those that cannot hold are left out."""
        found: dict[tuple[int, ...], Derivation] = {}
        steps = max(_STEPS_PER_ANSWER, _STEPS_IN_ALL // self._shares)
        is_ordered = root in self._independent and not self._is_conditioned
        wanted = top if is_ordered else max(top, self._candidates)
        allowance = steps + _STEPS_PER_NODE * top * self._prover.size
        bound = self._search(found, root, allowance, wanted, guided=True)
        if not (is_ordered or self._prover.finished):
            bound = math.inf
            if not self._is_conditioned:
                bound = self._search(found, root, steps, wanted, guided=False)

        candidates = sorted(found.values(), key=lambda derivation: derivation.cost)
        if (distribution := self._distribution) is None:
            is_exact = bound < math.inf and not self._has_gains
            return Ranking([(None, each) for each in candidates[:top]], is_exact)
        logs = [distribution.log_probability(d.allowed, d.negations) for d in candidates]
        ranked = [(log, each) for log, each in zip(logs, candidates) if log > -math.inf]
        ranked.sort(key=lambda pair: -round(pair[0], 11))
        last = ranked[top - 1][0] if len(ranked) >= top else -math.inf
        return Ranking([*ranked[:top]], last >= bound - 1e-8)

    def _search(
        self,
        found: dict[tuple[int, ...], Derivation],
        root: int,
        steps: int,
        wanted: int,
        guided: bool,
    ) -> float:
        """Add to `found`. The result bounds all other proofs, if they come in order."""
        seen = set()
        for derivation in self._prover.proofs(root, steps, guided):
            seen.add(derivation.leaves)
            found.setdefault(derivation.leaves, derivation)
            if len(seen) == wanted:
                return -derivation.cost * _COST_UNIT
        return -math.inf if self._prover.finished else math.inf

    def _price(self, assumption: Assumption) -> int | None:
        choice, outcomes = assumption
        if self._marginals:
            return _whole(-log_of(math.fsum(self._marginals[choice][o] for o in outcomes)))
        return _whole(min(self._costs[choice][o] for o in outcomes) if self._costs else 1)

    def _price_negations(self, literals: list[int]) -> list[int | None]:
        if self._distribution is None or not literals:
            return [0] * len(literals)
        return [_whole(-log) for log in self._distribution.log_marginals(literals)]


def _whole(cost: float) -> int | None:
    return None if cost == math.inf else round(min(max(cost, 0), 1e200) / _COST_UNIT)


def _independent_nodes(formula: Formula, roots: Sequence[int]) -> set[int]:
    """The nodes in whose proofs no two goals of a body can reach the same choice."""
    independent: set[int] = set()
    if len(formula.nodes) * len(formula.choices) > _MOST_SUPPORT_BITS:
        return independent
    supports: dict[int, int] = {}
    for component in formula.components(roots):
        whole, is_independent = 0, len(component) == 1
        for node in component:
            bodies = formula.nodes[node]
            if isinstance(bodies, Outcome):
                whole, bodies = 1 << bodies.choice, []
            for body in bodies:
                reached = 0
                for goal in body:
                    support = supports.get(abs(goal), 0)
                    if reached & support or (goal > 0 and goal not in independent):
                        is_independent = False
                    reached |= support
                whole |= reached
        supports.update(dict.fromkeys(component, whole))
        if is_independent:
            independent.update(component)
    return independent
