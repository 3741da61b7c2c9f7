"""Writes terms as text that reads back as the same term, laid out as ProbLog does."""

import re
from collections import Counter
from functools import lru_cache
from typing import Any

from nsprolog.errors import LimitError
from nsprolog.syntax.literals import names_variable, show_number, show_quoted
from nsprolog.syntax.operators import ARGUMENT_PRIORITY, DEFAULT_OPERATORS, MAX_PRIORITY, Operators
from nsprolog.syntax.terms import CONS, NIL, String, Struct, Term, Var, deref, split_list

MAX_PRINTED_SUBTERMS = 10_000_000

_SYMBOLS = frozenset("-+*/\\^<>=~:.?@#$&") | {chr(code) for code in range(0x2190, 0x2300)}
_NECKS = (":-", "<-", "-->")


def show(
    term: Term, operators: Operators | None = None, quoted: bool = True, spaced: bool = True
) -> str:
    """The text of a term.

    Without `quoted`, atoms and strings are bare, as write/1 gives them. Without `spaced`, the
    layout is standard Prolog's rather than ProbLog's.

    >>> from nsprolog.syntax.reader import read_term
    >>> term = read_term("p([1,2], 'New York', (a,b))")
    >>> show(term)
    "p([1, 2],'New York',(a, b))"
    >>> show(term, quoted=False, spaced=False)
    'p([1,2],New York,(a,b))'
    """
    term = deref(term)
    if type(term) is not Struct:
        return term.name if type(term) is Var else _constant(term, quoted)
    printer = _Printer(operators or DEFAULT_OPERATORS, quoted, spaced)
    if term.depth == 1 and not printer.has_notation(term):
        arguments = ",".join([_constant(arg, quoted) for arg in term.args])
        return f"{_constant(term.name, quoted)}({arguments})"
    _check_size(term)
    return _join(printer.pieces(term))


def _constant(term: Any, quoted: bool) -> str:
    if type(term) is str:
        return _atom(term) if quoted else term
    if type(term) is String:
        return show_quoted(term.text, '"') if quoted else term.text
    return show_number(term)


@lru_cache(maxsize=4096)
def _atom(name: str) -> str:
    if name[:1].isalpha():
        bare = not names_variable(name) and re.fullmatch(r"\w+", name) is not None
    else:
        symbolic = _SYMBOLS.issuperset(name) and "/*" not in name and name[:1] not in "."
        bare = symbolic or name in (NIL, "{}", "!", ";", "..")
    return name if bare else show_quoted(name, "'")


def _check_size(term: Struct) -> None:
    """Refuse a term whose shared or cyclic parts would print for ever."""
    sizes: dict[Struct, int] = {}
    pending: list[tuple[Struct, list[Struct] | None]] = [(term, None)]
    while pending:
        term, inner = pending.pop()
        if inner is not None:
            sizes[term] = len(term.args) + sum([sizes[arg] for arg in inner])
            if sizes[term] > MAX_PRINTED_SUBTERMS:
                limit = f"{MAX_PRINTED_SUBTERMS:,}"
                raise LimitError(f"a term with more than {limit} parts is too large to write")
        elif term not in sizes:
            sizes[term] = MAX_PRINTED_SUBTERMS  # seen by a part only if the term is cyclic
            inner = [arg for arg in map(deref, term.args) if type(arg) is Struct]
            pending.append((term, inner))
            pending += [(arg, None) for arg in inner]


class _Prefix(str):
    """A prefix operator, which must not touch a bracket or a digit."""


