"""Traced kernels against the torch code that they are traced from."""

import pytest
import torch
from torch import nn

from nsprolog.circuit import ONE
from nsprolog.evaluate import dispatch
from nsprolog.semirings import law_loss, observing
from nsprolog.semirings.learnable.networks import Residual
from nsprolog.tracing import programs
from nsprolog.tracing.rowwise import rowwise
from tests.evaluate.counting import Case
from tests.semirings.perturbed import perturbed, uniform

SPECS = [
    "algebra(dim=3, hidden=3)",
    "flow(hidden=3)",
    "flow(dim=2, hidden=2, decomposition=product, classes=2)",
    "deepset(dim=2, hidden=3, decomposition=product, autoencoder=true)",
]


def in_torch(monkeypatch, function):
    with monkeypatch.context() as patch:
        patch.setattr(programs, "_trace", lambda *_: None)
        return function()


def kinds_in(result):
    pending, seen = [result.grad_fn], set()
    while pending:
        seen.add(node := pending.pop())
        pending += [before for before, _ in node.next_functions if before and before not in seen]
    return {type(node).__name__ for node in seen}


def with_gradients(result, inputs, **options):
    finite = result.masked_fill(result.isinf(), 0)
    total = (finite * uniform(*result.shape, seed=1)).sum()
    return result, torch.autograd.grad(total, inputs, materialize_grads=True, **options)


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("pace", [1.0, 0.02])
def test_scores_law_losses_and_gradients_are_those_of_torch(spec, pace, monkeypatch):
    semiring = perturbed(spec)
    semiring._set_pace(pace)
    kinds = set()
    for seed, batch in enumerate([1, 3, 16, 37, 2, 32]):
        circuit = Case(seed).circuit
        circuit = circuit.with_roots([node for node in circuit.outputs if node > ONE or seed % 2])
        # Whole tiles of small weights are outside the splines, which are then skipped.
        weights = (
            uniform(batch, circuit.label_count, seed=seed) * 30.0 ** -(seed % 3)
        ).requires_grad_()

        def run(circuit=circuit, weights=weights):
            torch.manual_seed(0)
            with observing() as seen:
                scores = dispatch.log_scores(circuit, semiring, semiring.encode(weights))
            result = torch.cat([scores.flatten(), law_loss(semiring, seen).view(1)])
            kinds.update(kinds_in(result))
            slopes = with_gradients(result, [weights, *semiring.parameters()])[1]
            return result, nn.functional.normalize(torch.cat([x.flatten() for x in slopes]), dim=0)

        torch.testing.assert_close(run(), in_torch(monkeypatch, run))
    assert {"_GatesBackward", "_RowwiseBackward"} <= kinds


@pytest.mark.parametrize("spec", SPECS[1::2])
def test_second_and_batched_derivatives_are_those_of_torch(spec, monkeypatch):
    semiring, circuit = perturbed(spec), Case(3).circuit
    weights = uniform(2, circuit.label_count).requires_grad_()
    inputs = [weights, *semiring.parameters()]

    def values(weights):
        return dispatch.values(circuit, semiring, semiring.encode(weights))

    def run():
        slopes = with_gradients(values(weights), inputs, create_graph=True)[1]
        second = with_gradients(torch.cat([slope.flatten() for slope in slopes]), inputs)
        return second, torch.autograd.functional.jacobian(values, weights, vectorize=True)

    torch.testing.assert_close(run(), in_torch(monkeypatch, run))


def test_code_of_the_users_runs_at_every_call():
    class Scaled(nn.Module):
        factor = 1.0

        def forward(self, x):
            return x * self.factor

    network, x = Residual(torch.eye(2), 2, torch.Generator()), uniform(3, 2)
    assert "_RowwiseBackward" in kinds_in(network(x))
    calls = []
    network.register_forward_hook(lambda *_: calls.append(1))
    apply = rowwise(lambda module, x: module(x))
    apply(network, x), apply(network, x)
    assert len(calls) == 2
    scaled = nn.Sequential(Scaled())
    apply(scaled, x)
    Scaled.factor = 2.0
    assert torch.equal(apply(scaled, x), 2 * x)


def test_a_function_without_instructions_is_left_to_torch():
    x = uniform(3, 2)
    assert torch.equal(rowwise(lambda _, x: x.sin())(nn.Tanh(), x), x.sin())
