"""Questions in which each straight-line goal is one made-up choice among its answers."""

from collections.abc import Mapping
from math import prod

from nsprolog.circuit import ONE, ZERO, Builder, Circuit, smooth
from nsprolog.errors import Error, LimitError
from nsprolog.ground.arithmetic import PYTHON_FAULTS
from nsprolog.ground.formula import FALSE, Choice
from nsprolog.ground.grounder import Answer, Grounder
from nsprolog.ground.unify import fresh_copy
from nsprolog.inference.labelling import Labelling
from nsprolog.proofs.joins.purity import Unsupported
from nsprolog.straight.functions import Functions, function_of
from nsprolog.straight.loops import LoopingPurity
from nsprolog.straight.summaries import Summary, summarise
from nsprolog.straight.symbolic import Choose, SymbolicRun, placeholders
from nsprolog.syntax.terms import Term, is_fixed, is_ground, make_list, standard_order, substitute

_FEWEST_DRAWS, _FEWEST_WORLDS = 6, 10_000
# Without the laws a value depends on its circuit, which is an SDD wherever one can be had.
_ELEMENTS_BEYOND_SDDS, _STEPS_BEYOND_SDDS = 20_000, 200_000


def summarised_answers(
    grounder: Grounder,
    purity: LoopingPurity,
    labelling: Labelling,
    summaries: dict[int, Summary],
    goal: Term,
) -> list[Answer] | None:
    """A goal's answers as the outcomes of a new choice, whose summary joins `summaries`."""
    run, answer = SymbolicRun(grounder, purity, labelling.outcome_count), fresh_copy(goal)
    try:
        with grounder.budget.stage("grounding"):
            run.run(answer)
            answer = substitute(answer)
            sizes = [len(step.values) for step in run.steps if isinstance(step, Choose)]
            is_few = len(sizes) < _FEWEST_DRAWS and prod(sizes) < _FEWEST_WORLDS
            if is_few or not is_fixed(answer):
                return None
            names = placeholders(answer)
            summary = summarise(run.steps, names, Functions(grounder), grounder.budget)
    except LimitError:
        raise
    except (Unsupported, Error, RecursionError, *PYTHON_FAULTS):
        return None  # the search has the words for a fault, and knows if it is ever reached
    is_small = sum(map(len, summary.gates.items)) < 2 * _ELEMENTS_BEYOND_SDDS
    if not labelling.has_laws and is_small and _is_soon_searched(grounder, goal):
        return None
    count = len(summary.roots)
    summaries[len(grounder.formula.choices)] = summary
    choice = Choice(("$summary",) * count, (1 / count,) * count, exhaustive=True)
    rows = zip(summary.values, grounder.formula.add_choice(choice))
    if is_ground(goal):
        return [Answer(goal, next((node for _, node in rows), FALSE), asked=True)]
    fill = function_of(answer, names)
    ordered = sorted(rows, key=lambda row: standard_order(make_list(row[0])))
    return [Answer(fill(values), node) for values, node in ordered]


def _is_soon_searched(grounder: Grounder, goal: Term) -> bool:
    with grounder.trying(_STEPS_BEYOND_SDDS):
        grounder.answers(goal)
        return True
    return False


def expanded(
    circuit: Circuit, numbers: list[int], summaries: Mapping[int, Summary]
) -> tuple[Circuit, list[int]]:
    """A circuit over these choices of a formula, with each made-up one replaced by its summary."""
    circuit, counts = smooth(circuit), dict[int, int]()
    for number, count in zip(numbers, circuit.outcome_counts):
        counts |= summaries[number].choices if number in summaries else {number: count}
    gates, place = Builder(counts.values()), {number: at for at, number in enumerate(counts)}
    nodes = [ZERO, ONE]
    for number in numbers:
        if summary := summaries.get(number):
            labels = [x for own in summary.choices for x in gates.labels(place[own])]
            nodes += map(gates.include(summary.gates, labels).__getitem__, summary.roots)
        else:
            nodes += gates.labels(place[number])
    for elements in circuit.gates():
        nodes.append(gates.sum_of_products((nodes[a], nodes[b]) for a, b in elements))
    return gates.build(map(nodes.__getitem__, circuit.roots)), list(counts)
