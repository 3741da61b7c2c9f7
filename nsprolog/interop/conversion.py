"""Converts terms to the problog package's terms, and back."""

from collections.abc import Sequence
from contextlib import suppress
from numbers import Number
from typing import Any

from nsprolog.errors import ParseError
from nsprolog.ground.values import to_term
from nsprolog.inference.questions import Results
from nsprolog.interop.package import problog_module
from nsprolog.syntax.literals import read_quoted, show_quoted
from nsprolog.syntax.operators import DEFAULT_OPERATORS, joined
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import (
    CONS,
    String,
    Struct,
    Term,
    Var,
    deref,
    fold,
    make_term,
    parts_of,
    struct,
)

_OBJECT = "$object"


def to_problog(term: Term) -> Any:
    """A term as a `problog.logic.Term`, equal to the one that ProbLog reads from its text.

    >>> to_problog(struct("path", ("a", 1)))
    path(a,1)
    """
    return Converter().to_problog(term)


def answers_to_problog(results: Results) -> dict[Any, Any]:
    """The results of `Program.solve`, keyed by `problog.logic.Term`s as ProbLog's are."""
    return {to_problog(results.terms[text]): value for text, value in results.items()}


def from_problog_term(term: Any) -> Term:
    """A `problog.logic.Term`, clause or annotated disjunction as a term.

    >>> from_problog_term(to_problog(struct("path", ("a", 1)))).args
    ('a', 1)
    """
    return Converter().from_problog(term)


class Objects:
    """Python objects that ProbLog's terms hold as constants. Our terms hold their numbers."""

    def __init__(self) -> None:
        self.terms: dict[Term, Any] = {}
        self._numbers: dict[int, int] = {}

    def number(self, term: Any) -> int:
        """The number of a constant's object, the same every time."""
        number = self._numbers.setdefault(id(term.functor), len(self._numbers))
        self.terms.setdefault(number, term)
        return number


class Converter:
    """Converts several terms that share their variables.

    numbered: give ProbLog its engine's form of variables, negative integers.
    """

    def __init__(self, objects: Objects | None = None, numbered: bool = False) -> None:
        self._logic = problog_module("logic")
        self._objects = objects or Objects()
        self._numbered = numbered
        self._theirs: dict[Var, Any] = {}
        self._ours: dict[int | str, Var] = {}

    def to_problog(self, term: Term) -> Any:
        """The problog package's form of a term."""
        return fold(deref(term), parts_of, self._their_term)

    def from_problog(self, term: Any) -> Term:
        """The term that an object of the problog package stands for."""
        converted: Term = fold(term, self._their_parts, self._our_term)
        return converted

    def _their_term(self, term: Term, args: list[Any]) -> Any:
        logic = self._logic
        if isinstance(term, Var):
            return self._their_variable(term)
        if isinstance(term, str):
            return logic.Term(show(term))
        if isinstance(term, String):
            return logic.Constant(show_quoted(term.text, '"'))
        if not isinstance(term, Struct):
            constant = logic.Constant(0)
            # Set afterwards, since the constructor rounds 1e-20 to zero.
            constant.functor = float(term) if isinstance(term, float) else term
            return constant
        name, arity = term.name, len(args)
        if name == _OBJECT and term.args[0] in self._objects.terms:
            return self._objects.terms[term.args[0]]
        if arity == 2 and name in (",", ";"):
            return (logic.And if name == "," else logic.Or)(*args)
        if arity == 1 and name in ("\\+", "not"):
            return logic.Not(name, *args)
        table = {1: DEFAULT_OPERATORS.prefix, 2: DEFAULT_OPERATORS.infix}.get(arity, {})
        if name in table and not DEFAULT_OPERATORS.is_declaration(name):
            operator = table[name]
            return logic.Term(f"'{name}'", *args, priority=operator.priority, opspec=operator.kind)
        return logic.Term(name if name == CONS else show(name), *args)

    def _their_variable(self, variable: Var) -> Any:
        if variable not in self._theirs:
            key: int | str = -1 - len(self._theirs)
            if not self._numbered:
                is_free = variable.name != "_" and variable.name not in self._ours
                key = variable.name if is_free else f"_V{len(self._theirs)}"
            self._ours[key] = variable
            self._theirs[variable] = key if self._numbered else self._logic.Var(key)
        return self._theirs[variable]

    def _their_parts(self, term: Any) -> Sequence[Any]:
        if isinstance(term, self._logic.AnnotatedDisjunction):
            return [*term.heads, term.body or self._logic.Term("true")]
        if not isinstance(term, self._logic.Term):
            return ()
        if (weight := term.probability) is None:
            return term.args
        # A bare integer would be taken for a variable.
        return [*term.args, self._logic.Constant(weight) if type(weight) is int else weight]

    def _our_term(self, term: Any, parts: list[Term]) -> Term:
        logic = self._logic
        if term is None:
            return Var()
        if type(term) is int:
            return self._ours.setdefault(term, Var())
        if not isinstance(term, logic.Term):
            return _unquoted(term) if isinstance(term, str) else to_term(term)
        if isinstance(term, logic.Var):
            return Var() if term.name == "_" else self._ours.setdefault(term.name, Var(term.name))
        if isinstance(term, logic.AnnotatedDisjunction):
            return struct(":-", (joined(parts[:-1], ";"), parts[-1]))
        if isinstance(term, logic.Clause) and parts[0] == "_directive":
            return struct(":-", (parts[1],))
        if term.probability is not None:
            return struct("::", (parts[-1], self._our_plain_term(term, parts[:-1])))
        return self._our_plain_term(term, parts)

    def _our_plain_term(self, term: Any, args: list[Term]) -> Term:
        functor = term.functor
        if isinstance(term, self._logic.Object) or not isinstance(functor, str | Number):
            return struct(_OBJECT, (self._objects.number(term),))
        name = _unquoted(functor) if isinstance(functor, str) else to_term(functor)
        return make_term(name, args) if isinstance(name, str) else name


def _unquoted(text: str) -> Term:
    """ProbLog keeps the quotes of an atom or a string in its functor."""
    if len(text) < 2 or text[0] != text[-1] or text[0] not in "'\"":
        return text
    inner = text[1:-1]
    if inner not in DEFAULT_OPERATORS.infix and inner not in DEFAULT_OPERATORS.prefix:
        with suppress(ParseError):
            return read_quoted(text)
    return inner if text[0] == "'" else String(inner)
