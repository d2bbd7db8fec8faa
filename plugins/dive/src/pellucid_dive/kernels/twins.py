"""The hot operations in plain torch."""

import math

import torch
from torch import Tensor
from torch.nn import functional

NORM_EPSILON = 1e-5
TINY = 1e-12
MOMENTUM, MEMORY = 0.5, 0.9  # Adam's betas. A search is a few dozen steps, so both are short.


def modulated_swish(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """Swish of instance-normalised `x` (images, channels, height, width), modulated by (images, channels)."""
    planes = scale.numel()
    # With every plane as a group of its own, one call both normalises and modulates.
    flat = torch.group_norm(x.reshape(1, planes, -1), planes, scale.reshape(-1), shift.reshape(-1), NORM_EPSILON)
    return functional.silu(flat).view(x.shape)


def mixture_log_densities(z: Tensor, mean: Tensor, log_variance: Tensor, log_weights: Tensor) -> tuple[Tensor, Tensor]:
    """The log-density of each z[i] under the mixture of all rows' Gaussians, weighted by `log_weights[i]`.

    Returns it for whole vectors (batch,), and for each dimension alone (batch, latent).
    """
    densities = -0.5 * ((z[:, None] - mean) ** 2 * torch.exp(-log_variance) + log_variance + math.log(2 * math.pi))
    return (densities.sum(2) + log_weights).logsumexp(1), (densities + log_weights[:, :, None]).logsumexp(1)


def latent_step(
    change: Tensor,
    first: Tensor,
    second: Tensor,
    gradient: Tensor,
    masks: Tensor,
    rates: Tensor,
    sparsity: Tensor,
    diversity: Tensor,
    step: Tensor,
) -> None:
    """Add the gradients of the latent penalties to `gradient`, and take one masked Adam step in place.

    `change`, Adam's `first` moment and `gradient` are (images, count, latent), and `masks` is (count, latent). The
    `second` moment, `rates` and the two weights are (images, count): with a moment for each dimension, those that do
    not matter would move as fast as those that do. `step` is a scalar that counts from 1.
    """
    lengths = (change.square().sum(2, keepdim=True) + TINY).sqrt()
    unit = change / lengths
    cosines = unit @ unit.mT * (1 - torch.eye(change.shape[1], device=change.device, dtype=change.dtype))
    spread = (cosines.square().sum((1, 2), keepdim=True) + TINY).sqrt()
    apart = 2 * (cosines @ unit - cosines.square().sum(2, keepdim=True) * unit) / (spread * lengths)
    total = (gradient + sparsity[..., None] * change.sign() + diversity[..., None] * apart) * masks
    first.lerp_(total, 1 - MOMENTUM)
    second.lerp_(total.square().sum(2) / masks.sum(1).clamp_min(1), 1 - MEMORY)
    sizes = rates / (1 - MOMENTUM**step) / ((second / (1 - MEMORY**step)).sqrt() + TINY)
    change.sub_(sizes[..., None] * first)
