import json
import os
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

from nsprolog.cli import progress
from nsprolog.cli.group import nsprolog
from nsprolog.cli.output import print_json

COINS = "0.5::a. 0.25::b. either :- a; b. query(either). query(a)."
ENDLESS = "q :- writeln(started), between(1, 1000000000000, X), X < 0. query(q)."
SLEEPER = """
import time
from problog.extern import problog_export

@problog_export()
def nap():
    print("started", flush=True)
    time.sleep(60)
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals")


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(text, *options):
        (tmp_path / "a.pl").write_text(text, encoding="utf-8")
        return CliRunner().invoke(nsprolog, ["run", "a.pl", *options], catch_exceptions=False)

    return run


@pytest.fixture
def start(tmp_path):
    def start(text, *options, python=(), **environment):
        (tmp_path / "a.pl").write_text(text, encoding="utf-8")
        (tmp_path / "sleeper.py").write_text(SLEEPER)
        return subprocess.Popen(
            [sys.executable, *python, "-m", "nsprolog", "run", str(tmp_path / "a.pl"), *options],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env={**os.environ, **environment},
            # A shell ignores Ctrl-C in its background jobs, and children inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    return start


def test_text_is_problogs(run):
    result = run(COINS)
    assert (result.exit_code, result.stderr) == (0, "")
    assert sorted(result.stdout.splitlines()) == ["     a:\t0.5", "either:\t0.625"]


def test_json_with_a_semiring(run):
    result = run(COINS, "--format", "json", "--semiring", "count", "--query", "either")
    assert json.loads(result.stdout) == {
        "semiring": "count",
        "results": [{"query": "either", "value": 3}],
    }


@pytest.mark.parametrize(
    ("evidence", "value"),
    [
        (["either"], "0.8"),
        (["either", "b=false"], "1"),
        (["\\+either"], "0"),
        (["b = True"], "0.5"),
    ],
)
def test_evidence(run, evidence, value):
    options = [f"--evidence={goal}" for goal in evidence]
    assert run(COINS, "--query", "a", *options).stdout == f"a:\t{value}\n"


def test_json_stays_valid(run, capsys):
    text = "2::a. q :- writeln(hello), a, \\+a. query(q)."
    result = run(text, "--format=json", "--semiring=tropical")
    assert json.loads(result.stdout)["results"] == [{"query": "q", "value": "inf"}]
    assert "hello" in result.stderr
    print_json([float("nan"), 10**5000, 2**70, (True,)])
    assert json.loads(capsys.readouterr().out) == ["nan", "1" + "0" * 5000, 2**70, [True]]


def test_arguments_reach_the_program(run):
    result = run("q(L) :- cmd_args(L). query(q(_)).", "-a", "x", "--arg", "Y z")
    assert result.stdout == "q([x, 'Y z']):\t1\n"


def test_stats(run):
    stages = ["reading", "grounding", "compiling", "evaluating"]
    assert [line.split()[0] for line in run(COINS, "--stats").stderr.splitlines()] == stages
    assert list(json.loads(run(COINS, "--stats", "--format=json").stdout)["stats"]) == stages


def test_a_program_without_queries_says_so(run):
    result = run("a.")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "--query" in result.stderr


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a.\nb c.", [], "a.pl:2:3: "),
        ("a.\nquery(b).", [], "a.pl:2:"),
        ("query(a).\n2::a.", [], "a.pl:2:1: "),
        (COINS, ["--query", "f("], "'(' is not closed"),
        (COINS, ["--semiring", "pnrom"], "did you mean pnorm"),
        (COINS, ["--evidence=a", "--evidence=a=false"], "both true and false"),
        (":- use_module('a.py').", ["--no-python"], "a.pl:1:"),
        (ENDLESS, ["--timeout", "0.1"], "time limit of 0.1 s ran out while grounding"),
    ],
)
def test_faults_exit_with_1(run, text, options, message):
    result = run(text, *options)
    assert result.exit_code == 1
    assert message in result.stderr


def test_a_missing_file_exits_with_1(tmp_path):
    result = CliRunner().invoke(nsprolog, ["run", str(tmp_path / "none.pl")])
    assert result.exit_code == 1
    assert "none.pl: No such file" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "Missing argument"),
        (["run", "a.pl", "--timeout", "nan"], "above 0"),
        (["run", "a.pl", "--format", "xml"], "json"),
        (["run", "a.pl", "--evidence", "a=yes"], "true or false, but not yes"),
        (["rn"], "did you mean run"),
        (["options"], "no command"),
        (["a.pl"], "nsprolog run a.pl"),
    ],
)
def test_wrong_usage_exits_with_2(arguments, message):
    result = CliRunner().invoke(nsprolog, arguments)
    assert result.exit_code == 2
    assert message in result.stderr


def test_help_lists_the_commands():
    assert "\n  run " in CliRunner().invoke(nsprolog, ["--help"], catch_exceptions=False).stdout


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(monkeypatch, capsys, terminal):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    with progress.watched() as budget:
        budget.check("grounding", "path/2")
    assert ("grounding path/2" in capsys.readouterr().err) == terminal


@posix_only
def test_a_plain_run_imports_nothing_heavy(start):
    _, imports = start(COINS, "--semiring", "pnorm(p=2)", python=["-X", "importtime"]).communicate()
    packages = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "lark" in packages
    assert not packages & {"torch", "numpy", "numba", "problog", "tqdm", "psutil"}


@posix_only
def test_ctrl_c(start):
    process = start(":- use_module('sleeper.py'). q :- nap. query(q).")
    assert process.stdout.readline() == "started\n"
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=20) == ("", "nsprolog: interrupted\n")
    assert process.returncode == 130


@posix_only
def test_the_timeout_stops_python_code(start):
    process = start(":- use_module('sleeper.py'). q :- nap. query(q).", "--timeout", "0.5")
    assert "time limit" in process.communicate(timeout=30)[1]
    assert process.returncode == 1


@posix_only
def test_a_closed_pipe_is_quiet(start):
    with start(COINS) as process:
        process.stdout.close()
        assert process.stderr.read() == ""


@posix_only
def test_output_survives_an_ascii_terminal(start):
    output, _ = start("中. query(中).", PYTHONIOENCODING="ascii").communicate()
    assert output.endswith(":\t1\n")


@pytest.mark.parametrize("command", ["run", "explain", "mpe", "sample", "ground"])
@pytest.mark.parametrize("query", ["", "query(p(b, X))."])
def test_only_a_program_without_a_query_is_told_to_add_one(tmp_path, command, query):
    (tmp_path / "p.pl").write_text(f"0.3::p(a, 1). {query}")
    said = CliRunner().invoke(nsprolog, [command, str(tmp_path / "p.pl")]).stderr
    assert "there are no answers" in said and ("ask with query(GOAL)" in said) == (not query)
