"""Normalisation, modulation and Swish. A whole plane is held at once: two passes forward, and three back."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from pellucid_dive.kernels.twins import NORM_EPSILON


@triton.jit
def swish_kernel(
    x, scale, shift, out, upstream, scale_slope, shift_slope, planes, size,
    EPSILON: tl.constexpr, BACKWARD: tl.constexpr, PLANES: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    plane = tl.program_id(0).to(tl.int64) * PLANES + tl.arange(0, PLANES)
    pixel = tl.arange(0, BLOCK)
    place = plane[:, None] * size + pixel[None, :]
    inside = (plane < planes)[:, None] & (pixel < size)[None, :]
    values = tl.load(x + place, inside, 0).to(tl.float32)
    centred = tl.where(inside, values - tl.sum(values, 1)[:, None] / size, 0.0)
    inverse = tl.rsqrt(tl.sum(centred * centred, 1)[:, None] / size + EPSILON)
    normal = centred * inverse
    gain = tl.load(scale + plane, plane < planes, 0).to(tl.float32)[:, None]
    modulated = normal * gain + tl.load(shift + plane, plane < planes, 0).to(tl.float32)[:, None]
    gate = tl.sigmoid(modulated)
    if BACKWARD:
        slope = tl.load(upstream + place, inside, 0).to(tl.float32) * gate * (1 + modulated * (1 - gate))
        along = tl.sum(slope * normal, 1)
        level = tl.sum(slope, 1)
        tl.store(scale_slope + plane, along, plane < planes)
        tl.store(shift_slope + plane, level, plane < planes)
        tl.store(out + place, gain * inverse * (slope - (level[:, None] + normal * along[:, None]) / size), inside)
    else:
        tl.store(out + place, modulated * gate, inside)


def _launch(x: Tensor, scale: Tensor, shift: Tensor, upstream: Tensor | None) -> tuple[Tensor, ...]:
    planes = scale.numel()
    size = x[0, 0].numel()
    block = triton.next_power_of_2(size)
    together = max(1, 2048 // block)
    out = torch.empty_like(x)
    # The forward pass touches none of the last three.
    backward = (x, x, x) if upstream is None else (upstream, torch.empty_like(scale), torch.empty_like(shift))
    swish_kernel[(triton.cdiv(planes, together),)](
        *(x, scale, shift, out, *backward, planes, size),
        **{"EPSILON": NORM_EPSILON, "BACKWARD": upstream is not None, "PLANES": together, "BLOCK": block},
        num_warps=min(32, max(4, block // 512)),
    )
    return out, *backward[1:]


class _ModulatedSwish(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        ctx.save_for_backward(x, scale, shift)
        return _launch(x, scale, shift, None)[0]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, ...]:
        x, scale, shift = ctx.saved_tensors
        return _launch(x, scale, shift, upstream.contiguous())


def modulated_swish(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return _ModulatedSwish.apply(x.contiguous(), scale.contiguous(), shift.contiguous())
