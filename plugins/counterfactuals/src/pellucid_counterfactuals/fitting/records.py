"""What `fit` learns, and its form in a file."""

import functools
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from pellucid import Adapter, DataError, ReferenceExplainer
from pellucid.adapters import retraining
from pellucid.data import EncodedRows, ImageLayout, Reference, Table, batches
from pellucid.toolkit import evenly_spaced_rows
from pellucid_counterfactuals.fitting.column_statistics import ColumnStatistics

Weights = dict[str, np.ndarray]

# `fit` keeps a sample of the images within these bounds, since it is held in memory and saved.
_MIN_IMAGES = 16
_MAX_IMAGES = 10_000
_MAX_PIXELS = 2**24
_PROBE_IMAGES = 16  # The model is asked about these in every call, to notice that it has changed.
_SAMPLE_ROWS = 1000  # From which the spread of a model's margins is taken.


@attrs.frozen(eq=False)
class FittedRows:
    """A fitted table. `reader` holds its rows, and matches later tables to its columns."""

    reader: ReferenceExplainer

    @property
    def reference(self) -> Reference:
        return self.reader.reference

    @property
    def table(self) -> Table:
        return self.reference.background.table

    @property
    def points(self) -> np.ndarray:
        """(rows, features)"""
        return self.reference.matrix

    @functools.cached_property
    def statistics(self) -> ColumnStatistics:
        return ColumnStatistics.of(self.points, self.reference.features)

    @property
    def sampled(self) -> np.ndarray:
        """The numbers of the rows on which models are compared."""
        return evenly_spaced_rows(len(self.points), _SAMPLE_ROWS)

    def sample(self, like: Table) -> Table:
        return self.reference.background.take(self.sampled).like(like)

    def encoded(self, like: Table) -> EncodedRows:
        return self.reference.coded(self.reader.fitted_like(like))


@attrs.frozen(eq=False)
class FittedImages:
    """A sample of the fitted images, and the range of the values in all of them."""

    images: np.ndarray
    value_range: tuple[float, float]
    layout: ImageLayout | None

    @classmethod
    def of(cls, images: np.ndarray, layout: ImageLayout | None, seed: int) -> Self:
        count = min(_MAX_IMAGES, max(_MIN_IMAGES, _MAX_PIXELS // images[0].size))
        kept = np.sort(np.random.default_rng(seed).permutation(len(images))[:count])
        return cls(images[kept], (float(images.min()), float(images.max())), layout)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.images.shape[1:]

    @property
    def points(self) -> np.ndarray:
        """(images, values)"""
        return self.images.reshape(len(self.images), -1)

    @property
    def probe_images(self) -> np.ndarray:
        return self.images[evenly_spaced_rows(len(self.images), _PROBE_IMAGES)]


FittedData = FittedRows | FittedImages


class Labels(NamedTuple):
    """What the model was trained on, for each of the fitted rows."""

    values: np.ndarray
    weights: np.ndarray | None

    @classmethod
    def of(cls, adapter: Adapter, y: Any, sample_weight: Any, kept: np.ndarray) -> Self:
        """`kept` says which of the rows of `fit` were kept."""
        labels = batches.as_array(y)
        if labels.shape[:1] != kept.shape:
            raise DataError(f"y must hold a label for each of the {len(kept):,} rows, not shape {labels.shape}.")
        retraining.own_labels(adapter, labels)  # Refuses those that the model does not know.
        if sample_weight is None:
            return cls(labels[kept], None)
        weights = batches.as_array(sample_weight)
        is_numbers = weights.shape == kept.shape and weights.dtype.kind in "biuf"
        if not (is_numbers and np.isfinite(weights).all() and (weights >= 0).all()):
            raise DataError(f"sample_weight must hold a number of at least 0 for each of the {len(kept):,} rows.")
        return cls(labels[kept], weights[kept])


class TrainedActor(NamedTuple):
    """What reinforcement learning yields."""

    weights: Weights
    codes: tuple[np.ndarray, np.ndarray]  # The mean and the deviation of each of the autoencoder's codes.
    classes: tuple[Any, ...]
    # The model's labels for the fitted rows during training. A file does not keep them, as it may serve another model.
    trained_labels: np.ndarray | None = None


@attrs.define(eq=False)
class Fitted:
    """All that `fit` has learnt. It adds each part as it gets to it, so that an interruption loses little."""

    data: FittedData
    labels: Labels | None = None
    autoencoder: Weights | None = None  # Of the small one.
    actor: TrainedActor | None = None

    def dump(self) -> dict[str, Any]:
        saved: dict[str, Any]
        if isinstance(self.data, FittedRows):
            saved = self.data.reader.dump()
        else:
            saved = {"images": self.data.images, "seen": self.data.value_range}
        if self.labels is not None:
            saved |= {"labels": self.labels.values, "sample_weight": self.labels.weights}
        if self.autoencoder is not None:
            saved["autoencoder"] = self.autoencoder
        if self.actor is not None:
            saved |= {"actor": self.actor.weights, "codes": self.actor.codes, "classes": self.actor.classes}
        return saved

    @classmethod
    def restore(cls, saved: dict[str, Any], reader: ReferenceExplainer, channels: str | None) -> Self:
        """Undo `dump`. `reader` is an unfitted one."""
        rest = dict(saved)
        labels = actor = None
        if "labels" in rest:
            labels = Labels(rest.pop("labels"), rest.pop("sample_weight", None))
        if "actor" in rest:
            actor = TrainedActor(rest.pop("actor"), rest.pop("codes"), rest.pop("classes"))
        autoencoder = rest.pop("autoencoder", None)
        if "images" in rest:
            layout = ImageLayout.if_images(rest["images"], channels)
            return cls(FittedImages(rest["images"], rest["seen"], layout), labels, autoencoder, actor)
        reader.restore(rest)
        return cls(FittedRows(reader), labels, autoencoder, actor)
