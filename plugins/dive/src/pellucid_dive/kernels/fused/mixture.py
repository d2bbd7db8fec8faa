"""The log-sum-exps of the total correlation, without the batch x batch x latent tensor."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def _pairs(z, mean, log_variance, log_weights, codes, images, batch, latent, LATENT: tl.constexpr):
    """For pairs of a code and an image: the weighted log-densities, whole and by dimension, and two of their parts."""
    dimension = tl.arange(0, LATENT)[None, :]
    paired = (codes < batch) & (images < batch)
    inside = paired[:, None] & (dimension < latent)
    gap = tl.load(z + codes[:, None] * latent + dimension, inside, 0).to(tl.float32)
    gap -= tl.load(mean + images[:, None] * latent + dimension, inside, 0).to(tl.float32)
    spread = tl.load(log_variance + images[:, None] * latent + dimension, inside, 0).to(tl.float32)
    pull = gap * tl.exp(-spread)
    density = tl.where(inside, -0.5 * (gap * pull + spread + 1.8378770664093453), 0.0)  # The number is log(2 pi).
    weight = tl.where(paired, tl.load(log_weights + codes * batch + images, paired, 0).to(tl.float32), -float("inf"))
    return tl.sum(density, 1) + weight, density + weight[:, None], gap, pull


@triton.jit
def mixture_kernel(
    z, mean, log_variance, log_weights, joint, marginals, batch, latent, PAIRS: tl.constexpr, LATENT: tl.constexpr
):
    code = tl.program_id(0).to(tl.int64)
    dimension = tl.arange(0, LATENT)
    # Each sum is kept relative to the highest term so far.
    top = tl.full((1,), -float("inf"), tl.float32)
    total = tl.zeros((1,), tl.float32)
    tops = tl.full((LATENT,), -float("inf"), tl.float32)
    totals = tl.zeros((LATENT,), tl.float32)
    for first in range(0, batch, PAIRS):
        images = (first + tl.arange(0, PAIRS)).to(tl.int64)
        whole, each, _, _ = _pairs(z, mean, log_variance, log_weights, code + 0 * images, images, batch, latent, LATENT)
        higher = tl.maximum(top, tl.max(whole, 0))
        highers = tl.maximum(tops, tl.max(each, 0))
        total = total * tl.exp(top - higher) + tl.sum(tl.exp(whole - higher), 0)
        totals = totals * tl.exp(tops - highers) + tl.sum(tl.exp(each - highers[None, :]), 0)
        top, tops = higher, highers
    tl.store(joint + code + tl.arange(0, 1), top + tl.log(total))
    tl.store(marginals + code * latent + dimension, tops + tl.log(totals), dimension < latent)


@triton.jit
def mixture_backward_kernel(
    z, mean, log_variance, log_weights, joint, marginals, joint_slope, marginal_slopes, out, variance_out,
    batch, latent, OF_CODES: tl.constexpr, PAIRS: tl.constexpr, LATENT: tl.constexpr,
):  # fmt: skip
    """One program sums over all images for a code, or over all codes for an image, so none needs atomic adds."""
    program = tl.program_id(0).to(tl.int64)
    dimension = tl.arange(0, LATENT)
    pulls = tl.zeros((LATENT,), tl.float32)
    spreads = tl.zeros((LATENT,), tl.float32)
    for first in range(0, batch, PAIRS):
        others = (first + tl.arange(0, PAIRS)).to(tl.int64)
        codes = others
        images = program + 0 * others
        if OF_CODES:
            codes, images = images, others
        whole, each, gap, pull = _pairs(z, mean, log_variance, log_weights, codes, images, batch, latent, LATENT)
        place = codes[:, None] * latent + dimension[None, :]
        inside = (codes < batch)[:, None] & (dimension < latent)[None, :]
        share = tl.exp(whole - tl.load(joint + codes, codes < batch, 0))
        share *= tl.load(joint_slope + codes, codes < batch, 0)
        shares = tl.exp(each - tl.load(marginals + place, inside, 0)) * tl.load(marginal_slopes + place, inside, 0)
        slope = share[:, None] + shares
        pulls += tl.sum(slope * pull, 0)
        spreads += tl.sum(slope * 0.5 * (gap * pull - 1), 0)
    if OF_CODES:
        tl.store(out + program * latent + dimension, -pulls, dimension < latent)
    else:
        tl.store(out + program * latent + dimension, pulls, dimension < latent)
        tl.store(variance_out + program * latent + dimension, spreads, dimension < latent)


def _tile(z: Tensor) -> dict[str, int]:
    latent = triton.next_power_of_2(z.shape[1])
    return {"LATENT": latent, "PAIRS": max(2, min(64, 4096 // latent))}


class _Mixture(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        z = inputs[0]
        joint = z.new_empty(len(z), dtype=torch.float32)
        marginals = torch.empty_like(z, dtype=torch.float32)
        mixture_kernel[(len(z),)](*inputs, joint, marginals, *z.shape, **_tile(z))
        ctx.save_for_backward(*inputs, joint, marginals)
        return joint, marginals

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        z = ctx.saved_tensors[0]
        inputs = *ctx.saved_tensors, *(slope.contiguous() for slope in upstream)
        of_z, of_mean, of_variance = map(torch.empty_like, ctx.saved_tensors[:3])
        for out, of_codes in ((of_z, True), (of_mean, False)):
            mixture_backward_kernel[(len(z),)](*inputs, out, of_variance, *z.shape, OF_CODES=of_codes, **_tile(z))
        return of_z, of_mean, of_variance, None


def mixture_log_densities(z: Tensor, mean: Tensor, log_variance: Tensor, log_weights: Tensor) -> tuple[Tensor, Tensor]:
    joint, marginals = _Mixture.apply(*(tensor.contiguous() for tensor in (z, mean, log_variance, log_weights)))
    return joint.to(z.dtype), marginals.to(z.dtype)
