"""Multiplying a network's tables out two at a time, and reading the products on the way back."""

from collections import Counter
from collections.abc import Callable, Iterable, Set
from decimal import Decimal
from functools import reduce
from itertools import product
from typing import TypeAlias, TypeVar

from nsprolog.dense.factors import ArrayFactors, DecimalFactors, Factor, Factors, OutOfRange, Scope
from nsprolog.dense.network import BayesNet, NotBayesian
from nsprolog.dense.orders import Order
from nsprolog.limits import Budget

STAGE = "contracting"
T = TypeVar("T")
# For some variables, the states that each may have.
Allowed: TypeAlias = dict[int, set[int]]

_WORTH_NUMPY = 25_000  # entries that decimals get through while numpy would load
_MOST_DECIMALS = 20_000_000


def with_factors(sizes: dict[int, int], cost: float, run: Callable[[Factors], T]) -> T:
    """What `run` gives with the kind of factors that suits this much work, and has the range."""
    if cost > _WORTH_NUMPY:
        try:
            return run(ArrayFactors(sizes))
        except OutOfRange:
            if cost > _MOST_DECIMALS:
                raise NotBayesian from None
    return run(DecimalFactors(sizes))


class ContractionTree:
    """Factors, of which each but the tables is the product of two earlier ones.

    The states of `fixed` variables are known. The `maximised` ones take their best states, once
    the others are summed out. `total` is what all of this comes to.
    """

    def __init__(
        self,
        network: BayesNet,
        order: Order,
        allowed: Allowed,
        fixed: Set[int],
        kind: Factors,
        budget: Budget,
        maximised: Set[int] = frozenset(),
    ) -> None:
        self._kind, self._budget, self._maximised = kind, budget, maximised
        self._plus, self._one = network.plus, kind.factor((), [1.0])
        self._factors = factors = list[Factor]()
        self._operands: dict[int, tuple[int, int]] = {}
        for variable in order.variables:
            scope, _, entries = network.table(variable)
            factor = self._restricted(kind.factor(scope, entries), allowed, fixed & {*scope})
            if variable in allowed and variable not in fixed:
                factor = self._contract(factor, self._mask(variable, allowed), factor.scope)
            factors.append(factor)
        self._mentions = Counter(x for factor in factors for x in factor.scope)
        rank = {x: at for at, x in enumerate(order.sequence)}
        buckets: list[list[int]] = [[] for _ in range(len(rank) + 1)]

        def file(at: int) -> None:
            buckets[min(map(rank.__getitem__, factors[at].scope), default=-1)].append(at)

        for at in range(len(factors)):
            file(at)
        for bucket in filter(None, buckets[:-1]):
            bucket.sort(key=lambda at: kind.size(factors[at].scope))
            file(reduce(self._multiply, bucket) if bucket[1:] else self._multiply(*bucket))
        self.total = Decimal(1)
        for at in buckets[-1]:
            self.total *= kind.decimals(factors[at])[0]

    def marginals(self, asked: set[int]) -> dict[int, list[Decimal]]:
        """The weight of each state of some variables, each up to a constant."""
        factors, operands, kind = self._factors, self._operands, self._kind
        # A product's outside is needed anyway, so a table is used only where none has the variable.
        by_cost = sorted(
            range(len(factors)), key=lambda at: (at in operands, -kind.size(factors[at].scope))
        )
        source = {x: at for at in by_cost for x in factors[at].scope if x in asked}
        needed = set(source.values())
        for at, pair in operands.items():
            if not needed.isdisjoint(pair):
                needed.add(at)
        outside: dict[int, Factor] = {}
        found = {}
        for at in sorted(needed, reverse=True):
            rest = outside.pop(at, self._one)
            for x in factors[at].scope:
                if source.get(x) == at:
                    found[x] = kind.decimals(self._contract(factors[at], rest, (x,)))
            left, right = operands.get(at, (-1, -1))
            for own, other in (left, right), (right, left):
                if own in needed:
                    known = {*rest.scope, *factors[other].scope}
                    scope = tuple(filter(known.__contains__, factors[own].scope))
                    outside[own] = self._contract(rest, factors[other], scope)
        return found

    def best_states(self) -> dict[int, int]:
        """States of the maximised variables at which the total is reached."""
        chosen: Allowed = {}
        for at in reversed(self._operands):
            pair, known = [self._factors[x] for x in self._operands[at]], self._factors[at].scope
            free = tuple({x: None for factor in pair for x in factor.scope if x not in known})
            if free and self._maximised >= {*free}:
                left, right = (self._restricted(x, chosen, {*known} & {*x.scope}) for x in pair)
                weights = self._kind.decimals(self._contract(left, right, free))
                rows = product(*(range(self._kind.sizes[x]) for x in free))
                _, states = max(zip(weights, rows), key=lambda entry: entry[0])
                chosen |= {x: {state} for x, state in zip(free, states)}
        return {x: min(states) for x, states in chosen.items()}

    def _multiply(self, left: int, right: int | None = None) -> int:
        """Add a product, without the variables that no other factor has."""
        factors, mentions, maximised = self._factors, self._mentions, self._maximised
        if right is None:
            right = len(factors)
            factors.append(self._one)
        scopes = factors[left].scope + factors[right].scope
        mentions.subtract(scopes)
        is_last = bool(maximised) and maximised >= {*scopes}
        scope = tuple(
            x for x in dict.fromkeys(scopes) if mentions[x] or (x in maximised and not is_last)
        )
        mentions.update(scope)
        self._operands[len(factors)] = left, right
        factors.append(self._contract(factors[left], factors[right], scope, is_last))
        return len(factors) - 1

    def _restricted(self, factor: Factor, allowed: Allowed, known: Iterable[int]) -> Factor:
        """A factor without some variables, of which each is allowed one state."""
        for x in known:
            rest = tuple(other for other in factor.scope if other != x)
            factor = self._kind.contract(factor, self._mask(x, allowed), rest, sum)
        return factor

    def _mask(self, variable: int, allowed: Allowed) -> Factor:
        states = range(self._kind.sizes[variable])
        return self._kind.factor((variable,), [float(x in allowed[variable]) for x in states])

    def _contract(self, left: Factor, right: Factor, scope: Scope, maxes: bool = False) -> Factor:
        self._budget.check(STAGE)
        return self._kind.contract(left, right, scope, max if maxes else self._plus)
