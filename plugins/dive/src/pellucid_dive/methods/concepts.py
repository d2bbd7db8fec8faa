"""Concepts from a network's own activations, after Collins et al. (2018) and Fel et al. (2023)."""

import math
import os
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import torch

from pellucid import DataError, ModelError, NetworkAdapter, Run, options
from pellucid.adapters import LayerModel
from pellucid.data import as_array, batches
from pellucid_dive.concepts.discovery import AT_ONCE, Discovery
from pellucid_dive.concepts.names import Namer
from pellucid_dive.concepts.significance import MIN_VALUES
from pellucid_dive.images import layers
from pellucid_dive.images.classifier import Classifier, Verdict
from pellucid_dive.images.phrase_scores import SIGLIP
from pellucid_dive.methods.base import ImageMethod, image_call
from pellucid_dive.results.concepts import Concepts
from pellucid_dive.training.sources import ImageSource

_MIN_OF_A_CLASS = 2 * MIN_VALUES
_MAX_IMAGES = 4000
_MAX_VALUES = 2**26  # Of the pixels of all images that are read.


@attrs.frozen(eq=False, kw_only=True)
class ConceptDiscovery(ImageMethod):
    """What a network uses for each class: the concepts into which the activations of one layer fall.

    Half of a class's images find its concepts. Each is then painted over in the other half, beside a control.

    Args:
        count: The most concepts for one class. With more, each is finer.
        layer: The module or Keras layer, or its name. By default the last one that lies over the image with 16 places
            or more. `info["layer"]` records it.
        budget: The most images to read; of more, a random sample is taken. By default 4,000, or as many as fit into
            256 MB.

    Example:
        ```python
        import torch
        from torch import nn

        import pellucid
        from pellucid_dive import ConceptDiscovery

        module = nn.Sequential(nn.Conv2d(3, 8, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(1800, 2))  # Your network.
        model = pellucid.adapt(module, returns="logits")
        print(ConceptDiscovery(model).explain(torch.rand(100, 3, 32, 32)))
        ```
    """

    count: int = attrs.field(default=4, validator=options.whole(1, 64))
    layer: Any = None
    budget: int | None = attrs.field(default=None, validator=options.whole(_MIN_OF_A_CLASS) | options.none)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.layer is not None:  # Kept by name, which a file can hold.
            object.__setattr__(self, "layer", LayerModel.behind(self.adapter).layer_name(self.layer))

    @image_call
    @torch.no_grad()
    def explain(
        self, images: Any, words: Sequence[str] | None = None, *, phrase_model: str | os.PathLike[str] = SIGLIP
    ) -> Concepts:
        """The concepts of each class that the model gives to enough of these images. It needs no labels, and no `fit`.

        Args:
            images: An array, a tensor, a Dataset, a folder or a list of files, with a hundred images or so a class.
            words: Words or phrases. A concept is named by the one that clearly fits its crops, if any does.
            phrase_model: The name or folder of the SigLIP model that compares words with crops.
        """
        source = ImageSource.of(images, self.channels)
        budget = self.budget or int(np.clip(_MAX_VALUES // math.prod(source.layout.shape), AT_ONCE, _MAX_IMAGES))
        rows = np.random.default_rng(self.seed).permutation(len(source))[:budget]
        with self.running() as run:
            originals = self._read(run, source, rows)
            pixels = self.surveyed_pixels(originals, source.from_files, rows)
            classifier = Classifier(NetworkAdapter.of(run.adapter), pixels, originals.dtype.kind != "f")
            layer = self.layer or _default_layer(classifier, originals)
            namer = None if words is None else Namer.of(words, phrase_model, pixels)

            logs = _log_probabilities(run, classifier, originals)
            predicted = logs.argmax(1)
            labels = run.adapter.class_labels(logs.shape[1])
            counts = predicted.bincount(minlength=len(labels)).tolist()
            targets = _with_enough_images(counts, len(source))
            odds = Verdict.of(logs, predicted).odds.double().numpy()
            random = torch.Generator().manual_seed(self.seed)
            tests = self.count * len(targets)
            discovery = Discovery(classifier, originals, rows, odds, layer, self.count, tests, random)

            concepts = []
            for target in run.steps(targets, "grouping"):
                for concept in discovery.concepts(np.flatnonzero(predicted == target), target, labels[target]):
                    concepts.append(attrs.evolve(concept, name=namer(concept.crops)) if namer else concept)
            return Concepts(
                info=run.info(layer=layer),
                concepts=tuple(concepts),
                classes=labels,
                counts=tuple(counts),
                too_rare=tuple(label for target, label in enumerate(labels) if target not in targets),
                images=len(source),
                colour=classifier.as_array(discovery.colour[None]).flatten(),
                layout=pixels.layout,
                value_range=pixels.value_range,
            )

    def _read(self, run: Run, source: ImageSource, rows: np.ndarray) -> np.ndarray:
        """These images as the model takes them. Each is read once, since a Dataset may change it at random."""
        originals = None
        for part in run.steps(list(batches.slices(len(rows), AT_ONCE)), "reading"):
            images = as_array(self.as_model_takes(source, rows[part]))
            if originals is None:
                originals = np.empty((len(rows), *images.shape[1:]), images.dtype)
            originals[part] = images
        return as_array(originals)


def _default_layer(classifier: Classifier, originals: np.ndarray) -> str:
    layer = layers.concept_layer(layers.layers_of(classifier, classifier.pixels.from_model(originals[:1])[0]))
    if layer is None:
        raise ModelError(
            "concepts found no layer to group in this network: none whose output lies over the image and reaches the "
            "prediction, as that of a convolution or of a transformer's patches does. Use dive's audit, or "
            "integrated-gradients."
        )
    return layer.name


def _log_probabilities(run: Run, classifier: Classifier, originals: np.ndarray) -> torch.Tensor:
    """(images, classes), on the host."""
    parts = []
    for part in run.steps(list(batches.slices(len(originals), AT_ONCE)), "classifying"):
        images = classifier.pixels.from_model(originals[part])
        parts += [found.logs.cpu() for found in layers.passes(classifier, images, [])]
    return torch.cat(parts)


def _with_enough_images(counts: list[int], given: int) -> list[int]:
    """The positions of those classes."""
    if max(counts) < _MIN_OF_A_CLASS:
        remedy = "Raise budget" if given > sum(counts) else "Pass more images"
        raise DataError(
            f"There are too few images: the model gives no class to more than {max(counts)} of the {sum(counts)} that "
            f"were read. concepts needs {_MIN_OF_A_CLASS} of a class, and does well with a hundred. {remedy}."
        )
    return [target for target, count in enumerate(counts) if count >= _MIN_OF_A_CLASS]
