import math

import numba
import pytest
import torch

from nsprolog import jit
from nsprolog.circuit import Builder
from nsprolog.evaluate import layered
from nsprolog.evaluate.dispatch import evaluate
from nsprolog.evaluate.kernels.fused import fuse
from nsprolog.evaluate.kernels.modes import FROM_LOGS, TO_LOGS
from nsprolog.semirings import LogProbability
from tests.evaluate.counting import Case

IDENTITY = Builder([1]).build([2])


def through(mode, numbers):
    return fuse(IDENTITY, mode, (numbers.unsqueeze(1),), twin=None).squeeze(1)


@pytest.mark.parametrize("reach", [2, 300, 744])
def test_exp_and_log_are_accurate_over_the_range_of_floats(reach):
    logs = torch.linspace(-reach, min(reach, 709), 5001, dtype=torch.float64)
    torch.testing.assert_close(through(FROM_LOGS, logs), logs.exp(), rtol=1e-15, atol=1e-323)
    numbers = logs.exp()
    torch.testing.assert_close(through(TO_LOGS, numbers), numbers.log(), rtol=1e-15, atol=1e-16)
    assert torch.equal(through(0, numbers), numbers)


def test_special_values_pass_through():
    numbers = torch.tensor([0, 1, -1, math.nan], dtype=torch.float64)
    torch.testing.assert_close(through(TO_LOGS, numbers), numbers.log(), equal_nan=True)
    logs = torch.tensor([-math.inf, -1e12, 1e12, math.nan], dtype=torch.float64)
    torch.testing.assert_close(through(FROM_LOGS, logs), logs.exp(), equal_nan=True)
    torch.testing.assert_close(through(FROM_LOGS | TO_LOGS, logs), logs, equal_nan=True)


def test_compiling_needs_no_writable_cache(monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "IPythonCacheLocator", raising=False)

    def double(x):
        return 2 * x

    assert jit.cached(double)(2) == 4


@pytest.mark.parametrize("stage_numbers", [1, 100])
def test_stages_of_any_size_agree_with_the_kernel(stage_numbers, monkeypatch):
    monkeypatch.setattr(layered, "_STAGE_NUMBERS", stage_numbers)
    generator = torch.Generator().manual_seed(0)
    for circuit in (Case(seed).circuit for seed in range(25)):
        labels = torch.randn(4, circuit.label_count, 1, generator=generator)
        fast, slow = (
            evaluate(circuit, LogProbability(), labels, fused=fused) for fused in (True, False)
        )
        torch.testing.assert_close(fast, slow)
