"""The kinds of weight. A weight is parsed here, once, and later stages go by its type.

A number is a float. Each other kind keeps its `term`, for messages and for writing it again.
"""

from typing import NamedTuple, TypeAlias

from nsprolog.errors import ProgramError
from nsprolog.ground.arithmetic import evaluate
from nsprolog.ground.faults import Thrown
from nsprolog.syntax.terms import (
    CONS,
    NIL,
    Real,
    Struct,
    Term,
    Var,
    arguments,
    make_list,
    split_list,
    struct,
)


class Vector(NamedTuple):
    """``[0.5, 3]``: several numbers, for a semiring whose weights have several."""

    term: Term
    parts: "tuple[Weight, ...]"


class Labels(NamedTuple):
    """``labels(True, False)``: the labels of a fact's two outcomes."""

    term: Term
    parts: "tuple[Weight, ...]"


class Learnable(NamedTuple):
    """``t(Start, Instance...)``. `start` is `None` for a variable."""

    term: Struct
    start: "Weight | None"
    instance: tuple[Term, ...]


class Neural(NamedTuple):
    """``nn(Network, Inputs)``; in a clause for a disjunction, with its output and domain."""

    term: Term
    network: Term
    inputs: Term
    output: Term | None = None
    domain: Term = NIL


class Embedded(NamedTuple):
    """``embed(Key)`` or ``embed(Key, Start)``: a learned element for each outcome."""

    term: Term
    key: Term
    start: "Weight | None" = None


class TensorValue(NamedTuple):
    """``tensor(...)``: a tensor's entry."""

    term: Term


class Decision(NamedTuple):
    """``?``: not left to chance, but chosen by a strategy."""

    term: Term


class Symbol(NamedTuple):
    """Any other term. In a clause it may yet become a weight; only ProbLog's semirings read one."""

    term: Term


Weight: TypeAlias = (
    float | Vector | Labels | Learnable | Neural | Embedded | TensorValue | Decision | Symbol
)


def parse_weight(term: Term) -> Weight:
    """The weight that a term is written as. Arithmetic in it is not worked out.

    >>> from nsprolog.syntax.reader import read_term
    >>> parse_weight(read_term("t(0.3, ann)"))[1:]
    (0.3, ('ann',))
    """
    if isinstance(term, float):
        return term
    if type(term) is not Struct:
        return Decision(term) if term == "?" else Symbol(term)
    args = term.args
    match term.name, len(args):
        case "t", _:
            return Learnable(
                term, None if type(args[0]) is Var else parse_weight(args[0]), args[1:]
            )
        case "nn", 2 | 4:
            return Neural(term, *args)
        case "labels", 2:
            return Labels(term, tuple(map(parse_weight, args)))
        case "embed", 1 | 2:
            return Embedded(term, args[0], *(ground_weight(start) for start in args[1:]))
        case "tensor", 1:
            return TensorValue(term)
    items, tail = split_list(term)
    return Vector(term, tuple(map(parse_weight, items))) if tail == NIL else Symbol(term)


def ground_weight(term: Term) -> Weight:
    """The weight of a clause's instance, with its arithmetic worked out."""
    return term if type(term) is Real else parse_weight(_worked_out(term))


def term_of(weight: Weight) -> Term:
    """A weight as it is written."""
    return Real(weight) if isinstance(weight, int | float) else weight.term


def needs_tensors(weight: Weight) -> bool:
    """Whether only a model can give this weight its labels."""
    if isinstance(weight, Labels):
        return any(map(needs_tensors, weight.parts))
    return isinstance(weight, Vector | Neural | Embedded | TensorValue)


def _worked_out(term: Term) -> Term:
    if type(term) is Struct:
        if term.name in ("embed", "nn", "tensor"):
            return term
        if term.name == "t":
            return struct("t", (_number(term.args[0]), *term.args[1:]))
        if term.name == "labels":
            return struct("labels", tuple(map(_worked_out, term.args)))
        if term.name == CONS:
            items, tail = split_list(term)
            return make_list(map(_number, items), tail)
    return _number(term)


def _number(term: Term) -> Term:
    """The value of arithmetic, and any other term as it is."""
    try:
        return Real(evaluate(term))
    except OverflowError:
        raise ProgramError("the weight is too large a number") from None
    except Thrown as error:
        if arguments(arguments(error.ball, "error", 2)[0], "evaluation_error", 1):
            raise
        return term
