"""Whether two results, or two batches, are the same up to rounding."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from pellucid.data import batches
from pellucid.data.tables import serialisation

# These say how a result was made and what its rows are called, or depend on its batch by design.
_IGNORED = ("info", "ids", "classes", "value_range")


def first_difference(a: Any, b: Any, tolerance: float = 0.0, where: str = "it") -> str | None:
    """Where the two first differ, or None. Floats may differ by `tolerance` times the size of their array."""
    if attrs.has(type(a)) and type(a) is type(b):
        a = _compared_fields(a)
        b = _compared_fields(b)
    elif (batches.is_frame(a) or batches.is_sparse(a)) and type(a) is type(b):
        a = serialisation.to_plain(a)
        b = serialisation.to_plain(b)
    if isinstance(a, Mapping) and isinstance(b, Mapping) and list(a) == list(b):
        parts = [(a[key], b[key], f"{where}.{key}") for key in a]
    elif isinstance(a, list | tuple) and isinstance(b, list | tuple) and len(a) == len(b):
        parts = [(x, y, f"{where}[{i}]") for i, (x, y) in enumerate(zip(a, b, strict=True))]
    else:
        return None if _alike(batches.as_array(a), batches.as_array(b), tolerance) else where
    for a_part, b_part, place in parts:
        if place_of_difference := first_difference(a_part, b_part, tolerance, place):
            return place_of_difference
    return None


def _compared_fields(record: Any) -> dict[str, Any]:
    names = [field.name for field in attrs.fields(type(record))]
    return {name: getattr(record, name) for name in names if name not in _IGNORED}


def _alike(a: np.ndarray, b: np.ndarray, tolerance: float) -> bool:
    if a.shape != b.shape:
        return False
    if a.dtype.kind == b.dtype.kind == "f":
        size = np.abs(a[np.isfinite(a)]).max(initial=0)
        return bool(np.allclose(a, b, rtol=0, atol=tolerance * max(size, tolerance), equal_nan=True))
    return all(
        x is y or x == y or (x != x and y != y) for x, y in zip(a.ravel().tolist(), b.ravel().tolist(), strict=True)
    )
