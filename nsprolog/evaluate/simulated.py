"""Values and gradients of goals that the method approximate samples, in a batch."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from nsprolog.approximate.simulation import Simulation
from nsprolog.circuit import FIRST_LABEL
from nsprolog.errors import SemiringError
from nsprolog.evaluate import standard
from nsprolog.evaluate.scalar import ZeroEvidence
from nsprolog.semirings.numerics import log_power, reduce_segments, root, safe_log


def estimate(simulation: Simulation, semiring: Any, table: Tensor, log: bool) -> Tensor:
    """As `dispatch.values`, or if `log` as `log_scores`, for a sum of products with one power."""
    reduction, numbers = semiring.reduction, table.flatten(1).cpu().double()
    logs = numbers if reduction.logarithmic and table.dim() == 3 else safe_log(numbers)
    p = reduction.power(len(table)).cpu().double() if reduction.power else logs.new_ones(1)
    powers = log_power(logs, p)
    owners = torch.repeat_interleave(torch.tensor(simulation.outcome_counts))
    rows, count = powers.T, len(simulation.outcome_counts)
    rows = rows - reduce_segments(rows.detach(), owners, count, "max")[owners]
    rows = rows - reduce_segments(rows.exp(), owners, count).log()[owners]
    found = _LogProbability.apply(rows.T, simulation)
    if not log:
        if reduction.power or table.dim() == 3:
            totals = simulation.totals.with_roots(simulation.totals.roots)
            found = found + standard.ratios(totals, powers, True, True, True)
        found = found if reduction.logarithmic else root(found, p)
    return found.to(table)


class _LogProbability(torch.autograd.Function):
    """From the logarithms [batch, labels] of shares to those [batch, roots] of probabilities.

    The slopes of a root cost samples of their own, so only those that a loss uses are estimated.
    """

    @staticmethod
    def forward(context: Any, logs: Tensor, simulation: Simulation) -> Tensor:
        posteriors = simulation.posteriors
        shares = np.ascontiguousarray(logs.detach().exp().numpy())
        if np.isnan(shares).any():
            raise SemiringError("a weight is not a number (nan), so no world can be drawn")

        @cache
        def closely(example: int, at: int) -> tuple[float, Any]:
            log, slopes = posteriors.log_and_slopes(shares[example], at)
            if np.isnan(log):
                raise ZeroEvidence(example)
            return log, slopes

        def row(example: int) -> list[float]:
            shared = enumerate(posteriors.shared_logs(shares[example]))
            return [closely(example, at)[0] if log is None else log for at, log in shared]

        context.closely, context.roots, context.shape = closely, simulation.roots, logs.shape
        rows = _on_threads(row, range(len(shares)))
        return logs.new_tensor(rows).reshape(len(shares), len(simulation.roots))

    @staticmethod
    @once_differentiable
    def backward(context: Any, above: Tensor) -> tuple[Tensor, None]:
        used = [pair for pair in above.nonzero().tolist() if context.roots[pair[1]] == FIRST_LABEL]
        gradient = above.new_zeros(context.shape)
        found = _on_threads(lambda pair: context.closely(*pair), used)
        for (example, at), (_, slopes) in zip(used, found):
            gradient[example] += above[example, at] * torch.from_numpy(slopes)
        return gradient, None


def _on_threads(function: Any, items: Iterable[Any]) -> list[Any]:
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(function, items))
