"""Placeholders, which stand in a goal for whatever differs from one example to the next."""

from collections.abc import Callable, Sequence

from nsprolog.syntax.terms import Struct, Term, fold, parts_of, struct, subterms


def slot(number: int) -> Term:
    """The placeholder for a constant."""
    return struct("$slot", (number,))


def tensor_slot(number: int) -> Term:
    """The placeholder for a tensor that the caller supplies."""
    return struct("tensor", (struct("$input", (number,)),))


def slot_number(term: Term) -> int | None:
    """The number of a placeholder of either kind, or `None` for any other term."""
    if type(term) is not Struct:
        return None
    name, first = "$slot", term.args[0]
    if term.name == "tensor" and type(first) is Struct:
        term, name, first = first, "$input", first.args[0]
    return first if term.name == name and type(first) is int else None


def slots_in(term: Term) -> tuple[int, ...]:
    """The numbers of the placeholders in a term, each once."""
    return tuple({n: None for n in map(slot_number, subterms(term)) if n is not None})


def fill(term: Term, value_of: Callable[[int], Term]) -> Term:
    """The term with each placeholder replaced by the value for its number.

    >>> fill(struct("f", (slot(0), tensor_slot(1))), "ab".__getitem__).args
    ('a', 'b')
    """

    def rebuilt(part: Term, arguments: list[Term]) -> Term:
        if type(part) is not Struct:
            return part
        number = slot_number(part)
        return struct(part.name, tuple(arguments)) if number is None else value_of(number)

    return fold(term, parts_of, rebuilt)


def fill_each(terms: Sequence[Term], value_of: Callable[[int], Term]) -> list[Term]:
    """`fill` for many terms, of which the parts that they share are filled once."""
    return parts_of(fill(struct("terms", tuple(terms)), value_of)) if terms else []
