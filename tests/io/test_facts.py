import sqlite3
from contextlib import closing

import pytest

from nsprolog import Error, Program


@pytest.fixture
def solve(tmp_path):
    def solve(directive, goal, csv=None):
        if csv is not None:
            (tmp_path / "t.csv").write_text(csv, encoding="utf-8")
        (tmp_path / "a.pl").write_text(f":- use_module(library(db)).\n:- {directive}.")
        return Program.from_file(tmp_path / "a.pl").solve(queries=[goal])

    return solve


def test_cells_become_atoms_and_numbers(solve):
    csv = "a,b,c\nO'Neil,1,2\ncafe\u0301,12b,0.5\n"
    assert set(solve("csv_load('t.csv', r)", "r(_,_,_)", csv)) == {
        "r('O\\'Neil',1,2.0)",
        "r(café,'12b',0.5)",
    }


def test_the_weight_column_is_no_argument(solve):
    csv = "Name;P;Age\nann;0,25;30\nbob;1;40\n"
    assert solve("csv_load('t.csv', r, p)", "r(_,_)", csv) == {"r(ann,30)": 0.25, "r(bob,40)": 1}


def test_a_table_without_rows_defines_its_predicate(solve):
    assert solve("csv_load('t.csv', r)", "r(a,b)", "x,y\n") == {"r(a,b)": 0}


@pytest.mark.parametrize(
    ("csv", "message"),
    [
        ("x,prob\na,0.5\n", "t.csv:1:1: there is no weight column named probs; did you mean prob"),
        ("x,probs\na,0.5\nb,n/a\n", "t.csv:3:1: the weight 'n/a' is not a number"),
        ("x,probs\na,0.5\nb,1.5\n", "t.csv:3:1: the weight 1.5 is out of range"),
        ("a,0.5\nb,0.5\n", "t.csv:1:1: the first row must name the columns"),
        ('x,probs\n3,0.5\n"1,200",0.5\n', "t.csv:3:1: 1,200 is ambiguous"),
        ("x,probs\nkm,share\n1,0.5\n2,0.5\n", "t.csv:2:1: .* row of units"),
        ("x,probs\na,0.25\nb,0.5\nTotal,0.75\n", "t.csv:4:1: this row holds totals"),
    ],
)
def test_csv_faults(solve, csv, message):
    with pytest.raises(Error, match=message):
        solve("csv_load('t.csv', r, probs)", "r(_)", csv)


@pytest.fixture
def database(tmp_path):
    path = tmp_path / "a b?#.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("""
            CREATE TABLE edge (id INTEGER PRIMARY KEY AUTOINCREMENT, "to" TEXT, P REAL);
            INSERT INTO edge VALUES (1, 'it''s', 0.25), (2, NULL, 0.5);
            CREATE TABLE "odd ""name"";" (x);
            INSERT INTO "odd ""name"";" VALUES (x'ff');
        """)
    return path


def test_sqlite(solve, database):
    before = database.read_bytes()
    load = f"sqlite_load('{database.name}'"
    assert solve(f"{load})", "edge(2,_,_)") == {"edge(2,null,0.5)": 1}
    assert solve(f"{load}, p)", "edge(_,_)") == {"edge(1,'it\\'s')": 0.25, "edge(2,null)": 0.5}
    assert solve(f"{load}, p)", "'odd \"name\";'(_)") == {"'odd \"name\";'(ff)": 1}
    assert database.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("'none.db'", "no such file"),
        ("'a.pl'", "not a database"),
        ("'a b?#.db', q", "no weight column named q"),
        ("'a b?#.db', to", "row 1 of edge is not a number"),
    ],
)
def test_sqlite_faults(solve, database, arguments, message):
    with pytest.raises(Error, match=f"a.pl:2:.*{message}"):
        solve(f"sqlite_load({arguments})", "true")
    assert not (database.parent / "none.db").exists()
