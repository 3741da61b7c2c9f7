"""Estimates and their intervals against enumeration and derivations, with the shortcut off."""

import math
import random
from decimal import Decimal
from fractions import Fraction

import numba
import numpy as np
import pytest

from nsprolog import Limits, Program
from nsprolog.approximate import studies
from nsprolog.approximate.accuracy import Accuracy
from nsprolog.approximate.explanations import Stratum
from nsprolog.approximate.netlist import Coins
from nsprolog.approximate.populations import Plan, Sampler, Stage, Tally
from nsprolog.compile.problem import Problem
from nsprolog.errors import EvidenceError, LimitError
from nsprolog.inference.approximate import estimate_answers
from nsprolog.inference.probabilities import probabilities
from nsprolog.limits import Budget
from tests.approximate.families import FAMILIES, LOSING
from tests.compile.worlds import random_case, random_network
from tests.oracle import SEMIRINGS, RandomProgram


def sampled(text, method="approximate(error=0.02)", **options):
    return estimate_answers(Program.from_string(text).inquiry(method=method, **options), False)


class Coverage:
    """Intervals may miss, but seldom and never by much."""

    def __init__(self):
        self.covered = []

    def add(self, truth, low, high):
        truth, low, high = map(float, (truth, low, high))
        slack = 1e-9 * truth
        assert low - (high - low) - slack <= truth <= high + (high - low) + slack
        self.covered.append(low - slack <= truth <= high + slack)

    def check(self, least):
        assert len(self.covered) >= least
        assert sum(self.covered) >= 0.88 * len(self.covered)


def one_variable(weights):
    labels = {2: range(len(weights))}
    return Coins(Problem({}, {}, {2: (2, 0)}, labels, [2], []), weights)


@pytest.mark.parametrize("weights", [[0.5, 0.5], [0.001, 0.999], [0.2, 0, 0.7, 0.1, 0], [1, 0]])
def test_outcomes_are_drawn_by_their_weights(weights):
    coins = one_variable(weights)
    *counts, total = Sampler(coins.netlist([], coins.outcomes, False), [0]).reject(1000).counts
    assert sum(counts) == total == 1_024_000
    for count, weight in zip(counts, weights):
        assert abs(count - total * weight) <= 4 * math.sqrt(total * weight * (1 - weight))


def test_two_conjuncts_that_fix_one_variable_count_once():
    problem = Problem({}, {}, {2: (2, 0), 3: (2, 1)}, {2: range(3)}, [], [])
    net = Coins(problem, [0.5, 0.3, 0.2]).netlist([-2, 3], [], False)
    assert Sampler(net, [0]).reject(1).log_factor == pytest.approx(math.log(0.3))


@pytest.mark.parametrize("draw", [random_case, random_network])
def test_cycles_negation_and_rare_outcomes_agree_with_enumeration(draw):
    coverage = Coverage()
    for seed in range(25):
        rng = random.Random(seed)
        case = draw(rng)
        rows = [[Fraction(1, 30 ** rng.randint(0, 3)) for _ in range(n)] for n in case.counts]
        labels = [[x / sum(row) for x in row] for row in rows]
        choices = range(len(labels))
        if not (given := case.count(case.models(None), choices, labels)):
            continue
        shares = [[Decimal(x.numerator) / x.denominator for x in row] for row in labels]
        found = probabilities(
            *(case.formula, case.answers, case.evidence, case.counts.__getitem__),
            lambda numbers, shares=shares: [shares[number] for number in numbers],
            *(Accuracy(0.02, seed), Budget(), False),
        )
        for answer, estimate in zip(case.answers, found):
            truth = case.count(case.models(answer), choices, labels) / given
            coverage.add(truth, *(estimate[1:3] if estimate else (0, 0)))
            assert not truth or estimate.relative_error < 0.06 or truth > 0.005
    coverage.check(40)


@pytest.mark.parametrize("spec", ["probability", "pnorm(p=2)", "count"])
def test_programs_agree_with_their_worlds(spec):
    coverage = Coverage()
    for seed in range(25):
        drawn = RandomProgram(seed)
        if (expected := drawn.values(SEMIRINGS[spec])) is None:
            with pytest.raises(EvidenceError):
                Program.from_string(drawn.text()).solve(spec, method="approximate")
            continue
        for atom, interval in sampled(drawn.text(), semiring=spec).intervals.items():
            coverage.add(expected[atom], *interval)
        cheap = Program.from_string(drawn.text()).solve(spec, method="approximate")
        assert {atom: cheap.get(atom, 0) for atom in expected} == pytest.approx(expected)
        assert all(cheap.intervals[atom] == (value, value) for atom, value in cheap.items())
    coverage.check(30)


