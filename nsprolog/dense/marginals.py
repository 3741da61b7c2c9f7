"""Every marginal of a network, from one pass that sums its variables out and one pass back."""

from collections import Counter
from collections.abc import Sequence
from decimal import Context, Decimal
from functools import reduce

from nsprolog.dense.factors import ArrayFactors, DecimalFactors, Factor, Factors, OutOfRange, Scope
from nsprolog.dense.network import Network, Unsuited
from nsprolog.dense.plans import Plan, plans
from nsprolog.limits import Budget

STAGE = "contracting"
_WORTH_NUMPY = 25_000  # entries that decimals get through while numpy would load
_MOST_DECIMALS = 20_000_000
_ALLOWANCE, _ALLOWANCE_PER_RULE = 10_000_000, 200_000
_FLOAT_DIGITS = Context(prec=15)


def chances(
    network: Network, asked: Sequence[int], evidence: Sequence[int], budget: Budget
) -> list[Decimal] | None:
    """The probability of each literal given others, or `None` if those have the probability 0.

    >>> network = Network([((1,), (0.5, 0.5), ()), ((2,), (0.5, 0.5), (1,))])
    >>> [float(chance) for chance in chances(network, [1], [-2], Budget())]
    [0.3333333333333333]
    """
    variable = network.variable
    if any(literal > 0 and literal not in variable for literal in evidence):
        return None
    wanted = {variable[literal] for literal in asked if literal in variable}
    observed = {variable[literal] for literal in evidence if literal in variable}
    with budget.stage(STAGE) as sizes:
        states = {
            x: network.table(x).shape[-1] for x in sorted(network.ancestors(wanted | observed))
        }
        allowed = {x: set(range(states[x])) for x in observed}
        for literal in filter(variable.__contains__, evidence):
            allowed[variable[literal]].intersection_update(network.states(literal))
        masks = {x: [float(at in own) for at in range(states[x])] for x, own in allowed.items()}
        masks |= {x: [1.0] for x, count in states.items() if count == 1 and x not in masks}
        fixed = {x for x, mask in masks.items() if sum(mask) == 1}
        allowance = _ALLOWANCE + _ALLOWANCE_PER_RULE * len(network.rules)
        parts = plans(network, wanted - fixed, observed, fixed, allowance)
        cost = sum(plan.cost for plan in parts)
        sizes.update(variables=len(states), entries=int(cost))
        marginals = {x: list(map(Decimal, masks[x])) for x in fixed}
        for kind in [ArrayFactors] * (cost > _WORTH_NUMPY) + [DecimalFactors]:
            if kind is DecimalFactors and cost > _MOST_DECIMALS:
                raise Unsuited
            try:
                for plan in parts:
                    tree = _Tree(kind(states), budget)
                    if not tree.sum_out(network, plan, masks, fixed):
                        return None
                    marginals |= tree.marginals(plan.asked)
                break
            except OutOfRange:
                continue

    def chance(literal: int) -> Decimal:
        if literal not in variable:
            return Decimal(literal < 0)
        weights = marginals[variable[literal]]
        share = sum(map(weights.__getitem__, network.states(literal)), Decimal()) / sum(weights)
        return share if kind is DecimalFactors else _FLOAT_DIGITS.plus(share)

    return list(map(chance, asked))


class _Tree:
    """Factors, of which each but the tables is the product of two earlier ones."""

    def __init__(self, kind: Factors, budget: Budget) -> None:
        self.kind, self.budget = kind, budget
        self.factors: list[Factor] = []
        self.operands: dict[int, tuple[int, int]] = {}
        self.one = kind.factor((), [1.0])
        self._mentions: Counter[int] = Counter()

    def sum_out(
        self, network: Network, plan: Plan, masks: dict[int, list[float]], fixed: set[int]
    ) -> bool:
        """Multiply the tables out, and tell whether the evidence has a chance."""
        kind, factors = self.kind, self.factors
        for table in map(network.table, plan.variables):
            factor = kind.factor(table.scope, table.entries)
            for x in table.scope:
                if x in fixed or (x in masks and x == table.scope[-1]):
                    rest = tuple(y for y in factor.scope if y != x or x not in fixed)
                    factor = kind.contract(factor, kind.factor((x,), masks[x]), rest)
            factors.append(factor)
            self._mentions.update(factor.scope)
        rank = {x: at for at, x in enumerate(plan.order)}
        buckets: list[list[int]] = [[] for _ in range(len(rank) + 1)]

        def file(at: int) -> None:
            buckets[min(map(rank.__getitem__, factors[at].scope), default=-1)].append(at)

        for at in range(len(factors)):
            file(at)
        for bucket in filter(None, buckets[:-1]):
            bucket.sort(key=lambda at: kind.size(factors[at].scope))
            file(reduce(self._multiply, bucket) if bucket[1:] else self._multiply(*bucket))
        return all(kind.decimals(factors[at])[0] for at in buckets[-1])

    def _multiply(self, left: int, right: int | None = None) -> int:
        """Add a product, without the variables that no other factor has."""
        factors, mentions = self.factors, self._mentions
        if right is None:
            right = len(factors)
            factors.append(self.one)
        scopes = factors[left].scope + factors[right].scope
        mentions.subtract(scopes)
        scope = tuple(x for x in dict.fromkeys(scopes) if mentions[x])
        mentions.update(scope)
        self.operands[len(factors)] = left, right
        factors.append(self._contract(factors[left], factors[right], scope))
        return len(factors) - 1

    def marginals(self, asked: set[int]) -> dict[int, list[Decimal]]:
        """The weight of each state of some variables, each up to a constant."""
        factors, operands = self.factors, self.operands
        # A product's outside is needed anyway, so a table is used only where none has the variable.
        by_cost = sorted(
            range(len(factors)), key=lambda at: (at in operands, -self.kind.size(factors[at].scope))
        )
        source = {x: at for at in by_cost for x in factors[at].scope if x in asked}
        needed = set(source.values())
        for at, pair in operands.items():
            if not needed.isdisjoint(pair):
                needed.add(at)
        outside: dict[int, Factor] = {}
        found = {}
        for at in sorted(needed, reverse=True):
            rest = outside.pop(at, self.one)
            for x in factors[at].scope:
                if source.get(x) == at:
                    found[x] = self.kind.decimals(self._contract(factors[at], rest, (x,)))
            left, right = operands.get(at, (-1, -1))
            for own, other in (left, right), (right, left):
                if own in needed:
                    known = {*rest.scope, *factors[other].scope}
                    scope = tuple(filter(known.__contains__, factors[own].scope))
                    outside[own] = self._contract(rest, factors[other], scope)
        return found

    def _contract(self, left: Factor, right: Factor, scope: Scope) -> Factor:
        self.budget.check(STAGE)
        return self.kind.contract(left, right, scope)
