"""Two nodes under torchrun, both on this machine. Each runs this file in a folder of its own."""

import math
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from nsprolog import Model, Program
from nsprolog.errors import TrainingError
from nsprolog.training import train
from nsprolog.training.checkpoint import read_checkpoint
from tests.training.tiny import GOALS, POINTS, tiny_model


def work(folder, rank, count):
    settings = {"epochs": 3, "lr": 0.1, "batch_size": 2 // count, "progress": False}
    # The last batch has one example, and only one goal uses the weight `rare`.
    train(tiny_model(seed=rank), GOALS, GOALS, out=folder / "network", **settings)
    polished = Model(Program.from_string("t(_)::a. 0.6::b. q :- a. q :- b."), semiring="pnorm")
    train(polished, [("a", 0.3), ("q", 0.5), ("b", 0.6)], out=folder / "polished", **settings)
    points = POINTS.index_fill(0, torch.tensor(4), math.nan)
    with pytest.raises(TrainingError, match="training stopped at step") as failure:
        train(tiny_model(points=points), GOALS, **settings)
    (folder / "failure").write_text(str(failure.value))


def test_two_nodes_equal_one_process_with_the_doubled_batch(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    folders, nodes = [tmp_path / "first", tmp_path / "second"], []
    try:
        for rank, folder in enumerate(folders):
            folder.mkdir()
            command = [*torchrun, f"--node-rank={rank}", __file__]
            nodes.append(subprocess.Popen(command, cwd=folder, env=environment))
        work(tmp_path, 0, 1)
        assert [node.wait(240) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()
    for name in "network", "polished":
        one, two = read_checkpoint(tmp_path / name), read_checkpoint(folders[0] / name)
        torch.testing.assert_close(two.sections, one.sections)
        histories = [[e | {"seconds": 0} for e in c.header["run"]["history"]] for c in (one, two)]
        torch.testing.assert_close(*histories)
    assert [path.name for path in folders[1].iterdir()] == ["failure"]
    named, other = sorted(((folder / "failure").read_text() for folder in folders), reverse=True)
    assert named == (tmp_path / "failure").read_text() and "another process" in other


if __name__ == "__main__":
    work(Path(), int(os.environ["RANK"]), 2)
