"""What a table needs from the container that holds it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from pellucid.data.tables.column import Cells


class Swap(NamedTuple):
    """In the copies `copies` of each row, `column` takes its value from the rows `donors`.

    `donors` broadcasts to (rows, copies).
    """

    column: int
    copies: slice | np.ndarray
    donors: np.ndarray


class Uniform(Protocol):
    """Columns that all have one NumPy dtype, so that a batch is built as a single array."""

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def take(self, rows: np.ndarray) -> np.ndarray:
        """A copy of these rows."""

    def gather(self, donors: np.ndarray) -> np.ndarray:
        """The cells of the rows that (rows, columns) `donors` name."""

    def as_batch(self, values: np.ndarray) -> Any:
        """An array of these columns in the user's form."""


class Container(Protocol):
    """Values only ever move from row to row of a column, so they keep their own types exactly."""

    @property
    def row_size(self) -> int:
        """How many numbers a row holds in memory."""

    @property
    def uniform(self) -> Uniform | None:
        """All its columns as one array, if they can be."""

    def read(self, column: int) -> Cells:
        """One column."""

    def extended(self, values: Mapping[int, np.ndarray]) -> "Container":
        """A container in which these columns continue with these values. Floats widen a column of integers."""

    def stacked(self, rows: Any, order: list[int]) -> "Container":
        """A container that continues with these rows, whose columns `order` are its own."""

    def mix(self, rows: np.ndarray, copies: int, swaps: Sequence[Swap]) -> Any:
        """A new batch with `copies` adjacent copies of each row, changed by `swaps`."""


def sources(rows: np.ndarray, copies: int, swaps: Sequence[Swap]) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """For containers that store columns: the row that each cell comes from, by default and in each changed column."""
    plain = np.repeat(rows.astype(np.intp), copies)
    changed: dict[int, np.ndarray] = {}
    for column, where, donors in swaps:
        if column not in changed:
            changed[column] = plain.copy()
        changed[column].reshape(len(rows), copies)[:, where] = donors
    return plain, changed


def cast_if_exact(values: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    """Numbers in a column's own dtype, unless that is one of whole numbers and would change them."""
    if values.dtype.kind not in "biuf" or dtype.kind not in "biuf":
        return values
    with np.errstate(invalid="ignore"):
        cast = values.astype(dtype)
    return cast if dtype.kind == "f" or (cast == values).all() else values.astype(float)
