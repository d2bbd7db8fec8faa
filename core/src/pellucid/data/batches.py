"""Batches of rows in any container: their size, their slices, and their column order."""

import collections
import math
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pellucid.errors import DataError, listing


def is_a(value: Any, package: str, name: str) -> bool:
    """`isinstance`, without importing the package."""
    return isinstance(value, getattr(sys.modules.get(package), name, ()))


def is_frame(X: Any) -> bool:
    return is_a(X, "pandas", "DataFrame") or is_a(X, "polars", "DataFrame")


def is_sparse(X: Any) -> bool:
    return is_a(X, "scipy.sparse", "spmatrix") or is_a(X, "scipy.sparse", "sparray")


def as_array(value: Any) -> np.ndarray:
    """Any array-like value, a tensor on any device included, as a NumPy array."""
    if is_a(value, "torch", "Tensor"):
        value = value.detach().cpu()
        value = (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy()
    return np.asarray(value.toarray() if is_sparse(value) else value)


def as_numbers(batch: Any) -> np.ndarray:
    """A batch as an array of numbers, for a network."""
    array = as_array(batch)
    if array.dtype.kind in "biuf":
        return array
    try:
        if array.dtype != object or any(isinstance(value, str) for value in array.flat):
            raise TypeError("text or dates")
        if is_a(batch, "pandas", "DataFrame"):
            return np.asarray(batch.to_numpy(np.float64, na_value=np.nan))
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(
            "A network takes only numbers, and this data holds something else. Adapt a function that "
            "encodes the data and then calls the network."
        ) from error


def length(X: Any) -> int:
    """The number of rows; there must be some."""
    try:
        rows = int(X.shape[0]) if hasattr(X, "shape") else len(X)
    except (TypeError, IndexError) as error:
        raise DataError(f"The data must be a batch of rows, not a {type(X).__name__}.") from error
    if not rows:
        raise DataError("The data is empty: it has no rows. Pass at least one.")
    return rows


def row_size(X: Any) -> int:
    """How many numbers a row holds."""
    if is_sparse(X):
        return 2 * int(X.nnz // X.shape[0] + 1)
    return math.prod(X.shape[1:]) if hasattr(X, "shape") else int(np.size(X[0]))


def slices(count: int, size: int) -> Iterator[slice]:
    """Consecutive slices of at most `size` that cover `count` rows."""
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def take(X: Any, rows: slice) -> Any:
    """Some rows of `X`, in the same container."""
    if rows.stop - rows.start == length(X):
        return X
    return type(X)(X.tocsr()[rows]) if is_sparse(X) else getattr(X, "iloc", X)[rows]


def column_order(X: Any, names: Sequence[Any] | None) -> list[int] | None:
    """Where each of the model's columns stands in a frame; None if there are no names to match."""
    if names is None or not is_frame(X):
        return None
    given = list(X.columns)
    # XGBoost turns names into text, and LightGBM also replaces their spaces.
    exact, loose = collections.defaultdict(list), collections.defaultdict(list)
    for position, name in enumerate(given):
        exact[name].append(position)
        loose[re.sub(r"\s", "_", str(name))].append(position)
    found = {name: exact.get(name) or loose.get(name, []) for name in names}
    if missing := [name for name, positions in found.items() if not positions]:
        raise DataError(
            f"The data lacks the column{'s' * (len(missing) > 1)} {listing(missing)}. "
            f"Pass every column that the model takes; the data has {listing(given)}."
        )
    if repeated := [name for name, positions in found.items() if len(positions) > 1]:
        raise DataError(f"The data has more than one column named {listing(repeated)}. Keep one of each.")
    return [positions[0] for positions in found.values()]


def select(X: Any, positions: list[int]) -> Any:
    """These columns of a frame."""
    return X if positions == list(range(X.shape[1])) else getattr(X, "iloc", X)[:, positions]


def aligned(X: Any, names: Sequence[Any] | None, width: int | None) -> Any:
    """`X` with the columns that the model takes, in its order."""
    if (order := column_order(X, names)) is not None:
        return select(X, order)
    width = width if names is None else len(names)
    if width is not None and len(getattr(X, "shape", ())) == 2 and X.shape[1] != width:
        expected = "" if names is None else f" ({listing(names)})"
        raise DataError(f"The model takes {width} columns{expected}, but the data has {X.shape[1]}. Pass just those.")
    return X
