"""Finding the constants of a goal that the program only passes around.

Places between which a term can flow, such as the arguments of a call and of its clauses, form
one cell. A constant whose cell no builtin examines, and which the program does not itself put
there, is only ever compared with the goal's other constants. Swapping it for a placeholder
therefore changes nothing in the ground program but its name.
"""

from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import Any, TypeAlias

from nsprolog.errors import Source
from nsprolog.ground.clauses import Clause
from nsprolog.ground.store import Key
from nsprolog.ground.weights import Neural, TensorValue, parse_weight
from nsprolog.model.sharing.definitions import Definitions
from nsprolog.syntax.operators import Operators
from nsprolog.syntax.reader import read_terms
from nsprolog.syntax.terms import (
    NIL,
    Struct,
    Term,
    Var,
    arguments,
    operands,
    split_list,
    struct,
)

# How closely a cell is examined: its own constant, all but the tensors in it, or all of it.
_FREE, _NAME, _ARITHMETIC, _WHOLE = range(4)
_CONTROL = {",", ";", "->", "*->", "\\+", "not", "once", "ignore", "forall"}
_NUMERIC = {"is", "<", ">", "=<", ">=", "=:=", "=\\="}
# How terms flow through some builtins and library predicates. `examine` stands for any builtin.
_SIGNATURES = r"""
X = X.  X \= X.  X == X.  X \== X.  var(_).  nonvar(_).  ground(_).  is_list(_).
findall(X, Goal, L) :- Goal, L = [X|L].
aggregate_all(Spec, Goal, Result) :- Goal, examine(Spec, Result).
length(L, N) :- L = [_|L], examine(N).
member(X, L) :- L = [X|L].
last(L, X) :- L = [X|L].
select(X, L, L) :- L = [X|L].
append(L, L, L) :- L = [_|L].
reverse(L, L) :- L = [_|L].
permutation(L, L) :- L = [_|L].
nth0(N, L, X) :- L = [X|L], examine(N).
nth1(N, L, X) :- L = [X|L], examine(N).
"""


class Cell:
    """Places that may hold the same terms."""

    __slots__ = ("constants", "level", "merged", "parts")

    def __init__(self, level: int = _FREE) -> None:
        self.merged: Cell | None = None
        self.level = level
        self.constants: set[Term] = set()
        self.parts: dict[Key, list[Cell]] = {}

    def find(self) -> "Cell":
        """The cell that stands for all those merged with this one."""
        cell = self
        while cell.merged is not None:
            cell.merged = cell.merged.merged or cell.merged
            cell = cell.merged
        return cell


Symbols: TypeAlias = list[tuple[Any, Cell | None]]


