"""What the model's layers make of images from -1 to 1, as maps of (images, channels, rows, columns)."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import special
from torch import Tensor

from pellucid import ModelError
from pellucid.adapters import spatial_layers
from pellucid.data import as_array, maps
from pellucid_dive.images.classifier import Classifier

_MIN_PLACES = 16  # Fewer cannot tell one part of an image from another.
_LEVELS = 4


class Layer(NamedTuple):
    name: str
    shape: tuple[int, int, int]  # Of its maps for one image.

    @property
    def places(self) -> int:
        return math.prod(self.shape[1:])


def layers_of(classifier: Classifier, image: Tensor) -> list[Layer]:
    """Those that lie over the image, in their order."""
    adapter, layout = classifier.logit_adapter, classifier.pixels.layout
    calls = spatial_layers(adapter, adapter.inputs(classifier.as_array(image[None])), layout)
    return [Layer(call.name, maps.as_maps(np.broadcast_to(0, call.shape), layout).shape[1:]) for call in calls]


def concept_layer(layers: Sequence[Layer]) -> Layer | None:
    """The last that still has a fair number of places, or else the last."""
    return next((layer for layer in reversed(layers) if layer.places >= _MIN_PLACES), layers[-1] if layers else None)


def levels(layers: Sequence[Layer]) -> list[Layer]:
    """A few from all depths: the last of each size, or evenly spaced ones if all have one size."""
    last_of_size = list({layer.places: layer for layer in layers}.values())
    choice = last_of_size if len(last_of_size) > 1 else layers
    numbers = np.linspace(0, len(choice) - 1, min(_LEVELS, len(choice))).round().astype(int)
    return [choice[number] for number in numbers]


class Pass(NamedTuple):
    logs: Tensor  # (images, classes) log-probabilities.
    maps: list[Tensor]


def passes(classifier: Classifier, images: Tensor, names: Sequence[str]) -> Iterator[Pass]:
    """For one batch of the images after another, the model's answers and the maps of each layer."""
    adapter = classifier.logit_adapter

    def of_part(part: slice) -> Pass:
        if not names:
            return Pass(classifier.log_probabilities(images[part]), [])
        site = adapter.site(adapter.inputs(classifier.as_array(images[part])), tuple(names))
        values = site.values if isinstance(site.values, Tensor) else torch.tensor(as_array(site.values))
        pieces = values.to(images).split([math.prod(shape) for shape in site.shapes], dim=1)
        shaped = [piece.unflatten(1, shape) for piece, shape in zip(pieces, site.shapes, strict=True)]
        logs = torch.from_numpy(_all_logits(site.observed_outputs())).log_softmax(1).to(images)
        return Pass(logs, [maps.as_maps(piece, classifier.pixels.layout) for piece in shaped[-len(names) :]])

    return classifier.batcher(images).each(len(images), of_part)


class Gradients(NamedTuple):
    classes: Tensor  # The position of each image's likeliest class.
    activations: Tensor
    gradients: Tensor  # Of that class's log-odds.


def gradients(classifier: Classifier, images: Tensor, name: str) -> Gradients:
    """One pass of the model, and back from its answer to the layer."""
    adapter = classifier.logit_adapter

    def of_part(part: slice) -> list[np.ndarray]:
        found = adapter.layer_gradients(adapter.inputs(classifier.as_array(images[part])), name, _odds_gradient)
        pair = [maps.as_maps(values, classifier.pixels.layout) for values in (found.activations, found.gradients)]
        if pair[0] is None:
            raise ModelError(
                f"The layer {name!r} does not lie over the image: its output has the shape "
                f"{found.activations.shape[1:]}. Choose an earlier one, or leave layer out."
            )
        return [_all_logits(found.outputs).argmax(axis=1), *(values.astype(np.float32) for values in pair)]

    parts = zip(*classifier.batcher(images).each(len(images), of_part), strict=True)
    return Gradients(*(torch.from_numpy(np.concatenate(part)).to(images.device) for part in parts))


def _all_logits(outputs: np.ndarray) -> np.ndarray:
    return np.hstack([np.zeros_like(outputs), outputs]) if outputs.shape[1] == 1 else outputs


def _odds_gradient(outputs: np.ndarray) -> np.ndarray:
    """Of the likeliest class's log-odds against all others, for the logits."""
    logits = _all_logits(outputs)
    is_likeliest = np.arange(logits.shape[1]) == logits.argmax(axis=1)[:, None]
    gradient = is_likeliest - special.softmax(np.where(is_likeliest, -np.inf, logits), axis=1)
    return gradient[:, -outputs.shape[1] :]
