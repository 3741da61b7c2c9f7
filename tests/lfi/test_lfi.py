import math
import os
import random
import re
from pathlib import Path

import pytest

from nsprolog import Program
from nsprolog.errors import Error
from nsprolog.lfi import likelihood
from tests.oracle import RandomProgram, ground_instances, text

SEEDS = range(int(os.environ.get("WORLDS", "12")))


@pytest.fixture(params=["apart", "shared", "shared in the kernel", "apart in the kernel"])
def route(request, monkeypatch):
    monkeypatch.setattr(likelihood, "_FEW_INTERPRETATIONS", 0 if "shared" in request.param else 99)
    monkeypatch.setattr(likelihood, "_SCALAR_ELEMENTS", -1 if "kernel" in request.param else 1e9)


def by_enumeration(program, rows, examples):
    """The log-likelihood, if each rule has the weights of its outcomes in `rows`."""
    own = [
        rows[at] for at, rule in enumerate(program.rules) if at in rows for _ in rule.instances()
    ]
    masses = [
        (set(map(text, true)), math.prod(row[pick] for row, pick in zip(own, picks)))
        for picks, true in program.worlds.items()
    ]
    totals = [
        sum(mass for true, mass in masses if all((a in true) == v for a, v in example.items()))
        for example in examples
    ]
    return sum(math.log(total) if total > 0 else -math.inf for total in totals)


def test_the_weights_have_the_stated_likelihood_and_no_small_change_raises_it(route):
    for seed in SEEDS:
        program, rng = RandomProgram(seed), random.Random(seed)
        atoms = sorted({atom for query in program.queries for atom in ground_instances(query)})
        examples = [
            {text(atom): atom in true for atom in rng.sample(atoms, 3 - (len(atoms) < 3))}
            for true in rng.choices(list(program.worlds.values()), k=8)
        ]
        source = re.sub(r"([\d.]+)::", r"t(\1)::", "".join(f"{r}.\n" for r in program.rules))
        fit = Program.from_string(source).lfi(examples)
        learned, rows = iter(fit.weights.values()), {}
        for at, rule in enumerate(program.rules):
            if heads := [next(learned) for _ in rule.weights]:
                rows[at] = [*heads, max(0, 1 - sum(heads))][: len(rule.outcome_weights())]
        reached = by_enumeration(program, rows, examples)
        assert fit.converged and fit.log_likelihood == pytest.approx(reached, abs=1e-6), seed
        for at, row in rows.items():
            for toward in range(len(row)):
                moved = [0.99 * w + 0.01 * (k == toward) for k, w in enumerate(row)]
                assert by_enumeration(program, rows | {at: moved}, examples) < reached + 1e-5, seed


@pytest.mark.parametrize(
    ("start", "true", "total"), [("_", 4, 2000), ("0.001", 6, 10), ("_", 5, 5), ("0.0", 1, 2)]
)
def test_a_frequency_is_reached_from_any_start(start, true, total):
    fit = Program.from_string(f"t({start})::a.").lfi([{"a": at < true} for at in range(total)])
    assert fit.weights == {"a": true / total}


def test_a_hidden_cause_is_found_although_equal_starts_are_a_saddle():
    source = "t(_)::h. t(_,X)::x(X) :- h. t(_,X)::x(X) :- \\+h."
    examples = [{f"x({at})": truth for at in range(3)} for truth in (True, False)]
    assert Program.from_string(source).lfi(examples).log_likelihood == pytest.approx(-math.log(4))


def test_an_interpretation_too_unlikely_for_floats(route):
    example = {f"a({at})": at % 2 == 0 for at in range(1200)}
    fit = Program.from_string("t(_)::a(_).").lfi([example, {"a(0)": True}, {"a(1)": False}])
    assert fit.log_likelihood == pytest.approx(1202 * math.log(0.5))


def test_fixed_heads_and_what_no_example_reaches_keep_their_weights():
    source = "0.2::a; t(_)::b; t(_)::c. t(0.3)::d. t(_)::e :- f. 0.5::f."
    fit = Program.from_string(source).lfi([{"b": True}] * 3 + [{"c": True, "f": False}])
    assert fit.weights == {"a": 0.2, "b": 0.6, "c": 0.2, "d": 0.3, "e :- f": 0.5}


def test_a_disjunction_may_be_left_room():
    examples = [{"a": True}, {"b": True}, {"a": False, "b": False}, {"a": True}]
    program = Program.from_string("t(_)::a; t(_)::b.")
    assert program.lfi(examples).impossible == ["example 3"]
    assert program.lfi(examples, normalize=False).weights == {"a": 0.5, "b": 0.25}


def test_impossible_interpretations_are_named_and_left_out(route, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    days = [
        "evidence(a).",
        "evidence(b).\nevidence(a, false).",
        "evidence(never).",
        "evidence(\\+a).",
    ]
    Path("days.ev").write_text("\n---\n".join(days))
    fit = Program.from_string("t(_)::a. b :- a. 0.0::never.").lfi("days.ev")
    assert fit.impossible == ["days.ev:3:1", "days.ev:6:1"] and fit.weights == {"a": 0.5}
    assert fit.log_likelihood == pytest.approx(math.log(0.25))


def test_the_written_program_answers_with_the_learned_weights(tmp_path):
    (tmp_path / "people.pl").write_text("p(ann). p(bob). p(cy).")
    (tmp_path / "model.pl").write_text(":- consult(people).\n% kept\nt(_,X)::a(X) :- p(X).\n")
    (tmp_path / "out").mkdir()
    examples = [{"a(ann)": at < 1, "a(bob)": at < 3} for at in range(4)]
    Program.from_file(tmp_path / "model.pl").lfi(examples).write(tmp_path / "out/learned.pl")
    values = Program.from_file(tmp_path / "out/learned.pl").solve(queries="a(_)")
    assert values == {"a(ann)": 0.25, "a(bob)": 0.75, "a(cy)": 0.5}
    assert "% kept" in (tmp_path / "out/learned.pl").read_text()


@pytest.mark.parametrize(
    ("source", "lines", "message"),
    [
        ("0.5::a.", "evidence(a).", "nothing to learn"),
        ("t(_)::a.", "", "no interpretations"),
        ("t(_)::a.", "evidence(a).\nevidence(b).", "x.ev:2:1: unknown predicate b/0"),
        ("t(_)::a(1).", "evidence(a(X)).", "x.ev:1:1: X is a variable"),
        ("t(_)::a.", "evidence(a). evidence(a, false).", "x.ev:1:1: no interpretation is possible"),
        ("t(2)::a.", "evidence(a).", "out of range"),
        (":- semiring(tropical). t(_)::a.", "evidence(a).", "use train"),
    ],
)
def test_faults(source, lines, message, tmp_path):
    (tmp_path / "x.ev").write_text(lines)
    with pytest.raises(Error, match=message):
        Program.from_string(source).lfi(tmp_path / "x.ev")
