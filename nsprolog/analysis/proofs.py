"""Best-first search for the proofs of a literal in a traced formula.

A proof picks one body for each node that it needs, and no node may come to need itself. Its cost
is that of the outcomes that it assumes, each counted once however often it is used.
"""

from collections.abc import Callable, Iterator, Sequence
from heapq import heapify, heappop, heappush
from itertools import count
from typing import NamedTuple, TypeAlias

from nsprolog.analysis.mpe import Linked, items_of
from nsprolog.ground.formula import Body, Formula, Outcome
from nsprolog.ground.machine import Trace
from nsprolog.limits import Budget
from nsprolog.syntax.terms import Term

# The outcomes that a choice may have.
Assumption: TypeAlias = tuple[int, frozenset[int]]

_STEPS_BETWEEN_CHECKS = 20_000


class Derivation(NamedTuple):
    """A proof, as the body of each of its nodes and the literals at its leaves.

    The leaves leave each choice its `allowed` outcomes, apart from `negations` of derived goals.
    """

    cost: int
    bodies: dict[int, Body]
    leaves: tuple[int, ...]
    allowed: dict[int, frozenset[int]]
    negations: tuple[int, ...]


class Prover:
    """Finds the proofs of literals that are below `roots`.

    outcome_count: the number of outcomes of a choice.
    price: the cost of an assumption as a whole number, or `None` if it cannot hold. Whole numbers
        keep ties exact, so that the search can finish one proof before it starts its equals.
    price_negations: likewise for negations of derived goals. Only a guided search counts these.
    """

    def __init__(
        self,
        formula: Formula,
        roots: Sequence[int],
        trace: Trace,
        outcome_count: Callable[[int], int],
        price: Callable[[Assumption], int | None],
        price_negations: Callable[[list[int]], list[int | None]],
        budget: Budget,
    ) -> None:
        self._nodes, self._trace, self._budget = formula.nodes, trace, budget
        self._outcome_count, self._price = outcome_count, price
        self._assumptions: dict[int, Assumption | None] = {}
        self._estimates: dict[int, int] = {}
        self._options: dict[int, list[tuple[int, Body]]] = {}
        self.negations: list[int] = []
        rules = self._rules([node for part in formula.components(roots) for node in part])
        for literal, cost in zip(self.negations, price_negations(self.negations)):
            if cost is not None:
                self._estimates[literal] = cost
        self._estimate(rules)
        by_atom: dict[Term, list[int]] = {}  # each call that finds an atom has a node for it
        for node in self._options.keys() & trace.atoms.keys():
            by_atom.setdefault(trace.atoms[node], []).append(node)
        self._twins = {node: nodes for nodes in by_atom.values() if nodes[1:] for node in nodes}
        self.size = len(self._estimates)
        self.finished = False

    def proofs(self, root: int, steps: int, guided: bool) -> Iterator[Derivation]:
        """The proofs found within some steps. `finished` then says whether those were all.

        Unguided, they come strictly by cost. Guided, the search goes straight to cheap ones, but
        may pass over a proof that is cheaper only because its parts share assumptions.
        """
        estimates, order, weight = self._estimates, count(), int(guided)
        # An entry: priority, tie-breaker, cost, estimate of the rest, goals to do, decisions made.
        heap: list[tuple[int, int, int, int, Linked, Linked]] = []
        if root in estimates:
            heap.append((0, 0, 0, estimates[root], (root, None), None))
        self.finished, due = False, steps
        while heap and steps > 0:
            if steps < due:
                self._budget.check("searching for proofs")
                due = steps - _STEPS_BETWEEN_CHECKS
            _, _, cost, rest, goals, decisions = heappop(heap)
            decided, allowed = self._replay(decisions)
            # Below the goals of a node's body lies a mark, (node,), that closes the node.
            unfinished = {goal[0] for goal in items_of(goals) if type(goal) is tuple}
            steps -= 1 + len(decided) // 4
            while goals is not None:
                if heap and cost + weight * rest > heap[0][0]:
                    heappush(
                        heap, (cost + weight * rest, -next(order), cost, rest, goals, decisions)
                    )
                    break
                goal, goals = goals
                steps -= 1
                if type(goal) is tuple:
                    unfinished.remove(goal[0])
                    continue
                rest -= estimates[goal]
                if goal in unfinished or -goal in decided:
                    break
                if goal in decided:
                    continue
                if goal in self._options:
                    branches = []
                    options = self._open_options(goal, decided, unfinished)
                    if not options:
                        break
                    for estimate, body in options:
                        after: Linked = (goal,), goals
                        for literal in reversed(body):
                            after = literal, after
                        branches.append((rest + estimate, after, ((goal, body), decisions)))
                    steps -= len(branches)
                    for branch in branches[:0:-1]:
                        heappush(heap, (cost + weight * branch[0], -next(order), cost, *branch))
                    rest, goals, decisions = branches[0]
                    decided[goal] = options[0][1]
                    unfinished.add(goal)
                    continue
                assumption = self._assumptions[goal]
                extra = (
                    self._assume(assumption, allowed) if assumption else weight * estimates[goal]
                )
                if extra is None:
                    break
                cost, decided[goal], decisions = cost + extra, None, ((goal, None), decisions)
            else:
                if heap and cost > heap[0][0]:
                    heappush(heap, (cost, -next(order), cost, 0, None, decisions))
                else:
                    yield self._derivation(cost, decided, allowed)
        self.finished = not heap

    def _open_options(
        self, node: int, decided: dict[int, Body | None], unfinished: set[int]
    ) -> list[tuple[int, Body]]:
        """A node's bodies, given how the proof has dealt with other nodes of the same atom."""
        options, outline = self._options[node], self._outline
        for twin in self._twins.get(node, ()):
            if twin in unfinished:  # a body that the twin has too would make a detour
                its_own = {outline(body) for _, body in self._options[twin]}
                options = [option for option in options if outline(option[1]) not in its_own]
            elif body := decided.get(twin):
                options = [o for o in options if outline(o[1]) == outline(body)] or options
        return options

    def _outline(self, body: Body) -> tuple[Term, ...]:
        """What the same instance of a clause has in every call: its named parts."""
        atoms, clauses = self._trace.atoms, self._trace.clauses
        return tuple(
            atoms.get(goal, goal)
            for goal in body
            if goal in atoms or goal in clauses or goal > 0 and goal in self._assumptions
        )

    def _derivation(
        self, cost: int, decided: dict[int, Body | None], allowed: dict[int, frozenset[int]]
    ) -> Derivation:
        leaves = tuple(sorted(literal for literal, body in decided.items() if body is None))
        bodies = {node: body for node, body in decided.items() if body is not None}
        negations = tuple(leaf for leaf in leaves if self._assumptions[leaf] is None)
        return Derivation(cost, bodies, leaves, allowed, negations)

    def _replay(
        self, decisions: Linked
    ) -> tuple[dict[int, Body | None], dict[int, frozenset[int]]]:
        decided = dict(items_of(decisions))
        allowed: dict[int, frozenset[int]] = {}
        for choice, outcomes in filter(None, map(self._assumptions.get, decided)):
            allowed[choice] = allowed.get(choice, outcomes) & outcomes
        return decided, allowed

    def _assume(self, assumption: Assumption, allowed: dict[int, frozenset[int]]) -> int | None:
        """Narrow `allowed` by a leaf, and return what that costs, or `None` if it cannot hold."""
        choice, outcomes = assumption
        if choice not in allowed:
            allowed[choice] = outcomes
            return self._price(assumption)
        before = self._price((choice, allowed[choice])) or 0
        allowed[choice] &= outcomes
        after = self._price((choice, allowed[choice])) if allowed[choice] else None
        return None if after is None else after - before

    def _add_leaf(self, literal: int) -> None:
        node = self._nodes[abs(literal)]
        passed = set()
        while isinstance(node, list) and len(node) == 1:  # through the atom of a lone fact
            goals = [goal for goal in node[0] if goal not in self._trace.certain]
            if len(goals) != 1 or goals[0] < 0 or goals[0] in passed:
                break
            passed.add(goals[0])
            node = self._nodes[goals[0]]
        if not isinstance(node, Outcome):
            self._assumptions[literal] = None
            self.negations.append(literal)
            return
        outcomes = frozenset([node.head])
        if literal < 0:
            outcomes ^= frozenset(range(self._outcome_count(node.choice)))
        self._assumptions[literal] = node.choice, outcomes
        if outcomes and (price := self._price((node.choice, outcomes))) is not None:
            self._estimates[literal] = price

    def _rules(self, nodes: list[int]) -> list[tuple[int, Body]]:
        """The bodies of some nodes, after taking note of the leaves among and below them."""
        rules: list[tuple[int, Body]] = []
        for node in nodes:
            bodies = self._nodes[node]
            if isinstance(bodies, Outcome):
                self._add_leaf(node)
            else:
                rules += [(node, body) for body in bodies]
        for literal in {literal for _, body in rules for literal in body if literal < 0}:
            self._add_leaf(literal)
        return rules

    def _estimate(self, rules: list[tuple[int, Body]]) -> None:
        """Knuth's algorithm: each node's least cost if shared assumptions were paid for again."""
        estimates = self._estimates

        def entry(number: int) -> tuple[int, bool, int, int]:
            body = rules[number][1]
            height = 1 + max((heights.get(literal, 0) for literal in body), default=0)
            return sum(map(estimates.__getitem__, body)), not sure.issuperset(body), height, number

        sure: set[int] = set()
        heights: dict[int, int] = {}
        missing = [{literal for literal in body if literal not in estimates} for _, body in rules]
        users: dict[int, list[int]] = {}
        for number, literals in enumerate(missing):
            for literal in literals:
                users.setdefault(literal, []).append(number)
        heap = [entry(number) for number, literals in enumerate(missing) if not literals]
        heapify(heap)
        while heap:
            estimate, is_unsure, height, number = heappop(heap)
            node, body = rules[number]
            if node not in sure:  # one proof is enough for what holds in every world
                self._options.setdefault(node, []).append((estimate, body))
            if node not in estimates:
                estimates[node], heights[node] = estimate, height
                if not is_unsure:
                    sure.add(node)
                for user in users.get(node, ()):
                    missing[user].remove(node)
                    if not missing[user]:
                        heappush(heap, entry(user))
