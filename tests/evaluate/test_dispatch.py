import copy
import math
import multiprocessing
import pickle

import pytest
import torch
from torch import nn

from nsprolog.circuit import Builder, Circuit
from nsprolog.errors import SemiringError
from nsprolog.evaluate import layered
from nsprolog.evaluate.dispatch import evaluate, log_scores
from nsprolog.evaluate.dispatch import values as values_of
from nsprolog.evaluate.kernels import fused as fused_module
from nsprolog.evaluate.scalar import ZeroEvidence
from nsprolog.semirings import PNorm, Probability, Semiring, observing, tensor_semiring
from nsprolog.semirings.numerics import with_remainder
from tests.evaluate.counting import MEANINGS, Case, flat, observed_chain, pnorm

CASES = [Case(seed) for seed in range(12)]
both_evaluators = pytest.mark.parametrize("fused", [True, False])


def double(values):
    return torch.tensor(values, dtype=torch.float64)


def batch_of(case, spec, size, zeros=False):
    """Rows of weights under which the evidence is possible."""
    rows = (case.weights(spec, zeros) for _ in range(100 * size))
    possible = (row for row in rows if case.evidence_value(MEANINGS["probability"], row))
    return [next(rows if spec == "tropical" else possible) for _ in range(size)]


def slopes(values, *inputs):
    mix = torch.linspace(1, 2, values.numel(), dtype=values.dtype).view(values.shape)
    return torch.autograd.grad(values, inputs, mix * values.isfinite())


@both_evaluators
@pytest.mark.parametrize("spec", MEANINGS)
def test_values_equal_the_enumerated_model_count(spec, fused):
    semiring, meaning = tensor_semiring(spec), MEANINGS[spec]
    for case in CASES:
        rows = batch_of(case, spec, 2) + batch_of(case, spec, 2, zeros=True)
        rows = [row for row in rows if case.evidence_value(meaning, row) or not meaning.divides]
        weights = double([flat(row) for row in rows])
        expected = double([case.values(meaning, row) for row in rows])
        elements = evaluate(case.circuit, semiring, semiring.encode(weights), fused=fused)
        torch.testing.assert_close(semiring.decode(elements), expected, rtol=1e-10, atol=1e-12)
        values = values_of(case.circuit, semiring, weights, fused)
        torch.testing.assert_close(values, expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("spec", ["log", "maxtimes", "tropical", "pnorm(p=2)", "pnorm(p=-2)"])
def test_a_semirings_own_operations_agree_with_its_short_cut(spec):
    built_in = tensor_semiring(spec)

    class Plain(Semiring):
        dim, zero, one = 1, built_in.zero, built_in.one
        add, mul = built_in.add, built_in.mul
        divide, divides = built_in.divide, built_in.divides

    for case in CASES:
        labels = built_in.encode(double([flat(row) for row in batch_of(case, spec, 2)]))
        expected = evaluate(case.circuit, tensor_semiring(spec), labels)
        values = evaluate(case.circuit, Plain(), labels).double()
        torch.testing.assert_close(values, expected, rtol=1e-5, atol=1e-6)


@both_evaluators
@pytest.mark.parametrize("entry", [values_of, log_scores])
@pytest.mark.parametrize("spec", ["probability", "log", "pnorm(p=1)", "pnorm(p=[2, 3.5])"])
def test_gradients_at_weights_of_zero_and_one(spec, entry, fused):
    semiring = tensor_semiring(spec).double()
    for seed in range(4):
        case = Case(seed, counts=[2] * 4)
        rows = batch_of(case, spec, 2, zeros=True)
        heads = double([[row[0] for row in example] for example in rows]).requires_grad_()

        def values(heads, circuit=case.circuit):
            weights = with_remainder(heads.unsqueeze(-1)).flatten(1)
            return entry(circuit, semiring, weights, fused=fused)

        finite = values(heads).isfinite()
        assert slopes(values(heads), heads)[0].isfinite().all()
        assert torch.autograd.gradcheck(
            lambda heads, finite=finite: values(heads)[finite], heads, eps=1e-7, fast_mode=True
        )


@both_evaluators
@pytest.mark.parametrize("entry", [evaluate, log_scores])
@pytest.mark.parametrize("spec", ["probability", "log", "maxtimes", "tropical", "pnorm(p=[-2, 3])"])
def test_gradients_of_free_labels_and_parameters(spec, entry, fused):
    semiring = tensor_semiring(spec).double()
    generator = torch.Generator().manual_seed(0)
    for case in CASES[:4]:
        shape = 2, case.circuit.label_count, semiring.dim
        labels = (0.2 + torch.rand(shape, generator=generator).double()).requires_grad_()

        def values(labels, *_, circuit=case.circuit):
            return entry(circuit, semiring, labels, fused=fused)

        finite = values(labels).isfinite()
        assert torch.autograd.gradcheck(
            lambda *inputs, finite=finite: values(*inputs)[finite],
            (labels, *semiring.parameters()),
            fast_mode=True,
            eps=1e-7,
        )


def test_the_papers_example_and_its_slope_in_p():
    semiring = PNorm(p=2).double()
    value = values_of(observed_chain(0), semiring, double([[0.3, 0.7, 0.6, 0.4]]))
    models = double([0.18, 0.12, 0.42])
    p = double(2.0).requires_grad_()
    expected = (models**p).sum() ** (1 / p)
    assert value.item() == pytest.approx(expected.item())
    by_scale = slopes(value, semiring.log_scale)[0].item()
    assert by_scale / 2 == pytest.approx(slopes(expected, p)[0].item())


@both_evaluators
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("spec", "value", "slope"),
    [
        ("probability", 0.72, 1.0),
        ("log", math.log(0.72), 1 / 0.72),
        ("maxtimes", 0.42, 0.0),
        ("pnorm(p=2000)", 0.42, 0.0),
        ("pnorm(p=-2000)", 0.12, 0.4),
    ],
)
def test_evidence_of_1e_minus_400(spec, value, slope, dtype, fused):
    row = [1e-10, 1.0] * 40 + [0.3, 0.7, 0.6, 0.4]
    weights = torch.tensor([row], dtype=dtype, requires_grad=True)
    values = values_of(observed_chain(40), tensor_semiring(spec), weights, fused)
    tolerance = 1e-9 if dtype is torch.float64 else 1e-3
    assert values.dtype is dtype
    assert values.item() == pytest.approx(value, rel=tolerance)
    (gradient,) = slopes(values, weights)
    assert gradient.isfinite().all()
    assert gradient[0, -4].item() == pytest.approx(slope, abs=tolerance)


