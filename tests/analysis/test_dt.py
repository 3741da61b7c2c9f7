import itertools
import math
import os
import random
import re
from collections import Counter

import pytest

from nsprolog import Program
from nsprolog.analysis.search import strategies
from nsprolog.errors import Error, EvidenceError
from tests.oracle import RandomProgram, ground_instances, text

SEEDS = range(int(os.environ.get("WORLDS", "60")))
UMBRELLA = """0.4::rain. ?::umbrella. 0.9::forecast :- rain. 0.1::forecast :- \\+rain.
wet :- rain, \\+umbrella. utility(wet, -10). utility(umbrella, -2). utility(\\+wet, 1)."""


def random_problem(seed):
    """A program in which some rules are decisions, and the utility of each feasible strategy."""
    program, rng = RandomProgram(seed), random.Random(seed)
    lines, is_decision = [], []
    for rule in program.rules:
        decided = bool(rule.weights) and rng.random() < 0.55
        lines.append(re.sub(r"[\d.]+::", "?::", str(rule)) if decided else str(rule))
        is_decision += [decided for _ in rule.instances() if rule.weights]
    atoms = sorted({atom for query in program.queries for atom in ground_instances(query)})
    gains = {(a, sign): rng.randint(-9, 9) for a in atoms for sign in (0, 1) if rng.random() < 0.5}
    lines += [f"utility({'' if s else chr(92) + '+'}{text(a)}, {g})" for (a, s), g in gains.items()]
    lines += [f"evidence({text(a)}, {str(v).lower()})" for a, v in program.evidence.items()]
    masses, totals = Counter(), Counter()
    for picks in program.models():
        rows = list(zip(program.choices, picks, is_decision))
        if not any(d and pick == len(c.heads) > 1 for c, pick, d in rows):  # one head is taken
            mass = math.prod(c.outcome_weights()[pick] for c, pick, d in rows if not d)
            strategy, true = tuple(pick for _, pick, d in rows if d), program.worlds[picks]
            masses[strategy] += mass
            totals[strategy] += mass * sum(g for (a, s), g in gains.items() if (a in true) == s)
    utilities = [totals[strategy] / mass for strategy, mass in masses.items() if mass]
    return "utility(fail, 1).\n" + ".\n".join(lines) + ".", utilities


@pytest.mark.parametrize("with_bounds", [False, True])
def test_the_utility_is_the_best_of_all_strategies(with_bounds, monkeypatch):
    if with_bounds:
        monkeypatch.setattr(strategies, "_FEW_NUMBERS", 0)
    for seed in SEEDS:
        source, utilities = random_problem(seed)
        if utilities:
            assert Program.from_string(source).dt().utility == pytest.approx(max(utilities)), seed
        else:
            with pytest.raises(EvidenceError):
                Program.from_string(source).dt()


def test_the_approximate_search_gives_the_utility_of_a_good_strategy():
    missed = 0
    for source, utilities in filter(lambda pair: pair[1], map(random_problem, range(20))):
        found = Program.from_string(source).dt(method="approximate")
        assert not found.is_optimal and found.utility in map(pytest.approx, utilities)
        missed += found.utility < max(utilities) - 1e-9
    assert missed <= 1


def test_a_large_approximate_search_estimates_its_utility():
    source = marketing(16, itertools.pairwise(range(1, 17)))
    found = Program.from_string(source).dt(method="approximate")
    exact = utility_by_solving(source, found.strategy)
    assert 0 < found.standard_error < 0.1 and abs(found.utility - exact) < 4 * found.standard_error
    assert exact > 0.98 * Program.from_string(source).dt().utility


def marketing(count, edges):
    return f"""?::offer(P) :- between(1, {count}, P). 0.3::keen(_). 0.4::told(_, _).
    buys(X) :- offer(X), keen(X).
    buys(X) :- (knows(X, Y) ; knows(Y, X)), told(X, Y), buys(Y).
    utility(buys(P), 5) :- between(1, {count}, P).
    utility(offer(P), -2.5) :- between(1, {count}, P).
    {" ".join(f"knows({a}, {b})." for a, b in edges)}"""


def utility_by_solving(source, strategy, evidence=None):
    program = Program.from_string(source.replace("?::", "0.5::"))
    values = program.solve(queries=["buys(_)"], evidence=strategy | (evidence or {}))
    return 5 * sum(values.values()) - 2.5 * sum(strategy.values())


