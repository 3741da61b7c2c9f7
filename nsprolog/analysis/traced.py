"""The rules of a traced formula, without what only a trace needs and without repeats."""

from collections.abc import Iterable

from nsprolog.ground.formula import FALSE, TRUE, Body, Formula, Outcome
from nsprolog.ground.machine import Trace
from nsprolog.ground.relevance import relevant
from nsprolog.syntax.terms import Term

_MOST_ROUNDS = 20


class TracedProgram:
    """The nodes that some literals need.

    bodies: for each node that is not an outcome, its bodies, each with the number of its clause.
        Certain goals are left out. Nodes of the same atom, which different calls have made, are
        merged where they have the same definition.
    """

    def __init__(
        self, formula: Formula, trace: Trace, atoms: dict[int, Term], roots: Iterable[int]
    ) -> None:
        roots = list(roots)
        self._trace, self._atoms = trace, atoms
        self._formula = formula = relevant(formula, roots)
        self._same = {TRUE: TRUE, FALSE: FALSE}
        self.bodies: dict[int, dict[Body, int | None]] = {}
        for component in formula.components(roots):
            for node in component:
                self._add(node, is_cyclic=len(component) > 1 or node in formula.children(node))
        self._merge()
        self._keep_below(map(self.literal, roots))

    def literal(self, literal: int) -> int:
        """What stands for a literal of the formula here."""
        while self._same.get(literal, literal) != literal:
            literal = self._same[literal]
        return literal

    def _add(self, node: int, is_cyclic: bool) -> None:
        written = self._formula.nodes[node]
        if isinstance(written, Outcome) or node == TRUE:
            return
        bodies: dict[Body, int | None] = {}
        for body in written:
            clause = self._trace.clauses.get(body[0]) if body else None
            if (goals := self._simplified(body)) is not None:
                bodies.setdefault(goals, None if clause is None else clause.number)
        if () in bodies or node in self._trace.certain:
            self._replace(node, TRUE)
        elif not bodies:
            self._replace(node, FALSE)
        elif node in self._atoms or is_cyclic or list(map(len, bodies)) != [1]:
            self.bodies[node] = bodies
        else:
            self._replace(node, next(iter(bodies))[0])

    def _simplified(self, body: Body) -> Body | None:
        """A body without certain or repeated goals, or `None` if it cannot hold."""
        goals = tuple(dict.fromkeys(g for g in map(self.literal, body) if g != TRUE))
        return None if FALSE in goals else goals

    def _replace(self, node: int, literal: int) -> None:
        self._same[node], self._same[-node] = literal, -literal

    def _merge(self) -> None:
        """Start with one class per atom, and split classes until their members' rules agree."""
        first: dict[object, int] = {}
        leader = {n: first.setdefault(self._atoms[n], n) for n in self.bodies if n in self._atoms}
        shared = {leader[node] for node in leader if leader[node] != node}
        leader = {node: lead for node, lead in leader.items() if lead in shared}

        def class_of(literal: int) -> int:
            literal = self.literal(literal)
            lead = leader.get(abs(literal), abs(literal))
            return lead if literal > 0 else -lead

        for _ in range(_MOST_ROUNDS):
            first, refined = {}, {}
            for node, lead in leader.items():
                bodies = (frozenset(map(class_of, body)) for body in self.bodies[node])
                rules = frozenset(bodies)
                refined[node] = first.setdefault((lead, rules), node)
            if refined == leader:
                for node, lead in leader.items():
                    self._replace(node, lead)
                return
            leader = refined

    def _keep_below(self, roots: Iterable[int]) -> None:
        kept: dict[int, dict[Body, int | None]] = {}
        pending = list(map(abs, roots))
        for node in pending:
            if node in self.bodies and node not in kept:
                kept[node] = {}
                for body, clause in self.bodies[node].items():
                    if (goals := self._simplified(body)) is not None:
                        kept[node].setdefault(goals, clause)
                        pending += map(abs, goals)
        self.bodies = kept
