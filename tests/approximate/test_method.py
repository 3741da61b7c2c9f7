"""The method as users meet it: its options, its output, and when the exact one gives up."""

import json
import math
import subprocess
import sys
from collections import Counter

import pytest
from click.testing import CliRunner

from nsprolog import Limits, Program
from nsprolog.approximate.display import show_estimate
from nsprolog.cli.group import nsprolog
from nsprolog.compile import strategy
from nsprolog.errors import LimitError, ProgramError, SemiringError
from nsprolog.inference import answering

# Whether a random graph on 14 nodes is connected. No circuit for it is small.
DENSE = """0.2::edge(X,Y) :- between(1,14,X), between(1,14,Y), X < Y.
reach(1). reach(Y) :- (edge(X,Y) ; edge(Y,X)), reach(X).
apart :- between(1,14,X), \\+reach(X). 0.25::other. query(apart). query(other)."""
RETRY = """0.3::ok(N). tries(N,N) :- ok(N). tries(N,K) :- \\+ok(N), M is N+1, tries(M,K).
late :- tries(1,K), K > 3."""


def apart(nodes=14, absent=0.8):
    """By the size of the first node's component."""
    joined = {1: 1.0}
    for n in range(2, nodes + 1):
        sizes = (math.comb(n - 1, k - 1) * joined[k] * absent ** (k * (n - k)) for k in range(1, n))
        joined[n] = 1 - sum(sizes)
    return 1 - joined[nodes]


@pytest.fixture
def run(tmp_path):
    def invoke(text, *options, command="run"):
        (tmp_path / "p.pl").write_text(text)
        return CliRunner().invoke(nsprolog, [command, str(tmp_path / "p.pl"), *options])

    return invoke


def test_every_entry_point_gives_the_same_estimate(run):
    method = "approximate(error=0.005, seed=4)"
    found = Program.from_string(DENSE).solve(method=method)
    low, high = found.intervals["apart"]
    assert abs(found["apart"] - apart()) < 0.01 and 0.002 < high - low < 0.01
    assert found.intervals["other"] == (0.25, 0.25)
    stated = Program.from_string(f":- method({method}).\n{DENSE}")
    assert stated.solve().intervals == stated.model().solve().intervals == found.intervals
    shown = json.loads(run(DENSE, "--method", method, "--format", "json").stdout)["results"]
    assert {row["query"]: tuple(row["interval"]) for row in shown} == found.intervals
    lines = run(DENSE, "--method", method).stdout.splitlines()
    assert lines == [f"apart:\t{show_estimate(found['apart'], low, high)}", "other:\t0.25\texact"]


@pytest.mark.parametrize(
    "row",
    [(0.0, 0.0, 4.7e-4), (1.0, 0.99953, 1.0), (-20.7, -math.inf, -3.21), (1e-12, 9e-13, 2e-12)],
)
def test_a_printed_interval_holds_the_real_one(row):
    low, high = map(float, show_estimate(*row).split("\t")[1].strip("[]").split(","))
    assert low <= row[1] and row[2] <= high and high - low <= 1.2 * (row[2] - row[1])


@pytest.mark.parametrize(
    "method, cause",
    [
        ("aproximate(seed=1)", "did you mean approximate"),
        ("approximate(eror=0.1)", "did you mean error"),
        ("approximate(error=0)", "above 0 and below 1, not 0"),
        ("approximate(error=1%)", "cannot read the method"),
        ("approximate(seed=-1)", "whole number of at least 0"),
        ("approximate(seed=1, seed=2)", "given twice"),
        ("approximate(0.1)", "is not an option"),
        ("exact(seed=1)", "unknown method"),
    ],
)
def test_bad_options_are_refused(method, cause):
    with pytest.raises(ProgramError, match=cause):
        Program.from_string("a. query(a).").solve(method=method)


