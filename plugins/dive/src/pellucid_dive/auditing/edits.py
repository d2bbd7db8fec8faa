"""Ways to make any image more like the real images of a target class.

A gradient finds the change that is easiest, which is seldom one that occurs in the data. These edits take their
changes from real images instead, and at full resolution, so they can carry a mark or a texture that a decoder loses.
All images are (images, channels, height, width), from -1 to 1.
"""

import functools
from collections.abc import Callable

import attrs
import torch
from torch import Tensor
from torch.nn import functional

from pellucid_dive.generator.latent_space import LatentSpace
from pellucid_dive.images.classifier import within_range

_MAX_IMAGES = 128  # Enough for the statistics of a class.
_MAX_VALUES = 2**22  # The pixel values of those images together, which bounds the memory for large ones.
_MIN_VARIANCE = 1e-3  # Of a colour. It keeps a colour that the images lack from being magnified without bound.
_MIN_POWER = 1e-6  # Of a frequency, for the same reason. Rounding to 8 bits gives about this much.
_MIN_LIGHTNESS = 0.01  # For the same reason.
_TINY_VARIANCE = 1e-6  # For the targets, which may truly lack a colour, as grey images do.
_OVERSHOOT = 3.0  # A shift by the gap between the means leaves half of the images short of the target's mean.
_TEXTURE_OVERSHOOT = 2.0  # Makes up for what the filter takes from a texture.
_ALIKE = 0.1  # Two pixels this close count as the same, which allows for compression.
_MIN_TARGET_SHARE = 0.55  # A mark's pixel is in at least this share of the targets,
_MAX_SOURCE_SHARE = 0.25  # and in at most this share of the sources.
_MIN_SHARING = 16  # Fewer images agree by chance.
_MAX_SHARED = 0.5  # Of the pixels. What covers more is the subject, not a mark.
_MAX_GAIN = 4.0  # Sharpening boosts no frequency by more, as it would mostly boost noise.
_TEXTURES = 16  # Of so many targets' textures, the one of median strength is taken.
_LOWEST_FREQUENCY = 2.5  # In waves across the image. What lies below is shading rather than texture.
_CLEAR_EXCESS = 1.5  # The ratio of powers from which a frequency belongs to one class's texture.


@attrs.frozen(eq=False)
class Edit:
    """A change that can be made to any image. A `local` one is cut down to a place; the others are of style."""

    kind: str
    apply: Callable[[Tensor], Tensor]
    local: bool = False
    variants: int = 1  # The images get so many versions of it in turn.
    max_strength: float = 1.0  # At 1 it matches the target class. Past this, it gives images that neither class has.
    erases: Tensor | None = None  # The pixels on which the sources agree more than the targets do.

    def change(self, images: Tensor, strength: float = 1.0) -> Tensor:
        """What the edit adds to each image."""
        moved = images + strength * (self.apply(images) - images)
        return within_range(moved, images) - images


def paste(kind: str, donors: Tensor) -> Edit:
    """Copy the pixels of real images, of each in turn."""
    return Edit(kind, lambda images: in_turn(donors, len(images)), local=True, variants=len(donors))


def in_turn(variants: Tensor, count: int) -> Tensor:
    """The variants, repeated until there are `count`."""
    return variants[torch.arange(count, device=variants.device) % len(variants)]


def latent(space: LatentSpace, sources: Tensor, targets: Tensor) -> Edit:
    """Move each image's code by the difference between the classes' mean codes, and keep the image's own detail."""
    step = space.encode(targets)[0].mean(0) - space.encode(sources)[0].mean(0)

    def move(images: Tensor) -> Tensor:
        codes = space.encode(images)[0]
        return images + space.decode(codes + step) - space.decode(codes)

    return Edit("latent", move, max_strength=_OVERSHOOT)


