"""Data keeps its identity: no row and no distinction is dropped on the way in."""

import itertools
import math
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nsprolog import Error, Program
from nsprolog.model import load_tensors
from nsprolog.training import read_examples
from nsprolog.training.formulas import FormulaBatch, WeightedFormula


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def facts(text, arity=1, options=""):
    Path("t.csv").write_text(text, encoding="utf-8")
    program = Program.from_string(f":- csv_load('t.csv', r{options}).")
    return {answer[2:-1] for answer in program.solve(queries=[f"r({','.join('_' * arity)})"])}


@pytest.mark.parametrize(
    ("cells", "terms"),
    [
        ('"02134" "2134"', "'02134' 2134"),
        ("007 07 7", "'007' '07' 7"),
        ("008.45 8.45 0.5", "'008.45' 8.45 0.5"),
        ("250.1 250.10 V10", "250.1 '250.10' 'V10'"),
        ("V10 250 250.0", "'V10' 250 250.0"),
        ("V10 250.1 401.9", "'V10' 250.1 401.9"),
        ("1E3 1000 1A3 1E999", "'1E3' 1000 '1A3' '1E999'"),
        ("9007199254740993 9007199254740992 0.5", "9007199254740993 9007199254740992.0 0.5"),
    ],
)
def test_codes_stay_apart(cells, terms):
    assert facts("\n".join(["code", *cells.split()])) == set(terms.split())


@pytest.mark.parametrize(
    ("cells", "terms"),
    [
        ("1.2E+01 7e0 3", "12 7 3"),
        ("1.2E+01 2.5e-1", "12.0 0.25"),
        ("１２．５ −1", "12.5 -1.0"),
    ],
)
def test_other_forms_of_numbers(cells, terms):
    assert facts("\n".join(["size", *cells.split()])) == set(terms.split())


def test_a_missing_number_is_no_unit():
    assert facts("id,size\na,NaN\nb,1\nc,2", 2) == {"a,'NaN'", "b,1", "c,2"}
    with pytest.raises(Error, match="row of units"):
        facts("id,size\n,-\nb,1\nc,2", 2)


def test_numbers_beside_a_word_stay_numbers():
    assert facts("price\n1.50\n2\n25%\nunknown") == {"1.5", "2.0", "0.25", "unknown"}
    text = "id,share\na,0.25\nb,2.5e-1\nc,25%\nd,1\ne,1.0"
    assert facts(text, 2) == {"a,0.25", "b,0.25", "c,0.25", "d,1.0", "e,1.0"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,version\na,1.1\nb,1.10", "t.csv:3:1: 1.1 and 1.10 are one number"),
        ("id,version\na,1.1\nb,1.10\nc,latest", "1.1 and 1.10 are one number"),
        ("id,phone\na,+4912\nb,4912", "4912 and 4912 are one number"),
        ("id,well\na,1E3\nb,1000", "1E3 and 1000 are one number"),
        ("id,x\na,1\na,1.0", "t.csv:3:1: 1 and 1.0 are one number"),
        ("id,x\na,0.12345678901234567891\nb,0.12345678901234567892", "are one number"),
        ("id,x\na,0\nb,1e-999", "t.csv:3:1: the number 1e-999 is too small"),
        ("id;x\na;12\nb;1.500", "t.csv:3:1: 1.500 is ambiguous"),
        ("0,1\n1,2\n2,3", r"t.csv:1:1: .* header\(false\)"),
        ("parent,child\nchild,grandchild", r"t.csv:1:1: .*child.* header\(true\)"),
        ("id,age\nann,3\nid,age\nbob,4", "t.csv:3:1: this row repeats the header"),
        ("a,b\nx,y\n\nc,d,e\nu,v,3", r"t.csv:1:1: .* a title or a table; .*skip\(3\)"),
        ("name\nann\nbob\n\nSmith, John\n", "a title or a table"),
        ('id,note\na,"one\nb,"two\nc,three', "t.csv:2:1: .* quote"),
    ],
)
def test_a_table_that_reads_two_ways_is_refused(text, message):
    with pytest.raises(Error, match=message):
        facts(text, 2)


