"""Opens a data file as a sheet, in the format that its ending names."""

import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from pyarrow import parquet

from pellucid import DataError, FileError, PellucidError
from pellucid.toolkit import describe_error
from pellucid_report.readers.files import csv_files, headers, sheets
from pellucid_report.readers.files.sheets import Sheet

_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")


def open_sheet(
    path: Path,
    encoding: str,
    title: str | None,
    wanted: Sequence[Any],
    decimal: str | None,
    is_text: Callable[[Any], bool],
) -> Sheet:
    ending = path.suffix.lower()
    if ending in _OTHER_SPREADSHEETS:
        raise FileError(
            f"{path.name} is in the spreadsheet format {ending}, which is not read. Save it as .xlsx or CSV."
        )
    try:
        sheets.check_size(path, path.stat().st_size, sheets.MAX_BYTES, "bytes")
        if ending == ".parquet":
            return _parquet(path, wanted)
        if ending in _WORKBOOKS:
            from pellucid_report.readers.files import workbooks  # Slow to import.

            return workbooks.read(path, title, wanted)
        return csv_files.read(path, encoding, wanted, decimal, is_text)
    except PellucidError:
        raise
    except (OSError, EOFError, ValueError, LookupError, SyntaxError, zipfile.BadZipFile) as error:
        raise FileError(f"Cannot read {path}. {describe_error(error)}") from error


def _parquet(path: Path, wanted: Sequence[Any]) -> Sheet:
    about = parquet.read_metadata(path)
    sheets.check_size(path, about.num_rows * about.num_columns, sheets.MAX_CELLS, "cells")
    frame = pd.read_parquet(path)
    frame = frame.reset_index(drop=not any(name and name not in frame for name in frame.index.names))
    return Sheet(path, frame.set_axis(headers.matched(frame.columns, wanted, path), axis=1))


def refuse_uncomputed(table: Sheet, names: Sequence[Any]) -> None:
    """Refuse a workbook in which one of these columns has formulas without values."""
    if table.path.suffix.lower() not in _WORKBOOKS:
        return
    from pellucid_report.readers.files.workbooks import UNCOMPUTED

    for name in names:
        if (uncomputed := table.cells[name].eq(UNCOMPUTED)).any():
            raise DataError(
                f"{table.place(uncomputed.argmax(), name)} is among formulas that were never computed, in {name!r}. "
                "Open the file in a spreadsheet, recalculate, and save it."
            )
