"""What was learned from interpretations."""

import os
from collections import Counter
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

from nsprolog.errors import TrainingError
from nsprolog.ground.theory import Theory
from nsprolog.io.outputs import write_files
from nsprolog.lfi.instances import LearnedWeights
from nsprolog.lfi.rewriting import narrowed, rewritten, unwritable
from nsprolog.semirings.weighting import PROBABILITIES
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Term, arguments, operands, struct


class Fit:
    """Learned weights, and how they came about.

    log_likelihood: the natural logarithm of the probability of all possible interpretations.
    converged: false if the iterations ran out while that still rose.
    impossible: the place of each interpretation that no weights allow. These were left out.
    """

    def __init__(
        self,
        theory: Theory,
        learned: list[LearnedWeights],
        log_likelihood: float,
        iterations: int,
        converged: bool,
        impossible: list[str],
    ) -> None:
        self._theory, self._learned = theory, learned
        self.log_likelihood, self.iterations = log_likelihood, iterations
        self.converged, self.impossible = converged, impossible

    @property
    def weights(self) -> dict[str, float]:
        """The weight of each head of a learned clause, by its text with that of its body."""
        weights, seen = {}, Counter[str]()
        for clause in self._clauses():
            heads, *body = arguments(clause, ":-", 2) or [clause]
            for weight, head in (arguments(each, "::", 2) for each in operands(heads, ";")):
                name = show(struct(":-", (head, *body)) if body else head, self._theory.operators)
                seen[name] += 1
                weights[name if seen[name] == 1 else f"{name} #{seen[name]}"] = float(weight)  # type: ignore[arg-type]
        return weights

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the program with numbers in place of its ``t(...)`` weights."""
        check_writable(self._theory, {entry.clause for entry in self._learned})
        text = rewritten(self._theory, self._learned, PROBABILITIES, Path(path))
        write_files([(path, text.encode())], self._theory.inputs)

    def to_dict(self) -> dict[str, Any]:
        """The result as plain data."""
        names = "weights", "log_likelihood", "iterations", "converged", "impossible"
        return {name: getattr(self, name) for name in names}

    def __str__(self) -> str:
        lines = [f"{show(clause, self._theory.operators)}." for clause in self._clauses()]
        return "\n".join([*lines, f"% Log-likelihood: {self.log_likelihood:.10g}"])

    def __repr__(self) -> str:
        return f"<Fit {self.log_likelihood:.10g}: {self.weights}>"

    def _clauses(self) -> Iterator[Term]:
        clauses = {clause.number: clause for clause in self._theory.clauses}
        return (narrowed(clauses[entry.clause], entry) for entry in self._learned)


def check_writable(theory: Theory, learned: Container[int] = ()) -> None:
    """Raise an error if a program learns something that its own text cannot say."""
    for what, position in unwritable(theory, learned):
        raise TrainingError(f"a written program cannot hold {what}", position)
