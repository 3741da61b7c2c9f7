"""Faults name their place and cause, limits stop runaways, and nothing else ever escapes."""

import os
import random
import re
from pathlib import Path

import pytest

from nsprolog import Error, Limits, Program
from nsprolog.errors import LimitError

FAULTS = [
    ("parent(a).\nq :- parnet(a).\nquery(q).", "2:6", "did you mean parent/1"),
    ("p(a).\nq :- p(a, b).\nquery(q).", "2:6", "unknown predicate p/2; did you mean p/1"),
    ("a.\nquery(b).", "2:", "unknown predicate b/0"),
    ("q :- true,\n  X is Limit + 1, X > 0.\nquery(q).", "2:", "variable Limit is unbound"),
    ("q :- sum_list([a], _).\nquery(q).", "1:6", "a/0 is not a number"),
    ("a.\n1.5::b.\nquery(b).", "2:1", "1.5"),
    ("a.\nP::b.\nquery(b).", "2:1", "variable P is unbound"),
    ("0.5::a; b.", "1:1", "has no weight"),
    ("a.\n3 :- a.", "2:1", "cannot be the head"),
    ("0.5:a.", "1:1", "two colons"),
    ("query(tab(inf)).", "1:", "expected an integer"),
    ("query(aggregate_all(sum(X), member(X, [10**400, 1.5]), _)).", "1:", "too large"),
    ("X = X.", "1:1", "is built in"),
    (":- semiring(pnrom).\na. query(a).", "1:", "did you mean pnorm"),
    (":- consult(nowhere).", "1:1", "there is no file"),
    (":- use_module(library(nothing)).", "1:1", "there is no library"),
    ("0.5::a.\nevidence(b) :- a.\nb.", "2:1", "uncertain"),
    ("p(L) :- findall(X, p(X), L).\nquery(p(_)).", "1:", "depends on itself"),
    ("a :- \\+ b.\nb :- c.\nc :- a.\nquery(c).", "1:1", "through negation"),
    ("0.5::a.\nq :- a, \\+ retract(x).\nx. query(q).", "2:", "retract comes after an uncertain"),
    ("0.0::a. 0.5::b.\nevidence(b).\nevidence(a).", "3:1", "it cannot be that a is true"),
]


@pytest.mark.parametrize(("text", "place", "cause"), FAULTS)
def test_fault(text, place, cause):
    with pytest.raises(Error) as raised:
        Program.from_string(text).solve()
    assert str(raised.value).startswith(f"<string>:{place}")
    assert cause in raised.value.cause


def test_clashing_observations_are_minimal():
    text = "0.5::c(X) :- between(1,9,X). both :- c(3), c(7). evidence(both, false)."
    text += "".join(f"evidence(c({number}))." for number in range(1, 10))
    with pytest.raises(Error) as raised:
        Program.from_string(text).solve()
    assert set(re.findall(r"both|c\(\d\)", raised.value.cause)) == {"both", "c(3)", "c(7)"}


SMALL = Limits(ground_size=5000, depth=2000, steps=50_000)
RUNAWAYS = [
    ("p :- r(0). r(N) :- M is N+1, r(M).", SMALL, "r/1"),
    ("p :- n(X), X < 0. n(0). n(N) :- n(M), N is M+1.", SMALL, "n/1"),
    ("p :- findall(X, between(1, inf, X), _).", SMALL, "p/0"),
    ("p :- repeat, fail.", SMALL, "steps"),
    ("p :- repeat, fail.", Limits(timeout=0.1), "time limit"),
    ("p :- _ is 9**(9**(9**9)).", None, "bits"),
    ("p :- length(_, 10000000000).", None, "parts"),
    ("p :- g(a). g(A) :- atom_concat(A, A, B), g(B).", None, "characters"),
    ("p :- subquery(p, _).", None, "nested"),
    ("p :- r(_, _). r(Y, X) :- maplist(r, [s(X)], [[Y|X]]).", Limits(timeout=0.3), "time limit"),
]


@pytest.mark.parametrize(("text", "limits", "blamed"), RUNAWAYS)
def test_runaway_stops_and_leaves_the_program_usable(text, limits, blamed):
    program = Program.from_string(text + " 0.5::fine.")
    with pytest.raises(LimitError, match=blamed):
        program.solve(queries=["p"], limits=limits)
    assert program.solve(queries=["fine"]) == {"fine": 0.5}


SOURCES = [path.read_text() for path in sorted(Path(__file__).parents[1].glob("cases/*.pl"))]
WORDS = """_ X [] [X|X] ! \\+ -> ; , :: :- - 0 -1 1.0e308 "s" 'q' f(X) t(_) call(X) is = =.. {a} :
    findall(X,Y,Z) assertz(X) retract(X) query evidence true false length(X,Y) functor(X,Y,Z)
    atom_length setof aggregate_all sub_atom format catch phrase clause subquery sort op""".split()


def mutated(seed):
    rng = random.Random(seed)
    code = re.sub("%.*", "", rng.choice(SOURCES)).replace("200", "5").replace("60", "5")
    tokens = re.findall(r"\d+\.\d+|\w+|[-+*/\\^<>=:@]+|\s+|.", code)
    places = [place for place, token in enumerate(tokens) if token.strip("(). \n")]
    for place in rng.sample(places, rng.randint(1, 2)):
        same_kind = [t for t in WORDS + tokens if t[0].isalnum() == tokens[place][0].isalnum()]
        tokens[place] = rng.choice(same_kind if rng.random() < 0.9 else WORDS)
    return "".join(tokens)


def test_mutated_programs_give_an_answer_or_an_error():
    answered = 0
    seeds = range(int(os.environ.get("MUTANTS", 300)))
    for seed in seeds:
        try:
            Program.from_string(mutated(seed), limits=SMALL._replace(timeout=5)).solve()
            answered += 1
        except Error as error:
            assert str(error), mutated(seed)
    assert answered > len(seeds) / 20


def test_builtins_give_an_answer_or_an_error_on_any_arguments():
    from nsprolog.ground.builtins import BUILTINS

    rng = random.Random(0)
    terms = """X Y _ a '' [] [a,b] [1|T] [X,Y] 0 2 -1 1.5 "s" f(X) a-1 1/0 (a,b) count sum(X)
        max(X,Y) '~w~c' inf 100000000000000000000 [a-1] member(X,[1,a])
        X^p(X) p(X) (p(X):-1)""".split()
    program = Program.from_string("0.5::p(1). p(2). a.", limits=Limits(ground_size=300, steps=2000))
    answered = 0
    for name, arity in sorted(BUILTINS) * int(os.environ.get("ROUNDS", 6)):
        quoted = name.replace("\\", "\\\\")
        try:
            program.solve(queries=[f"'{quoted}'({','.join(rng.choices(terms, k=arity))})"])
            answered += 1
        except Error:
            pass
    assert answered > len(BUILTINS)