def class_edits(sources: Tensor, targets: Tensor) -> list[Edit]:
    """The edits that take the images of one class, as a whole, towards those of another."""
    count = min(_MAX_IMAGES, max(2, _MAX_VALUES // sources[0].numel()))
    sources = sources[:count]
    targets = targets[:count]
    return [*pixel_edits(sources, targets), *colour_edits(sources, targets), *detail_edits(sources, targets)]


def pixel_edits(sources: Tensor, targets: Tensor) -> list[Edit]:
    """Paint what the targets agree on, place by place.

    The overlay gives each pixel the targets' median, and their spread if that is narrower: it can carry a faint
    watermark or a sky. The mark is only the pixels that are all but the same in most targets, as on a logo or a frame.
    """
    source_median, source_spread = _median_and_spread(sources)
    target_median, target_spread = _median_and_spread(targets)
    narrowing = torch.where(target_spread < source_spread, target_spread / source_spread, 1.0)
    overlay = Edit(
        "overlay",
        lambda images: target_median + narrowing * (images - source_median),
        local=True,
        erases=source_spread < target_spread,
    )

    def share_alike(images: Tensor) -> Tensor:
        return ((images - target_median).abs().mean(1, keepdim=True) < _ALIKE).float().mean(0)

    is_shared = (share_alike(targets) >= _MIN_TARGET_SHARE) & (share_alike(sources) <= _MAX_SOURCE_SHARE)
    if len(targets) < _MIN_SHARING or not 0 < is_shared.float().mean() <= _MAX_SHARED:
        return [overlay]
    return [Edit("mark", lambda images: torch.where(is_shared, target_median, images), local=True), overlay]


def _median_and_spread(images: Tensor) -> tuple[Tensor, Tensor]:
    median = _median(images)
    return median, _median((images - median).abs()).mean(0, keepdim=True)


def _median(values: Tensor) -> Tensor:
    return values.median(dim=0).values


def colour_edits(sources: Tensor, targets: Tensor) -> list[Edit]:
    """Match the targets' brightness, their mean hue, or the mean and covariance of their colours."""
    source_mean, target_mean = (images.mean((0, 2, 3))[:, None, None] for images in (sources, targets))
    brighter = (target_mean - source_mean).mean()
    tint = target_mean - source_mean - brighter
    dye = tint / _lightness(sources).mean().clamp_min(_MIN_LIGHTNESS)  # A tint that leaves black as it is.
    source_covariance = _colour_covariance(sources, _MIN_VARIANCE)
    target_covariance = _colour_covariance(targets, _TINY_VARIANCE)
    mixing = _transport(source_covariance, target_covariance).to(sources)

    def recolour(images: Tensor) -> Tensor:
        return torch.einsum("dc,nchw->ndhw", mixing, images - source_mean) + target_mean

    edits = [Edit("brightness", lambda images: images + brighter, max_strength=_OVERSHOOT), Edit("palette", recolour)]
    if sources.shape[1] > 1:
        edits.append(Edit("tint", lambda images: images + tint, max_strength=_OVERSHOOT))
        edits.append(Edit("recolouring", lambda images: images + _lightness(images) * dye, max_strength=_OVERSHOOT))
    return edits


def _lightness(images: Tensor) -> Tensor:
    """From 0 for black to 1 for white."""
    return (images.mean(1, keepdim=True) + 1) / 2


def _colour_covariance(images: Tensor, min_variance: float) -> Tensor:
    """On the host, as a matrix this small is decomposed faster there."""
    colours = images.transpose(0, 1).flatten(1)
    colours = colours - colours.mean(1, keepdim=True)
    covariance = (colours @ colours.T).cpu().double() / colours.shape[1]
    return covariance + min_variance * torch.eye(len(covariance))


def _transport(source: Tensor, target: Tensor) -> Tensor:
    """The linear map that takes one covariance to another while moving points least (Monge and Kantorovich)."""

    def power(matrix: Tensor, exponent: float) -> Tensor:
        values, vectors = torch.linalg.eigh(matrix)
        return vectors * values**exponent @ vectors.T

    root = power(source, 0.5)
    inverse_root = power(source, -0.5)
    return (inverse_root @ power(root @ target @ root, 0.5) @ inverse_root).float()


def detail_edits(sources: Tensor, targets: Tensor) -> list[Edit]:
    """Match the targets' power spectrum: damp what they lack, boost what they have, or copy it from one of them."""
    excess = _power(targets) / _power(sources)
    excess = torch.where(_frequencies(sources) < _LOWEST_FREQUENCY, 1.0, excess)
    # A Wiener filter keeps, of a target image, the part that the sources do not have.
    surplus = torch.where(excess > _CLEAR_EXCESS, 1 - 1 / excess, 0.0)
    textures = _filtered(targets[:_TEXTURES], surplus)
    typical = _scrambled(textures[textures.square().mean((1, 2, 3)).argsort()[len(textures) // 2]][None])
    return [
        Edit("blur", functools.partial(_filtered, gain=excess.sqrt().clamp(max=1))),
        Edit("sharpening", functools.partial(_filtered, gain=excess.sqrt().clamp(1, _MAX_GAIN))),
        Edit("texture", lambda images: images + typical, max_strength=_TEXTURE_OVERSHOOT),
    ]


def _scrambled(images: Tensor) -> Tensor:
    """With random phases, which keep a texture and leave nothing of an outline or a mark."""
    height, width = images.shape[2:]
    noise = torch.randn(2 * height, 2 * width, generator=torch.Generator().manual_seed(0)).to(images)
    return _filtered(images, torch.fft.rfft2(noise).sgn())


def _spectrum(images: Tensor) -> Tensor:
    """Of the images mirrored both ways, so that their opposite edges meet without a step."""
    wide = torch.cat([images, images.flip(3)], 3)
    return torch.fft.rfft2(torch.cat([wide, wide.flip(2)], 2), norm="ortho")


def _filtered(images: Tensor, gain: Tensor) -> Tensor:
    height, width = images.shape[2:]
    return torch.fft.irfft2(_spectrum(images) * gain, (2 * height, 2 * width), norm="ortho")[..., :height, :width]


def _power(images: Tensor) -> Tensor:
    """The median power at each frequency, of all channels together."""
    power = _spectrum(images).abs().square().mean(1, keepdim=True)
    smoothed = functional.avg_pool2d(power, 3, stride=1, padding=1, count_include_pad=False)
    return _median(smoothed) + _MIN_POWER


def _frequencies(images: Tensor) -> Tensor:
    """For each entry of `_spectrum`, the number of its waves across the image."""
    height, width = images.shape[2:]
    down = height * torch.fft.fftfreq(2 * height, device=images.device)
    across = width * torch.fft.rfftfreq(2 * width, device=images.device)
    return torch.hypot(down[:, None], across)
