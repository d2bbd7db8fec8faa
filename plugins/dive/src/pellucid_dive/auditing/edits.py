"""The user's own changes: functions from images, as the model takes them, to changed images."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np
from torch import Tensor

from pellucid import OptionError
from pellucid.data import as_array
from pellucid.toolkit import describe_error
from pellucid_dive.images.pixels import Pixels, cast


@attrs.frozen(eq=False)
class Edit:
    name: Any
    function: Callable[[np.ndarray], Any]
    pixels: Pixels
    dtype: np.dtype

    def made(self, images: np.ndarray) -> np.ndarray:
        """The function gets a copy, which it may overwrite."""
        try:
            edited = self.function(images.copy())
        except Exception as error:
            raise OptionError(
                f"The edit {self.name!r} failed. It gets a NumPy array of images. {describe_error(error)}"
            ) from error
        if edited is None:
            raise OptionError(f"The edit {self.name!r} returned nothing. It must return the changed images.")
        edited = as_array(edited)
        if edited.shape != images.shape:
            raise OptionError(
                f"The edit {self.name!r} got images of shape {images.shape} and returned shape {edited.shape}. "
                "It must return as many images, of the same shape."
            )
        if edited.dtype.kind not in "biuf" or not np.isfinite(edited).all():
            raise OptionError(f"The edit {self.name!r} returned pixels that are not finite numbers.")
        return cast(edited, images.dtype)

    def __call__(self, images: Tensor, picks: Tensor) -> Tensor:
        return self.pixels.from_model(self.made(cast(as_array(self.pixels.to_model(images)), self.dtype)))


def checked(edits: Any, pixels: Pixels, examples: np.ndarray) -> list[Edit]:
    """Each is tried on the examples, so that a faulty one fails before the search."""
    if edits is not None and not (isinstance(edits, Mapping) and all(map(callable, edits.values()))):
        raise OptionError("edits must be a dict with a function for each name, from images to changed images.")
    listed = [Edit(name, function, pixels, examples.dtype) for name, function in (edits or {}).items()]
    for edit in listed:
        edit.made(examples)
    return listed
