"""Which ground choices share their ``t(...)`` weights."""

import hashlib
import re
from typing import NamedTuple

from nsprolog.errors import SemiringError
from nsprolog.ground.clauses import Clause
from nsprolog.ground.formula import Choice
from nsprolog.ground.weights import Learnable, ground_weight, parse_weight
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Term, Var, is_ground, make_list, struct, substitute, variables


class LearnedWeights(NamedTuple):
    """The current weights of a clause's heads, for one instance of a ``t(_, X)`` or for all."""

    clause: int
    instance: tuple[Term, ...]
    weights: list[float]


def shared_instance(clause: Clause, choice: Choice) -> tuple[Term, ...]:
    """The values that set a choice's weights apart from those of its clause's other choices."""
    instance: dict[Term, Term] = {}
    for written, weight in zip(map(parse_weight, clause.weights), choice.weights):
        if isinstance(weight, Learnable):
            start = weight.term.args[0]
            if not isinstance(written, Learnable):  # a variable has brought it
                written, instance[weight.term] = weight, start
            if not is_ground(written.term.args[0]):
                instance[written.term.args[0]] = start
            instance.update(zip(written.instance, weight.instance))
        elif isinstance(written, Learnable):
            cause = "this clause's t(...) weights are learned together; replace all or none"
            raise SemiringError(cause)
    return tuple(value for value in instance.values() if type(value) is not Var)


def written_choice(clause: Clause) -> Choice:
    """A clause's choice with its variables left as they are."""
    weights = tuple(map(ground_weight, clause.weights))
    return Choice(clause.heads, weights, clause.position, clause.number)


def numbered(clause: Clause, term: Term) -> str:
    """A term as text, with numbers for the variables of a clause's heads and body."""
    used = variables(make_list([*clause.heads, clause.body]))
    numbers = {variable: struct("$VAR", (n,)) for n, variable in enumerate(used)}
    return show(substitute(term, lambda variable: numbers.get(variable) or Var("_")))


def clause_name(clause: Clause) -> str:
    """A name made from a clause's text without its weights, so that it outlives other edits."""
    text = numbered(clause, make_list([*clause.heads, clause.body]))
    name = re.sub(r"\W", "", show(clause.heads[0]).partition("(")[0])
    return f"{name}_{hashlib.sha256(text.encode()).hexdigest()[:8]}"
