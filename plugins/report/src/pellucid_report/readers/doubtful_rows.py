"""Finds the rows that the model takes but that may be no data: those with new categories, and rows of totals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pellucid.adapters import Vocabulary
from pellucid_report.readers.files.sheets import Sheet
from pellucid_report.readers.values import categories

_TOTALS = {"total", "totals", "grand total", "sum"}
_MIN_SUMMED_ROWS = 6  # In fewer, the last may be their sum by chance.
_MAX_NAMED_CATEGORIES = 10


def describe(table: Sheet, X: pd.DataFrame, vocabularies_by_name: Mapping[Any, Vocabulary]) -> str:
    """A new category may be a true one, which the model has a rule for. It may also be a misspelling, or no data."""
    lines = []
    last = len(X) - 1
    for name in (name for name in X if name in vocabularies_by_name):
        unseen = X[name].iloc[categories.unseen(X[name], vocabularies_by_name[name])]
        counts = unseen.value_counts()
        firsts = unseen.drop_duplicates()
        for row, value in firsts[:_MAX_NAMED_CATEGORIES].items():
            more = f" So do {counts[value] - 1} more rows." if counts[value] > 1 else ""
            lines.append(f"{table.place(row, name)} holds {value!r}, which the model never saw.{more}")
        if len(firsts) > _MAX_NAMED_CATEGORIES:
            lines.append(f"The column {name!r} holds {len(firsts) - _MAX_NAMED_CATEGORIES} more such categories.")
    others = table.cells.loc[:, ~table.cells.columns.isin(X.columns)]
    for name, cell in others.iloc[last].items():
        if isinstance(cell, str) and cell.strip(" :").casefold() in _TOTALS:
            lines.append(f"{table.place(last, name)} holds {cell!r}. If that row adds up the others, delete it.")
    if _ends_in_sums(X):
        lines.append(f"{table.place(last, X.columns[0])} and its neighbours add up the rows above. Delete that row.")
    return "\n".join(lines)


def _ends_in_sums(X: pd.DataFrame) -> bool:
    if len(X) < _MIN_SUMMED_ROWS:
        return False
    numbers = X.select_dtypes("number").to_numpy(float, na_value=np.nan)
    sums = np.nansum(numbers[:-1], axis=0)
    is_filled = ~np.isnan(numbers[-1])
    return bool(sums[is_filled].any() and np.allclose(numbers[-1, is_filled], sums[is_filled], rtol=1e-4, atol=0))
