"""Exact samples given the evidence, drawn top-down from its circuit if that can be had."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from decimal import Decimal, localcontext
from itertools import islice
from random import Random

from nsprolog.analysis.distribution import Distribution, Prior, mixture_of
from nsprolog.analysis.worlds import World, legend_of, log_of
from nsprolog.circuit import ONE
from nsprolog.errors import TooHard, check_count
from nsprolog.ground.relevance import in_source_order
from nsprolog.inference.answering import Inquiry
from nsprolog.inference.single_worlds import Drawn, fitting_worlds, is_worth_grounding
from nsprolog.semirings.fixed.scalar import DECIMALS

_OUTCOMES_PER_BATCH = 20_000_000
_LARGEST_BATCH = 10_000
_DRAWS_PER_COMPILE = 500_000_000  # as many outcomes take as long as a costly compilation


def sample(inquiry: Inquiry, count: int, seed: int | None) -> Iterator[World]:
    """`count` independent worlds. The same seed gives the same worlds."""
    check_count("the number of samples", count, least=0)
    if seed is not None:
        check_count("the seed", seed, least=0)
    if not is_worth_grounding(inquiry, count):
        return map(_listed, islice(fitting_worlds(inquiry, seed), count))
    quick = copy(inquiry)
    quick.question, quick.budget = inquiry.question, inquiry.budget.cheap()
    with suppress(TooHard):
        return _from_circuits(inquiry, mixture_of(quick, Distribution), count, Random(seed))
    from nsprolog.analysis.rejection import RejectionSampler  # numpy is slow to import

    rejection = RejectionSampler(mixture_of(inquiry, Prior), seed)
    if (draws := count * rejection.draws_per_sample()) > _DRAWS_PER_COMPILE:
        try:
            return _from_circuits(inquiry, mixture_of(inquiry, Distribution), count, Random(seed))
        except TooHard:
            if draws == math.inf:
                raise
    return islice(rejection.worlds(), count)


def _from_circuits(
    inquiry: Inquiry, mixture: list[tuple[float, Distribution]], count: int, random: Random
) -> Iterator[World]:
    first = mixture[0][1]
    legend = first.legend(mixture)
    with localcontext(DECIMALS):  # the evidence says something about the part too
        joint = [Decimal(share) * part.evidence for share, part in mixture]
        shares = [float(each / sum(joint)) for each in joint]
    batch = min(_LARGEST_BATCH, 1 + _OUTCOMES_PER_BATCH // (1 + len(first.priors)))
    for done in range(0, count, batch):
        inquiry.budget.check("sampling", f"{done:,} of {count:,}")
        size = min(batch, count - done)
        picks = random.choices(range(len(mixture)), shares, k=size) if mixture[1:] else [0] * size
        drawn = {}
        for pick, many in Counter(picks).items():
            part = mixture[pick][1]
            drawn[pick] = part.worlds(_draw(part, many, random), many, legend)
        yield from (next(drawn[pick]) for pick in picks)


def _listed(drawn: Drawn) -> World:
    """A world that was run by itself, with just the choices that it met."""
    grounder, answers = drawn.grounder, [answer for answer, _ in drawn.found]
    numbers = in_source_order(grounder.formula, drawn.picked)
    picked = [drawn.picked[number] for number in numbers]
    parts = [(0.0, [list(map(log_of, each.weights)) for each in picked])]
    legend = legend_of(grounder, numbers, parts, answers)
    return World(legend, [each.outcome for each in picked], [holds for _, holds in drawn.found])


def _draw(distribution: Distribution, count: int, random: Random) -> list[list[int]]:
    """For each choice, its outcome in each sample. All samples go down the circuit together."""
    columns = [random.choices(range(len(row)), row, k=count) for row in distribution.priors]
    visitors: dict[int, list[int]] = defaultdict(list, {distribution.root: list(range(count))})
    for gate in range(distribution.root, distribution.circuit.first_gate - 1, -1):
        if samples := visitors.pop(gate, None):
            elements = distribution.circuit.elements(gate)
            groups = {elements[0]: samples}
            if len(elements) > 1:
                groups = defaultdict(list)
                picked = random.choices(elements, distribution.shares(gate), k=len(samples))
                for element, number in zip(picked, samples):
                    groups[element].append(number)
            for element, group in groups.items():
                for node in element:
                    if node != ONE:
                        visitors[node] += group
    for node, (choice, outcome) in distribution.owners.items():
        for number in visitors.get(node, ()):
            columns[choice][number] = outcome
    return columns
