"""A proof as a tree of source clauses."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from nsprolog.errors import Position
from nsprolog.ground.clauses import Clause
from nsprolog.ground.database import DENIED, GIVEN
from nsprolog.ground.faults import callable_parts
from nsprolog.ground.formula import Body, Formula, Outcome
from nsprolog.ground.machine import Trace
from nsprolog.ground.unify import fresh_copy, unifiable
from nsprolog.io.display import show_value
from nsprolog.syntax.operators import Operators, joined
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Term, make_term, struct

_DEEPEST_DRAWN = 20
_WIDEST_ALIGNED = 60
_LONGEST_CLAUSE_DRAWN = 100
_DEEPEST_NEGATION = 4
_WIDEST_NEGATION = 6


class Step(NamedTuple):
    """One goal of a proof. The steps below it follow it, one level deeper.

    clause, file, line: the source clause that proves the goal. A negation has none.
    weight: that of the outcome which the step assumes, if it assumes one.
    repeated: the goal has been proved earlier in the tree, where its own steps are.
    """

    depth: int
    goal: str
    clause: str | None = None
    file: str | None = None
    line: int | None = None
    weight: float | None = None
    repeated: bool = False


def place_of(position: Position | None) -> tuple[str | None, int | None]:
    """The file and the line of a position, if there is one."""
    return (None, None) if position is None else (position.source.name, position.line)


class Narrator:
    """Turns derivations into steps. `weights` has those of each choice's outcomes, if known."""

    def __init__(
        self, formula: Formula, trace: Trace, operators: Operators, weights: dict[int, list[float]]
    ) -> None:
        self._formula, self._trace, self._operators = formula, trace, operators
        self._weights = weights
        self._by_number = {clause.number: clause for clause in trace.clauses.values()}
        self._sources: dict[Clause, tuple[str, str | None, int | None]] = {}

    def steps(self, goal: Term, root: int, bodies: dict[int, Body]) -> list[Step]:
        """The tree in preorder, for a proof of `goal` that uses these bodies."""
        atoms, parts = self._trace.atoms, self._spelt_out((root,), bodies)
        steps: list[Step] = []
        pending: list[tuple[int, int | Step]] = []
        if (
            len(parts) == 1
            and parts[0] in atoms
            and self._show(atoms[parts[0]]) == self._show(goal)
        ):
            pending.append((0, parts[0]))
        else:
            step, children = self._expand(goal, parts)
            steps.append(step)
            pending += [(1, child) for child in reversed(children) if child != step]
        told: set[int] = set()
        while pending:
            depth, node = pending.pop()
            if isinstance(node, Step):
                steps.append(node._replace(depth=depth))
                continue
            step, children = self._expand(
                self._term(node, 0), self._spelt_out(bodies[node], bodies)
            )
            steps.append(step._replace(depth=depth, repeated=node in told))
            if node not in told:
                told.add(node)
                pending += [(depth + 1, child) for child in reversed(children)]
        return steps

    def _spelt_out(self, body: Body, bodies: dict[int, Body]) -> list[int]:
        """A body in which each node without a name is replaced by its own body."""
        trace, parts, seen = self._trace, [], set()
        pending = list(reversed(body))
        while pending:
            literal = pending.pop()
            if literal in trace.atoms or literal in trace.clauses or literal not in bodies:
                parts.append(literal)
            elif literal not in seen:
                seen.add(literal)
                pending += reversed(bodies[literal])
        return parts

    def _expand(self, goal: Term, parts: Sequence[int]) -> tuple[Step, list[int | Step]]:
        """A goal's own step, and its children: atoms to expand, and finished steps."""
        steps: list[int | Step] = []
        places: dict[int, list[int]] = {}  # where each clause stands while it awaits its outcome
        first = self._trace.clauses.get(parts[0]) if parts else None
        if first is None or not any(unifiable(fresh_copy(head), goal) for head in first.heads):
            first = None
            steps.append(Step(0, self._show(goal)))
        for literal in parts:
            node = self._formula.nodes[abs(literal)]
            if literal < 0:
                steps.append(Step(0, self._show(self._term(literal, 0))))
            elif clause := self._trace.clauses.get(literal):
                places.setdefault(clause.number, []).append(len(steps))
                # A call that was not tabled left only its clause behind, and not its instance.
                shown = clause.heads[0] if steps else goal
                steps.append(Step(0, self._show(shown), *self._source(clause)))
            elif isinstance(node, Outcome):
                choice = self._formula.choices[node.choice]
                if not (waiting := places.get(choice.clause)):
                    waiting = [len(steps)]
                    clause = self._by_number.get(choice.clause)
                    source = self._source(clause) if clause else (None, *place_of(choice.position))
                    steps.append(Step(0, "", *source))
                weights = self._weights.get(node.choice)
                at = waiting.pop()
                steps[at] = steps[at]._replace(  # type: ignore[union-attr]
                    goal=self._show(choice.heads[node.head] if at else goal),
                    weight=weights[node.head] if weights else None,
                )
            else:
                steps.append(literal)
        assert isinstance(steps[0], Step)
        return steps[0], steps[1:]

    def _term(self, literal: int, depth: int) -> Term:
        """The goal that a literal stands for, shortened if it is large."""
        if literal < 0:
            return struct("\\+", (self._term(-literal, depth),))
        node = self._formula.nodes[literal]
        if literal in self._trace.atoms:
            return _as_written(self._trace.atoms[literal])
        if isinstance(node, Outcome):
            return self._formula.choices[node.choice].heads[node.head]
        if depth == _DEEPEST_NEGATION:
            return "..."

        def conjunction(body: Body) -> Term:
            goals = [goal for goal in body if goal not in self._trace.clauses]
            return _shortened(",", (self._term(goal, depth + 1) for goal in goals), "true")

        term = _shortened(";", map(conjunction, node), "fail")
        return term if len(self._show(term)) <= _LONGEST_CLAUSE_DRAWN else "..."

    def _source(self, clause: Clause) -> tuple[str, str | None, int | None]:
        if clause not in self._sources:
            sentence = clause.sentence
            written = ""
            if sentence is not None:
                written = sentence.position.source.text[sentence.position.offset : sentence.end]
            text = " ".join(line.strip() for line in written.split("\n"))
            if not written or ("%" in written and "\n" in written):  # a comment would swallow lines
                weighted = [struct("::", pair) for pair in zip(clause.weights, clause.heads)]
                head = joined(weighted or clause.heads, ";")
                whole = head if clause.body == "true" else struct(":-", (head, clause.body))
                text = f"{self._show(whole)}."
            self._sources[clause] = text, *place_of(clause.position)
        return self._sources[clause]

    def _show(self, term: Term) -> str:
        return show(term, self._operators)


