import random
import shutil
import subprocess

import pytest

from nsprolog.errors import LimitError, ParseError, ProgramError, Source
from nsprolog.syntax import reader
from nsprolog.syntax.operators import Operators
from nsprolog.syntax.printer import show
from nsprolog.syntax.reader import read_term, read_terms
from nsprolog.syntax.terms import Real, String, operands, split_list, subterms
from tests.syntax.strategies import random_term, shape


def sentences(text):
    return list(read_terms(Source("a.pl", text), Operators()))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("0'a", 97),
        ("0' ", 32),
        ("0'''", 39),
        ("0'\\n", 10),
        ("0'\\x41\\", 65),
        ("0xfF", 255),
        ("0o17", 15),
        ("0b101", 5),
        ("36'z", 35),
        ("1_000_000", 10**6),
        ("-7", -7),
        ("1e3", Real(1000)),
        ("2.5E-1", Real(0.25)),
        (".5", Real(0.5)),
        ("-1.0Inf", Real("-inf")),
        ("'it''s'", "it's"),
        ("'top\\\\'", "top\\"),
        ("'\\x41\\\\101\\\\u00e9\\t'", "AAé\t"),
        ("'one \\\r\nline'", "one line"),
        ("'\\+'", "\\+"),
        ('"say ""hi"""', String('say "hi"')),
        ("été", "été"),
        ("हिन्दी", "हिन्दी"),
        ("[ ]", "[]"),
        ("f()", "f"),
        ("/* x. */ a % y", "a"),
    ],
)
def test_constants(text, value):
    term = read_term(text)
    assert (type(term), term) == (type(value), value)


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("a:-b,c;d->e", "':-'(a, ';'(','(b,c), '->'(d,e)))"),
        ("1-2-3", "'-'('-'(1,2),3)"),
        ("2^3^4", "'^'(2,'^'(3,4))"),
        ("a- -1", "'-'(a,-1)"),
        ("a -1", "'-'(a,1)"),
        ("- 1", "'-'(1)"),
        ("[+,-,*,/]", "['+','-','*','/']"),
        ("[N,+|T]", "'.'(N,'.'('+',T))"),
        ("\\+ (a,b)", "'\\\\+'(','(a,b))"),
        ("\\+(a,b)", "'\\\\+'(a,b)"),
        ("f(a:-b,c)", "f(':-'(a,b),c)"),
        ("a:-(b,c;d)", "':-'(a,';'(','(b,c),d))"),
        ("X is(1,Y)", "'is'(X,','(1,Y))"),
        ("{a,b}", "'{}'(','(a,b))"),
        ("`ab`", "[97,98]"),
        ("dynamic a/1, b/2", "dynamic(','('/'(a,1),'/'(b,2)))"),
        ("[table-1, not]", "['-'('table',1),'not']"),
        ("not :- a", "':-'(not,a)"),
        ("X = \\+a", "'='(X,'\\\\+'(a))"),
        ("0.3::scope:a", "'::'(0.3,':'(scope,a))"),
        ("1/9::a", "'::'('/'(1,9),a)"),
        ("0.3::\\+a", "'::'(0.3,'\\\\+'(a))"),
        ("t(_)::a; t(_)::b <- not c", "'<-'(';'('::'(t(_),a),'::'(t(_),b)),not(c))"),
        ("a:-\\+\\+b", "':-'(a,'\\\\+'('\\\\+'(b)))"),
        ("pnorm(p=-2, dim=4)", "pnorm('='(p,-2),'='(dim,4))"),
        ("pay(T, avg<S>)", "pay(T,'$aggregate'(avg,S))"),
        ("b => G/avg(S)", "'=>'(b,'/'(G,avg(S)))"),
    ],
)
def test_operators(text, canonical):
    assert shape(read_term(text)) == shape(read_term(canonical))


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("a(1)\nb(2).", "2:1", "full stop is missing"),
        ("a :- b\n  c.", "2:3", "comma or a full stop"),
        ("a.\nb :- c\n", "2:7", "full stop is missing at the end"),
        ("a :- b,\nc :- d.", "2:3", "is a full stop missing"),
        ("a :- f(b.\nc.", "1:7", "'(' is not closed"),
        ("a([b).", "1:5", "expected ']'"),
        ("a).", "1:2", "closes no bracket"),
        ("a. .", "1:4", "ends no clause"),
        ("a('b).\nc.", "1:3", "never closed"),
        ("a('b).\nc('d').\n", "1:3", "never closed"),
        ("a. /* b.", "1:4", "comment is never closed"),
        ("a :- b = c = d.", "1:12", "clash"),
        ("a :- b,.", "1:7", "missing after ','"),
        ("a(b,,c).", "1:5", "missing before ','"),
        ("Rain(x).", "1:1", "Rain is a variable"),
        ("query (a).", "1:7", "remove the space"),
        ("a :- 1 <= 2.", "1:8", "did you mean =<"),
        ("a :- 1 != 2.", "1:8", "did you mean \\="),
        ("a :- X<-1.", "1:7", "X < -1"),
        ("a(‘b’).", "1:3", "straight quotes"),
        ("a([b|c,d]).", "1:7", "one term after '|'"),
        ("a('\\q').", "1:3", "unknown escape"),
        ("a('\\xD800\\').", "1:3", "not a character"),
        ("a(1e999).", "1:3", "too large"),
        ("1e-999::a.", "1:1", "too small"),
        ("a(0b12).", "1:3", "base 2"),
        ("a(10'a).", "1:3", "base 10"),
        ("a. b :- c,. ", "1:10", "missing after ','"),
    ],
)
def test_errors_name_the_place_and_cause(text, place, words):
    with pytest.raises(ParseError) as caught:
        sentences(text)
    assert str(caught.value.position) == f"a.pl:{place}"
    assert words in caught.value.cause


