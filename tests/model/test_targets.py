"""Goals that share one search, against each goal solved on its own."""

import random

import pytest

from nsprolog import Model, Program, errors
from nsprolog.ground.grounder import Grounder
from nsprolog.model.sharing.rewriting import Rewriting

BASE = """0.2::d(K, 0); 0.3::d(K, 1); 0.4::d(K, 3). 0.7::c(K).
near(X, Y) :- ground(Y), abs(X - Y) < 0.6.   near(X, Y) :- var(Y), Y is float(X).
first(X, Y) :- Y < 2, !, X =< Y.   first(X, X).
"""
STARTS = [
    "d(K, D)",
    "d(K, D), c(D)",
    "D = 1",
    "(d(K, D) ; D = 2)",
    "d(K, D), \\+ c(K)",
    "d(K, D), !",
]
ENDS = [
    "near(A + D, Y)",
    "first(D, Y)",
    "abs(A * D - Y) < 1.5",
    "Y > 0, E is D / Y, E < A",
    "(Y =:= 2 -> D > A ; \\+ Y = D)",
    "true",
    "d(Y, D)",
    "d(A, Y)",
    "Y >= D, !",
    "Y > D, c(A)",
    "B is A + D, go(Ks, B, Y)",
    "B is A - D, go(Ks, B, Y)",
    "B is A + D, go(Ks, B, Y)",
]
LAST = ["go([], A, A).", "go([], _, 2).", "go([], A, Y) :- near(A, Y).", "go([], A, Y) :- A < Y."]


@pytest.fixture
def shared(monkeypatch):
    """Every goal counts as long. The list gets each that shares a search."""
    goals, goal = [], Rewriting.goal
    monkeypatch.setattr(Grounder, "steps", 10_000)
    monkeypatch.setattr(Rewriting, "goal", lambda *both: goals.append(both[1]) or goal(*both))
    return goals


@pytest.mark.parametrize("spec", ["probability", "count"])
def test_random_programs(spec, shared):
    goals = [f"go([7, 8], 1, {target})" for target in (0, 1, 2, 3, 4, 2.5)]
    for rng in map(random.Random, range(25)):
        bodies = [f"{rng.choice(STARTS)}, {rng.choice(ENDS)}" for _ in range(rng.randint(1, 3))]
        rules = [f"go([K|Ks], A, Y) :- {body}." for body in bodies] + rng.sample(LAST, 2)
        evidence = rng.choice(["", "evidence(c(7))."])
        program = Program.from_string(BASE + "\n".join(rules) + "\n" + evidence)
        names = set(program.theory.user.predicates)
        expected = [sum(program.solve(spec, queries=[goal]).values()) for goal in goals]
        found = Model(program, semiring=spec).double()(goals).tolist()
        assert found == pytest.approx(expected), rules
        assert set(program.theory.user.predicates) == names
    assert len(shared) > 20


def test_a_faulty_test_is_reported_at_its_own_line(shared):
    program = Program.from_string(BASE + "q(Y) :- d(1, D),\n D / Y < 1.")
    with pytest.raises(errors.Error, match="division by zero") as caught:
        Model(program)([f"q({target})" for target in (4, 3, 2, 1, 0)])
    assert shared and caught.value.position.line == 5


def test_a_search_that_only_a_target_ends_is_given_up(shared):
    text = (
        BASE + "up(N, Y) :- N =:= Y. up(N, Y) :- M is N + 1, up(M, Y). q(Y) :- d(1, D), up(D, Y)."
    )
    found = Model(Program.from_string(text))([f"q({target})" for target in range(3, 9)])
    assert shared and found.tolist() == pytest.approx([0.9] * 6)
