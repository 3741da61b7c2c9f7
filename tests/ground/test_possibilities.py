import itertools
import random
from collections import Counter

import pytest

from nsprolog import Program
from nsprolog.ground import possibilities
from nsprolog.ground.formula import FALSE, TRUE
from tests.compile.worlds import random_case


@pytest.mark.parametrize("is_hurried", [False, True])
def test_a_conjunction_is_refused_just_if_no_world_has_it(is_hurried, monkeypatch):
    if is_hurried:
        monkeypatch.setattr(possibilities, "_DEEPEST", 1)
    for seed in range(200):
        case = random_case(rng := random.Random(seed))
        case.counts = [len(choice.heads) + 1 for choice in case.formula.choices]
        diagrams, left = possibilities.Possibilities(case.formula, ()), TRUE
        worlds = list(case.worlds.values())
        for literal in case.answers + case.evidence:
            side = rng.randrange(2)
            left = diagrams.split(left, (literal,))[side]
            worlds = [true for true in worlds if ((abs(literal) in true) == (literal > 0)) != side]
            assert left != FALSE if worlds else is_hurried or left == FALSE, seed


def test_many_solutions_over_few_choices_give_few_lists():
    program = Program.from_string("""0.5::a(0). 0.5::a(1). 0.5::a(2).
        bad(X) :- I is X mod 3, a(I). bad(X) :- X mod 2 =:= 0, a(0), \\+ a(1).
        item(X) :- between(1, 60, X), \\+ bad(X).
        q(N) :- findall(X, item(X), L), length(L, N).
        total(N) :- aggregate_all(sum(X * X), item(X), N).""")
    expected, totals = Counter(), Counter()
    for a in itertools.product([False, True], repeat=3):
        items = [x for x in range(1, 61) if not (a[x % 3] or (x % 2 == 0 and a[0] and not a[1]))]
        expected[f"q({len(items)})"] += 1 / 8
        totals[f"total({sum(x * x for x in items)})"] += 1 / 8
    assert program.solve(queries=["q(_)"]) == pytest.approx(expected)
    assert program.solve(queries=["total(_)"]) == pytest.approx(totals)


def test_nested_conditions_give_only_prefixes():
    program = Program.from_string("""0.5::link(_). r(0).
        r(X) :- between(1, 40, X), Y is X - 1, r(Y), link(X).
        q(N) :- setof(X, r(X), L), length(L, N).""")
    expected = {f"q({n})": 0.5 ** min(n, 40) for n in range(1, 42)}
    assert program.solve(queries=["q(_)"]) == pytest.approx(expected, rel=1e-9, abs=0)
