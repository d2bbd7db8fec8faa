"""Finds a rider: a mark that the model ignores, pasted along with other pixels that do flip it.

A rider makes a change look foreign, and like the real images of its class, so it would accuse an innocent model.
"""

import torch
from torch import Tensor
from torch.nn import functional

from pellucid_dive.auditing.trials import Trial

_BLOCKS_ACROSS = 4
_TELLING = 0.25  # Of what the most telling block of an image adds to the detector's score.


def rider(trial: Trial) -> Tensor | None:
    """Masks of where it lies in the trial's examples. None if what makes the change noticed also moves the model."""
    if not trial.proposal.is_painted:
        return None
    before, after = trial.examples
    telling = _telling_parts(trial, before, after)
    whole, part, rest = (
        trial.probe.progress(trial.probe.sample.classifier.answers(before.lerp(after, mask)))
        for mask in (torch.ones_like(telling), telling, 1 - telling)
    )
    return telling if part < min(whole, rest) / 2 else None


def _telling_parts(trial: Trial, before: Tensor, after: Tensor) -> Tensor:
    """For each image, the blocks in which the change alone is enough for the detector to notice."""

    def scores(images: Tensor) -> Tensor:
        return trial.detector(trial.probe.sample.tracer.read(images).traces)

    grid = torch.eye(_BLOCKS_ACROSS**2).view(-1, 1, _BLOCKS_ACROSS, _BLOCKS_ACROSS)
    blocks = functional.interpolate(grid, before.shape[2:]).to(before)
    gains = torch.stack([scores(before.lerp(after, block)) for block in blocks]) - scores(before)
    return torch.einsum("bn,bchw->nchw", (gains >= _TELLING * gains.amax(0)).to(blocks), blocks)
