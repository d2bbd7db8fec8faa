"""Batches of rows in any container: their size, their slices, and their column order."""

import collections
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import attrs
import numpy as np

from pellucid.data.inputs import Inputs
from pellucid.data.tables import frames
from pellucid.data.tables.frames import is_frame
from pellucid.errors import DataError, ModelError
from pellucid.toolkit.lazy import is_a
from pellucid.toolkit.messages import describe_error, format_list

__all__ = [
    "Batcher",
    "aligned",
    "as_array",
    "as_numbers",
    "column_order",
    "is_a",
    "is_frame",
    "is_out_of_memory",
    "is_sparse",
    "length",
    "row_size",
    "rows_of",
    "select",
    "slices",
    "take",
]

Answer = TypeVar("Answer")

# torch has an error class for this only on CUDA. These are its words on the CPU, on Apple's GPUs and in cuBLAS.
_OUT_OF_MEMORY = re.compile(
    "can't allocate memory|not enough memory|bad_alloc|out of memory|Invalid buffer size|STATUS_ALLOC_FAILED"
)


def is_sparse(X: Any) -> bool:
    return is_a(X, "scipy.sparse", "spmatrix") or is_a(X, "scipy.sparse", "sparray")


def as_array(value: Any) -> np.ndarray:
    """Any array-like value, a tensor on any device included, as a NumPy array."""
    if is_a(value, "torch", "Tensor"):
        value = value.detach().cpu()
        value = (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy()
    try:
        return np.asarray(value.toarray() if is_sparse(value) else value)
    except ValueError as error:
        raise DataError(
            f"This {type(value).__name__} is not one array: its parts differ in shape. Pass the rows alone, stacked."
        ) from error


def as_numbers(batch: Any) -> np.ndarray:
    """A batch as an array of numbers, for a network."""
    array = as_array(batch)
    if array.dtype.kind in "biuf":
        return array
    try:
        if array.dtype != object or any(isinstance(value, str) for value in array.flat):
            raise TypeError("text or dates")
        if frames.is_pandas(batch):
            return frames.as_floats(batch)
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
    if isinstance(X, Inputs):
        return X.row_size
    if is_sparse(X):
        return 2 * int(X.nnz // X.shape[0] + 1)
    return math.prod(X.shape[1:]) if hasattr(X, "shape") else int(np.size(X[0]))


def slices(count: int, size: int) -> Iterator[slice]:
    """Consecutive slices of at most `size` that cover `count` rows."""
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def is_out_of_memory(error: BaseException) -> bool:
    """Whether torch, TensorFlow or Python itself ran out of memory."""
    if isinstance(error, MemoryError) or type(error).__name__ in ("OutOfMemoryError", "ResourceExhaustedError"):
        return True
    return isinstance(error, RuntimeError) and bool(_OUT_OF_MEMORY.search(str(error)))


@attrs.define
class Batcher:
    """Works through rows in slices of `size`, which it halves for good whenever memory runs out."""

    size: int

    def each(self, count: int, function: Callable[[slice], Answer]) -> Iterator[Answer]:
        """`function` of each slice in turn. A call that fails must have changed nothing."""
        start = 0
        while start < count:
            part = slice(start, min(start + self.size, count))
            try:
                answer = function(part)
            except Exception as error:
                self.halve(error, part.stop - part.start)
                continue
            start = part.stop
            yield answer

    def halve(self, error: Exception, rows: int) -> None:
        """Go on with half of `rows` if they did not fit in memory. Any other error is raised again."""
        if not is_out_of_memory(error):
            raise error
        if rows == 1:
            raise ModelError(
                "Not even one row fits in memory. Free some, use a smaller input, or move the model to the CPU. "
                f"{describe_error(error)}"
            ) from error
        self.size = rows // 2


def take(X: Any, rows: slice) -> Any:
    """Some rows of `X`, in the same container."""
    if rows.stop - rows.start == length(X):
        return X
    if is_sparse(X):
        return type(X)(X.tocsr()[rows])
    return frames.by_position(X)[rows]


def rows_of(X: Any, rows: np.ndarray) -> Any:
    """A copy of the rows at these positions, in the same container."""
    if is_sparse(X):
        return type(X)(X.tocsr()[rows])
    if isinstance(X, list | tuple):
        return type(X)(X[row] for row in rows)
    return frames.by_position(X)[rows]


def column_order(X: Any, names: Sequence[Any] | None) -> list[int] | None:
    """Where each of the model's columns stands in a frame; None if there are no names to match."""
    if names is None or not is_frame(X):
        return None
    data_names = frames.column_names(X)
    if data_names == tuple(names) and len(set(data_names)) == len(data_names):
        return list(range(len(names)))
    # XGBoost turns names into text, joining the levels of a MultiIndex, and LightGBM replaces their spaces.
    exact = collections.defaultdict(list)
    loose = collections.defaultdict(list)
    for position, name in enumerate(data_names):
        exact[name].append(position)
        joined = " ".join(map(str, name)) if isinstance(name, tuple) else str(name)
        for spelling in {joined, str(name), re.sub(r"\s", "_", str(name))}:
            loose[spelling].append(position)
    matches = {name: exact.get(name) or loose.get(name, []) for name in names}
    if missing := [name for name, positions in matches.items() if not positions]:
        raise DataError(
            f"The data lacks the column{'s' * (len(missing) > 1)} {format_list(missing)}. "
            f"Pass every column that the model takes; the data has {format_list(data_names)}."
        )
    if repeated := [name for name, positions in matches.items() if len(positions) > 1]:
        raise DataError(f"The data has more than one column named {format_list(repeated)}. Keep one of each.")
    return [positions[0] for positions in matches.values()]


def select(X: Any, positions: list[int]) -> Any:
    """These columns of a frame."""
    if positions == list(range(X.shape[1])):
        return X
    return frames.by_position(X)[:, positions]


def aligned(X: Any, names: Sequence[Any] | None, width: int | None) -> Any:
    """`X` with the columns that the model takes, in its order."""
    if (order := column_order(X, names)) is not None:
        return select(X, order)
    width = width if names is None else len(names)
    if width is not None and len(getattr(X, "shape", ())) == 2 and X.shape[1] != width:
        expected = "" if names is None else f" ({format_list(names)})"
        raise DataError(f"The model takes {width} columns{expected}, but the data has {X.shape[1]}. Pass just those.")
    return X
