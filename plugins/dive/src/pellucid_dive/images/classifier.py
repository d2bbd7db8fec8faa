"""The user's model as a function of images from -1 to 1, with their channels first."""

import math
from collections.abc import Callable
from typing import NamedTuple

import attrs
import numpy as np
import torch
from torch import Tensor

from pellucid import NetworkAdapter
from pellucid.data import batches
from pellucid_dive.images.pixels import Pixels
from pellucid_dive.images.steady_batches import in_steady_batches

SAFETY = 1e-3  # In log-odds: keeps an answer valid when the model rounds otherwise in another batch.
_CPU_CELLS = 2**19  # The input values of one pass. A network's activations are hundreds of times as many.
_GPU_CELLS = 2**23


class Verdict(NamedTuple):
    """What the model says of each image's target class."""

    odds: Tensor  # Its log-odds against all other classes.
    lead: Tensor  # By how much its log-probability leads the best other class.

    @classmethod
    def of(cls, logs: Tensor, targets: Tensor | int) -> "Verdict":
        """From (images, classes) log-probabilities."""
        places = torch.as_tensor(targets, device=logs.device).expand(len(logs))[:, None]
        target = logs.gather(1, places)[:, 0]
        others = logs.scatter(1, places, -torch.inf)
        return cls(target - others.logsumexp(1), target - others.amax(1))

    @property
    def flipped(self) -> Tensor:
        return self.lead > SAFETY

    def reaches(self, probability: float) -> Tensor:
        """Whether the target is the likeliest class, with at least this probability."""
        return self.flipped & (self.odds >= log_odds(probability) + SAFETY)


@attrs.frozen(eq=False)
class Classifier:
    adapter: NetworkAdapter
    pixels: Pixels
    whole: bool  # Whether the model's pixels are whole numbers.

    def model_input(self, images: Tensor) -> Tensor:
        """The images exactly as the model is handed them. The gradient passes through the rounding."""
        scaled = self.pixels.to_model(images)
        return scaled + (scaled.round() - scaled).detach() if self.whole else scaled

    def as_array(self, images: Tensor) -> np.ndarray:
        """`model_input`, on the host."""
        return batches.as_array(self.model_input(images))

    @property
    def logit_adapter(self) -> NetworkAdapter:
        return self.adapter.logit_form() if self.adapter.returns == "probabilities" else self.adapter

    def verdict(self, images: Tensor, targets: Tensor) -> Verdict:
        """One pass of the model, which can be differentiated."""
        return Verdict.of(self.log_probabilities(images), targets)

    @torch.no_grad()
    def judge(self, images: Tensor, targets: Tensor) -> Verdict:
        """`verdict` for any number of images."""
        return Verdict(*self._in_batches(images, lambda part: self.verdict(images[part], targets[part])))

    @torch.no_grad()
    def answers(self, images: Tensor) -> Tensor:
        """`log_probabilities` for any number of images."""
        return self._in_batches(images, lambda part: (self.log_probabilities(images[part]),))[0]

    def classes(self, images: Tensor) -> Tensor:
        """The position of each image's likeliest class."""
        return self.answers(images).argmax(1)

    @torch.enable_grad()
    def gradients(self, images: Tensor, targets: Tensor) -> tuple[Verdict, Tensor]:
        """The verdict, and the gradient of its log-odds for each image."""

        def differentiate(part: slice) -> tuple[Tensor, ...]:
            leaves = images[part].detach().requires_grad_()
            odds, lead = self.verdict(leaves, targets[part])
            (gradient,) = torch.autograd.grad(odds.sum(), leaves)
            return odds.detach(), lead.detach(), gradient

        odds, lead, gradient = self._in_batches(images, differentiate)
        return Verdict(odds, lead), gradient

    def log_probabilities(self, images: Tensor) -> Tensor:
        return in_steady_batches(self.adapter.log_probabilities, self.model_input(images))

    def batcher(self, images: Tensor) -> batches.Batcher:
        cells = _CPU_CELLS if images.device.type == "cpu" else _GPU_CELLS
        return batches.Batcher(max(1, cells // math.prod(images.shape[1:])))

    def _in_batches(self, images: Tensor, function: Callable[[slice], tuple[Tensor, ...]]) -> list[Tensor]:
        return [torch.cat(parts) for parts in zip(*self.batcher(images).each(len(images), function), strict=True)]


def within_range(changed: Tensor, originals: Tensor) -> Tensor:
    """Changed images held between -1 and 1, except where the original itself lies outside."""
    return changed.clamp(originals.clamp(max=-1), originals.clamp(min=1))


def log_odds(probability: float) -> float:
    return math.log(probability / (1 - probability)) if probability < 1 else math.inf
