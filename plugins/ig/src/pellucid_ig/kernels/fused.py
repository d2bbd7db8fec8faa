"""The Triton kernels. Each reads and writes the large matrix once, and makes no other."""

import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def points_kernel(start, shift, rows, nodes, out, count, size, NODES: tl.constexpr, BLOCK: tl.constexpr):
    blocks = tl.cdiv(size, BLOCK)
    groups = tl.cdiv(count, NODES)
    program = tl.program_id(0).to(tl.int64)
    columns = program % blocks * BLOCK + tl.arange(0, BLOCK)
    steps = program // blocks % groups * NODES + tl.arange(0, NODES)
    path = program // blocks // groups
    source = tl.load(rows + path) * size + columns
    origin = tl.load(start + source, columns < size).to(tl.float32)
    way = tl.load(shift + source, columns < size).to(tl.float32)
    along = tl.load(nodes + steps, steps < count).to(tl.float32)
    inside = (steps < count)[:, None] & (columns < size)[None, :]
    place = (path * count + steps)[:, None] * size + columns[None, :]
    tl.store(out + place, origin[None, :] + along[:, None] * way[None, :], inside)


@triton.jit
def accumulate_kernel(
    sums, rows, weights, gradients, count, size, levels, LEVELS: tl.constexpr, NODES: tl.constexpr, BLOCK: tl.constexpr
):
    blocks = tl.cdiv(size, BLOCK)
    program = tl.program_id(0).to(tl.int64)
    path = program // blocks
    columns = program % blocks * BLOCK + tl.arange(0, BLOCK)
    level = tl.arange(0, LEVELS)
    total = tl.zeros((LEVELS, BLOCK), tl.float32)
    for first in range(0, count, NODES):
        steps = first + tl.arange(0, NODES)
        place = (path * count + steps)[:, None] * size + columns[None, :]
        slope = tl.load(gradients + place, (steps < count)[:, None] & (columns < size)[None, :], 0).to(tl.float32)
        wanted = (steps < count)[:, None] & (level < levels)[None, :]
        weight = tl.load(weights + steps[:, None] + level[None, :] * count, wanted, 0).to(tl.float32)
        # Along the first axis: Triton turns such a sum along the middle one into a TF32 product, with three digits.
        total += tl.sum(weight[:, :, None] * slope[:, None, :], 0)
    target = sums + (tl.load(rows + path) * levels + level)[:, None] * size + columns[None, :]
    inside = (level < levels)[:, None] & (columns < size)[None, :]
    tl.store(target, tl.load(target, inside).to(tl.float32) + total, inside)


def _tile(size: int, cells: int, widest: int) -> dict[str, int]:
    """Narrow rows are handled for many nodes at once."""
    block = min(widest, triton.next_power_of_2(size))
    return {"BLOCK": block, "NODES": max(1, min(64, cells // block))}


def path_points(start: Tensor, shift: Tensor, rows: Tensor, nodes: Tensor) -> Tensor:
    count = len(nodes)
    size = start.shape[1]
    out = start.new_empty(len(rows) * count, size)
    tile = _tile(size, 4096, 1024)
    programs = len(rows) * triton.cdiv(count, tile["NODES"]) * triton.cdiv(size, tile["BLOCK"])
    points_kernel[(programs,)](*(t.contiguous() for t in (start, shift, rows, nodes)), out, count, size, **tile)
    return out


def accumulate(sums: Tensor, rows: Tensor, weights: Tensor, gradients: Tensor) -> None:
    levels, count = weights.shape
    size = sums.shape[2]
    target = sums.contiguous()
    padded = triton.next_power_of_2(levels)
    tile = _tile(size, 8192 // padded, 256)
    programs = len(rows) * triton.cdiv(size, tile["BLOCK"])
    others = (tensor.contiguous() for tensor in (rows, weights, gradients))
    accumulate_kernel[(programs,)](target, *others, count, size, levels, LEVELS=padded, **tile)
    if target is not sums:
        sums.copy_(target)
