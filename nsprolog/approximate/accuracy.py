"""What is asked of an estimate, and what it gives. This imports nothing heavy."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from nsprolog.errors import ParseError, ProgramError, suggestion
from nsprolog.syntax.printer import show
from nsprolog.syntax.reader import read_term
from nsprolog.syntax.terms import Struct, arguments

STAGE = "sampling"
PROMISED_ERROR = 0.01  # where none is asked for
NORMAL_QUANTILE = 1.96
_EXAMPLE = "it is written like approximate(error=0.001, seed=0)"


class Accuracy(NamedTuple):
    """The options of ``approximate``: half the width of an interval, if one is asked for."""

    error: float | None = None
    seed: int = 0

    def __str__(self) -> str:
        given = [f"{name}={value!r}" for name, value in self._asdict().items() if value]
        return f"approximate({', '.join(given)})" if given else "approximate"


def accuracy_of(text: str) -> Accuracy:
    """The checked options in a method's text.

    >>> accuracy_of("approximate(seed=3)")
    Accuracy(error=None, seed=3)
    """
    try:
        term = read_term(text.removesuffix("()"), name="<method>")
    except ParseError as error:
        raise ProgramError(f"cannot read the method {text!r}: {error.cause}; {_EXAMPLE}") from None
    options: dict[str, Any] = {}
    for argument in term.args if type(term) is Struct else ():
        name, value = arguments(argument, "=", 2) or (None, argument)
        if not isinstance(name, str):
            raise ProgramError(f"{show(argument)} is not an option of the method; {_EXAMPLE}")
        if name not in Accuracy._fields:
            hint = suggestion(name, Accuracy._fields) or "; it has error and seed"
            raise ProgramError(f"the method approximate has no option {name}{hint}")
        if name in options:
            raise ProgramError(f"the option {name} is given twice")
        if name == "seed" and not (isinstance(value, int) and value >= 0):
            raise ProgramError(f"the seed must be a whole number of at least 0, not {show(value)}")
        if name == "error" and not (isinstance(value, float) and 0 < value < 1):
            raise ProgramError(f"the error must be a number above 0 and below 1, not {show(value)}")
        options[name] = float(value) if isinstance(value, float) else value
    return Accuracy(**options)


class Estimate(NamedTuple):
    """A probability with its 95% interval. Decimals keep those that are too small for floats.

    `agrees` is false if independent runs contradicted each other.

    >>> Estimate(Decimal("0.2"), Decimal("0.1"), Decimal("0.25")).error
    Decimal('0.1')
    """

    value: Decimal
    low: Decimal
    high: Decimal
    agrees: bool = True

    @classmethod
    def of(cls, value: float, low: float, high: float) -> "Estimate":
        """From floats, whose rounding must not leave the value outside its interval."""
        return cls(Decimal(value), Decimal(min(low, value)), Decimal(max(high, value)))

    @property
    def error(self) -> Decimal:
        """The distance to the further end of the interval."""
        return max(self.high - self.value, self.value - self.low)

    @property
    def relative_error(self) -> Decimal:
        """The error as a share of the value."""
        return self.error / self.value if self.value else Decimal("inf" if self.high else 0)

    def complement(self) -> "Estimate":
        """The estimate for the negation."""
        return Estimate(1 - self.value, 1 - self.high, 1 - self.low, self.agrees)

    def doubted(self, margin: Decimal) -> "Estimate":
        """The same value with a wider interval, after runs have contradicted each other."""
        low, high = max(self.low - margin, Decimal(0)), min(self.high + margin, Decimal(1))
        return Estimate(self.value, low, high, agrees=False)


def wilson(share: Any, count: Any, quantile: float = NORMAL_QUANTILE) -> tuple[Any, Any, Any]:
    """A share of `count` independent trials, and Wilson's interval for it. Arrays will do too.

    >>> [round(x, 3) for x in wilson(0.0, 100)]
    [0.0, 0.0, 0.037]
    """
    pull = quantile**2 / count
    reach = pull / 2 + (pull * share * (1 - share) + pull**2 / 4) ** 0.5
    # Each end is a root of a quadratic, in the form that keeps its digits near 0 and near 1.
    return share, share * (share / (share + reach)), 1 - (1 - share) ** 2 / (1 - share + reach)


def progress(estimates: Sequence[Estimate]) -> str:
    """The widest interval, for a status line."""
    widest = max(estimates, key=lambda each: each.error, default=None)
    if widest is None:
        return ""
    return "{:.4g} in [{:.4g}, {:.4g}]".format(*map(float, widest[:3]))
