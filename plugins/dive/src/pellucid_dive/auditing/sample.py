"""The images that an audit reads, with what the model makes of them. One half of them is held out."""

import functools
import math
from typing import Any, Self

import attrs
import numpy as np
import torch
from torch import Tensor

from pellucid import DataError, Run
from pellucid.data import as_array, batches
from pellucid.toolkit import format_list
from pellucid_dive.auditing.edits import Edit
from pellucid_dive.changes import forms
from pellucid_dive.images import layers
from pellucid_dive.images.classifier import Classifier
from pellucid_dive.traits.traces import Reading, Tracer

MIN_OF_A_CLASS = 8  # Half of them suggest the changes towards that class.
MIN_OTHERS = 20  # Half of them are tested. Fewer could not tell a change from its control.
_VALUES_A_STEP = 2**21  # Of the progress bar.


def images_within(values: int, shape: tuple[int, ...], at_least: int, at_most: int) -> int:
    """How many images of this shape have so many pixel values together."""
    return min(at_most, max(at_least, values // math.prod(shape)))


@attrs.frozen(eq=False)
class Sample:
    originals: np.ndarray  # As the model takes them, in random order.
    rows: np.ndarray  # The number of each among the user's images.
    classes: tuple[Any, ...]
    tracer: Tracer
    reading: Reading

    @classmethod
    def of(cls, run: Run, classifier: Classifier, originals: np.ndarray, rows: np.ndarray) -> Self:
        from_model = classifier.pixels.from_model
        spatial = layers.layers_of(classifier, from_model(originals[:1])[0])
        grouped = layers.concept_layer(spatial)
        traced = [layer for layer in spatial if layer == grouped or layer in layers.levels(spatial)]
        tracer = Tracer(classifier, tuple(layer.name for layer in traced))
        parts = list(batches.slices(len(originals), max(1, _VALUES_A_STEP // originals[0].size)))
        kept = grouped.name if grouped else None
        readings = [tracer.read(from_model(originals[part]), kept) for part in run.steps(parts, "classifying")]
        reading = Reading(*map(torch.cat, zip(*readings, strict=True)))
        return cls(originals, rows, run.adapter.class_labels(reading.logs.shape[1]), tracer, reading)

    @property
    def classifier(self) -> Classifier:
        return self.tracer.classifier

    @property
    def shape(self) -> tuple[int, ...]:
        return self.originals.shape[1:]

    @functools.cached_property
    def predicted(self) -> np.ndarray:
        """The position of the model's class for each image."""
        return as_array(self.reading.logs.argmax(1))

    @functools.cached_property
    def is_held_out(self) -> np.ndarray:
        """Every second image of each class."""
        held_out = np.zeros(len(self.predicted), bool)
        held_out[np.argsort(self.predicted, kind="stable")[1::2]] = True
        return held_out

    @functools.cached_property
    def targets(self) -> list[int]:
        """The classes with enough images, in them and outside them, for an audit."""
        classes, counts = np.unique(self.predicted, return_counts=True)
        total = len(self.predicted)
        commonest = format_list([self.classes[classes[counts.argmax()]]])
        enough = (counts >= MIN_OF_A_CLASS) & (total - counts >= MIN_OTHERS)
        if len(classes) == 1 and total >= MIN_OF_A_CLASS + MIN_OTHERS:
            raise DataError(
                f"The model gives all {total} images one class, {commonest}. The audit compares classes, so add "
                "images of another. If these are of several, check that they are scaled as the model expects."
            )
        if not enough.any():
            raise DataError(
                f"There are too few images to confirm anything: the model gives {counts.max()} of the {total} its "
                f"commonest class, {commonest}. The audit needs {MIN_OF_A_CLASS} images of one class and "
                f"{MIN_OTHERS} of other classes, and does well with a few hundred."
            )
        return list(map(int, classes[enough]))

    @functools.cached_property
    def deviations(self) -> Tensor:
        """Of each trace, over the images that are not held out."""
        return self.traces(np.flatnonzero(~self.is_held_out)).std(0)

    @property
    def possible_targets(self) -> list[int]:
        """The classes with enough images outside them. A user's edit may lead to one that no image has."""
        counts = np.bincount(self.predicted, minlength=len(self.classes))
        return np.flatnonzero(len(self.predicted) - counts >= MIN_OTHERS).tolist()

    def members(self, target: int, held_out: bool = False) -> np.ndarray:
        """The numbers of the images that the model gives this class, in one of the halves."""
        return np.flatnonzero((self.predicted == target) & (self.is_held_out == held_out))

    def others(self, target: int, held_out: bool = False) -> np.ndarray:
        return np.flatnonzero((self.predicted != target) & (self.is_held_out == held_out))

    def images(self, numbers: np.ndarray) -> Tensor:
        """From -1 to 1, on the model's device."""
        return self.classifier.pixels.from_model(self.originals[numbers])

    def changed(self, numbers: np.ndarray, change: forms.Change) -> np.ndarray:
        """As the model takes them. They get the change's variants in turn."""
        if isinstance(change, Edit):
            return change.made(self.originals[numbers])
        return self.classifier.pixels.added(self.originals[numbers], forms.added_by(change, self.images(numbers)))

    def traces(self, numbers: np.ndarray) -> Tensor:
        return self.reading.traces[numbers]
