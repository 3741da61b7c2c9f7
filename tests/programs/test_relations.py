"""The example that learns how relations compose, and the README's command."""

import gzip
import json
import re
import runpy
import sys
from functools import reduce
from itertools import product
from pathlib import Path
from random import Random

import pytest
import torch
from click.testing import CliRunner

from nsprolog import Model, Program
from nsprolog.analysis.composition import composition_rules
from nsprolog.cli.check import check
from nsprolog.training import save_model

FOLDER = Path(__file__).parents[2] / "programs" / "relations"
# The symmetries of a triangle, which do not commute.
TURNS = {
    "stay": (0, 1, 2),
    "Left turn": (1, 2, 0),
    "right-turn": (2, 0, 1),
    "flip.a": (0, 2, 1),
    "flip_b": (2, 1, 0),
    "3": (1, 0, 2),
}
NAMES = {turn: name for name, turn in TURNS.items()}


@pytest.fixture
def run(monkeypatch, capsys):
    def run(script, *arguments):
        monkeypatch.syspath_prepend(FOLDER)
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(FOLDER / script), run_name="__main__")
        return capsys.readouterr().out

    yield run
    sys.modules.pop("train", None)


def composed(first, second):
    return NAMES[tuple(TURNS[second][corner] for corner in TURNS[first])]


def line(word, random):
    nodes = random.sample("abcdefghijkl", len(word) + 1)
    edges = [[nodes[at], name, nodes[at + 1]] for at, name in enumerate(word)]
    random.shuffle(edges)
    answer = reduce(composed, word)
    return json.dumps({"edges": edges, "query": [nodes[0], nodes[-1]], "answer": answer}) + "\n"


def test_the_learned_semiring_beats_probability_on_long_chains(run):
    printed = run("kinship.py", "--quick")
    probability, learned = map(float, re.findall(r"held-out accuracy, .*: ([\d.]+)%", printed))
    assert learned >= 90 and probability <= 50


def test_a_folder_teaches_a_group_whose_table_check_prints(run, tmp_path):
    random, names = Random(0), list(TURNS)
    (tmp_path / "train.jsonl").write_text("".join(line(w, random) for w in product(names, names)))
    for length in (10, 3):
        text = "".join(line(random.choices(names, k=length), random) for _ in range(20))
        (tmp_path / f"test_{length}.jsonl.gz").write_bytes(gzip.compress(text.encode()))
    kept = str(tmp_path / "kept.ckpt")
    assert run("train.py", tmp_path, "--out", kept) == "test_3: 1.000\ntest_10: 1.000\n"

    printed = CliRunner().invoke(check, [str(FOLDER / "relations.pl"), "--load", kept]).output
    expected = {f"{a}, {b} -> {composed(a, b)}" for a, b in product(names, names)}
    assert set(re.findall(r"^(.* -> .*)\t", printed, re.M)) == expected
    assert re.search(r"commutativity_mul:.*given up", printed)


@pytest.mark.parametrize(
    "text, cause",
    [(None, "has no train.jsonl"), ("", "holds no graphs"), ('\n{"edges": []}', "train.jsonl:2: ")],
)
def test_a_faulty_folder_is_named(run, tmp_path, text, cause):
    if text is not None:
        (tmp_path / "train.jsonl").write_text(text)
    with pytest.raises(SystemExit, match=cause):
        run("train.py", tmp_path)


def test_a_rule_lists_its_strong_results_in_order(tmp_path):
    text = """:- semantics(proofs). :- semiring(bilinear(relations=4, saturation=0)).
    embed(relation(R)) :: step(R) :- member(R, [c, a, b])."""
    (tmp_path / "steps.pl").write_text(text)
    model = Model(Program.from_string(text))
    assert composition_rules(model) == []
    c, a, b = (model.elements.places[f"relation({name})"] for name in "cab")
    logits = model.semiring.logits.data.fill_(-20)
    logits[a, b, [a, b, c]] = torch.tensor([0.5, 0.04, 0.8]).logit()
    assert list(map(str, composition_rules(model))) == ["a, b -> c | a"]

    save_model(model, kept := str(tmp_path / "kept.ckpt"))
    arguments = [str(tmp_path / "steps.pl"), "--load", kept, "--format", "json"]
    [rule] = json.loads(CliRunner().invoke(check, arguments).output)["rules"]
    assert rule == {"first": "a", "second": "b", "results": pytest.approx({"c": 0.8, "a": 0.5})}
