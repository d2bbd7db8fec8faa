"""Splits a CSV file into its cells. Arrow does that for a regular file, and the csv module for any other."""

import codecs
import csv
import gzip
import io
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pellucid import DataError, FileError
from pellucid_report.readers.files import headers, regular_csv, sheets
from pellucid_report.readers.files.sheets import Sheet

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"  # For a file of one column, whose commas belong to its cells.
_END = "\x1e"  # Put after the last line. A quote that is never closed swallows it.
_HEAD_BYTES = 2**18


class Record(NamedTuple):
    """A row, which a quoted cell may spread over several lines. Lines count from 1."""

    cells: list[str]
    first_line: int
    last_line: int


def read(
    path: Path, encoding: str, wanted: Sequence[Any], decimal: str | None, is_text: Callable[[Any], bool]
) -> Sheet:
    """Columns of plain numbers come as numbers, unless their name `is_text`. All others come as text."""
    content = _in_utf8(path, encoding)
    delimiter, header, first_rows = _header(content, wanted, path)
    body = b"".join(content.split(b"\n", header.last_line)[header.last_line :])
    names = headers.names_of(header.cells, wanted, path)
    has_name = [name != "" for name in names]
    free = [position for position, name in enumerate(names) if has_name[position] and not is_text(name)]
    plan = regular_csv.Plan.of(delimiter, len(names), free, first_rows, decimal)
    table = plan.split(body)
    if table is not None and plan.numeric and len(_empty_rows(table, has_name)):
        table = attrs.evolve(plan, numeric=frozenset()).split(body)  # Only its text tells an empty row from one of NA.
    if table is None:
        table = _split_any(body.decode(), delimiter, header, path)
    sheets.check_size(path, table.num_rows * len(names), sheets.MAX_CELLS, "cells")
    if len(empty := _empty_rows(table, has_name)):
        table = table.filter(~np.isin(np.arange(table.num_rows), empty))
    if _is_spaced(body[:_HEAD_BYTES].decode(errors="ignore"), delimiter):
        columns = [pc.utf8_trim(cells, " ") if cells.type == pa.string() else cells for cells in table.columns]
        table = pa.table(columns, table.column_names)
    table = table.select(np.flatnonzero(has_name).tolist())
    cells = table.to_pandas(types_mapper={pa.string(): pd.ArrowDtype(pa.string())}.get, use_threads=False)
    cells.columns = pd.Index(list(itertools.compress(names, has_name)), dtype=object)

    def line_of(row: int) -> int:
        records = _records(body.decode(), delimiter, header.last_line)
        filled = (record for record in records if any(map(str.strip, itertools.compress(record.cells, has_name))))
        return next(itertools.islice(filled, row, None)).first_line

    return Sheet(path, cells, line_of, plan.decimal)


def _in_utf8(path: Path, encoding: str) -> bytes:
    """The file's text in the form that Arrow reads, with plain line ends."""
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        content = file.read(sheets.MAX_BYTES + 1)
    sheets.check_size(path, len(content), sheets.MAX_BYTES, "bytes")
    advice = "Name its --encoding: Excel writes cp1252 as 'CSV', and utf-16 as 'Unicode Text'."
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise FileError(f"{path.name} is no {encoding} text, as its line {line} shows. {advice}") from error
    content = content if encoding == "utf-8" else text.encode()
    if b"\0" in content:
        line = content.count(b"\n", 0, content.index(b"\0")) + 1
        raise FileError(f"{path.name} is no {encoding} text: its line {line} holds a zero byte. {advice}")
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content.removeprefix(codecs.BOM_UTF8)


def _records(text: str, delimiter: str, lines_before: int = 0) -> Iterator[Record]:
    csv.field_size_limit(sheets.MAX_BYTES)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    last_line = lines_before
    for cells in reader:
        first_line = last_line + 1
        last_line = lines_before + reader.line_num
        yield Record(cells, first_line, last_line)


def _header(content: bytes, wanted: Sequence[Any], path: Path) -> tuple[str, Record, list[list[str]]]:
    """The delimiter, and the header and the first rows below it as they split by that."""
    head_end = content.find(b"\n", _HEAD_BYTES)
    head = (content if head_end < 0 else content[:head_end]).decode()
    if not head.strip():
        raise DataError(f"{path.name} is empty.")
    candidates = []
    for delimiter in [delimiter for delimiter in _DELIMITERS if delimiter in head] or _DELIMITERS[0]:
        records = list(itertools.islice(_records(head, delimiter), 2 * headers.SEARCHED_ROWS))
        candidates.append((headers.best([record.cells for record in records], wanted), delimiter, records))
    score, delimiter, records = max(candidates, key=lambda candidate: candidate[0])
    header, *below = records[score.place :]
    if len(header.cells) == 1:
        return _NO_DELIMITER, header, [[delimiter.join(record.cells)] for record in below]
    return delimiter, header, [record.cells for record in below]


def _is_spaced(rows: str, delimiter: str) -> bool:
    """Whether a space follows every delimiter, as in "30, Yes". Spaces around a cell are then no part of it."""
    unquoted = re.sub(r'"[^"]*"?', "text", rows)
    following = set(re.findall(f"(?<={re.escape(delimiter)}).", unquoted)) - {delimiter}
    return following == {" "}


def _split_any(body: str, delimiter: str, header: Record, path: Path) -> pa.Table:
    """The slow way, which skips empty rows of any length, and knows the line of a fault."""
    width = len(header.cells)
    rows = []
    for record in _records(f"{body}\n{_END}", delimiter, header.last_line):
        cells = record.cells
        if cells and cells[-1].endswith(f"\n{_END}"):
            raise DataError(f"{path.name}, line {record.first_line}: A quote opens here and is never closed.")
        if cells == [_END] or not any(map(str.strip, cells)):
            continue
        if len(cells) != width:
            raise DataError(
                f"{path.name}, line {record.first_line}: The row has {len(cells)} fields, and the header {width}. All "
                f"rows need the same number of fields, and a cell with {delimiter!r} in it needs quotes."
            )
        rows.append(cells)
        sheets.check_size(path, len(rows) * width, sheets.MAX_CELLS, "cells")
    return pa.table(
        {str(position): pa.array([row[position] for row in rows], pa.string()) for position in range(width)}
    )


def _empty_rows(table: pa.Table, counted: Sequence[bool]) -> np.ndarray:
    """Those without anything in the `counted` columns."""
    rows = np.arange(table.num_rows)
    for position in np.flatnonzero(counted).tolist():
        if not len(rows):
            break
        cells = table.column(position) if len(rows) == table.num_rows else table.column(position).take(rows)
        blank = pc.equal(pc.utf8_trim_whitespace(cells), "") if cells.type == pa.string() else cells.is_null()
        rows = rows[blank.to_numpy()]
    return rows
