"""The images that a generator is trained on."""

from typing import Any, Self

import attrs
import numpy as np
import torch
from torch import Tensor

from pellucid import DataError
from pellucid_dive.images.pixels import Pixels
from pellucid_dive.training.sources import ImageSource


@attrs.frozen(eq=False)
class TrainingImages:
    """The images of `fit`, which have all been read once."""

    source: ImageSource
    pixels: Pixels  # Of the images as they are stored. Pictures from files need not be as the model takes them.
    digest: str | None  # None for a Dataset, which may augment its images at random.

    @classmethod
    def surveyed(cls, source: ImageSource, value_range: Any, device: str) -> Self:
        if len(source) < 2:
            raise DataError("fit needs at least two images, and does well with a few thousand.")
        source = source.prepared_once()
        low, high, digest = source.survey()
        pixels = Pixels.of(source.layout, (0, 1) if source.from_files else value_range or (low, high), device)
        pixels.check(low, high)
        is_repeatable = hasattr(source.items, "shape") or source.from_files
        return cls(source, pixels, digest if is_repeatable else None)

    def __len__(self) -> int:
        return len(self.source)

    def read(self, numbers: np.ndarray) -> Tensor:
        """These images, from -1 to 1 and on the model's device."""
        return self.pixels.to_unit(torch.from_numpy(self.source.read(numbers)).to(self.pixels.low.device))
