"""Facts that are kept as columns behave as those that are read one by one."""

import pickle
import random

import pytest

from nsprolog import Program
from nsprolog.errors import Error
from nsprolog.io import tables
from nsprolog.syntax import reader
from nsprolog.syntax.printer import show

RULES = """
listed(L) :- findall(X-Y, (s(X), t(X, Y)), L).
first(X, Y) :- between(0, 3, X), once(t(X, Y)).
changed(L) :- retract(t(1, _)), asserta(t(1, new)), assertz(t(1, last)), findall(Y, t(1, Y), L).
near(X) :- e(X, Y), e(Y, _).
query(listed(_)). query(first(_, _)). query(changed(_)). query(near(_)). query(e(1, _)).
"""


def random_facts(rng):
    def value():
        return rng.choice([0, 1, 1, 2, 3, "a", "1.0", "'x y'", -1, -2])

    forms = [
        *[lambda: f"t({value()}, {value()})."] * 12,
        *[lambda: f"s({value()})."] * 3,
        *[lambda: f"0.{rng.randint(1, 9)}::e({value()},{value()})."] * 5,
        lambda: f"e({value()}, {value()}).",
        lambda: rng.choice(["t(_, any).", "t(2, f(x)).", "t(3, X) :- s(X).", "\\+e(1, 1)."]),
    ]
    return "s(1). t(1, 1). e(9, 9).\n" + "\n".join(rng.choice(forms)() for _ in range(40)) + RULES


def described(program):
    return [
        (c.number, [*map(show, (*c.heads, *c.weights))], str(c.position), c.sentence.end)
        for c in program.theory.clauses
        if c.body == "true" and "_" not in show(c.heads[0])
    ]


@pytest.mark.parametrize("spec", ["probability", "pnorm(p=2)"])
def test_columns_give_the_same_answers_and_clauses(spec, monkeypatch):
    for seed in range(15):
        source = random_facts(random.Random(seed))
        monkeypatch.setattr(reader, "_FACTS_AT_ONCE", 1000)
        plain = Program.from_string(source)
        monkeypatch.setattr(reader, "_FACTS_AT_ONCE", 4)
        program = Program.from_string(source)
        assert program.theory.own_count == len(plain.theory.clauses) > len(program.theory.single)
        assert program.solve(semiring=spec) == pytest.approx(plain.solve(semiring=spec))
        assert described(pickle.loads(pickle.dumps(program))) == described(plain)
        assert program.remove_facts("e(1, _)") == plain.remove_facts("e(1, _)")
        assert program.solve() == pytest.approx(plain.solve())


def test_a_query_makes_clauses_only_of_the_rows_that_it_uses(tmp_path):
    rows = "".join(f"u{at},{at % 7},0.5\n" for at in range(3000))
    (tmp_path / "t.csv").write_text("user,item,p\n" + rows)
    (tmp_path / "p.pl").write_text(":- csv_load('t.csv', t, p). query(t(u9, _)).")
    program = Program.from_file(tmp_path / "p.pl")
    assert len(program.inquiry().question.answers) == 1
    (table,) = program.theory.user.predicates["t", 2].tables
    assert len(table._clauses) == 1


def test_a_fault_among_many_facts_has_its_line():
    source = "".join(f"{'1.5' if at == 1500 else '0.5'}::a({at}).\n" for at in range(3000))
    with pytest.raises(Error, match=":1501:1: "):
        Program.from_string(source).solve(queries=["a(1500)"])
    with pytest.raises(Error, match=":1501:1: call/1 is built in"):
        Program.from_string(source.replace("1.5::a", "call"))


@pytest.mark.parametrize("at_once", [1, 30, 10_000])
def test_a_table_is_the_same_however_it_is_cut(at_once, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_CHARACTERS_AT_ONCE", at_once)
    written = {"a": "a", " b ": "b", '"c,d"': "c,d", '"e\nf"': "e\nf", '"g""h"': 'g"h', "": ""}
    for seed in range(20):
        rng, text, expected = random.Random(seed), "x,y\n", []
        for at in range(30):
            text += rng.choice(["\n", ",\n", " \n", *[""] * 20])
            cell = rng.choices(list(written), [20, 5, 2, 1, 1, 2])[0]
            expected.append(([written[cell], str(at)], 1 + text.count("\n")))
            text += f"{cell},{at}{rng.choice([',', *[''] * 20])}\n"
        (tmp_path / "t.csv").write_text(text[: -1 if seed % 2 else None])
        rows = tables.read_table(tmp_path / "t.csv").rows
        assert [(cells, position.line) for cells, position in rows] == expected
