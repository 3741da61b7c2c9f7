"""Conversions between atoms, strings, numbers and lists of characters."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress

from nsprolog.errors import LimitError, ParseError
from nsprolog.ground.builtins.kinds import atomic, builtins, integer, items
from nsprolog.ground.faults import brief, iso_error, out_of_domain, unbound, wrong_type
from nsprolog.ground.solver import Solver
from nsprolog.ground.unify import unify, unify_all
from nsprolog.syntax.printer import show
from nsprolog.syntax.reader import read_term
from nsprolog.syntax.terms import (
    CONS,
    NIL,
    Real,
    String,
    Struct,
    Term,
    Var,
    arguments,
    is_ground,
    make_list,
    split_list,
    substitute,
)

MAX_TEXT_LENGTH = 10_000_000

Make = Callable[[str], Term]


def allow_text(length: int) -> None:
    """Refuse a text of this length if it is past the limit."""
    if length > MAX_TEXT_LENGTH:
        raise LimitError(f"a text would be longer than {MAX_TEXT_LENGTH:,} characters")


def character(term: Term) -> str:
    """The character for a code or a one-letter atom."""
    if type(term) is int and 0 <= term <= sys.maxunicode and not 0xD800 <= term <= 0xDFFF:
        return chr(term)
    if type(term) is str and len(term) == 1:
        return term
    raise wrong_type("character", term)


def _atomic_text(term: Term) -> str:
    return term if type(term) is str else show(atomic(term), quoted=False)


def text_of(term: Term) -> str:
    """The text of an atom, string, number, or list of codes or characters."""
    if term == NIL or (type(term) is Struct and term.name == CONS):
        return "".join(map(character, items(term)))
    return _atomic_text(term)


def _counted(term: Term) -> Term:
    return term if type(term) is Var else integer(term)


def _codes(text: str) -> Term:
    return make_list(map(ord, text))


def _number_in(text: str) -> Term | None:
    text = text.strip().removeprefix("+")
    if text.lstrip("-")[:1].isdigit() and not text.endswith("."):
        with suppress(ParseError):
            if type(term := read_term(text)) in (int, Real):
                return term
    return None


def _number(text: str) -> Term:
    if (number := _number_in(text)) is None:
        raise iso_error(f"{brief(text)} is not a number", "syntax_error", "illegal_number")
    return number


def _number_or_atom(text: str) -> Term:
    number = _number_in(text)
    return text if number is None else number


def _conversion(name: str, left: Callable[[str], Term | None], right: Make) -> None:
    """Define a relation between two forms of one text, either of which may be given."""

    @builtins.test(name, 2)
    def convert(solver: Solver, first: Term, second: Term) -> bool:
        if type(first) is not Var:
            text = _atomic_text(first) if first == NIL else text_of(first)
            return unify(second, right(text), solver.trail) or (
                is_ground(second) and text_of(second) == text
            )
        made = left(text_of(second))
        return made is not None and unify(first, made, solver.trail)


_conversion("atom_codes", str, _codes)
_conversion("atom_chars", str, make_list)
_conversion("atom_string", str, String)
_conversion("number_codes", _number, _codes)
_conversion("number_chars", _number, make_list)
_conversion("number_string", _number_in, String)
_conversion("name", _number_or_atom, _codes)
_conversion("string_codes", String, _codes)
_conversion("string_chars", String, make_list)
_conversion("string_to_atom", String, str)


def _function(names: str, compute: Make) -> None:
    builtins.test(names, 2)(lambda s, text, out: unify(out, compute(_atomic_text(text)), s.trail))


_function("atom_length string_length", len)
_function("upcase_atom", str.upper)
_function("downcase_atom", str.lower)
_function("string_upper", lambda text: String(text.upper()))
_function("string_lower", lambda text: String(text.lower()))
builtins.test("text_to_string", 2)(lambda s, text, out: unify(out, String(text_of(text)), s.trail))


@builtins.test("char_code", 2)
def _char_code(solver: Solver, char: Term, code: Term) -> bool:
    code = _counted(code)
    letter = character(integer(code) if type(char) is Var else char)
    return unify_all((char, code), (letter, ord(letter)), solver.trail)


_CLASSES: dict[Term, Callable[[str], bool]] = {
    "alnum": str.isalnum,
    "alpha": lambda char: char.isalnum() or char == "_",
    "csym": lambda char: char.isalnum() or char == "_",
    "csymf": lambda char: char.isalpha() or char == "_",
    "digit": lambda char: "0" <= char <= "9",
    "lower": str.islower,
    "punct": lambda char: "!" <= char <= "~" and not char.isalnum(),
    "space": str.isspace,
    "upper": str.isupper,
    "white": lambda char: char in " \t",
}


@builtins.test("char_type code_type", 2)
def _char_type(solver: Solver, char: Term, kind: Term) -> bool:
    letter = character(char)
    if weight := arguments(kind, "digit", 1):
        return _CLASSES["digit"](letter) and unify(weight[0], int(letter), solver.trail)
    if kind not in _CLASSES:
        raise out_of_domain("char_type", kind)
    return _CLASSES[kind](letter)


@builtins.test("atom_number", 2)
def _atom_number(solver: Solver, text: Term, number: Term) -> bool:
    if type(text) is Var:
        return unify(text, _atomic_text(number), solver.trail)
    found = _number_in(_atomic_text(text))
    return found is not None and unify(number, found, solver.trail)


def _term_conversion(name: str, make: Make) -> None:
    @builtins.test(name, 2)
    def convert(solver: Solver, term: Term, text: Term) -> bool:
        operators = solver.database.operators
        if type(text) is Var:
            return unify(text, make(show(substitute(term), operators, spaced=False)), solver.trail)
        try:
            return unify(term, read_term(text_of(text), operators), solver.trail)
        except ParseError as error:
            cause = f"{brief(text)} is not a term: {error.cause}"
            raise iso_error(cause, "syntax_error", error.cause) from None


def _concatenation(name: str, make: Make) -> None:
    @builtins.search(name, 3)
    def concatenate(solver: Solver, left: Term, right: Term, whole: Term) -> Iterator[bool]:
        if type(left) is not Var and type(right) is not Var:
            allow_text(len(text := _atomic_text(left) + _atomic_text(right)))
            yield _matches(solver, whole, text, make)
            return
        text = _atomic_text(whole)
        for cut in range(len(text) + 1):
            yield _matches(solver, left, text[:cut], make) and _matches(
                solver, right, text[cut:], make
            )


def _matches(solver: Solver, term: Term, text: str, make: Make) -> bool:
    if type(term) is Var:
        return unify(term, make(text), solver.trail)
    return _atomic_text(term) == text


def _spans(text: str, before: Term, length: Term, after: Term) -> Iterator[tuple[int, int]]:
    size = len(text)
    starts = range(size + 1)
    if type(before) is not Var:
        starts = range(integer(before), integer(before) + 1)
    elif type(length) is not Var and type(after) is not Var:
        starts = range(start := size - integer(length) - integer(after), start + 1)
    for start in starts:
        ends = range(start, size + 1)
        if type(length) is not Var or type(after) is not Var:
            end = start + integer(length) if type(length) is not Var else size - integer(after)
            ends = range(end, end + 1)
        yield from ((start, end) for end in ends if 0 <= start <= end <= size)


def _substring(name: str, make: Make) -> None:
    @builtins.search(name, 5)
    def search(
        solver: Solver, whole: Term, before: Term, length: Term, after: Term, part: Term
    ) -> Iterator[bool]:
        text, (before, length, after) = _atomic_text(whole), map(_counted, (before, length, after))
        size = length if type(part) is Var else len(_atomic_text(part))
        for start, end in _spans(text, before, size, after):
            found = (start, end - start, len(text) - end)
            yield _matches(solver, part, text[start:end], make) and unify_all(
                (before, length, after), found, solver.trail
            )


_term_conversion("term_to_atom", str)
_term_conversion("term_string", String)
_concatenation("atom_concat", str)
_concatenation("string_concat", String)
_substring("sub_atom", str)
_substring("sub_string", String)


@builtins.test("atomic_list_concat", 2, 3)
def _atomic_list_concat(solver: Solver, parts: Term, *rest: Term) -> bool:
    separator = _atomic_text(rest[0]) if len(rest) == 2 else ""
    known, tail = split_list(parts)
    if type(tail) is not Var and not any(type(part) is Var for part in known):
        texts = list(map(_atomic_text, items(parts)))
        allow_text(sum(map(len, texts)) + len(separator) * len(texts))
        return _matches(solver, rest[-1], separator.join(texts), str)
    if not separator:
        raise unbound(next(term for term in [*known, tail] if type(term) is Var))
    return unify(parts, make_list(_atomic_text(rest[-1]).split(separator)), solver.trail)


@builtins.test("split_string", 4)
def _split_string(solver: Solver, whole: Term, separators: Term, pad: Term, parts: Term) -> bool:
    padding = text_of(pad)
    fields = [text_of(whole).strip(padding)]
    for separator in text_of(separators):
        fields = [piece for field in fields for piece in field.split(separator)]
    return unify(parts, make_list(String(f.strip(padding)) for f in fields), solver.trail)
