"""What `fit` notes of a table's columns, to match later data to them."""

from typing import Any, Self

import attrs

from pellucid.data.tables import frames
from pellucid.data.tables.table import Table
from pellucid.storage.records import record


@record
@attrs.frozen(eq=False)
class FittedColumns:
    names: list[Any] | None  # None for an array, whose columns have only positions.
    width: int
    categorical: dict[Any, Any]  # By name, the names of each one's codes.
    polars_form: Any = None  # A frame without rows. A row that comes as a dict is put into its dtypes.

    @classmethod
    def of(cls, table: Table, X: Any) -> Self:
        is_polars = frames.is_frame(X) and not frames.is_pandas(X)
        names = list(table.names) if table.named else None
        return cls(names, len(table.names), table.categories, X[:0] if is_polars else None)

    def categories_in(self, table: Table) -> dict[Any, Any]:
        """`categorical`, under the names that this table has."""
        if self.names is not None:
            return self.categorical
        return {table.names[int(name.removeprefix("x"))]: labels for name, labels in self.categorical.items()}
