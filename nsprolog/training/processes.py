"""The processes that train together under ``torchrun``. Alone, every method does nothing."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import torch
import torch.distributed as dist
from torch import Tensor, nn

from nsprolog.errors import TrainingError


class Processes:
    """This process's place in the default process group, if there is one."""

    def __init__(self, device: torch.device) -> None:
        joined = dist.is_available() and dist.is_initialized()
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
        tensor = torch.tensor(numbers, dtype=torch.float64, device=self.device)
        with _contact():
            dist.all_reduce(tensor)
        return tensor.tolist()

    def sum_gradients(self, parameters: Sequence[nn.Parameter]) -> None:
        """Sum the gradients over the processes.

        Goals differ in the parameters that they use. One that no process used keeps no gradient,
        so the optimiser skips it just as it would in a single process.
        """
        if self.count == 1:
            return
        users = self.total([p.grad is not None for p in parameters])
        by_type: dict[torch.dtype, list[Tensor]] = {}
        for parameter, used in zip(parameters, users):
            if used:
                if parameter.grad is None:
                    parameter.grad = torch.zeros_like(parameter)
                by_type.setdefault(parameter.dtype, []).append(parameter.grad)
        for gradients in by_type.values():
            flat = torch.cat([gradient.flatten() for gradient in gradients])
            with _contact():
                dist.all_reduce(flat)
            for gradient, part in zip(gradients, flat.split([g.numel() for g in gradients])):
                gradient.copy_(part.view(gradient.shape))


@contextmanager
def process_group(device: torch.device) -> Iterator[Processes]:
    """Join the other processes for a while, if ``torchrun`` started this one."""
    join = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized()
    if join:
        with _contact():
            dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Processes(device)
    finally:
        if join:
            dist.destroy_process_group()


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
