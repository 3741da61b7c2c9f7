"""The examples learn, in a quick form."""

import random
import re
import runpy
import sys
from pathlib import Path

import pytest

from nsprolog.errors import DataError

PROGRAMS = Path(__file__).parents[2] / "programs"
# A line of the output, and its least percentage. The comments give what guessing gets.
FLOORS = {
    "cards": ("card accuracy", 80),  # 25
    "digits": ("sum accuracy", 85),  # 10
    "formulas": ("formula accuracy", 75),  # under 15
    "long_addition": ("sum accuracy", 65),  # 1
    "noisy_labels": ("digit accuracy", 85),  # 10
    "sorting": ("lists of 3 sorted rightly", 60),  # 17
    "sudoku": ("grids judged rightly", 75),  # 50
}


@pytest.mark.parametrize("script", [PROGRAMS / name / "train.py" for name in FLOORS], ids=FLOORS)
def test_example_learns(script, monkeypatch, capsys):
    line, floor = FLOORS[script.parent.name]
    monkeypatch.setattr(sys, "path", list(sys.path))

    def accuracy(seed):
        monkeypatch.setattr(sys, "argv", [str(script), "--quick", "--seed", str(seed)])
        runpy.run_path(str(script), run_name="__main__")
        return float(re.search(rf"held-out {line}: +([\d.]+)%", capsys.readouterr().out)[1])

    # A rare start ends in a local optimum, and a machine's rounding can decide which one does.
    assert accuracy(seed=0) >= floor or accuracy(seed=1) >= floor


def test_links_are_ranked_in_a_graph_with_other_entities(tmp_path, monkeypatch, capsys):
    """Two steps to a parent are one to a grandparent. Friends are as near, and mean nothing."""
    for name, draw in ("kin", random.Random(0)), ("kin_ind", random.Random(1)):
        parent = {f"{name}{n}": f"{name}{draw.randrange(150)}" for n in range(150)}
        known = [(x, "parent", y) for x, y in parent.items()]
        known += [(x, "friend", draw.choice(list(parent))) for x in parent]
        asked = [(x, "grandparent", parent[y]) for x, y in parent.items()]
        files = {"train": known + asked[30:], "valid": asked[:15], "test": asked[15:30]}
        (tmp_path / name).mkdir()
        for file, triples in files.items():
            lines = "".join("\t".join(triple) + "\r\n" for triple in triples)
            (tmp_path / name / f"{file}.txt").write_text(lines + "\n", "utf-8-sig", newline="")
    script = str(PROGRAMS / "links" / "train.py")
    monkeypatch.setattr(sys, "argv", [script, str(tmp_path / "kin"), "--epochs", "4"])
    runpy.run_path(script, run_name="__main__")
    assert float(re.search(r"^mrr: (.*)", capsys.readouterr().out, re.M)[1]) > 0.8  # guessing: 0.04


@pytest.mark.parametrize(
    "text, found",
    [
        ("head\trelation\ttail\r\nAnn, Jr.\tis\tb\r\n", ("Ann, Jr.", "is", "b")),
        ('"a\tis\t"b\n', ('"a', "is", '"b')),
        ('# a note\n"a,1", is, b\n', ("a,1", "is", "b")),
        ("a,_1  is b\n", ("a,_1", "is", "b")),
        ("a,_1 is b,_2\n", "split in two ways"),
        ("a is b\n\nb is\n", "train.txt:3: expected"),
    ],
)
def test_triples_as_people_save_them(text, found, tmp_path):
    read = runpy.run_path(str(PROGRAMS / "links" / "train.py"))["read_triples"]
    (tmp_path / "train.txt").write_bytes(text.encode())
    if isinstance(found, tuple):
        assert read(tmp_path, "train") == [found]
    else:
        with pytest.raises(DataError, match=found):
            read(tmp_path, "train")
