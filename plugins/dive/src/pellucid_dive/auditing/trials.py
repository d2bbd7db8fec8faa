"""A change that can be made alike to many images, and how it is tried on the model and scored."""

from typing import NamedTuple

import attrs
import torch
from torch import Tensor

from pellucid_dive.auditing import edits
from pellucid_dive.auditing.edits import Edit
from pellucid_dive.images import regions
from pellucid_dive.images.classifier import Classifier, Verdict, within_range
from pellucid_dive.images.visibility import area_of, is_visible, size_of
from pellucid_dive.search.pruning import split_colour

_SIZE_PENALTY = 1.0  # A change that is larger by a hundredth of the value range must flip one more image in a hundred.
_AREA_PENALTY = 0.1  # Of two changes that are as strong and as large, the one that touches less of the image wins.
_MARK_BONUS = 0.3  # Pixels that most photos of a class share are not its subject, so even a weak effect is news.
_MOSTLY = 0.6  # Of a change's energy.


@attrs.frozen(eq=False)
class RecurringChange:
    """An edit, with the place, the strength and the colours in which it is made."""

    edit: Edit
    mask: Tensor  # (variants of the edit, 1, rows, columns)
    strength: float = 1.0
    channels: Tensor | float = 1.0  # (1, channels, 1, 1): 0 for those that stay as they are.
    grey_weights: Tensor | None = None  # If given, only the brightness changes, with the channels weighed thus.

    def __call__(self, images: Tensor) -> Tensor:
        """What it adds to each image."""
        mask = edits.in_turn(regions.in_pixels(self.mask, images), len(images))
        changes = mask * self.edit.change(images, self.strength)
        if self.grey_weights is not None:
            changes, _ = split_colour(changes, self.grey_weights)
        return within_range(images + self.channels * changes, images) - images

    def erases(self, images: Tensor) -> bool:
        """Whether it mostly paints over what these images have in common, rather than adding what the target's have."""
        if self.edit.erases is None:
            return False
        energy = self(images).square()
        return bool((energy * self.edit.erases).sum() > _MOSTLY * energy.sum())


class Trial(NamedTuple):
    """How a change fared on the images on which it was found."""

    change: RecurringChange
    flip_rate: float
    size: float
    area: float
    odds: float  # The target's mean log-odds afterwards.

    @property
    def score(self) -> float:
        return score(self.change, self.flip_rate, self.size, self.area)


def score(change: RecurringChange, flip_rate: float, size: float, area: float) -> float:
    """High for a change that is strong and small."""
    bonus = _MARK_BONUS if change.edit.kind == "mark" else 0
    return flip_rate - _SIZE_PENALTY * size - _AREA_PENALTY * area + bonus


@attrs.frozen(eq=False)
class Probe:
    """Images of other classes than the target, on which changes are tried."""

    classifier: Classifier
    images: Tensor
    target: int
    random: torch.Generator

    def judge(self, images: Tensor) -> Verdict:
        return self.classifier.judge(images, self._targets(len(images)))

    def flips(self, changes: Tensor) -> Tensor:
        """Which images get the target class from their change."""
        return self.judge(self.images + changes).flipped

    def trial(self, change: RecurringChange) -> Trial:
        changes = change(self.images)
        verdict = self.judge(self.images + changes)
        flips = verdict.flipped & is_visible(self.images, changes)
        measures = flips.float(), size_of(changes), area_of(changes), verdict.odds
        return Trial(change, *(measure.mean().item() for measure in measures))

    def sample(self, count: int) -> Tensor:
        chosen = torch.randperm(len(self.images), generator=self.random)[:count]
        return self.images[chosen.to(self.images.device)]

    def gradients(self, images: Tensor, changes: Tensor) -> Tensor:
        """The gradient of the target's log-odds, for each image at another point of the way through its change."""
        shares = (torch.arange(len(images), device=images.device) + 1) / len(images)
        return self.classifier.gradients(images + shares[:, None, None, None] * changes, self._targets(len(images)))[1]

    def _targets(self, count: int) -> Tensor:
        return torch.full((count,), self.target, device=self.images.device)
