"""The compiled passes over a proof graph, as one differentiable torch function on the CPU."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nsprolog.circuit import FIRST_LABEL, ONE
from nsprolog.evaluate.kernels import rules
from nsprolog.evaluate.proofs.packing import pack
from nsprolog.proofs.graph import ProofGraph, Stratum
from nsprolog.tracing.twins import differentiable_gradients


class Passes:
    """One evaluation in a standard semiring. `values` has a row for each node."""

    zero, one = 0.0, 1.0

    def __init__(self, graph: ProofGraph, labels: Any) -> None:
        self.graph, self.packed = graph, graph.derived(pack)
        batch, count, dim = labels.shape
        self.values = np.full((graph.node_count, batch * dim), self.zero, labels.dtype)
        self.values[ONE] = self.one
        target = self.values[FIRST_LABEL : FIRST_LABEL + count].reshape(count, batch, dim)
        target[...] = labels.transpose(1, 0, 2)

    def forward(self) -> None:
        """Fill in `values`."""
        self.add(self.packed.blocks)

    def backward(self, adjoints: Any) -> None:
        """Carry the roots' adjoints down to all nodes."""
        self.share(self.packed.blocks, adjoints)

    def add(self, blocks: Any) -> None:
        """Add some rules to their heads."""
        raise NotImplementedError

    def share(self, blocks: Any, adjoints: Any) -> None:
        """The gradient of `add`."""
        raise NotImplementedError


class SumProduct(Passes):
    """+ and ×."""

    def add(self, blocks: Any) -> None:
        rules.sum_product(self.packed.columns, blocks, self.values)

    def share(self, blocks: Any, adjoints: Any) -> None:
        shares = np.empty(blocks[:, 2].max(initial=0) + 1)
        rules.sum_product_back(self.packed.columns, blocks, self.values, adjoints, shares)


class LogSum(Passes):
    """+ and × on logarithms."""

    zero, one = -np.inf, 0.0

    def add(self, blocks: Any) -> None:
        rules.log_sum(self.packed.columns, blocks, self.values)

    def share(self, blocks: Any, adjoints: Any) -> None:
        rules.log_sum_back(self.packed.columns, blocks, self.values, adjoints)


class MaxProduct(Passes):
    """max and ×."""

    def __init__(self, graph: ProofGraph, labels: Any) -> None:
        super().__init__(graph, labels)
        self.winners = np.zeros((*self.values.shape, 3), np.uint32)

    def forward(self) -> None:
        blocks, firsts, done = self.packed.blocks, self.packed.first_blocks, 0
        for stratum, start, end in zip(self.graph.strata, firsts, firsts[1:]):
            if stratum.cycle:
                self.add(blocks[done:start])
                self._settle(stratum, blocks[start:end])
                done = end
        self.add(blocks[done:])

    def add(self, blocks: Any, step: int = 1, slack: float = 0.0) -> Any:
        job = self.values, self.winners, self.one == 1, step, slack
        return rules.best(self.packed.columns, blocks, *job)

    def _settle(self, stratum: Stratum, blocks: Any) -> None:
        """Sweep to and fro. No best proof is deeper than there are nodes, unless a cycle gains."""
        start, count, width, _ = blocks[-1]
        reads = self.packed.columns[blocks[0, 0] : start + count * (width + 1)]
        slack, nodes = 0.0, stratum.nodes
        # Gains and losses that cancel round a cycle must not seem to gain by rounding.
        if self.one == 0 and ((inputs := self.values[reads]) > 0).any():
            slack = float(4 * np.finfo(inputs.dtype).eps * abs(inputs[np.isfinite(inputs)]).max())
        rose = all(self.add(blocks, (-1) ** sweep, slack) for sweep in range(len(nodes) + 1))
        if rose or (self.values[nodes.start : nodes.stop] == np.inf).any():
            raise stratum.divergence()

    def backward(self, adjoints: Any) -> None:
        work = np.zeros((2, len(adjoints)), np.int64)
        columns = self.packed.columns
        rules.best_back(columns, self.values, self.winners, self.one == 1, adjoints, work)


class MaxSum(MaxProduct):
    """max and +."""

    zero, one = -np.inf, 0.0


def fuse(
    graph: ProofGraph, kind: type[Passes], labels: Tensor, twin: Callable[[Tensor], Tensor]
) -> Tensor:
    """The roots [batch, roots, dim] from the labels [batch, labels, dim], entry by entry.

    `twin` is the same function in torch's own operations, for second derivatives.
    """
    return _Fused.apply((graph, kind, twin), labels)


class _Fused(torch.autograd.Function):
    @staticmethod
    @np.errstate(all="ignore")
    def forward(ctx: Any, job: tuple[ProofGraph, type[Passes], Any], labels: Tensor) -> Tensor:
        graph, kind, twin = job
        ctx.passes, ctx.twin = kind(graph, labels.numpy(force=True)), (twin, labels)
        ctx.passes.forward()
        ctx.roots = torch.from_numpy(np.asarray(graph.roots, np.int64))
        roots = torch.from_numpy(ctx.passes.values).index_select(0, ctx.roots)
        return roots.unflatten(1, labels.shape[::2]).transpose(0, 1)

    @staticmethod
    @np.errstate(all="ignore")
    def backward(ctx: Any, gradient: Tensor) -> Any:
        if torch.is_grad_enabled():
            return None, *differentiable_gradients(gradient, *ctx.twin)
        # numpy asks for large pages, which take a fraction of the time to fill.
        adjoints = torch.from_numpy(np.zeros_like(ctx.passes.values))
        adjoints.index_add_(0, ctx.roots, gradient.transpose(0, 1).flatten(1))
        ctx.passes.backward(adjoints.numpy())
        by_label = adjoints[FIRST_LABEL : FIRST_LABEL + ctx.passes.graph.label_count]
        return None, by_label.unflatten(1, gradient.shape[::2]).transpose(0, 1)
