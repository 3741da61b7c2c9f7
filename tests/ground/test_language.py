"""ProbLog's language beyond plain Prolog. Each expected value is derived in its comment."""

import itertools
import math
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nsprolog import Program

CASES = {
    "negated head": ("0.6::a. 0.5::b. 0.4::\\+a :- b. query(a).", {"a": 0.6 * (1 - 0.2)}),
    "negated head first": ("not p(1). p(1). 0.3::p(2). query(p(_)).", {"p(2)": 0.3}),
    "own not/1": ("not(G) :- G, !, fail. not(_). 0.3::a. q :- not(a). query(q).", {"q": 0.7}),
    "a choice per instance": ("b(1). b(2). 0.3::a :- b(_). query(a).", {"a": 1 - 0.7**2}),
    "weight from the body": ("P::a <- P is 1/4. query(a). query(\\+a).", {"a": 0.25, "\\+a": 0.75}),
    "rules for evidence": (
        "0.5::c(1). 0.5::c(2). s(1). evidence(c(X)) :- s(X). query(c(X)) :- between(1,2,X).",
        {"c(1)": 1, "c(2)": 0.5},
    ),
    "cut after an uncertain goal": (
        "0.3::a. 0.5::b. p(1) :- a, !. p(2) :- b, !. p(3). query(p(_)).",
        {"p(1)": 0.3, "p(2)": 0.7 * 0.5, "p(3)": 0.7 * 0.5},
    ),
    "first solution in each world": (
        "0.5::m(2). 0.5::m(1). 0.5::m(2). q(X) :- once(m(X)). query(q(_)).",
        {"q(1)": 0.25, "q(2)": 0.5 + 0.125},
    ),
    "throw in some worlds": (
        "0.3::a. q(R) :- catch((a, throw(x) ; R = fine), x, R = caught). query(q(_)).",
        {"q(caught)": 0.3, "q(fine)": 0.7},
    ),
    "findall over a disjunction": (
        "0.2::d(1); 0.5::d(2). q(L) :- findall(X, d(X), L). query(q(_)).",
        {"q([])": 0.3, "q([1])": 0.2, "q([2])": 0.5},
    ),
    "findall over a cycle": (
        "e(a,b). e(b,a). p(X,Y) :- e(X,Y). p(X,Y) :- p(X,Z), e(Z,Y)."
        "q(S) :- findall(Y, p(a,Y), L), msort(L, S). query(q(_)).",
        {"q([a, b])": 1},
    ),
    "findall over a loop that branches": (
        "e(X,Y) :- between(1,40,X), between(1,40,Y). r(X,Y) :- e(X,Y). r(X,Y) :- r(X,Z), e(Z,Y)."
        "n(N) :- findall(Y, r(1,Y), L), length(L, N). query(n(_)).",
        {"n(40)": 1},
    ),
    "count by group": (
        "0.5::in(a,1). 0.5::in(a,2). in(b,3). n(G,N) :- aggregate(count, X^in(G,X), N)."
        "query(n(_,_)).",
        {"n(a,1)": 0.5, "n(a,2)": 0.25, "n(b,1)": 1},
    ),
    "stratified only when ground": (
        "0.5::m(1,2). m(2,3). m(1,3). w(X) :- m(X,Y), \\+ w(Y). query(w(_)).",
        {"w(1)": 1, "w(2)": 1},
    ),
    "negation inside a call's own group": (
        "0.4::p(1). p(2) :- \\+ r. r :- p(X), X = 1. query(p(_)).",
        {"p(1)": 0.4, "p(2)": 0.6},
    ),
    "asserts stay within their query": (
        ":- dynamic s/0. a :- assertz(s), s. query(a). query(s).",
        {"a": 1, "s": 0},
    ),
    "asserts in a directive last": (":- assertz(0.3::s). query(s).", {"s": 0.3}),
    "failure-driven directive": (
        ":- member(X, [1,2]), assertz(s(X)), fail. query(s(_)).",
        {"s(1)": 1, "s(2)": 1},
    ),
    "subquery with evidence": (
        "0.5::a. 0.5::b. c :- a ; b. q :- subquery(a, P, [c]), abs(P - 2/3) < 1.0e-9. query(q).",
        {"q": 1},
    ),
    "uniform sample": (
        "q :- sample_uniform1(k, [a,b,c], X), sample_uniform1(k, [a,b,c], Y), X == Y, X \\== a."
        "query(q).",
        {"q": 2 / 3},
    ),
    "possible": ("0.0::a(1). q(X) :- possible(a(X)). query(q(_)).", {"q(1)": 1}),
    "sets of clauses": (
        "0.2::a(1). 0.5::a(2). b :- a(_). q(P) :- find_scope(*, All), find_scope(a(2), Two),"
        "subquery_in_scope(All - Two, b, P). query(q(_)).",
        {"q(0.2)": 1},
    ),
    "unknown may fail": (":- unknown(fail). q :- \\+ nothing. query(q).", {"q": 1}),
    "own definition of a library name": ("member(x, y). query(member(_,_)).", {"member(x,y)": 1}),
    "renamed import": (
        ":- use_module(library(lists), [member/2 as in]). query(in(_, [a])).",
        {"in(a,[a])": 1},
    ),
    "scope library": (
        ":- use_module(library(scope)). 0.5::s:a. 0.4::t:b. q :- [s,t]:(a,b). query(q).",
        {"q": 0.2},
    ),
    "long open list": (
        "ones([]). ones([1|T]) :- ones(T). q(S) :- length(L, 3000), ones(L), sum_list(L, S)."
        "query(q(_)).",
        {"q(3000)": 1},
    ),
    "evidence of probability 1e-400": (
        "1.0e-100::r(X) :- between(1,4,X). 0.3::a. evidence(r(_)). query(a).",
        {"a": 0.3},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    text, expected = CASES[name]
    assert Program.from_string(text).solve() == pytest.approx(expected)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(-3, 5), st.integers(1, 9)), min_size=1, max_size=6))
