"""Running a program in one world at a time, for when its ground program is huge or infinite.

A choice is made when a goal first meets it, so the search is that of plain Prolog.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from copy import copy
from functools import partial
from io import StringIO
from random import Random
from typing import Any, NamedTuple

from nsprolog.errors import EvidenceError, LimitError
from nsprolog.ground.formula import Choice, Outcome
from nsprolog.ground.grounder import Answer, Grounder
from nsprolog.ground.machine import Site, Step
from nsprolog.ground.simulation import where_true
from nsprolog.ground.solver import Solver
from nsprolog.ground.unify import Terms
from nsprolog.inference.answering import Inquiry
from nsprolog.inference.questions import pose
from nsprolog.limits import Budget

_FIRST_STEPS = 30_000
_PROBES, _FEWEST_WORLDS = 20, 300
_MOST_REJECTIONS = _MOST_NODES_KEPT = 100_000


class Picked(NamedTuple):
    """A choice that a world has met, with the weights of its outcomes and the one it took."""

    choice: Choice
    weights: list[float]
    outcome: int


class Drawn:
    """One world: what it has `picked`, by the numbers of its `grounder`, and what it `found`."""

    grounder: Grounder

    def __init__(self) -> None:
        self.picked: dict[int, Picked] = {}
        self.found: list[tuple[Answer, bool]] = []
        self.fits_evidence, self.calls = False, 1


class _OneWorld(Solver):
    """Follows only the outcomes that its world has picked. It keeps an `earlier` one's choices."""

    def __init__(
        self, world: Drawn, pick: Callable[[Choice], Picked], earlier: Grounder | None, *rest: Any
    ) -> None:
        super().__init__(*rest)
        self._world, self._pick = world, pick
        if earlier and len(earlier.formula.nodes) < _MOST_NODES_KEPT:
            self.formula, self.choices = earlier.formula, earlier.instances

    def assume(self, literal: int) -> bool:
        node, picked = self.formula.nodes[abs(literal)], self._world.picked
        if type(node) is not Outcome:
            return super().assume(literal)
        if node.choice not in picked:
            picked[node.choice] = self._pick(self.formula.choices[node.choice])
        return (picked[node.choice].outcome == node.head) == (literal > 0)

    def invoke(self, site: Site, args: Terms, then: Step) -> Step | None:
        self._world.calls += 1
        return super().invoke(site, args, then)


def is_worth_grounding(inquiry: Inquiry, worlds: int) -> bool:
    """Ground the question, unless drawing that many worlds one by one is seen to be cheaper."""
    if inquiry.request.weights or inquiry.labelling.mode.sums_proofs:
        return True
    if _grounds_within(inquiry, _FIRST_STEPS):
        return True
    # Only the ground program knows the totals by which other semirings differ from probability.
    if not inquiry.labelling.sums_to_one(inquiry.grounder.formula.kinds):
        return True
    probes: list[Drawn] = []
    with suppress(LimitError), redirect_stdout(StringIO()):
        for world in drawn_worlds(inquiry, Random(0), inquiry.budget.limited(_FIRST_STEPS)):
            probes.append(world)
            if len(probes) == _PROBES:
                break
    fitting = [world for world in probes if world.fits_evidence]
    # Rare evidence and rare answers need the ground program, if there is any way to get it.
    if len(probes) < _PROBES or not any(holds for world in fitting for _, holds in world.found):
        return _grounds_within(inquiry, inquiry.budget.limits.steps)
    steps = sum(world.calls for world in probes) * max(worlds, _FEWEST_WORLDS) // len(fitting)
    return steps > _FIRST_STEPS and _grounds_within(inquiry, steps)


def fitting_worlds(inquiry: Inquiry, seed: int | None) -> Iterator[Drawn]:
    """Independent worlds that fit the evidence, without end."""
    rejected = 0
    for world in drawn_worlds(inquiry, Random(seed), inquiry.budget):
        rejected = 0 if world.fits_evidence else rejected + 1
        if rejected > _MOST_REJECTIONS:
            raise EvidenceError(
                f"the program is too large to ground, and none of {_MOST_REJECTIONS:,} worlds "
                "that were drawn one by one fits the evidence"
            )
        if world.fits_evidence:
            yield world


def _grounds_within(inquiry: Inquiry, steps: int) -> bool:
    with inquiry.grounder.trying(steps), _output_unless_limited():
        return inquiry.question is not None
    return False


@contextmanager
def _output_unless_limited() -> Iterator[None]:
    """Hold back what a program writes, and drop it if the program will be run again."""
    written = StringIO()
    try:
        with redirect_stdout(written):
            yield
    except LimitError:
        written.truncate(0)
        raise
    finally:
        sys.stdout.write(written.getvalue())


def drawn_worlds(
    inquiry: Inquiry, random: Random, budget: Budget, power: float = 1
) -> Iterator[Drawn]:
    """Independent worlds, in which an outcome's chance goes by its weight to some power."""
    known: dict[tuple[Any, ...], list[float]] = {}
    budget = copy(budget)
    budget.seconds, budget.sizes = {}, {}  # one world's sizes say nothing of the run

    def pick(choice: Choice) -> Picked:
        if (weights := known.get(key := (choice.clause, choice.weights))) is None:
            weights = known[key] = inquiry.labelling.weights([choice])[0]
        chances = weights if power == 1 else [weight**power for weight in weights]
        return Picked(choice, weights, random.choices(range(len(weights)), chances)[0])

    grounder = None
    while True:
        world = Drawn()
        kind: Any = partial(_OneWorld, world, pick, grounder)
        grounder = world.grounder = inquiry.lent(Grounder(inquiry.theory, kind=kind))
        grounder.budget = budget
        question = pose(grounder, inquiry.request)
        truths = list(map(bool, where_true(question.formula, question.literals, 1, lambda _: 0)))
        world.found = list(zip(question.answers, truths))
        world.fits_evidence = all(truths[len(question.answers) :])
        if not world.fits_evidence:
            budget.check("sampling")
        yield world
