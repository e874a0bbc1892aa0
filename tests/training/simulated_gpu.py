"""Enforces CUDA's placement rules on CPU tensors, so that placement is tested without a GPU."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode, resolve_name
from torch.utils._pytree import tree_leaves

SIMULATED_DEVICE = torch.device("cpu", 1)
"""The `device` of a tensor on the simulated GPU. With the type `cuda`, torch would load CUDA."""

_CROSS_DEVICE_FUNCTIONS = {
    Tensor.copy_,
    Tensor.data.__set__,
    torch._has_compatible_shallow_copy_type,
}


def _get_memory_owner(tensor):
    """Return the object that records the placement of `tensor` and of all its views."""
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage() if tensor.layout == torch.strided else tensor


def is_on_gpu(tensor):
    return getattr(_get_memory_owner(tensor), "is_on_simulated_gpu", False)


def _list_tensors(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


def _mark_as_on_gpu(result):
    for tensor in _list_tensors(result):
        _get_memory_owner(tensor).is_on_simulated_gpu = True
    return result


def _is_gpu_device(device):
    return torch.device(device).type == "cuda" or torch.device(device) == SIMULATED_DEVICE


def _convert_tensor(tensor, *args, **kwargs):
    """Return the simulated result of `tensor.to(*args, **kwargs)`."""
    device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
    if args and isinstance(args[0], Tensor):
        to_gpu = is_on_gpu(args[0])
    else:
        to_gpu = is_on_gpu(tensor) if device is None else _is_gpu_device(device)
    result = tensor.to(dtype or tensor.dtype, copy=to_gpu != is_on_gpu(tensor))
    return _mark_as_on_gpu(result) if to_gpu else result


def _list_operands(function, args, kwargs):
    """Return the tensors of a call that must be on one device."""
    if function in (Tensor.__getitem__, Tensor.__setitem__) and is_on_gpu(args[0]):
        return _list_tensors([args[0], args[2:]])  # Indices may be on the CPU.
    if function is torch.gru:
        return _list_tensors([args[0], args[2:]])  # A packed sequence's batch sizes are on the CPU.
    return _list_tensors([args, kwargs])


class SimulatedGpu(TorchFunctionMode):
    """A context in which `cuda` tensors are CPU tensors that are marked as being on a GPU.

    A call that mixes them with non-scalar CPU tensors, or converts them to numpy, raises an error.
    """

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is Tensor.to:
            return _convert_tensor(*args, **kwargs)
        if function is Tensor.cpu:
            return _convert_tensor(args[0], "cpu")
        if function in _CROSS_DEVICE_FUNCTIONS:
            return function(*args, **kwargs)
        if kwargs.get("device") is not None:
            result = function(*args, **kwargs | {"device": "cpu"})
            return _mark_as_on_gpu(result) if _is_gpu_device(kwargs["device"]) else result
        operands = _list_operands(function, args, kwargs)
        if not any(map(is_on_gpu, operands)):
            return function(*args, **kwargs)
        if function == Tensor.device.__get__:
            return SIMULATED_DEVICE
        if function in (Tensor.numpy, Tensor.__array__):
            raise TypeError("A GPU tensor cannot be converted to numpy.")
        if any(operand.dim() and not is_on_gpu(operand) for operand in operands):
            raise RuntimeError(f"{resolve_name(function)} got tensors on the GPU and on the CPU.")
        return _mark_as_on_gpu(function(*args, **kwargs))
