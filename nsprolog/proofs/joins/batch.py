"""From a batch of goals of one predicate to the graph of all their proofs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nsprolog.circuit import ONE, ZERO
from nsprolog.errors import Error, LimitError
from nsprolog.ground.clauses import Clause
from nsprolog.ground.faults import callable_parts
from nsprolog.ground.formula import Choice
from nsprolog.proofs.graph import ProofGraph
from nsprolog.proofs.joins.catalog import Catalog
from nsprolog.proofs.joins.engine import Engine
from nsprolog.proofs.joins.frames import Frame
from nsprolog.proofs.joins.hidden import Hidden
from nsprolog.proofs.joins.indexes import Column, Numbering
from nsprolog.proofs.joins.plans import (
    CALL,
    EXAMPLE,
    Call,
    Pattern,
    are_distinct_variables,
    weight_variables,
)
from nsprolog.proofs.joins.purity import Unsupported
from nsprolog.proofs.joins.strata import stratify
from nsprolog.syntax.terms import Term, Var, is_fixed, make_term


class Joined(NamedTuple):
    """A graph with a root for each answer.

    labels: for each of the graph's labels, its number in the `catalog`.
    goals: for each answer, the place of its goal. arguments: their symbols, [arity, answers].
    """

    graph: ProofGraph
    labels: Column
    goals: Column
    name: str
    arguments: Column
    catalog: Catalog

    def terms(self) -> list[Term]:
        """The answers."""
        return [make_term(self.name, row) for row in self.catalog.symbols.rows(self.arguments)]

    def choices(self) -> list[Choice]:
        """The choice behind each of `labels`."""
        return [self.catalog.labels.choices[number][0] for number in self.labels.tolist()]


def pattern_of(goal: Term) -> Pattern:
    """Which arguments of a goal are ground. The others must be distinct variables."""
    args = callable_parts(goal)[1]
    if not are_distinct_variables([arg for arg in args if not is_fixed(arg)]):
        raise Unsupported
    return tuple(map(is_fixed, args))


def join(
    catalog: Catalog,
    goals: Sequence[Term],
    hidden: Sequence[Sequence[Term]],
    each: bool = True,
    decoder: Clause | None = None,
) -> Joined:
    """Ground goals of one predicate and pattern, each without the facts that it hides.

    Without `each`, a goal's instances are summed in one answer, whose free arguments are -1. A
    ground goal, too, has its one answer even without a proof. After `Unsupported`, the catalog
    must not be used again.
    """
    try:
        return _join(catalog, goals, hidden, each, decoder)
    except LimitError:
        raise
    except (Error, ArithmeticError, ValueError, TypeError, RecursionError):
        raise Unsupported from None  # the tabled grounder has the words for a fault


def _join(
    catalog: Catalog,
    goals: Sequence[Term],
    hidden: Sequence[Sequence[Term]],
    each: bool,
    decoder: Clause | None,
) -> Joined:
    predicate = catalog.purity.predicate(goals[0], catalog.theory.user)
    pattern = pattern_of(goals[0])
    numbers: dict[Sequence[Term], int] = {}
    examples = np.array([numbers.setdefault(tuple(x), len(numbers)) for x in hidden], np.int32)
    engine = Engine(catalog, Hidden(catalog, list(numbers)))
    names, node = [Var() for _ in pattern], Var()
    bound = [name for name, is_bound in zip(names, pattern) if is_bound]
    free = [name for name, is_bound in zip(names, pattern) if not is_bound]
    by_place = zip(zip(*(callable_parts(goal)[1] for goal in goals)), pattern)
    given = [catalog.symbols.of(args) for args, is_bound in by_place if is_bound]
    frame = Frame({CALL: np.arange(len(goals), dtype=np.int32), EXAMPLE: examples}, len(goals))
    has_values = catalog.purity.has_values(predicate)
    step = Call(bound, free + [node] * has_values, predicate, pattern)
    step.kept = {CALL, node, *names}
    results: list[Frame] = []
    engine.call(step, frame := frame.adding(bound, given), results.append)
    (found,) = results
    unbound = [np.full(len(goals), -1, np.int32)] * len(free)
    if not each:
        found = found.adding(free, [np.full(found.size, -1, np.int32)] * len(free))
    rows, roots = found.block([CALL, *names]), found.columns.get(node)
    if roots is None or (free and not each):
        answers = Numbering(len(rows))
        places = answers.add(rows)
        rows, summed = answers.rows(), engine.new_nodes(answers.count)
        engine.add_rules(
            summed.take(places), [np.full_like(places, ONE) if roots is None else roots]
        )
        roots = summed
    if not (free and each):
        lacking = np.bincount(rows[0], minlength=len(goals)) == 0
        rows = np.hstack([rows, frame.adding(free, unbound).block([CALL, *names])[:, lacking]])
        roots = np.concatenate([roots, np.full(lacking.sum(), ZERO, np.int32)])
    return _finished(engine, roots, rows[0], predicate.key[0], rows[1:], decoder)


def unproved(catalog: Catalog, name: str, arguments: Column, decoder: Clause | None) -> Joined:
    """Answers with these arguments whose element is zero."""
    goals = np.arange(arguments.shape[1], dtype=np.int32)
    return _finished(
        Engine(catalog, Hidden(catalog)), np.full_like(goals, ZERO), goals, name, arguments, decoder
    )


def _finished(
    engine: Engine,
    roots: Column,
    goals: Column,
    name: str,
    arguments: Column,
    decoder: Clause | None,
) -> Joined:
    keys = None
    if decoder is not None:
        head = callable_parts(decoder.heads[0])[1]
        seen = arguments[[head.index(variable) for variable in weight_variables(decoder)]]
        if seen.min(initial=0) < 0:
            raise Unsupported
        keys = engine.labels.add(engine.catalog.labels.of(decoder, 0, seen)[None])
    labels = engine.labels.rows()[0]
    counts, nodes = engine.catalog.labels.layout(labels)
    graph = stratify(engine.rules, engine.node_count, counts, nodes, roots, engine.blame)
    graph.budget = engine.catalog.budget
    graph.keys = None if keys is None else nodes.take(keys)
    return Joined(graph, labels, goals, name, arguments, engine.catalog)
