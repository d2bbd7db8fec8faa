"""Tests a recurring change on images that had no part in finding it, beside a control of equal size."""

from typing import Self

import attrs
import torch
from scipy import stats
from torch import Tensor

from pellucid_dive.auditing.edits import in_turn
from pellucid_dive.auditing.trials import Probe, RecurringChange, score
from pellucid_dive.images import regions
from pellucid_dive.images.classifier import within_range
from pellucid_dive.images.visibility import area_of, is_visible, size_of

MIN_SCORE = 0.25  # What scores less is too weak or too large to report.
# A control's flips count against a change only in part: a model that hangs on one place minds any damage there.
_CONTROL_WEIGHT = 0.5
_ERASING_PENALTY = 0.15  # Adding a shortcut shows it more plainly than painting over it does.
_CONTROL_NOISE = 0.05  # Gives a control something to change where two images are alike.
_USUAL_TESTS = 10  # An audit tests about so many changes, which share the risk of a false finding.
_SCALINGS = 6  # Enough rounds for a control to reach the size of its change.


@attrs.frozen(eq=False)
class Evidence:
    """What a change and its control did to the held-out images."""

    change: RecurringChange
    target: int
    flips: Tensor  # For each image, whether it got the target.
    control_flips: Tensor
    size: float
    area: float
    erases: bool

    @classmethod
    def of(cls, change: RecurringChange, held_out: Probe) -> Self:
        images = held_out.images
        changes = change(images)
        sizes = size_of(changes)
        controls = control(images, change.mask, sizes, held_out.random)
        return cls(
            change,
            held_out.target,
            flips=(held_out.flips(changes) & is_visible(images, changes)).cpu(),
            control_flips=held_out.flips(controls).cpu(),
            size=sizes.mean().item(),
            area=area_of(changes).mean().item(),
            erases=change.erases(images),
        )

    @property
    def score(self) -> float:
        return score(self.change, rate(self.flips) - _CONTROL_WEIGHT * rate(self.control_flips), self.size, self.area)

    @property
    def priority(self) -> float:
        return self.score - _ERASING_PENALTY * self.erases

    def is_finding(self, confidence: float) -> bool:
        """Whether the change is strong for its size, and beats its control by more than chance would."""
        # McNemar's exact test, on the images that only one of the two flips.
        wins = int((self.flips & ~self.control_flips).sum())
        losses = int((self.control_flips & ~self.flips).sum())
        beats_control = stats.binom.sf(wins - 1, wins + losses, 0.5) < (1 - confidence) / _USUAL_TESTS
        return bool(beats_control) and self.score >= MIN_SCORE


def rate(flips: Tensor) -> float:
    return int(flips.sum()) / len(flips)


def interval(flips: Tensor, confidence: float) -> tuple[float, float]:
    """The exact interval of Clopper and Pearson for the rate."""
    low, high = stats.binomtest(int(flips.sum()), len(flips)).proportion_ci(confidence)
    return float(low), float(high)


def control(images: Tensor, masks: Tensor, sizes: Tensor, random: torch.Generator) -> Tensor:
    """Changes of these sizes, within the same masks, that take nothing from the target class.

    Each image is blended towards another one, to which the model does not give the target either.
    """
    noise = _CONTROL_NOISE * torch.randn(len(images), images.shape[1], 4, 4, generator=random).to(images)
    towards_another = images.roll(1, 0) - images + regions.in_pixels(noise, images)
    blends = in_turn(regions.in_pixels(masks, images), len(images)) * towards_another

    controls = blends
    for _ in range(_SCALINGS):  # Holding pixels within the range makes a change smaller, so it is scaled again.
        blends = blends * (sizes / size_of(controls).clamp_min(1e-6))[:, None, None, None]
        controls = within_range(images + blends, images) - images
    return controls
