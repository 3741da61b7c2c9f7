"""Goals as users give them, and the shapes that they share."""

import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from nsprolog.errors import Position, ProgramError, suggestion
from nsprolog.ground.store import Key
from nsprolog.inference.questions import observations_of
from nsprolog.model.sharing.constants import ConstantAnalysis, Symbols
from nsprolog.model.sharing.slots import fill, slot, slot_number, tensor_slot
from nsprolog.syntax.operators import Operators
from nsprolog.syntax.printer import show
from nsprolog.syntax.reader import read_term
from nsprolog.syntax.terms import Struct, Term, Var, is_fixed, make_list, struct

Evidence: TypeAlias = Iterable[tuple[Term, bool | None]] | Mapping[Term, bool | None]


_QUOTED = re.compile(r"""['"`%$]|/\*""")
_INTEGER_ARGUMENT = re.compile(r"(?<=[(\[, ])([0-9]{1,18})(?=[)\],])")
_MOST_OUTLINES = 1000
_HOLE = -(10**30)  # stands for any integer, and is known by its identity


class Goal(NamedTuple):
    """One example: a query, with its own evidence and tensors.

    query: text or a term. If it has free variables, it asks whether some instance holds.
    evidence: pairs of a goal and its truth value, which add to the program's.
    inputs: a tensor for each of some variables of the query and the evidence.
    position: where errors about this goal point.
    hide: ground facts of the program that this example does not see.

    >>> Goal("alarm", evidence=[("burglary", True)]).query
    'alarm'
    """

    query: Term
    evidence: Evidence = ()
    inputs: Mapping[str, Any] | None = None
    position: Position | None = None
    hide: Sequence[Term] = ()


class Shape(NamedTuple):
    """A query and its evidence with placeholders, in a form that can be compared and hashed.

    symbols: the terms in prefix order. A compound is its name and arity, a variable is its number
        in a tuple, and a placeholder is itself.
    truths: the value of each observation.
    each: whether every instance of the query is a result, rather than their disjunction.
    hidden: the facts that it does not see.
    """

    symbols: tuple[Any, ...]
    truths: tuple[bool | None, ...]
    each: bool
    hidden: tuple[Term, ...] = ()

    def terms(self) -> tuple[Term, list[tuple[Term, bool | None]]]:
        """The query, and the evidence."""
        built: list[Term] = []
        names: dict[int, Var] = {}
        for symbol in reversed(self.symbols):
            if type(symbol) is tuple and len(symbol) == 1:
                symbol = names.setdefault(symbol[0], Var(f"_{len(names) + 1}"))
            elif type(symbol) is tuple:
                symbol = struct(symbol[0], tuple(built.pop() for _ in range(symbol[1])))
            built.append(symbol)
        query, *observed = reversed(built)
        return query, list(zip(observed, self.truths))

    def with_free_argument(self, place: int) -> "Shape":
        """The shape that asks for each value of an argument of the query."""
        start = self._after(1, place)
        symbols = *self.symbols[:start], (-1 - place,), *self.symbols[self._after(start, 1) :]
        return self._replace(symbols=symbols, each=True)

    def asking(self, query: Term) -> "Shape":
        """The shape of another query, given the same evidence."""
        symbols, names, pending = list[Any](), dict[Term, int](), [query]
        while pending:
            term = pending.pop()
            if type(term) is Struct and slot_number(term) is None:
                symbols.append((term.name, len(term.args)))
                pending += reversed(term.args)
            else:
                symbols.append((names.setdefault(term, len(names)),) if type(term) is Var else term)
        return self._replace(symbols=(*symbols, *self.symbols[self._after(0, 1) :]), each=False)

    def __str__(self) -> str:
        query, evidence = self.terms()
        terms = make_list([query, *(goal for goal, _ in evidence), *self.hidden])
        return f"{show(terms)} {self.truths} {self.each}"

    def _after(self, at: int, count: int) -> int:
        """Where the symbols end of `count` terms that start at `at`."""
        while count:  # each symbol is one term, and a compound adds its arguments
            symbol = self.symbols[at]
            count += (symbol[1] if type(symbol) is tuple and len(symbol) == 2 else 0) - 1
            at += 1
        return at


