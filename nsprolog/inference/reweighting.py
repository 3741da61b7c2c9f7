"""Other weights for some heads, in one question."""

from collections.abc import Iterable, Mapping
from copy import copy

from nsprolog.errors import Error, ProgramError, suggestion
from nsprolog.ground.faults import brief
from nsprolog.ground.formula import FALSE, Formula
from nsprolog.ground.grounder import Grounder
from nsprolog.ground.unify import fresh_copy, unifiable
from nsprolog.ground.weights import Weight
from nsprolog.syntax.terms import Term, is_ground, struct, substitute, variables

# A head may have endless instances when it is left open.
_MOST_NODES, _MOST_STEPS = 200_000, 1_000_000


def is_instance(term: Term, pattern: Term) -> bool:
    """Whether binding variables of `pattern` alone can make it `term`.

    >>> from nsprolog.syntax.reader import read_term
    >>> [is_instance(read_term(text), read_term("g(X, X)")) for text in ("g(a, a)", "g(a, _)")]
    [True, False]
    """
    numbers = {variable: struct("$VAR", (n,)) for n, variable in enumerate(variables(term))}
    return unifiable(substitute(term, numbers.__getitem__), pattern)


def reweighted(grounder: Grounder, weights: Mapping[Term, Weight], checks: bool) -> Formula:
    """The grounder's formula, in which a head has the weight of the narrowest key that it matches.

    With `checks`, a key that matches no head of the whole program is refused.
    """
    formula = copy(grounder.formula)
    formula.choices = list(formula.choices)
    formula.kinds = formula.kinds | set(map(type, weights.values()))
    patterns = [key for key in weights if not is_ground(key)]
    clauses: dict[Term, int] = {}
    unused = dict.fromkeys(weights)
    for number, choice in enumerate(formula.choices):
        for at, head in enumerate(choice.heads):
            keys = [head] * (head in weights) + [key for key in patterns if is_instance(head, key)]
            if not keys:
                continue
            if choice.exhaustive:
                raise ProgramError(f"the weight of {brief(head)} comes from a network")
            if clauses.setdefault(head, choice.clause) != choice.clause:
                cause = f"{brief(head)} has a weight in several clauses, so none is the one"
                raise ProgramError(cause)
            new = *choice.weights[:at], weights[_narrowest(head, keys)], *choice.weights[at + 1 :]
            choice = formula.choices[number] = choice._replace(weights=new)
            for key in keys:
                unused.pop(key, None)
    if checks and unused:
        _check_heads(grounder, unused)
    return formula


def _narrowest(head: Term, keys: list[Term]) -> Term:
    found = [key for key in keys if all(key is x or is_instance(key, x) for x in keys)]
    if len(found) != 1:
        raise ProgramError(f"both {brief(keys[0])} and {brief(keys[-1])} weigh {brief(head)}")
    return found[0]


def _check_heads(grounder: Grounder, keys: Iterable[Term]) -> None:
    """Refuse a key that no clause with a weight has among the instances of its heads."""
    written = {
        head for clause in grounder.theory.clauses if clause.weights for head in clause.heads
    }
    budget, trial = grounder.budget.limited(_MOST_STEPS, _MOST_NODES), None
    for key in (key for key in keys if key not in written):
        if any(unifiable(fresh_copy(head), key) for head in written):
            trial = trial or Grounder(grounder.theory, budget)
            trial.subquery = grounder.subquery
            try:
                if any(answer.literal != FALSE for answer in trial.answers(key)):
                    continue
            except Error:  # it cannot be grounded as it stands, so it may well be meant
                trial = None
                continue
        known = (brief(head) for choice in grounder.formula.choices for head in choice.heads)
        cause = f"{brief(key)} is not the head of a clause with a weight"
        raise ProgramError(cause + suggestion(brief(key), known))
