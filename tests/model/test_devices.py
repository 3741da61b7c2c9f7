"""The rules of CUDA and MPS, imposed by a stand-in that computes on the CPU."""

import subprocess
import sys
from pathlib import Path


def test_every_family_keeps_to_an_accelerators_rules(tmp_path):
    code = "import sys; from tests.model.on_device import failures; print(*failures(sys.argv[1]))"
    command = [sys.executable, "-c", code, tmp_path / "model.ckpt"]
    run = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert (run.returncode, run.stdout.strip()) == (0, ""), run.stdout + run.stderr
