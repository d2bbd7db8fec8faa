"""Images from an array, a torch Dataset, a folder or a list of files, read a batch at a time."""

import copy
import functools
import hashlib
import inspect
import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import attrs
import numpy as np
from PIL import ImageOps
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset

from pellucid import Adapter, DataError, options
from pellucid.data import ImageLayout, as_array, batches, loaders, photos, shared_range

Method = TypeVar("Method", bound=Callable[..., Any])

_CELLS_AT_ONCE = 2**22


class ImageFolder:
    """The pictures in a folder and its subfolders, each as (channels, height, width) from 0 to 1.

    Args:
        path: The folder. Linked folders are followed, and hidden files passed over. A warning counts the files that
            are no pictures, and `left_out` lists them. A list of files may take the folder's place.
        size: A side, or (height, width), to which each picture is scaled and cropped about its centre.
            By default all must have one size.
        colour: Whether to read three channels or one. By default three, unless every picture is grey.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
        size: int | tuple[int, int] | None = None,
        colour: bool | None = None,
    ):
        self.size = (size, size) if isinstance(size, int | np.integer) else size
        for side in self.size or ():
            options.whole(1).verify("size", side)
        if isinstance(path, str | os.PathLike):
            folder = photos.PhotoFolder.of(path)
        else:
            folder = photos.PhotoFolder(list(map(Path, path)), [])
        self.files = folder.paths
        self.left_out = folder.left_out
        if folder.left_out:
            warnings.warn(folder.notice, stacklevel=2)
        if colour is None:
            colour = any(photos.opened(file).mode not in ("1", "L") for file in self.files)
        self.colour = colour

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, number: int) -> np.ndarray:
        picture = photos.opened(self.files[number]).convert("RGB" if self.colour else "L")
        if self.size:
            picture = ImageOps.fit(picture, (self.size[1], self.size[0]))
        return np.atleast_3d(np.asarray(picture, np.float32)).transpose(2, 0, 1) / 255


@attrs.frozen(eq=False)
class PreparedPhotos(Dataset[np.ndarray]):
    """Photos that go through an adapter's `preprocess` only when they are read."""

    raw: Any
    preprocess: Callable[[Any], Any]

    def __len__(self) -> int:
        return batches.length(self.raw)

    def __getitem__(self, number: int | slice) -> np.ndarray:
        if isinstance(number, slice):
            return np.stack([self[each] for each in range(len(self))[number]])
        return photos.prepared_photo(_unlabelled(self.raw[number]), self.preprocess, number)


