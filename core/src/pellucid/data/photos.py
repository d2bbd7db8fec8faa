"""Photos as users have them, as files or PIL images, and their way into a model's input."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from pellucid.data import batches
from pellucid.errors import DataError, describe_error


def opened(photo: Any) -> Image.Image:
    """A file or a PIL image as a viewer shows it: upright, of 8 bits, and with white behind what is transparent."""
    try:
        if isinstance(photo, Image.Image):
            return _as_viewed(photo)
        with Image.open(Path(photo).expanduser()) as picture:
            return _as_viewed(picture)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise DataError(
            f"The picture {photo} cannot be read ({describe_error(error)}). Remove or replace it."
        ) from error


def _as_viewed(picture: Image.Image) -> Image.Image:
    if picture.mode in ("I", "F"):
        raise ValueError("its 32-bit pixels have no fixed range")
    picture = ImageOps.exif_transpose(picture)
    if picture.mode == "I;16":  # Pillow would clip it to 8 bits.
        return Image.fromarray((np.asarray(picture) / 257).round().astype(np.uint8))
    if picture.has_transparency_data:
        on_white = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
        return on_white.convert("L" if picture.mode == "LA" else "RGB")
    return picture


def prepared(X: Any, preprocess: Callable[[Any], Any]) -> np.ndarray:
    """`preprocess` of each photo, stacked. It gets a file or a PIL image in RGB, and an array as it is."""
    photos = [X] if _is_picture(X) else X
    batches.length(photos)
    inputs = []
    for number, photo in enumerate(photos):
        given = opened(photo).convert("RGB") if _is_picture(photo) else photo
        try:
            inputs.append(_as_input(preprocess(given)))
        except Exception as error:
            raise DataError(f"The preprocessing failed on photo {number}: {describe_error(error)}") from error
        if inputs[-1].shape != inputs[0].shape:
            raise DataError(
                f"After the preprocessing, photo {number} has shape {inputs[-1].shape}, and the first has "
                f"{inputs[0].shape}. Bring all to one size, or explain them one at a time."
            )
    return np.stack(inputs)


def _is_picture(value: Any) -> bool:
    return isinstance(value, str | os.PathLike | Image.Image)


def _as_input(output: Any) -> np.ndarray:
    """An image processor of `transformers` returns a batch of one under a name."""
    array = batches.as_array(output["pixel_values"] if isinstance(output, Mapping) else output)
    return array[0] if array.ndim == 4 and len(array) == 1 else array
