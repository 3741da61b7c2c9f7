"""Programs that ProbLog or SWI-Prolog runs, at the edges of the language."""

import pytest

from nsprolog import Error, Model, Program

STRING = ":- use_module(library(string)). 0.3::a."
RECORD = ":- use_module(library(record))."
ONE_RECORD = "0.3::q :- findall(X, recorded(k, X), [1])."
LOADS = "load(van, 4). load(lorry, 6)."
# In each of these, q has the probability 0.3.
PROGRAMS = {
    "weight below 0": "P::a :- P is 0.3 - 0.1 - 0.2. 0.3::q :- \\+a.",
    "weight above 1": "P::a :- P is 0.1 * 3 / 0.3. 0.3::q :- a.",
    "head below 0": "0.7::a; 0.3::q; P::b :- P is 0.3 - 0.1 - 0.2.",
    "start below 0": "t(0.3 - 0.1 - 0.2)::a. 0.3::q :- \\+a.",
    "label below 0": "labels(0.3 - 0.1 - 0.2, 1)::a. 0.3::q :- \\+a.",
    "whole quotient in //": "0.3::q :- 1 is 6 / 2 // 2.",
    "whole quotient in rem and div": "0.3::q :- N is 14 / 2, N rem 4 =:= 3, N div 2 =:= 3.",
    "whole quotient in bits": "0.3::q :- N is 8 / 2, N >> 1 =:= 2, N /\\ 5 =:= gcd(N, 8).",
    "whole quotient as a bound": "0.3::q :- N is 4 / 2, between(1, N, 2), numlist(1, N, [1,2]).",
    "whole quotient as a size": "0.3::q :- N is 4 / 2, length([a,b], N), arg(N, f(a,b), b).",
    "whole quotient in text": "0.3::q :- N is 4 / 2, sub_atom(abc, 0, N, _, ab), char_code(_, N).",
    "consult in a body": "q :- consult(part), frost.",
    "list as a goal": "go :- ['part.pl']. :- go. q :- frost.",
    "computed names": ":- forall(member(X, [pa]), (atom_concat(X, rt, F), [F])). q :- frost.",
    "consult twice": "q :- consult(part), ensure_loaded(part), consult('part.pl'), frost.",
    "consult beside its file": ":- consult('inner/middle'). q :- fetch, deep.",
    "consult with directives": ":- true, consult(asserting), made(X), assertz((X::q)).",
    "consult with evidence": "0.5::a. 0.3::b. q :- consult(observing), a, b.",
    "consult after assert": ":- assertz(a), consult(part), assertz((q :- a, frost)).",
    "consult after retract": "frost. :- retractall(frost), consult(part). q :- frost.",
    "library as a goal": "0.3::q :- use_module(library(string)), concat([a,b], ab).",
    "table as a goal": "file('t.csv'). :- file(F), csv_load(F, r, p). q :- r(a).",
    "unknown as a goal": ":- true, unknown(fail). 0.3::q :- \\+nothing.",
    "open subquery": "0.3::p(a, 1). q :- subquery(p(b, X), P), P =:= 0, var(X), p(a, X).",
    "open subquery given": "0.5::a. p(1) :- a, \\+a. 0.3::q :- subquery(p(_), P, [a]), P < 1.",
    "open subquery in a scope": "p(1). 0.3::q :- subquery_in_scope([], p(_), P), P =:= 0.",
    "aggregate in two scopes": f"{LOADS} a:b:m(max<T>) :- load(_, T). 0.3::q :- a:b:m(6).",
    "aggregate by scope": f"{LOADS} V:m(sum<T>) :- load(V, T). 0.3::q :- van:m(4).",
    "aggregate with a weight": f"{LOADS} 0.3::s:m(min<T>) :- load(_, T). q :- s:m(4).",
    "aggregate in a term": f"{LOADS} m(kg(sum<T>)) :- load(_, T). 0.3::q :- m(kg(10)).",
    "aggregate in a disjunction": f"{LOADS} 0.3::m(sum<T>); 0.7::n :- load(_, T). q :- m(10).",
    "aggregate in a negated head": f"{LOADS} m(6). 0.7::\\+m(max<T>) :- load(_, T). q :- m(6).",
    "letters of a string": f"{STRING} q :- a, str2lst(\"A b\", ['A', ' ', b]).",
    "a quote as a letter": f"{STRING} q :- a, str2lst('O''N', [O,Q,N]), lst2str([O,Q,N], 'O''N').",
    "digits of an atom": f"{STRING} q :- a, str2int('12', 12).",
    "joined strings": f"{STRING} q :- a, join(\", \", [\"a\", 'B', 1, f(x)], 'a, B, 1, f(x)').",
    "part of a quoted atom": f"{STRING} q :- a, sub_string('Oslo', '', 2, lo, 'Os').",
    "record before assert": f"{RECORD} :- recordz(k, 1), assertz(a). {ONE_RECORD}",
    "record before consult": f"{RECORD} :- recordz(k, 1), consult(asserting). {ONE_RECORD}",
    "directive that fails": ":- 1 > 2. 0.3::q.",
    "directive that fails late": ":- assertz(0.3::q), member(_, []).",
    "initialization that fails": ":- initialization(main). main :- fail. 0.3::q.",
}
FILES = {
    "part.pl": "0.3::frost.",
    "asserting.pl": ":- assertz(made(0.3)).",
    "observing.pl": "evidence(a).",
    "learning.pl": ":- semiring(count). t(0.3)::frost.",
    "inner/middle.pl": "fetch :- consult(part).",
    "inner/part.pl": "0.3::deep.",
    "t.csv": "x,p\na,0.3",
}


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "inner").mkdir(exist_ok=True)
        for name, content in {**FILES, "main.pl": text}.items():
            (tmp_path / name).write_text(content)
        return Program.from_file(tmp_path / "main.pl")

    return load


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_runs(load, name):
    assert load(f"{PROGRAMS[name]} query(q).").solve() == pytest.approx({"q": 0.3})


