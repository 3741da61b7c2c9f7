"""Goals as users give them, and the shapes that they share."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from nsprolog.errors import EvidenceError, Position, ProgramError, suggestion
from nsprolog.model.sharing.constants import ConstantAnalysis
from nsprolog.model.sharing.slots import fill, slot, tensor_slot
from nsprolog.syntax.operators import Operators
from nsprolog.syntax.printer import show
from nsprolog.syntax.reader import read_term
from nsprolog.syntax.terms import Struct, Term, Var, struct

Evidence: TypeAlias = Iterable[tuple[Term, bool]] | Mapping[Term, bool]


_QUOTED = re.compile(r"""['"`%$]|/\*""")
_INTEGER_ARGUMENT = re.compile(r"(?<=[(\[, ])([0-9]{1,18})(?=[)\],])")
_MOST_OUTLINES = 1000


class Goal(NamedTuple):
    """One example: a query, with its own evidence and tensors.

    query: text or a term. If it has free variables, it asks whether some instance holds.
    evidence: pairs of a goal and its truth value, which add to the program's.
    inputs: a tensor for each of some variables of the query and the evidence.
    position: where errors about this goal point.

    >>> Goal("alarm", evidence=[("burglary", True)]).query
    'alarm'
    """

    query: Term
    evidence: Evidence = ()
    inputs: Mapping[str, Any] | None = None
    position: Position | None = None


class Shape(NamedTuple):
    """A query and its evidence with placeholders, in a form that can be compared and hashed.

    symbols: the terms in prefix order. A compound is its name and arity, a variable is its number
        in a tuple, and a placeholder is itself.
    truths: the value of each observation.
    each: whether every instance of the query is a result, rather than their disjunction.
    """

    symbols: tuple[Any, ...]
    truths: tuple[bool, ...]
    each: bool

    def terms(self) -> tuple[Term, list[tuple[Term, bool]]]:
        """The query, and the evidence."""
        built: list[Term] = []
        names: dict[int, Var] = {}
        for symbol in reversed(self.symbols):
            if type(symbol) is tuple and len(symbol) == 1:
                symbol = names.setdefault(symbol[0], Var(f"_{symbol[0] + 1}"))
            elif type(symbol) is tuple:
                symbol = struct(symbol[0], tuple(built.pop() for _ in range(symbol[1])))
            built.append(symbol)
        query, *observed = reversed(built)
        return query, list(zip(observed, self.truths))

    def with_free_argument(self, place: int) -> "Shape":
        """The shape that asks for each value of an argument of the query, which is a constant."""
        at = 1
        while place:  # each symbol is one term, and a compound adds its arguments
            symbol = self.symbols[at]
            place += (symbol[1] if type(symbol) is tuple and len(symbol) == 2 else 0) - 1
            at += 1
        return Shape((*self.symbols[:at], (-1,), *self.symbols[at + 1 :]), self.truths, True)


def observations(evidence: Evidence) -> tuple[tuple[Term, bool], ...]:
    """Evidence as checked pairs."""
    pairs = tuple(evidence.items() if isinstance(evidence, Mapping) else evidence)
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2 or pair[1] not in (True, False):
            raise EvidenceError(f"evidence is pairs of a goal and True or False, not {pair!r}")
    return tuple((goal, bool(truth)) for goal, truth in pairs)


def as_term(goal: Any, operators: Operators) -> Term:
    """A goal, read if it is text."""
    if isinstance(goal, str):
        return read_term(goal, operators)
    if type(goal) is not Struct:
        raise ProgramError(f"a goal is text, a term or a Goal, not {type(goal).__name__}")
    return goal


class GoalReader:
    """Reads goals, and parses only once those whose texts differ in nothing but integer arguments.

    >>> reader = GoalReader(Operators())
    >>> [show(reader.read(text)) for text in ("p(x(1), 20)", "p(x(3), 4)")]
    ['p(x(1),20)', 'p(x(3),4)']
    """

    def __init__(self, operators: Operators) -> None:
        self._operators = operators
        self._outlines: dict[str, Term] = {}

    def read(self, goal: Any) -> Term:
        """A goal, read if it is text."""
        if not isinstance(goal, str) or _QUOTED.search(goal):
            return as_term(goal, self._operators)
        parts = _INTEGER_ARGUMENT.split(goal)
        integers = list(map(int, parts[1::2]))
        parts[1::2] = [f"'$slot'({number})" for number in range(len(integers))]
        text = "".join(parts)
        if text not in self._outlines:
            term = read_term(goal, self._operators)  # a fault is shown in the text as it was typed
            if len(self._outlines) < _MOST_OUTLINES and integers:
                self._outlines[text] = read_term(text, self._operators)
            return term
        return fill(self._outlines[text], integers.__getitem__)


_slot = lru_cache(maxsize=None)(slot)


def abstract(
    query: Term,
    evidence: Sequence[tuple[Term, bool]],
    inputs: Sequence[str],
    each: bool,
    analysis: ConstantAnalysis,
    keep_constants: bool = False,
) -> tuple[Shape, tuple[Term, ...]]:
    """The shape of a goal, and the constants that placeholders have replaced.

    The first placeholders are for the variables named in `inputs`, and the rest for the constants.
    """
    given = {name: tensor_slot(number) for number, name in enumerate(inputs)}
    names: dict[str, None] = {}
    free: dict[Term, int] = {}
    constants: dict[Any, int] = {}
    symbols = []
    for symbol, cell in analysis.scan([query, *(goal for goal, _ in evidence)]):
        if cell is not None and not keep_constants:
            symbol = _slot(constants.setdefault((symbol, cell), len(inputs) + len(constants)))
        elif type(symbol) is Var:
            names[symbol.name] = None
            symbol = given.get(symbol.name) or (free.setdefault(symbol, len(free)),)
        symbols.append(symbol)
    for name in inputs:
        if name not in names or name == "_":
            raise ProgramError(f"{show(query)} has no variable {name}{suggestion(name, names)}")
    if len(given) < len(inputs):
        raise ProgramError(f"an input is named twice in {list(inputs)}")
    shape = Shape(tuple(symbols), tuple(truth for _, truth in evidence), each)
    return shape, tuple(constant for constant, _ in constants)
