import os
import subprocess
import sys

import pytest

from nsprolog.interop.conversion import from_problog_term, to_problog
from nsprolog.interop.package import problog_module
from nsprolog.syntax.reader import read_term
from nsprolog.syntax.terms import Real, make_list, struct
from tests.syntax.strategies import shape

TERMS = [
    "p(a,1,-2,0.5)",
    "p('New York',\"text\",[])",
    "p([1,[a,b]],f(g(x)))",
    "p(1+2*3,a-b,-a,x mod 2,a=b)",
    "p((a,b),(a;b))",
    "\\+p(a)",
    "scope:p(1)",
]


def theirs(text):
    (statement,) = problog_module("program").PrologString(text + ".")
    return statement


@pytest.mark.parametrize("text", TERMS)
def test_terms_equal_those_that_problog_reads(text):
    (expected,) = theirs(f"t({text})").args
    converted = to_problog(read_term(text))
    assert converted == expected
    assert (hash(converted), str(converted)) == (hash(expected), str(expected))
    assert from_problog_term(expected) is read_term(text)


@pytest.mark.parametrize(
    "text",
    [
        "0.3::a",
        "0.3::a(X); P::b :- c(X,P,_,_), \\+d",
        "0.3::a; 0.7::b",
        "t(_)::a :- X \\= [Y|X]",
        ":- use_module(library(lists))",
    ],
)
def test_clauses(text):
    assert shape(from_problog_term(theirs(text))) == shape(read_term(text))


def test_awkward_terms_come_back_unchanged():
    for term in [
        struct("f", (Real(1e-20), "it's", "a\\n", "12", "+", "''")),
        make_list(range(5000)),
        read_term("f(X,Y,X,_,_)"),
    ]:
        assert shape(from_problog_term(to_problog(term))) == shape(term)


def test_importing_the_package_leaves_no_trace():
    script = """
import os, sys
from nsprolog.interop.package import library_path, problog_module
state = lambda: (dict(os.environ), sys.path[:], sys.getrecursionlimit())
before = state()
assert library_path("lists").is_file() and "problog" not in sys.modules
problog_module("logic")
assert state() == before
"""
    environment = {name: value for name, value in os.environ.items() if name != "PATH"}
    for variables in (os.environ, environment):
        subprocess.run([sys.executable, "-c", script], check=True, env=variables)
