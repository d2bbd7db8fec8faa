"""Tries a change on images of other classes than its target."""

import attrs
import torch
from torch import Tensor

from pellucid_dive.images.classifier import Classifier, Verdict


@attrs.frozen(eq=False)
class Probe:
    """Images of other classes than the target, on which changes are tried."""

    classifier: Classifier
    images: Tensor
    target: int
    random: torch.Generator

    def judge(self, images: Tensor) -> Verdict:
        return self.classifier.judge(images, self._targets(len(images)))

    def sample(self, count: int) -> Tensor:
        chosen = torch.randperm(max(count, len(self.images)), generator=self.random)[:count] % len(self.images)
        return self.images[chosen.to(self.images.device)]

    def gradients(self, images: Tensor) -> Tensor:
        """Of the target's log-odds."""
        return self.classifier.gradients(images, self._targets(len(images)))[1]

    def _targets(self, count: int) -> Tensor:
        return torch.full((count,), self.target, device=self.images.device)
