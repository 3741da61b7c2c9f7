"""A large question under proofs, answered by the joins where they can take it."""

from itertools import chain
from typing import TYPE_CHECKING, Any

from nsprolog.ground.grounder import Grounder
from nsprolog.inference.answering import Inquiry
from nsprolog.inference.questions import Compiled, Results
from nsprolog.proofs.joins.purity import Purity, Unsupported
from nsprolog.syntax.terms import Term, in_standard_order

if TYPE_CHECKING:
    from nsprolog.proofs.joins.batch import Joined

# The tabled grounder takes this many steps while the joins are loaded, and while they plan a rule.
STEPS_BEFORE_JOINS, _STEPS_PER_RULE = 100_000, 30


def joined_results(inquiry: Inquiry) -> Results | None:
    """An inquiry's results, or `None` if it is small or the joins cannot take it."""
    if (parts := _parts(inquiry, Purity(inquiry.theory), each=True)) is None:
        return None
    found: dict[int, list[tuple[Term, Any]]] = {}
    for part in parts:
        with inquiry.budget.stage("evaluating"):
            values = inquiry.labelling.values(part.graph, part.choices())  # type: ignore[arg-type]
        for goal, term, value in zip(part.goals.tolist(), part.terms(), values):
            found.setdefault(goal, []).append((term, value))
    rows = (in_standard_order(found[goal], lambda row: row[0]) for goal in sorted(found))
    return Results(chain.from_iterable(rows), inquiry.labelling.name, inquiry.theory.operators)


def joined_graph(inquiry: Inquiry, purity: Purity, each: bool) -> Compiled | None:
    """The same for an inquiry of one goal, compiled. Without `each`, its instances are summed."""
    if (parts := _parts(inquiry, purity, each)) is None:
        return None
    (part,) = parts
    graph: Any = part.graph
    terms = part.terms() if each else list(inquiry.request.queries or ())
    order = in_standard_order(range(len(terms)), terms.__getitem__)
    graph.roots = graph.roots.take(order)
    graph.keys = None if graph.keys is None else graph.keys.take(order)
    return Compiled(graph, part.choices(), [terms[at] for at in order])


def _parts(inquiry: Inquiry, purity: Purity, each: bool) -> "list[Joined] | None":
    theory, request = inquiry.theory, inquiry.request
    if request.weights or request.evidence or "question" in vars(inquiry):
        return None
    inquiry.grounder.run_directives()
    others = (module for module in theory.modules.values() if module is not theory.user)
    if purity.has_evidence or not all(module.is_library for module in others):
        return None
    try:
        # Only a pure program may be started twice.
        queries = _stated(purity) if request.queries is None else request.queries
        for query in queries:
            purity.has_values(purity.predicate(query, theory.user))
    except Unsupported:
        return None
    if _is_small(inquiry, STEPS_BEFORE_JOINS + _STEPS_PER_RULE * purity.rule_count()):
        return None
    from nsprolog.proofs.joins.joiner import Joiner  # numba is slow to import

    joiner = Joiner(theory, inquiry.labelling.outcome_count)
    return joiner.ground(list(dict.fromkeys(queries)), inquiry.budget, each)


def _is_small(inquiry: Inquiry, steps: int) -> bool:
    """Whether the tabled grounder has posed the question within so many steps."""
    if inquiry.budget.limits.steps <= steps:
        return False
    with inquiry.grounder.trying(steps):
        return inquiry.question is not None
    inquiry.grounder = inquiry.lent(Grounder(inquiry.theory, kind=inquiry.grounder.kind))
    return False


def _stated(purity: Purity) -> list[Term]:
    """The program's own queries, if they are plain facts."""
    rules: list[Any] = getattr(purity.theory.user.find(("query", 1)), "living", list)()
    if any(rule.clause.body != "true" or rule.clause.weights for rule in rules):
        raise Unsupported
    return [rule.args[0] for rule in rules]