def _as_written(atom: Term) -> Term:
    """Undo the names under which a predicate with negated heads keeps its two kinds of rules."""
    name, args = callable_parts(atom)
    if name.startswith(DENIED):
        return struct("\\+", (make_term(name.removeprefix(DENIED), args),))
    return make_term(name.removeprefix(GIVEN), args) if name.startswith(GIVEN) else atom


def _shortened(operator: str, terms: Iterator[Term], empty: Term) -> Term:
    items = list(islice(terms, _WIDEST_NEGATION + 1))
    if len(items) > _WIDEST_NEGATION:
        items[-1] = "..."
    return joined(items or [empty], operator)


def tree_lines(steps: Sequence[Step]) -> list[str]:
    """A tree as text: each goal with its weight, and beside it its place and its clause.

    >>> print(*tree_lines([Step(0, "q"), Step(1, "a", "0.3::a.", "x.pl", 1, 0.3)]), sep="\\n")
    q
    └─ a [0.3]  x.pl:1  0.3::a.
    """
    has_sibling: list[bool] = []  # for each level, whether a later step is on it
    goals = []
    for step in reversed(steps):
        has_sibling += [False] * (step.depth + 1 - len(has_sibling))
        del has_sibling[step.depth + 1 :]
        levels = has_sibling[1 : min(step.depth, _DEEPEST_DRAWN)]
        branch = "".join("│  " if more else "   " for more in levels)
        if step.depth > _DEEPEST_DRAWN:
            branch += f"({step.depth}) "
        elif step.depth:
            branch += "├─ " if has_sibling[-1] else "└─ "
        has_sibling[-1] = True
        weight = "" if step.weight is None else f" [{show_value(step.weight)}]"
        goals.append(f"{branch}{step.goal}{weight}")
    width = max((len(goal) for goal in goals if len(goal) <= _WIDEST_ALIGNED), default=0)
    lines = []
    for goal, step in zip(reversed(goals), steps):
        clause = step.clause or ""
        if len(clause) > _LONGEST_CLAUSE_DRAWN:
            clause = clause[:_LONGEST_CLAUSE_DRAWN] + "..."
        place = f"{step.file}:{step.line}  " if step.file else ""
        lines.append(f"{goal:{width}}  {'as above' if step.repeated else place + clause}".rstrip())
    return lines
