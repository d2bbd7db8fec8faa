"""Has Arrow split CSV text into cells: quickly where all rows are alike, or else with the line of each row."""

import collections
import re
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pellucid_report.readers.values.numerals import GAPS

_BLOCK_BYTES = 2**24  # Each thread takes one. The longest row must fit into it.


class Misfit(NamedTuple):
    """A row with another number of cells than was expected."""

    line: int
    width: int
    text: str


class NumberedRows(NamedTuple):
    """Lines count from 1. A quoted cell may spread a row over several, and the first of them is the row's."""

    table: pa.Table  # The rows of the expected width, as text.
    lines: np.ndarray
    misfits: list[Misfit]  # Only those that are not empty.


def split_regular(
    content: bytes, delimiter: str, width: int, numeric: Collection[int], decimal: str | None
) -> pa.Table | None:
    """None unless every row has this width, every quote is closed, and none comes after a space.

    Arrow finds the types of the `numeric` columns, and the others are text.
    """
    quotes = content.count(b'"') if b'"' in content else 0
    if quotes and (quotes % 2 or f'{delimiter} "'.encode() in content):
        return None
    names = _names(width)
    texts = {name: pa.string() for position, name in enumerate(names) if position not in numeric}
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=_BLOCK_BYTES, use_threads=len(content) > _BLOCK_BYTES
            ),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=quotes > 0),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=texts, null_values=GAPS, decimal_point=decimal or "."
            ),
        )
    except pa.ArrowInvalid:
        return None


def split_numbered(content: bytes, delimiter: str, width: int, max_misfits: int = 1) -> NumberedRows:
    """Any text. Past the last of `max_misfits`, no lines are counted."""
    skipped: list[pyarrow.csv.InvalidRow] = []
    filled: list[pyarrow.csv.InvalidRow] = []

    def skip(row: pyarrow.csv.InvalidRow) -> str:
        if len(filled) < max_misfits:
            skipped.append(row)
            if row.text.replace(delimiter, "").replace('""', "").strip():
                filled.append(row)
        return "skip"

    table = _as_texts(_without_spaces_before_quotes(content, delimiter), delimiter, width, skip)
    fits = np.ones(table.num_rows + len(skipped), bool)
    fits[[row.number - 1 for row in skipped]] = False
    heights = np.ones(len(fits), int)
    heights[~fits] = [1 + row.text.count("\n") for row in skipped]
    if b'"' in content:
        heights[fits] += sum(pc.count_substring(cells, "\n").to_numpy() for cells in table.columns)
    lines = 1 + heights.cumsum() - heights
    misfits = [Misfit(int(lines[row.number - 1]), row.actual_columns, row.text) for row in filled]
    return NumberedRows(table, lines[fits], misfits)


def first_rows(content: bytes, delimiter: str, count: int) -> dict[int, list[str]]:
    """The cells of rows of any width, by line. Empty rows may be left out."""
    single = split_numbered(content, delimiter, 1, max_misfits=count)
    rows = dict(zip(single.lines[:count].tolist(), _cells(single.table[:count]), strict=True))
    by_width = collections.defaultdict(list)
    for misfit in single.misfits:
        by_width[misfit.width].append(misfit)
    for width, misfits in by_width.items():
        table = _as_texts("\n".join(misfit.text for misfit in misfits).encode(), delimiter, width)
        rows |= dict(zip([misfit.line for misfit in misfits], _cells(table), strict=True))
    return dict(sorted(rows.items())[:count])


def _as_texts(
    content: bytes, delimiter: str, width: int, on_misfit: Callable[[pyarrow.csv.InvalidRow], str] | None = None
) -> pa.Table:
    """In one block and on one thread, since Arrow numbers the rows only then."""
    names = _names(width)
    return pyarrow.csv.read_csv(
        pa.BufferReader(content),
        pyarrow.csv.ReadOptions(column_names=names, block_size=len(content) + 1, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=on_misfit
        ),
        pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
    )


def _without_spaces_before_quotes(content: bytes, delimiter: str) -> bytes:
    """Arrow takes a quote for one only at the very start of a cell."""
    if b' "' not in content:
        return content
    quoted_cell = rf'(?<![^{re.escape(delimiter)}\n]) *("[^"]*(?:""[^"]*)*"?)'
    return re.sub(quoted_cell.encode(), rb"\1", content)


def _names(width: int) -> list[str]:
    return [str(position) for position in range(width)]


def _cells(table: pa.Table) -> list[list[str]]:
    return [list(row) for row in zip(*table.to_pydict().values(), strict=True)]
