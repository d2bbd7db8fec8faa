"""The two operations around each model call: a Triton kernel for CUDA tensors, and plain torch for all others."""

from typing import Any

import torch
from torch import Tensor

from pellucid.toolkit import Kernel


def _path_points(start: Tensor, shift: Tensor, rows: Tensor, nodes: Tensor) -> Tensor:
    """(rows x nodes, size): `start + node * shift` for each of these rows and each node."""
    return torch.addcmul(start[rows, None], nodes[:, None], shift[rows, None]).flatten(0, 1)


def _accumulate(sums: Tensor, rows: Tensor, weights: Tensor, gradients: Tensor) -> None:
    """To distinct `rows` of (paths, levels, size), add (rows x nodes, size) gradients by (levels, nodes) weights.

    The arithmetic is in the dtype of `sums`, whatever that of the gradients.
    """
    sums.index_add_(0, rows, weights @ gradients.to(sums.dtype).reshape(len(rows), weights.shape[1], -1))


def _numbers(device: Any, *shapes: tuple[int, ...]) -> list[Tensor]:
    random = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=random).to(device) for shape in shapes]


def _points_sample(device: Any) -> list[Tensor]:
    start, shift, nodes = _numbers(device, (3, 37), (3, 37), (5,))
    return [start, shift, torch.tensor([2, 0], device=device), nodes]


def _accumulate_sample(device: Any) -> list[Tensor]:
    sums, weights, gradients = _numbers(device, (3, 3, 37), (3, 5), (10, 37))
    return [sums, torch.tensor([2, 0], device=device), weights, gradients]


path_points = Kernel(_path_points, "pellucid_ig.kernels.fused:path_points", _points_sample)
accumulate = Kernel(_accumulate, "pellucid_ig.kernels.fused:accumulate", _accumulate_sample)
