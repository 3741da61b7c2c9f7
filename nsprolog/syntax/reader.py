"""Reads text as terms, one sentence at a time."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

from lark import Lark, Token, UnexpectedCharacters, UnexpectedToken

from nsprolog.errors import Error, LimitError, ParseError, Position, Source
from nsprolog.syntax.facts import Constants, Facts, facts_of
from nsprolog.syntax.operators import DEFAULT_OPERATORS, Operators, joined
from nsprolog.syntax.precedence import Builder, Group
from nsprolog.syntax.runs import WEIGHT, GroundRun, ground_runs
from nsprolog.syntax.terms import MAX_DEPTH, Real, Struct, Term, Var, struct, subterms

_FACTS_AT_ONCE = 1024
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
# These take apart the clauses that the grammar's END token has already checked.
_LITERAL = rf"(?:({WEIGHT}) ?:: ?)?(\w+)(?:\(([^)]+)\))?"
_CLAUSE = rf"(?:\s|%.*+)++(){_LITERAL}((?:[^(.]++|\([^)]+\)|\.\d)*+)\."
_NEXT_LITERAL = rf"(;|:-|,)\s*(\\\+)? ?{_LITERAL}"


class Sentence(NamedTuple):
    """A clause or directive, from `position` up to the offset `end`, as `operators` read it."""

    term: Term
    position: Position
    end: int = 0
    operators: Operators = DEFAULT_OPERATORS

    def locate(self, subterm: Term) -> Position:
        """Where `subterm`, or else a term with its name and arity, is in the sentence."""
        source, start = self.position
        offsets: dict[Term, int] = {}
        rest = Source(source.name, source.text[start : self.end])
        try:
            copy = next(_read(Builder(rest, self.operators, offsets), needs_stop=False)).term
        except (Error, StopIteration):
            return self.position
        # The copy has variables of its own, but the same shape.
        places = []
        enclosing = 0
        for original, copied in zip(subterms(self.term), subterms(copy)):
            enclosing = offsets.get(copied, enclosing)
            if original is subterm:
                return Position(source, start + enclosing)
            if _outline(original) == _outline(subterm):
                places.append(enclosing)
        return Position(source, start + places[0]) if places else self.position


def _outline(term: Term) -> object:
    if type(term) is Struct:
        return term.name, len(term.args)
    return [term.name] if type(term) is Var else term


def read_terms(source: Source, operators: Operators) -> Iterator[Sentence]:
    """The sentences of a source. A change to `operators` governs those not yet yielded.

    >>> [str(s.position) for s in read_terms(Source("a.pl", "a. b :- a."), Operators())]
    ['a.pl:1:1', 'a.pl:1:4']
    """
    return _read(Builder(source, operators), needs_stop=True)


def read_program(
    source: Source, operators: Operators
) -> Iterator[Sentence | GroundRun | list[Facts]]:
    """As `read_terms`, but with each long run of ground rules, or of ground facts, as one item."""
    return _read(Builder(source, operators), needs_stop=True, with_runs=True)


def read_run(run: GroundRun, source: Source, operators: Operators) -> Iterator[Sentence]:
    """The sentences that a run of a source stands for."""
    clauses = re.compile(_CLAUSE).finditer(source.text, run.start, run.end)
    return _sentences(Builder(source, operators), clauses)


def read_term(text: str, operators: Operators | None = None, name: str = "<goal>") -> Term:
    """The one term in `text`, whose final full stop is optional.

    >>> read_term("path(a, 1)").args
    ('a', 1)
    """
    source = Source(name, normalize("NFC", text))
    sentences = _read(Builder(source, operators or DEFAULT_OPERATORS), needs_stop=False)
    first = next(sentences, None)
    if first is None:
        raise ParseError("expected a term, but the text is empty", Position(source, 0))
    for extra in sentences:
        raise ParseError("expected one term, but another follows the full stop", extra.position)
    return first.term


@cache
def _parser() -> Lark:
    # The grammar is inside an installed package, but beside the package in a checkout.
    package = Path(__file__).parents[1]
    home = package if (package / "grammar").is_dir() else package.parent
    path = str(home / "grammar" / "nsprolog.lark")
    return Lark.open(path, start="sentence", parser="lalr", lexer="basic", tree_class=Group)


def _read(builder: Builder, needs_stop: bool, with_runs: bool = False) -> Iterator[Any]:
    source = builder.source
    parser = _parser().parse_interactive(source.text)
    tokens = parser.lexer_thread.lex(parser.parser_state)
    while parsed := _parse_sentence(tokens, source, needs_stop):
        group, stop = parsed
        position = Position(source, group.start_pos)
        yield Sentence(builder.sentence(group), position, stop.start_pos + 1, builder.operators)
        if len(stop) > 1:
            start, end = stop.start_pos + 1, stop.end_pos
            for run in ground_runs(source.text, start, end, _CLAUSE) if with_runs else ():
                yield from _plain_clauses(builder, start, run.start, with_runs)
                yield run
                start = run.end
            yield from _plain_clauses(builder, start, end, with_runs)


def _plain_clauses(builder: Builder, start: int, end: int, with_runs: bool) -> Iterator[Any]:
    source, constants = builder.source, Constants()
    matches = re.compile(_CLAUSE).finditer(source.text, start, end)
    while clauses := list(islice(matches, _FACTS_AT_ONCE)):
        may_be_table = with_runs and len(clauses) == _FACTS_AT_ONCE
        if may_be_table and (facts := facts_of(clauses, source, builder.operators, constants)):
            yield facts
        else:
            yield from _sentences(builder, clauses)


def _sentences(builder: Builder, clauses: Iterable[re.Match[str]]) -> Iterator[Sentence]:
    source, operators = builder.source, builder.operators
    for match in clauses:
        _, weight, name, arguments, rest = match.groups()
        builder.variables.clear()
        term = _literal(builder, weight, name, arguments)
        if rest:
            heads, goals = [term], list[Term]()
            for joiner, negation, weight, name, arguments in re.findall(_NEXT_LITERAL, rest):
                term = _literal(builder, weight, name, arguments)
                (heads if joiner == ";" else goals).append(
                    struct(negation, (term,)) if negation else term
                )
            term = joined(heads, ";")
            if goals:
                term = struct(":-", (term, joined(goals, ",")))
        yield Sentence(term, Position(source, match.start(1)), match.end(), operators)


def _literal(builder: Builder, weight: str | None, name: str, arguments: str | None) -> Term:
    term = struct(name, builder.simple(arguments)) if arguments else name
    return struct("::", (Real(weight), term)) if weight else term


def _parse_sentence(
    tokens: Iterator[Any], source: Source, needs_stop: bool
) -> tuple[Group, Any] | None:
    """The next sentence and its END token, unless the text is used up."""
    state = _parser().parse_interactive().parser_state
    brackets: list[Any] = []
    long_quote: Any = None
    token: Any = None
    try:
        for token in tokens:
            state.feed_token(token)
            kind = token.type
            if kind == "END":
                break
            if kind in ("ROUND", "SQUARE", "CURLY"):
                brackets.append(token)
                if len(brackets) > MAX_DEPTH:
                    cause = f"a term is nested more than {MAX_DEPTH:,} levels deep"
                    raise LimitError(cause, Position(source, token.start_pos))
            elif kind in ("RPAR", "RSQB", "RBRACE"):
                brackets.pop()
            elif kind == "QUOTED" and token.line != token.end_line:
                long_quote = long_quote or token
        else:
            if token is None:
                return None
            if needs_stop and not brackets:
                cause = "a full stop is missing at the end of the last clause"
                raise ParseError(cause, Position(source, token.start_pos + len(token.rstrip())))
            token = Token("END", "", len(source.text))
            state.feed_token(token)
    except UnexpectedCharacters as error:
        offset = long_quote.start_pos if long_quote else error.pos_in_stream or 0
        raise _bad_character(Position(source, offset)) from None
    except UnexpectedToken:
        raise _bad_token(token, brackets, source) from None
    return state.feed_token(Token("$END", ""), is_end=True), token


def _bad_character(position: Position) -> ParseError:
    character = position.source.text[position.offset]
    if character in "'\"`":
        return ParseError(f"this {character} is never closed", position)
    if character == "/":
        return ParseError("this comment is never closed with */", position)
    hint = "; use straight quotes" if character in "‘’“”" else ""
    return ParseError(f"unexpected character {character!r}{hint}", position)


def _bad_token(token: Any, brackets: list[Any], source: Source) -> ParseError:
    if not brackets:
        stray = token.type == "END"
        cause = "this full stop ends no clause" if stray else f"this '{token}' closes no bracket"
        return ParseError(cause, Position(source, token.start_pos))
    opener = brackets[-1]
    if token.type != "END":
        cause = f"expected '{_CLOSERS[opener]}' to close the '{opener}' on line {opener.line}"
        return ParseError(cause, Position(source, token.start_pos))
    cause = f"this '{opener}' is not closed"
    if token:
        cause += f" before the full stop at line {token.line}, column {token.column}"
    return ParseError(cause, Position(source, opener.start_pos))
