"""What a network says given some evidence: every marginal, or the best joint states."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from heapq import heappop, heappush
from itertools import count

from nsprolog.dense.factors import Factors
from nsprolog.dense.network import BayesNet, NotDense
from nsprolog.dense.orders import COST_OF_A_VARIABLE, MOST_AT_ONCE, order_for, orders
from nsprolog.dense.tree import STAGE, Allowed, ContractionTree, with_factors
from nsprolog.limits import Budget

_ALLOWANCE, _ALLOWANCE_PER_RULE = 10_000_000, 200_000


class Posterior:
    """A network and some literals that hold. An atom that it does not have holds nowhere.

    >>> network = BayesNet([((1,), (0.5, 0.5), ()), ((2,), (0.5, 0.5), (1,))])
    >>> [float(chance) for chance in Posterior(network, [-2], Budget()).chances([1])]
    [0.3333333333333333]
    """

    def __init__(self, network: BayesNet, evidence: Sequence[int], budget: Budget) -> None:
        self._network, self._budget = network, budget
        self._evidence = [literal for literal in evidence if literal in network.variable]
        self._is_absurd = any(x > 0 and x not in network.variable for x in evidence)
        self._observed = {network.variable[literal] for literal in self._evidence}
        self._allowance = _ALLOWANCE + _ALLOWANCE_PER_RULE * len(network.rules)

    def chances(self, asked: Sequence[int]) -> list[Decimal] | None:
        """The share that each literal has of the evidence, or `None` if that has no weight."""
        network, variable = self._network, self._network.variable
        wanted = {variable[literal] for literal in asked if literal in variable}

        def run(kind: Factors) -> list[Decimal] | None:
            marginals = {x: [Decimal(at in allowed[x]) for at in range(sizes[x])] for x in fixed}
            for order in parts:
                tree = ContractionTree(network, order, allowed, fixed, kind, self._budget)
                if not tree.total or self._is_absurd:
                    return None
                marginals |= tree.marginals(order.asked)
            return [kind.rounded(share(literal, marginals)) for literal in asked]

        def share(literal: int, marginals: dict[int, list[Decimal]]) -> Decimal:
            if literal not in variable:
                return Decimal(literal < 0)
            weights = marginals[variable[literal]]
            own = [Decimal(), *map(weights.__getitem__, network.states(literal))]
            return network.plus(own) / network.plus(weights)

        with self._budget.stage(STAGE) as stats:
            sizes, allowed, fixed = self._states(wanted)
            parts = orders(network, wanted - fixed, self._observed, fixed, self._allowance)
            stats.update(variables=len(sizes), entries=(cost := int(sum(x.cost for x in parts))))
            return with_factors(sizes, cost, run)

    def best(self, atoms: Sequence[int], top: int) -> list[tuple[Decimal, set[int]]]:
        """The `top` most probable sets of those among some atoms that hold, with their chances.

        The evidence must be possible. After the best, each comes from a part of what is left.
        """
        by_variable: dict[int, list[int]] = {}
        for atom in filter(self._network.variable.__contains__, dict.fromkeys(atoms)):
            by_variable.setdefault(self._network.variable[atom], []).append(atom)
        self._network = network = self._network.copy()
        views = dict(map(network.view, by_variable, by_variable.values()))

        def run(kind: Factors) -> list[tuple[Decimal, set[int]]]:
            whole = ContractionTree(network, summing, allowed, fixed, kind, self._budget).total
            queue: list[tuple[Decimal, int, Allowed, dict[int, int]]] = []
            found, ties = list[tuple[Decimal, set[int]]](), count()

            def consider(part: Allowed) -> None:
                tree = ContractionTree(network, order, part, fixed, kind, self._budget, free)
                if tree.total:
                    heappush(queue, (-tree.total, next(ties), part, tree.best_states()))

            consider({x: set(range(sizes[x])) for x in free} | allowed)
            while queue and len(found) < top:
                weight, _, part, states = heappop(queue)
                chosen = states | {x: min(allowed[x]) for x in views.keys() - free}
                holding = {views[x][at] for x, at in chosen.items() if at in views[x]}
                found.append((kind.rounded(-weight / whole), holding))
                for x, state in states.items() if len(found) < top else ():
                    if len(part[x]) > 1:
                        consider(part | {x: part[x] - {state}})
                    part = part | {x: {state}}
            return found

        with self._budget.stage(STAGE) as stats:
            sizes, allowed, fixed = self._states(views)
            free = views.keys() - fixed
            summing = order_for(network, set(), self._observed, fixed)
            order = order_for(network, set(views), self._observed, fixed, last=free)
            runs = 1 + (top - 1) * len(free)
            cost = summing.cost + runs * order.cost
            steps = (runs - 1) * len(sizes) * COST_OF_A_VARIABLE
            if max(order.cost, summing.cost) > MOST_AT_ONCE or cost + steps > self._allowance:
                raise NotDense
            stats.update(variables=len(sizes), entries=int(cost))
            return with_factors(sizes, cost, run)

    def _states(self, wanted: Iterable[int]) -> tuple[dict[int, int], Allowed, set[int]]:
        """The sizes of the variables that matter, the states left to some, and those with one."""
        network = self._network
        variables = sorted(network.ancestors({*wanted, *self._observed}))
        sizes = {x: network.table(x).shape[-1] for x in variables}
        allowed = {x: set(range(n)) for x, n in sizes.items() if x in self._observed or n == 1}
        for literal in self._evidence:
            allowed[network.variable[literal]].intersection_update(network.states(literal))
        return sizes, allowed, {x for x, states in allowed.items() if len(states) == 1}
