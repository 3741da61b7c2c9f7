"""The order in which to sum variables out, and which of them to treat together."""

from collections.abc import Set
from functools import partial
from math import inf
from typing import NamedTuple

from nsprolog.compile.graphs import along_tree, graph_of, min_fill
from nsprolog.dense.network import BayesNet, NotDense

# Costs are in entries of the tables that elimination visits, at a few nanoseconds each.
COST_OF_A_VARIABLE = 30_000  # what planning for one costs
MOST_AT_ONCE = 200_000_000


class Order(NamedTuple):
    """Variables whose tables give the marginals of those `asked`, and an order to sum them out."""

    variables: list[int]
    asked: set[int]
    sequence: list[int]
    cost: float


def orders(
    network: BayesNet, asked: set[int], observed: set[int], fixed: set[int], allowance: float
) -> list[Order]:
    """Orders that cover `asked` between them. The states of `fixed` variables are known.

    What a variable depends on may be far narrower than the whole network, so a wide one is halved.
    """

    order = partial(order_for, network, observed=observed, fixed=fixed)

    def halved(whole: Order) -> list[Order]:
        inner = {parent for variable in whole.variables for parent in network.parents[variable]}
        ends = sorted(whole.asked - inner - observed)
        if whole.cost > 4 * COST_OF_A_VARIABLE * len(whole.variables) and len(ends) > 1:
            first = whole.asked & network.ancestors([*ends[: len(ends) // 2], *observed])
            halves = [order(first), order(whole.asked - first)]
            if whole.cost > MOST_AT_ONCE or sum(half.cost for half in halves) < whole.cost:
                return [part for half in halves for part in halved(half)]
        if whole.cost > min(MOST_AT_ONCE, allowance):
            raise NotDense
        return [whole]

    whole = order(asked)
    if whole.cost > MOST_AT_ONCE and order(set()).cost > MOST_AT_ONCE:
        raise NotDense
    found = halved(whole)
    if sum(each.cost for each in found) > allowance:
        raise NotDense
    return found


def order_for(
    network: BayesNet,
    asked: set[int],
    observed: set[int],
    fixed: set[int],
    last: Set[int] = frozenset(),
) -> Order:
    """One order for all of `asked`, in which the `last` variables follow their neighbours."""
    variables = sorted(network.ancestors(asked | observed))
    tables = list(map(network.table, variables))
    sizes = {table.scope[-1]: table.shape[-1] for table in tables}
    graph = graph_of([x for x in table.scope if x not in fixed] for table in tables)

    best: tuple[float, list[int]] = inf, []
    for weights in sizes, None:
        if (sequence := min_fill(graph, weights, last)) is not None:
            best = min(best, along_tree(graph, sequence, sizes))
        if best[0] < COST_OF_A_VARIABLE * len(variables):
            break
    return Order(variables, asked, best[1], best[0])
