"""What DiVE and Progressive Exaggeration share: how they take images, and how they hand out their work."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import attrs
import numpy as np
import torch

from pellucid import DataError, Explainer, NetworkAdapter, Run, options
from pellucid.data import ImageLayout, as_array, batches
from pellucid.toolkit import without_autocast
from pellucid_dive.generator.latent_space import Pixels
from pellucid_dive.images.queries import Queries
from pellucid_dive.results.walk import Walk
from pellucid_dive.training.sources import ImageFolder, ImageSource, Method, reads_photos

Answer = TypeVar("Answer")

STOPS = 0.1, 0.3, 0.5, 0.7, 0.9  # The probabilities of a walk, by default.
_MIN_SIDE = 8  # A generator halves an image until no side is over 4, and needs at least one level.
_MAX_SIDE = 512


def image_call(method: Method) -> Method:
    """Decorates a method that users call with images. It prepares photos, and lifts modes that spoil gradients."""
    return torch.inference_mode(False)(without_autocast()(reads_photos(method)))


def _as_pair(value: Any) -> Any:
    """An array or tensor as a tuple of its two ends."""
    return tuple(as_array(value).tolist()) if getattr(value, "ndim", 0) else value


def _is_range(value: Any) -> bool:
    try:
        low, high = (np.asarray(end, float) for end in value)
        return bool(np.all(low < high) and np.isfinite(high - low).all())
    except (TypeError, ValueError):
        return False


@attrs.frozen(eq=False, kw_only=True)
class ImageMethod(Explainer):
    """An explainer that redraws images. Its record `fitted` has the `channels` of the fitted images.

    Args:
        channels: "first" or "last", where the shape of the images leaves that open.
        value_range: The (low, high) of the model's pixels, each a number or one for each channel. By default that of
            the fitted images.
    """

    channels: str | None = attrs.field(default=None, validator=options.channel_axis)
    value_range: Any = attrs.field(
        default=None, converter=_as_pair, validator=options.Check(_is_range, "(low, high)") | options.none
    )

    @property
    def network(self) -> NetworkAdapter:
        return NetworkAdapter.of(self.adapter)

    @property
    def known_range(self) -> Any:
        """The model's range of pixel values, if it was given or `fit` has seen it."""
        raise NotImplementedError

    @property
    def axis_for_files(self) -> str:
        """Where the model takes the channels of pictures from files, as far as the options or `fit` have shown it."""
        is_last = self.fitted is not None and self.fitted.channels == "last"
        return self.channels or ("last" if is_last else "first")

    def pixels(self, layout: ImageLayout, whole: bool) -> Pixels:
        """How the model takes images of this layout, whose pixels may be whole numbers."""
        return Pixels.of(layout, self.known_range or (0, 255 if whole else 1), self.network.device)

    def pixels_for_files(self, layout: ImageLayout, value_range: Any, device: str) -> Pixels:
        """How the model takes pictures from files, which show neither its range nor its layout."""
        return Pixels.of(attrs.evolve(layout, axis=self.axis_for_files), value_range or (0, 1), device)

    def as_model_takes(self, source: ImageSource, numbers: np.ndarray) -> Any:
        """These images. Pictures from files are brought into the model's range and layout."""
        images = source.take(numbers)
        if not source.from_files:
            return images
        pixels = self.pixels_for_files(source.layout, self.known_range, "cpu")
        return pixels.to_model(torch.from_numpy(images) * 2 - 1).numpy()

    def batch_of(self, X: Any) -> tuple[Any, ImageSource, Pixels]:
        """The images to explain as one batch, whatever they came in, and how the model takes them."""
        if isinstance(X, str | os.PathLike | ImageFolder) or batches.is_a(X, "torch.utils.data", "Dataset"):
            collection = ImageSource.of(X, self.channels)
            X = self.as_model_takes(collection, np.arange(len(collection)))
        images = as_array(X)
        source = ImageSource.of(images, self.channels)
        return X, source, self.pixels(source.layout, whole=images.dtype.kind != "f")


def check_sides(layout: ImageLayout, advice: str) -> None:
    """Refuse images that no generator of ours can be built for."""
    if not all(_MIN_SIDE <= side <= _MAX_SIDE for side in (layout.height, layout.width)):
        raise DataError(
            f"The images are {layout.height} x {layout.width}, and the generator takes sides from {_MIN_SIDE} to "
            f"{_MAX_SIDE}. {advice}"
        )


def in_tasks(run: Run, work: Callable[[Any, Queries], Answer], queries: Queries, size: int) -> Iterator[Answer]:
    """`work(adapter, part)` for parts of at most `size` images, or smaller ones if those do not fit in memory."""

    def in_parts(adapter: Any, task: Queries) -> list[Answer]:
        batcher = batches.Batcher(len(task))
        return list(batcher.each(len(task), lambda part: work(adapter, task[part])))

    tasks = [queries[part] for part in batches.slices(len(queries), max(1, size))]
    return itertools.chain.from_iterable(run.map(in_parts, tasks))


def checked_stops(probabilities: Sequence[float]) -> np.ndarray:
    is_list = options.Check(lambda values: np.ndim(values) == 1 and len(values) > 0, "a list")
    is_list.verify("probabilities", probabilities)
    for probability in probabilities:
        options.between(0, 1).verify("each probability", probability)
    return np.array(probabilities, float)


def walk_result(
    run: Run, queries: Queries, pixels: Pixels, wanted: np.ndarray, parts: Iterator[tuple[np.ndarray, np.ndarray]]
) -> Walk:
    """Each part has the images at all stops of some walks, one walk after another, and their probabilities."""
    images, reached = map(np.concatenate, zip(*parts, strict=True))
    return Walk(
        info=run.info(),
        originals=queries.images.copy(),
        targets=tuple(queries.classes[target] for target in queries.targets),
        wanted=wanted,
        instances=images.reshape(len(queries), len(wanted), *images.shape[1:]),
        probabilities=reached.reshape(len(queries), len(wanted)),
        layout=pixels.layout,
        value_range=pixels.value_range,
    )
