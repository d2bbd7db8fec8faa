"""The sizes of the networks, which follow from those of the images."""

import math

import attrs
import torch
from torch import Tensor
from torch.nn import functional

from pellucid import DataError
from pellucid.data import ImageLayout

_MIN_SIDE = 8  # A generator halves an image until no side is over 4, and needs at least one level.
_MAX_SIDE = 512
_MAX_WORKING_SIDE = 64  # Where the image supplies its own detail, a generator need not be finer.


@attrs.frozen
class NetworkDesign:
    """All that fixes the shapes of the networks."""

    channels: int
    height: int
    width: int
    latent: int
    filters: int
    architecture: str
    shrink: int | None = None  # The networks work on images that are this many times smaller.

    @property
    def sizes(self) -> list[tuple[int, int]]:
        """The size that the networks work at, then that of each level: halved, rounding up, until no side is over 4."""
        shrink = self.shrink or 1
        sizes = [(math.ceil(self.height / shrink), math.ceil(self.width / shrink))]
        while max(sizes[-1]) > 4 or len(sizes) < 2:
            height, width = sizes[-1]
            sizes.append((math.ceil(height / 2), math.ceil(width / 2)))
        return sizes

    @property
    def depths(self) -> list[int]:
        """The channels of each level."""
        return [self.filters * min(2**level, 8) for level in range(len(self.sizes) - 1)]

    @property
    def bottom(self) -> tuple[int, int, int]:
        return self.depths[-1], *self.sizes[-1]

    def shrunk(self, images: Tensor) -> Tensor:
        """At the size that the networks work at."""
        return functional.adaptive_avg_pool2d(images, self.sizes[0]) if self.shrink else images

    def enlarged(self, images: Tensor) -> Tensor:
        """Back at the full size."""
        return functional.interpolate(images, (self.height, self.width), mode="bilinear") if self.shrink else images

    def check(self, layout: ImageLayout) -> None:
        """Refuse images of another size."""
        size = layout.channels, layout.height, layout.width
        trained_on = self.channels, self.height, self.width
        if size != trained_on:
            raise DataError(
                f"The images have (channels, height, width) {size}, but the generator was trained on {trained_on}. "
                "Resize them, or fit a generator on images like these."
            )


def shrink_for(layout: ImageLayout) -> int | None:
    """How many times smaller than these images a generator works, if only its change is added to them."""
    longer_side = max(layout.height, layout.width)
    return math.ceil(longer_side / _MAX_WORKING_SIDE) if longer_side > _MAX_WORKING_SIDE else None


def batch_capacity(cost: int, layout: ImageLayout, device: torch.device) -> int:
    """How many images to draw at once, if that holds about `cost` numbers in memory for each pixel."""
    numbers = 2**26 if device.type == "cpu" else 2**30
    return max(1, numbers // (cost * layout.height * layout.width))


def check_sides(layout: ImageLayout, advice: str) -> None:
    """Refuse images that no generator of ours can be built for."""
    if not all(_MIN_SIDE <= side <= _MAX_SIDE for side in (layout.height, layout.width)):
        raise DataError(
            f"The images are {layout.height} x {layout.width}, and the generator takes sides from {_MIN_SIDE} to "
            f"{_MAX_SIDE}. {advice}"
        )
