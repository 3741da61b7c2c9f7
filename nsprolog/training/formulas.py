"""The paper's learning set-up: weighted formulas or given graphs, with no program around them."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from nsprolog.circuit import Assumes, Circuit, side_by_side, smooth
from nsprolog.compile.formats.dimacs import compile_cnf, read_dimacs
from nsprolog.compile.formats.sdd_files import read_sdd, read_sdd_weights
from nsprolog.errors import DataError, Error
from nsprolog.evaluate.dispatch import evaluate
from nsprolog.ground.grounder import Answer
from nsprolog.inference.answering import Inquiry, compile_question
from nsprolog.inference.labelling import ScalarLabelling
from nsprolog.inference.modes import Mode
from nsprolog.inference.questions import Request
from nsprolog.limits import Budget
from nsprolog.semirings.base import Semiring, innermost
from nsprolog.semirings.fixed.definitions import COUNT
from nsprolog.semirings.fixed.scalar import FixedScalar
from nsprolog.semirings.labels import fact_labels
from nsprolog.semirings.laws import require_commutativity
from nsprolog.semirings.learnable.encoder_decoder import EncoderDecoder
from nsprolog.semirings.spec import tensor_semiring


class WeightedFormula(NamedTuple):
    """One example: a circuit with one root over Boolean variables, their weights, and a target.

    weights: [variables], each as the weight of a fact; or [variables, 2], true and then false.
    target: the value that the formula should have, or its class.
    """

    circuit: Circuit
    weights: Any
    target: Any = None

    @classmethod
    def from_file(cls, path: str | PathLike[str], target: Any = None) -> "WeightedFormula":
        """The formula in an .sdd file, or else a DIMACS file.

        A literal with no weight in the file gets 1. A .vtree file of the same name gives the number
        of an SDD's variables.
        """
        if Path(path).suffix.lower() == ".sdd":
            vtree = Path(path).with_suffix(".vtree")
            circuit = read_sdd(path, vtree if vtree.is_file() else None)
            written = read_sdd_weights(path)
        else:
            cnf = read_dimacs(path)
            circuit, written = compile_cnf(cnf), cnf.weights
        variables = range(1, circuit.choice_count + 1)
        weights = [[written.get(v, 1.0), written.get(-v, 1.0)] for v in variables]
        return cls(circuit, torch.tensor(weights, dtype=torch.float64).reshape(-1, 2), target)

    @classmethod
    def from_program(
        cls, program: Any, goal: str, target: Any = None, order: int | None = None
    ) -> "WeightedFormula":
        """The formula that some instance of `goal` holds, in a program of weighted facts and rules.

        The program's evidence plays no part. `order` is a seed for another vtree.
        """
        labelling = ScalarLabelling(FixedScalar(COUNT), Mode())  # it assumes nothing of weights
        labelling.has_laws = False  # any semiring may come to evaluate the circuit
        theory, budget = program.theory, Budget(program.theory.limits)
        request = Request([theory.term(goal)], has_own_evidence=False)
        question = Inquiry(theory, labelling, request, budget).question
        asked = question._replace(answers=[Answer("true", question.some_answer())])
        circuit, choices, _, _ = compile_question(asked, labelling, budget, order)
        if disjunction := next((choice for choice in choices if len(choice.heads) > 1), None):
            raise DataError("a formula has Boolean variables only", disjunction.position)
        return cls(circuit, [row[0] for row in labelling.weights(choices)], target)

    def with_weights(self, weights: Any) -> "WeightedFormula":
        """The same formula with other weights."""
        changed = self._replace(weights=weights)
        _weight_pairs(changed)
        return changed


class FormulaBatch:
    """Formulas of any shapes, joined for one evaluation. It can be a `DataLoader`'s `collate_fn`.

    >>> from nsprolog.circuit import Builder
    >>> graph = Builder(2)
    >>> a, b = graph.literal(1), graph.literal(2)
    >>> graphs = graph.build([graph.add(a, b)]), graph.build([graph.mul(a, b)])
    >>> FormulaBatch([WeightedFormula(g, [0.25, 0.5]) for g in graphs]).evaluate("probability")
    tensor([0.7500, 0.1250], dtype=torch.float64)
    """

    def __init__(self, formulas: Sequence[WeightedFormula]) -> None:
        if not formulas:
            raise DataError("there are no formulas")
        pairs = []
        for number, formula in enumerate(formulas):
            try:
                pairs.append(_weight_pairs(formula))
            except Error as error:
                raise DataError(f"formula {number}: {error.cause}") from None
        self.circuit = side_by_side([smooth(formula.circuit) for formula in formulas])
        self.weights = torch.cat(pairs)
        self.targets = _targets(formulas)
        self._has_worlds = any(each.circuit.assumes is not Assumes.NOTHING for each in formulas)
        self._checked: Any = None

    def evaluate(self, semiring: Semiring | str) -> Tensor:
        """The decoded value of each formula: [formulas], or [formulas, outputs]."""
        semiring = tensor_semiring(semiring)
        return semiring.decode(self.elements(semiring))

    def elements(self, semiring: Semiring) -> Tensor:
        """The value of each formula before it is decoded: [formulas, dim]."""
        self._check(semiring)
        if self._has_worlds and not semiring.commutes:
            require_commutativity(innermost(semiring))
        true, false = self.weights.to(next(semiring.parameters(), self.weights)).unbind(-1)
        implied = false.isnan()
        labels = fact_labels(semiring, true.masked_fill(~implied, 0.5))
        if not implied.all():
            false = false.masked_fill(implied, 0.5)
            none = {"none": True} if isinstance(semiring, EncoderDecoder) else {}
            given = torch.stack([semiring.encode(true), semiring.encode(false, **none)], dim=1)
            labels = torch.where(implied[:, None, None], labels, given)
        return evaluate(self.circuit, semiring, labels.reshape(1, -1, semiring.dim))[0]

    def _check(self, semiring: Semiring) -> None:
        if self._checked is semiring.weighting:
            return
        implied = self.weights[:, 1].isnan()
        for extreme in self.weights[implied, 0].aminmax() if implied.any() else ():
            semiring.weighting.check([extreme.item()])
        for extreme in self.weights[~implied].aminmax() if not implied.all() else ():
            semiring.weighting.check_label(extreme.item())
        self._checked = semiring.weighting


def _weight_pairs(formula: WeightedFormula) -> Tensor:
    """Weights [variables, 2], with NaN for a false weight that the semiring is to work out."""
    circuit, count = formula.circuit, formula.circuit.choice_count
    if len(circuit.roots) != 1 or set(circuit.outcome_counts) - {2}:
        raise DataError("the circuit must have one root, and Boolean variables only")
    weights = _numbers(formula.weights, "weights")
    if weights.shape not in ((count,), (count, 2)):
        raise DataError(f"the weights have shape {list(weights.shape)}, for {count} variables")
    if weights.dim() == 1:
        return torch.stack([weights, torch.full_like(weights, torch.nan)], dim=-1)
    return weights


def _targets(formulas: Sequence[WeightedFormula]) -> Tensor | None:
    missing = [number for number, formula in enumerate(formulas) if formula.target is None]
    if len(missing) == len(formulas):
        return None
    if missing:
        raise DataError(f"formula {missing[0]} has no target")
    targets = [_numbers(formula.target, "targets") for formula in formulas]
    if len({target.shape for target in targets}) > 1:
        raise DataError("the targets differ in shape")
    return torch.stack(targets)


def _numbers(given: Any, what: str) -> Tensor:
    try:
        numbers = torch.as_tensor(given, dtype=torch.float64)
    except (TypeError, ValueError, RuntimeError):
        raise DataError(f"the {what} are not an array of numbers") from None
    if numbers.isnan().any():
        raise DataError(f"the {what} hold nan")
    return numbers
