import pytest

from nsprolog import Program
from nsprolog.errors import Error

PATHS = "0.5::e(a,b). 0.5::e(b,c). e(c,d). p(X,Y) :- e(X,Y). p(X,Y) :- e(X,Z), p(Z,Y).\n"


def test_later_answers_are_those_of_the_program_without_the_facts():
    program = Program.from_string(PATHS)
    program.add_facts("e", [("a", "c")], [0.2])
    assert program.solve(queries="p(a,d)") == {"p(a,d)": 0.4}
    assert program.remove_facts("e", [("a", "b"), ("x", "y")]) == 1
    assert program.solve(queries="p(a,d)") == {"p(a,d)": 0.2}
    assert program.remove_facts("e(_, c)") == 2
    assert program.solve(queries="p(_,_)") == {"p(c,d)": 1}
    assert program.remove_facts("e") == 1 and program.remove_facts("p") == 0
    assert program.solve(queries="p(_,_)") == {}


def test_evidence_and_denied_facts_can_be_removed():
    program = Program.from_string("0.5::a. b. 0.5::\\+b. evidence(a). query(a). query(b).")
    assert program.remove_facts("evidence") == program.remove_facts("b") == 1
    assert program.solve() == {"a": 0.5, "b": 0}


def test_a_written_program_lacks_them_too(tmp_path):
    (tmp_path / "own.pl").write_text("t(_)::a. f(1). f(2).")
    (tmp_path / "more.pl").write_text("g(1).")
    program = Program.from_file(tmp_path / "own.pl")
    program.remove_facts("f(1)")
    program.lfi([{"a": True}]).write(tmp_path / "learned.pl")
    assert Program.from_file(tmp_path / "learned.pl").solve(queries="f(_)") == {"f(2)": 1}
    (tmp_path / "own.pl").write_text(":- consult(more). t(_)::a.")
    program = Program.from_file(tmp_path / "own.pl")
    program.remove_facts("g")
    with pytest.raises(Error, match="removal of a fact from another file"):
        program.lfi([{"a": True}]).write(tmp_path / "learned.pl")
