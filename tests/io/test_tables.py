import pytest

from nsprolog.errors import DataError
from nsprolog.io.tables import read_table

CLEAN = "name,note,p\nann,x y,0.25\nbob,é,1\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "t.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.replace(",", ";").replace("0.25", "0,25"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n") + ",,,\n",
        CLEAN.replace("\nbob", "\n  \n,,\nbob"),
        CLEAN.replace("0.25", "25%").replace("name", "NAME"),
        CLEAN.replace("ann", '"ann"  '),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Friends,,\n,,\n" + CLEAN,
        "\nFriends, 2024\nExported today\n\n" + CLEAN.replace(",", ";"),
    ],
)
def test_ways_of_saving_give_the_same_table(read, text):
    table = read(text)
    assert (table.column("Name"), table.column("p"), table.column("q")) == (0, 2, None)
    rows = [[*cells[:2], table.number(cells[2], position)] for cells, position in table.rows]
    assert rows == [["ann", "x y", 0.25], ["bob", "é", 1]]


def test_rows_know_their_lines(read):
    table = read('a,b\n\n"two\nlines",1\nc,2\n')
    assert [row.position.line for row in table.rows] == [3, 5]


def test_goals_need_no_quotes(read):
    table = read(
        "Sums\nquery,target\nadd(1,f(2,3),')'),0.5\ng(a,b)\n\"h(a,b)\",\n", goal_column="query"
    )
    assert [row.cells for row in table.rows] == [
        ["add(1,f(2,3),')')", "0.5"],
        ["g(a,b)", ""],
        ["h(a,b)", ""],
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "t.csv:1:1: the file is empty"),
        ("a,b\n1,2\n3\n", "t.csv:3:1: this row has 1 cells"),
        ("a,b\n1,2,3\n", "t.csv:2:1: this row has 3 cells"),
        ("Title\na,b\n1,2\n", "empty row below a title"),
        ("g,,h\na,b,c\n", "t.csv:1:1: column 2 has no name"),
        ('a,b\n1,"2\n3,4\n', "t.csv:2:1: a quote in this row is never closed"),
        ("a\ncafé\n".encode("latin-1"), "t.csv:2:4: this is not UTF-8"),
    ],
)
def test_faults(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_missing_goal_column_and_missing_file(read, tmp_path):
    with pytest.raises(DataError, match="column query; is it misspelt as qeury"):
        read("qeury,target\na,1\n", goal_column="query")
    with pytest.raises(DataError, match="cannot read .*none.csv: No such file"):
        read_table(tmp_path / "none.csv")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a,b\n1.200,x", 1.2),
        ("a;b\n1,200;0,5", 1.2),
        ("a,b\n-1e-3,x", -0.001),
        ("a,b\n2024-01-02,x", None),
        ("a,b\nnan,x", None),
        ('a,b\n"1,200",x', DataError),
        ("a;b\n1,200;x", DataError),
        ("a;b\n1.200;0,5", DataError),
        ("a;b\n1 200,5;x", DataError),
    ],
)
def test_numbers(read, text, value):
    table = read(text)
    cells, position = table.rows[0]
    if value is DataError:
        with pytest.raises(DataError, match=":2:1: .* is ambiguous"):
            table.number(cells[0], position)
    else:
        assert table.number(cells[0], position) == value
