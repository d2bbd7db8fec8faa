"""A device without hardware, for running torch code under the rules of a GPU.

Its tensors keep their numbers on the host, but any operation that CUDA or Apple's GPUs would refuse, or get wrong,
raises `Unsafe`. Importing this registers the device for good, so use it in a process of its own.
"""

import torch
from torch.utils import _pytree as pytree
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("pretend")
DEVICE = torch.device("pretend", 0)
HOST = torch.device("cpu")
aten = torch.ops.aten
COPIES = (aten._to_copy.default, aten.copy_.default)
INDEXING = (aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default)


class Unsafe(BaseException):
    """Not an `Exception`, so that no fallback in the code under test can hide it."""


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, numbers):
        if numbers.dtype == torch.float64:
            raise Unsafe("float64 on the device")
        layout = {"strides": numbers.stride(), "storage_offset": numbers.storage_offset()}
        tensor = cls._make_wrapper_subclass(cls, numbers.shape, dtype=numbers.dtype, device=DEVICE, **layout)
        tensor.numbers = numbers
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), keywords=None):
        return compute(operation, arguments, keywords or {})

    def __repr__(self):
        return f"OnDevice({self.numbers})"

    def __format__(self, specification):
        return format(self.numbers, specification)

    def __deepcopy__(self, memo):
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        return torch.nn.Parameter(copy, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copy

    def numpy(self):
        raise Unsafe("numpy() of a tensor on the device")

    def tolist(self):
        return self.numbers.tolist()


def compute(operation, arguments, keywords):
    """Do an operation on the host, and put its results where a real device would."""
    tensors = [leaf for leaf in pytree.tree_leaves((arguments, keywords)) if isinstance(leaf, torch.Tensor)]
    destination = keywords.get("device")
    if destination is None:
        ends_on_device = any(isinstance(tensor, OnDevice) for tensor in tensors)
    else:
        ends_on_device = torch.device(destination).type == DEVICE.type
        keywords = keywords | {"device": HOST}
    if operation in COPIES:
        check_copy(operation, arguments, keywords, ends_on_device)
    elif ends_on_device:
        check_operands(operation, arguments, keywords, tensors)

    on_host = pytree.tree_map_only(OnDevice, lambda tensor: tensor.numbers, (arguments, keywords))
    results = operation(*on_host[0], **on_host[1])
    if operation._schema.is_mutable:
        given = {id(getattr(tensor, "numbers", tensor)): tensor for tensor in tensors}
        return pytree.tree_map_only(torch.Tensor, lambda result: written(given, result), results)
    return pytree.tree_map_only(torch.Tensor, OnDevice, results) if ends_on_device else results


def written(given, result):
    """An operation in place returns the very tensor that it was given."""
    return given[id(result)] if id(result) in given else OnDevice(result)


def check_copy(operation, arguments, keywords, ends_on_device):
    if operation is aten.copy_.default:
        target, source, *rest = arguments
        ends_on_device, dtype, blocks = isinstance(target, OnDevice), target.dtype, not any(rest)
    else:
        (source,) = arguments
        dtype, blocks = keywords.get("dtype") or source.dtype, not keywords.get("non_blocking")
    if isinstance(source, OnDevice) != ends_on_device:
        if not blocks:
            raise Unsafe("a copy between host and device that does not block")
        if torch.float64 in (source.dtype, dtype):
            raise Unsafe("a copy between host and device from or to float64")


def check_operands(operation, arguments, keywords, tensors):
    """Only single numbers, and the indices into a tensor on the device, may come from the host."""
    if operation in INDEXING:
        tensors = [argument for argument in arguments if isinstance(argument, torch.Tensor)]
    if any(tensor.ndim and not isinstance(tensor, OnDevice) for tensor in tensors):
        raise Unsafe(f"{operation} mixes tensors on the host and on the device")
    if keywords.get("generator") is not None:
        raise Unsafe(f"{operation} draws on the device from a generator of the host")


# torch makes every new tensor through these two, and fills those of `torch.tensor` through the third.
@torch.library.impl("aten::empty.memory_format", "privateuseone")
def empty(size, *, dtype=None, memory_format=None, **placement):
    return OnDevice(torch.empty(size, dtype=dtype, memory_format=memory_format))


@torch.library.impl("aten::empty_strided", "privateuseone")
def empty_strided(size, stride, *, dtype=None, **placement):
    return OnDevice(torch.empty_strided(size, stride, dtype=dtype))


@torch.library.impl("aten::_copy_from", "privateuseone")
def copy_from(source, target, non_blocking=False):
    return compute(aten.copy_.default, (target, source, non_blocking), {})


@torch.library.impl("aten::arange.start_out", "privateuseone")
def arange(start, end, step=1, *, out):
    return OnDevice(torch.arange(start, end, step, dtype=out.dtype))
