"""The standard semirings without underflow, on any device.

They run in the fused kernel if `fused` is true and the kernel takes the inputs, and otherwise in
the layered evaluator.
"""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from nsprolog.circuit import Circuit
from nsprolog.evaluate import layered
from nsprolog.evaluate.kernels.fused import fuse
from nsprolog.evaluate.kernels.modes import FROM_LOGS, MAX_TIMES, MIN_PLUS, TO_LOGS
from nsprolog.semirings import wide
from nsprolog.semirings.base import Reduction, Semiring, Standard
from nsprolog.semirings.fixed.tensor import LogProbability, MaxTimes, Probability, Tropical
from nsprolog.semirings.numerics import rescale, safe_log
from nsprolog.tracing import LOG_ZERO


def values(circuit: Circuit, reduction: Reduction, labels: Tensor, fused: bool) -> Tensor:
    """The elements [batch, roots] of a smooth circuit, from those of its labels [batch, labels]."""
    if reduction.standard is Standard.SUM_PRODUCT:
        return ratios(circuit, labels, reduction.logarithmic, reduction.logarithmic, fused)
    if reduction.standard is Standard.MAX_PRODUCT:
        return best_ratios(circuit, labels, False, fused)
    return cheapest(circuit, labels, fused)


def ratios(circuit: Circuit, inputs: Tensor, from_logs: bool, to_logs: bool, fused: bool) -> Tensor:
    """Each root's sum of products over that of its evidence: [batch, labels] to [batch, roots].

    The inputs and the results may each be numbers or their logarithms. A caller who has numbers
    should pass numbers, since the gradient at 0 cannot pass through a logarithm.
    """
    mode = FROM_LOGS * from_logs | TO_LOGS * to_logs

    def twin(_: None, inputs: Tensor) -> Tensor:
        return ratios(circuit, inputs, from_logs, to_logs, False)

    if fused and (result := fuse(circuit, mode, (inputs,), twin)) is not None:
        return result
    if from_logs:
        return _log_ratios(circuit, _layered(circuit, LogProbability, inputs), to_logs)
    if layered.in_range(circuit, outputs := _layered(circuit, Probability, inputs)):
        return _plain_ratios(circuit, outputs, to_logs)
    mantissas, scales = _scaled_ratios(circuit, inputs, torch.zeros_like(inputs))
    return safe_log(mantissas) + scales if to_logs else rescale(mantissas, scales)


def signed_ratios(circuit: Circuit, logs: Tensor, signs: Tensor) -> tuple[Tensor, Tensor]:
    """`ratios` for numbers that are given, and returned, as ``log(abs(x))`` and ``sign(x)``."""
    scales = logs.detach().masked_fill(logs < LOG_ZERO, 0)
    mantissas, scales = _scaled_ratios(circuit, signs * (logs - scales).exp(), scales)
    return safe_log(mantissas.abs()) + scales, 1 - 2 * (mantissas < 0).to(logs.dtype)


def cheapest(circuit: Circuit, costs: Tensor, fused: bool) -> Tensor:
    """min and + from [batch, labels] to [batch, roots], for a circuit without evidence."""

    def twin(_: None, costs: Tensor) -> Tensor:
        return _layered(circuit, Tropical, costs)

    result = fuse(circuit, MIN_PLUS, (costs,), twin) if fused else None
    return twin(None, costs) if result is None else result


def best_ratios(circuit: Circuit, weights: Tensor, to_logs: bool, fused: bool) -> Tensor:
    """Each root's largest product over that of its evidence: [batch, labels] to [batch, roots]."""
    if fused and weights.is_cpu:
        mode = MAX_TIMES | TO_LOGS * to_logs
        result = fuse(
            circuit, mode, (weights,), lambda _, w: best_ratios(circuit, w, to_logs, False)
        )
        if result is not None:
            return result
    elif layered.in_range(circuit, outputs := _layered(circuit, MaxTimes, weights)):
        return _plain_ratios(circuit, outputs, to_logs)
    costs = cheapest(circuit.derived(undivided), -safe_log(weights), fused)
    return _log_ratios(circuit, -costs, to_logs)


def undivided(circuit: Circuit) -> Circuit:
    """The circuit whose roots are followed by their evidence, if any, as roots of their own."""
    return circuit.with_roots(circuit.outputs)


def _plain_ratios(circuit: Circuit, outputs: Tensor, to_logs: bool) -> Tensor:
    roots, given = _split(circuit, outputs)
    roots = roots if given is None else roots / given
    return safe_log(roots) if to_logs else roots


def _log_ratios(circuit: Circuit, logs: Tensor, to_logs: bool) -> Tensor:
    roots, given = _split(circuit, logs.masked_fill(logs < LOG_ZERO, -torch.inf))
    if given is not None:
        layered.refuse_zero_evidence(given == -torch.inf)
        roots = roots - given
    return roots if to_logs else roots.exp()


@cache
def instance_of(kind: Callable[[], Semiring]) -> Semiring:
    """The one shared instance of a fixed semiring."""
    with torch.inference_mode(False):
        return kind()


def _layered(circuit: Circuit, kind: Callable[[], Semiring], inputs: Tensor) -> Tensor:
    return layered.run(circuit, instance_of(kind), inputs.unsqueeze(-1)).squeeze(-1)


def _split(circuit: Circuit, outputs: Tensor) -> tuple[Tensor, Tensor | None]:
    count = len(circuit.roots)
    if outputs.shape[1] == count:
        return outputs, None
    return outputs[:, :count], outputs[:, count:]


def _scaled_ratios(circuit: Circuit, mantissas: Tensor, scales: Tensor) -> tuple[Tensor, Tensor]:
    form = wide.Wide(instance_of(Probability))
    labels = form.run_on(mantissas.unsqueeze(-1), scales.unsqueeze(-1))
    roots = layered.conditioned(circuit, form, layered.run(circuit, form, labels))
    return roots[..., 0], roots[..., 1].detach()
