"""Long runs of ground rules, such as a Bayesian network's, taken apart as whole columns of text.

Making a term of each clause costs twenty times as much, and a table has no need of those terms.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from nsprolog.syntax.literals import simple_constant
from nsprolog.syntax.terms import Term, make_term

WEIGHT = r"\d[-+.\deE]*+"
_FEWEST_RULES = 50
_WEIGHTED = "$"
# A variable, quoted text that could hide a full stop, or a clause that may ask or observe.
_BREAK = r"""[(,'".](?:(?<=[(,]) ?[A-Z_]|(?<=['"])[-\w]*+[ .]|(?<=\.)\s++(?:qu|ev)\w*+\()"""


class GroundRun(NamedTuple):
    """The clauses from `start` to `end` of a text. Their weights are numbers.

    heads, bodies: the text of each clause's, without layout and with a mark for each weight.
    terms: the heads that each such text stands for.
    """

    start: int
    end: int
    heads: Sequence[str]
    bodies: Sequence[str]
    weights: list[str]
    terms: dict[str, tuple[Term, ...]]

    def weights_by_clause(self) -> Iterator[tuple[str, ...]]:
        """The weights of each clause in turn."""
        weights = iter(self.weights)
        counts = {text: text.count(_WEIGHTED) for text in self.terms}
        return (tuple(islice(weights, counts[text])) for text in self.heads)


def ground_runs(text: str, start: int, end: int, clause: str) -> Iterator[GroundRun]:
    """The long runs among some plain clauses, each of which `clause` matches."""
    if text.count(":-", start, end) < _FEWEST_RULES:
        return
    start -= 1  # the full stop before them
    text = re.sub("%.*", lambda comment: " " * len(comment[0]), text[start:end]) + " "
    stop, at = re.compile(r"(?s).*\.(?=\s)"), 1
    while at < len(text):
        found = re.compile(_BREAK).search(text, at - 1)
        before = stop.match(text, at, found.end() if found else len(text))
        if before and (run := _run(before[0], start + at)):
            yield run
        odd = re.compile(clause).match(text, before.end() if before else at)
        at = odd.end() if odd else len(text)


def _run(text: str, start: int) -> GroundRun | None:
    if (rules := text.count(":-")) < _FEWEST_RULES:
        return None
    parts = re.split(f"({WEIGHT}) ?::", text)
    bare = _WEIGHTED.join(parts[::2])
    bare = "".join(" ".join(bare.split())[:-1].replace(". ", "\n").split(" "))
    if bare.count("\n") > 2 * rules:  # mostly facts, which a search will want as terms
        return None
    bare = re.sub(r"\([^),]*+,[^)]*+", lambda arguments: arguments[0].replace(",", "|"), bare)
    heads, _, bodies = zip(*[line.partition(":-") for line in bare.split("\n")])
    terms = {}
    for head in dict.fromkeys(heads):
        atoms = head.replace(_WEIGHTED, "").split(";")
        if len(atoms) > max(1, head.count(_WEIGHTED)):
            return None  # a fault, for the reader of clauses to report
        terms[head] = tuple(map(atom_of, atoms))
    return GroundRun(start, start + len(text), heads, bodies, parts[1::2], terms)


def atom_of(text: str) -> Term:
    """The term for one atom of a run's heads or bodies."""
    name, _, arguments = text.partition("(")
    return make_term(name, [simple_constant(x) for x in arguments[:-1].split("|") if x])
