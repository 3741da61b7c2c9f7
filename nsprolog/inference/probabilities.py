"""The probabilities of a formula's literals: exact for each part where that is cheap.

Only a part that has to be sampled imports numpy and numba.
"""

from collections.abc import Callable, Sequence
from decimal import Decimal, localcontext
from itertools import chain

from nsprolog.approximate.accuracy import Accuracy, Estimate
from nsprolog.circuit import ONE, ZERO, Builder
from nsprolog.compile.folding import fold_private, literal_node
from nsprolog.compile.problem import STAGE, Problem, Solution, extract, split
from nsprolog.compile.strategy import solve_parts
from nsprolog.errors import SemiringError
from nsprolog.evaluate.scalar import ZeroEvidence, fold
from nsprolog.ground.formula import FALSE, TRUE, Formula
from nsprolog.limits import Budget
from nsprolog.semirings.fixed.definitions import PROBABILITY
from nsprolog.semirings.fixed.scalar import DECIMALS, FixedScalar

_SMALLEST_CHANCE = Decimal("1e-300")


def probabilities(
    formula: Formula,
    answers: Sequence[int],
    evidence: Sequence[int],
    outcome_count: Callable[[int], int],
    chances: Callable[[list[int]], list[list[Decimal]]],
    accuracy: Accuracy,
    budget: Budget,
    shortcut: bool = True,
) -> list[Estimate | None]:
    """The probability of each answer given the evidence; `None` if it is shown to hold nowhere.

    Evidence that is shown to be impossible raises `ZeroEvidence`.

    chances: for the choices with some numbers, the probability of each outcome.
    shortcut: false samples even what is cheap, which is how the intervals are tested.

    >>> from nsprolog.ground.formula import Choice
    >>> formula = Formula()
    >>> a, b = (formula.add_choice(Choice((name,), (0.5,)))[0] for name in "ab")
    >>> fair = lambda numbers: [[Decimal("0.5")] * 2 for _ in numbers]
    >>> either = [formula.define([(a,), (b,)])]
    >>> found = probabilities(formula, either, [], lambda _: 2, fair, Accuracy(), Budget())
    >>> print(*found[0])
    0.75 0.75 0.75 True
    """
    with budget.stage(STAGE):
        problem, numbers = extract(formula, answers, evidence, outcome_count)
        if FALSE in problem.evidence:
            raise ZeroEvidence
        gates = Builder(map(len, problem.labels.values()))
        if shortcut:
            fold_private(problem, gates, budget)
        settled = [] if problem.evidence or not shortcut else problem.answers
        settled = [answer for answer in settled if abs(answer) in problem.leaves]
        nodes = {answer: literal_node(problem, gates, answer) for answer in settled}
        parts = split(problem._replace(answers=[x for x in problem.answers if x not in nodes]))
        solutions: list[Solution | None] = [None] * len(parts)
        if shortcut:
            solutions = solve_parts(parts, gates, False, budget.cheap(), None)
    solved = [(part.answers, found) for part, found in zip(parts, solutions) if found]
    solved.append((list(nodes), Solution(list(nodes.values()), ONE)))
    hard = [part for part, found in zip(parts, solutions) if not found]

    wanted = [node for _, found in solved for node in (*found.joint, found.evidence)]
    wanted += [node for part in hard for labels in part.labels.values() for node in labels]
    with localcontext(DECIMALS):
        circuit = gates.build(wanted)
        values = fold(circuit, FixedScalar(PROBABILITY), chain.from_iterable(chances(numbers)))
        value_of = {node: values[root] for node, root in zip(wanted, circuit.roots)}
        known = {TRUE: _exactly(Decimal(1)), FALSE: None}
        for literals, (joint, given) in solved:
            if not value_of[given]:
                raise ZeroEvidence
            for literal, node in zip(literals, joint):
                exact = _exactly(value_of[node] / value_of[given])
                known[literal] = None if node == ZERO else exact
        for part, estimates in zip(hard, _sampled(hard, value_of, accuracy, budget)):
            known.update(zip(part.answers, estimates))
    return [known[answer] for answer in problem.answers]


def _exactly(value: Decimal) -> Estimate | None:
    return Estimate(value, value, value)


def _sampled(
    parts: list[Problem], value_of: dict[int, Decimal], accuracy: Accuracy, budget: Budget
) -> list[list[Estimate]]:
    if not parts:
        return []
    from nsprolog.approximate.estimation import estimate
    from nsprolog.approximate.netlist import Coins

    def chance(node: int) -> float:
        if 0 < value_of[node] < _SMALLEST_CHANCE:
            raise SemiringError(f"a chance of {value_of[node]:.1e} is too small to be sampled")
        return float(value_of[node])

    rows = [list(map(chance, chain.from_iterable(part.labels.values()))) for part in parts]
    return estimate(list(zip(parts, map(Coins, parts, rows))), accuracy, budget)
