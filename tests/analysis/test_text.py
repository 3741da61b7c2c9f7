from pathlib import Path

import pytest

from nsprolog import Program
from nsprolog.errors import EvidenceError, SemiringError
from tests.oracle import SEMIRINGS, RandomProgram

PROGRAMS = [
    path
    for path in sorted((Path(__file__).parents[2] / "programs").rglob("*.pl"))
    if "nn(" not in path.read_text(encoding="utf-8")
]
FACTS = "0.3::a. 0.6::b. 0.2::p(1). 0.5::p(2). d(1). d(2). d(3). "


def assert_round_trip(program, **options):
    again = Program.from_string(program.ground(**options)).solve()
    expected = program.solve(**options)
    assert (list(again), again.semiring) == (list(expected), expected.semiring)
    for query, value in expected.items():
        assert again[query] == (value if type(value) in (int, bool) else pytest.approx(value))


@pytest.mark.parametrize("spec", ["probability", "pnorm(p=2)", "tropical", "count"])
def test_random_programs_keep_their_enumerated_values(spec):
    for oracle in map(RandomProgram, range(60)):
        if spec == "tropical" and any(sum(rule.weights) == 10 for rule in oracle.rules):
            continue  # the enumeration lacks the outcome "none" that costs always leave
        expected = oracle.values(SEMIRINGS[spec])
        again = Program.from_string(Program.from_string(oracle.text()).ground(semiring=spec))
        if expected is None:
            with pytest.raises(EvidenceError):
                again.solve()
            continue
        found = again.solve()
        assert list(found) == list(Program.from_string(oracle.text()).solve(spec))
        for query, value in expected.items():
            assert found.get(query, SEMIRINGS[spec].zero) == pytest.approx(value)


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_the_example_programs(path):
    program = Program.from_file(path)
    if "t(_)" not in program.theory.source.text:
        assert_round_trip(program)
        return
    model = program.model()  # it gives t(_) its starting values
    goals = {
        head for clause in program.theory.clauses for head in clause.heads if type(head) is str
    }
    again = Program.from_string(program.ground(model=model, queries=goals)).solve()
    assert again == pytest.approx(model.solve(goals)) and again


@pytest.mark.parametrize(
    "source",
    [
        "query(\\+a). query((a, \\+b)). query((a; p(1))). query(\\+p(_)). query(call(a)).",
        "query((d(X), \\+p(X))). query((p(X), X > 1)). query(X is 1 + 2). query(true).",
        "query(p(7)). query(\\+p(7)). query(member(_, [1, 2])). query((a -> b; p(1))).",
        "first(X) :- p(X), !. both :- first(X), X = 2, first(2). query(both). query(first(_)).",
        "n(N) :- findall(X, p(X), L), length(L, N). query(n(_)). evidence(n(0), false).",
        "any(_) :- a. any(1) :- b. q :- any(1). query(any(_)). query(q).",
        "query(findall(X, p(X), _)).",
        "evidence(p(_)). evidence((a; b)). query(a).",
        "0.5::x; 0.5::y. r(1) :- x, y. r(2) :- x. r(3) :- \\+x. evidence(x). query(r(_)).",
        "aux(1) :- \\+ (a, b). choice(1) :- aux(1). query(choice(1)).",
        ":- op(700, xfx, likes). 0.4::(ann likes 'Bob \"B\"'). query(_ likes _).",
        "0.5::(+). query(+).",
        "0.5::c(X); 0.4::e(X) :- d(X), (a; b). query(c(1)). query(e(_)).",
        "0.8::q :- a. 0.5::(\\+q) :- b. query(q).",
        "m:f :- a. query(m:f).",
        "labels(2, 3)::l. t(0.25)::t. q :- l; t. query(q).",
        ":- semiring(maxtimes). q :- a; b. query(q). evidence(p(1)).",
    ],
)
def test_unusual_queries_and_clauses(source):
    assert_round_trip(Program.from_string(FACTS + source))


def test_untrained_weights_are_written_with_their_starting_values():
    assert (
        Program.from_string("t(_)::p(1). query(p(_)).").ground() == "0.5::p(1).\n\nquery(p(1)).\n"
    )


def test_a_semiring_of_ones_own_is_stated_as_it_was_given(tmp_path):
    (tmp_path / "mine.py").write_text(
        "class Sum:\n dim, zero, one = 1, 0.0, 1.0\n"
        " def add(self, a, b): return a + b + a * b\n def mul(self, a, b): return a * b\n"
    )
    program = Program.from_string(FACTS + "query((a; b)).")
    spec = f"\"{(tmp_path / 'mine.py').as_posix()}\":'Sum'"
    assert program.ground(semiring=spec).startswith(':- semiring("')
    assert_round_trip(program, semiring=spec)
    with pytest.raises(SemiringError, match="cannot state"):
        program.ground(semiring=program.model(spec).semiring)


def test_the_text_reads_like_the_source():
    source = """
        0.2::w(rain); 0.5::w(sun). 0.1::unused. person(ann).
        0.9::wet(X) :- person(X), w(rain).
        dry(X) :- person(X), \\+wet(X).
        query(dry(_))."""
    assert Program.from_string(source).ground(evidence={"w(sun)": False}).split("\n") == [
        "0.2::w(rain); 0.5::w(sun).",
        "0.9::wet(ann) :- w(rain).",
        "dry(ann) :- \\+wet(ann).",
        "",
        "query(dry(ann)).",
        "evidence(w(sun),false).",
        "",
    ]
