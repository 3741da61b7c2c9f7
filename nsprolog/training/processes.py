"""The processes that train together under ``torchrun``. Alone, every method does nothing."""

import atexit
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from nsprolog.errors import TrainingError
from nsprolog.semirings.numerics import widest_dtype


class Processes:
    """This process's place in the default process group, if there is one."""

    def __init__(self, device: torch.device, alone: bool = False) -> None:
        joined = not alone and dist.is_available() and dist.is_initialized()
        self.rank = dist.get_rank() if joined else 0
        self.count = dist.get_world_size() if joined else 1
        self.device = device

    def copy_from_first(self, tensors: Iterable[Tensor]) -> None:
        """Give each tensor the value that it has in the first process."""
        for tensor in tensors if self.count > 1 else ():
            dense = tensor.detach().contiguous()
            with _contact():
                dist.broadcast(dense, 0)
            tensor.detach().copy_(dense)

    def bytes_from_first(self, content: bytes) -> bytes:
        """The first process's `content`, so that machines need no shared disk."""
        if self.count == 1:
            return content
        size = torch.tensor(len(content), device=self.device)
        self.copy_from_first([size])
        buffer = bytearray(content if self.rank == 0 else int(size))
        if buffer:
            tensor = torch.frombuffer(buffer, dtype=torch.uint8)
            shared = tensor.to(self.device)
            self.copy_from_first([shared])
            tensor.copy_(shared)
        return bytes(buffer)

    def total(self, numbers: Sequence[float]) -> list[float]:
        """Each number summed over the processes."""
        if self.count == 1:
            return list(numbers)
        tensor = torch.tensor(numbers, dtype=widest_dtype(self.device), device=self.device)
        with _contact():
            dist.all_reduce(tensor)
        return tensor.tolist()

    def parallel(self, objective: nn.Module) -> Callable[..., tuple[Tensor, Tensor]]:
        """The objective, made so that `backward` sums its gradients over the processes."""
        if self.count == 1:
            return objective
        # Goals differ in the parameters that they use.
        with _contact():
            share = _Share(objective, self.device)
            parallel = DistributedDataParallel(share, find_unused_parameters=True)
        return _contact()(parallel.__call__)

    def backward(self, objective: Tensor) -> None:
        """Set the gradients from a value that `parallel` gave."""
        if self.count > 1:
            with _contact():
                (objective * self.count).backward()  # DistributedDataParallel takes the mean
        elif objective.requires_grad:
            objective.backward()


class _Share(nn.Module):
    """One process's share of an objective.

    It always has a gradient, since the others would wait for ever for a process that had none.
    """

    def __init__(self, objective: nn.Module, device: torch.device) -> None:
        super().__init__()
        self.objective, self.zero = objective, nn.Parameter(torch.zeros((), device=device))

    def forward(self, indices: Sequence[int], batch_size: int) -> tuple[Tensor, Tensor]:
        loss, total = self.objective(indices, batch_size) if indices else (self.zero, self.zero)
        return loss.detach(), total + self.zero


def join_processes(device: torch.device) -> Processes:
    """Join the other processes, if ``torchrun`` started this one."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized():
        with _contact():
            dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        # The group outlives the run: a second one would read the first one's addresses, and hang.
        atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    return Processes(device)


def local_device(name: str) -> torch.device:
    """The device of that name, once it is seen to work. Each local process takes its own GPU."""
    try:
        device = torch.device(name)
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as fault:
        reason = str(fault).splitlines()[0].split(". ")[0]
        raise TrainingError(f"cannot use the device {name}: {reason}") from None
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device


@contextmanager
def _contact() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as fault:
        reason = str(fault).splitlines()[0]
        raise TrainingError(f"no contact with the other training processes: {reason}") from None
