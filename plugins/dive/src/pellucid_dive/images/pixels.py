"""Between images as the model takes them, and images from -1 to 1 with their channels first."""

from typing import Any, Self

import attrs
import numpy as np
import torch
from torch import Tensor

from pellucid import DataError
from pellucid.data import ImageLayout, as_array

_OUTSIDE = 0.4  # How far past the value range an image may reach, as a share of the range.
_SLIVER = 0.02  # Images from 0 to 1 that fill less of the range than this were probably never scaled to it.


@attrs.frozen(eq=False)
class Pixels:
    """How the model takes its images. `low` and `high` are (channels, 1, 1)."""

    layout: ImageLayout
    low: Tensor
    high: Tensor

    @classmethod
    def of(cls, layout: ImageLayout, value_range: tuple[Any, Any], device: str) -> Self:
        try:
            low, high = (np.broadcast_to(np.asarray(end, np.float32), layout.channels).copy() for end in value_range)
        except ValueError as error:
            raise DataError(
                f"The images have {layout.channels} channels, and value_range has {np.size(value_range[0])}. "
                "A single image must be a batch of one: image[None]."
            ) from error
        if (low >= high).all():
            raise DataError(f"Every pixel of the images is {low[0]:g}. Pass images that differ.")
        ends = low, np.where(high > low, high, low + 1e-6 + np.abs(low) * 1e-6)
        return cls(layout, *(torch.tensor(end, device=device)[:, None, None] for end in ends))

    @property
    def value_range(self) -> tuple[np.ndarray, np.ndarray]:
        return self.low.flatten().cpu().numpy(), self.high.flatten().cpu().numpy()

    def to_unit(self, images: Tensor) -> Tensor:
        """From the model's range to -1 to 1; the channels are first already."""
        return (images - self.low) / (self.high - self.low) * 2 - 1

    def from_model(self, images: np.ndarray) -> Tensor:
        """From the model's range and layout to -1 to 1, on its device."""
        first = self.layout.to_first(torch.from_numpy(images.astype(np.float32)))
        return self.to_unit(first.to(self.low.device)).contiguous()

    def to_model(self, unit: Tensor) -> Tensor:
        """From -1 to 1 to the model's range and layout."""
        return self.layout.from_first((unit + 1) / 2 * (self.high - self.low) + self.low).contiguous()

    def changes(self, images: np.ndarray, originals: np.ndarray) -> np.ndarray:
        """How images in the model's form differ from their originals: channels first, and as shares of the range."""
        low, high = self.value_range
        return self.layout.to_first(images.astype(np.float32) - originals) / (high - low)[:, None, None]

    def added(self, originals: np.ndarray, changes: Tensor) -> np.ndarray:
        """Images in the model's form, with changes from the range -1 to 1. What is not changed stays to the bit."""
        return cast(originals + as_array(self.layout.from_first(changes * (self.high - self.low) / 2)), originals.dtype)

    def check(self, low: np.ndarray, high: np.ndarray) -> None:
        """Refuse images, with these lowest and highest values, that are plainly on another scale."""
        ends = self.to_unit(torch.tensor(np.stack([low, high])).float()[..., None, None].to(self.low))
        on_unit_scale = low.min() >= -1 and 0 < high.max() <= 1 and (ends.max() - ends.min()) / 2 < _SLIVER
        if ends.abs().max() > 1 + 2 * _OUTSIDE or (on_unit_scale and self.high.max() > 1 / _SLIVER):
            raise DataError(
                f"The images run from {low.min():g} to {high.max():g}, but the expected range is {self.low.min():g} to "
                f"{self.high.max():g}. Scale them alike, or pass the model's range as value_range=(low, high)."
            )


def cast(images: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """To a dtype of whole numbers, they are rounded and held within its limits."""
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        images = images.astype(float).clip(limits.min, limits.max)
    return (images if dtype.kind == "f" else images.round()).astype(dtype)
