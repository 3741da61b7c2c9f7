"""Folding each subformula that shares nothing with the rest into a single Boolean variable.

Such a subformula needs no search. Its gates are a d-DNNF as they stand. Chains, trees and joins of
tables vanish entirely.
"""

from collections import Counter
from itertools import chain

from nsprolog.circuit import ONE, Builder
from nsprolog.compile.problem import STAGE, Problem
from nsprolog.ground.formula import Body
from nsprolog.limits import Budget


def fold_private(problem: Problem, gates: Builder, budget: Budget) -> None:
    """Rewrite `problem` so that a body has at most one variable that nothing else mentions."""
    folder = _Folder(problem, gates)
    for count, atom in enumerate(list(problem.rules), 1):
        folder.fold(atom)
        if not count & 4095:
            budget.check(STAGE)


def literal_node(problem: Problem, gates: Builder, literal: int) -> int:
    """The circuit node for a leaf or its negation."""
    variable, outcome = problem.leaves[abs(literal)]
    labels = problem.labels[variable]
    if literal > 0:
        return labels[outcome]
    if len(labels) == 2:
        return labels[1 - outcome]
    return gates.sum_without(labels, [outcome])


class _Folder:
    def __init__(self, problem: Problem, gates: Builder) -> None:
        self.problem = problem
        self.gates = gates
        self.last_node = max(chain(problem.rules, problem.leaves), default=1)
        bodies = chain.from_iterable(problem.rules.values())
        self.uses = uses = Counter(map(abs, chain.from_iterable(bodies)))
        if problem.evidence:  # otherwise each answer is compiled on its own, and ties nothing
            uses.update(map(abs, chain(problem.answers, problem.evidence)))
        for node, (variable, _) in problem.leaves.items():
            if node != variable:
                uses[variable] += uses[node]
        # For each literal whose variable is mentioned once: the nodes where it holds and fails.
        self.private: dict[int, tuple[int, int]] = {}
        for node, (variable, _) in problem.leaves.items():
            if uses[variable] == 1:
                self._release(node)

    def fold(self, atom: int) -> None:
        problem, private = self.problem, self.private
        bodies = problem.rules[atom]
        unsettled = not private.keys().isdisjoint(chain.from_iterable(bodies))
        while unsettled:
            unsettled = False
            groups: dict[Body, list[list[int]]] = {}
            for body in bodies:
                own: list[int] = []
                rest: list[int] = []
                for literal in body:
                    (own if literal in private else rest).append(literal)
                groups.setdefault(tuple(rest), []).append(own)
            if len(groups) == 1 and () in groups and atom not in problem.cycles:
                del problem.rules[atom]
                self._define(atom, self._any(groups[()]))
                return
            bodies = []
            for shared, owns in groups.items():
                if not all(owns):
                    bodies.append(shared)
                elif len(owns) == 1 and len(owns[0]) == 1:
                    bodies.append((*shared, owns[0][0]))
                else:
                    self.last_node += 1
                    self.uses[self.last_node] = 1
                    self._define(self.last_node, self._any(owns))
                    bodies.append((*shared, self.last_node))
                if len(owns) > 1:
                    for literal in shared:
                        unsettled |= self._forget_uses(literal, len(owns) - 1)
        problem.rules[atom] = bodies

    def _forget_uses(self, literal: int, count: int) -> bool:
        """Count `literal` fewer times, and tell whether that made it private."""
        vertex = self.problem.vertex(literal)
        self.uses[vertex] -= count
        if self.uses[vertex] != 1 or vertex not in self.problem.labels:
            return False
        self._release(abs(literal))
        return True

    def _release(self, node: int) -> None:
        holds = literal_node(self.problem, self.gates, node)
        fails = literal_node(self.problem, self.gates, -node)
        self.private[node], self.private[-node] = (holds, fails), (fails, holds)

    def _define(self, node: int, labels: tuple[int, int]) -> None:
        self.problem.leaves[node] = node, 0
        self.problem.labels[node] = labels
        if self.uses[node] == 1:
            self.private[node], self.private[-node] = labels, labels[::-1]

    def _any(self, bodies: list[list[int]]) -> tuple[int, int]:
        """Where some body of private literals holds, and where none does."""
        private = self.private
        failures = [
            private[-body[0]] if len(body) == 1 else self._all([private[x] for x in body])[::-1]
            for body in bodies
        ]
        return self._all(failures)[::-1]

    def _all(self, pairs: list[tuple[int, int]]) -> tuple[int, int]:
        """The conjunction of independent events, as a balanced tree to keep the circuit shallow."""
        items, node = self.gates.items, self.gates.next_node
        remaining = iter(pairs)
        for (holds, fails), (also_holds, also_fails) in zip(remaining, remaining):
            items += (holds, also_holds), (fails, ONE, holds, also_fails)
            pairs.append((node, node + 1))
            node += 2
        return pairs[-1]
