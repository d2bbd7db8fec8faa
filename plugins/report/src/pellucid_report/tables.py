"""Reads a data file: its cells as they were written, its header, and then the columns that the model takes."""

import gzip
import os
import re
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
from pyarrow import parquet

from pellucid import DataError, FileError, OptionError, PellucidError, adapt, options
from pellucid.adapters.base import Vocabulary
from pellucid.data import batches
from pellucid.errors import describe, listing, suggestion
from pellucid_report import cells, hashed

MOST_BYTES = 2**29
MOST_XLSX_BYTES = 2**27  # Unpacked.
MOST_CELLS = 20_000_000
_HEADER_ROWS = 50
_FORMULA = "#UNCOMPUTED"
_SAME_FIELDS = "Check that all its rows have the same number of fields, and none holds only spaces."


def read_table(
    path: str | os.PathLike[str],
    model: Any,
    *,
    label: str | None = None,
    text: Sequence[str] = (),
    numbers: Sequence[str] = (),
    dates: Sequence[str] = (),
    decimal: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> tuple[pd.DataFrame, pd.Series | None]:
    """The model's columns from a CSV, Parquet or xlsx file, in the types that it was trained on; and the labels.

    Args:
        path: The file. Any ending but .parquet and .xlsx is read as CSV.
        model: A model or adapter.
        label: The column of true answers.
        text: Columns to keep as text, beyond those that the model is known to take so.
        numbers: Columns of numbers that look like codes, such as 007.
        dates: Columns of ISO dates.
        decimal: "." or ",", where the file leaves that open.
        encoding: Of a CSV file, such as "cp1252" or "utf-16".
        sheet: Of a workbook with several.
    """
    (options.one_of(".", ",") | options.none).verify("decimal", decimal)
    adapter, path = adapt(model), Path(path).expanduser()
    wanted = [*(adapter.feature_names or ()), *filter(None, [label])]
    frame = _cells(path, encoding, sheet, wanted)
    typed = path.suffix.lower() == ".parquet"
    if not typed:
        frame = _under_header(frame, wanted, path)
    for name in filter(None, [label, *text, *numbers, *dates]):
        if list(frame.columns).count(name) != 1:
            raise OptionError(f"{path.name} needs exactly one column {name!r}. {suggestion(name, frame.columns)}")
    if frame.empty:
        raise DataError(f"{path.name} has no rows of data.")
    X = frame if adapter.feature_names else frame.drop(columns=[label] if label else [])
    X = batches.aligned(X, adapter.feature_names, adapter.width)
    if X.columns.has_duplicates:
        raise DataError(f"{path.name} has more than one column named {listing(X.columns[X.columns.duplicated()])}.")
    known = {X.columns[position]: own for position, own in adapter.vocabularies().items()}
    known |= {name: Vocabulary(None) for name in text if name not in known}
    columns = dict(X.items()) | ({label: frame[label]} if label else {})
    if path.suffix.lower() == ".xlsx" and (stale := [name for name, own in columns.items() if own.eq(_FORMULA).any()]):
        raise DataError(
            f"{path.name} has formulas that were never computed, in {listing(stale)}. "
            "Open it in a spreadsheet, recalculate, and save it."
        )
    if label and adapter.returns != "values" and adapter.classes:
        known[label] = Vocabulary(adapter.classes)
    stated = dict.fromkeys(numbers, "number") | dict.fromkeys(dates, "date")
    columns = cells.typed(columns, known, stated, decimal, from_text=not typed, label=label)
    X = pd.DataFrame({name: columns[name] for name in X}).reset_index(drop=True)
    for name in X.columns[list(adapter.categorical)]:
        if known.get(name) == Vocabulary(None):
            X[name] = hashed.respelled(adapter, X, name)
    return X, columns[label].reset_index(drop=True) if label else None


def _cells(path: Path, encoding: str, sheet: str | None, wanted: Sequence[Any]) -> pd.DataFrame:
    """A Parquet file's table; of any other, the grid of its cells."""
    try:
        _within(path, path.stat().st_size, MOST_BYTES, "bytes")
        if path.suffix.lower() == ".parquet":
            about = parquet.read_metadata(path)
            _within(path, about.num_rows * about.num_columns, MOST_CELLS, "cells")
            frame = pd.read_parquet(path)
            return frame.reset_index(drop=not any(name and name not in frame for name in frame.index.names))
        if path.suffix.lower() == ".xlsx":
            return _workbook(path, sheet)
        return _csv(path, encoding, wanted)
    except PellucidError:
        raise
    except UnicodeError as error:
        raise FileError(
            f"{path.name} is no .parquet, no .xlsx and no {encoding} text. Name its --encoding, such as cp1252."
        ) from error
    except (OSError, EOFError, ValueError, LookupError, zipfile.BadZipFile, duckdb.Error) as error:
        said = " ".join(describe(error).split("Possible")[0].split("The search space")[0].split())[:500]
        advice = f" {_SAME_FIELDS}" if isinstance(error, duckdb.Error) else ""
        raise FileError(f"Cannot read {path}.{advice} {said}") from error


def _workbook(path: Path, sheet: str | None) -> pd.DataFrame:
    from openpyxl.worksheet.formula import ArrayFormula  # Slow to import, and no other format needs it.

    with zipfile.ZipFile(path) as archive:
        _within(path, sum(entry.file_size for entry in archive.infolist()), MOST_XLSX_BYTES, "unpacked bytes")
        # Programs that write formulas leave 0 or nothing as their values, and ask the spreadsheet for the rest.
        computed = b'fullCalcOnLoad="1"' not in archive.read("xl/workbook.xml")

    def as_shown(value: Any) -> Any:
        """pandas gives a cell with an error as NaN, and a truth value would pass for a number."""
        if not computed and (isinstance(value, ArrayFormula) or str(value).startswith("=")):
            return _FORMULA
        return "#ERROR" if value != value else str(value) if isinstance(value, bool) else value

    settings = {"header": None, "dtype": object, "keep_default_na": False}
    sheets = pd.read_excel(path, [sheet] if sheet else None, engine_kwargs={"data_only": computed}, **settings)
    if len(filled := [name for name, own in sheets.items() if not own.empty]) > 1:
        raise OptionError(f"{path.name} has the sheets {listing(filled)}. Choose one with --sheet.")
    return sheets[filled[0]].map(as_shown) if filled else pd.DataFrame()


def _csv(path: Path, encoding: str, wanted: Sequence[Any]) -> pd.DataFrame:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding=encoding) as file:
        text = file.read(MOST_BYTES + 1).removeprefix("\ufeff")
    _within(path, len(text), MOST_BYTES, "bytes")
    # Left to skip rows by itself, the sniffer drops a header in order to split "1,5;2,5" at its commas.
    lines = [re.split(r"[,;\t|]", line.replace('"', "")) for line in text[: 2**20].split("\n")[:_HEADER_ROWS]]
    settings = {"header": False, "all_varchar": True, "quotechar": '"', "comment": ""}
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as connection:
        (copy := Path(folder, "data.csv")).write_bytes(text.encode())
        rows = connection.read_csv(str(copy), skiprows=_header_place(lines, wanted), **settings)
        table = rows.limit(MOST_CELLS // len(rows.columns) + 1).to_arrow_table()
    _within(path, table.num_rows * table.num_columns, MOST_CELLS, "cells")
    return table.to_pandas()


def _within(path: Path, size: int, most: int, unit: str) -> None:
    if size > most:
        raise FileError(f"{path.name} is past the limit of {most:,} {unit}. Pass a sample, or see pellucid.stream.")


def _header_place(lines: list[list[str]], wanted: Sequence[Any]) -> int:
    """The first of the lines with the most wanted names; if there are none, the first with several cells."""

    def merit(line: list[str]) -> tuple[int, int]:
        names = {re.sub(r"\s", "_", own.strip()) for own in line}
        return sum(re.sub(r"\s", "_", str(name).strip()) in names for name in wanted), min(
            2, sum(bool(own.strip()) for own in line)
        )

    return max(range(len(lines)), key=lambda place: merit(lines[place]))


def _under_header(grid: pd.DataFrame, wanted: Sequence[Any], path: Path) -> pd.DataFrame:
    """The rows below the header that are not empty, in the columns that have a name."""
    lines = [["" if pd.isna(own) else str(own).strip() for own in line] for line in grid[:_HEADER_ROWS].to_numpy()]
    if not lines:
        raise DataError(f"{path.name} is empty.")
    if len(lines[0]) == 1 and re.search(r"[,;\t|]", lines[0][0]) and lines[0][0] not in wanted:
        raise DataError(f"{path.name} does not split into columns. {_SAME_FIELDS}")
    place = _header_place(lines, wanted)
    # The model's own spelling of a name may have spaces at its ends.
    header = [{str(own).strip(): own for own in wanted}.get(name, name) for name in lines[place]]
    if all(re.fullmatch(r"[-+\d.,]*", name) for name in lines[place]) and not {*header} & {*wanted}:
        raise DataError(f"{path.name} has no header. Its first row must name the columns.")
    body = grid[place + 1 :].set_axis(header, axis=1).loc[:, [name != "" for name in header]]
    filled = body.apply(lambda column: column.notna() & (column.astype("string").str.strip() != ""))
    return body[filled.any(axis=1)].reset_index(drop=True)
