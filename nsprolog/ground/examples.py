"""The directives that speak of examples: ``hide``, ``rank`` and ``decoder``."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from nsprolog.errors import Position, ProgramError
from nsprolog.ground.clauses import Clause
from nsprolog.ground.faults import brief, callable_parts, indicator, name_and_arity
from nsprolog.ground.store import Key, Predicate
from nsprolog.ground.theory import Theory
from nsprolog.ground.unify import fresh_copy, unify
from nsprolog.syntax.terms import (
    Struct,
    Term,
    Var,
    is_fixed,
    parts_of,
    struct,
    substitute,
    variables,
)


class Listing(NamedTuple):
    """A goal that gives values to `variable`. Those that give the same ones have one `key`."""

    goal: Term
    variable: Var
    key: Term


class RankedGoal(NamedTuple):
    """A goal whose argument at `place` is `answer`, against the other values that it could have.

    question: the goal with that argument left free.
    """

    question: Listing
    candidates: Listing
    known: Listing
    place: int
    answer: Term
    position: Position | None


class ExampleDirectives:
    """What a program's directives say about each goal.

    decoders: for some predicates, a fact whose weight is the label that the decoder sees.

    >>> from nsprolog import Program
    >>> theory = Program.from_string(":- hide(link(X, Y), edge(Y, X)). edge(a, b).").theory
    >>> list(map(brief, ExampleDirectives(theory).hidden(theory.term("link(b, a)"))))
    ['edge(a,b)']
    """

    def __init__(self, theory: Theory) -> None:
        self.decoders: dict[Key, Clause] = {}
        self.hides: list[Struct] = []
        self.ranks: dict[Key, tuple[Struct, int, Position | None]] = {}
        for term, position in theory.declarations:
            assert isinstance(term, Struct)
            if term.name in ("hide", "rank", "decoder"):
                try:
                    getattr(self, f"_add_{term.name}")(term, theory, position)
                except ProgramError as error:
                    raise error.at(position) from None

    @property
    def are_stated(self) -> bool:
        """Whether any says what an example hides, or how it is ranked."""
        return bool(self.hides or self.ranks)

    def hidden(self, query: Term) -> tuple[Term, ...]:
        """The facts that an example hides."""
        found = []
        for directive in self.hides:
            goal, fact = parts_of(fresh_copy(directive))
            if unify(goal, fresh_copy(query), []) and is_fixed(fact := substitute(fact)):
                found.append(fact)
        return tuple(found)

    def ranking(self, query: Term) -> RankedGoal | None:
        """What an example is ranked against, if it is."""
        if type(query) is not Struct or not (stated := self.ranks.get(name_and_arity(query))):
            return None
        directive, place, position = stated
        goal, *goals = directive.args
        assert isinstance(goal, Struct)
        if not is_fixed(answer := query.args[place]):
            return None
        given = dict(zip(goal.args, query.args))
        del given[variable := goal.args[place]]
        question, candidates, known = (
            _listing(substitute(term, lambda v: given.get(v, v)), variable)
            for term in (goal, *goals, "fail")[:3]
        )
        return RankedGoal(question, candidates, known, place, answer, position)

    def _add_hide(self, term: Struct, theory: Theory, position: Position | None) -> None:
        goal, fact = term.args
        name_and_arity(goal)
        predicate_of(theory, fact)
        if not set(variables(fact)) <= set(variables(goal)):
            raise ProgramError(f"{brief(fact)} has a variable that {brief(goal)} does not")
        self.hides.append(term)

    def _add_rank(self, term: Struct, theory: Theory, position: Position | None) -> None:
        goal = _most_general(term.args[0], "rank", self.ranks, theory)
        shared = [at for at, arg in enumerate(goal.args) if arg in variables(term.args[1])]
        if not shared:
            cause = "the candidates must give values to an argument of the goal"
            raise ProgramError(f"{cause}, as in rank(link(_, To), place(To))")
        self.ranks[name_and_arity(goal)] = term, shared[-1], position

    def _add_decoder(self, term: Struct, theory: Theory, position: Position | None) -> None:
        goal, key = _most_general(term.args[0], "decoder", self.decoders, theory), term.args[1]
        if not set(variables(key)) <= set(goal.args):
            raise ProgramError(f"{brief(key)} has a variable that {brief(goal)} does not")
        self.decoders[name_and_arity(goal)] = Clause((goal,), (struct("embed", (key,)),))


def predicate_of(theory: Theory, fact: Term) -> Predicate:
    """The program's predicate that would hold a fact."""
    if not isinstance(predicate := theory.user.find(name_and_arity(fact)), Predicate):
        raise ProgramError(
            f"the program has no facts of {indicator(*name_and_arity(fact))} to hide"
        )
    return predicate


@contextmanager
def hiding(theory: Theory, facts: Iterable[Term]) -> Iterator[None]:
    """Take some ground facts out of a program for a while. Use a new grounder meanwhile."""
    rules = []
    for fact in facts:
        args = callable_parts(fact)[1]
        found = predicate_of(theory, fact).candidates(args)
        rules += [x for x in found if x.args == args and x.clause.body == "true" and not x.erased]
    try:
        for rule in rules:
            rule.erased = 1
        yield
    finally:
        for rule in rules:
            rule.erased = 0


def _most_general(goal: Term, directive: str, stated: Iterable[Key], theory: Theory) -> Struct:
    if type(goal) is not Struct or variables(goal) != list(goal.args):
        raise ProgramError(f"the goal of {directive} has a variable of its own as each argument")
    if name_and_arity(goal) in stated:
        raise ProgramError(
            f"{indicator(*name_and_arity(goal))} has a {directive} directive already"
        )
    if theory.user.find(name_and_arity(goal)) is None:
        raise theory.unknown(name_and_arity(goal))
    return goal


def _listing(goal: Term, variable: Any) -> Listing:
    names = [variable, *variables(goal)]
    return Listing(goal, variable, substitute(goal, lambda v: struct("$VAR", (names.index(v),))))
