"""Tables in NumPy arrays and SciPy's sparse matrices."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import attrs
import numpy as np

from pellucid.data.batches import as_array, is_a, is_sparse, row_size
from pellucid.data.tables.column import Cells, missing_value_of
from pellucid.data.tables.containers.base import Swap, cast_if_exact


def _cells(values: np.ndarray) -> Cells:
    if values.dtype == object:
        missing = np.array([v is None or is_a(v, "pandas.api.typing", "NAType") or v != v for v in values], bool)
    else:
        missing = values != values
    return Cells(values[~missing], missing, missing_value=missing_value_of(values[missing]))


def _tail(dtype: np.dtype[Any], width: int, values: Mapping[int, np.ndarray]) -> np.ndarray:
    """Rows that hold `values` in their columns, in a dtype that holds the table's own values too."""
    tail = np.zeros((max(map(len, values.values())), width), np.result_type(dtype, *values.values()))
    for column, new in values.items():
        tail[: len(new), column] = new
    return tail


@attrs.frozen(eq=False)
class Dense:
    array: np.ndarray

    @property
    def row_size(self) -> int:
        return row_size(self.array)

    @property
    def uniform(self) -> Self:
        return self

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.array.dtype

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.array[rows]

    def gather(self, donors: np.ndarray) -> np.ndarray:
        return np.take_along_axis(self.array, donors, axis=0)

    def as_batch(self, values: np.ndarray) -> np.ndarray:
        return values

    def read(self, column: int) -> Cells:
        return _cells(self.array[:, column])

    def extended(self, values: Mapping[int, np.ndarray]) -> Self:
        return type(self)(np.concatenate([self.array, _tail(self.array.dtype, self.array.shape[1], values)]))

    def stacked(self, rows: Any, order: list[int]) -> Self:
        return type(self)(np.concatenate([self.array, cast_if_exact(as_array(rows)[:, order], self.array.dtype)]))

    def mix(self, rows: np.ndarray, copies: int, swaps: Sequence[Swap]) -> np.ndarray:
        batch = np.repeat(self.array[rows], copies, axis=0)
        by_row = batch.reshape(len(rows), copies, -1)
        for column, where, donors in swaps:
            by_row[:, where, column] = self.array[donors, column]
        return batch


@attrs.frozen(eq=False)
class Sparse:
    """An absent entry stays absent and a stored zero stays stored: XGBoost tells them apart."""

    by_row: Any
    by_column: Any
    form: type
    uniform: ClassVar[None] = None

    @classmethod
    def of(cls, matrix: Any) -> Self:
        by_row = matrix.tocsr(copy=True)
        by_row.sum_duplicates()
        return cls(by_row, by_row.tocsc(), type(matrix))

    @property
    def row_size(self) -> int:
        return row_size(self.by_row)

    def read(self, column: int) -> Cells:
        return _cells(self.by_column[:, [column]].toarray().ravel())

    def extended(self, values: Mapping[int, np.ndarray]) -> Self:
        from scipy import sparse

        tail = sparse.csr_array(_tail(self.by_row.dtype, self.by_row.shape[1], values))
        return self.of(self.form(sparse.vstack([self.by_row, tail])))

    def stacked(self, rows: Any, order: list[int]) -> Self:
        from scipy import sparse

        tail = sparse.csr_array(rows if is_sparse(rows) else as_array(rows))[:, order]
        tail.data = cast_if_exact(tail.data, self.by_row.dtype)
        return self.of(self.form(sparse.vstack([self.by_row, tail])))

    def mix(self, rows: np.ndarray, copies: int, swaps: Sequence[Swap]) -> Any:
        from scipy import sparse

        base = self.by_row[np.repeat(rows, copies)].tocoo()
        width = base.shape[1]
        slots = np.arange(len(rows) * copies).reshape(len(rows), copies)
        replaced = [np.empty(0, np.int64)]
        entries = []
        for column, where, donors in swaps:
            replaced.append(np.arange(copies)[where] * width + column)
            stored = slice(*self.by_column.indptr[column : column + 2])
            holders = self.by_column.indices[stored]
            donors = np.broadcast_to(donors, slots[:, where].shape)
            place = np.searchsorted(holders, donors)
            held = np.append(holders, -1)[place] == donors
            values = self.by_column.data[stored][place[held]]
            entries.append((values, slots[:, where][held], np.full(held.sum(), column)))
        cell_of_entry = base.row.astype(np.int64) % copies * width + base.col
        kept = ~np.isin(cell_of_entry, np.concatenate(replaced))
        entries.append((base.data[kept], base.row[kept], base.col[kept]))
        data, row, col = map(np.concatenate, zip(*entries, strict=True))
        # scikit-learn's trees take only 32-bit indices.
        return self.form(sparse.csr_array((data, (row.astype(np.int32), col.astype(np.int32))), shape=base.shape))
