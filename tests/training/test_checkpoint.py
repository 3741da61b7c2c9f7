import os
import pickle
from pathlib import Path

import pytest
import safetensors.torch
import torch
from torch import nn

from nsprolog import Model, Program, semirings
from nsprolog.errors import DataError
from nsprolog.io.outputs import write_files
from nsprolog.training import checkpoint, load_model, save_model, train
from nsprolog.training.checkpoint import Checkpoint, read_checkpoint
from tests.training.tiny import GOALS, tiny_model

FIXTURE = Path(__file__).with_name("version1.safetensors")
FIXTURE_PROGRAM = "t(_)::a. nn(net, [X])::b(X). q :- a. q :- b(tensor(x(0)))."


def test_a_version_1_file_still_loads():
    # It holds p = 2, the weight 0.3, and a network that returns 0.1 x + 0.4.
    options = {"networks": {"net": nn.Linear(1, 1)}, "tensors": {"x": torch.tensor([[2.0]])}}
    model = load_model(Program.from_string(FIXTURE_PROGRAM), FIXTURE, **options)
    assert model(["q"]).item() == pytest.approx((0.18**2 + 0.12**2 + 0.42**2) ** 0.5, rel=1e-5)
    assert read_checkpoint(FIXTURE).sections["optimizer"]


@pytest.mark.parametrize(
    "semiring",
    ["pnorm(p=[1, 2])", "algebra(dim=2)", "flow(dim=1)", "product(pnorm(p=2), maxtimes)"],
)
def test_a_checkpoint_rebuilds_its_semiring(tmp_path, semiring):
    program = Program.from_string("t(_)::a. 0.6::b. q :- a. q :- b.")
    model = Model(program, semiring=semiring)
    train(model, [("q", 0.2)], epochs=2, polish=0, out=tmp_path / "a")
    torch.testing.assert_close(load_model(program, tmp_path / "a")(["q"]), model(["q"]))


def test_every_truncation_and_changed_byte_is_refused():
    saved = Checkpoint({"semiring": "log"}, {"model": {"w": torch.arange(3.0)}})
    content = saved.to_bytes()
    for at in range(len(content)):
        changed = content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
        for damaged in content[:at], changed:
            with pytest.raises(DataError, match="^a.ckpt is "):
                Checkpoint.from_bytes(damaged, "a.ckpt")


def test_other_files_are_refused_with_the_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "VERSION", 2)
    newer = Checkpoint({}, {}).to_bytes()
    monkeypatch.undo()
    for content, message in [
        (newer, "version 2, and this nsprolog reads version 1"),
        (pickle.dumps({"model": 1}), "not a checkpoint"),
        (safetensors.torch.save({"w": torch.ones(1)}), "not an nsprolog checkpoint"),
    ]:
        with pytest.raises(DataError, match=message):
            Checkpoint.from_bytes(content, "a")
    with pytest.raises(DataError, match="cannot read the checkpoint"):
        read_checkpoint(tmp_path / "absent")


def test_a_checkpoint_cannot_name_python_code(tmp_path):
    code, mark = tmp_path / "code.py", tmp_path / "ran"
    code.write_text(f"open({str(mark)!r}, 'w').close()")
    saved = Checkpoint({"semiring": f"product(\"{code}\":'A', log)"}, {})
    (tmp_path / "a").write_bytes(saved.to_bytes())
    with pytest.raises(DataError, match="Python"):
        load_model(Program.from_string("a."), tmp_path / "a")
    assert not mark.exists()


def test_mismatches_are_refused_and_harmless_edits_are_not(tmp_path):
    def load(text, semiring=None, width=1):
        networks = {"net": nn.Linear(width, 1)}
        return load_model(Program.from_string(text), tmp_path / "a", semiring, networks=networks)

    program = Program.from_string("t(0.3)::a.")
    save_model(Model(program, {"net": nn.Linear(1, 1)}, "pnorm(p=3)"), tmp_path / "a")
    edited = load("0.5::b. t(_)::a. query(a).", "pnorm")
    assert (edited(["a"]).item(), edited.semiring.spec) == (pytest.approx(0.3), "pnorm(p=3.0)")
    for arguments, message in [
        (["t(_)::b."], r"has the t\(...\) weight a_.* which the program lacks"),
        (["t(_)::a. t(_)::b."], r"lacks the t\(...\) weight b_"),
        (["t(_)::a.", None, 2], r"net.weight has the shape \[1, 1\] there and \[1, 2\] here"),
        (["t(_)::a.", "maxtimes"], r"holds the learned semiring pnorm\(p=3.0\), not maxtimes"),
    ]:
        with pytest.raises(DataError, match=message):
            load(*arguments)


def test_weights_learned_under_a_fixed_semiring_serve_any_other(tmp_path):
    save_model(Model(Program.from_string("t(0.3)::a. 0.6::b.")), tmp_path / "a")
    program = Program.from_string("t(_)::a. 0.6::b. q :- a. q :- b.")
    for semiring, value in ("maxtimes", 0.42), ("pnorm(p=2)", 0.2232**0.5):
        assert load_model(program, tmp_path / "a", semiring)(["q"]).item() == pytest.approx(value)


def test_a_semiring_of_ones_own_must_be_named_again(tmp_path):
    class Mine(semirings.MaxTimes):
        pass

    program = Program.from_string(":- semiring(log). t(0.3)::a.")
    save_model(Model(program, semiring=Mine()), tmp_path / "a")
    with pytest.raises(DataError, match="name it again"):
        load_model(program, tmp_path / "a")
    assert load_model(program, tmp_path / "a", Mine())(["a"]).item() == pytest.approx(0.3)


def test_tied_weights_are_saved(tmp_path):
    shared = nn.Linear(4, 4)
    train(tiny_model(shared, shared), GOALS, epochs=1, out=tmp_path / "a")
    state = read_checkpoint(tmp_path / "a").sections["model"]
    assert state["networks.net.1.weight"].equal(state["networks.net.2.weight"])


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "a"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(DataError, match="No space left"):
        write_files([(path, b"new")])
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
