"""Takes over the problog package's programs and ground formulas."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nsprolog.errors import ProgramError
from nsprolog.ground.theory import Theory
from nsprolog.ground.values import to_term
from nsprolog.interop.conversion import from_problog_term
from nsprolog.interop.package import problog_module
from nsprolog.io.python import users_code
from nsprolog.syntax.operators import joined
from nsprolog.syntax.terms import Term, arguments, is_ground, struct

_NODE = "problog_node"


def from_problog(theory: Theory, source: Any) -> None:
    """Add the clauses of a `LogicProgram`, or of a `LogicFormula` with its queries and evidence."""
    if isinstance(source, problog_module("formula").LogicFormula):
        clauses = list(_FormulaClauses(source))
    elif isinstance(source, problog_module("clausedb").ClauseDB):
        # Its clauses are rewritten: they lose their modules, and choices gain variables.
        raise ProgramError("a ClauseDB cannot be taken over; pass its program or a ground formula")
    elif isinstance(source, problog_module("program").LogicProgram):
        theory.directory = Path(source.source_root or ".")
        with users_code("reading the ProbLog program"):
            clauses = [from_problog_term(statement) for statement in source]
    else:
        kind = type(source).__name__
        raise ProgramError(f"expected a problog LogicProgram or LogicFormula, not a {kind}")
    for clause in clauses:
        theory.add_clause(clause)


def _rule(head: Term, body: Term) -> Term:
    return struct(":-", (head, body))


class _FormulaClauses:
    """A ground formula as a program with one atom for each node."""

    def __init__(self, formula: Any) -> None:
        self._formula = formula
        self._weights = formula.get_weights()
        self._queries = [self._positive(name, key) for name, key in formula.queries()]
        self._evidence = [
            (*self._positive(name, key), (sign > 0) != name.is_negated())
            for name, key, sign in formula.evidence_all()
            if sign
        ]
        # A fact keeps its name, unless that name also stands for something else.
        facts = {
            key: from_problog_term(node.name.with_probability(None))
            for key, node, kind in formula
            if kind == "atom" and node.name is not None and not node.name.is_negated()
        }
        named = {(name, key) for key, name in facts.items()}
        named.update(entry[:2] for entry in self._queries + self._evidence)
        uses = Counter(name for name, _ in named)
        self._names = {k: name for k, name in facts.items() if uses[name] == 1 and is_ground(name)}

    def _positive(self, name: Any, key: int | None) -> tuple[Term, int | None]:
        if name.is_negated():
            return from_problog_term(name.child), self._formula.negate(key)
        return from_problog_term(name.with_probability(None)), key

    def _literal(self, key: int | None) -> Term:
        if not key:
            return "fail" if key is None else "true"
        atom = self._names.get(abs(key), struct(_NODE, (abs(key),)))
        return atom if key > 0 else struct("\\+", (atom,))

    def __iter__(self) -> Iterator[Term]:
        grouped: set[int] = set()
        yield from self._disjunctions(grouped)
        for key, node, kind in self._formula:
            head = self._literal(key)
            if kind == "conj":
                yield _rule(head, joined([*map(self._literal, node.children), "true"], ","))
            elif kind == "disj":
                yield from (_rule(head, self._literal(child)) for child in node.children or [None])
            elif key not in grouped:
                yield self._fact(key)
        for name, key in dict.fromkeys(entry[:2] for entry in self._queries + self._evidence):
            if name != self._literal(key):
                yield _rule(name, self._literal(key))
        for name, _ in self._formula.queries():
            goal = from_problog_term(name)
            yield struct("query", ((arguments(goal, "::", 2) or (goal,))[-1],))
        for name, _, value in self._evidence:
            yield struct("evidence", (name, to_term(value)))

    def _disjunctions(self, grouped: set[int]) -> Iterator[Term]:
        for constraint in self._formula.constraints():
            if not isinstance(constraint, problog_module("constraint").ConstraintAD):
                raise ProgramError(f"the formula's constraint {constraint} is not supported")
            if constraint.is_nontrivial():
                keys, extra = sorted(constraint.nodes), constraint.extra_node
                grouped.update(keys, [extra])
                yield joined([self._fact(key) for key in keys], ";")
                if extra is not None:
                    none = joined([self._literal(-key) for key in keys], ",")
                    yield _rule(self._literal(extra), none)

    def _fact(self, key: int) -> Term:
        head, weight = self._literal(key), self._weights.get(key, True)
        if weight is None or weight is False:
            return _rule(head, "true" if weight is None else "fail")
        if weight is True:  # ProbLog's neutral weight
            return struct("::", (struct("labels", (1, 1)), head))
        is_number = isinstance(weight, int | float)
        return struct("::", (to_term(weight) if is_number else from_problog_term(weight), head))
