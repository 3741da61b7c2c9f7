"""Errors that a program can catch: each has a message for people and an ISO term for catch/3."""

from nsprolog.errors import ProgramError
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Struct, Term, Var, deref, make_term, struct, substitute

_BRIEF_LENGTH = 70


class Thrown(ProgramError):
    """An error on its way up, as the term `ball`."""

    ball: Term


def brief(term: Term) -> str:
    """The term as text that is short enough for a message."""
    text = show(substitute(term))
    return text if len(text) <= _BRIEF_LENGTH else text[:_BRIEF_LENGTH] + "..."


def indicator(name: str, arity: int) -> str:
    """A predicate as ``name/arity``."""
    return f"{show(name)}/{arity}"


def thrown(cause: str, ball: Term) -> Thrown:
    """The error that reads as `cause` and is caught as `ball`."""
    error = Thrown(cause)
    error.ball = ball
    return error


def iso_error(cause: str, kind: str, *details: Term) -> Thrown:
    """The error that is caught as ``error(kind(details...), _)``."""
    return thrown(cause, struct("error", (make_term(kind, details), Var())))


def unbound(term: Term) -> Thrown:
    """The error for a variable where a value is needed."""
    named = type(term) is Var and term.name != "_"
    subject = f"variable {brief(term)}" if named else "an argument"
    return iso_error(f"{subject} is unbound where a value is needed", "instantiation_error")


def wrong_type(expected: str, term: Term) -> Thrown:
    """The error for a term, or the lack of one, where another kind is needed."""
    term = deref(term)
    if type(term) is Var:
        return unbound(term)
    article = "an" if expected[0] in "aeiou" else "a"
    wanted = f"{expected} term" if expected in ("atomic", "callable", "compound") else expected
    cause = f"expected {article} {wanted}, found {brief(term)}"
    return iso_error(cause, "type_error", expected, term)


def out_of_domain(domain: str, term: Term) -> Thrown:
    """The error for a term of the right type but with a value that is not allowed."""
    cause = f"{brief(term)} is outside the domain {domain}"
    return iso_error(cause, "domain_error", domain, term)


def callable_parts(goal: Term) -> tuple[str, tuple[Term, ...]]:
    """The name and arguments of a goal or head."""
    goal = deref(goal)
    if type(goal) is Struct:
        return goal.name, goal.args
    if type(goal) is str:
        return goal, ()
    raise wrong_type("callable", goal)


def with_arguments(goal: Term, *extra: Term) -> Term:
    """A goal or head with more arguments at its end."""
    name, args = callable_parts(goal)
    return make_term(name, args + extra)


def name_and_arity(goal: Term) -> tuple[str, int]:
    """The name and arity of a goal."""
    name, args = callable_parts(goal)
    return name, len(args)
