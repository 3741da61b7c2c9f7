import math
import pickle
import random

import pytest

from nsprolog.circuit import ONE, ZERO, Assumes, Builder, Circuit, merge, scope, sets, smooth
from nsprolog.circuit.sets import EMPTY, ChoiceSets
from nsprolog.errors import DataError
from tests.evaluate.counting import MEANINGS, Case, flat

EXACT = MEANINGS["probability"]._replace(encode=int, divides=False)


def roots(circuit, labels):
    values = [0, 1, *labels]
    for pairs in circuit.gates():
        values.append(sum(values[left] * values[right] for left, right in pairs))
    return [values[root] for root in circuit.roots]


def whole_weights(case):
    return [[case.rng.randint(2, 99) for _ in range(count)] for count in case.counts]


def members(family, number):
    if number == EMPTY:
        return []
    parts = family.split(number)
    return [parts] if isinstance(parts, int) else [c for p in parts for c in members(family, p)]


@pytest.mark.parametrize("size", [7, 2049, 20_000, 10**6])
def test_shared_sets_behave_as_sets(size):
    rng, family = random.Random(size), ChoiceSets()
    known = [(family.single(c), {c}) for c in [size - 1, *rng.choices(range(size), k=25)]]
    for _ in range(300):
        (a, first), (b, second) = rng.choices(known, k=2)
        known += [(family.union(a, b), first | second), (family.without(a, b), first - second)]
    assert all(members(family, number) == sorted(choices) for number, choices in known)
    assert len({number for number, _ in known}) == len({frozenset(c) for _, c in known})


@pytest.mark.parametrize("leaf_bits", [0, 10])
def test_smoothing_gives_the_model_count_over_the_scope(leaf_bits, monkeypatch):
    monkeypatch.setattr(sets, "_LEAF_BITS", leaf_bits)
    for case in map(Case, range(60)):
        weights = whole_weights(case)
        assert roots(smooth(case.circuit), flat(weights)) == case.values(EXACT, weights)
        for at, query in enumerate(case.queries):
            assert scope(case.circuit, at) == sorted(
                {*case.scope(query), *case.scope(case.evidence)}
            )


def test_a_long_disjunction_with_many_roots_stays_linear():
    count = 3000
    builder, prefixes = Builder(count), [ZERO]
    order = random.Random(0).sample(range(1, count + 1), count)
    for v in order:
        prefixes.append(
            builder.sum_of_products(
                [(builder.literal(v), ONE), (builder.literal(-v), prefixes[-1])]
            )
        )
    smoothed = smooth(builder.build(prefixes, assumes=Assumes.UNIT_TOTALS))
    assert smoothed.element_count < 7 * count
    assert roots(smoothed, [1, 1] * count) == [2**n - 1 for n in range(count + 1)]


def test_merging_keeps_each_circuits_values():
    first, second = Case(1, counts=[2, 3, 2]), Case(2, counts=[3, 4])
    a, b = whole_weights(first), whole_weights(second)
    b[0] = a[1]
    constant = Builder(0).build([ONE])
    expected = [*first.values(EXACT, a), 1, *second.values(EXACT, b)]
    parts = [first.circuit, constant, second.circuit]
    assert roots(smooth(merge(parts)), flat(a + b)) == expected
    shared = merge(parts, [[3, 0, 2], [], [0, 1]])
    assert roots(smooth(shared), flat([a[1], b[1], a[2], a[0]])) == expected
    with pytest.raises(DataError, match="disagree"):
        merge(parts, [[0, 1, 2], [], [0, 1]])


def test_the_builder_folds_constants_and_shares_products():
    builder = Builder(5)
    literals = [builder.literal(v) for v in range(1, 6)]
    assert builder.add() == builder.mul(literals[0], ZERO) == ZERO
    assert builder.add(ZERO, builder.mul(ONE, literals[1])) == literals[1]
    assert builder.mul(*literals) == builder.mul(*literals)
    circuit = builder.build([builder.mul(*literals), builder.add(ONE, ONE)])
    assert roots(circuit, range(1, 11)) == [math.prod(range(1, 11, 2)), 2]
    for literal in 0, 6:
        with pytest.raises(DataError, match="no variable"):
            builder.literal(literal)


def test_pickling_leaves_out_what_was_derived():
    circuit = Case(0).circuit
    before = pickle.dumps(circuit)
    smooth(circuit)
    assert pickle.dumps(circuit) == before
    assert list(pickle.loads(before).gates()) == list(circuit.gates())


@pytest.mark.parametrize(
    "arrays",
    [
        ([0, 2], [0, 1], [4], [2], [4]),
        ([0, 2], [0, 1], [2], [-1], [4]),
        ([0, 2], [0, 1], [2], [3], [5]),
        ([0, 2], [0, 2], [2], [3], [4]),
        ([0, 2], [0, 0, 1], [2], [3], [4]),
        ([0, 2, 1], [0], [], [], [1]),
        ([0, 2], [0], [], [], [1], [1, 1]),
    ],
)
def test_arrays_that_do_not_fit_are_refused(arrays):
    Circuit([0, 2], [0, 1], [2], [3], [4]).check()
    with pytest.raises(DataError):
        Circuit(*arrays).check()
