"""The library's loops over lists, which a symbolic run writes out goal by goal."""

from collections.abc import Iterator

from nsprolog.ground.faults import callable_parts
from nsprolog.ground.store import Module, Predicate
from nsprolog.proofs.joins.purity import Purity, Unsupported
from nsprolog.syntax.terms import (
    NIL,
    Struct,
    Term,
    Var,
    arguments,
    deref,
    make_list,
    make_term,
    operands,
    split_list,
    struct,
)

_ARITIES = {"maplist": range(2, 6), "foldl": range(4, 7)}
REDUCTIONS = {"sum_list": "+", "sumlist": "+", "max_list": "max", "min_list": "min"}


class LoopingPurity(Purity):
    """A call graph that also sees through cuts, conditions, maplist and foldl."""

    has_loops = False

    def is_loop(self, goal: Term, module: Module) -> bool:
        """Whether a goal calls the library's maplist or foldl."""
        return (
            type(goal) is Struct
            and len(goal.args) in _ARITIES.get(goal.name, ())
            and self.is_library(goal, module)
        )

    def is_library(self, goal: Struct, module: Module) -> bool:
        """Whether the program leaves a goal's predicate to the library."""
        meaning = self.theory.resolve((goal.name, len(goal.args)), module)
        return isinstance(meaning, Predicate) and meaning.module.is_library

    def _calls(
        self, body: Term, module: Module, is_counted: bool
    ) -> Iterator[tuple[Predicate, bool]]:
        for goal in operands(body, ","):
            if parts := arguments(goal, "->", 2):
                yield from self._calls(struct(",", parts), module, is_counted)
            elif type(goal) is Struct and self.is_loop(goal, module):
                self.has_loops = True
                yield from self._calls(_applied(*goal.args), module, is_counted)
            elif goal != "!":
                yield from super()._calls(goal, module, is_counted)


def written_out(goal: Struct) -> list[Term]:
    """The goals that a call of maplist or foldl comes to.

    >>> from nsprolog.syntax.printer import show
    >>> from nsprolog.syntax.reader import read_term
    >>> [show(each) for each in written_out(read_term("maplist(f(a), [1, 2])"))[1:]]
    ['f(a,1)', 'f(a,2)']
    """
    closure, *lists = map(deref, goal.args)
    lists, ends = (lists[:-2], lists[-2:]) if goal.name == "foldl" else (lists, [])
    items, tail = split_list(lists[0])
    if tail != NIL:
        raise Unsupported
    columns = [items, *(list[Term](Var() for _ in items) for _ in lists[1:])]
    goals: list[Term] = [struct("=", (x, make_list(column))) for x, column in zip(lists, columns)]
    if ends:
        states = [ends[0], *(Var() for _ in items)]
        goals.append(struct("=", (ends[1], states[-1])))
        columns += states, states[1:]
    return goals + [_applied(closure, *row) for row in zip(*columns)]


def reduced(goal: Term) -> list[Term] | None:
    """The arithmetic that sum_list, max_list or min_list comes to; `None` for any other goal."""
    if type(goal) is not Struct or goal.name not in REDUCTIONS or len(goal.args) != 2:
        return None
    (items, tail), operator = split_list(goal.args[0]), REDUCTIONS[goal.name]
    if tail != NIL or not items:
        return None
    states: list[Term] = [0 if operator == "+" else items.pop(0), *(Var() for _ in items)]
    steps = zip(states, items, states[1:])
    goals: list[Term] = [struct("is", (new, struct(operator, (old, x)))) for old, x, new in steps]
    return [*goals, struct("=", (goal.args[1], states[-1]))]


def _applied(closure: Term, *more: Term) -> Term:
    if type(closure) not in (str, Struct):
        raise Unsupported
    name, args = callable_parts(closure)
    return make_term(name, (*args, *more))
