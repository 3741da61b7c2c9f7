"""No output replaces an input, another output or another program's checkpoint."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from click.testing import CliRunner
from PIL import Image

from nsprolog import Error, Model, Program
from nsprolog.cli.group import nsprolog
from nsprolog.training import load_model, save_model, train, write_program

PROGRAM = """:- consult(rules). :- csv_load("f.csv", f, w). :- sqlite_load("s.db").
:- consult("g.vtree"). :- consult("h-2.sdd"). :- consult("rules.dot").
:- network(net, "net.py":make, [weights("w.net.safetensors")]).
:- tensor(x, "x.npy"). :- tensor(y, "pictures").
t(_)::a. q :- a, f(k), g. query(q). query(a)."""
FILES = {
    "p.pl": PROGRAM,
    "rules.pl": "0.5::g.",
    "f.csv": "a,w\nk,0.3\n",
    "d.csv": "query,target\nq,0.1\n",
    "net.py": "import near_net\nfrom torch import nn\ndef make(): return nn.Linear(1, 1, False)",
    "other.pl": "t(_)::q.",
    **dict.fromkeys(["near_net.py", "g.vtree", "h-2.sdd", "rules.dot"], "\n"),
}
TRAIN = "train p.pl --data d.csv --epochs 1 "


def contents():
    files = (path for path in Path().rglob("*") if "__pycache__" not in path.parts)
    return {path: path.read_bytes() for path in files if path.is_file()}


def cli(line):
    return CliRunner().invoke(nsprolog, line.split(), catch_exceptions=False)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)
    with closing(sqlite3.connect("s.db")) as database:
        database.execute("CREATE TABLE rows (a)")
    np.save("x.npy", np.zeros(1)), np.save("z.npy", np.zeros(1))
    Path("pictures").mkdir()
    Image.new("L", (1, 1)).save("pictures/0.png")
    safetensors.torch.save_file({"weight": torch.ones(1, 1)}, "w.net.safetensors")
    Path("link.pl").symlink_to("rules.pl")
    os.link("rules.pl", "twin.pl")
    train(Model(Program.from_file("other.pl")), ["q"], out="other.ckpt", epochs=1, progress=False)


@pytest.mark.parametrize(
    "line",
    [
        *(
            f"ground p.pl --out {name}"
            for name in "rules.pl link.pl twin.pl f.csv s.db net.py near_net.py x.npy".split()
        ),
        "ground p.pl --out w.net.safetensors",
        "ground p.pl --out other.ckpt",
        "ground p.pl --out g.sdd",
        "ground p.pl --out h.sdd",
        "draw p.pl --out rules.dot",
        "plot p.pl --beside count --out pictures/0.png",
        "plot p.pl --beside count --out pictures/00.png",
        TRAIN + "--out rules.pl --restart",
        TRAIN + "--out other.ckpt",
        TRAIN + "--out m.ckpt --metrics f.csv",
        TRAIN + "--out m.ckpt --metrics other.ckpt",
        TRAIN + "--out m.ckpt --metrics z.npy --tensor x=z.npy",
        TRAIN + "--out m.ckpt --learned link.pl",
        TRAIN + "--out m.ckpt --learned w.pl",
        TRAIN + "--out m.ckpt --plot pictures/0.png",
        TRAIN + "--out m.net.safetensors --learned m.pl",
        TRAIN + "--out m.ckpt --metrics m.net.safetensors --learned m.pl",
    ],
)
def test_a_command_that_would_lose_a_file_writes_nothing(line):
    before = contents()
    assert cli(line).exit_code in (1, 2)
    assert contents() == before


CALLS = {
    "save_sdds": lambda model: model.program.save_sdds("g.sdd"),
    "draw": lambda model: model.program.draw().save("rules.dot"),
    "program": lambda model: write_program(model, "p.pl"),
    "side file": lambda model: write_program(model, "w.pl"),
    "tensor": lambda model: save_model(model, "x.npy"),
    "any file": lambda model: save_model(model, "z.npy"),
    "checkpoint": lambda model: save_model(model, "other.ckpt"),
    "data": lambda model: train(model, "d.csv", metrics="d.csv", epochs=1),
    "each other": lambda model: train(model, "d.csv", out="m", metrics="m", epochs=1),
    "later": lambda model: [train(model, "d.csv", epochs=1), write_program(model, "d.csv")],
}


@pytest.mark.parametrize("call", CALLS)
def test_nor_does_a_call(call):
    before, model = contents(), Model(Program.from_file("p.pl"))
    with pytest.raises(Error):
        CALLS[call](model)
    assert contents() == before


@pytest.mark.parametrize(
    "line",
    [
        "ground other.pl --query q --out old.pl",
        "ground other.pl --query q --out old.sdd",
        "draw other.pl --out old.dot",
        "plot other.pl --beside count --out old.svg",
        "train other.pl --data d.csv --epochs 1 --out /dev/null --metrics old.csv",
    ],
)
def test_a_full_disk_leaves_the_old_file(line):
    resource = pytest.importorskip("resource")
    Path(line.split()[-1]).write_text("old")
    before, limits = contents(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5, limits[1]))
    try:
        status = cli(line).exit_code
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, contents()) == (1, before)


def test_a_program_may_replace_its_own_outputs():
    line = "train other.pl --data d.csv --epochs 1 --out other.ckpt --learned l.pl --metrics m.csv"
    assert cli(line).exit_code == 0
    Path("l.pl").chmod(0o600)
    Path("other.pl").write_text("t(_)::q. t(_)::edited.")
    assert cli(line).exit_code == cli(line + " --load other.ckpt").exit_code == 0
    assert "edited" in Path("l.pl").read_text() and Path("l.pl").stat().st_mode & 0o777 == 0o600
    save_model(load_model(Program.from_file("other.pl"), "other.ckpt"), "other.ckpt")
    assert cli(TRAIN + "--out other.ckpt --restart").exit_code == 0
