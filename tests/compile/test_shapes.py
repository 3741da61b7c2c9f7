import gc
import random
from collections import Counter

import pytest
from pysdd.sdd import SddManager

from tests.compile import shapes


def values(case, **options):
    labels = [list(map(float, row)) for row in case.labels(normalised=True)]
    joint, given = case.evaluate(case.compile(**options), labels)
    return [x / total for x, total in zip(joint, given)], labels


def size(case, only_sdds):
    return case.compile(only_sdds=only_sdds).circuit.element_count


def distribution(terms):
    """Of a sum of independent terms, each a list of (value, probability)."""
    total = {0: 1.0}
    for term in terms:
        following = Counter()
        for value, weight in term:
            following.update({x + value: p * weight for x, p in total.items()})
        total = following
    return [total[x] for x in sorted(total)]


@pytest.mark.parametrize(
    ("shape", "length"),
    [
        (shapes.grid, 6),
        (shapes.friends, 9),
        (shapes.roads, 16),
        (shapes.hidden_markov, 10),
        (shapes.bayesian, 12),
    ],
)
def test_elimination_and_sdds_agree(shape, length):
    case = shape(length, random.Random(0))
    assert values(case, only_sdds=False)[0] == pytest.approx(
        values(case, only_sdds=True)[0], rel=1e-9
    )


@pytest.mark.parametrize("only_sdds", [True, False])
def test_counting_matches_a_convolution(only_sdds):
    found, labels = values(shapes.tally(30), only_sdds=only_sdds)
    assert found == pytest.approx(
        distribution([zip((1, 0), row) for row in labels]), rel=1e-9, abs=0
    )


def test_sums_match_a_convolution():
    found, labels = values(shapes.sums(2))
    digits = [zip(range(0, 10 * x, x), row) for x, row in zip((10, 1, 10, 1), labels)]
    assert found == pytest.approx(distribution(digits), rel=1e-9, abs=0)


@pytest.mark.parametrize("only_sdds", [True, False])
def test_carries_match_a_recurrence(only_sdds):
    found, labels = values(shapes.carries(5), only_sdds=only_sdds)
    carry = [1, 0]
    for a, b, total in zip(labels[::3], labels[1::3], labels[2::3]):
        column = distribution([enumerate(carry), enumerate(a), enumerate(b)])
        carry = [sum(p * q for p, q in zip(half, total)) for half in (column[:10], column[10:])]
    assert found == pytest.approx(carry[:1], rel=1e-9, abs=0)


def test_a_long_chain_takes_one_product_per_step():
    assert size(shapes.chain(20_000), only_sdds=True) == 19_999


@pytest.mark.parametrize("shape", [shapes.hidden_markov, shapes.bayesian, shapes.roads])
def test_all_marginals_grow_linearly_at_fixed_width(shape):
    small, large = (size(shape(length, random.Random(0)), False) for length in (60, 240))
    assert large < 7 * small


@pytest.mark.parametrize("only_sdds", [True, False])
def test_the_order_of_clauses_hardly_changes_the_size(only_sdds):
    sizes = [size(shapes.grid(6, random.Random(seed)), only_sdds) for seed in range(4)]
    assert max(sizes) < 1.5 * min(sizes)


def test_the_circuit_is_reproducible_and_a_seed_changes_it():
    case = shapes.roads(10, random.Random(0))
    first, again, seeded = (
        list(case.compile(order=x, only_sdds=True).circuit.gates()) for x in (None, None, 1)
    )
    assert first == again != seeded


def test_no_manager_waits_for_the_garbage_collector():
    def managers():
        return sum(type(x) is SddManager for x in gc.get_objects())

    gc.disable()
    try:
        before = managers()
        shapes.sums(1).compile()
        assert managers() == before
    finally:
        gc.enable()
