"""Builds terms from the grammar's flat sequences of items, by the priorities of operators."""

from collections.abc import Generator
from types import GeneratorType
from typing import Any, TypeAlias

from lark import Token

from nsprolog.errors import Error, ParseError, Position, Source
from nsprolog.syntax.literals import names_variable, read_number, read_quoted, simple_constant
from nsprolog.syntax.operators import MAX_PRIORITY, Operator, Operators
from nsprolog.syntax.terms import NIL, Real, Term, Var, make_list, struct

AGGREGATE = "$aggregate"


class Group:
    """A node of the parse tree, with the attributes of a token so that both can be items.

    The children of brackets are the opening bracket and the items within. Those of a sentence are
    its items and the full stop.
    """

    __slots__ = ("children", "start_pos", "type", "value")

    def __init__(self, rule: str, children: list[Any]) -> None:
        self.type = str(rule)  # lark's own strings are slow to compare
        self.children = children
        self.value = children[0].value
        self.start_pos = children[0].start_pos


# Groups nest too deeply for recursion. So a step yields the step that builds an inner group.
_Step: TypeAlias = Generator[Any, Any, Any]
# An operator that awaits its right operand: name, definition, left operand if any, offset.
_Pending: TypeAlias = tuple[str, Operator, Term | None, int]

_WORDS = ("NAME", "SYMBOL")
_SEPARATORS = ("COMMA", "BAR")
_EMPTY_BRACKETS = {"square": NIL, "curly": "{}"}
_MAX_JOINED_OPERATORS = 4
_MISSPELT = {"<=": "=<", "!=": "\\=", "/=": "\\=", "<>": "\\=", "=/=": "=\\=", ":=": "is"}


