"""From a formula to a circuit: simplify, split, solve each part in the way that suits it, join."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

from nsprolog.circuit import ONE, ZERO, Assumes, Builder, Circuit
from nsprolog.compile.folding import fold_private, literal_node
from nsprolog.compile.problem import STAGE, Problem, Solution, extract, split
from nsprolog.compile.scopes import scope_totals
from nsprolog.compile.strategy import solve_parts
from nsprolog.errors import TooHard
from nsprolog.ground.formula import FALSE, TRUE, Formula
from nsprolog.limits import Budget


class CompiledFormula(NamedTuple):
    """A circuit, and the formula's number for each of its choices.

    A choice's labels are in the order of its heads, followed by "none" if it has that outcome.
    """

    circuit: Circuit
    choices: list[int]


def compile_formula(
    formula: Formula,
    answers: Sequence[int],
    evidence: Sequence[int],
    outcome_count: Callable[[int], int],
    *,
    scoped: bool = True,
    only_sdds: bool = False,
    budget: Budget | None = None,
    order: int | None = None,
) -> CompiledFormula:
    """A circuit with one root per answer: that answer together with all the evidence.

    A root is `ZERO` if no world satisfies it, and so is its `given` if none satisfies the evidence.

    answers, evidence: literals of `formula`.
    outcome_count: the number of outcomes of the formula's choice with a given number.
    scoped: false promises labels that sum to one, which saves recording the scopes.
    only_sdds: for semirings in which a value depends on the shape of its circuit.
    order: a seed for another variable order. Values in a true semiring do not depend on it.

    >>> from nsprolog.ground.formula import Choice
    >>> formula = Formula()
    >>> a, b = (formula.add_choice(Choice((name,), (0.5,)))[0] for name in "ab")
    >>> compile_formula(formula, [formula.define([(a,), (b,)])], [], lambda choice: 2).circuit
    <Circuit: 2 choices, 1 gates, 2 elements, 1 roots>
    """
    budget = budget or Budget()
    with budget.stage(STAGE) as sizes:
        if scoped:
            from nsprolog.ground.relevance import relevant

            formula = relevant(formula, [*answers, *evidence])
        problem, choices = extract(formula, answers, evidence, outcome_count)
        counts = dict(zip(choices, map(len, problem.labels.values())))
        gates = Builder(counts.values())
        joint, given = solve(problem, gates, only_sdds, budget, order)
        totals = scope_totals(formula, answers, evidence, counts) if scoped else None
        assumes = Assumes.UNIT_TOTALS if scoped else Assumes.PROBABILITIES
        circuit = gates.build(joint, [given] * len(joint), assumes, totals)
        sizes.update(choices=len(choices), gates=circuit.gate_count, elements=circuit.element_count)
    return CompiledFormula(circuit, choices)


def solve(
    problem: Problem, gates: Builder, only_sdds: bool, budget: Budget, seed: int | None
) -> Solution:
    """Add the gates of a problem, which is used up."""
    if FALSE in problem.evidence:
        return Solution([ZERO] * len(problem.answers), ZERO)
    if seed is None:
        fold_private(problem, gates, budget)
    joint = {FALSE: ZERO}
    if not problem.evidence:  # a short cut for the many answers that folding has settled
        settled = (answer for answer in problem.answers if abs(answer) in problem.leaves)
        joint.update((answer, literal_node(problem, gates, answer)) for answer in settled)
    parts = split(problem._replace(answers=[x for x in problem.answers if x not in joint]))
    solutions = list(filter(None, solve_parts(parts, gates, only_sdds, budget, seed)))
    if len(solutions) < len(parts):
        raise TooHard("the formula is too hard to compile exactly, unless --memory allows more")

    observed = [solution.evidence for solution in solutions]
    before = list(accumulate(observed, gates.product, initial=ONE))
    after = list(accumulate(reversed(observed), gates.product, initial=ONE))[-2::-1]
    joint[TRUE] = before[-1]
    for part, solution, earlier, later in zip(parts, solutions, before, after):
        elsewhere = gates.product(earlier, later) if solution.evidence != ONE else before[-1]
        for answer, node in zip(part.answers, solution.joint):
            joint[answer] = gates.product(node, elsewhere)
    return Solution([joint[answer] for answer in problem.answers], before[-1])
