"""A stand-in accelerator. Importing this changes torch for good, so only a child process does.

Its tensors hold CPU numbers and report another device. It imposes CUDA's rule that devices do not
mix, but for 0-d CPU tensors and CPU indices; and, if `has_float64` is cleared, MPS's rule too.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("standin")
torch.standin.get_amp_supported_dtype = lambda: [torch.float16]
torch.standin._is_in_bad_fork = lambda: False
torch.standin.manual_seed_all = lambda seed: None
torch.autograd.set_multithreading_enabled(False)
torch.__future__.set_overwrite_module_params_on_conversion(True)

DEVICE, aten = torch.device("standin", 0), torch.ops.aten
COPIES = aten.copy_, aten._to_copy, aten.to, aten._has_compatible_shallow_copy_type
INDEXING = aten.index, aten.index_put_, aten.index_put, aten._index_put_impl_
has_float64 = True


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, numbers):
        if numbers.dtype == torch.float64 and not has_float64:
            raise TypeError("this device has no float64")
        layout = {"strides": numbers.stride(), "storage_offset": numbers.storage_offset()}
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, numbers.shape, dtype=numbers.dtype, device=DEVICE, **layout
        )
        tensor.numbers = numbers
        return tensor

    def tolist(self):
        return self.numbers.tolist()

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return run(operation, args, kwargs or {})


def is_standin(device):
    return device is not None and torch.device(device).type == DEVICE.type


def run(operation, args, kwargs):
    tensors = [x for x in pytree.tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    reads_device, target = any(isinstance(x, OnDevice) for x in tensors), kwargs.get("device")
    writes_device = reads_device if target is None else is_standin(target)
    if not (reads_device or writes_device):
        return operation(*args, **kwargs)
    family = operation.overloadpacket
    may_mix = family in COPIES or (family in INDEXING and isinstance(args[0], OnDevice))
    if reads_device and not may_mix and any(x.dim() and x.is_cpu for x in tensors):
        raise RuntimeError(f"Expected all tensors to be on the same device: {operation}")
    plain, named = pytree.tree_map_only(OnDevice, lambda x: x.numbers, (args, kwargs))
    result = operation(*plain, **named | ({} if target is None else {"device": "cpu"}))
    if operation._schema.is_mutable and isinstance(result, torch.Tensor):
        if isinstance(args[0], OnDevice) and args[0].shape != result.shape:
            return return_and_correct_aliasing(operation, args, kwargs, OnDevice(result))
        return args[0]
    return pytree.tree_map_only(torch.Tensor, OnDevice, result) if writes_device else result


class Operations(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return run(operation, args, kwargs or {})


class Constructors(TorchFunctionMode):
    """The calls that would make a tensor on the device without passing the dispatcher."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function is torch.Tensor.new_tensor and isinstance(args[0], OnDevice):
            return torch.tensor(args[1], dtype=kwargs.get("dtype", args[0].dtype)).to(DEVICE)
        if function in (torch.tensor, torch.as_tensor) and is_standin(kwargs.get("device")):
            if isinstance(args[0], torch.Tensor):
                return args[0].to(DEVICE, kwargs.get("dtype"))
            return function(*args, **kwargs | {"device": "cpu"}).to(DEVICE)
        indexes = function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__)
        if indexes and isinstance(args[0], OnDevice):
            parts = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = tuple(torch.tensor(x) if isinstance(x, list) else x for x in parts)
            args = (args[0], index, *map(torch.as_tensor, args[2:]))
        return function(*args, **kwargs)


Operations().__enter__()
Constructors().__enter__()
