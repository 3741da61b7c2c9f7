"""Sparse tensors in safetensors files, which hold only dense ones.

A sparse tensor NAME is stored as ``NAME:indices``, ``NAME:values`` and ``NAME:shape``.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from nsprolog.errors import DataError

_PARTS = ":indices", ":values", ":shape"


def with_sparse_split(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors, with each sparse one as its three parts.

    >>> list(with_sparse_split({"a": torch.eye(2).to_sparse()}))
    ['a:indices', 'a:values', 'a:shape']
    """
    dense = {}
    for name, tensor in state.items():
        if tensor.layout == torch.strided:
            dense[name] = tensor
        else:
            entries = tensor.to_sparse_coo().coalesce()
            parts = entries.indices(), entries.values(), torch.tensor(entries.shape)
            dense.update({name + suffix: part for suffix, part in zip(_PARTS, parts)})
    return dense


def with_sparse_joined(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The inverse of `with_sparse_split`."""
    joined = dict(state)
    for name in [key.removesuffix(_PARTS[0]) for key in state if key.endswith(_PARTS[0])]:
        try:
            indices, values, shape = (joined.pop(name + suffix) for suffix in _PARTS)
            size = shape.tolist()
            joined[name] = torch.sparse_coo_tensor(indices, values, size, check_invariants=True)
        except (KeyError, RuntimeError, TypeError):
            raise DataError(f"the parts of the sparse tensor {name} do not fit together") from None
    return joined


def with_layouts_of(module: nn.Module, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A state that `module` can load. Its sparse buffers get room for the entries to come."""
    fitted = dict(state)
    for name, buffer in module.named_buffers():
        if buffer.layout != torch.strided and name in state:
            fitted[name] = state[name].to_sparse(layout=buffer.layout).to(buffer)
            owner, _, own_name = name.rpartition(".")
            setattr(module.get_submodule(owner), own_name, fitted[name].clone())
    return fitted
