"""Anchors for images."""

import hashlib
import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from pellucid import Adapter, DataError, OptionError, explains_rows, options
from pellucid.data import ImageLayout, Picture, batches, cast_if_exact, segments
from pellucid_anchors.methods.base import AnchorMethod, share
from pellucid_anchors.neighbourhoods.base import Parts, Rule
from pellucid_anchors.results.anchors import Anchors, Condition

MAX_SEGMENTS = 2000
# Images whose searches share their calls of the model. Each keeps its samples in memory.
_MAX_PIXELS_TOGETHER = 2**18
_MAX_IMAGES_TOGETHER = 32
_SEGMENTS = 16


@attrs.frozen(eq=False, kw_only=True)
class AnchorImage(AnchorMethod):
    """A rule shows some segments, while each of the others may be hidden.

    Args:
        segmenter: "slic", "quickshift", "felzenszwalb", or a function from one image, in the model's layout, to a
            (height, width) map of labels.
        segmenter_options: Keywords for scikit-image's function.
        background: What a hidden segment shows: a number, or images, of which each sample takes one. By default its own
            mean colour. Where an image of those alone keeps the prediction, it is one plain colour that does not.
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

    segmenter: Any = attrs.field(default="slic", validator=segments.is_segmenter)
    segmenter_options: Mapping[str, Any] = attrs.field(
        factory=dict, validator=options.Check(lambda v: isinstance(v, Mapping), "a dict")
    )
    background: Any = attrs.field(default=None, repr=False)
    rate: float = attrs.field(default=0.5, validator=share)
    channels: str | None = attrs.field(default=None, validator=options.channel_axis)
    examples: int = attrs.field(default=2, validator=options.whole(0))

    @explains_rows
    def explain(self, X: Any) -> Anchors:
        """A rule for each image of a batch, or each photo."""
        images, layout = segments.read_images(X, self.channels)
        size = int(np.clip(_MAX_PIXELS_TOGETHER // math.prod(layout.shape), 1, _MAX_IMAGES_TOGETHER))
        with self.running() as run:

            def batch(part: slice) -> _Images:
                return self._as_batch(images[part], part.start, run.adapter)

            return self._search(run, self._outcomes(), len(images), size, batch)

    def _as_batch(self, X: Any, first: int = 0, adapter: Adapter | None = None) -> "_Images":
        images, layout = segments.read_images(X, self.channels)
        background = self._background(images.dtype, layout)
        pictures = []
        for number, image in enumerate(images, first):
            labels = segments.segmented(image, layout, self.segmenter, self.segmenter_options, _SEGMENTS)
            distinct, numbers = np.unique(labels, return_inverse=True)
            count = len(distinct)
            if not 1 < count <= MAX_SEGMENTS:
                has = "only one segment" if count == 1 else f"{count:,} segments"
                raise DataError(
                    f"Image {number} has {has}, and a rule "
                    f"needs 2 to {MAX_SEGMENTS:,}. Choose another segmenter, or other segmenter_options."
                )
            if background is None:
                way, hidden = self._hiding(adapter or self.adapter, image, layout, numbers)
            else:
                way, hidden = None, background
            backdrop = segments.like(hidden if hidden.ndim else np.full((1, *layout.shape), hidden), image)
            pictures.append(_Segments(Picture(image.copy(), layout, backdrop, numbers), labels, self.rate, way))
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

    def _hiding(
        self, adapter: Adapter, image: np.ndarray, layout: ImageLayout, numbers: np.ndarray
    ) -> tuple[str, np.ndarray]:
        """The first way to hide all segments under which the prediction is lost, in words and as a batch of one."""
        ways = {
            "their own mean colour": segments.mean_colours(image, layout, numbers),
            "the image's mean colour": segments.mean_colours(image, layout),
            "its darkest value": np.full_like(image[None], image.min()),
            "its brightest value": np.full_like(image[None], image.max()),
        }
        return list(ways.items())[self._first_that_changes(adapter, np.concatenate([image[None], *ways.values()]))]


class _Segments(Parts):
    """The images around one. Each sample shows one of the picture's backdrops."""

    def __init__(self, picture: Picture, labels: np.ndarray, rate: float, way: str | None) -> None:
        super().__init__(picture.count, rate, len(picture.backdrop) > 1)
        self.picture = picture
        self.image = picture.image
        self.segments = labels
        self.labels = np.unique(labels)
        self.way = way

    def build(self, plans: np.ndarray) -> np.ndarray:
        kept, seeds = self.unpack(plans)
        if not self.random_filling:
            return self.picture.showing(kept)
        backdrops = self.picture.backdrop
        return attrs.evolve(self.picture, backdrop=backdrops[seeds % len(backdrops)]).showing(kept)

    def condition(self, part: Rule) -> Condition:
        label = self.labels[part[0][0]].item()
        return Condition(kind="segment", text=f"segment {label}", value=label)

    def fields(self, rule: Rule) -> dict[str, Any]:
        return {"image": self.image, "segments": self.segments, "layout": self.picture.layout, "hidden_by": self.way}


class _Images:
    def __init__(self, pictures: list[_Segments]) -> None:
        self.pictures = pictures
        self.count = len(pictures)
        self.row_size = pictures[0].image.size
        self.repeats = not pictures[0].random_filling

    def neighbourhoods(self, kept: Any) -> list[_Segments]:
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
