"""Programs, formulas and semirings from the problog package, with ProbLog as the second opinion."""

import pytest

from nsprolog import Error, Program
from nsprolog.interop.conversion import answers_to_problog
from nsprolog.interop.package import problog_module

logic, evaluator, formulas, programs = map(
    problog_module, ["logic", "evaluator", "formula", "program"]
)

TEXTS = [
    "0.3::a. 0.6::b. q :- a, \\+b. q :- b, \\+a. query(q). query(\\+a). query(b).",
    "0.3::a. 0.4::a. c. d :- fail. query(a). query(c). query(d).",
    "0.2::x(1); 0.3::x(2); 0.1::x(3). 0.5::b. e :- x(1); b. evidence(e). query(x(_)).",
    "0.4::c. 0.5::a; 0.25::b :- c. 0.5::b. evidence(a, false). query(b). query(c). query(a).",
    "0.5::a. 0.5::b. c :- a, b. evidence(\\+c). query(a).",
    """0.6::e(a,b). 0.5::e(b,a). 0.7::e(b,'C d'). 0.1::e(a,'C d').
       p(X,Y) :- e(X,Y). p(X,Y) :- e(X,Z), p(Z,Y). query(p(a,_)).""",
    ":- use_module(library(lists)). P::w(X) :- member(X-P, [a-0.1, b-0.2]). query(w(_)).",
]


def problogs_answers(text, semiring=None):
    compiled = problog_module("sdd_formula").SDD.create_from(programs.PrologString(text))
    return compiled.evaluate(semiring=semiring)


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("form", [None, formulas.LogicFormula, formulas.LogicDAG])
def test_programs_and_formulas(text, form):
    source = programs.PrologString(text)
    program = Program.from_problog(form.create_from(source) if form else source)
    assert answers_to_problog(program.solve()) == pytest.approx(problogs_answers(text))


def test_a_program_built_from_objects():
    coin, heads, variable = logic.Term("coin"), logic.Term("heads"), logic.Var("C")
    source = programs.SimpleProgram()
    source += coin(logic.Constant(1))
    source += logic.AnnotatedDisjunction([heads(variable, p=0.4)], coin(variable))
    source += logic.Term("query", heads(None))
    assert Program.from_problog(source).solve() == {"heads(1)": 0.4}


def test_a_file_finds_its_neighbours(tmp_path):
    (tmp_path / "facts.pl").write_text("0.3::a.")
    (tmp_path / "main.pl").write_text(":- consult(facts). query(a).")
    assert Program.from_problog(programs.PrologFile(str(tmp_path / "main.pl"))).solve() == {
        "a": 0.3
    }


def test_other_objects_are_refused():
    with pytest.raises(Error, match="LogicProgram or LogicFormula, not a str"):
        Program.from_problog("a.")
    prepared = problog_module("engine").DefaultEngine().prepare(programs.PrologString("a."))
    with pytest.raises(Error, match="ClauseDB"):
        Program.from_problog(prepared)


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("kind", [evaluator.SemiringProbability, evaluator.SemiringLogProbability])
def test_problogs_semirings(text, kind):
    results = Program.from_string(text).solve(kind())
    assert answers_to_problog(results) == pytest.approx(problogs_answers(text, kind()))


class Worlds(evaluator.Semiring):
    """The models themselves, as sets of labels."""

    def zero(self):
        return frozenset()

    def one(self):
        return frozenset([frozenset()])

    def plus(self, a, b):
        return a | b

    def times(self, a, b):
        return frozenset(x | y for x in a for y in b)

    def pos_value(self, a, key=None):
        return frozenset([frozenset([f"{a}:{key}"])])

    def neg_value(self, a, key=None):
        return frozenset([frozenset([f"no {key}"])])


def test_a_users_semiring_sees_its_weights_and_every_model():
    results = Program.from_string("red::a. w(1)::b. q :- a; b. query(q).").solve(Worlds)
    assert results.semiring == "Worlds"
    assert sorted(map(sorted, results["q"])) == [
        ["no a", "w(1):b"],
        ["no b", "red:a"],
        ["red:a", "w(1):b"],
    ]


def test_unlikely_evidence_is_not_taken_for_impossible():
    program = Program.from_string("1e-20::a. 0.5::b. evidence(a). query(b).")
    assert program.solve(evaluator.SemiringProbability()) == {"b": pytest.approx(0.5)}


@pytest.mark.parametrize("text", ["1.5::a.", "0.8::a; 0.8::b."])
def test_bad_weights_point_at_their_clause(text):
    with pytest.raises(Error, match=":2:1: "):
        Program.from_string(f"query(a).\n{text}").solve(evaluator.SemiringProbability())