class ConstantAnalysis:
    """The cells of the clauses that the goals so far can reach."""

    def __init__(self, definitions: Definitions, evidence: Iterable[Term]) -> None:
        self._definitions = definitions
        self._predicates: dict[Key, list[Cell]] = {}
        self._unread: list[Key] = []
        self._escaped: set[str] = set()
        self._callable: list[Key] = []
        # Also set once a goal is built at run time, since that could take a constant anywhere.
        self._blind = definitions.has_modules
        for goal in evidence:
            self._walk(goal, None, {})

    def scan(self, goals: Iterable[Term]) -> Symbols:
        """The goals' symbols in prefix order, with a cell for each constant.

        A compound's symbol is its name and arity. Equal constants in different cells never meet.
        """
        symbols: Symbols = []
        names: dict[Var, Cell] = {}
        for goal in goals:
            self._walk(goal, None, names, symbols)
        while self._unread or self._callable or self._escape_constants(symbols):
            if self._callable:
                for argument in self._call(self._callable.pop()):
                    self._merge(argument, Cell(_WHOLE))
            else:
                for clause in self._definitions.clauses(self._unread.pop()):
                    self._read(clause)
        return symbols

    def swappable(self, symbols: Symbols) -> dict[int, tuple[Any, Cell]]:
        """By their places, those of some scanned constants that placeholders may stand for."""
        found = {}
        for place, (symbol, cell) in enumerate(() if self._blind else symbols):
            if cell is not None:
                cell = cell.find()
                if not (cell.level or symbol in cell.constants or symbol == NIL):
                    found[place] = symbol, cell
        return found

    def _read(self, clause: Clause) -> None:
        names: dict[Var, Cell] = {}
        for head in clause.heads:
            self._walk(head, None, names)
        self._walk(clause.body, None, names)
        for written in clause.weights:
            weight = parse_weight(written)
            if not isinstance(weight, Neural):
                is_number = type(written) is Var or isinstance(weight, TensorValue)
                self._walk(written, Cell(_ARITHMETIC if is_number else _WHOLE), names)
                continue
            self._walk(struct("nn", (weight.network, weight.inputs)), Cell(), names)
            if weight.output is not None:
                values = Cell()
                items, tail = split_list(weight.domain)
                for term in weight.output, *items:
                    self._walk(term, values, names)
                if tail != NIL:
                    self._walk(struct("examine", (weight.output, tail)), None, names)

    def _walk(
        self,
        term: Term,
        cell: Cell | None,
        names: dict[Var, Cell],
        symbols: Symbols | None = None,
    ) -> None:
        """Put a term in a cell, or take it as a goal if there is none."""
        pending = [(term, cell)]
        while pending:
            term, cell = pending.pop()
            symbol: Any = term
            if type(term) is Struct:
                symbol = term.name, len(term.args)
                cells = self._call(symbol) if cell is None else self._parts(cell.find(), symbol)
                pending += zip(reversed(term.args), reversed(cells))
                cell = None
            elif cell is None:
                self._blind |= type(term) is Var
                if type(term) is str:
                    self._call((term, 0))
            elif type(term) is Var:
                self._merge(names.setdefault(term, cell), cell)
                cell = None
            else:
                cell = cell.find()
                if symbols is None:
                    cell.constants.add(term)
                if cell.level == _WHOLE and type(term) is str:
                    self._escape(term)
            if symbols is not None:
                symbols.append((symbol, cell))

    def _call(self, key: Key) -> Any:
        """The cells of a call's arguments, with `None` for those that are goals."""
        if key in self._predicates:
            return self._predicates[key]
        name, arity = key
        self._blind |= name in ("call", ":", "retract") or name.startswith("assert")
        if self._definitions.is_defined(key):
            self._predicates[key] = [Cell() for _ in range(arity)]
            self._unread.append(key)
            return self._predicates[key]
        if name in _CONTROL:
            return [None] * arity
        if key in _signatures() and not self._definitions.is_python(key):
            return self._instantiate(*_signatures()[key])
        return [Cell(_ARITHMETIC if name in _NUMERIC else _WHOLE) for _ in range(arity)]

    def _instantiate(self, head: Struct, body: list[Term]) -> list[Cell | None]:
        names: dict[Var, Cell] = {}
        cells = [None if part in body else Cell() for part in head.args]
        for part, cell in (*zip(head.args, cells), *((goal, None) for goal in body)):
            if cell is not None or type(part) is not Var:
                self._walk(part, cell, names)
        return cells

    def _parts(self, cell: Cell, functor: Key) -> list[Cell]:
        if functor not in cell.parts:
            parts = cell.parts[functor] = [Cell() for _ in range(functor[1])]
            if functor in (("tensor", 1), ("nn", 2), ("builtin", 2)):
                parts[0].level = _NAME if functor[1] == 1 else _ARITHMETIC
            if functor[0] in ("t", "embed"):
                for part in parts:
                    part.level = _WHOLE
            self._spread([(cell, functor)])
        return cell.parts[functor]

    def _merge(self, first: Cell, second: Cell) -> None:
        pending = [(first, second)]
        while pending:
            first, second = (cell.find() for cell in pending.pop())
            if first is second:
                continue
            if len(first.constants) < len(second.constants):
                first, second = second, first
            second.merged = first
            first.constants |= second.constants
            for functor, parts in second.parts.items():
                pending += zip(first.parts.setdefault(functor, parts), parts)
            if first.level != second.level:
                self._spread(self._raise(first, max(first.level, second.level)))

    def _raise(self, cell: Cell, level: int) -> list[tuple[Cell, Key]]:
        cell.level = level
        if level == _WHOLE:
            for constant in cell.constants:
                if type(constant) is str:
                    self._escape(constant)
        return [(cell, functor) for functor in cell.parts]

    def _spread(self, pending: list[tuple[Cell, Key]]) -> None:
        """Examine the parts of compounds as closely as the compounds."""
        while pending:
            cell, functor = pending.pop()
            if cell.level == _WHOLE:
                self._escape(functor[0])
            elif cell.level != _ARITHMETIC or functor == ("tensor", 1):
                continue
            for part in map(Cell.find, cell.parts[functor]):
                if part.level < cell.level:
                    pending += self._raise(part, cell.level)

    def _escape_constants(self, symbols: Symbols) -> bool:
        """Whether a goal's own atoms, which no cell records, let builtins call more predicates."""
        for symbol, cell in symbols:
            if type(symbol) is str and cell is not None and cell.find().level == _WHOLE:
                self._escape(symbol)
        return bool(self._callable)

    def _escape(self, name: str) -> None:
        """A builtin sees this name, and so might call a predicate of that name with anything."""
        if name not in self._escaped:
            self._escaped.add(name)
            self._callable += self._definitions.named(name)


@cache
def _signatures() -> dict[Key, tuple[Struct, list[Term]]]:
    tensors = files("nsprolog.ground").joinpath("library/tensors.pl").read_text(encoding="utf-8")
    found = {}
    for sentence in read_terms(Source("<signatures>", _SIGNATURES + tensors), Operators()):
        term = (arguments(sentence.term, "::", 2) or (sentence.term,))[-1]
        head, body = arguments(term, ":-", 2) or (term, "true")
        assert type(head) is Struct
        found[head.name, len(head.args)] = head, operands(body, ",")
    return found