@attrs.frozen(eq=False)
class ImageSource:
    """Images that can be read by number."""

    items: Any
    layout: ImageLayout
    names: np.ndarray | None = None  # If the images are a sample: the number that each has for the user.

    @classmethod
    def of(cls, images: Any, channels: str | None, adapter: Adapter | None = None) -> Self:
        """With an `adapter`, photos go through its `preprocess` as they are read. In a method they do so already."""
        if adapter is not None:
            images = _by_number(images, adapter)
        if are_files(images):
            images = ImageFolder(images)
        if isinstance(images, DataLoader):
            images = images.dataset
        if batches.is_frame(images) or not (hasattr(images, "__len__") and hasattr(images, "__getitem__")):
            raise DataError(
                f"Images must be an array, a folder, or a Dataset with a length, not a {type(images).__name__}."
            )
        count = batches.length(images)
        shape = images.shape[1:] if hasattr(images, "shape") else _item(images, 0).shape
        return cls(images, ImageLayout.of((count, *shape), "first" if isinstance(images, ImageFolder) else channels))

    def __len__(self) -> int:
        return len(self.items)

    def read(self, numbers: Sequence[int] | np.ndarray) -> np.ndarray:
        """These images, as float32 (images, channels, height, width)."""
        if isinstance(self.items, np.ndarray):
            images = self.items[numbers]
        else:
            images = np.stack([self._one(int(number)) for number in numbers])
        if images.dtype.kind not in "biuf":
            raise DataError(f"Images must hold numbers, not {images.dtype}.")
        broken = ~np.isfinite(images).reshape(len(images), -1).all(axis=1)
        if broken.any():
            number = numbers[int(broken.argmax())]
            name = number if self.names is None else self.names[number]
            raise DataError(f"Image {name} has NaN or infinite pixels. Fill them or leave it out.")
        return np.ascontiguousarray(self.layout.to_first(images), np.float32)

    @property
    def from_files(self) -> bool:
        return isinstance(self.items, ImageFolder)

    def take(self, numbers: np.ndarray) -> Any:
        """These images in their own layout and dtype: a tensor if all are in one, and otherwise an array."""
        if isinstance(self.items, np.ndarray | Tensor):
            return self.items[numbers]
        return np.stack([self._one(int(number)) for number in numbers])

    def prepared_once(self) -> Self:
        """For reading many times: photos that need preprocessing get it now, and lie in a temporary file."""
        if not isinstance(self.items, PreparedPhotos):
            return self
        stored, _ = loaders.spooled(self.items, lambda batch: batch)
        return attrs.evolve(self, items=stored)

    def survey(self) -> tuple[np.ndarray, np.ndarray, str]:
        """Read every image once. Returns each channel's lowest and highest value, and a digest of all pixels."""
        lows = []
        highs = []
        digest = hashlib.sha256()
        for part in batches.slices(len(self), max(1, _CELLS_AT_ONCE // int(np.prod(self.layout.shape)))):
            images = self.read(np.arange(part.start, part.stop))
            lows.append(images.min(axis=(0, 2, 3)))
            highs.append(images.max(axis=(0, 2, 3)))
            digest.update(images.data)
        return *shared_range(np.min(lows, axis=0), np.max(highs, axis=0)), digest.hexdigest()

    def _one(self, number: int) -> np.ndarray:
        image = _item(self.items, number)
        if image.shape != self.layout.shape:
            folder = self.from_files
            raise DataError(
                f"Image {self.items.files[number] if folder else number} has shape {image.shape}, but the first has "
                f"{self.layout.shape}. Give all one size"
                + (": pellucid_dive.ImageFolder(path, size=...)." if folder else ".")
            )
        return image


def are_files(images: Any) -> bool:
    """Whether these are a folder's path, or the paths of pictures."""
    is_list = isinstance(images, list | tuple) or getattr(images, "ndim", None) == 1
    return isinstance(next(iter(images), None) if is_list else images, str | os.PathLike)


def _item(items: Any, number: int) -> np.ndarray:
    return as_array(_unlabelled(items[number]))


def _unlabelled(item: Any) -> Any:
    """An image of a Dataset, without any label that comes with it."""
    return item[0] if isinstance(item, tuple) else item


def _is_stream(images: Any) -> bool:
    examples = getattr(images, "dataset", images)
    # An IterableDataset inherits a `__getitem__` that only raises.
    is_numbered = hasattr(examples, "__getitem__") and not isinstance(examples, IterableDataset)
    return loaders.is_loader(images) and not is_numbered


def _by_number(images: Any, adapter: Adapter) -> Any:
    """The images as the model takes them, without holding all in memory. What a loader gives is put on disk."""
    if _is_stream(images):
        return adapter.read(images)
    if adapter.preprocess is None:
        return images
    if isinstance(images, DataLoader):
        return adapter.read(images)
    if isinstance(images, str | os.PathLike) and Path(images).expanduser().is_dir():
        images = ImageFolder(images, colour=True)
    if isinstance(images, ImageFolder):
        images = images.files
    if photos.is_picture(images):
        images = [images]
    batches.length(images)
    # A column of paths has an index of its own, and a set has none.
    is_numbered = hasattr(images, "__getitem__") and not are_files(images)
    return PreparedPhotos(images if is_numbered else list(images), adapter.preprocess)


def reads_photos(method: Method) -> Method:
    """Decorates a method whose first argument holds images, so that those go through the adapter's `preprocess`.

    It also takes the loaders that cannot be read by number.
    """

    @functools.wraps(method)
    def on_prepared(self: Any, *arguments: Any, **keywords: Any) -> Any:
        call = inspect.signature(method).bind(self, *arguments, **keywords)
        _, (name, images), *_ = call.arguments.items()
        if self.adapter.preprocess is None and not _is_stream(images):
            return method(self, *arguments, **keywords)
        call.arguments[name] = _by_number(images, self.adapter)
        # Methods call each other, and must not preprocess twice. The copy shares the cache.
        twin = call.arguments["self"] = copy.copy(self)
        object.__setattr__(twin, "adapter", attrs.evolve(self.adapter, preprocess=None))
        fitted = twin.fitted
        try:
            answer = method(*call.args, **call.kwargs)
        finally:  # Even an interrupted training may have kept something.
            if twin.fitted is not fitted:
                object.__setattr__(self, "fitted", twin.fitted)
        return self if answer is twin else answer

    return cast(Method, on_prepared)
