"""Circuits without a program: from an SDD, a DIMACS file or a given graph of ⊕ and ⊗."""

from collections.abc import Iterable, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from nsprolog import circuit
from nsprolog.compile import compile_dimacs, lower_sdd, read_sdd
from nsprolog.errors import DataError, SemiringError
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
        from nsprolog.evaluate import tensors

        semiring = tensor_semiring(semiring)
        return tensors.evaluate(self, semiring, self._labels(semiring, pos, neg), fused)

    def log_prob(
        self, semiring: Any, pos: "Tensor", neg: "Tensor | None" = None, *, fused: bool = True
    ) -> "Tensor":
        """The log-probability [batch, roots] of each root. See `evaluate` for the arguments."""
        from nsprolog.evaluate import tensors

        semiring = tensor_semiring(semiring)
        return tensors.log_prob(self, semiring, self._labels(semiring, pos, neg), fused)

    def _labels(self, semiring: "Semiring", pos: "Tensor", neg: "Tensor | None") -> "Tensor":
        import torch

        pos = torch.as_tensor(pos)
        if neg is None:
            if self.var_count and list(pos.shape[1:2]) == [self.var_count] != [self.label_count]:
                raise SemiringError("neg is missing: the false literals need labels too")
            return pos
        if not self.derived(_is_boolean):
            raise SemiringError("the choices are not all Boolean; give their labels as one tensor")
        neg = torch.as_tensor(neg)
        batch = pos.shape[0] if pos.dim() == 3 else "batch"
        for name, labels in ("pos", pos), ("neg", neg):
            if labels.shape != (batch, self.var_count, semiring.dim):
                raise SemiringError(
                    f"{name} has shape {list(labels.shape)}, not [batch, var_count, dim] = "
                    f"[{batch}, {self.var_count}, {semiring.dim}]"
                )
        return torch.stack([pos, neg], 2).flatten(1, 2)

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
        _check(built)
        return built


def _is_boolean(plain: circuit.Circuit) -> bool:
    return all(count == 2 for count in plain.outcome_counts)


def _check(built: Circuit) -> None:
    """The kernels trust their indices, so a number that is not a node must stop here."""
    if len(built.given) != len(built.roots):
        raise DataError(f"there are {len(built.roots)} roots, but {len(built.given)} given nodes")
    users = [[node for pair in pairs for node in pair] for pairs in built.gates()]
    for limit, nodes in enumerate([*users, list(built.roots + built.given)], built.first_gate):
        for node in nodes:
            if not 0 <= node < limit:
                raise DataError(f"{node} is not a node that the builder had made")