class GoalReader:
    """Reads goals, and parses only once those whose texts differ in nothing but integer arguments.

    >>> reader = GoalReader(Operators())
    >>> [show(reader.read(text)) for text in ("p(x(1), 20)", "p(x(3), 4)")]
    ['p(x(1),20)', 'p(x(3),4)']
    """

    def __init__(self, operators: Operators, convert: Callable[[Any], Term] = lambda x: x) -> None:
        self._operators, self._convert = operators, convert
        self._outlines: dict[str, Term] = {}

    def read(self, goal: Any) -> Term:
        """A goal, read if it is text."""
        if not isinstance(goal, str):
            return self._convert(goal)
        text, integers, outline = self.outline(goal)
        if outline is not None:
            return fill(outline, integers.__getitem__)
        term = read_term(goal, self._operators)  # a fault is shown in the text as it was typed
        if len(self._outlines) < _MOST_OUTLINES and integers:
            self._outlines[text] = read_term(text, self._operators)
        return term

    def outline(self, goal: Any) -> tuple[str, list[int], Term | None]:
        """A text with placeholders for its integer arguments; those; and its term, if known."""
        if not isinstance(goal, str) or _QUOTED.search(goal):
            return "", [], None
        parts = _INTEGER_ARGUMENT.split(goal)
        integers = list(map(int, parts[1::2]))
        parts[1::2] = [f"'$slot'({number})" for number in range(len(integers))]
        return (text := "".join(parts)), integers, self._outlines.get(text)


def hidden_facts(goal: Goal, reader: GoalReader) -> tuple[Term, ...]:
    """What a goal says that it hides, as terms."""
    facts = tuple(map(reader.read, [goal.hide] if isinstance(goal.hide, str) else goal.hide))
    for fact in facts:
        if not is_fixed(fact):
            raise ProgramError(f"only a ground fact can be hidden, not {show(fact)}")
    return facts


_slot = lru_cache(maxsize=None)(slot)


class Abstractor:
    """Gives goals their shapes. Texts with the same outline are scanned once, and never built."""

    def __init__(
        self, reader: GoalReader, analysis: ConstantAnalysis, keyed: Container[Key]
    ) -> None:
        self._reader, self._analysis, self._keyed = reader, analysis, keyed
        self._scanned: dict[str, tuple[Symbols, list[int]]] = {}

    def abstract(
        self, goal: Goal, inputs: Sequence[str], each: bool, keep_constants: bool = False
    ) -> tuple[Shape, tuple[Term, ...]]:
        """The shape of a goal, and the constants that placeholders have replaced.

        The first placeholders are for the variables named in `inputs`, and the rest for those.
        """
        scanned, truths = self._scan(goal)
        hidden = hidden_facts(goal, self._reader)
        keep_constants = keep_constants or bool(hidden) or scanned[0][0] in self._keyed
        swapped = {} if keep_constants else self._analysis.swappable(scanned)
        symbols, constants = [symbol for symbol, _ in scanned], dict[Any, int]()
        # A recursion passes on a result or a list's tail, which come last. With those numbered
        # first, its calls are the same for many shapes, and so share their tables.
        for place, pair in reversed(swapped.items()):
            symbols[place] = _slot(constants.setdefault(pair, len(inputs) + len(constants)))
        given = {name: tensor_slot(number) for number, name in enumerate(inputs)}
        names: dict[str, None] = {}
        free: dict[Term, int] = {}
        for place, symbol in enumerate(symbols):
            if type(symbol) is Var:
                names[symbol.name] = None
                symbols[place] = given.get(symbol.name) or (free.setdefault(symbol, len(free)),)
        for name in inputs:
            if name not in names or name == "_":
                query = show(self._reader.read(goal.query))
                raise ProgramError(f"{query} has no variable {name}{suggestion(name, names)}")
        if len(given) < len(inputs):
            raise ProgramError(f"an input is named twice in {list(inputs)}")
        shape = Shape(tuple(symbols), truths, each, hidden)
        return shape, tuple([constant for constant, _ in constants])

    def _scan(self, goal: Goal) -> tuple[Symbols, tuple[bool | None, ...]]:
        evidence, read = observations_of(goal.evidence) if goal.evidence else (), self._reader.read
        text, integers, outline = self._reader.outline(None if evidence else goal.query)
        if outline is None:
            terms = [read(goal.query), *(read(atom) for atom, _ in evidence)]
            return self._analysis.scan(terms), tuple(truth for _, truth in evidence)
        if text not in self._scanned:
            symbols = self._analysis.scan([fill(outline, lambda _: _HOLE)])
            self._scanned[text] = symbols, [at for at, x in enumerate(symbols) if x[0] is _HOLE]
        symbols, holes = self._scanned[text]
        symbols = symbols.copy()
        for place, integer in zip(holes, integers, strict=True):
            symbols[place] = integer, symbols[place][1]
        return symbols, ()
