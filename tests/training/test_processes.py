import multiprocessing
import sys

import torch
import torch.distributed as dist

from nsprolog.training import train
from nsprolog.training.checkpoint import read_checkpoint
from tests.training.tiny import GOALS, tiny_model

SETTINGS = {"epochs": 3, "lr": 0.1, "progress": False}


def work(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    train(tiny_model(seed=rank), GOALS, GOALS, out=folder / "two", batch_size=1, **SETTINGS)
    dist.barrier()
    dist.destroy_process_group()  # gloo aborts if its threads outlive the interpreter


def test_two_processes_equal_one_with_the_doubled_batch(tmp_path, monkeypatch):
    # The last batch has one example, and only one goal uses the weight `rare`.
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    spawn = multiprocessing.get_context("spawn")
    workers = [spawn.Process(target=work, args=(rank, tmp_path), daemon=True) for rank in (0, 1)]
    for worker in workers:
        worker.start()
    train(tiny_model(), GOALS, GOALS, out=tmp_path / "one", batch_size=2, **SETTINGS)
    for worker in workers:
        worker.join(300)
    assert [worker.exitcode for worker in workers] == [0, 0]
    one, two = read_checkpoint(tmp_path / "one"), read_checkpoint(tmp_path / "two")
    torch.testing.assert_close(two.sections, one.sections)
    losses = [
        [e["validation_loss"] for e in saved.header["run"]["history"]] for saved in (one, two)
    ]
    torch.testing.assert_close(*losses)
