"""A large question under proofs, answered by the joins where they can take it."""

from copy import copy
from itertools import chain
from typing import Any

from nsprolog.errors import LimitError
from nsprolog.ground.examples import ExampleDirectives, name_and_arity
from nsprolog.ground.grounder import Grounder
from nsprolog.inference.questions import Results, pose
from nsprolog.proofs.joins.purity import Purity, Unsupported
from nsprolog.syntax.terms import Term, is_fixed, make_term, standard_order

# The tabled grounder takes this many steps in the time that it takes to load the joins.
STEPS_BEFORE_JOINS = 100_000


def joined_results(inquiry: Any) -> Results | None:
    """An `Inquiry`'s results, or `None` if it is small or the joins cannot take it."""
    theory, request, budget = inquiry.theory, inquiry.request, inquiry.budget
    if request.weights or request.evidence or "question" in vars(inquiry):
        return None
    inquiry.grounder.run_directives()
    purity = Purity(theory, frozenset())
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
    if budget.limits.steps > STEPS_BEFORE_JOINS:
        trial = copy(budget)
        trial.limits = budget.limits._replace(steps=STEPS_BEFORE_JOINS)
        try:
            inquiry.question = pose(Grounder(theory, trial, kind=inquiry.grounder.kind), request)
            return None
        except LimitError:
            budget.check("grounding")
    try:
        return _results(inquiry, queries)
    except Unsupported:
        return None


def _stated(purity: Purity) -> list[Term]:
    """The program's own queries, if they are plain facts."""
    rules: list[Any] = getattr(purity.theory.user.find(("query", 1)), "living", list)()
    if any(rule.clause.body != "true" or rule.clause.weights for rule in rules):
        raise Unsupported
    return [rule.args[0] for rule in rules]


def _results(inquiry: Any, queries: list[Term]) -> Results:
    from nsprolog.proofs.joins.batch import join, pattern_of, unproved  # numba is slow to import
    from nsprolog.proofs.joins.database import Database

    theory, labelling, budget = inquiry.theory, inquiry.labelling, inquiry.budget
    database, decoders = Database(theory), ExampleDirectives(theory).decoders
    database.budget, database.labels.outcome_count = budget, labelling.outcome_count
    groups: dict[Any, list[Term]] = {}
    for query in dict.fromkeys(queries):
        groups.setdefault((name_and_arity(query), pattern_of(query)), []).append(query)
    found: dict[Term, list[tuple[Term, Any]]] = {query: [] for query in queries}

    def add(goals: list[Term], part: Any) -> None:
        choices = [database.labels.choices[number][0] for number in part.labels.tolist()]
        with budget.stage("evaluating"):
            values = labelling.values(part.graph, choices)
        for at, row, value in zip(part.goals, database.symbols.rows(part.arguments), values):
            found[goals[at]].append((make_term(name_and_arity(goals[0])[0], row), value))

    for (key, _), goals in groups.items():
        with budget.stage("grounding"):
            part = join(database, goals, [()] * len(goals), True, decoders.get(key))
        add(goals, part)
        if lacking := [goal for goal in goals if is_fixed(goal) and not found[goal]]:
            arguments = database.symbols.of_goals(lacking, key[1])
            add(lacking, unproved(database, arguments, decoders.get(key)))
    ordered = (sorted(own, key=lambda pair: standard_order(pair[0])) for own in found.values())
    return Results(chain.from_iterable(ordered), labelling.name, theory.operators)
