"""Real images, sorted by the model's class for them, from which searches borrow their first changes."""

from typing import Self

import attrs
import torch
from torch import Tensor

from pellucid_dive import edits
from pellucid_dive.classifier import Classifier
from pellucid_dive.edits import Edit

_LEAST_IMAGES = 4  # Fewer say nothing of a class as a whole.


@attrs.frozen(eq=False)
class Donors:
    images: Tensor  # From -1 to 1.
    classes: Tensor  # Positions among the model's classes.

    @classmethod
    def of(cls, images: Tensor, classifier: Classifier) -> Self:
        return cls(images, classifier.classes(images))

    def nearest(self, images: Tensor, target: int, count: int) -> Tensor:
        """(images, at most `count`, ...): for each image, those of the target class that are most like it."""
        members = self.images[self.classes == target]
        distances = torch.cdist(images.flatten(1), members.flatten(1))
        return members[distances.argsort(dim=1, stable=True)[:, :count]]

    def class_edits(self, source: int | None, target: int) -> list[Edit]:
        """The edits from one class to another. Without a `source` that has enough images, from all other classes."""
        is_target = self.classes == target
        is_source = ~is_target
        if source not in (None, target) and (self.classes == source).sum() >= _LEAST_IMAGES:
            is_source = self.classes == source
        if min(is_source.sum(), is_target.sum()) < _LEAST_IMAGES:
            return []
        return edits.class_edits(self.images[is_source], self.images[is_target])
