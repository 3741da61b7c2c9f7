"""Recording each answer's scope: the choices that its rules or the evidence's mention."""

from collections.abc import Sequence
from functools import reduce

from nsprolog.circuit import Builder, Circuit
from nsprolog.circuit.sets import EMPTY, ChoiceSets
from nsprolog.circuit.smoothing import Totals
from nsprolog.ground.formula import Formula, Outcome


def scope_totals(
    formula: Formula, answers: Sequence[int], evidence: Sequence[int], counts: dict[int, int]
) -> Circuit:
    """The `Circuit.totals` for some answers. `counts` has the outcomes of its choices, in order."""
    sets = ChoiceSets()
    single = {number: sets.single(place) for place, number in enumerate(counts)}
    mentioned: dict[int, int] = {}
    for component in formula.components([*answers, *evidence]):
        if isinstance(first := formula.nodes[component[0]], Outcome):
            mentioned[component[0]] = single.get(first.choice, EMPTY)
            continue
        below = {mentioned.get(x, EMPTY) for node in component for x in formula.children(node)}
        mentioned.update(dict.fromkeys(component, reduce(sets.union, sorted(below), EMPTY)))
    observed = reduce(sets.union, (mentioned[abs(literal)] for literal in evidence), EMPTY)
    builder = Builder(counts.values())
    totals = Totals(builder, sets)
    roots = [totals[sets.without(mentioned[abs(answer)], observed)] for answer in answers]
    return builder.build(roots, [totals[observed]] * len(roots))
