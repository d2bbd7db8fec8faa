"""Copies between the host and a device, in the ways that are safe on every device.

Apple's GPUs have no float64, and garble a copy that changes the dtype on its way. A copy that does not block may read
its source after that has been freed or overwritten.
"""

import numpy as np
import torch
from torch import Tensor


def to_device(tensor: Tensor, device: torch.device | str, dtype: torch.dtype) -> Tensor:
    """The tensor on `device` and in `dtype`. Between host and device, the dtype changes on the host."""
    if tensor.device.type == "cpu":
        return tensor.to(dtype).to(device)
    return tensor.to(device).to(dtype)


def tensor_like(array: np.ndarray, tensor: Tensor) -> Tensor:
    """A copy of the array, on the tensor's device and in its dtype."""
    return to_device(torch.from_numpy(array.copy()), tensor.device, tensor.dtype)