@both_evaluators
def test_tiny_values_keep_their_gradients_beside_zeros(fused):
    # Scaling every label of a smooth circuit's choice scales all values, and changes no ratio.
    for seed in range(8):
        case = Case(seed, evidence=True)
        rows = batch_of(case, "probability", 3, zeros=True)
        weights = double([flat(row) for row in rows]).unsqueeze(-1).requires_grad_()
        scales = [
            1e-170 if choice in case.scope(case.evidence) else 1.0
            for choice, count in enumerate(case.counts)
            for _ in range(count)
        ]
        plain = evaluate(case.circuit, Probability(), weights, fused=fused)
        tiny = evaluate(case.circuit, Probability(), weights * double(scales)[:, None], fused=fused)
        torch.testing.assert_close(tiny, plain)
        gradient, expected = slopes(tiny, weights)[0], slopes(plain, weights)[0]
        assert gradient.isfinite().all()
        torch.testing.assert_close(gradient[weights > 0], expected[weights > 0])


@both_evaluators
def test_log_prob_mixes_the_dimensions_before_conditioning(fused):
    powers, shares = [1.0, 3.0, -1.0], [0.2, 0.3, 0.5]
    semiring = PNorm(p=powers).double()
    semiring.mixture.data = double(shares).log()
    for case in CASES:
        weights = case.weights()
        every = range(len(case.counts))

        def mixed(models, case=case, weights=weights, every=every):
            return sum(
                share * (case.count(pnorm(p), models, every, weights) / total) ** p
                for p, share in zip(powers, shares)
                if (total := case.count(pnorm(p), case.worlds, every, weights))
            )

        expected = double([[mixed(query) / mixed(case.evidence) for query in case.queries]])
        row = double([flat(weights)])
        for values in (
            log_scores(case.circuit, semiring, row, fused=fused),
            log_scores(case.circuit, semiring, semiring.encode(row), fused),
        ):
            torch.testing.assert_close(values.exp(), expected)