@pytest.mark.parametrize("seed", range(4))
def test_bounds_discard_no_best_strategy_on_a_graph(seed, monkeypatch):
    rng, count = random.Random(seed), 13
    edges = [(a, rng.randint(max(1, a - 3), a - 1)) for a in [*range(2, count + 1), 7, 9, 12]]
    program, evidence = Program.from_string(marketing(count, edges)), {"buys(5)": seed == 1}
    evidence = evidence if seed < 2 else None
    monkeypatch.setattr(strategies, "_FEW_NUMBERS", 0)
    found = program.dt(evidence=evidence)
    monkeypatch.setattr(strategies, "_FEW_NUMBERS", math.inf)
    monkeypatch.setattr(strategies, "without_lesser_twins", lambda _, rows: range(len(rows)))
    assert found.utility == pytest.approx(program.dt(evidence=evidence).utility)
    expected = utility_by_solving(marketing(count, edges), found.strategy, evidence)
    assert found.utility == pytest.approx(expected)


def test_the_best_strategy_may_make_an_observed_buyer_very_unlikely():
    """With an offer to the last person only, everyone down to the buyer must have bought."""
    program = Program.from_string(marketing(24, itertools.pairwise(range(1, 25))))
    found = program.dt(evidence={"buys(3)": True})
    assert [name for name, taken in found.strategy.items() if taken] == ["offer(24)"]
    assert found.utility == pytest.approx(5 * (22 + 0.4 + 0.4**2) - 2.5)


def test_a_utility_that_needs_every_decision_is_found():
    source = marketing(14, itertools.pairwise(range(1, 15)))
    source += "utility(all, 30). all :- " + ", ".join(f"offer({at})" for at in range(1, 15)) + "."
    assert all(Program.from_string(source).dt().strategy.values())


def test_fifty_people_in_a_row():
    """A strategy's utility has a closed form here, and no change of up to two offers helps."""

    def utility(offers):
        def missed(side):
            heard = 0.0
            for offer in side:
                heard = 0.4 * (1 - (1 - heard) * (1 - 0.3 * offer))
            return 1 - heard

        return sum(
            5 * (1 - (1 - 0.3 * offer) * missed(offers[:at]) * missed(offers[:at:-1])) - 2.5 * offer
            for at, offer in enumerate(offers)
        )

    found = Program.from_string(marketing(50, itertools.pairwise(range(1, 51)))).dt()
    offers = [found.strategy[f"offer({person})"] for person in range(1, 51)]
    assert found.utility == pytest.approx(utility(offers))
    for pair in itertools.combinations_with_replacement(range(50), 2):
        assert utility([o != (at in pair) for at, o in enumerate(offers)]) < found.utility + 1e-9


def test_evidence_and_weights_change_the_strategy():
    program = Program.from_string(UMBRELLA)
    assert program.dt()[:2] == ({"umbrella": True}, -1)
    dry = program.dt(evidence={"forecast": False})
    assert dry[:2] == ({"umbrella": False}, pytest.approx(1 - 11 * 0.04 / 0.58))
    assert program.dt(weights={"rain": 0.1})[:2] == ({"umbrella": False}, -0.1)


def test_a_strategy_under_which_the_evidence_is_very_unlikely_can_be_the_best():
    source = "?::d. 1e-40::seen :- d. 0.5::seen :- \\+d. evidence(seen). utility(d, 1)."
    assert Program.from_string(source).dt()[:2] == ({"d": True}, 1)


def test_decisions_with_the_same_head_are_told_apart():
    source = "p(1). p(2). ?::d :- p(X). utility(d, -1)."
    assert Program.from_string(source).dt().strategy == {"(d :- p(1))": False, "(d :- p(2))": False}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("?::a.", "has no utilities"),
        ("?::a.\nutility(a, high).", ":2:1: the utility high of a is not a number"),
        ("?::a.\nutility(b, 1).", ":2:1: unknown predicate b/0"),
        ("?::a; 0.5::b. utility(a, 1).", "cannot mix decisions with weights"),
    ],
)
def test_faults(source, message):
    with pytest.raises(Error, match=message):
        Program.from_string(source).dt()


def test_a_decision_has_no_probability():
    with pytest.raises(Error, match="nsprolog dt"):
        Program.from_string("?::a. query(a).").solve()
