"""The joins as the grounder of worlds, against enumeration. JOINS=2000 runs more seeds."""

import os

import pytest

from nsprolog import Program
from nsprolog.ground import machine
from nsprolog.inference import answering, joined_worlds
from tests.oracle import RandomProgram
from tests.test_worlds import assert_agrees

SEEDS = int(os.environ.get("JOINS", 25))


@pytest.fixture
def joined(monkeypatch):
    """Has every search give way at once. Lists whether the joins then took each goal."""
    found, joined_answers = [], joined_worlds.joined_answers

    def noting(grounder, goal):
        found.append((answers := joined_answers(grounder, goal)) is not None)
        return answers

    monkeypatch.setattr(joined_worlds, "joined_answers", noting)
    monkeypatch.setattr(answering, "FACTS_WORTH_JOINING", 0)
    for name, value in ("PATIENCE", 0), ("_STEPS_PER_ANSWER", 0), ("_STEPS_BETWEEN_CHECKS", 1):
        monkeypatch.setattr(machine, name, value)
    return found


def test_random_programs_have_their_enumerated_values(joined):
    for seed in range(SEEDS):
        drawn = RandomProgram(seed)
        program = Program.from_string(drawn.text())
        for spec in "probability", "pnorm(p=2)", "count":
            assert_agrees(drawn, program, spec)
    assert sum(joined) > SEEDS


def test_the_search_and_the_joins_share_their_choices(joined):
    program = Program.from_string("""
        0.5::edge(1, 2). 0.5::edge(2, 3). 0.5::seen(X) :- edge(X, _).
        both :- seen(1), seen(2). first :- \\+ \\+ seen(1).""")
    assert program.solve(queries=["both"], evidence={"first": True}) == {"both": 0.25}
    assert joined == [True]
