"""Goals that differ only in a result, such as ``total(Images, 7)`` and ``total(Images, 8)``.

Where the program never looks at that argument before its last step, a call that leaves it free
does the same search as one that gives it. One grounding then answers all such goals.
"""

from nsprolog.ground.clauses import Clause
from nsprolog.ground.store import Key
from nsprolog.ground.weights import Neural, parse_weight, term_of
from nsprolog.model.sharing.definitions import Definitions
from nsprolog.straight.loops import REDUCTIONS
from nsprolog.syntax.terms import Struct, Term, Var, arguments, operands, subterms

# The builtins and library predicates that unify this argument only once they have its value.
_RESULTS = {(("is", 2), 0), *(((name, 2), 1) for name in REDUCTIONS)}


class ResultArguments:
    """Finds the arguments of a program's predicates that are only results."""

    def __init__(self, definitions: Definitions) -> None:
        self._definitions, self.is_blind = definitions, definitions.has_modules
        self._known: dict[tuple[Key, int], bool] = {}

    def result_place(self, query: Term) -> int | None:
        """The place of a ground query's last constant argument that is only a result, if any."""
        if type(query) is not Struct or not query.depth:
            return None
        for place in reversed(range(len(query.args))):
            key = (query.name, len(query.args)), place
            if type(query.args[place]) is not Struct:
                if key not in self._known:
                    self._known[key] = self.is_result(*key)
                if self._known[key]:
                    return place
        return None

    def is_result(self, indicator: Key, place: int) -> bool:
        """Whether an argument of a predicate may be left free."""
        pending, seen = [(indicator, place)], set()
        while pending:
            indicator, place = key = pending.pop()
            if key in seen or (key in _RESULTS and not self._definitions.is_own(indicator)):
                continue
            seen.add(key)
            clauses = self._definitions.clauses(indicator)
            if not clauses or self.is_blind:
                return False
            for clause in clauses:
                if clause.body == "true" and _is_plain_fact(clause, indicator, place):
                    continue
                passed_to = _passed_to(clause, place)
                if passed_to is None:
                    return False
                pending.append(passed_to)
        return True


def _is_plain_fact(clause: Clause, indicator: Key, place: int) -> bool:
    """Whether a fact's weights are settled without the argument."""
    weights = map(parse_weight, clause.weights)
    needed = [(w.network, w.inputs) if isinstance(w, Neural) else (term_of(w),) for w in weights]
    inputs = {term for parts in needed for part in parts for term in subterms(part)}
    results = [args[place] for head in clause.heads if (args := arguments(head, *indicator))]
    return len(results) > 0 and not any(
        type(term) is Var and term in inputs for result in results for term in subterms(result)
    )


def _passed_to(clause: Clause, place: int) -> tuple[Key, int] | None:
    """Where a rule's last goal takes the argument, if the rule uses it nowhere else."""
    head, last = clause.heads[0], operands(clause.body, ",")[-1]
    if len(clause.heads) > 1 or type(head) is not Struct or type(last) is not Struct:
        return None
    result = head.args[place] if place < len(head.args) else None
    uses = sum(t is result for part in (head, clause.body, *clause.weights) for t in subterms(part))
    if type(result) is not Var or uses != 2 or result not in last.args:
        return None
    return (last.name, len(last.args)), last.args.index(result)
