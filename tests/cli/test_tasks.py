import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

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
    assert "needs a distribution over worlds" in run(line, status=1).stderr
