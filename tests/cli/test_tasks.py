import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from nsprolog import load_ipython_extension
from nsprolog.cli.group import nsprolog

FILES = {
    "bet.pl": "?::bet. 0.6::win :- bet. utility(win, 3).",
    "net.pl": "0.6::a. 0.7::b :- a. 0.9::b :- \\+a. query(a). query(b).",
    "model.pl": "t(_)::a.\nb :- a.\n",
    "days.ev": "evidence(a).\n---\nevidence(b, false).\n---\nevidence(a).\nevidence(b, false).\n",
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)

    def invoke(line, typed=None, status=0):
        result = CliRunner().invoke(nsprolog, line.split(), input=typed)
        assert result.exit_code == status, (result.output, result.exception)
        return result

    return invoke


def test_dt(run):
    assert run("dt bet.pl").stdout == "bet:\ttrue\n% Expected utility: 1.8\n"
    report = json.loads(run("dt bet.pl --format json").stdout)
    assert report == {"strategy": {"bet": True}, "utility": 1.8}


def test_dt_says_when_it_is_approximate(run):
    assert "% Approximate" in run("dt bet.pl --method approximate").stdout
    report = json.loads(run("dt bet.pl --method approximate(seed=1) --format json").stdout)
    assert (report["method"], report["utility"]) == ("approximate", 1.8)
    assert "method exact" in run("map net.pl --method approximate", status=1).stderr


def test_map(run):
    assert run("map net.pl").stdout == "a:\ttrue\nb:\ttrue\n% Probability: 0.42\n"
    report = json.loads(run("map net.pl --top 2 --evidence b --format json").stdout)
    assert report["assignment"] == {"a": True, "b": True}
    chances = [each["probability"] for each in report["assignments"]]
    assert chances == pytest.approx([0.42 / 0.78, 0.36 / 0.78])


def test_lfi(run):
    result = run("lfi model.pl days.ev days.ev -O learned.pl")
    assert result.stdout == "0.5::a.\n% Log-likelihood: -2.772588722\n"
    assert result.stderr.startswith("days.ev:5:1: note: this interpretation is impossible")
    assert Path("learned.pl").read_text() == "0.5::a.\nb :- a.\n"
    assert json.loads(run("lfi model.pl days.ev --format json").stdout)["weights"] == {"a": 0.5}
    assert "still improving" in run("lfi model.pl days.ev -n 1").stderr
    for name in ("model.pl", "days.ev"):
        assert "lose an input" in run(f"lfi model.pl days.ev -O {name}", status=2).stderr
        assert Path(name).read_text() == FILES[name]


def test_a_small_lfi_job_needs_no_heavy_import(run):
    command = [sys.executable, "-X", "importtime", "-m", "nsprolog", "lfi", "model.pl", "days.ev"]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "nsprolog.lfi.em" in imported and not imported & {"torch", "numpy", "numba"}


@pytest.mark.parametrize("line", ["dt bet.pl", "map net.pl", "lfi model.pl days.ev"])
def test_the_semantics_of_proofs_is_refused(run, line):
    file = Path(line.split()[1])
    file.write_text(":- semantics(proofs).\n" + file.read_text())
    message = run(line, status=1).stderr
    assert f"{line.split()[0]} needs" in message and "proofs" in message


def test_files_are_one_program_unless_each_has_queries(run):
    Path("rules.pl").write_text("c :- a, b. % query(c).")
    Path("other.pl").write_text("0.5::a.\nquery(a).")
    assert run("run rules.pl net.pl --query c").stdout == "c:\t0.42\n"
    apart = "Results for net.pl:\na:\t0.6\nb:\t0.78\nResults for other.pl:\na:\t0.5\n"
    assert run("run net.pl other.pl").stdout == apart
    files = json.loads(run("run net.pl other.pl --format json").stdout)["files"]
    assert files["other.pl"]["results"] == [{"query": "a", "value": 0.5}]
    assert run("run net.pl other.pl --combine --query a").stdout == "a:\t0.8\n"


def test_standard_input(run):
    assert run("run -", "\ufeff0.5::a.\r\nquery(a).").stdout == "a:\t0.5\n"
    assert run("map net.pl - --query c", "c :- b.").stdout == "c:\ttrue\n% Probability: 0.78\n"
    assert run("run -", "a.\nb(", status=1).stderr.startswith("<stdin>:2:")
    assert run("lfi model.pl -", "evidence(b).").stdout.startswith("1.0::a.")


@pytest.mark.parametrize(
    "line", ["run net.pl", "dt bet.pl", "lfi model.pl days.ev", "ground net.pl"]
)
def test_results_go_to_a_file_that_is_no_input(run, line):
    assert run(f"{line} -o out.txt").stdout == ""
    assert Path("out.txt").read_text() == run(line).stdout
    name = line.split()[-1]
    assert "lose an input" in run(f"{line} -o {name}", status=2).stderr
    assert Path(name).read_text() == FILES[name]


def test_a_failed_run_keeps_the_old_results(run):
    Path("out.txt").write_text("old")
    run("run net.pl --query nothing -o out.txt", status=1)
    assert Path("out.txt").read_text() == "old"


def test_estimates_from_samples(run):
    assert len(run("sample net.pl -N 3").stdout.splitlines()) == 3
    report = json.loads(run("sample net.pl -N 4000 --estimate --seed 0 --format json").stdout)
    assert [row["value"] for row in report["results"]] == pytest.approx([0.6, 0.78], abs=0.03)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("run net.pl -k sdd", "picks the compiler"),
        ("run net.pl -t 5", "--timeout"),
        ("dt bet.pl -s local", "--method approximate"),
        ("lfi model.pl days.ev -l 0.1", "state a leak"),
        ("bn net.pl", "only ProbLog has it"),
    ],
)
def test_what_only_problog_has_gets_advice(run, line, advice):
    assert advice in run(line, status=2).stderr


@pytest.mark.parametrize("text", ["h:0.5.", "h:0.5; t:0.5 :- toss.", "h:1/2; t:1/2."])
def test_cplints_weights_get_the_form_to_use(run, text):
    assert run("run -", text, status=1).stderr.splitlines()[0].endswith(("0.5::h", "1/2::h"))


def test_the_notebook_cell(capsys):
    magics = {}
    shell = SimpleNamespace(register_magic_function=lambda f, *names: magics.update({names: f}))
    load_ipython_extension(shell)
    cell = magics["cell", "nsprolog"]
    assert cell("--evidence a=false --query b", FILES["net.pl"]) == {"b": 0.9}
    assert cell("dt", FILES["bet.pl"]).utility == 1.8
    assert cell("", "query(x).") is None and "unknown predicate x/0" in capsys.readouterr().err
    assert cell("--bogus", "a.") is None and "--bogus" in capsys.readouterr().err
