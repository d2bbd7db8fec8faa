"""Whether two results, or two batches, are the same up to rounding."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from pellucid.data import batches
from pellucid.storage import containers

# These say how a result was made, or depend on its batch by design.
_IGNORED = ("info", "value_range")


def difference(a: Any, b: Any, tolerance: float = 0.0, where: str = "it") -> str | None:
    """Where the two first differ, or None. Floats may differ by `tolerance` times the size of their array."""
    if attrs.has(type(a)) and type(a) is type(b):
        a, b = (
            {f.name: getattr(own, f.name) for f in attrs.fields(type(a)) if f.name not in _IGNORED} for own in (a, b)
        )
    elif (batches.is_frame(a) or batches.is_sparse(a)) and type(a) is type(b):
        a, b = containers.described(a), containers.described(b)
    if isinstance(a, Mapping) and isinstance(b, Mapping) and list(a) == list(b):
        parts = [(a[key], b[key], f"{where}.{key}") for key in a]
    elif isinstance(a, list | tuple) and isinstance(b, list | tuple) and len(a) == len(b):
        parts = [(x, y, f"{where}[{i}]") for i, (x, y) in enumerate(zip(a, b, strict=True))]
    else:
        return None if _alike(batches.as_array(a), batches.as_array(b), tolerance) else where
    return next(filter(None, (difference(x, y, tolerance, place) for x, y, place in parts)), None)


def _alike(a: np.ndarray, b: np.ndarray, tolerance: float) -> bool:
    if a.shape != b.shape:
        return False
    if a.dtype.kind == b.dtype.kind == "f":
        size = np.abs(a[np.isfinite(a)]).max(initial=0)
        return bool(np.allclose(a, b, rtol=0, atol=tolerance * max(size, tolerance), equal_nan=True))
    return all(
        x is y or x == y or (x != x and y != y) for x, y in zip(a.ravel().tolist(), b.ravel().tolist(), strict=True)
    )
