import math
from decimal import Decimal

import pytest
import torch

from nsprolog.errors import Position, SemiringError, Source
from nsprolog.ground.formula import Choice
from nsprolog.ground.weights import ground_weight
from nsprolog.semirings import NUMBERS, PROBABILITIES, PNorm, scalar_semiring, tensor_semiring
from nsprolog.semirings.labels import explicit_label
from nsprolog.semirings.numerics import with_remainder
from nsprolog.syntax.reader import read_term

HERE = Position(Source("a.pl", "a."), 0)


def choice(*weights):
    terms = tuple(ground_weight(read_term(w)) if isinstance(w, str) else w for w in weights)
    return Choice(("h",) * len(weights), terms, HERE)


def test_rounding_leaves_no_room_but_a_small_remainder_does():
    assert not any(PROBABILITIES.has_none(choice(*[1 / n] * n)) for n in range(2, 300))
    assert PROBABILITIES.outcome_weights(choice(0.5, 0.4999999999)) == [0.5, 0.4999999999, 1e-10]
    assert PROBABILITIES.outcome_weights(choice(1.0)) == [1, 0]
    assert len(PROBABILITIES.outcome_weights(choice(0.6666667, 0.3333334))) == 2


@pytest.mark.parametrize(
    ("spec", "weights", "labels"),
    [
        ("probability", ["t(0.25)"], [0.25, 0.75]),
        ("probability", ["t(_)", "t(_)", 0.5], [0.25, 0.25, 0.5]),
        ("probability", ["labels(2, 0.5)"], [2, 0.5]),
        ("probability", ["labels(1/4, 1-1/4)"], [0.25, 0.75]),
        ("tropical", [7.0], [7, 0]),
        ("tropical", [0.5, 0.5], [0.5, 0.5, 0]),
        ("tropical", ["labels(-1, 2)"], [-1, 2]),
        ("count", [7.0], [1, 1]),
        ("count", [0.5, 0.5], [1, 1]),
        ("count", ["labels(3, 2)"], [3, 2]),
        ("boolean", [1.0], [True, False]),
    ],
)
def test_labels_of_written_weights(spec, weights, labels):
    assert scalar_semiring(spec).labels(choice(*weights)) == [Decimal(x) for x in labels]


@pytest.mark.parametrize(
    ("spec", "weights", "cause"),
    [
        ("probability", [0.7, 0.6], r"sum to 1\.3,"),
        ("pnorm(p=2)", [1.5], r"1\.5 is out of range"),
        ("godel", [-0.1], "out of range"),
        ("probability", [math.nan], "out of range"),
        ("tropical", [math.nan], "not a number"),
        ("tropical", [-math.inf], "out of range"),
        ("probability", ["high"], "high is not a number"),
        ("log", ["labels(-1, 1)"], "out of range"),
        ("count", ["labels(0.5, 1)"], "whole"),
        ("probability", ["labels(1, 1)", 0.5], "not for a disjunction"),
    ],
)
def test_a_bad_weight_names_its_cause_and_place(spec, weights, cause):
    with pytest.raises(SemiringError, match=cause) as caught:
        scalar_semiring(spec).labels(choice(*weights))
    assert caught.value.position == HERE


def test_only_probabilities_may_skip_smoothing():
    assert scalar_semiring("log").sums_to_one
    assert not any(scalar_semiring(spec).sums_to_one for spec in ("count", "pnorm(p=2)"))


def test_explicit_labels_are_weights_or_elements():
    like = torch.zeros(1)
    assert explicit_label(tensor_semiring("log"), 1.0, like).tolist() == [0]
    assert explicit_label(tensor_semiring("count"), 3.0, like).tolist() == [3]
    assert explicit_label(PNorm(dim=2), [2, 3], like).tolist() == [2, 3]
    with pytest.raises(SemiringError, match="needs 2 numbers"):
        explicit_label(PNorm(dim=2), [2], like)


def test_a_full_disjunction_never_leaves_a_negative_rest():
    assert with_remainder(torch.tensor([0.5, 0.5000002]))[-1] == 0


def test_weights_of_any_size_may_leave_less_than_nothing():
    weights = torch.tensor([0.6, 0.7], dtype=torch.float64, requires_grad=True)
    assert with_remainder(weights, NUMBERS)[-1].item() == pytest.approx(-0.3)
    assert torch.autograd.gradcheck(lambda each: with_remainder(each, NUMBERS), [weights])
