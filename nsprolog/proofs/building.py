"""From the formula of a search for proofs to the graph that is evaluated."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from nsprolog.circuit import FIRST_LABEL, ONE, ZERO
from nsprolog.errors import Position
from nsprolog.ground.faults import indicator
from nsprolog.ground.formula import Body, Outcome
from nsprolog.proofs.graph import ProofGraph, Rules, Stratum
from nsprolog.proofs.solver import ProofFormula


class _Level(NamedTuple):
    depth: int
    cycle: str | None = None
    position: Position | None = None


class Reduced:
    """The part of a formula that some literals need, without factors of one or terms of zero.

    meaning: for each node, `ZERO`, `ONE`, or the node that has its value. The formula's nodes
        start at `FIRST_LABEL` too, so these cannot be confused.
    rules: the products of each node that is left. A complement's is its negated literal.
    complements: where each of those is written.
    choices: the numbers of the choices whose labels are used.
    """

    def __init__(self, formula: ProofFormula, literals: Sequence[int]) -> None:
        self.formula = formula
        self.meaning: dict[int, int] = {}
        self.rules: dict[int, list[Body]] = {}
        self._levels: dict[int, _Level] = {}
        self._weighted: set[int] = set()
        for component in formula.components(literals):
            node = component[0]
            if type(formula.nodes[node]) is Outcome:
                self.meaning[node] = node
                self._weighted.add(node)
            elif len(component) > 1 or node in formula.children(node):
                self._add_cycle(component)
            else:
                self._add(node)
        self.roots = [self._meaning_of(literal) for literal in literals]
        self._keep_used()

    def graph(self, outcome_counts: Sequence[int]) -> ProofGraph:
        """The graph, given the number of labels of each of the `choices`."""
        starts = list(accumulate(outcome_counts, initial=FIRST_LABEL))
        firsts, numbers = dict(zip(self.choices, starts)), {ZERO: ZERO, ONE: ONE}
        for node in self._outcomes:
            choice, head = self.formula.nodes[node]
            numbers[node] = firsts[choice] + head  # type: ignore[operator]
        levels: dict[_Level, list[int]] = {}
        for node in self.rules:
            levels.setdefault(self._levels[node], []).append(node)
        strata, first = [], starts[-1]
        for level in sorted(levels, key=lambda level: level.depth):
            nodes = range(first, first := first + len(levels[level]))
            numbers.update(zip(levels[level], nodes))
            alike: dict[tuple[int, bool], list[tuple[int, ...]]] = {}
            for node in levels[level]:
                for body in self.rules[node]:
                    row = numbers[node], *[numbers[abs(factor)] for factor in body or (ONE,)]
                    alike.setdefault((len(row), bool(body) and body[0] < 0), []).append(row)
            rules = []
            for (_, complement), rows in sorted(alike.items()):
                heads, *factors = map(list, zip(*rows))
                rules.append(Rules(heads, tuple(factors), complement))
            strata.append(Stratum(nodes, rules, level.cycle, level.position))
        return ProofGraph(list(outcome_counts), strata, [numbers[root] for root in self.roots])

    def _meaning_of(self, literal: int) -> int:
        meaning = self.meaning[abs(literal)]
        if literal > 0:
            return meaning
        return -meaning if meaning in self._weighted else ONE if meaning == ZERO else ZERO

    def _products(self, node: int) -> list[Body]:
        bodies: Any = self.formula.nodes[node]
        rows = (tuple(map(self._meaning_of, body)) for body in bodies)
        return [
            tuple([x for x in row if x != ONE]) if ONE in row else row
            for row in rows
            if ZERO not in row
        ]

    def _add(self, node: int) -> None:
        products = self._products(node)
        if not products or products == [()]:
            self.meaning[node] = ONE if products else ZERO
        elif len(products) == 1 == len(products[0]) and products[0][0] > 0:
            self.meaning[node] = products[0][0]
        else:
            self.meaning[node], self.rules[node] = node, products
            self._place([node])

    def _add_cycle(self, component: list[int]) -> None:
        self.meaning.update(zip(component, component))
        products = {node: self._products(node) for node in component}
        # A negation that was taken to be open may have turned out false, and broken the cycle.
        if any(len(products[node]) < len(self.formula.nodes[node]) for node in component):
            self._add_remains(products)
        else:
            self.rules |= products
            self._place(component, is_cycle=True)

    def _add_remains(self, products: dict[int, list[Body]]) -> None:
        unproved, count = set(products), -1
        while len(unproved) != count:
            count = len(unproved)
            for node in list(unproved):
                if any(map(unproved.isdisjoint, products[node])):
                    unproved.remove(node)
        self.meaning.update(dict.fromkeys(unproved, ZERO))
        proved = [node for node in products if node not in unproved]
        self.rules |= {node: self._products(node) for node in proved}
        if proved:
            self._place(proved, is_cycle=True)

    def _place(self, nodes: list[int], is_cycle: bool = False) -> None:
        factors = {abs(factor) for node in nodes for body in self.rules[node] for factor in body}
        below = [self._levels[factor].depth for factor in factors if factor in self._levels]
        level = _Level(1 + max(below, default=0))
        if is_cycle:
            recursive = self.formula.recursive
            predicate = next((recursive[node] for node in nodes if node in recursive), None)
            rules = [] if predicate is None else predicate.rules
            clauses = [rule.clause for rule in rules if rule.clause.body != "true"]
            name = "a goal" if predicate is None else indicator(*predicate.key)
            level = _Level(level.depth, name, clauses[-1].position if clauses else None)
        self._levels.update(dict.fromkeys(nodes, level))
        if not factors.isdisjoint(self._weighted):
            self._weighted.update(nodes)

    def _keep_used(self) -> None:
        used = set(self.roots)
        pending = list(used)
        while pending:
            new = {abs(x) for body in self.rules.get(pending.pop(), ()) for x in body} - used
            used |= new
            pending += new
        self.rules = {node: products for node, products in self.rules.items() if node in used}
        nodes: Any = self.formula.nodes
        self._outcomes = [node for node in used if type(nodes[node]) is Outcome]
        self.choices = sorted({nodes[node].choice for node in self._outcomes})
        self.complements = [
            self.formula.negations.get(node)
            for node, products in self.rules.items()
            if products[0] and products[0][0] < 0
        ]
