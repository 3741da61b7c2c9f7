"""What stands in for the circuit of a goal that is too hard to compile."""

from functools import cached_property
from typing import TYPE_CHECKING

from nsprolog.approximate.accuracy import Accuracy
from nsprolog.circuit import FIRST_LABEL, ONE, ZERO, Circuit
from nsprolog.compile.problem import Problem
from nsprolog.ground.formula import FALSE, TRUE

if TYPE_CHECKING:
    from nsprolog.approximate.posteriors import Posteriors


class Simulation:
    """A problem whose answers are estimated on each call, from the weights of that call.

    As in a circuit, a root is `ZERO` or `ONE` if it is known to be constant, and `totals` has the
    scopes.
    """

    def __init__(self, problem: Problem, accuracy: Accuracy, totals: Circuit) -> None:
        self.problem, self.accuracy, self.totals = problem, accuracy, totals
        self.outcome_counts = totals.outcome_counts
        self.label_count = self.element_count = totals.label_count
        self.roots = [{FALSE: ZERO, TRUE: ONE}.get(x, FIRST_LABEL) for x in problem.answers]

    @cached_property
    def posteriors(self) -> "Posteriors":
        """What draws its worlds."""
        from nsprolog.approximate.posteriors import Posteriors

        return Posteriors(self.problem, self.accuracy)
