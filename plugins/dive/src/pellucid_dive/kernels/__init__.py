"""The three operations on DiVE's hot path: a Triton kernel for CUDA tensors, and a torch twin for all others."""

from typing import Any

import torch
from torch import Tensor

from pellucid.toolkit import Kernel
from pellucid_dive.kernels import twins


def _numbers(device: Any, *shapes: tuple[int, ...]) -> list[Tensor]:
    random = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=random).to(device) for shape in shapes]


def _swish_sample(device: Any) -> list[Tensor]:
    return [tensor.requires_grad_() for tensor in _numbers(device, (2, 3, 5, 7), (2, 3), (2, 3))]


def _mixture_sample(device: Any) -> list[Tensor]:
    *gaussians, log_weights = _numbers(device, (5, 3), (5, 3), (5, 3), (5, 5))
    return [*(tensor.requires_grad_() for tensor in gaussians), log_weights]


def _step_sample(device: Any) -> list[Tensor]:
    change, first, gradient, masks, *weights = _numbers(device, *[(2, 3, 7)] * 3, (3, 7), *[(2, 3)] * 4)
    second, rates, sparsity, diversity = (weight.abs() for weight in weights)
    return [change, first, second, gradient, (masks > -1).float(), rates, sparsity, diversity, change.new_full((), 2)]


_FUSED = "pellucid_dive.kernels.fused"
modulated_swish = Kernel(twins.modulated_swish, f"{_FUSED}.swish:modulated_swish", _swish_sample)
mixture_log_densities = Kernel(twins.mixture_log_densities, f"{_FUSED}.mixture:mixture_log_densities", _mixture_sample)
latent_step = Kernel(twins.latent_step, f"{_FUSED}.step:latent_step", _step_sample)