@pytest.mark.parametrize(
    "text", ["\ufeffa.\r\nb(1).\r\n", "a.b(1).", "a.% c\nb(1)./* d */", "#!/bin/run\na. b(1). % e"]
)
def test_layout_changes_nothing(text):
    assert [show(sentence.term) for sentence in sentences(text)] == ["a", "b(1)"]


def test_shortcut_tokens_change_no_meaning():
    rng = random.Random(0)
    pool = [
        "a",
        "bC_1",
        "0",
        "-3",
        "007",
        "0.50",
        "X",
        "_",
        "_Y",
        "'A b.'",
        "''",
        "mod",
        "aé",
        "[]",
    ]

    def goal():
        args = rng.choices(pool, k=rng.randint(0, 3))
        name = rng.choice(["p", "q1", "table"] + ["not"] * bool(args))
        return name + (f"({rng.choice([',', ', ']).join(args)})" if args else "")

    fast, slow = [], []
    for _ in range(500):
        goals = [rng.choice(["", "\\+", "\\+ "]) + goal() for _ in range(rng.randint(0, 3))]
        heads = [rng.choice(["", "0.3::", "1.0 :: "]) + goal() for _ in range(rng.randint(1, 3))]
        clause = rng.choice([";", " ; "]).join(heads)
        clause += rng.choice([":-", " :- "]) + ", ".join(goals) if goals else ""
        fast.append(f"{clause}. % p(x).")
        slow.append(clause.replace("(", "( ") + " .")
    read = [sentences("\n".join(lines)) for lines in (fast, slow)]
    assert [shape(s.term) for s in read[0]] == [shape(s.term) for s in read[1]]
    assert [(s.position.line, s.position.column) for s in read[0]] == [
        (line, 1) for line in range(1, 501)
    ]


def test_variables_belong_to_their_sentence():
    first, second, third = (s.term.args for s in sentences("p(X,X,_,_). q(X). r(X). "))
    assert first[0] is first[1]
    assert len({first[0], first[2], first[3], second[0], third[0]}) == 5


def test_an_operator_governs_the_sentences_after_it():
    operators = Operators()
    stream = read_terms(Source("a.pl", "first. ann likes 5 percent."), operators)
    next(stream)
    operators.add(700, "xfx", "likes")
    operators.add(100, "xf", "percent")
    assert next(stream).term is read_term("likes(ann, percent(5))")
    assert (700, "xfx", "likes") not in Operators()


@pytest.mark.parametrize("declaration", [(1201, "xfx", "a"), (1, "xx", "a"), (1, "xfx", ",")])
def test_bad_operator_declarations(declaration):
    with pytest.raises(ProgramError):
        Operators().add(*declaration)


def test_locate_finds_each_goal():
    text = "a.\np(X) :-\n  q(X),\n  \\+ q(Y),\n  Z is X + 1. b."
    sentence = sentences(text)[1]
    goals = operands(sentence.term.args[1], ",")
    places = [*goals, goals[1].args[0], goals[2].args[0], read_term("q(A)"), "absent"]
    assert [str(sentence.locate(term))[5:] for term in places] == [
        *["3:3", "4:3", "5:5", "4:6", "5:3", "3:3", "2:1"]
    ]
    assert text[sentence.end :] == " b."


def test_locate_finds_atoms():
    sentence = sentences("a.\np :- rain, call(f, snow), maplist([ok, hail]).\n")[1]
    assert [sentence.locate(atom).column for atom in ("rain", "snow", "hail")] == [6, 20, 40]


def test_long_and_deep_terms_need_no_recursion():
    assert len(split_list(read_term("[" + ",".join(["f(X)"] * 5000) + "]"))[0]) == 5000
    assert len(operands(read_term(", ".join(["a"] * 5000)), ",")) == 5000
    assert sum(1 for _ in subterms(read_term("s(" * 5000 + "z" + ")" * 5000))) == 5001


def test_limits_on_depth_and_integers(monkeypatch):
    with pytest.raises(LimitError, match="a.pl:1:3: an integer has more than"):
        sentences("a(" + "9" * 400_000 + ").")
    monkeypatch.setattr(reader, "MAX_DEPTH", 100)
    with pytest.raises(LimitError, match="a.pl:1:101: a term is nested"):
        sentences("[" * 10**6)


@pytest.mark.parametrize("text", ["", "% nothing", "a. b"])
def test_read_term_wants_exactly_one(text):
    with pytest.raises(ParseError):
        read_term(text)


@pytest.mark.skipif(not shutil.which("swipl"), reason="SWI-Prolog is not installed")
def test_agrees_with_swi_prolog():
    """SWI-Prolog reads what we print, and we read what it prints."""
    rng = random.Random(2)
    names = [":-", ";", "->", ",", "\\+", "=", "is", "+", "-", "*", "mod", "**", "^", "f", "{}"]
    leaves = ["a", "B c", "é", "\n", 1, -1, Real(0.5), Real(-1e-9), String("s'")]
    expected = [random_term(rng, names, leaves, depth=3) for _ in range(400)]
    echo = (
        "set_stream(user_input, encoding(utf8)), set_stream(user_output, encoding(utf8)), repeat, "
        "read(T), (T == end_of_file -> halt ; writeq(t(T)), write('.\\n'), fail)"
    )
    text = "".join(f"t(({show(term, spaced=False)})).\n" for term in expected)
    run = subprocess.run(
        ["swipl", "-q", "-g", f"prompt(_, ''), {echo}"],
        input=text,
        capture_output=True,
        encoding="utf-8",
    )
    assert run.returncode == 0, run.stderr
    assert [show(s.term.args[0].args[0]) for s in sentences(run.stdout)] == [*map(show, expected)]
