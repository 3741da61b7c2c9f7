"""Finding a program's parameters before any goal is known, so that optimisers see them."""

from collections.abc import Iterator
from contextlib import suppress

from nsprolog.errors import Error
from nsprolog.ground.clauses import Clause, negated
from nsprolog.ground.formula import Choice
from nsprolog.ground.theory import Theory
from nsprolog.ground.weights import Embedded, Learnable, parse_weight
from nsprolog.inference.answering import Inquiry
from nsprolog.inference.labelling import Labelling
from nsprolog.inference.questions import Request
from nsprolog.lfi.instances import written_choice
from nsprolog.limits import Budget, Limits
from nsprolog.syntax.terms import Term, Var, make_list, variables

# A clause may have endless instances when its head is left free.
_LIMITS = Limits(ground_size=200_000, depth=10_000, steps=1_000_000)


def learnable_choices(theory: Theory, labelling: Labelling) -> Iterator[Choice]:
    """A choice for each clause with one parameter, and each instance that the others enumerate."""
    for clause in theory.clauses:
        if any(isinstance(parse_weight(w), Learnable | Embedded) for w in clause.weights):
            with suppress(Error):  # its instances then come from the goals
                yield from _choices(theory, labelling, clause)


def _choices(theory: Theory, labelling: Labelling, clause: Clause) -> list[Choice]:
    bound = set(variables(make_list([*clause.heads, clause.body])))
    if all(_is_settled(weight, bound) for weight in clause.weights):
        return [written_choice(clause)]
    grounder = Inquiry(theory, labelling, Request(), Budget(_LIMITS)).grounder
    grounder.answers(negated(clause.heads[0]) or clause.heads[0])
    return [choice for choice in grounder.formula.choices if choice.clause == clause.number]


def _is_settled(weight: Term, bound: set[Var]) -> bool:
    """Whether a weight is the same in all instances: it has no variable but that of ``t(_)``."""
    unknown = kind.term.args[:1] if isinstance(kind := parse_weight(weight), Learnable) else ()
    return all(variable in unknown and variable not in bound for variable in variables(weight))
