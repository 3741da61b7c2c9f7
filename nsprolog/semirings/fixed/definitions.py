"""The fixed semirings, each stated once. `scalar` and `fixed` turn these into working forms."""

from math import inf
from typing import Literal, NamedTuple

from nsprolog.semirings.weighting import COSTS, PROBABILITIES, Multiplicities, Weighting


class Definition(NamedTuple):
    """A semiring on numbers.

    label: what an outcome's weight becomes: itself, 1, or whether it is above 0.
    divides: whether a value is divided by that of the evidence.
    logarithmic: whether users give and get the logarithms of these numbers.
    """

    name: str
    plus: Literal["sum", "max", "min"]
    times: Literal["product", "sum", "min"]
    zero: float
    one: float
    label: Literal["weight", "one", "possible"] = "weight"
    weighting: Weighting = PROBABILITIES
    divides: bool = False
    logarithmic: bool = False

    @property
    def sums_to_one(self) -> bool:
        """Whether ⊕ and ⊗ are + and ×, and the labels of each choice add up to one."""
        return self.plus == "sum" and self.label == "weight"


PROBABILITY = Definition("probability", "sum", "product", 0, 1, divides=True)
LOG = PROBABILITY._replace(name="log", logarithmic=True)
MAX_TIMES = Definition("maxtimes", "max", "product", 0, 1, divides=True)
TROPICAL = Definition("tropical", "min", "sum", inf, 0, weighting=COSTS)
COUNT = Definition("count", "sum", "product", 0, 1, label="one", weighting=Multiplicities())
BOOLEAN = Definition("boolean", "max", "min", 0, 1, label="possible")
GODEL = Definition("godel", "max", "min", 0, 1)

DEFINITIONS = {r.name: r for r in (PROBABILITY, LOG, MAX_TIMES, TROPICAL, COUNT, BOOLEAN, GODEL)}

# For p < 0 a label of 0 has an infinite power. The power's logarithm is taken to be this, times
# |p| if that is larger, which gives the limit to within rounding and keeps ratios defined.
LOG_POWER_OF_ZERO = 1e4
