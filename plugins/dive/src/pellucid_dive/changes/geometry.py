"""The turn, shift, scaling or slant that lines one set of images, the sources, up with another, the targets."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from pellucid_dive.changes.forms import Warp

_SIDE = 24  # Images are brought to this size to be lined up.
_TURNS = 24  # The angles from which a search may start.
_SCALES = 0.7, 1.4
_STEPS = 40
_FIRST_STEPS = 10  # A search that is left with more than the hopeless share of the misfit by then ends.
_HOPELESS = 0.75
_MAX_IMAGES = 256
_RATE = 0.03
_PADDINGS = "zeros", "border", "reflection"
_MIRROR_COST = 2.0  # Most subjects look alike in a mirror, so one is taken only if it fits this much better.
_ERROR = 0.015  # Of a fitted entry of the matrix.
_WHOLE = 0.07
_VARIANTS = 64
_MAX_MISFIT = 0.5  # As a share of that of the sources as they are.


def warp(sources: Tensor, targets: Tensor) -> Warp | None:
    """None if no warp makes up half of the difference between the two sets' outlines."""
    size = sources.shape[2:]
    sources, targets = (_small(images) for images in (sources, targets))
    wanted = _outline(targets)
    first = torch.zeros(1, dtype=torch.long, device=sources.device)

    def misfit(matrix: Tensor, padding: str) -> Tensor:
        planes = Warp(matrix[None], padding)(sources.transpose(0, 1), first)  # As channels, all share one grid.
        return (_outline(planes.transpose(0, 1)) - wanted).square().mean()

    starts = _starts().to(sources)
    costs = torch.where(starts[:, :, :2].cpu().det() < 0, _MIRROR_COST, 1.0).to(sources)
    misfits = costs * torch.stack([misfit(start, "border") for start in starts])
    unchanged = misfits[0]
    fitted = []
    for number in {0, int(misfits.argmin())}:
        matrix = starts[number].clone().requires_grad_()
        optimiser = torch.optim.Adam([matrix], betas=(0.7, 0.9))
        for step in range(_STEPS):
            with torch.enable_grad():
                present = misfit(matrix, "border")
                (matrix.grad,) = torch.autograd.grad(present, matrix)
            if step == _FIRST_STEPS and present > _HOPELESS * unchanged:
                break
            optimiser.param_groups[0]["lr"] = _RATE * (1 - step / _STEPS)
            optimiser.step()
        matrix = matrix.detach()
        fitted += [(float(costs[number] * misfit(matrix, padding)), matrix, padding) for padding in _PADDINGS]
    least, matrix, padding = min(fitted, key=lambda fit: fit[0])
    return Warp(_variants(matrix, size), padding) if least < _MAX_MISFIT * unchanged else None


def _variants(matrix: Tensor, size: torch.Size) -> Tensor:
    """Matrices about as far from this one as it may be from the truth.

    A mirror, a quarter turn or a plain shift is taken to move whole pixels, which leaves an image sharp.
    """
    linear, shift = matrix[:, :2], matrix[:, 2:]
    if (linear - linear.round()).abs().max() < _WHOLE:
        half_sides = torch.tensor(size[::-1]).to(matrix)[:, None] / 2
        return torch.cat([linear.round(), (shift * half_sides).round() / half_sides], 1)[None]
    noise = torch.randn(_VARIANTS, 2, 3, generator=torch.Generator().manual_seed(0)).to(matrix)
    return matrix + _ERROR * (noise - noise.mean(0))


def _small(images: Tensor) -> Tensor:
    size = [min(side, _SIDE) for side in images.shape[2:]]
    return functional.interpolate(images[:_MAX_IMAGES].mean(1, keepdim=True), size, mode="bilinear", antialias=True)


def _outline(images: Tensor) -> Tensor:
    """The mean image, and the mean strength of edges in four directions. Each is scaled, since a warp blurs."""
    here, right, below, beyond = images[..., :-1, :-1], images[..., :-1, 1:], images[..., 1:, :-1], images[..., 1:, 1:]
    edges = torch.cat([right - here, below - here, beyond - here, below - right], 1).abs().mean(0)
    light = (here + 1).mean(0)
    maps = [part / (part.mean() + 1e-6) for part in (light, edges)]
    return functional.avg_pool2d(torch.cat(maps), 2, stride=1)


def _starts() -> Tensor:
    """(starts, 2, 3). The first leaves the images as they are."""
    angles = [2 * math.pi * turn / _TURNS for turn in range(_TURNS)]
    turns = [[[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]] for angle in angles]
    scalings = [[[scale, 0], [0, scale]] for scale in _SCALES]
    mirrors = [[[-1, 0], [0, 1]], [[1, 0], [0, -1]]]
    return functional.pad(torch.tensor(turns + scalings + mirrors), (0, 1))
