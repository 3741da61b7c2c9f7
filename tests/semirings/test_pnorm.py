import copy
import pickle

import pytest
import torch
from torch import nn

from nsprolog.errors import SemiringError
from nsprolog.evaluate.dispatch import log_scores
from nsprolog.evaluate.dispatch import values as values_of
from nsprolog.semirings import PNorm
from tests.evaluate.counting import observed_chain

EITHER = observed_chain(0)
WEIGHTS = torch.tensor([[0.3, 0.7, 0.6, 0.4]])
MODELS = torch.tensor([0.18, 0.12, 0.42])


def test_neutral_elements_for_either_sign():
    semiring = PNorm(p=[2, -2, 2000])
    for x in torch.tensor([0.3, 0.3, 0.3]), torch.zeros(3), semiring.zero:
        torch.testing.assert_close(semiring.add(x, semiring.zero), x)
        torch.testing.assert_close(semiring.mul(x, semiring.one), x)
        torch.testing.assert_close(semiring.mul(x, semiring.zero), semiring.zero)


@pytest.mark.parametrize(("start", "hidden"), [(1.0, 3.0), (-1.0, -2.0)])
def test_p_is_learned(start, hidden):
    semiring, target = PNorm(p=start), torch.linalg.vector_norm(MODELS, hidden)
    optimiser = torch.optim.Rprop(semiring.parameters())
    for _ in range(60):
        optimiser.zero_grad()
        (values_of(EITHER, semiring, WEIGHTS) - target).square().sum().backward()
        optimiser.step()
    assert semiring.p.item() == pytest.approx(hidden, rel=1e-3)


@pytest.mark.parametrize("log_scale", [-1e4, 1e4])
def test_p_never_reaches_zero_or_infinity(log_scale):
    semiring = PNorm(p=[2, -2])
    semiring.log_scale.data.fill_(log_scale)
    assert semiring.p.isfinite().all()
    assert semiring.p.sign().tolist() == [1, -1]


@pytest.mark.parametrize("fused", [True, False])
def test_a_network_gives_each_example_its_own_p(fused):
    network = nn.Linear(1, 1)
    nn.init.ones_(network.weight), nn.init.zeros_(network.bias)
    semiring, powers = PNorm(p=network), torch.tensor([[2.0], [-1.0], [5.0]])
    with semiring.conditioned_on(powers):
        values = values_of(EITHER, semiring, WEIGHTS.expand(3, -1), fused)
        with pytest.raises(SemiringError, match="3 rows for 2 examples"):
            log_scores(EITHER, semiring, WEIGHTS.expand(2, -1))
    expected = (MODELS ** network(powers)).sum(1, keepdim=True) ** (1 / network(powers))
    torch.testing.assert_close(values, expected)
    slopes = [torch.autograd.grad(v.sum(), network.weight) for v in (values, expected)]
    torch.testing.assert_close(*slopes)
    with pytest.raises(SemiringError, match="conditioned_on"):
        values_of(EITHER, semiring, WEIGHTS)


def test_copies_and_state_keep_what_was_learned():
    semiring, fresh = PNorm(p=[1, -2]), PNorm(dim=2)
    for parameter in semiring.parameters():
        parameter.data += torch.tensor([0.3, -0.2])
    expected = log_scores(EITHER, semiring, WEIGHTS)
    fresh.load_state_dict(semiring.state_dict())
    for other in copy.deepcopy(semiring), pickle.loads(pickle.dumps(semiring)), fresh:
        assert torch.equal(log_scores(EITHER, other, WEIGHTS), expected)