class _Printer:
    """Expands a term into pieces. A piece is text, a variable, or (term, highest priority)."""

    def __init__(self, operators: Operators, quoted: bool, spaced: bool) -> None:
        self.operators = operators
        self.quoted = quoted
        self.spaced = spaced

    def has_notation(self, term: Struct) -> bool:
        """Whether the term is written otherwise than as ``name(arguments)``."""
        name, operators = term.name, self.operators
        if len(term.args) == 2:
            is_operator = name in operators.infix and (name in ",|" or _atom(name) == name)
            return name == CONS or (is_operator and name != "")
        if len(term.args) == 1 and _atom(name) == name and not operators.is_declaration(name):
            if name in operators.postfix:  # with a second role, it could be misread
                return name not in operators.infix and name not in operators.prefix
            return name == "{}" or name in operators.prefix
        return False

    def pieces(self, whole: Struct) -> list[str | Var]:
        done: list[str | Var] = []
        pending: list[Any] = self._expand(whole, MAX_PRIORITY, is_whole=True)[::-1]
        while pending:
            piece = pending.pop()
            if type(piece) is not tuple:
                done.append(piece)
                continue
            term = deref(piece[0])
            if type(term) is Struct:
                pending += reversed(self._expand(term, piece[1]))
            else:
                done.append(term if type(term) is Var else _constant(term, self.quoted))
        return done

    def _expand(self, term: Struct, limit: int, is_whole: bool = False) -> list[Any]:
        name, args, operators = term.name, term.args, self.operators
        if not self.has_notation(term):
            return [_constant(name, self.quoted) + "(", *self._arguments(args, ","), ")"]
        if name == CONS:
            items, tail = split_list(term)
            pieces = ["[", *self._arguments(items, ", " if self.spaced else ",")]
            if tail != NIL:
                pieces += " | " if self.spaced else "|", *self._arguments([tail], "")
            return [*pieces, "]"]
        if name == "{}":
            return ["{", *self._body(args[0], MAX_PRIORITY), "}"]
        if len(args) == 2:
            if name == ",":
                pieces = self._body(term, limit=1000)
                return ["(", *pieces, ")"] if self.spaced or limit < 1000 else pieces
            operator = operators.infix[name]
            right = self._body if is_whole and name in _NECKS else self._right
            pieces = [
                *self._operand(args[0], operator.left),
                self._infix(name),
                *right(args[1], operator.right),
            ]
        elif name in operators.prefix:
            operator = operators.prefix[name]
            pieces = [_Prefix(name), *self._right(args[0], operator.right)]
        else:
            operator = operators.postfix[name]
            pieces = [*self._operand(args[0], operator.left), name]
        return ["(", *pieces, ")"] if operator.priority > limit or name == "|" else pieces

    def _infix(self, name: str) -> str:
        if name[0].isalpha() or (self.spaced and name in _NECKS):
            return f" {name} "
        return "; " if self.spaced and name == ";" else name

    def _arguments(self, terms: Any, separator: str) -> list[Any]:
        # ProbLog's layout brackets every conjunction, so no other operator needs brackets here.
        limit = MAX_PRIORITY if self.spaced else ARGUMENT_PRIORITY
        pieces: list[Any] = [separator] * (2 * len(terms) - 1)
        pieces[::2] = [(term, limit) for term in terms]
        return pieces

    def _operand(self, term: Term, limit: int) -> list[Any]:
        name, operators = deref(term), self.operators
        if type(name) is str and (
            name in operators.infix
            or name in operators.postfix
            or (name in operators.prefix and not operators.is_declaration(name))
            or name[:1] in _SYMBOLS
        ):
            return ["(", (name, limit), ")"]
        return [(term, limit)]

    def _right(self, term: Term, limit: int) -> list[Any]:
        """A right operand. A yfx operator within it would capture one of the same priority."""
        term = deref(term)
        if type(term) is Struct:
            table = self.operators.infix if len(term.args) == 2 else self.operators.postfix
            if term.name in table and table[term.name].left == limit:
                limit -= 1
        return self._operand(term, limit)

    def _body(self, term: Term, limit: int) -> list[Any]:
        """A term that needs no brackets if it is a conjunction."""
        pieces: list[Any] = []
        term = deref(term)
        while limit >= 1000 and type(term) is Struct and term.name == "," and len(term.args) == 2:
            pieces += *self._operand(term.args[0], ARGUMENT_PRIORITY), ", " if self.spaced else ","
            term, limit = deref(term.args[1]), 1000
        return pieces + self._right(term, limit)


def _join(pieces: list[str | Var]) -> str:
    """The pieces as one text, with a space wherever two would read as one token."""
    names = _variable_names([piece for piece in pieces if type(piece) is Var])
    texts = []
    previous = " "
    for piece in pieces:
        text = names[piece] if isinstance(piece, Var) else piece
        if not text:
            continue
        last, first = previous[-1], text[0]
        if (
            (last in _SYMBOLS and first in _SYMBOLS)
            or ((last.isalnum() or last == "_") and (first.isalnum() or first in "_'"))
            or (type(previous) is _Prefix and (first in "({" or first.isdigit()))
        ):
            texts.append(" ")
        texts.append(text)
        previous = text
    return "".join(texts)


def _variable_names(occurrences: list[Var]) -> dict[Var, str]:
    """A name for each variable: its own where that is unambiguous, and otherwise a number."""
    if not occurrences:
        return {}
    counts = Counter(occurrences)
    written = {variable.name for variable in counts}
    taken, names, number = set(), {}, 0
    for variable, count in counts.items():
        name = variable.name
        if count > 1 if name == "_" else name in taken:
            while name in written:
                number += 1
                name = f"_{number}"
        taken.add(name)
        names[variable] = name
    return names
