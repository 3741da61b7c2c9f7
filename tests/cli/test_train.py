import csv
import itertools
import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from nsprolog.cli.group import nsprolog

BAYES = Path(__file__).parents[2] / "programs" / "bayes"
WEIGHTS = {"a": 0.3, "b": 0.6, "c": 0.8, "d": 0.45}


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(line, *more, status=0):
        result = CliRunner().invoke(nsprolog, [*line.split(), *more], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "json" in line else result

    return call


def any_of(names, p):
    """The p-norm over the worlds in which some of the named facts hold."""
    labels = itertools.product(*[(1 - WEIGHTS[name], WEIGHTS[name]) for name in names])
    return sum(math.prod(world) ** p for world in list(labels)[1:]) ** (1 / p)


def test_a_hidden_power_is_learned_and_predicts_unseen_queries(cli):
    facts = " ".join(f"{weight}::f({name})." for name, weight in WEIGHTS.items())
    Path("a.pl").write_text(facts + " any(L) :- member(X, L), f(X).")
    rows = [f'"any([{",".join(g)}])",{any_of(g, 3)}' for g in ("ab", "ac", "bd", "abc")]
    Path("d.csv").write_text("\n".join(["query,target", *rows]))
    cli("train a.pl --data d.csv --semiring pnorm(p=1) --epochs 100 --out a.ckpt")
    found = cli("run a.pl --load a.ckpt --query any([a,b,c,d]) --query any([a,d]) --format json")
    expected = [any_of("abcd", 3), any_of("ad", 3)]
    assert [row["value"] for row in found["results"]] == pytest.approx(expected, abs=0.002)
    assert cli("evaluate a.pl --data d.csv --load a.ckpt --format json")["absolute_error"] < 0.002


def test_a_network_is_trained_measured_and_reported(cli):
    points = np.random.default_rng(0).normal(size=(60, 2))
    bits = points[:, 0] > 0
    np.save("x.npy", points + np.where(bits, 1, -1)[:, None])
    Path("a.pl").write_text(
        """:- network(net, 'torch.nn':'Linear'(2, 2), [logits]).
        nn(net, [X], B, [0, 1]) :: bit(X, B).
        total(X, Y, S) :- bit(X, A), bit(Y, B), S is A + B."""
    )
    rows = [
        f"total(tensor(x({i})), tensor(x({i + 1})), {bits[i : i + 2].sum()})." for i in range(59)
    ]
    Path("train.pl").write_text("\n".join(rows[:40]))
    Path("test.pl").write_text("\n".join(rows[41:]))
    common = "a.pl --tensor x=x.npy --predict -1 --format json"
    summary = cli(
        f"train {common} --data train.pl --validation test.pl --epochs 12 --lr 0.5 --out a.ckpt",
        *["--metrics", "m.csv", "--plot", "m.svg"],
    )
    figures = cli(f"evaluate {common} --data test.pl --load a.ckpt")
    assert figures["accuracy"] == summary["validation_accuracy"] > 0.85
    history = list(csv.DictReader(Path("m.csv").read_text().splitlines()))
    assert len(history) == 12
    assert min(float(row["validation_loss"]) for row in history) == pytest.approx(figures["loss"])
    assert "<svg" in Path("m.svg").read_text()


def test_the_bayesian_network_example_nears_the_weights_that_made_its_data(cli):
    files = [str(BAYES / "lawn.pl"), "--data", str(BAYES / "days.ev")]
    cli("train --epochs 6 --lr 0.3 --out a.ckpt --learned b.pl", *files)
    lines = re.findall(r"(?m)^([\d.]+)::.*% ([\d.]+)$", Path("b.pl").read_text())
    assert len(lines) == 7
    for learned, true in lines:
        assert float(learned) == pytest.approx(float(true), abs=0.15)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("--data bad.csv --out a", 1, "bad.csv:3:1: "),
        ("--data absent.csv --out a", 1, "absent.csv"),
        ("--data d.csv --out a --plot a.doc", 1, "end its name in .png"),
        ("--data d.csv --out a --metrics no/m.csv", 1, "there is no folder no"),
        ("--data d.csv --out a --load d.csv", 1, "d.csv is damaged or is not a checkpoint"),
        ("--data d.csv --out a --learned a.pl", 2, "a.pl is named twice"),
        ("--data d.csv --out a --load b --metrics b", 2, "b is named twice"),
        ("--data d.csv --out a --patience 2", 2, "needs --validation"),
        ("--data d.csv --out a --tensor x", 2, "NAME=FILE"),
    ],
)
def test_faults_are_reported_before_anything_is_written(cli, line, status, message):
    Path("a.pl").write_text("t(_)::a.")
    Path("d.csv").write_text("query\na\n")
    Path("bad.csv").write_text("query\na\nb\n")
    assert message in cli(f"train a.pl {line}", status=status).stderr
    assert len(list(Path().iterdir())) == 3
