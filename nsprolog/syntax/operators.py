"""The table of operators, which a program extends with op/3."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nsprolog.errors import ProgramError
from nsprolog.syntax.terms import Term, struct

MAX_PRIORITY = 1200
ARGUMENT_PRIORITY = 999
KINDS = ("xfx", "xfy", "yfx", "fy", "fx", "xf", "yf")

_DEFAULTS = (
    (1200, "xfx", ":- --> <-"),
    (1200, "fx", ":- ?-"),
    (1150, "fx", "dynamic discontiguous initialization meta_predicate multifile table"),
    (1105, "xfy", "|"),
    (1100, "xfy", ";"),
    (1050, "xfy", "-> *->"),
    (1000, "xfy", ", &"),
    # Above \+ for negated heads, and below the comma so that 0.3::a can be an argument.
    (975, "xfx", "::"),
    (900, "fy", "\\+ not"),
    (700, "xfx", "= \\= == \\== @< @> @=< @>= =.. =@= \\=@= is as =:= =\\= < > =< >="),
    (700, "yfx", "=>"),
    (600, "xfy", ":"),
    (500, "yfx", "+ - /\\ \\/ xor >< #"),
    (400, "yfx", "* / // mod rem div rdiv << >>"),
    (200, "xfx", "**"),
    (200, "xfy", "^"),
    (200, "fy", "- + \\"),
)


class Operator(NamedTuple):
    """An operator, with the highest priorities that its left and right operands may have."""

    priority: int
    kind: str
    left: int
    right: int


class Operators:
    """The standard operators and ProbLog's. Iteration gives (priority, kind, name).

    >>> operators = Operators()
    >>> operators.add(700, "xfx", "likes")
    >>> (700, "xfx", "likes") in operators
    True
    """

    def __init__(self) -> None:
        self.prefix: dict[str, Operator] = {}
        self.infix: dict[str, Operator] = {}
        self.postfix: dict[str, Operator] = {}
        for priority, kind, names in _DEFAULTS:
            self._table(kind).update(dict.fromkeys(names.split(), _operator(priority, kind)))

    def add(self, priority: int, kind: str, name: str) -> None:
        """Declare an operator as op/3 does. Priority 0 removes it."""
        if not 0 <= priority <= MAX_PRIORITY:
            raise ProgramError(f"an operator's priority is an integer from 0 to {MAX_PRIORITY}")
        if kind not in KINDS:
            raise ProgramError(f"an operator's type is one of {', '.join(KINDS)}")
        if name in (",", "|", "[]", "{}"):
            raise ProgramError(f"op/3 cannot change '{name}'")
        if priority:
            self._table(kind)[name] = _operator(priority, kind)
        else:
            self._table(kind).pop(name, None)

    def is_declaration(self, name: str) -> bool:
        """Whether `name` is a prefix word like ``table``, which is often an ordinary atom too."""
        if name not in self.prefix or name in self.infix or name in self.postfix:
            return False
        return self.prefix[name].priority > ARGUMENT_PRIORITY and name[:1].isalpha()

    def __iter__(self) -> Iterator[tuple[int, str, str]]:
        tables = (self.prefix, self.infix, self.postfix)
        return iter([(op.priority, op.kind, name) for t in tables for name, op in t.items()])

    def _table(self, kind: str) -> dict[str, Operator]:
        if len(kind) == 3:
            return self.infix
        return self.prefix if kind[0] == "f" else self.postfix


def joined(terms: Sequence[Term], operator: str) -> Term:
    """One or more terms joined by a right-associative operator: the inverse of `operands`.

    >>> joined(["a", "b", "c"], ",").args[0]
    'a'
    """
    whole = terms[-1]
    for term in reversed(terms[:-1]):
        whole = struct(operator, (term, whole))
    return whole


def _operator(priority: int, kind: str) -> Operator:
    return Operator(priority, kind, priority - (kind[0] != "y"), priority - (kind[-1] != "y"))


DEFAULT_OPERATORS = Operators()
