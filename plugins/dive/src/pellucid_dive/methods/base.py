"""What the methods of this plugin share: how they take images."""

from typing import Any

import attrs
import numpy as np
import torch

from pellucid import Explainer, NetworkAdapter, options
from pellucid.data import ImageLayout, as_array, batches
from pellucid.toolkit import without_autocast
from pellucid_dive.images.pixels import Pixels
from pellucid_dive.training.sources import ImageFolder, ImageSource, Method, are_files, reads_photos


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
    """An explainer of images. Its record `fitted`, if it has one, has the `channels` of the fitted images.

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
        return self.value_range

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

    def surveyed_pixels(self, images: np.ndarray, from_files: bool, rows: np.ndarray) -> Pixels:
        """How the model takes these images, even without `fit`. `rows` are their numbers among the user's."""
        source = ImageSource.of(images, self.axis_for_files if from_files else self.channels)
        low, high, _ = attrs.evolve(source, names=rows).survey()
        value_range = self.known_range or ((0, 1) if from_files else (low, high))
        pixels = Pixels.of(source.layout, value_range, self.network.device)
        pixels.check(low, high)
        return pixels

    def as_model_takes(self, source: ImageSource, numbers: np.ndarray) -> Any:
        """These images. Pictures from files are brought into the model's range and layout."""
        images = source.take(numbers)
        if not source.from_files:
            return images
        pixels = self.pixels_for_files(source.layout, self.known_range, "cpu")
        return pixels.to_model(torch.from_numpy(images) * 2 - 1).numpy()

    def batch_of(self, X: Any) -> tuple[Any, ImageSource, Pixels]:
        """The images to explain as one batch, whatever they came in, and how the model takes them."""
        if are_files(X) or isinstance(X, ImageFolder) or batches.is_a(X, "torch.utils.data", "Dataset"):
            collection = ImageSource.of(X, self.channels)
            X = self.as_model_takes(collection, np.arange(len(collection)))
        images = as_array(X)
        source = ImageSource.of(images, self.channels)
        return X, source, self.pixels(source.layout, whole=images.dtype.kind != "f")
