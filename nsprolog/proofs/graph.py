"""The ground program of a sum over proofs, in the form in which it is evaluated."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from nsprolog.circuit import FIRST_LABEL, ONE
from nsprolog.errors import Position, SemiringError
from nsprolog.limits import Budget

# Node numbers: a list from the tabled grounder, or a numpy array of int32 from the joins.
Nodes: TypeAlias = Any
T = TypeVar("T")


class Rules(NamedTuple):
    """Ground rules of one length: each adds ``factors[0][i] ⊗ factors[1][i] ⊗ …`` to `heads[i]`.

    There is at least one factor, and the product is bracketed from the left. With `complement`
    there is exactly one, and the rule adds one minus its value.
    """

    heads: Nodes
    factors: tuple[Nodes, ...]
    complement: bool = False


class Stratum(NamedTuple):
    """Nodes that are evaluated together. Each is ⊕ of its rules, of which it has at least one.

    The rules read only earlier nodes, unless there is a `cycle`. That names a recursive predicate,
    and then the nodes take their least fixpoint.
    """

    nodes: range
    rules: Sequence[Rules]
    cycle: str | None = None
    position: Position | None = None

    def divergence(self) -> SemiringError:
        """The error for a cycle that has no fixpoint."""
        return SemiringError(
            f"the sum over the proofs of {self.cycle} diverges: they may go round a cycle any "
            "number of times, and each round adds too much or makes them better",
            self.position,
        )


class ProofGraph:
    """Atoms as sums of products. As in a `Circuit`, nodes start with `ZERO`, `ONE` and labels.

    outcome_counts: the number of labels of each choice.
    strata: they number their nodes consecutively, from the one after the last label.
    roots: the node of each answer.
    keys: if a decoder sees any, the label that it sees with each root, or `ZERO` for none.
    budget: that of its question, which a slow cycle on plain values must keep to.

    >>> twice = Stratum(range(4, 5), [Rules([4], ([2], [2]))])
    >>> ProofGraph([2], [twice], roots=[4])
    <ProofGraph: 1 choices, 1 atoms, 1 rules, 1 roots>
    """

    def __init__(
        self, outcome_counts: Sequence[int], strata: Sequence[Stratum], roots: Nodes
    ) -> None:
        self.outcome_counts, self.strata, self.roots = outcome_counts, strata, roots
        self.keys: Nodes | None = None
        self.budget: Budget | None = None
        self.label_count = sum(outcome_counts)
        self.node_count = strata[-1].nodes.stop if strata else FIRST_LABEL + self.label_count
        self.element_count = sum(len(rules.heads) for each in strata for rules in each.rules)
        self.has_cycles = any(stratum.cycle for stratum in strata)
        self._derived: dict[tuple[Any, ...], Any] = {}

    @property
    def given(self) -> list[int]:
        """For each root, the node of its evidence, of which proofs have none."""
        return [ONE] * len(self.roots)

    def check(self) -> None:
        """Raise `ValueError` unless every node is in its range. The kernels rely on that."""
        first = FIRST_LABEL + self.label_count
        spans = [(self.roots, range(self.node_count)), (self.keys or (), range(first))]
        spans.append((self.outcome_counts, range(first)))
        for nodes, rules, cycle, _ in self.strata:
            own = {head for block in rules for head in block.heads}
            if not 0 < len(own) == len(nodes):
                raise ValueError("a node has no rule")
            spans.append((own, nodes))
            for heads, factors, _ in rules:
                if set(map(len, factors)) != {len(heads)}:
                    raise ValueError("a rule lacks a factor")
                spans += [(x, range(nodes.stop if cycle else nodes.start)) for x in factors]
        if not all(node in allowed for column, allowed in spans for node in column):
            raise ValueError("a node is out of its range")

    def derived(self, make: Callable[..., T], *options: Any) -> T:
        """``make(self, *options)``, worked out once and kept with the graph."""
        if (key := (make, *options)) not in self._derived:
            self._derived[key] = make(self, *options)
        return self._derived[key]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_derived": {}, "budget": None}

    def __repr__(self) -> str:
        atoms = self.node_count - FIRST_LABEL - self.label_count
        sizes = f"{atoms} atoms, {self.element_count} rules, {len(self.roots)} roots"
        return f"<ProofGraph: {len(self.outcome_counts)} choices, {sizes}>"
