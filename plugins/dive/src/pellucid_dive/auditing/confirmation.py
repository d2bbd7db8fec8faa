"""Tests a recurring change on images that had no part in finding it, beside a control of equal size."""

from typing import Self

import attrs
import numpy as np
import torch
from scipy import stats
from torch import Tensor

from pellucid.data import as_array
from pellucid_dive.auditing.control import control
from pellucid_dive.auditing.sample import Sample
from pellucid_dive.images.classifier import Verdict

MIN_FLIPS = 0.1  # Over those of the control. A change that flips fewer is not worth a reader's time.


@attrs.frozen(eq=False)
class Evidence:
    """What a change and its control did to held-out images."""

    target: int
    tested: np.ndarray  # Numbers in the sample.
    changes: Tensor
    after: np.ndarray  # The changed images, exactly as the model got them.
    classes: np.ndarray  # The position of the model's class for each of those.
    flips: np.ndarray
    control_flips: np.ndarray

    @classmethod
    def of(cls, sample: Sample, target: int, tested: np.ndarray, after: np.ndarray, seed: int) -> Self:
        images, changed = sample.images(tested), sample.classifier.pixels.from_model(after)
        controls = control(images, changed - images, torch.Generator().manual_seed(seed))
        logs, control_logs = map(sample.classifier.answers, (changed, images + controls))
        flips, control_flips = (as_array(Verdict.of(answers, target).flipped) for answers in (logs, control_logs))
        return cls(target, tested, changed - images, after, as_array(logs.argmax(1)), flips, control_flips)

    def is_finding(self, risk: float) -> bool:
        """Whether it beats its control by more than chance would, but for this risk: McNemar's exact test."""
        wins = int((self.flips & ~self.control_flips).sum())
        losses = int((self.control_flips & ~self.flips).sum())
        beats_control = stats.binom.sf(wins - 1, wins + losses, 0.5) < risk
        return bool(beats_control) and wins - losses >= MIN_FLIPS * len(self.flips)


def interval(flips: np.ndarray, confidence: float) -> tuple[float, float]:
    """The exact interval of Clopper and Pearson for the rate."""
    low, high = stats.binomtest(int(flips.sum()), len(flips)).proportion_ci(confidence)
    return float(low), float(high)
