"""Each example that trains on handwriting runs, at a tiny size. None is expected to learn."""

import re
import runpy
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parents[2] / "programs"


@pytest.mark.parametrize("script", sorted(PROGRAMS.glob("*/train.py")), ids=lambda p: p.parent.name)
def test_example_runs(script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script), "--quick"])
    monkeypatch.setattr(sys, "path", list(sys.path))
    runpy.run_path(str(script), run_name="__main__")
    assert re.search(r"held-out .*: +\d+\.\d+%", capsys.readouterr().out)
