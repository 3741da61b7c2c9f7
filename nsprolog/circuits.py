"""Circuits without a program: from an SDD, a DIMACS file or a given graph of ⊕ and ⊗."""

from collections.abc import Iterable, Sequence
from functools import cache
from importlib import import_module
from os import PathLike
from typing import TYPE_CHECKING, Any

from nsprolog import circuit
from nsprolog.circuit.drawing import draw_circuit
from nsprolog.compile import compile_dimacs, lower_sdd, read_sdd
from nsprolog.errors import SemiringError
from nsprolog.limits import Budget, Limits
from nsprolog.semirings import tensor_semiring

if TYPE_CHECKING:
    from torch import Tensor

    from nsprolog.semirings import Semiring


class Circuit(circuit.Circuit):
    """A formula or graph that can be evaluated in any semiring, in batches and with gradients.

    A formula's value is its algebraic model count over the variables that it depends on. A graph
    from `builder` is evaluated as written.

    >>> import torch
    >>> builder = Circuit.builder(2)
    >>> both = builder.build([builder.mul(builder.literal(1), builder.literal(-2))])
    >>> pos = torch.tensor([[[0.5], [0.25]]])
    >>> both.evaluate("probability", pos, 1 - pos)
    tensor([[[0.3750]]])
    """

    @classmethod
    def from_sdd(cls, nodes: Any, vtree: str | PathLike[str] | None = None) -> "Circuit":
        """One root for a PySDD node, for each of a list of them, or for an .sdd file.

        `vtree` is the file that goes with an .sdd file, and gives the number of variables.
        """
        is_file = isinstance(nodes, str | PathLike)
        return cls._of(read_sdd(nodes, vtree) if is_file else lower_sdd(nodes))

    @classmethod
    def from_dimacs(
        cls, path: str | PathLike[str], order: int | None = None, limits: Limits | None = None
    ) -> "Circuit":
        """Compile a CNF file. An integer `order` is the seed for another vtree."""
        return cls._of(compile_dimacs(path, Budget(limits), order))

    @staticmethod
    def builder(variables: int | Iterable[int]) -> "Builder":
        """A builder over some Boolean variables, or over choices with these numbers of outcomes."""
        return Builder(variables)

    @classmethod
    def merge(
        cls, circuits: Sequence[circuit.Circuit], choices: Sequence[Sequence[int]] | None = None
    ) -> "Circuit":
        """One circuit with the roots of all; by default their variables are concatenated too.

        To share variables, give ``choices[i][c]``: the new number for variable `c` of circuit
        `i`, both from 0.
        """
        return cls._of(circuit.merge(circuits, choices))

    @property
    def var_count(self) -> int:
        """The number of variables, which is the size of the second axis of `pos` and `neg`."""
        return self.choice_count

    def evaluate(
        self, semiring: Any, pos: "Tensor", neg: "Tensor | None" = None, *, fused: bool = True
    ) -> "Tensor":
        """The element [batch, roots, dim] of each root, in a semiring or a SPEC.

        pos, neg: the elements [batch, var_count, dim] of the true and the false literals. Without
            `neg`, `pos` holds the labels of all outcomes of all choices in turn.
        fused: false forces the layered evaluator, which has second derivatives.
        """
        semiring = tensor_semiring(semiring)
        self._check(semiring, pos, neg)
        labels = (pos,) if neg is None else (pos, neg)
        return _tensors().evaluate(self, semiring, *labels, fused=fused)

    def log_prob(
        self, semiring: Any, pos: "Tensor", neg: "Tensor | None" = None, *, fused: bool = True
    ) -> "Tensor":
        """The log-probability [batch, roots] of each root. See `evaluate` for the arguments."""
        semiring = tensor_semiring(semiring)
        self._check(semiring, pos, neg)
        labels = pos if neg is None else _tensors().interleave(pos, neg)
        return _tensors().log_scores(self, semiring, labels, fused)

    def _repr_svg_(self) -> str | None:
        """The picture that notebooks show."""
        return draw_circuit(self)._repr_svg_()

    def _check(self, semiring: "Semiring", pos: "Tensor", neg: "Tensor | None") -> None:
        for labels in (pos,) if neg is None else (pos, neg):
            if not isinstance(labels, _tensors().Tensor):
                raise SemiringError(f"labels must be torch tensors, not {type(labels).__name__}")
        shape = pos.shape
        if neg is None:
            if shape[1:2] == (self.var_count,) != (self.label_count,):
                raise SemiringError("neg is missing: the false literals need labels too")
        elif not self.derived(_is_boolean):
            raise SemiringError("the choices are not all Boolean; give their labels as one tensor")
        elif shape[1:] != (self.var_count, semiring.dim) or neg.shape != shape:
            raise SemiringError(
                f"pos and neg have shapes {list(shape)} and {list(neg.shape)}, but both must be "
                f"[batch, var_count, dim] = [batch, {self.var_count}, {semiring.dim}]"
            )

    @classmethod
    def _of(cls, plain: circuit.Circuit) -> "Circuit":
        gates = plain.gate_offsets, plain.left, plain.right
        return cls(plain.choice_offsets, *gates, plain.roots, plain.given, plain.as_written)


class Builder(circuit.Builder):
    """Makes a `Circuit` from `literal`, `label`, `add` and `mul`."""

    def build(
        self, roots: Iterable[int], given: Iterable[int] | None = None, as_written: bool = True
    ) -> Circuit:
        """The circuit with these roots, each divided by the node in `given` if there is one."""
        built = Circuit._of(super().build(roots, given, as_written))
        built.check()
        return built


@cache
def _tensors() -> Any:
    """The module that evaluates. It needs torch, which making a circuit does not."""
    return import_module("nsprolog.evaluate.dispatch")


def _is_boolean(plain: circuit.Circuit) -> bool:
    return all(count == 2 for count in plain.outcome_counts)
