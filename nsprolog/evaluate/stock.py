"""Sum-product and max-product without underflow, on any device.

Every stock semiring that divides comes down to one of the two. On the CPU they run in the fused
kernels, unless `fused` is false; elsewhere they run in the layered evaluator.
"""

from functools import cache

import torch
from torch import Tensor

from nsprolog.circuit import ZERO, Circuit
from nsprolog.evaluate import layered
from nsprolog.semirings.base import Semiring
from nsprolog.semirings.fixed import LogProbability, MaxTimes, Probability, Tropical
from nsprolog.semirings.numerics import LOG_ZERO, reduce_segments, safe_log


def ratios(circuit: Circuit, inputs: Tensor, from_logs: bool, to_logs: bool, fused: bool) -> Tensor:
    """Each root's sum of products over that of its evidence: [batch, labels] to [batch, roots].

    The inputs and the results may each be numbers or their logarithms. A caller who has numbers
    should pass numbers, since the gradient at 0 cannot pass through a logarithm.
    """
    if fused and inputs.is_cpu:
        from nsprolog.evaluate.fused import SumProduct

        return SumProduct.apply(inputs, circuit, from_logs, to_logs, None)
    if from_logs:
        logs = _layered(circuit, LogProbability, inputs)
        roots, given = _split(circuit, logs.masked_fill(logs < LOG_ZERO, -torch.inf))
        if given is not None:
            layered.refuse_zero_evidence(given == -torch.inf)
            roots = roots - given
        return roots if to_logs else roots.exp()
    outputs = _layered(circuit, Probability, inputs)
    if _in_range(circuit, outputs):
        roots, given = _split(circuit, outputs)
        roots = roots if given is None else roots / given
        return safe_log(roots) if to_logs else roots
    mantissas, scales = _scaled_ratios(circuit, inputs, torch.zeros_like(inputs))
    return safe_log(mantissas) + scales if to_logs else _rescale(mantissas, scales)


def signed_ratios(
    circuit: Circuit, logs: Tensor, signs: Tensor, fused: bool
) -> tuple[Tensor, Tensor]:
    """`ratios` for numbers that are given, and returned, as ``log(abs(x))`` and ``sign(x)``."""
    if fused and logs.is_cpu:
        from nsprolog.evaluate.fused import SumProduct

        return SumProduct.apply(logs, circuit, True, True, signs)
    scales = logs.detach().masked_fill(logs < LOG_ZERO, 0)
    mantissas, scales = _scaled_ratios(circuit, signs * (logs - scales).exp(), scales)
    return safe_log(mantissas.abs()) + scales, 1 - 2 * (mantissas < 0).to(logs.dtype)


def cheapest(circuit: Circuit, costs: Tensor, fused: bool) -> Tensor:
    """min and + from [batch, labels] to the roots, and then their evidence if there is any."""
    if fused and costs.is_cpu:
        from nsprolog.evaluate.fused import Best

        return 0 - Best.apply(-costs, circuit, False)
    return _layered(circuit, Tropical, costs)


def best_ratios(circuit: Circuit, weights: Tensor, to_logs: bool, fused: bool) -> Tensor:
    """Each root's largest product over that of its evidence: [batch, labels] to [batch, roots]."""
    if fused and weights.is_cpu:
        from nsprolog.evaluate.fused import Best

        outputs = Best.apply(weights, circuit, True)
    else:
        outputs = _layered(circuit, MaxTimes, weights)
    roots, given = _split(circuit, outputs)
    at_risk = outputs if to_logs else given
    if at_risk is None or (_is_moderate(at_risk).all() and roots.isfinite().all()):
        roots = roots if given is None else roots / given
        return roots.log() if to_logs else roots
    roots, given = _split(circuit, -cheapest(circuit, -safe_log(weights), fused))
    if given is not None:
        layered.refuse_zero_evidence(given == -torch.inf)
        roots = roots - given
    return roots if to_logs else roots.exp()


@cache
def _instance(kind: type[Semiring]) -> Semiring:
    with torch.inference_mode(False):
        return kind()


def _layered(circuit: Circuit, kind: type[Semiring], inputs: Tensor) -> Tensor:
    return layered.run(circuit, _instance(kind), inputs.unsqueeze(-1)).squeeze(-1)


def _split(circuit: Circuit, outputs: Tensor) -> tuple[Tensor, Tensor | None]:
    count = len(circuit.roots)
    if outputs.shape[1] == count:
        return outputs, None
    return outputs[:, :count], outputs[:, count:]


def _is_moderate(values: Tensor) -> Tensor:
    small = torch.finfo(values.dtype).tiny ** 0.5
    return (values.abs() > small) & (values.abs() < 1 / small)


def _in_range(circuit: Circuit, outputs: Tensor) -> bool:
    """Whether no output can have underflowed or overflowed."""
    moderate = _is_moderate(outputs.detach())
    if ZERO in circuit.roots:
        moderate[:, [i for i, root in enumerate(circuit.roots) if root == ZERO]] = True
    return bool(moderate.all())


def _scaled_ratios(circuit: Circuit, mantissas: Tensor, scales: Tensor) -> tuple[Tensor, Tensor]:
    outputs = layered.run(circuit, _instance(_Scaled), _Scaled.pack(mantissas, scales))
    roots, given = _split(circuit, outputs)
    if given is None:
        return roots[..., 0], roots[..., 1].detach()
    layered.refuse_zero_evidence(given[..., 0] == 0)
    return roots[..., 0] / given[..., 0], (roots[..., 1] - given[..., 1]).detach()


def _rescale(mantissas: Tensor, scales: Tensor) -> Tensor:
    """``mantissas * exp(scales)``, in which a zero stays zero and keeps a finite gradient."""
    factors = scales.exp()
    limit = torch.finfo(factors.dtype).max ** 0.25
    return mantissas * torch.where(mantissas == 0, factors.clamp(max=limit), factors)


class _Scaled(Semiring):
    """+ and × on pairs that stand for ``mantissa * exp(scale)``. Only mantissas have gradients."""

    dim, zero, one = 2, (0.0, 0.0), (1.0, 0.0)

    @staticmethod
    def pack(mantissas: Tensor, scales: Tensor) -> Tensor:
        size = mantissas.detach().abs().masked_fill(mantissas == 0, 1)
        return torch.stack([mantissas / size, scales.detach() + size.log()], -1)

    def mul(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.stack([a[..., 0] * b[..., 0], (a[..., 1] + b[..., 1]).detach()], -1)

    def sum(self, elements: Tensor, index: Tensor, size: int) -> Tensor:
        mantissas, scales = elements[..., 0], elements[..., 1].detach()
        # A zero has a scale only for its gradient; it must not crowd out real terms.
        top = reduce_segments(scales.masked_fill(mantissas == 0, -torch.inf), index, size, "max")
        top = torch.where(top > -torch.inf, top, reduce_segments(scales, index, size, "max"))
        terms = _rescale(mantissas, scales - top.index_select(0, index))
        return self.pack(reduce_segments(terms, index, size), top)
