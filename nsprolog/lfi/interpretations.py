"""ProbLog's evidence files: sets of observations, with lines of ``---`` between them."""

import re
from bisect import bisect
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from nsprolog.errors import DataError, Position, Source
from nsprolog.ground.clauses import negated
from nsprolog.syntax.operators import Operators
from nsprolog.syntax.printer import show
from nsprolog.syntax.reader import Sentence, read_terms
from nsprolog.syntax.terms import Struct, Term, arguments

_SEPARATOR = re.compile(r"^[ \t]*---.*$", re.MULTILINE)
_OBSERVATIONS = (("evidence", 1), ("evidence", 2), ("observe", 1))


class Seen(NamedTuple):
    """One observation."""

    atom: Term
    truth: bool
    position: Position | None


def sections(source: Source, operators: Operators) -> Iterator[list[Sentence]]:
    """The sentences between each two lines of ``---``."""
    cuts = [match.start() for match in _SEPARATOR.finditer(source.text)]
    blanked = _SEPARATOR.sub(lambda match: " " * len(match[0]), source.text)
    sentences = read_terms(Source(source.name, blanked), operators)
    for _, group in groupby(sentences, lambda sentence: bisect(cuts, sentence.position.offset)):
        yield list(group)


def observations(sentences: list[Sentence]) -> Iterator[Seen]:
    """What the sentences of one section observe."""
    for sentence in sentences:
        if not (parts := observation_arguments(sentence)):
            cause = "an evidence file holds only evidence(Atom, true or false) and lines of ---"
            raise DataError(cause, sentence.position)
        value = parts[1] if len(parts) == 2 else "true"
        if value not in ("true", "false", "none"):
            raise DataError(f"evidence is true or false, not {show(value)}", sentence.position)
        if value != "none":
            atom, truth = stated_truth(parts[0])
            yield Seen(atom, truth == (value == "true"), sentence.position)


def observation_arguments(sentence: Sentence) -> tuple[Term, ...]:
    """The arguments of a sentence that is an observation."""
    term = sentence.term
    return (
        term.args if type(term) is Struct and (term.name, len(term.args)) in _OBSERVATIONS else ()
    )


def stated_truth(term: Term) -> tuple[Term, bool]:
    """The atom and the truth that ``a``, ``\\+a`` or ``a = false`` states."""
    if (stated := arguments(term, "=", 2)) and stated[1] in ("true", "false"):
        return stated[0], stated[1] == "true"
    inner = negated(term)
    return (term, True) if inner is None else (inner, False)
