"""A data file's cells under their header, as text or as the numbers that they plainly are."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pandas as pd

from pellucid import DataError, FileError

MAX_BYTES = 2**29
MAX_XLSX_BYTES = 2**27  # Unpacked.
MAX_CELLS = 20_000_000


class CellError(Exception):
    """A cell cannot be converted. Whoever knows its row makes a `Sheet.fault` of this."""


@attrs.frozen(eq=False)
class Sheet:
    """Rows count from 0, without the header and empty rows. `line_of` finds one in the file, as an editor counts."""

    path: Path
    cells: pd.DataFrame
    line_of: Callable[[int], int] | None = None  # None for Parquet, whose columns have types already.
    decimal: str | None = None  # The mark with which some columns were read as numbers already.

    def place(self, row: int, column: Any) -> str:
        line = "" if self.line_of is None else f", line {self.line_of(int(row))}"
        return f"{self.path.name}{line}: Row {row} of the column {column!r}"

    def fault(self, row: int, column: Any, why: str) -> DataError:
        """The error for a cell that cannot be used."""
        value = self.cells[column].iloc[row]
        value = value.item() if isinstance(value, np.generic) else value
        return DataError(f"{self.place(row, column)} holds {value!r}, {why}")


def check_size(path: Path, size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise FileError(f"{path.name} is past the limit of {limit:,} {unit}. Pass a sample, or see pellucid.stream.")