def test_programs_that_mislead_samplers():
    coverage = Coverage()
    for family in FAMILIES.values():
        text, expected = family(0)
        found = sampled(text)
        assert not found.disputed
        for atom, truth in expected.items():
            low, high = found.intervals[atom]
            coverage.add(truth, low, high)
            assert high - low <= (0.04 if truth > 0.001 else 0.11 * truth)
    coverage.check(15)


def test_a_rare_fact_that_is_also_negated_keeps_its_weight():
    found = sampled("1e-15::a(X). q :- a(1), \\+a(2). q :- a(2), \\+a(3). query(q).")
    assert found["q"] == pytest.approx(2e-15, rel=0.1, abs=0)


def test_a_logarithm_reaches_below_the_range_of_floats():
    found = sampled("1e-200::a(X). 0.5::b(X). q :- a(1), a(2), b(1). query(q).", semiring="log")
    assert found["q"] == pytest.approx(math.log(0.5) - 400 * math.log(10), abs=0.1)


@pytest.mark.parametrize("family", [LOSING["crowded"], LOSING["common_cause"]])
def test_an_explanation_that_populations_lose_is_found(family):
    text, expected = family(0)
    found = sampled(text, "approximate(error=0.05)")
    for atom, truth in expected.items():
        low, high = found.intervals[atom]
        Coverage().add(truth, low, high)
        assert high - low < 0.2 * truth and not found.disputed


def test_more_lost_explanations_than_strata_are_reported(monkeypatch):
    monkeypatch.setattr(studies, "_MOST_STRATA", 1)
    found = sampled(LOSING["common_cause"](0)[0], "approximate(error=0.99)")
    assert found.disputed == ["first"] and found.intervals["first"] == (0, 1)


def test_a_lost_explanation_that_is_asked_for_is_reported_without_the_search(monkeypatch):
    monkeypatch.setattr(Stratum, "_candidates", lambda *_: [])
    text, expected = LOSING["common_cause"](0)
    found = sampled(text + "query(cause).", "approximate(error=0.9)")
    low, high = found.intervals["first"]
    assert "first" in found.disputed and low < expected["first"] < high


def test_runs_whose_weights_differ_widely_give_no_interval():
    stratum = Stratum(one_variable([0.5, 0.5]), [], [2], Plan([0], [Stage(1, 1)], 0, [True]))
    for lead, agrees in (0.5, True), (10, False):
        study = studies.Splitting(stratum, 1, [0], None)
        for run in range(16):
            study.add([Tally(-20 + lead * (run == 3), np.array([500 + run, 1000]))], 1, 0)
        _, low, high = study.marginals()
        assert study.agrees == agrees
        assert high - low < 0.1 if agrees else (low, high) == (0, 1)


def test_a_seed_gives_the_same_answers_on_any_number_of_threads(monkeypatch):
    text, results = FAMILIES["parities"](0)[0], []
    for threads, seed in (1, 1), (3, 1), (3, 2):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        results.append(sampled(text, f"approximate(error=0.05, seed={seed})").intervals)
    assert results[0] == results[1] != results[2]


def test_a_limit_leaves_the_best_answer_so_far():
    text, shown = "0.3::a. 0.6::b. q :- a. q :- b. query(q).", []

    def run_out_at(last):
        def watch(stage, detail):
            shown.extend([detail] * (stage == "sampling"))
            if len(shown) >= last:
                budget.limits = Limits(timeout=0)

        budget = Budget(on_progress=watch)
        return sampled(text, "approximate(error=1e-6)", budget=budget)

    with pytest.raises(LimitError, match="time limit of 0 s ran out"):
        run_out_at(1)
    low, high = run_out_at(100).intervals["q"]
    assert 1e-4 < high - low < 0.02 and low - 0.01 < 0.72 < high + 0.01
    assert len(set(shown)) > 5 and " in [" in shown[-1]


def test_evidence_that_no_world_fits_is_refused():
    text = "0.5::a. 0.5::b. same :- a, b ; \\+a, \\+b. one :- a, \\+b ; b, \\+a. query(a)."
    with pytest.raises(EvidenceError, match="no world was found that fits the evidence"):
        sampled(text, evidence={"same": True, "one": True})