def test_what_samples_cannot_give_is_refused():
    program = Program.from_string("0.5::a. query(a).\n:- method(approximate).")
    for spec in "maxtimes", "tropical", "pnorm(dim=2)", "flow":
        with pytest.raises(SemiringError, match="only plain sums over worlds"):
            program.solve(spec)
        with pytest.raises(SemiringError, match="only plain sums over worlds"):
            program.model(spec)(["a"])
    with pytest.raises(ProgramError, match=":2:.*does not go with proofs"):
        program.solve(semantics="proofs")


def test_a_cheap_program_imports_no_sampler():
    code = """import sys, nsprolog
nsprolog.Program.from_string("0.5::a. 0.5::b. q :- a; b. query(q).").solve(method="approximate")
assert not {"numba", "numpy"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("last", ["_MAX_ELEMENTS", "_MAX_SECONDS"])
def test_exact_inference_gives_up_with_a_reason(run, monkeypatch, last):
    for name in last, "_MAX_MOVES", "_MAX_ROWS", "_CHEAP_ROWS", "_CHEAP_ROWS_PER_RULE":
        monkeypatch.setattr(strategy, name, 1)
    result = run(DENSE, "--stats")
    assert result.exit_code == 1 and "grounding" in result.stderr and "compiling" in result.stderr
    for part in "p.pl:1:", "91 choices, all of edge/2", "of apart", "approximate", "proofs":
        assert part in result.stderr


def test_ground_compiles_nothing_and_keeps_the_answers(monkeypatch):
    text = """0.5::a. 1e-9::b. p(1) :- a. p(2) :- b. p(3) :- a, \\+a. r(1) :- a.
        query(p(_)). query(r(_))."""
    with monkeypatch.context() as patch:
        patch.setattr(answering, "_compile", None)
        ground = Program.from_string(text).ground()
    assert "query(r(1))." in ground
    assert Program.from_string(ground).solve() == {"p(1)": 0.5, "p(2)": 1e-9, "r(1)": 0.5}


def test_an_infinite_program_is_estimated_one_world_at_a_time():
    options = {"queries": ["late"], "evidence": {"ok(1)": False}}
    found = Program.from_string(RETRY).solve("log", method="approximate(error=0.03)", **options)
    low, high = map(math.exp, found.intervals["late"])
    assert high - low < 0.06 and low - 0.02 < 0.7**2 < high + 0.02


def test_an_infinite_program_is_sampled_one_world_at_a_time():
    program = Program.from_string(RETRY + "query(tries(1,_)).")
    worlds = program.sample(500, seed=0)
    counts = Counter(len(world.choices) for world in worlds)
    assert abs(counts[1] - 150) < 40 and abs(counts[2] - 105) < 40
    for world in worlds:
        tries = len(world.choices)
        assert world.queries == {f"tries(1,{tries})": True}
        assert world.probability == pytest.approx(0.3 * 0.7 ** (tries - 1))
    assert list(map(repr, program.sample(9, seed=0))) == list(map(repr, worlds[:9]))
    assert program.estimate(500, seed=0) == {f"tries(1,{k})": n / 500 for k, n in counts.items()}


def test_a_huge_program_is_sampled_and_writes_once_a_world(run):
    text = """0.5::h(N). flips(0,[]).
        flips(N,[X|T]) :- N > 0, (h(N), X = h ; \\+h(N), X = t), M is N-1, flips(M,T).
        go(L) :- writeln(flipping), flips(40,L). query(go(_))."""
    result = run(text, "-n", "3", "--seed", "1", "--format", "json", command="sample")
    assert result.stderr.count("flipping") == 3
    for world in json.loads(result.stdout)["samples"]:
        sides = ("h" if world["choices"][f"h({n})"] else "t" for n in range(40, 0, -1))
        assert [*map("".join, map(str.split, world["queries"]))] == [f"go([{','.join(sides)}])"]


def test_a_world_that_never_ends_is_an_error():
    text = "0.1::stuck. up(N) :- M is N+1, up(M). q :- stuck, up(0). q :- \\+stuck. query(q)."
    with pytest.raises(LimitError, match="up/1 may never end"):
        Program.from_string(text).solve(method="approximate", limits=Limits(depth=2000))
