import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from nsprolog import Limits
from nsprolog.cli._dialogue import Dialogue
from nsprolog.cli.group import nsprolog

COINS = "0.3::a.\n0.6::b.\nq :- a.\nq :- write(noise), b.\nquery(q).\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.pl").write_text(COINS)

    def invoke(command, *arguments, typed=None, status=0):
        result = CliRunner().invoke(nsprolog, [command, "p.pl", *arguments], input=typed)
        assert result.exit_code == status, (result.output, result.exception)
        return result

    return invoke


def test_mpe(run):
    assert run("mpe").stdout == "\\+a\nb\n% Queries: q\n% Probability: 0.42\n"
    report = json.loads(run("mpe", "--top=2", "--evidence=b=false", "--format=json").stdout)
    assert [world["probability"] for world in report["worlds"]] == [0.28, 0.12]
    assert report["worlds"][1]["choices"] == {"a": True, "b": False}


def test_sample(run):
    certain = "--evidence=q", "--evidence=b=false"
    assert run("sample", "-n2", *certain).stdout == "q\t% a, \\+b\n" * 2
    first, again = (run("sample", "-n50", "--seed=1", "--format=json").stdout for _ in range(2))
    assert first == again and len(json.loads(first)["samples"]) == 50


def test_explain(run):
    assert run("explain", "--top=1").stdout.split("\n") == [
        "q:\t0.72",
        "  proof 1, probability 0.6",
        "    q           p.pl:4  q :- write(noise), b.",
        "    └─ b [0.6]  p.pl:2  0.6::b.",
        "  influence (d value / d weight)",
        "    +0.7        b [0.6]  p.pl:2",
        "",
    ]
    (answer,) = json.loads(run("explain", "--format=json").stdout)["results"]
    assert [step["line"] for step in answer["proofs"][1]["steps"]] == [3, 1]


def test_ground_chooses_the_format_by_suffix(run):
    assert run("ground").stdout == "0.3::a.\n0.6::b.\nq :- a.\nq :- b.\n\nquery(q).\n"
    assert json.loads(run("ground", "--format=json").stdout)["clauses"][-1] == "query(q)."
    run("ground", "--out=g.cnf")
    assert "p cnf" in Path("g.cnf").read_text()
    assert (
        run("ground", "--out=g.sdd", "--query=a", "--query=q").stdout
        == "a:\tg-1.sdd\nq:\tg-2.sdd\n"
    )
    assert Path("g.vtree").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        ("ground", "--out=p.pl"),
        ("ground", "--format=sdd"),
        ("draw", "--out=c.gif"),
        ("mpe", "--top=0"),
    ],
)
def test_wrong_usage_writes_nothing(run, arguments):
    run(*arguments, status=2)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("p.pl", COINS)]


def test_draw_prints_only_dot(run):
    assert run("draw").stdout.startswith("digraph {")


def test_a_checkpoint_gives_the_weights(run):
    Path("p.pl").write_text("t(_)::a. query(a).")
    Path("data.csv").write_text("query,target\na,0.9\n")
    run("train", "--data=data.csv", "--epochs=5", "--lr=0.3", "--out=c.ckpt")
    load = "--load=c.ckpt", "--format=json"
    value = json.loads(run("run", *load).stdout)["results"][0]["value"]
    assert value > 0.6
    assert json.loads(run("mpe", *load).stdout)["worlds"][0]["probability"] == pytest.approx(value)
    assert float(run("ground", load[0]).stdout.split("::")[0]) == pytest.approx(value)
    assert json.loads(run("shell", *load, typed="a").stdout)["results"][0]["value"] == value


def test_the_shell_keeps_evidence_and_semiring(run):
    Path("p.pl").write_text("0.3::a. 0.6::b. q :- a; b. evidence(b, false).")
    typed = """
        q.
        :forget b
        ?- query(q).
        :evidence a=false
        q
        evidence(a).
        :evidence
        :forget
        :semiring count
        q
        :quit
        q"""
    assert run("shell", typed=typed).stdout == "q:\t0.3\nq:\t0.72\nq:\t0.6\na:\ttrue\nq:\t1\n"


def test_the_shell_survives_errors_and_changes_nothing_on_them(run):
    faults = ["q(", "nope", ":semiring pnrom", ":evidence fail", ":evidense a", "x :- a.", ":mpe 0"]
    result = run("shell", typed="\n".join([*faults, "a"]), status=1)
    assert result.stdout == "a:\t0.3\n"
    for cause in "nope/0", "mean pnorm", "impossible", "mean evidence", "a clause", "top must":
        assert cause in result.stderr


def test_the_shell_inspects(run):
    out = run("shell", typed=":mpe 2 a\n:sample 2 true\n:ground a\n:explain a\n:help").stdout
    for part in (
        "% Probability: 0.3",
        "true\t% \ntrue",
        "0.3::a.\n\nquery(a).",
        "proof 1",
        ":reload",
    ):
        assert part in out


@pytest.mark.parametrize(
    "typed, expected",
    [
        (":e", (":e", [":evidence", ":explain"])),
        (":semiring maxt", ("maxt", ["maxtimes"])),
        (":evidence \\+b", ("b", ["b"])),
        ("a, ", ("", ["a", "b", "q", "query"])),
    ],
)
def test_completion(run, typed, expected):
    assert Dialogue("p.pl", True, Limits(), None, None, "text").completions(typed) == expected


def test_plain_programs_need_no_torch(run):
    script = """if True:
        import sys
        from nsprolog.cli.group import nsprolog
        for command in "mpe", "sample", "explain", "ground", "draw", "shell":
            nsprolog([command, "p.pl"], standalone_mode=False)
        sys.exit(" ".join({"torch", "numba", "numpy"} & set(sys.modules)) or 0)"""
    root = str(Path(__file__).parents[2])
    command = [sys.executable, "-c", f"import sys; sys.path.insert(0, {root!r})\n{script}"]
    done = subprocess.run(command, input="a", capture_output=True, text=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("command", ["ground", "draw", "plot"])
def test_out_never_replaces_the_checkpoint(command, tmp_path):
    program, checkpoint = tmp_path / "a.pl", tmp_path / "kept.svg"
    program.write_text("0.5::a. query(a).")
    checkpoint.write_text("learned")
    words = [command, str(program), "--load", str(checkpoint), "--out", str(checkpoint)]
    assert CliRunner().invoke(nsprolog, words).exit_code == 2
    assert checkpoint.read_text() == "learned"
