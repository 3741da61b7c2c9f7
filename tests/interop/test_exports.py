import pickle
import subprocess
import sys

import pytest

from nsprolog import Error, Program
from nsprolog.interop.package import problog_module

MODULE = """
from problog.extern import *
from problog.logic import Constant, Term

@problog_export("+int", "+int", "-int", "-int")
def split(a, b):
    return divmod(a, b)

@problog_export("+list", "+str", "-list", "-str", functor="both")
def lists_and_texts(items, text):
    return items[::-1], text + "s"

@problog_export_nondet("+int", "-int")
def below(n):
    return range(n)

@problog_export_raw("+term", "+term")
def capital(country, city, **kwargs):
    return [(Term("peru"), Term("lima")), (Term("italy"), Term("'Rome'"))]

@problog_export_class
class Box:
    def __init__(self, size: int):
        self.size = size

    def times(self, factor: int) -> int:
        return self.size * factor
"""


@pytest.fixture
def program(tmp_path):
    def program(text="", **options):
        (tmp_path / "mine.py").write_text(MODULE)
        (tmp_path / "a.pl").write_text(f":- use_module('mine.py').\n{text}")
        return Program.from_file(tmp_path / "a.pl", **options)

    return program


def answers(program, goal):
    return [text for text, value in program.solve(queries=[goal]).items() if value]


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        ("split(7,2,Q,R)", ["split(7,2,3,1)"]),
        ("split(7,2,4,_)", []),
        ("both([1,a],cat,L,T)", ["both([1, a],cat,[a, 1],cats)"]),
        ("below(2,X)", ["below(2,0)", "below(2,1)"]),
        ("capital(C,'Rome')", ["capital(italy,'Rome')"]),
        ("boxed(X)", ["boxed(12)"]),
    ],
)
def test_each_decorator(program, goal, expected):
    before = problog_module("extern").problog_export.database
    assert answers(program("boxed(X) :- box_init(4,B), box_times(B,3,X)."), goal) == expected
    assert problog_module("extern").problog_export.database is before


def test_a_module_serves_every_program_and_its_copies(program):
    first, second = program(), program()
    for each in (first, second, pickle.loads(pickle.dumps(second))):
        assert answers(each, "below(1,X)") == ["below(1,0)"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("split(1,0,_,_)", r"a.pl:2:\d+: split/4 raised ZeroDivisionError.*mine.py, line 7"),
        ("split(_,1,_,_)", r"a.pl:2:\d+: split/4 takes .*integer"),
    ],
)
def test_faults_point_at_the_call(program, body, message):
    with pytest.raises(Error, match=message):
        program(f"q :- {body}. query(q).").solve()


def test_python_can_be_refused(program):
    with pytest.raises(Error, match="a.pl:1:.*Python"):
        program(allow_python=False)


@pytest.mark.parametrize(
    ("library", "body", "expected"),
    [
        ("lists", "enum_groups([a,b,a],[1,2,3],a,X)", ["q([1, 3])"]),
        ("string", "concat([a,'B',1],X)", ["q(aB1)"]),
        ("string", "str2lst(ab,X)", ["q([a, b])"]),
        ("record", "recordz(k,1), recorda(k,2,R), erase(R), recorded(k,X)", ["q(1)"]),
    ],
)
def test_problogs_own_python_libraries(library, body, expected):
    text = f":- use_module(library({library})). q(X) :- {body}."
    assert answers(Program.from_string(text, allow_python=False), "q(X)") == expected


def test_aproblog_declares_the_semiring():
    program = Program.from_string("""
        :- use_module(library(aproblog)).
        most(A,B,C) :- C is max(A,B).  product(A,B,C) :- C is A*B.
        zero(0).  one(1).  other(A,B) :- B is 1-A.
        :- use_semiring(most, product, zero, one, other, true, true).
        0.25::a. 0.75::b. q :- a. q :- b. query(q).
    """)
    assert float(program.solve()["q"]) == 0.75 * 0.75


def test_the_list_library_does_not_import_the_package():
    script = """
import sys, nsprolog
text = ":- use_module(library(lists)). q :- member(X,[1]), memberchk(X,[1]). query(q)."
assert nsprolog.Program.from_string(text).solve() == {"q": 1}
assert "problog" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
