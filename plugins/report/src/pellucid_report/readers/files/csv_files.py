"""Reads a CSV file into a sheet: finds its delimiter and its header, and leaves out its empty rows."""

import codecs
import functools
import gzip
import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pellucid import DataError, FileError
from pellucid_report.readers.files import csv_numbers, csv_parser, headers, sheets
from pellucid_report.readers.files.sheets import Sheet

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"  # For a file of one column, whose commas belong to its cells.
_END = "\x1e"  # White space, put after the last line. A quote that is never closed swallows it.
_NEVER_CLOSED = "A quote opens here and is never closed."
# The header is sought within both of these.
_HEAD_BYTES = 2**18
_HEAD_LINES = 1000


class Header(NamedTuple):
    delimiter: str
    cells: list[str]
    last_line: int  # Lines count from 1.
    rows_below: list[list[str]]  # The first few.


def read(
    path: Path, encoding: str, wanted: Sequence[Any], decimal: str | None, is_text: Callable[[Any], bool]
) -> Sheet:
    """Columns of plain numbers come as numbers, unless their name `is_text`. All others come as text."""
    content = _in_utf8(path, encoding)
    header = _header(content, wanted, path)
    body = b"".join(content.split(b"\n", header.last_line)[header.last_line :])
    names = headers.names_of(header.cells, wanted, path)
    has_name = [name != "" for name in names]
    free = [position for position, name in enumerate(names) if has_name[position] and not is_text(name)]
    plan = csv_numbers.Plan.of(header.delimiter, len(names), free, header.rows_below, decimal)
    table = plan.split(body)
    if table is not None and plan.numeric and len(_empty_rows(table, has_name)):
        table = attrs.evolve(plan, numeric=frozenset()).split(body)  # Only its text tells an empty row from one of NA.
    if table is None:
        table, _ = _split_any(body, header, path)
    sheets.check_size(path, table.num_rows * len(names), sheets.MAX_CELLS, "cells")
    if len(empty := _empty_rows(table, has_name)):
        table = table.filter(~np.isin(np.arange(table.num_rows), empty))
    if _is_spaced(body[:_HEAD_BYTES].decode(errors="ignore"), header.delimiter):
        columns = [pc.utf8_trim(cells, " ") if cells.type == pa.string() else cells for cells in table.columns]
        table = pa.table(columns, table.column_names)
    table = table.select(np.flatnonzero(has_name).tolist())
    cells = table.to_pandas(types_mapper={pa.string(): pd.ArrowDtype(pa.string())}.get, use_threads=False)
    cells.columns = pd.Index(list(itertools.compress(names, has_name)), dtype=object)

    @functools.cache
    def lines() -> np.ndarray:
        texts, all_lines = _split_any(body, header, path)
        return np.delete(all_lines, _empty_rows(texts, has_name))

    return Sheet(path, cells, lambda row: int(lines()[row]), plan.decimal)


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


def _header(content: bytes, wanted: Sequence[Any], path: Path) -> Header:
    """By the delimiter that gives the likeliest one."""
    head_end = content.find(b"\n", _HEAD_BYTES)
    head = content if head_end < 0 else content[:head_end]
    head = b"\n".join(head.split(b"\n", _HEAD_LINES)[:_HEAD_LINES])
    if not head.decode().strip():
        raise DataError(f"{path.name} is empty.")
    candidates = []
    for delimiter in [delimiter for delimiter in _DELIMITERS if delimiter.encode() in head] or _DELIMITERS[0]:
        by_line = csv_parser.first_rows(head, delimiter, 2 * headers.SEARCHED_ROWS) or {1: []}
        rows = [[cell.lstrip(" ") for cell in row] for row in by_line.values()]
        candidates.append((headers.best(rows, wanted), delimiter, rows, list(by_line)))
    score, delimiter, rows, lines = max(candidates, key=lambda candidate: candidate[0])
    cells, *below = rows[score.place :]
    last_line = lines[score.place] + sum(cell.count("\n") for cell in cells)
    if len(cells) == 1:
        return Header(_NO_DELIMITER, cells, last_line, [[delimiter.join(row)] for row in below])
    return Header(delimiter, cells, last_line, below)


def _is_spaced(rows: str, delimiter: str) -> bool:
    """Whether a space follows every delimiter, as in "30, Yes". Spaces around a cell are then no part of it."""
    unquoted = re.sub(r'"[^"]*"?', "text", rows)
    following = set(re.findall(f"(?<={re.escape(delimiter)}).", unquoted)) - {delimiter}
    return following == {" "}


def _split_any(body: bytes, header: Header, path: Path) -> tuple[pa.Table, np.ndarray]:
    """The rows as text, and the line of each. It skips empty rows of other lengths, and names the line of a fault."""
    width = len(header.cells)
    ending = f"\n{_END}"
    table, lines, misfits = csv_parser.split_numbered(body + ending.encode(), header.delimiter, width)

    def fault(line: int, why: str) -> DataError:
        return DataError(f"{path.name}, line {header.last_line + line}: {why}")

    if misfits:
        (misfit,) = misfits
        if misfit.text.endswith(ending):
            raise fault(misfit.line, _NEVER_CLOSED)
        raise fault(
            misfit.line,
            f"The row has {misfit.width} fields, and the header {width}. All rows need the same number of fields, "
            f"and a cell with {header.delimiter!r} in it needs quotes.",
        )
    if table.num_rows and table.columns[-1][-1].as_py().endswith(ending):
        raise fault(lines[-1], _NEVER_CLOSED)
    return table, header.last_line + lines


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