@pytest.mark.parametrize(
    "text", ["ann,bob\nbob,carl\ncarl,dan", "ann;x\nbob;x", "2024-01-02,ann\n2024-01-03,bob"]
)
def test_a_first_row_of_data_is_kept(text, caplog):
    assert len(facts(text, 2)) == len(text.split())
    assert "header(false)" in caplog.text


def test_a_table_above_another_is_no_title_even_if_both_have_the_weight():
    with pytest.raises(Error, match="a title or a table"):
        facts("x,p\na,0.5\n\nx,y,p\nb,c,1", 2, ", p")


def test_a_doubtful_header_gets_a_notice(caplog):
    assert facts("person,friend\ncarl,dan", 2) == facts("ann,bob\ncarl,dan", 2) == {"carl,dan"}
    assert len(caplog.records) == 1 and "ann, bob" in caplog.text


@pytest.mark.parametrize(
    ("text", "options", "rows"),
    [
        ("ann,bob\ncarl,dan", "header(false)", "ann,bob carl,dan"),
        ("a,\n\nb,c", "header(false)", "a,'' b,c"),
        ("a,1,0.5\nb,2,1", "header(false), weight(3)", "a,1 b,2"),
        ("a,1,x\nb,2,y", "header(false), columns([3, 1])", "x,a y,b"),
        ("0,1\n1,2", "header(true)", "1,2"),
        ("A,B,Long name\n1,2,3", "columns(['long name', a])", "3,1"),
        ("A,B,p\n1,2,0.5", "columns([b, a]), weight(p)", "2,1"),
        ("v,n\n1.1,01\n1.10,2", "text(v), number([n])", "'1.1',1 '1.10',2"),
        ("v,n\n1.1,1\n1.10,2", "number(v)", "1.1,1 1.1,2"),
        ("x,y\nu,v\nid;n\na,b,c;1", "skip(2), separator(';')", "'a,b,c',1"),
    ],
)
def test_options_say_how_to_read_a_table(text, options, rows, caplog):
    assert facts(text, 2, f", [{options}]") == set(rows.split())
    assert not caplog.records


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("heder(false)", "did you mean header"),
        ("header(no)", "true or false"),
        ("columns([nme])", "no column named nme; did you mean name"),
        ("columns([3])", "no column 3"),
        ("header(false), weight(age)", "no header"),
        ("separator(ab)", "one character"),
        ("skip(1), skip(2)", "twice"),
        ("skip(9)", "empty"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(Error, match=message):
        facts("name,age\nann,3", 2, f", [{options}]")


def with_database(sql, text, options=""):
    with closing(sqlite3.connect("t.db")) as database:
        database.executescript(sql)
    return Program.from_string(f":- sqlite_load('t.db'{options}). {text}").solve()


def table(name, *rows):
    columns = ",".join("abc"[: len(rows[0])])
    values = ",".join(f"({','.join(map(repr, row))})" for row in rows)
    return f'CREATE TABLE "{name}"({columns}); INSERT INTO "{name}" VALUES {values};'


@pytest.mark.parametrize(
    ("sql", "text", "value"),
    [
        (table("evidence", ["knife"]), "0.3::knife. q :- evidence(X), call(X).", 0.3),
        (table("evidence", [1, "knife"]), "0.3::a. 0.5::b. q :- a, b. evidence(b).", 0.3),
        (table("query", ["rain"]), "0.3::q.", 0.3),
        (table("member", [1, "ann"]), "0.3::c(_). q :- member(X, [1,2]), c(X).", 0.51),
        (table("member", [1, "ann"]), "0.3::c(_). q :- member(X, ann), member(X, [1]), c(X).", 0.3),
        (table("length", ["nile", 6650]), "0.3::c(2). q :- length([a,b], N), c(N).", 0.3),
        (table("include", [1, 2, 3]), "0.3::q :- include(atom, [a,1], [a]).", 0.3),
        (table("name", [1, "ann"]), "name(2, bob). 0.3::q :- name(1, ann), name(2, bob).", 0.3),
        (table("cafe\u0301", ["cre\u0300me"]), "0.3::q :- café(crème).", 0.3),
    ],
)
def test_a_database_does_not_change_the_program(sql, text, value):
    assert with_database(sql, f"{text} query(q).") == pytest.approx({"q": value})


def test_a_call_that_may_mean_a_table_or_a_builtin_is_refused():
    with pytest.raises(Error, match=r"between/3 is both .*table\(between\)"):
        with_database(table("between", ["a", "b", "c"]), "query(between(1, 3, _)).")


def test_options_pick_a_table_and_its_columns():
    sql = table("between", ["x", "y", 0.5]) + table("other", [1])
    options = ", [table(between), name(link), columns([b, 'A']), weight(c)]"
    text = ":- unknown(fail). query(link(_, _)). query(other(_)). query(between(1, 1, _))."
    assert with_database(sql, text, options) == {"link(y,x)": 0.5, "between(1,1,1)": 1}


def test_null_and_blobs_differ_from_texts_spelt_alike():
    sql = "CREATE TABLE r(a); INSERT INTO r VALUES (NULL), ('null'), (x'ff'), ('ff');"
    assert set(with_database(sql, "query(r(_)).")) == {"r(null)", 'r("null")', "r(ff)", 'r("ff")'}


def test_accents_are_one_text_from_python_too():
    program = Program.from_string("0.3::q :- r(é), s(e\u0301).")
    program.add_facts("r", ["e\u0301"])
    program.add_facts("s", ["é"])
    assert program.solve(queries=["q", "s(e\u0301)"]) == {"q": 0.3, "s(é)": 1}


@pytest.mark.parametrize("rows", [[{"a": 1}, {"a": 2}], {"a": 0.5}, "ann", [{1, 2}]])
def test_rows_that_would_lose_values_are_refused(rows):
    with pytest.raises(Error, match="tuple"):
        Program().add_facts("r", rows)


def folder(*names):
    for number, name in enumerate(names):
        Path("x", name).parent.mkdir(parents=True, exist_ok=True)
        np.save(f"x/{name}.npy", np.array(number))
    return load_tensors("x")


@pytest.mark.parametrize("strays", [["5 copy"], ["mean", "std"], ["old/0", "old/1"], ["-1"]])
def test_strays_do_not_renumber_a_folder(strays):
    tensors = folder(*map(str, range(12)), *strays)
    assert [tensors[number].item() for number in range(12)] == list(range(12))
    assert tensors[strays[0]].item() == 12 and 12 not in tensors


def test_a_place_that_a_stray_has_moved_is_refused():
    tensors = folder(*(f"im{number}" for number in range(6)), "im2 (1)")
    assert tensors[1].item() == 1
    with pytest.raises(Error, match=r"4 could be im3.npy or im4.npy.*im2 \(1\).npy"):
        tensors[4]


def test_a_file_is_found_however_its_accents_are_stored():
    assert folder("a", "e\u0301")["é"].item() == 1


@pytest.mark.parametrize("other", [["a"], [b"a"], [None], [np.datetime64("2024-01-02")]])
def test_an_array_of_no_numbers_spoils_only_itself(other):
    np.savez("a.npz", x=np.array([0.25]), names=np.array(other))
    program = Program.from_string(':- tensor(s, "a.npz"). nn(identity, [X])::f(X).')
    assert list(program.solve(queries=["f(tensor(s(x, 0)))"]).values()) == [0.25]
    with pytest.raises(Error, match="names .* numbers"):
        program.solve(queries=["f(tensor(s(names, 0)))"])


def test_an_image_does_not_lose_its_later_frames():
    first, second = Image.new("L", (2, 2), 0), Image.new("L", (2, 2), 255)
    first.save("a.tif", save_all=True, append_images=[second])
    with pytest.raises(Error, match="2 frames"):
        load_tensors("a.tif")


def examples(text):
    Path("d.csv").write_text(text, encoding="utf-8")
    return [(example.text, example.target) for example in read_examples("d.csv")]


@pytest.mark.parametrize("rows", ["a,0.2\nb,\nc,0.1", "a,0\nb\nc,1", 'a,"[1,2]"\nb, '])
def test_a_blank_among_numeric_targets_is_refused(rows):
    with pytest.raises(Error, match="d.csv:3:1: this row has no target"):
        examples(f"query,target\n{rows}")


def test_a_blank_among_truth_values_is_true():
    assert examples("query,target\na,\nb,false\nc") == [("a", None), ("b", 0), ("c", None)]


def test_examples_above_the_header_are_not_a_title():
    with pytest.raises(Error, match="d.csv:1:1: .* above the header"):
        examples("a,1\nquery,target\nz,0")


def test_a_goal_without_quotes_keeps_its_text():
    found = examples("id,query,target\n\"1,2\",p('a, b'),1\n3, p(a,\"b\"),0\n4,p(a,'(', 0'(),1")
    assert found == [("p('a, b')", 1), ('p(a,"b")', 0), ("p(a,'(',40)", 1)]


def count(path):
    return FormulaBatch([WeightedFormula.from_file(path)]).evaluate("probability").item()


@pytest.mark.parametrize("mark", ["c p show", "c ind", "vp"])
def test_a_projected_count_is_that_of_enumeration(mark):
    rng = random.Random(mark)
    for _ in range(8):
        clauses = [[v * rng.choice([1, -1]) for v in rng.sample(range(1, 8), 3)] for _ in range(9)]
        shown = rng.sample(range(1, 8), rng.randrange(6))
        weights = {sign * v: rng.randint(1, 9) / 4 for v in range(1, 8) for sign in (1, -1)}
        lines = ["p cnf 7 9", *(f"c p weight {x} {w} 0" for x, w in weights.items())]
        lines += [" ".join(map(str, [mark, *part, 0])) for part in (shown[:2], shown[2:])]
        Path("a.cnf").write_text("\n".join(lines + [f"{a} {b} {c} 0" for a, b, c in clauses]))
        worlds = itertools.product(*((v, -v) for v in range(1, 8)))
        models = [world for world in worlds if all({*c} & {*world} for c in clauses)]
        seen = {tuple(model[v - 1] for v in shown) for model in models}
        expected = sum(math.prod(map(weights.get, literals)) for literals in seen)
        assert count("a.cnf") == pytest.approx(expected)


def test_a_file_that_asks_for_a_count_gets_a_model_counters():
    Path("a.cnf").write_text("c t mc\np cnf 3 1\n1 2 0\n")
    assert count("a.cnf") == 6


def test_two_weights_for_a_literal_are_refused():
    Path("a.cnf").write_text("p cnf 1 1\nw 1 0.3\nw 1 0.4\n1 0\n")
    with pytest.raises(Error, match="a.cnf:3:.* already has"):
        count("a.cnf")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0.3::a. 0.6::b. q :- a. q :- b. query(q).", [0.72]),
        ("0.2::a; 0.5::b. query(b).", [0.5]),
        ("0.3::a. 0.6::b. 0.5::c. evidence(a). query(b). query(c).", [0.18, 0.15]),
    ],
)
def test_exported_sdds_keep_their_weights(text, values):
    paths = Program.from_string(text).save_sdds("q.sdd")
    assert list(map(count, paths.values())) == pytest.approx(values)
