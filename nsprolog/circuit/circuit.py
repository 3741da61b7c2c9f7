"""The circuit itself.

Its last methods are conveniences for users. They alone import later stages, when they are called.
"""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import chain, islice, pairwise
from operator import lt
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeVar

from nsprolog.errors import DataError
from nsprolog.limits import Budget, Limits

if TYPE_CHECKING:
    from torch import Tensor

    from nsprolog.circuit.builder import Builder

ZERO = 0
ONE = 1
FIRST_LABEL = 2

T = TypeVar("T")


class Assumes(IntEnum):
    """What a circuit takes for granted of its labels, if its gates are evaluated as they stand."""

    NOTHING = 0  # a given graph, or a smoothed formula
    UNIT_TOTALS = 1  # that ⊕ of each choice's labels is one; `smooth` lifts this
    PROBABILITIES = 2  # the same, but its scopes are not recorded, so nothing can lift it


class Circuit:
    """A graph of ⊕ and ⊗ over the labels of some choices. It never changes once made.

    Node 0 is `ZERO` and node 1 is `ONE`. One node per label follows, and then the gates, each
    after the nodes that it uses.

    choice_offsets: choice `c` has the labels from ``choice_offsets[c]`` up to the next offset.
        A Boolean variable has two: true, then false.
    gate_offsets, left, right: gate `g` is ⊕ of ``left[e] ⊗ right[e]`` over the elements `e` from
        ``gate_offsets[g]`` up to the next offset. It has at least one, and none uses `ZERO`.
    roots: the node of each result; for a query, that of the query and its evidence together.
    given: for each root, the node of its evidence. The default is `ONE`.
    assumes: what it takes for granted. With anything, it is the d-DNNF of a formula.
    totals: the scopes, as a circuit over the same labels. Its `given` nodes multiply the totals of
        the choices in the evidence's scope, and its roots those of each answer's other choices.
        Without it, a scope is the choices that a root and its evidence mention.

    >>> either = Circuit([0, 2, 4], [0, 2], left=[2, 3], right=[ONE, 4], roots=[6])
    >>> either
    <Circuit: 2 choices, 1 gates, 2 elements, 1 roots>
    """

    def __init__(
        self,
        choice_offsets: Iterable[int],
        gate_offsets: Iterable[int],
        left: Iterable[int],
        right: Iterable[int],
        roots: Iterable[int],
        given: Iterable[int] | None = None,
        assumes: Assumes = Assumes.UNIT_TOTALS,
        totals: "Circuit | None" = None,
    ) -> None:
        self.choice_offsets = array("i", choice_offsets)
        self.gate_offsets = array("i", gate_offsets)
        self.left = array("i", left)
        self.right = array("i", right)
        self.roots = array("i", roots)
        self.given = array("i", [ONE] * len(self.roots) if given is None else given)
        self.assumes = assumes
        self.totals = totals
        self._derived: dict[tuple[Any, ...], Any] = {}

    @property
    def choice_count(self) -> int:
        """The number of choices."""
        return len(self.choice_offsets) - 1

    var_count = choice_count

    @property
    def outcome_counts(self) -> list[int]:
        """The number of labels of each choice."""
        return [end - start for start, end in pairwise(self.choice_offsets)]

    @property
    def label_count(self) -> int:
        """The number of labels, over all choices."""
        return self.choice_offsets[-1]

    @property
    def first_gate(self) -> int:
        """The node of gate 0."""
        return FIRST_LABEL + self.label_count

    @property
    def gate_count(self) -> int:
        """The number of gates."""
        return len(self.gate_offsets) - 1

    @property
    def node_count(self) -> int:
        """The number of constants, labels and gates."""
        return self.first_gate + self.gate_count

    @property
    def element_count(self) -> int:
        """The number of products in all gates, which is the usual measure of size."""
        return len(self.left)

    @property
    def has_evidence(self) -> bool:
        """Whether any root is conditioned on something."""
        return self.given.count(ONE) < len(self.given)

    @property
    def outputs(self) -> "array[int]":
        """The nodes that evaluation needs: the roots, and then their evidence if there is any."""
        return self.roots + self.given if self.has_evidence else self.roots

    @property
    def assumes_without_totals(self) -> Assumes:
        """What its gates assume in another circuit, which has lost the scopes in `totals`."""
        return self.assumes if self.totals is None else Assumes.PROBABILITIES

    def gates(self) -> Iterator[list[tuple[int, int]]]:
        """Each gate in turn, as the pairs of nodes whose products it sums."""
        pairs = zip(self.left, self.right)
        return (list(islice(pairs, end - start)) for start, end in pairwise(self.gate_offsets))

    def elements(self, node: int) -> list[tuple[int, int]]:
        """The pairs of nodes whose products a node sums. A constant or a label has none."""
        gate = node - self.first_gate
        span = slice(*self.gate_offsets[gate : gate + 2]) if gate >= 0 else slice(0)
        return list(zip(self.left[span], self.right[span]))

    def check(self) -> None:
        """Raise `DataError` unless the arrays fit together. Evaluators take that on trust."""
        for offsets in self.choice_offsets, self.gate_offsets:
            if not offsets or offsets[0] or not all(map(lt, offsets, offsets[1:])):
                raise DataError("each choice of a circuit needs a label, and each gate an element")
        if not self.gate_offsets[-1] == len(self.left) == len(self.right):
            raise DataError("a circuit's gates and elements differ in number")
        if len(self.given) != len(self.roots):
            raise DataError(f"{len(self.roots)} roots cannot have {len(self.given)} given nodes")
        left, right = self.left, self.right
        uses = (left[start:end] + right[start:end] for start, end in pairwise(self.gate_offsets))
        for made, nodes in enumerate(chain(uses, [self.roots + self.given]), self.first_gate):
            if nodes and not 0 <= min(nodes) <= max(nodes) < made:
                node = min(nodes) if min(nodes) < 0 else max(nodes)
                raise DataError(f"a circuit uses node {node}, which it has not made by then")

    def with_roots(self, roots: Iterable[int], given: Iterable[int] | None = None) -> "Circuit":
        """The same gates, read at other nodes."""
        gates = self.gate_offsets, self.left, self.right
        return Circuit(self.choice_offsets, *gates, roots, given, self.assumes_without_totals)

    def derived(self, make: Callable[..., T], *options: Any) -> T:
        """``make(self, *options)``, worked out once and kept with the circuit."""
        key = (make, *options)
        if key not in self._derived:
            self._derived[key] = make(self, *options)
        return self._derived[key]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_derived": {}}

    def __repr__(self) -> str:
        return (
            f"<Circuit: {self.choice_count} choices, {self.gate_count} gates, "
            f"{self.element_count} elements, {len(self.roots)} roots>"
        )

    @staticmethod
    def builder(variables: int | Iterable[int]) -> "Builder":
        """A builder over some Boolean variables, or over choices with these numbers of outcomes."""
        from nsprolog.circuit.builder import Builder

        return Builder(variables)

    @staticmethod
    def merge(
        circuits: Sequence["Circuit"], choices: Sequence[Sequence[int]] | None = None
    ) -> "Circuit":
        """One circuit with the roots of all; by default their variables are concatenated too.

        To share variables, give ``choices[i][c]``: the new number for variable `c` of circuit
        `i`, both from 0.
        """
        from nsprolog.circuit.merging import merge

        return merge(circuits, choices)

    @staticmethod
    def from_sdd(nodes: Any, vtree: str | PathLike[str] | None = None) -> "Circuit":
        """One root for a PySDD node, for each of a list of them, or for an .sdd file.

        `vtree` is the file that goes with an .sdd file, and gives the number of variables.
        """
        from nsprolog.compile.formats.sdd_files import read_sdd
        from nsprolog.compile.sdd.lowering import lower_sdd

        return read_sdd(nodes, vtree) if isinstance(nodes, str | PathLike) else lower_sdd(nodes)

    @staticmethod
    def from_dimacs(
        path: str | PathLike[str], order: int | None = None, limits: Limits | None = None
    ) -> "Circuit":
        """Compile a CNF file. An integer `order` is the seed for another vtree."""
        from nsprolog.compile.formats.dimacs import compile_cnf, read_dimacs

        return compile_cnf(read_dimacs(path), Budget(limits), order)

    def evaluate(
        self, semiring: Any, pos: "Tensor", neg: "Tensor | None" = None, *, fused: bool = True
    ) -> "Tensor":
        """The element [batch, roots, dim] of each root, in a semiring or a SPEC.

        pos, neg: the elements [batch, var_count, dim] of the true and the false literals. Without
            `neg`, `pos` holds the labels of all outcomes of all choices in turn.
        fused: false forces the layered evaluator.

        >>> import torch
        >>> builder = Circuit.builder(2)
        >>> both = builder.build([builder.mul(builder.literal(1), builder.literal(-2))])
        >>> pos = torch.tensor([[[0.5], [0.25]]])
        >>> both.evaluate("probability", pos, 1 - pos)
        tensor([[[0.3750]]])
        """
        import nsprolog.evaluate.literals as literals

        return literals.evaluate(self, semiring, pos, neg, fused)

    def log_prob(
        self, semiring: Any, pos: "Tensor", neg: "Tensor | None" = None, *, fused: bool = True
    ) -> "Tensor":
        """The log-probability [batch, roots] of each root. See `evaluate` for the arguments."""
        import nsprolog.evaluate.literals as literals

        return literals.log_prob(self, semiring, pos, neg, fused)

    def _repr_svg_(self) -> str | None:
        """The picture that notebooks show."""
        from nsprolog.circuit.drawing import draw_circuit

        return draw_circuit(self)._repr_svg_()
