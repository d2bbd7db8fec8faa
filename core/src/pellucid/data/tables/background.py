"""Reference rows with weights, which an explainer keeps from `fit` and can save."""

from typing import Any, Self

import attrs
import numpy as np

from pellucid.data import batches
from pellucid.data.tables.table import NamedColumns, Table
from pellucid.errors import DataError


def checked_weights(weights: Any, rows: int, name: str) -> np.ndarray:
    """One weight a row, as floats."""
    values = batches.as_array(weights)
    usable = values.shape == (rows,) and values.dtype.kind in "biuf"
    if not (usable and np.isfinite(values).all() and values.min() >= 0 and values.any()):
        raise DataError(f"{name} must be {rows} finite numbers, none negative and not all zero.")
    return values.astype(float)


@attrs.frozen(eq=False)
class Background:
    """The weights are positive and add up to 1. From a file, the rows may have come as a plain array."""

    table: Table
    weights: np.ndarray
    container: str  # The kind that it came in.
    restored: bool = False

    @classmethod
    def of(cls, table: Table, weights: Any = None) -> Self:
        """A copy of the table's rows that have any weight."""
        weights = np.ones(table.rows) if weights is None else checked_weights(weights, table.rows, "sample_weight")
        rows = np.flatnonzero(weights)
        return cls(table.take(rows), weights[rows] / weights.sum(), type(table.container).__name__)

    def take(self, rows: np.ndarray) -> Self:
        """Some of the rows."""
        weights = self.weights[rows]
        return attrs.evolve(self, table=self.table.take(rows), weights=weights / weights.sum())

    def like(self, table: Table) -> Table:
        """The rows in the container, dtypes and column order of `table`."""
        if {self.container, type(table.container).__name__} == {"Pandas", "Polars"}:
            raise DataError(
                "pandas and polars write missing values differently. Use the same one for fit and for explain."
            )
        # One row of `table` lends its dtypes, and is then left out.
        both = table.take(np.zeros(1, int)).stacked(self.table)
        return both.take(1 + np.arange(self.table.rows))

    def dump(self) -> dict[str, Any]:
        rows = self.table.batch()
        saved = {
            "names": self.table.names if self.table.named else None,
            "weights": self.weights,
            "container": self.container,
        }
        if batches.is_frame(rows):
            return saved | {"rows": rows}
        if not batches.is_sparse(rows):
            return saved | {"rows": self.table.plain()}
        rows = rows.tocsr()
        return saved | {"sparse": (rows.data, rows.indices, rows.indptr), "shape": rows.shape}

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> Self:
        rows = saved.get("rows")
        if rows is None:
            from scipy import sparse

            rows = sparse.csr_array(saved["sparse"], saved["shape"])
            rows.check_format()
        return cls(
            Table.of(rows, NamedColumns(saved["names"])),
            saved["weights"],
            saved["container"],
            restored=True,
        )
