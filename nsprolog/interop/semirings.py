"""Lets any `problog.evaluator.Semiring` serve as a scalar semiring."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from nsprolog.errors import Error, SemiringError
from nsprolog.ground.formula import Choice
from nsprolog.ground.weights import term_of
from nsprolog.interop.conversion import to_problog
from nsprolog.interop.package import problog_module
from nsprolog.io.python import users_code
from nsprolog.semirings.fixed.scalar import ScalarSemiring


def is_problog_semiring(candidate: object) -> bool:
    """Whether this is a `problog.evaluator.Semiring` or a subclass. It imports nothing."""
    evaluator = sys.modules.get("problog.evaluator")
    kind = candidate if isinstance(candidate, type) else type(candidate)
    return evaluator is not None and issubclass(kind, evaluator.Semiring)


class ProblogSemiring(ScalarSemiring):
    """A `problog.evaluator.Semiring`, or a subclass that takes no arguments.

    >>> semiring = ProblogSemiring(problog_module("evaluator").SemiringProbability)
    >>> semiring.labels(Choice(("a", "b"), (0.25, 0.5)))
    [0.25, 0.5, 0.25]
    """

    def __init__(self, semiring: Any) -> None:
        kind: Any = semiring if isinstance(semiring, type) else type(semiring)
        self.spec = kind.__name__
        with users_code(self.spec, SemiringError):
            self._semiring = semiring() if semiring is kind else semiring
        self.zero, self.one = self._call("zero"), self._call("one")
        self.add: Callable[[Any, Any], Any] = partial(self._call, "plus")
        self.mul: Callable[[Any, Any], Any] = partial(self._call, "times")
        if kind.normalize is not problog_module("evaluator").Semiring.normalize:
            self.divide = partial(self._call, "normalize")

    def labels(self, choice: Choice, weights: Sequence[float] | None = None) -> list[Any]:
        try:
            pairs = [
                (self._call("pos_value", weight, head), self._call("neg_value", weight, head))
                for weight, head in zip(
                    *(map(to_problog, x) for x in (map(term_of, choice.weights), choice.heads))
                )
            ]
            return list(pairs[0]) if len(pairs) == 1 else self._disjunction(pairs)
        except Error as error:
            raise error.at(choice.position) from error.__cause__

    def _disjunction(self, pairs: list[tuple[Any, Any]]) -> list[Any]:
        """ProbLog gives each outcome a variable, so picking one also negates all the others."""
        rest = self._call("ad_complement", [positive for positive, _ in pairs])
        if not self._call("in_domain", rest):
            raise SemiringError(
                f"the weights of this disjunction sum to more than {self.spec} allows"
            )
        pairs = [*pairs, (rest, self.one)]
        labels = [positive for positive, _ in pairs]
        negated = [self._call("ad_negate", *pair) for pair in pairs]
        for order in (range(len(labels)), reversed(range(len(labels)))):
            others = self.one
            for index in order:
                labels[index] = self.mul(labels[index], others)
                others = self.mul(others, negated[index])
        return labels

    def is_zero(self, element: Any) -> bool:
        # ProbLog's own test takes all probabilities below 1e-12 for zero.
        if isinstance(element, float):
            return bool(element == self.zero)
        return bool(self._call("is_zero", element))

    def decode(self, element: Any) -> Any:
        return self._call("result", element, None)

    def _call(self, method: str, *args: Any) -> Any:
        try:
            return getattr(self._semiring, method)(*args)
        except Exception:
            with users_code(f"{self.spec}.{method}", SemiringError):
                raise
