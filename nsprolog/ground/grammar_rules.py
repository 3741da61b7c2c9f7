"""Grammar rules (``-->``) as ordinary clauses."""

from nsprolog.ground.faults import with_arguments, wrong_type
from nsprolog.syntax.operators import joined
from nsprolog.syntax.terms import (
    CONS,
    NIL,
    String,
    Term,
    Var,
    arguments,
    deref,
    make_list,
    operands,
    split_list,
    struct,
)


def grammar_body(body: Term, start: Term, end: Term) -> Term:
    """The goal that holds where `body` spans the list from `start` up to `end`."""
    parts = operands(body, ",")
    points = [start, *(Var() for _ in parts[1:]), end]
    return joined(list(map(_grammar_goal, parts, points, points[1:])), ",")


def _grammar_goal(part: Term, start: Term, end: Term) -> Term:
    part = deref(part)
    stays = struct("=", (start, end))
    if type(part) is Var:
        return struct("phrase", (part, start, end))
    if type(part) is String:
        part = make_list(map(ord, part.text))
    if part == NIL or arguments(part, CONS, 2):
        terminals, tail = split_list(part)
        if tail != NIL:
            raise wrong_type("list", part)
        return struct("=", (start, make_list(terminals, end)))
    if part in ("!", "{}"):
        return struct(",", ("!", stays)) if part == "!" else stays
    if inner := arguments(part, "{}", 1):
        return struct(",", (inner[0], stays))
    if inner := arguments(part, "\\+", 1):
        return struct(",", (struct("\\+", (grammar_body(inner[0], start, Var()),)), stays))
    if inner := arguments(part, "->", 2):
        middle = Var()
        test, then = grammar_body(inner[0], start, middle), grammar_body(inner[1], middle, end)
        return struct("->", (test, then))
    if arguments(part, ";", 2) or arguments(part, "|", 2):
        branches = operands(part, ";" if arguments(part, ";", 2) else "|")
        return joined([grammar_body(branch, start, end) for branch in branches], ";")
    return with_arguments(part, start, end)


def grammar_clause(head: Term, body: Term) -> tuple[Term, Term]:
    """The head and body of the clause for ``head --> body``. The head may have weights."""
    start, end = Var(), Var()
    if pushback := arguments(head, ",", 2):
        head, middle = pushback[0], Var()
        goals = [grammar_body(body, start, middle), grammar_body(pushback[1], end, middle)]
        return with_arguments(head, start, end), joined(goals, ",")
    if weighted := arguments(head, "::", 2):
        head = struct("::", (weighted[0], with_arguments(weighted[1], start, end)))
    else:
        head = with_arguments(head, start, end)
    return head, grammar_body(body, start, end)
