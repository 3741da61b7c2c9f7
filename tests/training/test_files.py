import pytest

from nsprolog.errors import DataError
from nsprolog.syntax.printer import show
from nsprolog.training import read_examples


def read(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    return read_examples(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        'query,target\n"f(a,1)",0.25\ng,1\nh,0\n',
        "query,target\nf(a, 1),0.25\ng,true\nh,false",
        "\ufeffMy data;\r\n\r\nQuery;TARGET\r\nf(a,1).;0,25\r\n;\r\ng;1,0\r\nh;FALSE\r\n",
        "id\ttarget\tquery\n1\t25%\tf(a,1)\n2\t100%\tg\n3\t0.0\th\n",
    ],
)
def test_csv_reads_the_same_however_it_was_saved(tmp_path, text):
    found = [(e.text, e.target) for e in read(tmp_path, "d.csv", text)]
    assert found == [("f(a,1)", 0.25), ("g", 1), ("h", 0)]


def test_csv_holds_evidence_and_vectors(tmp_path):
    (example,) = read(tmp_path, "d.csv", 'query,evidence,target\nq,"a, \\+b","[1, 0.5]"\n')
    assert example.goal.evidence == (("a", True), ("b", False))
    assert example.target == (1, 0.5)


def test_evidence_may_be_stated_and_unused_columns_are_named(tmp_path, caplog):
    (example,) = read(tmp_path, "d.csv", "query,evidence,target,weight\nq,a=false,1,3\n")
    assert example.goal.evidence == (("a", False),)
    assert "ignoring weight" in caplog.text


def test_goal_files_hold_targets_and_evidence(tmp_path):
    examples = read(tmp_path, "d.pl", "f(1).\n0.3::g :- a, \\+b.\n\\+'An atom'.\n")
    assert [(e.text, e.target) for e in examples] == [("f(1)", None), ("g", 0.3), ("'An atom'", 0)]
    assert examples[1].goal.evidence == (("a", True), ("b", False))
    assert [e.goal.position.line for e in examples] == [1, 2, 3]


def test_evidence_files_give_one_conjunction_per_interpretation(tmp_path):
    text = """---
        evidence(b, false). evidence(a, true).
        -----
        ---
        evidence(a). evidence(\\+b). evidence(c, none).
        --- third
        observe(c).
    """
    first, second, third = read(tmp_path, "d.ev", text)
    assert first.goal.query is second.goal.query
    assert show(first.goal.query, spaced=False) == "a,\\+b"
    assert (third.text, third.goal.position.line) == ("c", 7)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("d.csv", "query,target\na,1\nf(,1\n", "d.csv:3:1: "),
        ("d.csv", "query,target\na,1\na b,1\n", "d.csv:3:1: cannot read a b"),
        ("d.csv", "query,target\na,high\n", "d.csv:2:1: the target high is not a number"),
        ("d.csv", "query,target\na,nan\n", "the target nan is not a number"),
        ("d.csv", "query,target\n,1\n", "d.csv:2:1: this row has no query"),
        ("d.csv", "query,label\na,0\n", "no column is named target"),
        ("d.csv", "query,target,evidense\na,0,b\n", "meant to be evidence"),
        ("d.csv", "query,target\nlikes(Ann),1\n", "Ann is a variable"),
        ("d.csv", "query,target\n3,1\n", "3 is not a goal"),
        ("d.csv", "query,target\n", "holds no examples"),
        ("d.pl", "a.\nhigh::b.\n", "d.pl:2:1: the target high"),
        ("d.pl", ":- dynamic(a/0).", "not directives"),
        ("d.ev", "evidence(a).\nb.\n", "d.ev:2:1: an evidence file holds only"),
        ("d.ev", "evidence(a, maybe).", "true or false, not maybe"),
        ("d.ev", "evidence(a).\nevidence(a, false).", "d.ev:2:1: a is both true and false"),
    ],
)
def test_bad_data_is_refused_with_its_line(tmp_path, name, text, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, name, text)
