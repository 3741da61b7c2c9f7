"""Writing text. It is written while grounding, once for all worlds."""

import re
from collections.abc import Iterator

from nsprolog.ground.arithmetic import PYTHON_FAULTS, as_term, evaluate, failure
from nsprolog.ground.builtins.kinds import builtins, integer, natural
from nsprolog.ground.builtins.text import allow_text, character, text_of
from nsprolog.ground.faults import iso_error, out_of_domain, thrown
from nsprolog.ground.solver import Solver
from nsprolog.ground.unify import unify
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import (
    NIL,
    String,
    Struct,
    Term,
    make_list,
    one_or_many,
    substitute,
)

_DIRECTIVE = r"(?s)~(\d{1,9}|\*|`.)?(.?)|[^~]+"
_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"


def _written(solver: Solver, term: Term, quoted: bool = False) -> str:
    return show(substitute(term), solver.database.operators, quoted=quoted, spaced=False)


def _emit(solver: Solver, text: str) -> bool:
    solver.before_output()
    solver.output.append(text)
    solver.size += 1 + len(text) // 100
    return True


@builtins.test("write", *range(1, 10))
def _write(solver: Solver, *terms: Term) -> bool:
    return _emit(solver, " ".join(_written(solver, term) for term in terms))


@builtins.test("writeln writenl debugprint", *range(1, 10))
@builtins.test("nl", 0)
def _write_line(solver: Solver, *terms: Term) -> bool:
    return _write(solver, *terms) and _emit(solver, "\n")


@builtins.test("writeq print", 1)
def _write_quoted(solver: Solver, term: Term) -> bool:
    return _emit(solver, _written(solver, term, quoted=True))


@builtins.test("tab", 1)
def _tab(solver: Solver, expression: Term) -> bool:
    allow_text(width := max(integer(as_term(evaluate(expression))), 0))
    return _emit(solver, " " * width)


builtins.test("put_char", 1)(lambda solver, char: _emit(solver, character(char)))


@builtins.test("error", *range(1, 10))
def _error(solver: Solver, *terms: Term) -> bool:
    message = "".join(_written(solver, term) for term in terms)
    raise thrown(message, message)


class _Formatter:
    """Runs one format/2 call."""

    def __init__(self, solver: Solver, values: Term) -> None:
        self.solver = solver
        self.values: Iterator[Term] = iter(one_or_many(values))
        self.done = ""  # up to the last column stop
        self.pending = ""
        self.fills: list[tuple[int, str]] = []

    def text(self, template: str) -> str:
        for match in re.finditer(_DIRECTIVE, template):
            given, letter = match.groups()
            if letter is None:
                self.pending += match[0]
                continue
            number = None
            if given is not None:
                digits = ord(given[1]) if given[0] == "`" else given
                allow_text(number := natural(self._next()) if given == "*" else int(digits))
            if letter == "t":
                self.fills.append((len(self.pending), " " if number is None else character(number)))
            elif letter in ("|", "+"):
                self._stop(letter, number)
            else:
                self.pending += self._directive(letter, number)
            allow_text(len(self.done) + len(self.pending))
        if next(self.values, None) is not None:
            raise iso_error("format has too many arguments", "format", "too many arguments")
        return self.done + self.pending

    def _next(self) -> Term:
        if (value := next(self.values, None)) is None:
            raise iso_error("format has too few arguments", "format", "too few arguments")
        return value

    def _directive(self, letter: str, number: int | None) -> str:
        repeats = 1 if number is None else number
        if letter in ("n", "~"):
            return "\n" * repeats if letter == "n" else "~"
        if letter == "" or letter not in "wapqscidDefgrR":
            raise iso_error(f"format has no directive ~{letter}", "format", "unknown directive")
        value = self._next()
        if letter in "wapq":
            return _written(self.solver, value, quoted=letter in "pq")
        if letter == "i":
            return ""
        if letter in "sc":
            return text_of(value) if letter == "s" else character(value) * repeats
        if letter in "efg":
            try:
                return f"{evaluate(value):.{6 if number is None else number}{letter}}"
            except PYTHON_FAULTS as error:
                raise failure(error) from None
        sign = "-" if integer(value) < 0 else ""
        if letter in "rR":
            digits = _in_base(abs(integer(value)), number or 0)
            return sign + (digits.upper() if letter == "R" else digits)
        digits = show(abs(integer(value))).zfill((number or 0) + 1)
        point = len(digits) - (number or 0)
        whole = digits[:point]
        if letter == "D":
            whole = ",".join(re.findall("..?.?", whole[::-1]))[::-1]
        return f"{sign}{whole}.{digits[point:]}" if number else sign + whole

    def _stop(self, letter: str, number: int | None) -> None:
        text = self.done + self.pending
        line = text.rfind("\n") + 1
        column = len(text) - line
        if letter == "+":
            number = max(len(self.done) - line, 0) + (8 if number is None else number)
        missing = max((column if number is None else number) - column, 0)
        fills = self.fills or [(len(self.pending), " ")]
        share, extra = divmod(missing, len(fills))
        for place, fill in reversed(fills):
            self.pending = self.pending[:place] + fill * (share + extra) + self.pending[place:]
            extra = 0
        self.done, self.pending, self.fills = self.done + self.pending, "", []


def _in_base(value: int, base: int) -> str:
    if not 2 <= base <= len(_DIGITS):
        raise out_of_domain("radix", base)
    digits: list[str] = []
    while value or not digits:
        value, digit = divmod(value, base)
        digits.append(_DIGITS[digit])
    return "".join(reversed(digits))


@builtins.test("format", 1, 2)
def _format(solver: Solver, template: Term, values: Term = NIL) -> bool:
    return _emit(solver, _Formatter(solver, values).text(text_of(template)))


@builtins.test("format", 3)
def _format_to(solver: Solver, sink: Term, template: Term, values: Term) -> bool:
    if sink in ("user_output", "user_error"):
        return _format(solver, template, values)
    text = _Formatter(solver, values).text(text_of(template))
    if type(sink) is Struct and len(sink.args) == 1:
        if sink.name in ("atom", "string"):
            return unify(sink.args[0], text if sink.name == "atom" else String(text), solver.trail)
        if sink.name in ("codes", "chars"):
            listed = make_list(map(ord, text) if sink.name == "codes" else text)
            return unify(sink.args[0], listed, solver.trail)
    raise out_of_domain("output_sink", sink)
