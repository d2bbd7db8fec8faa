"""Matches the name of a folder of photos to a class."""

import re
from collections.abc import Sequence
from typing import Any


def class_of(folder_name: str, classes: Sequence[Any]) -> Any:
    """The one class with this name, in any case or in the singular; None if there is none.

    A class may have several names, such as "ant, emmet, pismire".
    """
    wanted = _spelling(folder_name)
    for form in (wanted, wanted.removesuffix("s"), wanted.removesuffix("es"), re.sub("ies$", "y", wanted)):
        for names_of in (lambda label: [label], lambda label: label.split(",")):
            matches = [label for label in classes if form in map(_spelling, names_of(str(label)))]
            if len(matches) == 1:
                return matches[0]
    return None


def _spelling(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()
