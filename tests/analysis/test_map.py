import itertools
import math
import os
import random
from collections import Counter

import pytest

from nsprolog import Program
from nsprolog.analysis.search import assignments
from nsprolog.errors import EvidenceError
from tests.analysis.random_worlds import true_ones, weight
from tests.oracle import RandomProgram, ground_instances, text

SEEDS = range(int(os.environ.get("WORLDS", "60")))


@pytest.fixture(params=["bounds", "dominance"])
def search(request, monkeypatch):
    elements = 10**9 if request.param == "bounds" else 0
    monkeypatch.setattr(assignments, "_ELEMENTS_PER_TURN", elements)


def test_the_best_assignments_are_those_of_enumeration(search):
    for seed in SEEDS:
        program = RandomProgram(seed)
        program.queries = random.Random(seed).sample(program.queries, 1 + seed % 3)
        asked = {atom for query in program.queries for atom in ground_instances(query)}
        masses = Counter()
        for picks in program.models():
            masses[frozenset(map(text, program.worlds[picks] & asked))] += weight(program, picks)
        if not masses.total():
            with pytest.raises(EvidenceError):
                Program.from_string(program.text()).map()
            continue
        expected = {true: mass / masses.total() for true, mass in masses.items() if mass}
        found = Program.from_string(program.text()).map(top=5)
        best = sorted(expected.values(), reverse=True)[:5]
        assert [each.probability for each in found] == pytest.approx(best), seed
        assert [expected[true_ones(each.assignment)] for each in found] == pytest.approx(best), seed
        assert len({true_ones(each.assignment) for each in found}) == len(found), seed


def chain(rows):
    """A Markov chain, in which rows[i] has the chance of state i after a true and a false one."""
    lines = ["0.5::s(0)."]
    for at, (stay, start) in enumerate(rows, 1):
        lines += [f"{stay}::s({at}) :- s({at - 1}).", f"{start}::s({at}) :- \\+s({at - 1})."]
    return "\n".join(lines)


@pytest.mark.parametrize("step", [1, 2])
def test_a_long_chain_has_the_probability_of_viterbi(step):
    rng = random.Random(0)
    rows = [(rng.randint(1, 99) / 100, rng.randint(1, 99) / 100) for _ in range(200)]
    best = [0.5, 0.5]
    for at in range(0, len(rows), step):
        ends = [1.0, 0.0]
        for stay, start in rows[at : at + step]:
            ends = [p * stay + (1 - p) * start for p in ends]
        best = [max(b * (1 - p if off else p) for b, p in zip(best, ends)) for off in (0, 1)]
    queries = [f"s({at})" for at in range(0, len(rows) + 1, step)]
    (found,) = Program.from_string(chain(rows)).map(queries=queries)
    assert found.log_probability == pytest.approx(math.log(max(best)))


def test_rows_of_a_table_that_do_not_apply_are_summed_out():
    program = Program.from_string("0.6::a. 0.6::b :- a. 0.9::b :- \\+a. query(a). query(b).")
    found = {tuple(each.assignment.values()): each.probability for each in program.map(9)}
    expected = dict(zip(itertools.product((True, False), repeat=2), (0.36, 0.24, 0.36, 0.04)))
    assert found == expected


def test_a_probability_below_the_smallest_float_keeps_its_logarithm():
    (found,) = Program.from_string("0.6::a(X) :- between(1, 1500, X). query(a(_)).").map()
    assert all(found.assignment.values())
    assert found.log_probability == pytest.approx(1500 * math.log(0.6))