@pytest.mark.parametrize("name", [n for n in PROGRAMS if n.endswith((" 0", " 1", "names"))])
def test_a_model_agrees(load, name):
    assert Model(load(PROGRAMS[name]))(["q"]).item() == pytest.approx(0.3)


def test_the_first_number_of_a_list_may_be_out_by_rounding(load):
    program = load("0.7::a; 0.3::q; [P, 2]::b :- P is 0.3 - 0.1 - 0.2. [-1e-17, 2]::c.")
    assert Model(program, semiring="expectation")(["b", "c"]).abs().max() == 0


def test_what_a_directive_consults_counts_as_part_of_the_program(load):
    text = ":- F = learning, consult(F). query(frost)."
    assert load(text).solve() == {"frost": 1}
    assert len(list(Model(load(text), semiring="probability").parameters())) == 1


def test_a_directive_that_fails_gets_one_warning(load, caplog):
    program = load(":- member(_, [1]), fail.\n:- 1 > 2.")
    program.solve(), program.solve()
    (warning,) = caplog.messages
    assert "main.pl:2:1: warning: the directive 1>2 failed" in warning


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.5::a. :- a.", "only some worlds"),
        ("0.5::a. q :- a, consult(part). query(q).", "after an uncertain goal"),
        ("q :- consult(nowhere). query(q).", "main.pl:1:6: there is no file"),
        ("-0.000001::q. query(q).", "out of range"),
        ("q :- 1 is 7 / 2 mod 2. query(q).", "expected an integer"),
        ("q :- _ is (10**20 + 10) / 10 mod 7. query(q).", "expected an integer"),
        ("p(avg<X>). query(p(_)).", "needs a body"),
    ],
)
def test_what_is_still_refused(load, text, message):
    with pytest.raises(Error, match=message):
        load(text).solve()
