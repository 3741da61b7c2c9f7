"""Things that are allowed, but that the author of a program is unlikely to have meant."""

from collections.abc import Iterator

from nsprolog.errors import suggestion
from nsprolog.ground.faults import brief, indicator
from nsprolog.ground.store import Predicate
from nsprolog.ground.theory import Theory
from nsprolog.syntax.terms import Struct, arguments, subterms

_STATEMENTS = {("query", 1), ("evidence", 1), ("evidence", 2)}


def remarks(theory: Theory, is_trained: bool) -> Iterator[str]:
    """One line for each, as ``file:line:column: note: text``.

    >>> from nsprolog import Program
    >>> list(remarks(Program.from_string("0.5::a. evidnce(a).").theory, is_trained=False))
    ['<string>:1:9: note: evidnce/1 is never used; did you mean evidence?']
    """
    for (name, arity), predicate in theory.user.predicates.items():
        if hint := _misspelling(name, arity):
            rules = predicate.rules if isinstance(predicate, Predicate) else []
            if rules and not _is_mentioned(theory, name):
                place = rules[0].clause.position
                yield f"{place}: note: {indicator(name, arity)} is never used{hint}"
    for term, position in () if is_trained else theory.declarations:
        network = arguments(term, "network", 2) or arguments(term, "network", 3)
        if network and not any(arguments(part, "weights", 1) for part in subterms(network[-1])):
            cause = "has neither weights(File) nor --load, so any parameters of it are untrained"
            yield f"{position}: note: the network {brief(network[0])} {cause}"


def _misspelling(name: str, arity: int) -> str:
    if (name, arity) in _STATEMENTS or name[:2] not in ("qu", "ev") or not 0 < arity <= 3:
        return ""
    return suggestion(name, ["query", "evidence"])


def _is_mentioned(theory: Theory, name: str) -> bool:
    for clause in theory.clauses:
        inner = [arg for head in clause.heads if type(head) is Struct for arg in head.args]
        for part in (part for term in [clause.body, *inner] for part in subterms(term)):
            if (part.name if type(part) is Struct else part) == name:
                return True
    return False
