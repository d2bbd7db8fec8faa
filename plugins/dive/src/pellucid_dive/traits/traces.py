"""A few hundred numbers for each image, in which a trait leaves its trace."""

import functools
from typing import NamedTuple

import attrs
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pellucid.data import as_array
from pellucid_dive.images import layers
from pellucid_dive.images.classifier import Classifier


class Reading(NamedTuple):
    """What one pass of the model shows of some images."""

    logs: Tensor  # (images, classes) log-probabilities.
    traces: Tensor  # (images, traces)
    activations: Tensor  # Those of the layer that was asked for, if any.


@attrs.frozen(eq=False)
class Tracer:
    """The traces are those of the pixels, and the peak and the mean of each channel of the named layers."""

    classifier: Classifier
    names: tuple[str, ...]

    @property
    def noise(self) -> Tensor:
        """One image that is always the same."""
        layout = self.classifier.pixels.layout
        size = 1, layout.channels, layout.height, layout.width
        return torch.from_numpy(np.random.RandomState(0).uniform(-1, 1, size)).to(self.classifier.pixels.low)

    @functools.cached_property
    def fingerprint(self) -> np.ndarray:
        """What the layers make of that image. It shows whether a model is the one that it was taken of."""
        return as_array(self.read(self.noise).traces[0, _of_pixels(self.noise).shape[1] :])

    def read(self, images: Tensor, kept_layer: str | None = None) -> Reading:
        logs, pooled, kept = [], [], []
        for one in layers.passes(self.classifier, images, self.names):
            logs.append(one.logs)
            poolings = [pool(maps, (2, 3)) for maps in one.maps for pool in (torch.amax, torch.mean)]
            pooled.append(torch.cat([one.logs[:, :0], *poolings], 1))
            kept.append(one.logs[:, :0] if kept_layer is None else one.maps[self.names.index(kept_layer)].clone())
        plain = [_of_pixels(part) for part in images.split(self.classifier.batcher(images).size)]
        return Reading(torch.cat(logs), torch.cat([torch.cat(plain), torch.cat(pooled)], 1), torch.cat(kept))


def _of_pixels(images: Tensor) -> Tensor:
    """Where the light and the edges lie, and how far colours and edges reach."""
    light = images.mean(1, keepdim=True)
    colours = images - light
    down, across = light.diff(dim=2), light.diff(dim=3)
    edges = [down.abs(), across.abs()]
    fine = [down.diff(dim=2).abs(), across.diff(dim=3).abs(), down.diff(dim=3).abs()]
    grids = [functional.adaptive_avg_pool2d(light, 8), *(functional.adaptive_avg_pool2d(edge, 4) for edge in edges)]
    parts = [grid.flatten(1) for grid in grids]
    for plane in (light, colours):
        parts += [plane.amin((2, 3)), plane.amax((2, 3)), plane.mean((2, 3)), plane.std((2, 3))]
    for plane in (*edges, *fine, colours.abs()):
        parts += [plane.amax((2, 3)), (plane.mean((2, 3)) + 1e-3).log()]
    centred = (images - images.mean((2, 3), keepdim=True)).flatten(2)
    colour_variances = torch.linalg.eigvalsh(centred @ centred.mT / centred.shape[2])
    return torch.cat([*parts, (colour_variances + 1e-5).log()], 1)
