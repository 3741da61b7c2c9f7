"""Each example that trains on handwriting learns, in its quick form."""

import re
import runpy
import sys
from pathlib import Path

import pytest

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


@pytest.mark.parametrize("script", sorted(PROGRAMS.glob("*/train.py")), ids=lambda p: p.parent.name)
def test_example_learns(script, monkeypatch, capsys):
    line, floor = FLOORS[script.parent.name]
    monkeypatch.setattr(sys, "path", list(sys.path))

    def accuracy(seed):
        monkeypatch.setattr(sys, "argv", [str(script), "--quick", "--seed", str(seed)])
        runpy.run_path(str(script), run_name="__main__")
        return float(re.search(rf"held-out {line}: +([\d.]+)%", capsys.readouterr().out)[1])

    # A rare start ends in a local optimum, and a machine's rounding can decide which one does.
    assert accuracy(seed=0) >= floor or accuracy(seed=1) >= floor
