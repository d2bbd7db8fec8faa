"""A direction's change and detector, as they are used on other images and kept in files."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import attrs
import numpy as np
import torch
from torch import Tensor

from pellucid import DataError, ModelError, NetworkAdapter
from pellucid.data import as_array, batches
from pellucid.toolkit import without_autocast
from pellucid_dive.changes import forms
from pellucid_dive.images import layers
from pellucid_dive.images.classifier import Classifier
from pellucid_dive.images.pixels import Pixels
from pellucid_dive.training.sources import ImageSource
from pellucid_dive.traits.detector import Detector
from pellucid_dive.traits.traces import Tracer

_VALUES_AT_ONCE = 2**21
_SAME_MODEL = 0.02  # Another device or precision moves the fingerprint by less, as a share of its length.


def dump(change: forms.Change | None, detector: Detector, tracer: Tracer) -> dict[str, Any]:
    """As plain values and arrays. A user's edit is code, and so comes as None."""
    pixels = tracer.classifier.pixels
    return {
        "change": change and forms.dump(change),
        "weights": as_array(detector.weights),
        "bias": detector.bias,
        "layers": tracer.names,
        "fingerprint": tracer.fingerprint,
        "layout": pixels.layout,
        "value_range": pixels.value_range,
        "whole": tracer.classifier.whole,
    }


@attrs.frozen(eq=False)
class Images:
    """The user's images, which must be like those that were audited."""

    source: ImageSource
    pixels: Pixels

    @classmethod
    def of(cls, images: Any, saved: dict[str, Any], adapter: NetworkAdapter | None) -> Self:
        layout = saved["layout"]
        source = ImageSource.of(images, None if layout.axis == "none" else layout.axis, adapter)
        if attrs.evolve(source.layout, axis=layout.axis) != layout:
            raise DataError(
                f"The direction was found on images of shape {layout.shape}, and these have {source.layout.shape}. "
                "Pass a batch of images as the model takes them."
            )
        return cls(source, Pixels.of(layout, saved["value_range"], adapter.device if adapter else "cpu"))

    def take(self, numbers: np.ndarray) -> np.ndarray:
        """As the model takes them."""
        images = as_array(self.source.take(numbers))
        if self.source.from_files:
            return as_array(self.pixels.to_model(torch.from_numpy(images).to(self.pixels.low) * 2 - 1))
        taken = ImageSource(images, self.source.layout, numbers).read(np.arange(len(images)))
        self.pixels.check(taken.min(axis=(0, 2, 3)), taken.max(axis=(0, 2, 3)))
        return images

    def __iter__(self) -> Iterator[tuple[slice, np.ndarray]]:
        numbers = np.arange(len(self.source))
        for part in batches.slices(len(numbers), max(1, _VALUES_AT_ONCE // int(np.prod(self.pixels.layout.shape)))):
            yield part, self.take(numbers[part])


@torch.no_grad()
@without_autocast()
def applied(saved: dict[str, Any], images: Images, seed: int, edit: Callable[..., np.ndarray] | None) -> Any:
    """The images with the change, or with the user's edit. Each gets a variant at random."""
    pixels = images.pixels
    change = saved["change"] and forms.restore(saved["change"], pixels.low.device)
    picks = torch.randint(2**31, (len(images.source),), generator=torch.Generator().manual_seed(seed))
    changed = np.empty((len(picks), *pixels.layout.shape), images.take(np.arange(1)).dtype)
    for part, originals in images:
        if edit is None:
            changes = forms.added_by(change, pixels.from_model(originals), picks[part].to(pixels.low.device))
            changed[part] = pixels.added(originals, changes).reshape(changed[part].shape)
        else:
            changed[part] = edit(originals)
    given = images.source.items
    return torch.from_numpy(changed).to(given) if isinstance(given, Tensor) else changed


@torch.no_grad()
@without_autocast()
def scores(saved: dict[str, Any], images: Images, adapter: NetworkAdapter) -> np.ndarray:
    """For each image, the log of how much likelier it is with the trait than without it."""
    adapter = attrs.evolve(adapter, preprocess=None)  # The images have been through it.
    tracer = Tracer(Classifier(adapter, images.pixels, saved["whole"]), saved["layers"])
    weights = torch.tensor(saved["weights"], device=images.pixels.low.device)
    with adapter.in_use():
        _check_model(tracer, saved["fingerprint"])
        parts = [tracer.read(images.pixels.from_model(part)).traces @ weights for _, part in images]
    return as_array(torch.cat(parts)).astype(float) + saved["bias"]


def _check_model(tracer: Tracer, fingerprint: np.ndarray) -> None:
    spatial = layers.layers_of(tracer.classifier, tracer.noise[0])
    is_alike = set(tracer.names) <= {layer.name for layer in spatial} and tracer.fingerprint.shape == fingerprint.shape
    if is_alike and np.linalg.norm(tracer.fingerprint - fingerprint) <= _SAME_MODEL * np.linalg.norm(fingerprint):
        return
    raise ModelError(
        "This is not the model that was audited, or it has been trained since. Carriers are told by that model's "
        "layers, so pass it as it was."
    )
