"""How large a change is, and whether a person can see it or it is only faint noise."""

import math

from torch import Tensor
from torch.nn import functional

_WINDOWS_ACROSS = 32  # A window is about as large as the smallest mark that a person notices.
_WIDE_WINDOWS_ACROSS = 10
_SMALL_SIDE = 32  # Images up to this side have no fine detail in which a change could hide.
_MIN_WINDOW = 3  # In pixels. Contrast means nothing in a smaller one.
_MIN_CHANGE = 0.04  # 2% of the range from -1 to 1, or 5 levels of 255: about what shows on an even ground.
_MASKING = 0.2  # Busy surroundings hide a change of up to this share of their own contrast.


def is_visible(images: Tensor, changes: Tensor, windows_across: int = _WINDOWS_ACROSS) -> Tensor:
    """For each image, whether its change stands out from the image in at least one small window.

    One window is enough, so a small mark passes. The change is measured by its root mean square, so a texture passes.
    """
    window = max(_MIN_WINDOW, min(images.shape[2:]) // windows_across)
    window = min(window, *images.shape[2:])

    def local_mean(values: Tensor) -> Tensor:
        return functional.avg_pool2d(values, window, stride=window // 2 or 1)

    contrast = (local_mean(images.square()) - local_mean(images).square()).clamp_min(0).sqrt()
    size = local_mean(changes.square()).sqrt()
    return (size >= _MIN_CHANGE + _MASKING * contrast).flatten(1).any(1)


def is_plain_to_see(images: Tensor, changes: Tensor) -> Tensor:
    """A stricter test for changes that a gradient made, which in a large image can hide in its fine detail."""
    fineness = math.sqrt(max(1, min(images.shape[2:]) / _SMALL_SIDE))
    return is_visible(images, changes / fineness, _WIDE_WINDOWS_ACROSS)


def size_of(changes: Tensor) -> Tensor:
    """The root mean square of each change, as a share of the value range."""
    return changes.square().mean((1, 2, 3)).sqrt() / 2


def is_changed(changes: Tensor) -> Tensor:
    """(images, height, width): the pixels that change by enough to show on an even ground."""
    return changes.abs().amax(1) >= _MIN_CHANGE


def area_of(changes: Tensor) -> Tensor:
    """For each image, the share of such pixels."""
    return is_changed(changes).float().mean((1, 2))
