"""The likelihood of some interpretations, and the outcomes that they are expected to have used."""

import math
import time
from collections.abc import Sequence
from decimal import Decimal, localcontext
from itertools import accumulate, chain
from typing import Any, NamedTuple

from nsprolog.circuit import FIRST_LABEL, Circuit
from nsprolog.errors import EvidenceError, LimitError
from nsprolog.evaluate.scalar import backward, fold
from nsprolog.ground.grounder import Observation
from nsprolog.inference.answering import compile_question
from nsprolog.inference.indicators import with_indicators
from nsprolog.inference.labelling import Labelling
from nsprolog.inference.questions import Compiled, Question
from nsprolog.limits import Budget
from nsprolog.semirings.fixed.definitions import PROBABILITY
from nsprolog.semirings.fixed.scalar import DECIMALS, FixedScalar

_PROBABILITY = FixedScalar(PROBABILITY)
_FEW_INTERPRETATIONS = 16
_MOST_GROWTH = 100  # of a shared circuit over that of one interpretation
_SCALAR_ELEMENTS = 4_000  # up to which loading the kernel takes longer than it saves
_KERNEL_SPEED_UP = 1_000
_SMALLEST = 1e-250

Interpretation = frozenset[int]  # the literals that hold


class Part(NamedTuple):
    """A circuit for some interpretations, by their numbers.

    slots, scales: each label's weight is its scale times the parameter in its slot.
    refused: for each interpretation, the labels of indicators that are 0.
    """

    circuit: Circuit
    slots: list[int]
    scales: list[float]
    members: list[int]
    refused: list[list[int]]


def compiled_parts(
    question: Question,
    interpretations: Sequence[Interpretation],
    labels: dict[int, list[tuple[int, float]]],
    labelling: Labelling,
    budget: Budget,
) -> list[Part]:
    """One circuit for all interpretations if that pays, and else one for each that can hold.

    `labels` has the slot and the scale of each outcome of each choice. Slot 0 always holds 1.
    """

    def part(compiled: Compiled, members: list[int], indicators: dict[int, int]) -> Part:
        rows = [labels.get(number, [(0, 1.0)] * 2) for number in compiled.numbers]
        first = dict(zip(compiled.numbers, accumulate(map(len, rows), initial=0)))
        against = {node: first[n] + 1 for node, n in indicators.items()}
        against |= {-node: first[n] for node, n in indicators.items()}
        refused = [[against[x] for x in interpretations[at] if x in against] for at in members]
        slots, scales = ([pair[at] for pair in chain(*rows)] for at in (0, 1))
        return Part(compiled.circuit, slots, scales, members, refused)  # type: ignore[arg-type]

    def alone(at: int) -> list[Part]:
        budget.check("compiling", f"interpretation {at + 1:,} of {len(interpretations):,}")
        # As an answer it would not cut the graph, as evidence does.
        seen = [Observation("true", True, x, None) for x in sorted(interpretations[at])]
        try:
            compiled = compile_question(question._replace(observations=seen), labelling, budget)
        except EvidenceError:
            return []
        return [part(compiled, [at], {})]

    everyone = list(range(len(interpretations)))
    nodes = sorted({abs(x) for literals in interpretations for x in literals})
    if len(everyone) > _FEW_INTERPRETATIONS:
        largest = max(everyone, key=lambda at: len(interpretations[at]))
        started = time.monotonic()
        size = sum(each.circuit.element_count for each in alone(largest)) + len(nodes)
        allowed = 2 + (time.monotonic() - started) * len(everyone) / 2
        if len(nodes) <= _MOST_GROWTH / 4 * len(interpretations[largest]):
            tied, numbers = with_indicators(question, [(node, -node) for node in nodes])
            shared = _within(tied, labelling, budget, allowed)
            if shared and shared.circuit.element_count <= _MOST_GROWTH * size:
                return [part(shared, everyone, dict(zip(nodes, numbers)))]
    return [each for at in everyone for each in alone(at)]


def _within(
    question: Question, labelling: Labelling, budget: Budget, seconds: float
) -> Compiled | None:
    """The question compiled, unless that takes too long: observing cuts a graph, and this not."""
    trial = Budget(budget.limits._replace(timeout=seconds), budget.check)
    try:
        return compile_question(question, labelling, trial)
    except LimitError:
        budget.check("compiling")
        return None


class Likelihood:
    """Evaluates parts. `counts` has how often each interpretation occurs.

    `cost` is that of one evaluation, in elements of a circuit on Python numbers.
    """

    def __init__(self, parts: list[Part], counts: list[int]) -> None:
        self.parts, self.counts = parts, counts
        self.cost = sum((p.circuit.element_count + len(p.slots)) * len(p.members) for p in parts)
        self._arrays: Any = None
        if self.cost > _SCALAR_ELEMENTS:
            from nsprolog.lfi.kernel import Arrays

            self._arrays, self.cost = Arrays(parts), self.cost // _KERNEL_SPEED_UP

    def expect(self, parameters: list[float]) -> tuple[list[float], list[float]]:
        """Each interpretation's log-probability, and the expected uses of each slot by all.

        A choice on which a term of the circuit does not depend counts as unused there. That is
        still a step of EM (by Baum and Eagon's inequality), and a much longer one.
        """
        logs, uses = [-math.inf] * len(self.counts), [0.0] * len(parameters)
        if self._arrays:
            logs, uses = self._arrays.expect(parameters, self.counts, _SMALLEST)
            if min(logs) > -math.inf:
                return logs, uses
        with localcontext(DECIMALS):
            for circuit, slots, scales, members, refusals in self.parts:
                left = [
                    x for x in zip(members, refusals) if logs[x[0]] < -1e300 and self.counts[x[0]]
                ]
                weights = (
                    [Decimal(parameters[s] * k) for s, k in zip(slots, scales)] if left else []
                )
                for member, refused in left:
                    labels, root = list(weights), circuit.roots[0]
                    for label in refused:
                        labels[label] = Decimal(0)
                    values = fold(circuit, _PROBABILITY, labels)
                    if total := values[root]:
                        digits = total.adjusted()
                        logs[member] = math.log(total.scaleb(-digits)) + digits * math.log(10)
                        for node, slope in backward(circuit, _PROBABILITY, values, root).items():
                            share = float(slope * values[node] / total)
                            uses[slots[node - FIRST_LABEL]] += self.counts[member] * share
        return logs, uses
