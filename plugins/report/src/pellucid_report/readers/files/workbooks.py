"""Reads the cells of one sheet of an xlsx workbook."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd

from pellucid import DataError, OptionError
from pellucid.toolkit import format_list, suggestion
from pellucid_report.readers.files import headers, sheets
from pellucid_report.readers.files.sheets import Sheet

UNCOMPUTED = "#UNCOMPUTED"  # Stands for a formula without a value, like the spreadsheet's own #DIV/0!.
# The ways in which a program that writes formulas asks the spreadsheet to compute them.
_ASKS_TO_COMPUTE = re.compile(
    rb"""(fullCalcOnLoad|forceFullCalc)\s*=\s*["'](1|true)["']|(calcCompleted|calcOnSave)\s*=\s*["'](0|false)["']"""
)
_FORMULA_TAG = re.compile(rb"<(\w+:)?f[ >/]")

Grid = list[list[Any]]


def read(path: Path, title: str | None, wanted: Sequence[Any]) -> Sheet:
    with zipfile.ZipFile(path) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
        sheets.check_size(path, size, sheets.MAX_XLSX_BYTES, "unpacked bytes")
        asks_to_compute = bool(_ASKS_TO_COMPUTE.search(archive.read("xl/workbook.xml")))
        parts = [archive.read(name) for name in archive.namelist() if "worksheets/" in name]
    has_formulas = any(map(_FORMULA_TAG.search, parts))
    grids = {name: grid for name, grid in _grids(path, title, formulas=False).items() if any(map(_is_filled, grid))}
    if len(grids) > 1:
        raise OptionError(f"{path.name} has the sheets {format_list(grids)}. Choose one with --sheet.")
    if not grids:
        raise DataError(f"{path.name} is empty.")
    ((title, grid),) = grids.items()
    if has_formulas:
        _mark_uncomputed(grid, _grids(path, title, formulas=True)[title], asks_to_compute)

    if any(b"mergeCell " in part for part in parts):
        _fill_merged(grid, path, title)

    width = max(map(len, grid))
    rows = [["" if cell is None else cell for cell in row] + [""] * (width - len(row)) for row in grid]
    frame = pd.DataFrame(rows, dtype=object)
    first_rows = [[str(cell) for cell in row] for row in frame[: 2 * headers.SEARCHED_ROWS].to_numpy()]
    place = headers.best(first_rows, wanted).place
    names = headers.names_of(first_rows[place], wanted, path)
    body = frame[place + 1 :].set_axis(names, axis=1).loc[:, [name != "" for name in names]]
    body = body.loc[[_is_filled(row) for row in body.to_numpy()]]
    lines = body.index + 1
    return Sheet(path, body.reset_index(drop=True), lambda row: int(lines[row]))


def _grids(path: Path, title: str | None, formulas: bool) -> dict[str, Grid]:
    """The sheet of this title, or all: either their values, or their formulas with None in all other cells."""
    with path.open("rb") as file:
        workbook = openpyxl.load_workbook(file, read_only=True, data_only=not formulas)
        if title is not None and title not in workbook.sheetnames:
            raise OptionError(f"{path.name} has no sheet {title!r}. {suggestion(title, workbook.sheetnames)}")
        grids = {}
        cells = 0
        for worksheet in workbook.worksheets if title is None else [workbook[title]]:
            worksheet.reset_dimensions()  # Some programs state too small a range, which would cut the table.
            grids[worksheet.title] = grid = list[list[Any]]()
            for row in worksheet.iter_rows():
                grid.append([_formula(cell) if formulas else _value(cell) for cell in row])
                cells += len(row)
                sheets.check_size(path, cells, sheets.MAX_CELLS, "cells")
        return grids


def _value(cell: Any) -> Any:
    if isinstance(cell.value, bool):  # It would pass for a number.
        return str(cell.value)
    return "" if cell.value is None and cell.data_type == "str" else cell.value  # A formula that gave no text.


def _formula(cell: Any) -> Any:
    return cell.value if cell.data_type == "f" else None


def _mark_uncomputed(values: Grid, formulas: Grid, asks_to_compute: bool) -> None:
    """A formula that was never computed has no value; or, in a workbook that asks for that to be done, a 0."""
    places = [
        (row, column)
        for row, cells in enumerate(formulas)
        for column, formula in enumerate(cells)
        if formula is not None
    ]
    computed_columns = {column for row, column in places if values[row][column] not in (None, 0, "")}
    for row, column in places:
        if values[row][column] is None or (asks_to_compute and column not in computed_columns):
            values[row][column] = UNCOMPUTED


def _fill_merged(grid: Grid, path: Path, title: str) -> None:
    """A cell that is merged over several rows belongs to each of them, but is stored only in the first."""
    with path.open("rb") as file:
        ranges = openpyxl.load_workbook(file)[title].merged_cells.ranges  # The fast way of reading does not tell.
    for merged in ranges:
        first, *others = grid[merged.min_row - 1 : merged.max_row] or [[]]
        for row in others if len(first) >= merged.min_col else ():
            row += [None] * (merged.min_col - len(row))
            row[merged.min_col - 1] = first[merged.min_col - 1]


def _is_filled(row: Sequence[Any]) -> bool:
    return any(cell is not None and str(cell).strip() for cell in row)
