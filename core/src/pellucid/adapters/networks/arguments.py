"""Sorts a network's arguments into those that are explained and those that stay fixed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pellucid.data import batches
from pellucid.errors import DataError

# What a tokenizer returns beside the tokens. These must stay the same for an input and for its baseline.
_FIXED_NAMES = ("mask", "token_type_ids", "position_ids")

Argument = tuple[str | None, Any]  # Its keyword, or None if it is positional, and its value.


def explained_and_fixed(X: Any, extra: Any) -> tuple[list[Argument], list[Argument]]:
    explained: list[Argument] = []
    fixed: list[Argument] = []
    for name, value in _arguments(X):
        is_fixed = explained and name and name.endswith(_FIXED_NAMES)
        (fixed if is_fixed else explained).append((name, value))
    if not explained:
        raise DataError("The data is empty: it holds no input.")
    if extra is not None:
        fixed += _arguments(extra)
    return explained, fixed


def _arguments(given: Any) -> list[Argument]:
    if isinstance(given, Mapping):
        return list(given.items())
    return [(None, value) for value in (given if isinstance(given, tuple) else [given])]


def as_argument(value: Any) -> np.ndarray:
    array = batches.as_array(value)
    return array if array.dtype.kind in "OUS" and not batches.is_frame(value) else batches.as_numbers(value)
