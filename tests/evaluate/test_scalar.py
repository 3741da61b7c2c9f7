import math
import pickle
import subprocess
import sys

import pytest

from nsprolog.circuit import Assumes, Builder
from nsprolog.evaluate.scalar import ZeroEvidence
from nsprolog.inference.labelling import ScalarLabelling
from nsprolog.inference.modes import Mode
from nsprolog.semirings import scalar_semiring
from tests.evaluate.counting import MEANINGS, Case, choices, observed_chain

CASES = [Case(seed) for seed in range(40)]


def solve(circuit, semiring, choices):
    return ScalarLabelling(semiring, Mode()).values(circuit, choices)


@pytest.mark.parametrize("spec", MEANINGS)
@pytest.mark.parametrize("zeros", [False, True])
def test_values_equal_the_enumerated_model_count(spec, zeros):
    meaning, semiring = MEANINGS[spec], scalar_semiring(spec)
    for case in CASES:
        weights = case.weights(spec, zeros)
        given = case.evidence_value(meaning, weights)
        if given == meaning.zero:
            with pytest.raises(ZeroEvidence):
                solve(case.circuit, semiring, choices(weights))
        elif given or not meaning.divides:
            expected = pytest.approx(case.values(meaning, weights), rel=1e-12, abs=1e-15)
            assert solve(case.circuit, semiring, choices(weights)) == expected
            assert solve(case.compile(1000), semiring, choices(weights)) == expected


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("probability", 0.72),
        ("log", math.log(0.72)),
        ("maxtimes", 0.42),
        ("pnorm(p=2)", math.hypot(0.18, 0.12, 0.42)),
        ("pnorm(p=2000)", 0.42),
        ("pnorm(p=-2000.5)", 0.12),
    ],
)
def test_nothing_underflows(spec, expected):
    weights = [[1e-4, None]] * 100 + [[0.3, None], [0.6, None]]
    (value,) = solve(observed_chain(100), scalar_semiring(spec), choices(weights))
    assert value == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize("spec", ["probability", "pnorm(p=2)", "pnorm(p=2.7)", "maxtimes"])
def test_decimal_weights_give_clean_results(spec):
    builder = Builder(2)
    roots = [builder.literal(-1), builder.mul(builder.literal(1), builder.literal(-2))]
    values = solve(builder.build(roots), scalar_semiring(spec), choices([[0.7, 0], [0.9999, 0]]))
    assert values == [0.3, 0.00007]


def test_counts_are_exact_integers():
    builder, some = Builder(200), 0
    for variable in range(1, 201):
        some = builder.sum_of_products(
            [(builder.literal(variable), 1), (builder.literal(-variable), some)]
        )
    circuit = builder.build([some], assumes=Assumes.UNIT_TOTALS)
    assert solve(circuit, scalar_semiring("count"), choices([[0.5, 0]] * 200)) == [2**200 - 1]


def test_zero_evidence_survives_pickling():
    assert str(pickle.loads(pickle.dumps(ZeroEvidence(3)))) == str(ZeroEvidence(3))


def test_the_scalar_path_imports_no_array_library():
    code = (
        "import sys, nsprolog.evaluate.scalar, nsprolog.semirings as s;"
        "s.scalar_semiring('pnorm(p=2)');"
        "sys.exit(bool({'torch', 'numpy', 'numba'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