@both_evaluators
@pytest.mark.parametrize("spec", ["log", "maxtimes", "pnorm(p=0.5)", "pnorm(p=[-1, 2])"])
def test_zero_weights_give_no_nan(spec, fused):
    semiring = tensor_semiring(spec)
    for case in CASES[:6]:
        weights = torch.tensor([flat(row) for row in batch_of(case, spec, 3, zeros=True)])
        for inputs, compute in (
            (weights, lambda c, x: values_of(c, semiring, x, fused)),
            (weights, lambda c, x: log_scores(c, semiring, x, fused)),
            (semiring.encode(weights), lambda c, x: log_scores(c, semiring, x, fused)),
        ):
            inputs = inputs.clone().requires_grad_()
            values = compute(case.circuit, inputs)
            assert not values.isnan().any()
            for gradient in slopes(values, inputs, *list(semiring.parameters())[:1]):
                assert gradient.isfinite().all()


@both_evaluators
def test_a_zero_label_has_a_slope_under_a_negative_p(fused):
    # Near a = 0 the soft minimum is that of the two models with a: a * ||(0.6, 0.4)||_p.
    weights = double([[0.0, 1.0, 0.6, 0.4]]).requires_grad_()
    value = values_of(observed_chain(0), PNorm(p=-2), weights, fused)
    assert value.item() == 0
    assert slopes(value, weights)[0][0, 0].item() == pytest.approx((0.6**-2 + 0.4**-2) ** -0.5)


@both_evaluators
@pytest.mark.parametrize("spec", ["probability", "log", "maxtimes", "pnorm(p=[1, 2])"])
@pytest.mark.parametrize("entry", [values_of, log_scores])
def test_impossible_evidence_names_its_example(spec, entry, fused):
    weights = torch.tensor([[0.5] * 6, [0.5] * 6, [0.0, 1.0, 0.5, 0.5, 0.5, 0.5]])
    with pytest.raises(ZeroEvidence, match="example 2"):
        entry(observed_chain(1), tensor_semiring(spec), weights, fused=fused)


@pytest.mark.parametrize("spec", ["log", "godel", "tropical", "pnorm(p=[2, 3])"])
@pytest.mark.parametrize("entry", [values_of, log_scores])
def test_a_list_of_circuits_equals_each_alone(spec, entry):
    semiring, cases = tensor_semiring(spec), [*CASES[:5], CASES[0]]
    weights = [double([flat(case.weights(spec))]) for case in cases]
    alone = [entry(case.circuit, semiring, row) for case, row in zip(cases, weights)]
    together = entry([case.circuit for case in cases], semiring, torch.cat(weights, 1))
    torch.testing.assert_close(together, torch.cat(alone, 1))


