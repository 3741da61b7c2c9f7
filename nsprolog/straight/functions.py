"""The pure goals of a symbolic run, as functions from values to values."""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias

from nsprolog.ground.arithmetic import COMPARISONS, as_term
from nsprolog.ground.formula import FALSE
from nsprolog.ground.grounder import Grounder
from nsprolog.ground.patterns import Layout
from nsprolog.ground.unify import Terms, variant
from nsprolog.proofs.joins.purity import Unsupported
from nsprolog.straight.symbolic import Function
from nsprolog.syntax.terms import (
    Struct,
    Term,
    Var,
    fold,
    is_fixed,
    make_list,
    parts_of,
    split_list,
    struct,
    substitute,
    variables,
)

# From the values of the inputs to those of the outputs, or to `None` if the goal fails.
Solve: TypeAlias = Callable[[Terms], Terms | None]

_MOST_REMEMBERED = 500_000


class Functions:
    """Steps that differ only in their placeholders share what has been worked out.

    A search costs as much as many rows do, so `searches_left` must be granted.
    """

    def __init__(self, grounder: Grounder) -> None:
        self._grounder = grounder
        self.searches_left = 0.0
        self._known: dict[Terms, Solve] = {}

    def of(self, step: Function) -> Solve:
        """The function of a step."""
        inputs: dict[Term, Term] = {placeholder: Var() for placeholder in step.inputs}
        goal = _with_values(step.goal, inputs)
        key = variant((*inputs.values(), goal), [])[0]
        if key not in self._known:
            solve = self._compiled(goal, list(inputs.values()), variables(step.goal))
            self._known[key] = lru_cache(_MOST_REMEMBERED)(solve)
        return self._known[key]

    def _compiled(self, goal: Term, inputs: list[Term], outputs: list[Var]) -> Solve:
        layout = Layout()
        for variable in inputs:
            layout.place(variable)
        header = [None] * layout.first

        def frame(values: Terms) -> list[object]:
            return [*header, *values, *layout.template[len(values) :]]

        assert type(goal) is Struct
        if goal.name == "is" and outputs == [goal.args[0]]:
            calculate = layout.calculation(goal.args[1])
            return lambda values: (as_term(calculate(frame(values))),)
        if goal.name in (*COMPARISONS, "is", "=") and not outputs:
            left, right = goal.args
            if goal.name in COMPARISONS:
                holds, sides = COMPARISONS[goal.name], list(map(layout.calculation, goal.args))
                return lambda values: () if holds(*[x(frame(values)) for x in sides]) else None
            first = layout.builder([left])
            if goal.name == "=":
                second = layout.builder([right])
                return lambda values: () if first(env := frame(values)) == second(env) else None
            value = layout.calculation(right)
            return lambda values: (
                () if first(env := frame(values)) == (as_term(value(env)),) else None
            )
        build = layout.builder([struct("findall", (make_list(outputs), goal, Var()))])

        def search(values: Terms) -> Terms | None:
            self.searches_left -= 1
            if self.searches_left < 0:
                raise Unsupported
            (answer,) = [
                x for x in self._grounder.answers(*build(frame(values))) if x.literal != FALSE
            ]
            solutions = set(split_list(parts_of(answer.term)[2])[0])
            if len(solutions) > 1 or not all(map(is_fixed, solutions)):
                raise Unsupported
            return tuple(split_list(*solutions)[0]) if solutions else None

        return search


def function_of(term: Term, names: Terms) -> Callable[[Terms], Term]:
    """From values for its placeholders to a term. The parts that hold none are shared."""
    inputs: dict[Term, Term] = {name: Var() for name in names}
    general = _with_values(term, inputs)
    return lambda values: substitute(general, dict(zip(inputs.values(), values)).__getitem__)


def _with_values(term: Term, values: dict[Term, Term]) -> Term:
    def rebuilt(part: Term, args: list[Term]) -> Term:
        if type(part) is not Struct:
            return part
        return values[part] if part in values else struct(part.name, tuple(args))

    return fold(term, parts_of, rebuilt)