class Builder:
    """Makes the terms of one source. With `offsets`, it notes there where each term begins."""

    def __init__(
        self, source: Source, operators: Operators, offsets: dict[Term, int] | None = None
    ) -> None:
        self.source = source
        self.operators = operators
        self.offsets = offsets
        self.variables: dict[str, Var] = {}
        self._constants: dict[str, Term] = {}
        self._offset = 0

    def sentence(self, group: Group) -> Term:
        """The term that a sentence stands for."""
        self.variables = {}
        steps = [self._sequence(group, "")]
        result = None
        try:
            while True:
                try:
                    steps.append(steps[-1].send(result))
                    result = None
                except StopIteration as stop:
                    steps.pop()
                    result = stop.value
                    if not steps:
                        return result[0]
        except Error as error:
            raise error.at(Position(self.source, self._offset)) from None

    def simple(self, text: str) -> tuple[Term, ...]:
        """The terms in a comma-separated text of names, short numbers and plain quoted atoms."""
        known = self._constants
        return tuple([known.get(part) or self._simple(part) for part in text.split(",")])

    def _simple(self, part: str) -> Term:
        text = part.lstrip()
        if "9" < text[0] <= "_":
            return self._variable(text)
        term = self._constants[part] = simple_constant(text)
        return term

    def _variable(self, name: str) -> Var:
        if name == "_":
            return Var()
        return self.variables.get(name) or self.variables.setdefault(name, Var(name))

    def _sequence(self, group: Group, separators: str) -> _Step:
        """The terms between the separators of a group. With "|", the last is a list's tail."""
        rest = group.children[-2::-1] if group.type == "sentence" else group.children[:0:-1]
        terms: list[Term] = []
        pending: list[_Pending] = []
        has_tail = False
        while True:
            if not rest:
                last = group.children[-2 if group.type == "sentence" else -1]
                self._offset = last.start_pos
                raise ParseError(f"a term is missing after '{last.value.strip()}'")
            item = rest.pop()
            self._offset = item.start_pos
            term = self._operand(item, rest, pending)
            if term is None:
                continue
            if type(term) is GeneratorType:
                term = yield term
            if self.offsets is not None:
                self.offsets.setdefault(term, item.start_pos)
            term = self._operator_after(term, item, rest, pending, separators)
            if term is None:
                continue
            terms.append(self._reduce(pending, term) if pending else term)
            if not rest:
                return terms + [NIL] if "|" in separators and not has_tail else terms
            if has_tail:
                raise ParseError("a list has one term after '|', as in [A, B | Rest]")
            has_tail = rest.pop().type == "BAR"

    def _operand(self, item: Any, rest: list[Any], pending: list[_Pending]) -> Any:
        """The term that `item` begins, or the step that builds it. None for a prefix operator."""
        kind, text = item.type, item.value
        if kind == "FLAT":
            return self._flat(text, item.start_pos)
        if kind == "NUMBER":
            return read_number(text)
        if kind == "NAME" and names_variable(text):
            return self._variable(text)
        if kind == "round" or (type(item) is Group and len(item.children) > 1):
            return self._bracketed(item)
        if kind == "AGGREGATE":
            return struct(AGGREGATE, self.simple(text[:-1].replace("<", ",")))
        if kind == "SIMPLE":
            return self._simple(text)
        if kind in _SEPARATORS:
            raise ParseError(f"a term is missing before '{text[0]}'")
        atom = read_quoted(text) if kind == "QUOTED" else _EMPTY_BRACKETS.get(kind, text)
        if not rest:
            return atom
        following = rest[-1]
        if following.type == "round" and type(atom) is str and self._touches(following):
            rest.pop()
            return self._compound(atom, following) if len(following.children) > 1 else atom
        if text == "-" and following.type == "NUMBER" and self._touches(following):
            number = read_number(rest.pop().value)
            return Real(-number) if isinstance(number, float) else -number
        if kind in _WORDS and self._has_operand(text, rest):
            if text in self.operators.prefix:
                pending.append((text, self.operators.prefix[text], None, item.start_pos))
                return None
            if text not in self.operators.infix and self._split(item, self.operators.prefix, rest):
                return None
        return atom

    def _flat(self, text: str, start: int) -> Term:
        name, _, inner = text[:-1].partition("[" if text[0] == "[" else "(")
        args = self.simple(inner)
        if self.offsets is not None:
            start += len(name) + 1
            for arg, part in zip(args, inner.split(",")):
                self.offsets.setdefault(arg, start + part.startswith(" "))
                start += len(part) + 1
        return struct(name, args) if name else make_list(args)

    def _bracketed(self, group: Group) -> _Step:
        if group.type == "square":
            *items, tail = yield self._sequence(group, ",|")
            return make_list(items, tail)
        (term,) = yield self._sequence(group, "")
        return term if group.type == "round" else struct("{}", (term,))

    def _compound(self, name: str, group: Group) -> _Step:
        return struct(name, tuple((yield self._sequence(group, ","))))

    def _operator_after(
        self, term: Term, first: Any, rest: list[Any], pending: list[_Pending], separators: str
    ) -> Term | None:
        """Take the operators after a term. None if one is infix; else the term that ends here."""
        infix, postfix = self.operators.infix, self.operators.postfix
        while rest:
            item = rest[-1]
            kind, name = item.type, item.value
            self._offset = item.start_pos
            if kind in _SEPARATORS:
                name = name[0]
                if name in separators:
                    break
            elif kind not in _WORDS:
                name = ""
            rest.pop()
            if name in postfix and not (name in infix and rest and self._has_operand(name, rest)):
                term = struct(name, (self._left_of(name, postfix[name], pending, term),))
            elif name in infix:
                left = self._left_of(name, infix[name], pending, term) if pending else term
                pending.append((name, infix[name], left, item.start_pos))
                return None
            elif not self._split(item, infix, rest):
                raise self._missing_operator(first, item, bool(separators))
        return term

    def _touches(self, item: Any) -> bool:
        """Whether no layout comes before an item."""
        return not self.source.text[item.start_pos - 1].isspace()

    def _has_operand(self, name: str, rest: list[Any]) -> bool:
        """Whether the next item is an operand of `name`, rather than an operator after it."""
        operators, item = self.operators, rest[-1]
        if item.type not in _WORDS:
            return item.type not in _SEPARATORS
        if item.value not in operators.infix and item.value not in operators.postfix:
            return not (operators.is_declaration(name) and item.value.startswith((":-", "=")))
        if operators.is_declaration(name):
            return False
        if len(rest) == 1 or rest[-2].type in _SEPARATORS:
            return True
        if item.value in operators.prefix:  # but ``not :- a`` is a rule
            outer = operators.prefix.get(name)
            if item.value != ":-" or (outer and outer.right >= operators.prefix[":-"].priority):
                return True
        after = rest[-2]
        is_sign = item.value == "-" and after.type == "NUMBER"
        return (is_sign or after.type == "round") and self._touches(after)

    def _split(self, item: Any, leading: dict[str, Operator], rest: list[Any]) -> bool:
        """Put back a token such as ``=-`` or ``mod(2)`` as pieces, if it begins an operator."""
        text, start = item.value, item.start_pos
        if item.type == "FLAT" and (name := text.partition("(")[0]) in leading:
            inner = [Token("ROUND", "(", start + len(name))]
            for part in text[len(name) + 1 : -1].split(","):
                inner += Token("SIMPLE", part, start), Token("COMMA", ",", start)
            rest += Group("round", inner[:-1]), Token("NAME", name, start)
            return True
        pieces: list[Token] = []
        while item.type == "SYMBOL" and text:
            name = max((name for name in leading if text.startswith(name)), key=len, default="")
            if not name or len(pieces) == _MAX_JOINED_OPERATORS:
                return False
            pieces.append(Token("SYMBOL", name, start))
            text, start, leading = text[len(name) :], start + len(name), self.operators.prefix
        rest += reversed(pieces)
        return bool(pieces)

    def _left_of(self, name: str, operator: Operator, pending: list[_Pending], term: Term) -> Term:
        """The left operand of an operator that comes after `term`."""
        term = self._reduce(pending, term, operator.left)
        if pending and pending[-1][1].right < operator.priority:
            other = pending[-1][0]
            if name == "<-" and self.source.text[self._offset + 2 :][:1].strip():
                raise ParseError("'<-' begins a rule's body; to compare, write a space: X < -1")
            if name in (":-", "<-", "-->", "::"):
                raise ParseError(f"'{name}' cannot follow '{other}'; is a full stop missing?")
            raise ParseError(f"the operators '{other}' and '{name}' clash; add brackets")
        return term

    def _reduce(self, pending: list[_Pending], term: Term, priority: int = MAX_PRIORITY) -> Term:
        """Apply the waiting operators that have at most `priority`."""
        while pending and pending[-1][1].priority <= priority:
            name, _, left, start = pending.pop()
            term = struct(name, (term,) if left is None else (left, term))
            if self.offsets is not None:
                self.offsets.setdefault(term, start)
        return term

    def _missing_operator(self, previous: Any, item: Any, in_arguments: bool) -> ParseError:
        text = item.value
        if item.type == "round" and previous.type == "NAME":
            if names_variable(previous.value):
                return ParseError(
                    f"{previous.value} is a variable, so it cannot take arguments; "
                    "begin the name in lower case, put it in quotes, or use call/N",
                    Position(self.source, previous.start_pos),
                )
            if item.start_pos == previous.start_pos + len(previous.value) + 1:
                return ParseError(f"remove the space between {previous.value} and '('")
        if self.source.text.startswith("!=", item.start_pos):
            text = "!="
        if item.type == "SYMBOL" and text != "!":
            hint = f"; did you mean {_MISSPELT[text]}?" if text in _MISSPELT else ""
            return ParseError(f"'{text[:20]}' is not an infix operator{hint}")
        indent = self.source.text[: item.start_pos].rpartition("\n")[2]
        if not in_arguments and not indent.strip():
            missing = "a comma or a full stop" if indent else "a full stop"
            return ParseError(f"{missing} is missing before this line")
        missing = "a comma or an operator" if in_arguments else "a comma, operator or full stop"
        return ParseError(f"{missing} is missing before this")
