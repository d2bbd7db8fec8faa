"""Anchors for images."""

import hashlib
import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
from skimage import segmentation

from pellucid import Anchors, Condition, DataError, OptionError, options
from pellucid.data import ImageLayout, batches, cast_if_exact
from pellucid.toolkit import describe_error
from pellucid_anchors.explainer import AnchorMethod, share
from pellucid_anchors.neighbourhood import Parts, Rule

MAX_SEGMENTS = 2000
# Images whose searches share their calls of the model. Each keeps its samples in memory.
_MAX_PIXELS_TOGETHER = 2**18
_MAX_IMAGES_TOGETHER = 32
_SEGMENTERS = "slic", "quickshift", "felzenszwalb"


@attrs.frozen(eq=False, kw_only=True)
class AnchorImage(AnchorMethod):
    """A rule shows some segments, while each of the others may be hidden.

    Args:
        segmenter: "slic", "quickshift", "felzenszwalb", or a function from one image, in the model's layout, to a
            (height, width) map of labels.
        segmenter_options: Keywords for scikit-image's function.
        background: What a hidden segment shows: by default its own mean colour; else a number, or images, of which
            each sample takes one.
        rate: The chance that a segment is hidden.
        channels: "first" or "last", where the shape leaves that open.

    Example:
        ```python
        from sklearn.datasets import load_digits
        from sklearn.linear_model import RidgeClassifier

        import pellucid
        from pellucid_anchors import AnchorImage

        digits = load_digits()
        classifier = RidgeClassifier().fit(digits.data, digits.target)
        model = pellucid.adapt(lambda images: classifier.predict(images.reshape(-1, 64)), returns="labels")
        print(AnchorImage(model, background=0).explain(digits.images[:1]))
        ```
    """

    segmenter: Any = attrs.field(default="slic", validator=options.one_of(*_SEGMENTERS) | options.function)
    segmenter_options: Mapping[str, Any] = attrs.field(
        factory=dict, validator=options.Check(lambda v: isinstance(v, Mapping), "a dict")
    )
    background: Any = attrs.field(default=None, repr=False)
    rate: float = attrs.field(default=0.5, validator=share)
    channels: str | None = attrs.field(default=None, validator=options.channel_axis)
    examples: int = attrs.field(default=2, validator=options.whole(0))

    def explain(self, X: Any) -> Anchors:
        """A rule for each image of a batch."""
        images, layout = self._read(X)
        size = int(np.clip(_MAX_PIXELS_TOGETHER // math.prod(layout.shape), 1, _MAX_IMAGES_TOGETHER))
        with self.running() as run:
            return self._search(
                run, self._outcomes(), len(images), size, lambda part: self._as_batch(images[part], part.start)
            )

    def _read(self, X: Any) -> tuple[np.ndarray, ImageLayout]:
        batches.length(X)
        images = batches.as_array(X)
        layout = ImageLayout.of(images.shape, self.channels)
        if images.dtype.kind not in "biuf" or not np.isfinite(images).all():
            raise DataError("Images must hold finite numbers, and these hold something else.")
        return images, layout

    def _as_batch(self, X: Any, first: int = 0) -> "_Images":
        images, layout = self._read(X)
        background = self._background(images.dtype, layout)
        pictures = []
        for number, image in enumerate(images, first):
            segments = self._segments(image, layout)
            count = len(np.unique(segments))
            if not 1 < count <= MAX_SEGMENTS:
                has = "only one segment" if count == 1 else f"{count:,} segments"
                raise DataError(
                    f"Image {number} has {has}, and a rule "
                    f"needs 2 to {MAX_SEGMENTS:,}. Choose another segmenter, or other segmenter_options."
                )
            pictures.append(Picture(image, layout, segments, background, self.rate))
        return _Images(pictures)

    def _background(self, dtype: np.dtype[Any], layout: ImageLayout) -> np.ndarray | None:
        if self.background is None:
            return None
        background = batches.as_array(self.background)
        if (
            background.dtype.kind not in "biuf"
            or not background.size
            or (background.ndim and background.shape[1:] != layout.shape)
        ):
            raise OptionError(
                f"background must be a number or a batch of {layout.shape} images, not {background.dtype} of shape "
                f"{background.shape}."
            )
        if not np.isfinite(background).all() or cast_if_exact(background, dtype).dtype != dtype:
            raise OptionError(f"background has values that images of {dtype} cannot hold. Give it on their scale.")
        return background

    def _segments(self, image: np.ndarray, layout: ImageLayout) -> np.ndarray:
        if callable(self.segmenter):
            segments = batches.as_array(self.segmenter(image.copy(), **self.segmenter_options))
            if segments.shape != (layout.height, layout.width):
                raise OptionError(
                    f"The segmenter must return labels of shape {layout.height, layout.width}, not {segments.shape}."
                )
            return segments
        pixels = np.moveaxis(layout.to_first(image[None])[0, :3], 0, -1).astype(float)
        pixels = np.broadcast_to((pixels - pixels.min()) / (np.ptp(pixels) or 1), (*pixels.shape[:2], 3)).copy()
        side = math.sqrt(layout.height * layout.width)
        defaults: dict[str, Any] = {
            "slic": {"n_segments": 16, "compactness": 30, "sigma": max(1, side / 250), "min_size_factor": 0.25},
            "quickshift": {"kernel_size": min(6, max(1, side / 40)), "max_dist": max(3, side / 6), "ratio": 0.2},
            "felzenszwalb": {"scale": side, "min_size": max(2, int(side**2 / 60))},
        }
        try:
            return getattr(segmentation, self.segmenter)(
                pixels, **{**defaults[self.segmenter], **self.segmenter_options}
            )
        except (TypeError, ValueError) as error:
            raise OptionError(f"{self.segmenter} refused its segmenter_options. {describe_error(error)}") from error


class Picture(Parts):
    def __init__(
        self, image: np.ndarray, layout: ImageLayout, segments: np.ndarray, background: np.ndarray | None, rate: float
    ) -> None:
        self.image = image.copy()
        self.layout = layout
        self.segments = segments
        self.labels, self.numbers = np.unique(segments, return_inverse=True)
        if background is None:
            flat = self.numbers.ravel()
            channels = layout.to_first(image[None])[0]
            means = np.array([np.bincount(flat, channel.ravel()) for channel in channels]) / np.bincount(flat)
            background = layout.from_first(means[None, :, self.numbers])
        background = background if background.ndim else np.full((1, *layout.shape), background)
        whole = image.dtype.kind != "f" and background.dtype.kind == "f"
        self.background = (background.round() if whole else background).astype(image.dtype, copy=False)
        super().__init__(len(self.labels), rate, len(self.background) > 1)

    def build(self, plans: np.ndarray) -> np.ndarray:
        kept, seeds = self.unpack(plans)
        shown = self.layout.from_first(kept[:, None, self.numbers])
        return np.where(shown, self.image, self.background[seeds % len(self.background)])

    def condition(self, part: Rule) -> Condition:
        label = self.labels[part[0][0]].item()
        return Condition(kind="segment", text=f"segment {label}", value=label)

    def fields(self, rule: Rule) -> dict[str, Any]:
        return {"image": self.image, "segments": self.segments, "layout": self.layout}


class _Images:
    def __init__(self, pictures: list[Picture]) -> None:
        self.pictures = pictures
        self.count = len(pictures)
        self.row_size = pictures[0].image.size
        self.repeats = not pictures[0].random_filling

    def neighbourhoods(self, kept: Any) -> list[Picture]:
        return self.pictures

    def fingerprint(self, row: int) -> np.ndarray:
        return np.frombuffer(hashlib.blake2b(self.pictures[row].image.tobytes()).digest(), np.uint8)

    def originals(self, rows: np.ndarray) -> np.ndarray:
        return np.array([self.pictures[row].image for row in rows])

    def build(self, rows: np.ndarray, plans: np.ndarray) -> np.ndarray:
        images = np.empty((len(rows), *self.pictures[0].image.shape), self.pictures[0].image.dtype)
        for row in np.unique(rows):
            images[rows == row] = self.pictures[row].build(plans[rows == row])
        return images
