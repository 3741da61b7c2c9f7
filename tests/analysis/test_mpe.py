import itertools
import math
import random

import pytest

from nsprolog import Error, Program
from nsprolog.errors import EvidenceError, SemiringError
from tests.analysis.random_worlds import distinct_names, enumerated, true_ones
from tests.oracle import SEMIRINGS, RandomProgram


@pytest.mark.parametrize("seeds", [range(start, start + 40) for start in range(0, 160, 40)])
def test_worlds_and_their_order_agree_with_enumeration(seeds):
    compared = 0
    for oracle in filter(distinct_names, map(RandomProgram, seeds)):
        program = Program.from_string(oracle.text())
        if oracle.values(SEMIRINGS["probability"]) is None:
            with pytest.raises(EvidenceError):
                program.mpe()
            continue
        worlds = program.mpe(top=1000)
        expected = enumerated(oracle, worlds[0].choices)
        ranked = sorted((probability for probability, _ in expected.values()), reverse=True)
        assert len({true_ones(world.choices) for world in worlds}) == len(expected)
        for world in worlds:
            probability, answers = expected[true_ones(world.choices)]
            assert world.probability == pytest.approx(probability)
            assert true_ones(world.queries) == answers
        for top in 1, 3, 1000:
            assert [w.probability for w in program.mpe(top)] == pytest.approx(ranked[:top])
        compared += 1
    assert compared > 5


@pytest.mark.parametrize("seed", range(4))
def test_entangled_evidence_over_many_choices(seed):
    rng = random.Random(seed)
    weights = [rng.randint(1, 99) / 100 for _ in range(14)]
    triples = [[(at + step) % 14 for step in (0, 1, rng.randint(2, 5))] for at in range(14)]
    text = "".join(f"{weight}::x({at}). " for at, weight in enumerate(weights))
    for at, (a, b, c) in enumerate(triples):
        text += f"ok({at}) :- x({a}), \\+x({b}); x({c}). evidence(ok({at})). "
    probabilities = [
        math.prod(weight if value else 1 - weight for weight, value in zip(weights, x))
        for x in itertools.product([False, True], repeat=14)
        if all(x[a] and not x[b] or x[c] for a, b, c in triples)
    ]
    found = [world.probability for world in Program.from_string(text).mpe(top=50)]
    assert found == pytest.approx(sorted(probabilities, reverse=True)[:50], rel=1e-9)


def test_a_probability_below_the_range_of_floats_is_printed():
    text = "0.1::x(N) :- between(1, 400, N). evidence(x(N)) :- between(1, 400, N)."
    (world,) = Program.from_string(text).mpe()
    assert world.log_probability == pytest.approx(400 * math.log(0.1))
    assert str(world).endswith("% Probability: 1e-400")


def test_equal_names_are_numbered_and_unreached_choices_left_out():
    (world,) = Program.from_string("0.2::a. 0.7::a. 0.9::unused. query(a).").mpe()
    assert world.choices == {"a": False, "a #2": True}
    assert world.probability == 0.56


def test_a_disjunction_lists_its_picked_head_or_else_all():
    worlds = Program.from_string("0.5::c(r); 0.1::c(g). query(c(_)).").mpe(top=2)
    assert [world.choice_literals() for world in worlds] == [["c(r)"], ["\\+c(r)", "\\+c(g)"]]
    assert [world.query_literals() for world in worlds] == [["c(r)"], []]


def test_bad_input_is_named():
    with pytest.raises(EvidenceError, match="a is true"):
        Program.from_string("0.0::a. 0.5::b. evidence(b). evidence(a).").mpe()
    with pytest.raises(SemiringError, match="1:24.*needs probabilities"):
        Program.from_string(":- semiring(tropical). 3::a. query(a).").mpe()
    with pytest.raises(Error, match="top must be"):
        Program.from_string("0.5::a.").mpe(top=0)
