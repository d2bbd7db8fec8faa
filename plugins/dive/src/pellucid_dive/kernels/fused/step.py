"""The latent penalties, the mask and the Adam step, as one launch with a program for each image."""

import math

import triton
import triton.language as tl
from torch import Tensor

from pellucid_dive.kernels.twins import MEMORY, MOMENTUM, TINY


@triton.jit
def step_kernel(
    change, first, second, gradient, masks, rates, sparsity, diversity, step, count, latent,
    MOMENTUM: tl.constexpr, MEMORY: tl.constexpr, LOG_MOMENTUM: tl.constexpr, LOG_MEMORY: tl.constexpr,
    TINY: tl.constexpr, COUNT: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    slot = tl.arange(0, COUNT)
    column = tl.arange(0, BLOCK)
    row = tl.program_id(0).to(tl.int64) * count + slot
    real = slot < count
    place = row[:, None] * latent + column[None, :]

    products = tl.zeros((COUNT, COUNT), tl.float32)
    for start in range(0, latent, BLOCK):
        current = tl.load(change + place + start, real[:, None] & (column + start < latent)[None, :], 0).to(tl.float32)
        products += tl.sum(current[:, None, :] * current[None, :, :], 2)
    itself = slot[:, None] == slot[None, :]
    lengths = tl.sqrt(tl.sum(tl.where(itself, products, 0.0), 1) + TINY)
    cosines = tl.where(itself, 0.0, products / lengths[:, None] / lengths[None, :])
    squares = tl.sum(cosines * cosines, 1)
    # The gradient of Eq. 4 for each change is a mix of all the image's changes.
    weight = 2 * tl.load(diversity + row, real, 0).to(tl.float32) / (tl.sqrt(tl.sum(squares, 0) + TINY) * lengths)
    # Transposed, to be summed along the first axis: Triton turns a sum along the middle one into a TF32 product.
    mixing = weight[None, :] * tl.where(itself, -squares[None, :], cosines) / lengths[:, None]
    shrink = tl.load(sparsity + row, real, 0).to(tl.float32)[:, None]

    energy = tl.zeros((COUNT,), tl.float32)
    movable = tl.zeros((COUNT,), tl.float32)
    for start in range(0, latent, BLOCK):
        inside = real[:, None] & (column + start < latent)[None, :]
        current = tl.load(change + place + start, inside, 0).to(tl.float32)
        mask = tl.load(masks + slot[:, None] * latent + column[None, :] + start, inside, 0).to(tl.float32)
        total = tl.load(gradient + place + start, inside, 0).to(tl.float32)
        total += tl.where(current > 0, shrink, tl.where(current < 0, -shrink, 0.0))
        total = (total + tl.sum(mixing[:, :, None] * current[:, None, :], 0)) * mask
        past = tl.load(first + place + start, inside, 0).to(tl.float32)
        tl.store(first + place + start, MOMENTUM * past + (1 - MOMENTUM) * total, inside)
        energy += tl.sum(total * total, 1)
        movable += tl.sum(mask, 1)
    energy = MEMORY * tl.load(second + row, real, 0).to(tl.float32) + (1 - MEMORY) * energy / tl.maximum(movable, 1.0)
    tl.debug_barrier()  # All threads have read `change` and `second`, and written `first`.
    tl.store(second + row, energy, real)

    number = tl.load(step).to(tl.float32)
    size = tl.load(rates + row, real, 0).to(tl.float32) / (1 - tl.exp(number * LOG_MOMENTUM))
    size = size / (tl.sqrt(energy / (1 - tl.exp(number * LOG_MEMORY))) + TINY)
    for start in range(0, latent, BLOCK):
        inside = real[:, None] & (column + start < latent)[None, :]
        current = tl.load(change + place + start, inside, 0).to(tl.float32)
        momentum = tl.load(first + place + start, inside, 0).to(tl.float32)
        tl.store(change + place + start, current - size[:, None] * momentum, inside)


def latent_step(*tensors: Tensor) -> None:
    images, count, latent = tensors[0].shape
    slots = max(2, triton.next_power_of_2(count))
    dense = [tensor.contiguous() for tensor in tensors]
    step_kernel[(images,)](
        *(*dense, count, latent, MOMENTUM, MEMORY, math.log(MOMENTUM), math.log(MEMORY), TINY),
        COUNT=slots,
        BLOCK=max(2, min(triton.next_power_of_2(latent), 8192 // slots**2)),
    )
    for original, written in zip(tensors[:3], dense, strict=False):
        if written is not original:
            original.copy_(written)
