"""Checkpoints of format 1, as nsprolog 0.1.0 wrote them, give the values that it gave."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from nsprolog import Model, Program
from nsprolog.training import load_model, train

FOLDER = Path(__file__).with_name("format1")
VALUES = json.loads((FOLDER / "values.json").read_text())
TENSORS = {"x": torch.tensor([[0.5, -1.0], [2.0, 0.25]])}


def assert_values(model, name):
    for goal, expected in VALUES[name].items():
        assert model.solve([goal])[goal] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", sorted(VALUES.keys() - {"unfinished"}))
def test_each_family_loads_with_its_values(name):
    program = Program.from_file(FOLDER / "program.pl")
    assert_values(load_model(program, FOLDER / f"{name}.safetensors", tensors=TENSORS), name)


def test_an_unfinished_run_resumes(tmp_path):
    out = shutil.copy(FOLDER / "unfinished.safetensors", tmp_path)
    torch.manual_seed(1)  # the run began from another seed, so a fresh start would differ
    model = Model(Program.from_file(FOLDER / "program.pl"), tensors=TENSORS)
    data = [("q", 0.3), ("r", 0.6), ("total(2)", 0.5)]
    train(model, data, out=out, epochs=6, batch_size=2, progress=False)
    assert_values(model, "unfinished")