def test_aggregates_match_the_enumerated_subsets(facts):
    text = "".join(f"0.{weight}::v({value}). " for value, weight in facts)
    program = Program.from_string(text)
    for name, function in {"count": len, "sum(X)": sum, "max(X)": max, "min(X)": min}.items():
        expected = {}
        for picks in itertools.product((True, False), repeat=len(facts)):
            present = [value for (value, _), pick in zip(facts, picks) if pick]
            if present or name[0] != "m":
                weight = math.prod(w / 10 if p else 1 - w / 10 for (_, w), p in zip(facts, picks))
                expected[function(present)] = expected.get(function(present), 0) + weight
        found = program.solve(queries=[f"aggregate_all({name}, v(X), _)"])
        assert {found.terms[k].args[2]: v for k, v in found.items()} == pytest.approx(expected)
        wanted = next(iter(expected))
        (value,) = program.solve(queries=[f"aggregate_all({name}, v(X), {wanted})"]).values()
        assert value == pytest.approx(expected[wanted])


def test_a_module_keeps_its_own_names(tmp_path):
    (tmp_path / "m.pl").write_text(":- module(m, [p/1]). p(L) :- maplist(h, L). 0.3::h(1).")
    (tmp_path / "main.pl").write_text(":- use_module(m). query(p([1])). query(m:h(1)).")
    program = Program.from_file(tmp_path / "main.pl")
    assert program.solve() == pytest.approx({"p([1])": 0.3, "m:h(1)": 0.3})


def halves(number):
    yield from ((part, number - part) for part in range(number + 1))


def test_python_functions_and_rows():
    program = Program.from_string("q(A, U) :- row(N, W), halves(N, A, 1), big(N), up(W, U).")
    program.add_facts("row", [(2, "x"), (1, "y")], weights=[0.5, 0.9])
    program.register("halves", 3, halves)
    program.register("big", 1, lambda number: number > 1)
    program.register("up", 2, lambda word: word.upper())
    assert program.solve(queries=["q(_,_)"]) == {"q(1,'X')": 0.5}


def test_evidence_and_weights_change_without_grounding_again():
    calls = []
    program = Program.from_string("0.3::a. 0.6::b. q :- note, (a ; b). evidence(b). query(q).")
    program.register("note", 0, lambda: calls.append(1) or True)
    assert program.solve() == {"q": 1}
    assert program.solve(evidence={"b": False}) == {"q": 0.3}
    assert program.solve(evidence={"b": None}, weights={"a": 0.5}) == pytest.approx({"q": 0.8})
    assert len(calls) == 1


def test_a_solved_program_pickles():
    program = Program.from_string("0.5::a(X) :- member(X, [1,2]). q :- a(_). query(q).")
    assert program.solve() == pickle.loads(pickle.dumps(program)).solve() == {"q": 0.75}


LOOPS = """e(a,b). e(a,c). e(b,d). e(c,d). e(x,y). e(y,x). e(w,x). e(w,y).
    p(X,Y) :- e(X,Y). p(X,Y) :- e(X,Z), r(Z,Y). r(X,Y) :- p(X,Y).
    n(S,T,N) :- aggregate_all(count, p(S,T), N). m(S,N) :- n(S,_,N).
"""


def test_a_loop_in_one_call_does_not_change_the_proofs_of_another():
    # From a there are four paths, two of them to d. From x and w they have no end.
    goals = ["m(a,4)", "n(a,d,2)", "m(x,2)", "n(w,x,1)"]
    for order in itertools.permutations(goals):
        assert Program.from_string(LOOPS).solve(queries=order) == dict.fromkeys(goals, 1)


def test_a_certain_predicate_writes_at_each_call(capsys):
    text = "h(0). h(N) :- N > 0, M is N-1, h(M), write(N), h(M). query(h(3))."
    Program.from_string(text).solve()
    assert capsys.readouterr().out == "1213121"


def test_output_is_written_once(capsys):
    text = ":- write(start), nl. :- dynamic s/0. q :- format('~w!', [hi]), assertz(s). query(q)."
    Program.from_string(text).solve()
    assert capsys.readouterr().out == "start\nhi!"
