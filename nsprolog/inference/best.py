"""The best answers of a question, without listing them all where they are too many."""

import math
from collections import Counter
from collections.abc import Mapping
from itertools import islice
from random import Random
from typing import Any, TypeVar

from nsprolog.errors import SemiringError, check_count
from nsprolog.inference.answering import Inquiry
from nsprolog.inference.modes import Mode
from nsprolog.inference.questions import Results
from nsprolog.inference.single_worlds import drawn_worlds, fitting_worlds, is_worth_grounding
from nsprolog.inference.worlds import written_results
from nsprolog.syntax.terms import Term, is_ground

_WORTH_OF_A_PROOF = 3000  # in worlds: how much grounding to try before settling for a search
# Sharpened weights find the best world and its neighbours; flattened ones find runners-up.
_POWERS = 20, 4, 2, 1, 0.5
_WORLDS, _WORLDS_PER_ANSWER = 10, 4
_SPARE_CANDIDATES = 4

_Key = TypeVar("_Key")


def best_answers(inquiry: Inquiry, top: int) -> Results:
    """The `top` answers with the best values, the best first. `is_proved` says if none is better.

    >>> from nsprolog import Program
    >>> best_answers(Program.from_string("0.3::p(a). 0.6::p(b). query(p(_)).").inquiry(), 1)
    {'p(b)': 0.6}
    """
    check_count("top", top)
    if inquiry.labelling.mode == Mode() and (results := written_results(inquiry)) is not None:
        return best_of(results, inquiry, top)
    if can_list(inquiry):
        return best_of(inquiry.results(), inquiry, top)
    return searched_answers(inquiry, top)


def can_list(inquiry: Inquiry) -> bool:
    """Whether all answers can be listed in a time that is worth the proof."""
    return is_worth_grounding(inquiry, _WORTH_OF_A_PROOF)


def searched_answers(inquiry: Inquiry, top: int) -> Results:
    """As `best_answers`, among those of some likely worlds. Each has its full value."""
    masses: Counter[Term] = Counter()
    worlds: dict[Any, tuple[float, list[Term]]] = {}
    for seed, power in enumerate(_POWERS):
        drawn = drawn_worlds(inquiry, Random(seed), inquiry.budget, power)
        if power == 1:  # other powers may make the evidence rare, so only this one waits for it
            drawn = fitting_worlds(inquiry, seed)
        for world in islice(drawn, _WORLDS + _WORLDS_PER_ANSWER * top):
            picks = world.picked.values()
            log = sum(math.log(pick.weights[pick.outcome]) for pick in picks)
            found = [answer.term for answer, holds in world.found if holds]
            if world.fits_evidence:
                worlds[(*found, *(pick.outcome for pick in picks))] = log, found
    largest = max(log for log, _ in worlds.values())
    for log, found in worlds.values():
        masses.update(dict.fromkeys(filter(is_ground, found), math.exp(log - largest)))
    candidates = [term for term, _ in masses.most_common(2 * top + _SPARE_CANDIDATES)]
    request = inquiry.request._replace(queries=candidates)
    valued = Inquiry(inquiry.theory, inquiry.labelling, request, inquiry.budget).results()
    results = best_of(valued, inquiry, top)
    results.is_proved = False
    return results


def best_first(values: Mapping[_Key, Any], inquiry: Inquiry) -> list[_Key]:
    """The keys of some values, ranked by the semiring of an inquiry."""
    labelling = inquiry.labelling
    if not all(isinstance(value, int | float) for value in values.values()):
        raise SemiringError(f"values in {labelling.name} are not single numbers, so none is best")
    # Where weights are costs, the least is the best.
    return sorted(values, key=values.__getitem__, reverse=labelling.weighting.complement)


def best_of(results: Results, inquiry: Inquiry, top: int) -> Results:
    """The `top` of some results, by the semiring of an inquiry."""
    ranked = best_first(results, inquiry)
    kept, others = ranked[:top], ranked[top:]
    rows = [(results.terms[text], results[text]) for text in kept]
    best = Results(rows, results.semiring, inquiry.theory.operators)
    if intervals := results.intervals:
        best.intervals = {text: intervals[text] for text in kept}
        best.disputed = [text for text in kept if text in results.disputed]
        best.is_proved = all(low == high for low, high in map(intervals.__getitem__, ranked))
        best.is_proved |= not others
    return best
