"""What the model's layers make of images from -1 to 1, as maps of (images, channels, rows, columns)."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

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
        pieces = _like(images, site.values).split([math.prod(shape) for shape in site.shapes], dim=1)
        shaped = [piece.unflatten(1, shape) for piece, shape in zip(pieces, site.shapes, strict=True)]
        logs = torch.from_numpy(_all_logits(site.observed_outputs())).log_softmax(1).float().to(images)
        return Pass(logs, [maps.as_maps(piece, classifier.pixels.layout) for piece in shaped[-len(names) :]])

    return classifier.batcher(images).each(len(images), of_part)


class Gradients(NamedTuple):
    activations: Tensor
    gradients: Tensor  # Of the log-odds of each image's likeliest class.


def gradients(classifier: Classifier, images: Tensor, name: str, centre: Tensor | None = None) -> Gradients:
    """A layer's maps, and for each image the gradient at its own point of the way from them to `centre`, or to zero.

    The gradient at the maps themselves can vanish where the model is sure, as in attention. Over many images, these
    average to integrated gradients (Sundararajan et al., 2017), at the price of one step an image.
    """
    adapter, layout = classifier.logit_adapter, classifier.pixels.layout
    ways = ((torch.arange(len(images)) + 0.5) / len(images)).to(images)[:, None, None, None]
    end = 0 if centre is None else centre[:, None, None]

    def of_part(part: slice) -> tuple[Tensor, Tensor]:
        site = adapter.site(adapter.inputs(classifier.as_array(images[part])), name)
        (shape,) = site.shapes
        # Where each value of the maps lies in a row of the site. A class token is no part of them.
        positions = maps.as_maps(torch.arange(math.prod(shape)).view(1, *shape), layout)
        if positions is None:
            raise ModelError(
                f"The layer {name!r} does not lie over the image: its output has the shape {shape}. Choose an earlier "
                "one, or leave layer out."
            )
        values = _like(images, site.values)
        activations = values[:, positions[0]]
        steps = torch.zeros_like(values)
        steps[:, positions[0]] = ways[part] * (end - activations)
        points = site.values + (steps.to(site.values) if site.framework == "torch" else as_array(steps))
        slopes = site.gradients(np.arange(len(values)), points, _odds_gradient(site.observed_outputs()))
        return activations, _like(images, slopes)[:, positions[0]]

    return Gradients(*map(torch.cat, zip(*classifier.batcher(images).each(len(images), of_part), strict=True)))


def _like(images: Tensor, values: Any) -> Tensor:
    """A tensor of any framework, as one of torch beside the images."""
    return (values if isinstance(values, Tensor) else torch.tensor(as_array(values))).to(images)


def _all_logits(outputs: np.ndarray) -> np.ndarray:
    return np.hstack([np.zeros_like(outputs), outputs]) if outputs.shape[1] == 1 else outputs


def _odds_gradient(outputs: np.ndarray) -> np.ndarray:
    """Of the likeliest class's log-odds against all others, for the logits."""
    logits = _all_logits(outputs)
    is_likeliest = np.arange(logits.shape[1]) == logits.argmax(axis=1)[:, None]
    gradient = is_likeliest - special.softmax(np.where(is_likeliest, -np.inf, logits), axis=1)
    return gradient[:, -outputs.shape[1] :]
