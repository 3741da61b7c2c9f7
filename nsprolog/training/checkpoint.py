"""Checkpoints: one safetensors file, with a JSON header and a checksum over both."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor
from torch.nn.parameter import is_lazy

from nsprolog.errors import DataError
from nsprolog.io.inputs import note_input
from nsprolog.io.sparse import with_sparse_joined, with_sparse_split

FORMAT = "nsprolog"
VERSION = 1


class Checkpoint(NamedTuple):
    """The contents of a checkpoint file.

    header: the semiring's SPEC and, from the trainer, the state of the run.
    sections: ``model`` is the `state_dict` to use; the trainer adds ``optimizer`` and ``latest``.

    >>> saved = Checkpoint({"semiring": "log"}, {"model": {"w": torch.ones(2)}})
    >>> Checkpoint.from_bytes(saved.to_bytes(), "a.ckpt").sections
    {'model': {'w': tensor([1., 1.])}}
    """

    header: dict[str, Any]
    sections: Mapping[str, Mapping[str, Tensor]]

    def to_bytes(self) -> bytes:
        """The file's bytes."""
        tensors = {
            f"{section}.{name}": tensor
            for section, state in self.sections.items()
            for name, tensor in portable(state).items()
        }
        header = json.dumps(self.header)
        metadata = {"format": FORMAT, "version": str(VERSION), "header": header}
        return safetensors.torch.save(tensors, metadata | {"sha256": _digest(header, tensors)})

    @classmethod
    def from_bytes(cls, content: bytes, name: object) -> "Checkpoint":
        """Check and decode a file's bytes. `name` is the file's name in messages."""
        try:
            tensors = safetensors.torch.load(content)
        except (SafetensorError, KeyError, ValueError, RuntimeError) as fault:
            raise DataError(f"{name} is damaged or is not a checkpoint ({fault})") from None
        size = int.from_bytes(content[:8], "little")
        metadata = json.loads(content[8 : 8 + size]).get("__metadata__") or {}
        if metadata.get("format") != FORMAT:
            raise DataError(f"{name} is a safetensors file, but not an nsprolog checkpoint")
        if metadata.get("version") != str(VERSION):
            raise DataError(
                f"{name} is a checkpoint of version {metadata.get('version')}, "
                f"and this nsprolog reads version {VERSION}"
            )
        if metadata.get("sha256") != _digest(metadata.get("header", ""), tensors):
            raise DataError(f"{name} is damaged: its checksum does not match its contents")
        sections: dict[str, dict[str, Tensor]] = {"model": {}}
        tensors = with_sparse_joined(tensors)
        for key in sorted(tensors):
            section, _, rest = key.partition(".")
            sections.setdefault(section, {})[rest] = tensors[key]
        return cls(json.loads(metadata["header"]), sections)


def portable(state: Mapping[str, Any]) -> dict[str, Tensor]:
    """Dense copies on the CPU. safetensors refuses shared memory, such as tied weights have."""
    for name, value in state.items():
        if not isinstance(value, Tensor):
            raise DataError(f"{name} is not a tensor, so a checkpoint cannot hold it")
        if is_lazy(value):
            raise DataError(f"{name} is lazy and has no values yet; run the model once first")
    parts = with_sparse_split({name: value.detach().cpu() for name, value in state.items()})
    return {name: x.clone(memory_format=torch.contiguous_format) for name, x in parts.items()}


def read_checkpoint(path: str | Path) -> Checkpoint:
    """The checkpoint in a file, or a `DataError` that says why there is none."""
    note_input(path, content := read_bytes(path))
    return Checkpoint.from_bytes(content, path)


def read_bytes(path: str | Path) -> bytes:
    """A checkpoint file's bytes."""
    try:
        return Path(path).read_bytes()
    except OSError as fault:
        raise DataError(f"cannot read the checkpoint {path}: {fault.strerror}") from None


def _digest(header: str, tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(header.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"\n{name} {tensor.dtype} {list(tensor.shape)}\n".encode())
        if tensor.numel():
            digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
