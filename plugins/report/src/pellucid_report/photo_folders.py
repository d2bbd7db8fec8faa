"""A folder of photos, in which each subfolder names a class."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from pellucid import DataError


def photos_in(folder: str | os.PathLike[str]) -> list[Path]:
    """All pictures in it and below, in order, without hidden ones."""
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise DataError(f"{folder} is no folder. Pass a folder of photos, or the data itself; read_table opens a file.")
    endings = {ending for ending, form in Image.registered_extensions().items() if form in Image.OPEN}
    visible = (path for path in folder.rglob("*") if not any(part[0] == "." for part in path.relative_to(folder).parts))
    paths = sorted(path for path in visible if path.suffix.lower() in endings and path.is_file())
    if not paths:
        raise DataError(f"There are no pictures in {folder}.")
    return paths


def class_of(folder_name: str, classes: Sequence[Any]) -> Any:
    """The one class with this name, in any case or in the singular; None if there is none.

    A class may have several names, such as "ant, emmet, pismire".
    """
    wanted = _spelling(folder_name)
    for form in (wanted, wanted.removesuffix("s"), wanted.removesuffix("es")):
        for names_of in (lambda label: [label], lambda label: label.split(",")):
            matches = [label for label in classes if form in map(_spelling, names_of(str(label)))]
            if len(matches) == 1:
                return matches[0]
    return None


def _spelling(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()
