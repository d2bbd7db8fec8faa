"""Photos as users have them, as files or PIL images, and their way into a model's input."""

import collections
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import attrs
import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageSequence

from pellucid.data import batches
from pellucid.errors import DataError
from pellucid.toolkit.messages import describe_error, format_list

_UNREADABLE = OSError, ValueError, SyntaxError, Image.DecompressionBombError
_WHITE_IS_ZERO = 0  # A TIFF's photometric interpretation.
_SIGNED = 2  # A TIFF's sample format.
_PREVIEW = 1  # The bit of a TIFF's subfile type that marks a smaller copy of another page.


@attrs.frozen
class PhotoFolder:
    """The pictures in a folder and below it, also through links. Hidden files and folders are passed over.

    Attributes:
        paths: In order, the files that have the ending of a picture or that Pillow recognises as one.
        left_out: All other files, broken links, and folders that cannot be listed.
    """

    paths: list[Path]
    left_out: list[Path]

    @classmethod
    def of(cls, folder: str | os.PathLike[str]) -> Self:
        root = Path(folder).expanduser()
        if not root.is_dir():
            raise DataError(f"{folder} is not a folder. Pass a folder of pictures, or the data itself.")
        endings = {ending for ending, form in Image.registered_extensions().items() if form in Image.OPEN}
        found = cls([], [])
        for path in sorted(_visible_files(root, frozenset())):
            is_picture = os.path.isfile(path) and (path.suffix.lower() in endings or _is_recognised(path))  # noqa: PTH113
            (found.paths if is_picture else found.left_out).append(path)
        if not found.paths:
            raise DataError(f"The folder {folder} holds no pictures. {found.notice}".rstrip())
        return found

    @property
    def notice(self) -> str:
        """What was left out, in words; empty if nothing was."""
        if not self.left_out:
            return ""
        counts = collections.Counter(path.suffix.lower() or "without an ending" for path in self.left_out)
        kinds = ", ".join(f"{count:,} {ending}" for ending, count in counts.most_common())
        examples = format_list([path.name for path in self.left_out], 3)
        return f"These files are no pictures that Pillow can read, and are left out: {kinds} ({examples})."


def _visible_files(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """A link to a folder that is being walked, or to one that holds it, is a loop, and is not followed."""
    place = folder.resolve()
    if any(walked.is_relative_to(place) for walked in above):
        return
    try:
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    except OSError:
        yield folder
        return
    for entry in entries:
        yield from _visible_files(entry, above | {place}) if os.path.isdir(entry) else [entry]  # noqa: PTH112


def _is_recognised(path: Path) -> bool:
    try:
        with Image.open(path):
            return True
    except _UNREADABLE:
        return False


def opened(photo: Any) -> Image.Image:
    """A file or a PIL image as a viewer shows it: upright, of 8 bits, and with white behind what is transparent."""
    picture = upright(photo)
    if not picture.has_transparency_data:
        return picture
    on_white = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return on_white.convert("L" if picture.mode == "LA" else "RGB")


def upright(photo: Any) -> Image.Image:
    """A file or a PIL image, upright and of 8 bits. What is transparent stays so."""
    try:
        if isinstance(photo, Image.Image):
            return _of_8_bits(photo)
        with Image.open(Path(photo).expanduser()) as picture:
            if picture.format == "TIFF" and (pages := _page_count(picture)) > 1:
                raise ValueError(f"it has {pages} pages, which need a file each")
            return _of_8_bits(picture)
    except _UNREADABLE as error:
        raise DataError(
            f"The picture {photo} cannot be read ({describe_error(error)}). Remove or replace it."
        ) from error


def _page_count(tiff: Any) -> int:
    kinds = [page.getexif().get(ExifTags.Base.NewSubfileType, 0) for page in ImageSequence.Iterator(tiff)]
    tiff.seek(0)
    return sum(not kind & _PREVIEW for kind in kinds)


def _of_8_bits(picture: Image.Image) -> Image.Image:
    """Pillow would clip deeper greys. It leaves them as stored, even where a TIFF says that zero is white."""
    is_deep = picture.mode.startswith("I;16") or (picture.mode == "I" and picture.format == "PPM")
    tags = getattr(picture, "tag_v2", {})
    if _SIGNED in tags.get(ExifTags.Base.SampleFormat, ()) or (picture.mode in ("I", "F") and not is_deep):
        raise ValueError("its signed or 32-bit pixels have no fixed range")
    turned = ImageOps.exif_transpose(picture)
    if not is_deep:
        return turned
    bits = tags.get(ExifTags.Base.BitsPerSample, (16,))[0]
    stored = np.asarray(turned)
    lightness = stored / (2**bits - 1)
    if tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO:
        lightness = 1 - lightness
    grey = Image.fromarray((255 * lightness).round().astype(np.uint8))
    if "transparency" in picture.info:
        grey.putalpha(Image.fromarray(stored != picture.info["transparency"]))
    return grey


def prepared(X: Any, preprocess: Callable[[Any], Any]) -> np.ndarray:
    """`preprocess` of each photo, stacked. It gets an array as it is, and a file or a PIL image in RGB.

    If its attribute `takes_transparency` is true, it gets each picture in its own mode instead.
    """
    photos = [X] if is_picture(X) else X
    batches.length(photos)
    inputs = []
    for number, photo in enumerate(photos):
        inputs.append(prepared_photo(photo, preprocess, number))
        if inputs[-1].shape != inputs[0].shape:
            raise DataError(
                f"After the preprocessing, photo {number} has shape {inputs[-1].shape}, and the first has "
                f"{inputs[0].shape}. Bring all to one size, or explain them one at a time."
            )
    return np.stack(inputs)


def prepared_photo(photo: Any, preprocess: Callable[[Any], Any], number: int) -> np.ndarray:
    """One row of `prepared`. An error calls the photo by this number."""
    if is_picture(photo):
        photo = upright(photo) if getattr(preprocess, "takes_transparency", False) else opened(photo).convert("RGB")
    try:
        return _as_input(preprocess(photo))
    except Exception as error:
        raise DataError(f"The preprocessing failed on photo {number}: {describe_error(error)}") from error


def is_picture(value: Any) -> bool:
    """Whether it is one path or one PIL image."""
    return isinstance(value, str | os.PathLike | Image.Image)


def _as_input(output: Any) -> np.ndarray:
    """An image processor of `transformers` returns a batch of one under a name."""
    array = batches.as_array(output["pixel_values"] if isinstance(output, Mapping) else output)
    return array[0] if array.ndim == 4 and len(array) == 1 else array