@pytest.mark.parametrize("spec", ["log", "maxtimes", "tropical", "pnorm(p=900)"])
@pytest.mark.parametrize("threads", [1, 3])
def test_tiles_and_threads_agree_with_the_layered_evaluator(spec, threads, monkeypatch):
    monkeypatch.setattr(fused_module, "_WORK_PER_THREAD", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    circuit, semiring = Case(3, evidence=True).circuit, tensor_semiring(spec)
    generator = torch.Generator().manual_seed(0)
    labels = torch.rand(101, circuit.label_count, 1, generator=generator).double().requires_grad_()
    fast, slow = (evaluate(circuit, semiring, labels, fused=fused) for fused in (True, False))
    torch.testing.assert_close(fast, slow)
    torch.testing.assert_close(slopes(fast, labels), slopes(slow, labels))


@both_evaluators
@pytest.mark.parametrize("spec", ["log", "maxtimes", "godel", "pnorm(p=[1, 2])"])
@pytest.mark.parametrize("entry", [values_of, log_scores])
def test_empty_batches_and_constant_circuits(spec, entry, fused):
    semiring = tensor_semiring(spec)
    assert entry(observed_chain(1), semiring, torch.ones(0, 6), fused=fused).shape[:2] == (0, 1)
    nothing = torch.ones(2, 0)
    assert entry(Builder(0).build([]), semiring, nothing, fused=fused).shape[:2] == (2, 0)
    values = entry(Builder(0).build([0, 1]), semiring, nothing, fused=fused)
    if entry is log_scores or spec == "log":
        values = values.exp()
    torch.testing.assert_close(values.reshape(2, 2, -1)[0, :, 0], torch.tensor([0.0, 1.0]))


class Complex(nn.Module):
    """A user's semiring that does not know of our base class."""

    dim, zero, one = 2, torch.tensor([0.0, 0.0]), torch.tensor([1.0, 0.0])

    def add(self, a, b):
        return a + b

    def mul(self, a, b):
        return torch.view_as_real(torch.view_as_complex(a) * torch.view_as_complex(b))

    def encode(self, weights):
        return torch.stack([weights, weights**2], -1)

    def decode(self, elements):
        return elements.norm(dim=-1)


def test_a_plain_module_is_a_semiring():
    meaning = MEANINGS["probability"]._replace(
        divides=False, encode=lambda w: complex(w, w * w), decode=abs
    )
    adapted = tensor_semiring(Complex())
    for case in CASES:
        weights = case.weights()
        for semiring in Complex(), pickle.loads(pickle.dumps(adapted)), copy.deepcopy(adapted):
            values = values_of(case.circuit, semiring, double([flat(weights)]))
            torch.testing.assert_close(values, double([case.values(meaning, weights)]))


def test_a_subclass_that_changes_add_is_not_fused():
    class Best(Probability):
        def add(self, a, b):
            return torch.maximum(a, b)

    weights = double([[0.3, 0.7, 0.6, 0.4]])
    assert values_of(observed_chain(0), Best(), weights).item() == pytest.approx(0.42)


def test_inner_coordinates_run_only_at_leaves_and_roots():
    calls = []

    class Squares(Semiring):
        dim, zero, one = 1, 0.0, 1.0
        inner = Probability()

        def enter(self, elements):
            calls.append("enter")
            return elements**2

        def leave(self, elements):
            calls.append("leave")
            return elements.sqrt()

    case = Case(3, evidence=True)
    weights = case.weights()
    values = values_of(case.circuit, Squares(), double([flat(weights)]))
    torch.testing.assert_close(values, double([case.values(pnorm(2), weights)]))
    assert calls == ["enter", "leave"]


def test_a_semiring_with_soft_laws_sees_values_from_inside():
    class Watching(Probability):
        reduction, soft_laws = None, ("distributivity",)

    with observing() as seen:
        values_of(observed_chain(0), Watching(), double([[0.25, 0.75, 0.5, 0.125]]))
    assert set(seen[0].flatten().tolist()) == {0.25, 0.75, 0.5, 0.125, 0.625, 0.53125}


def test_the_layered_evaluator_has_second_derivatives():
    labels = double([[0.3, 0.7, 0.6, 0.4]]).requires_grad_()
    assert torch.autograd.gradgradcheck(
        lambda x: values_of(observed_chain(0), PNorm(p=2), x, fused=False), labels
    )


def test_wrong_shapes_are_named():
    with pytest.raises(SemiringError, match=r"\[1, 3, 1\], not \[batch, 4, 1\]"):
        evaluate(observed_chain(0), Probability(), torch.ones(1, 3, 1))

    class Flattening(Complex):
        def mul(self, a, b):
            return (a * b).sum(-1)

    with pytest.raises(SemiringError, match="mul returned"):
        evaluate(observed_chain(0), Flattening(), torch.ones(1, 4, 2))


@pytest.mark.parametrize("semiring", [PNorm(p=2), Complex()])
def test_inference_mode_and_autocast_leave_training_possible(semiring):
    circuit, weights = observed_chain(1), torch.tensor([[0.5, 0.5, 0.25, 0.75, 0.5, 0.5]])
    with torch.inference_mode():
        expected = log_scores(circuit, semiring, weights)
    weights.requires_grad_()
    with torch.autocast("cpu"):
        values = log_scores(circuit, semiring, weights.bfloat16())
    torch.testing.assert_close(values, expected)
    assert slopes(values, weights)[0].any()


def _threaded_value():
    return values_of(observed_chain(0), Probability(), torch.full((70, 4), 0.5))[-1].item()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_threads_work_after_a_fork(monkeypatch):
    monkeypatch.setattr(fused_module, "_WORK_PER_THREAD", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    assert _threaded_value() == 0.75
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(_threaded_value).get(30) == 0.75


@pytest.mark.parametrize("spec", ["algebra(dim=2)", "flow(dim=2)"])
def test_levels_that_are_computed_again_have_the_right_gradient(spec, monkeypatch):
    monkeypatch.setattr(layered, "_MOST_NUMBERS_KEPT", 0)
    torch.manual_seed(0)
    semiring = tensor_semiring(spec).double()
    either = Circuit([0, 2, 4], [0, 2], left=[2, 3], right=[1, 4], roots=[6])
    labels = torch.rand(2, 4, semiring.dim, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: either.evaluate(semiring, x, fused=False), labels)
