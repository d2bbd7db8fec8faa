"""Changes of fine detail that give one set of images, the sources, the power spectrum of another, the targets."""

from typing import Self

import attrs
import torch
from torch import Tensor
from torch.nn import functional

from pellucid_dive.changes.forms import BLOCK, BlockMap, Filter, Overlay, blocks_of, filtered, spectrum
from pellucid_dive.changes.transport import transport

_MIN_POWER = 1e-6  # It keeps a frequency that the images lack from being magnified. Rounding to 8 bits gives as much.
_MIN_BLOCK_VARIANCE = 1e-4  # The same for a pattern within blocks.
_MAX_GAIN = 4.0  # Sharpening boosts no frequency by more, as it would mostly boost noise.
_MAX_IMAGES = 192
_TEXTURES = 16
_LOWEST_FREQUENCY = 2.5  # In waves across the image. What lies below is shading rather than texture.
_CLEAR_EXCESS = 1.5  # The ratio of powers from which a frequency belongs to one class's texture.


@attrs.frozen(eq=False)
class Detail:
    targets: Tensor
    excess: Tensor  # At each frequency, the targets' power over the sources'.

    @classmethod
    def of(cls, sources: Tensor, targets: Tensor) -> Self:
        excess = _power(targets) / _power(sources)
        return cls(targets, torch.where(_frequencies(sources) < _LOWEST_FREQUENCY, 1.0, excess))

    def filters(self) -> dict[str, Filter]:
        """By kind: those that damp what the targets lack, and boost what they have."""
        gain = self.excess.sqrt()
        return {"blur": Filter(gain.clamp(max=1)), "sharpening": Filter(gain.clamp(1, _MAX_GAIN))}

    def surplus(self, variants: int) -> Overlay:
        """Adds, in each variant, the part of one target that the sources do not have, as a Wiener filter finds it."""
        gain = torch.where(self.excess > _CLEAR_EXCESS, 1 - 1 / self.excess, 0.0)
        return Overlay(self.targets.new_ones(1, 1, 1, 1), filtered(self.targets[:variants], gain))

    def texture(self, variants: int) -> Overlay:
        """Adds the surplus of the target that has a median amount, in each variant with other random phases.

        Those keep a texture, and leave nothing of an outline or a mark.
        """
        textures = self.surplus(_TEXTURES).offset
        typical = textures[textures.square().mean((1, 2, 3)).argsort()[len(textures) // 2 :][:1]]
        height, width = typical.shape[2:]
        noise = torch.randn(variants, 1, 2 * height, 2 * width, generator=torch.Generator().manual_seed(0)).to(typical)
        return Overlay(typical.new_ones(1, 1, 1, 1), filtered(typical, torch.fft.rfft2(noise).sgn()))


def block_map(sources: Tensor, targets: Tensor) -> BlockMap:
    """Gives each block the targets' pattern of detail, such as coarse pixels or lines, and leaves its mean as it is."""
    before, after = (blocks_of(images).flatten(0, -2) for images in (sources, targets))
    averaging = torch.full((BLOCK**2, BLOCK**2), BLOCK**-2, device=sources.device)
    mixing = transport(before, after, _MIN_BLOCK_VARIANCE)
    mixing += averaging @ (torch.eye(BLOCK**2, device=sources.device) - mixing)
    shift = after.mean(0) - mixing @ before.mean(0)
    return BlockMap(mixing, shift - shift.mean())


def _power(images: Tensor) -> Tensor:
    """The median power at each frequency, of all channels together."""
    power = torch.view_as_real(spectrum(images[:_MAX_IMAGES])).square().sum(-1).mean(1, keepdim=True)
    smoothed = functional.avg_pool2d(power, 3, stride=1, padding=1, count_include_pad=False)
    return smoothed.median(dim=0).values + _MIN_POWER


def _frequencies(images: Tensor) -> Tensor:
    """For each entry of `spectrum`, the number of its waves across the image."""
    height, width = images.shape[2:]
    down = height * torch.fft.fftfreq(2 * height, device=images.device)
    across = width * torch.fft.rfftfreq(2 * width, device=images.device)
    return torch.hypot(down[:, None], across)
