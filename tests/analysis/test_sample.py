from collections import Counter
from unittest.mock import Mock

import pytest
from scipy.stats import chi2

from nsprolog import Program
from nsprolog.analysis import rejection
from nsprolog.analysis.distribution import Distribution
from nsprolog.errors import TooHard
from tests.analysis.random_worlds import distinct_names, enumerated, true_ones
from tests.oracle import SEMIRINGS, RandomProgram

SIGNIFICANCE = 1e-3


def statistic(counts, probabilities):
    """Chi-squared and its degrees of freedom, with the rare cells taken together."""
    scale = sum(counts.values()) / sum(probabilities.values())
    cells = [(counts[key], probability * scale) for key, probability in probabilities.items()]
    rare = [cell for cell in cells if cell[1] < 5]
    cells = [cell for cell in cells if cell[1] >= 5] + [tuple(map(sum, zip(*rare)))] * bool(rare)
    return sum((seen - due) ** 2 / due for seen, due in cells), len(cells) - 1


@pytest.fixture
def uncompilable(monkeypatch):
    monkeypatch.setattr(Distribution, "_solve", Mock(side_effect=TooHard("too hard")))
    monkeypatch.setattr(rejection, "_LARGEST_BATCH", 3000)


def test_rejection_passes_the_same_test(uncompilable):
    test_samples_of_random_programs_pass_a_chi_squared_test()


def test_rejection_follows_a_mixture(uncompilable):
    text = "0.2::a. 0.4::b. e :- a. e :- b. evidence(e). query(a)."
    shares = [(0.2**p / (0.2**p + 0.8**p), 0.4**p / (0.4**p + 0.6**p)) for p in (1, 2)]
    expected = {True: sum(a for a, _ in shares), False: sum((1 - a) * b for a, b in shares)}
    samples = Program.from_string(text).sample(8000, seed=0, semiring="pnorm(p=[1, 2])")
    counts = Counter(world.queries["a"] for world in samples)
    assert chi2.sf(*statistic(counts, expected)) > SIGNIFICANCE


def test_evidence_that_is_hard_and_rare_is_refused(uncompilable):
    with pytest.raises(TooHard):
        Program.from_string("1.0e-12::a. evidence(a). query(a).").sample()


def test_samples_of_random_programs_pass_a_chi_squared_test():
    results = []
    for seed in range(120):
        oracle = RandomProgram(seed)
        if distinct_names(oracle) and oracle.values(SEMIRINGS["probability"]) is not None:
            samples = Program.from_string(oracle.text()).sample(2000, seed=seed)
            expected = enumerated(oracle, samples[0].choices)
            pairs = Counter((true_ones(each.choices), true_ones(each.queries)) for each in samples)
            assert all(expected[picked][1] == answers for picked, answers in pairs)
            counts = Counter({picked: count for (picked, _), count in pairs.items()})
            results.append(statistic(counts, {key: p for key, (p, _) in expected.items()}))
    assert len(results) > 25
    assert min(chi2.sf(*each) for each in results if each[1]) > SIGNIFICANCE / len(results)
    assert chi2.sf(*map(sum, zip(*results))) > SIGNIFICANCE


def test_evidence_too_rare_for_rejection():
    text = """
        0.5::s(0).
        0.8::s(T) :- T > 0, P is T - 1, s(P).
        0.3::s(T) :- T > 0, P is T - 1, \\+s(P).
        0.02::o(T) :- s(T).
        0.01::o(T) :- \\+s(T).
        evidence(o(T)) :- between(0, 30, T).
        query(s(30))."""
    on, off = 0.5 * 0.02, 0.5 * 0.01
    for _ in range(30):
        on, off = (0.8 * on + 0.3 * off) * 0.02, (0.2 * on + 0.7 * off) * 0.01
    counts = Counter(w.queries["s(30)"] for w in Program.from_string(text).sample(4000, seed=1))
    assert chi2.sf(*statistic(counts, {True: on, False: off})) > SIGNIFICANCE


def test_a_seed_fixes_the_samples_whatever_was_asked_before():
    text = "0.5::x(N) :- between(1, 20, N). query(x(_))."
    fresh, used = Program.from_string(text), Program.from_string(text)
    used.solve(queries=["x(17)"])
    first, again, other = (
        [world.choices for world in program.sample(3, seed=seed)]
        for program, seed in ((fresh, 1), (used, 1), (fresh, 2))
    )
    assert first == again != other


@pytest.mark.parametrize("count", [0, 1, 10_001])
def test_the_number_of_samples(count):
    assert len(Program.from_string("a. query(a).").sample(count)) == count
