"""Gives each column the type that the model was trained on. A cell that does not fit is an error, never a guess."""

import contextlib
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, Self

import attrs
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pellucid.adapters import Vocabulary
from pellucid_report.readers.files.sheets import CellError, Sheet
from pellucid_report.readers.values import numerals
from pellucid_report.readers.values.categories import Matcher
from pellucid_report.readers.values.numerals import GAPS, Numerals

_TRUTHS = {"true": True, "false": False}


@attrs.frozen(eq=False)
class Reader:
    """A column's kind is "number", "truth", "date" or "text"; or "units" for money and percentages, read as text."""

    sheet: Sheet
    columns: Mapping[Any, Numerals]
    kinds: Mapping[Any, str]
    decimal: str

    @classmethod
    def of(
        cls, sheet: Sheet, vocabularies: Mapping[Any, Vocabulary | None], stated: Mapping[Any, str], decimal: str | None
    ) -> Self:
        """For the columns of `vocabularies`. `stated` has the user's word on some of their kinds."""
        columns = {name: Numerals(sheet, name) for name in vocabularies}
        kinds = {}
        for name, vocabulary in vocabularies.items():
            kinds[name] = stated.get(name) or (kind_of(vocabulary) if vocabulary else _apparent_kind(columns[name]))
        decimal = (
            decimal
            or sheet.decimal
            or numerals.decimal_mark(columns[name] for name in kinds if kinds[name] == "number")
        )
        return cls(sheet, columns, kinds, decimal)

    def read(
        self, name: Any, vocabulary: Vocabulary | None, kind: str | None = None, lenient: bool = False
    ) -> pd.Series:
        """One column. `lenient` lets a text match a category that a spreadsheet would take for the same."""
        kind = kind or self.kinds[name]
        if kind == "number":
            return _as_levels(self.columns[name].values(self.decimal), vocabulary)
        if kind == "date":
            with contextlib.suppress(ValueError, TypeError):  # Cell by cell, the one at fault is found.
                if self.columns[name].others.empty:
                    return pd.Series(pd.to_datetime(self.columns[name].texts.to_pylist(), format="ISO8601"))
            return self._by_cell(name, _date)
        if kind == "truth":
            truths = self._by_cell(name, _truth)
            return truths.astype(float) if vocabulary is None and truths.hasnans else truths
        return self._by_cell(name, Matcher(vocabulary, lenient))

    def _by_cell(self, name: Any, convert: Callable[[Any], Any]) -> pd.Series:
        """Each distinct cell is looked at once."""
        codes, cells = pd.factorize(self.sheet.cells[name])
        converted = []
        for code, cell in enumerate(cells.tolist()):
            try:
                converted.append(convert(cell))
            except CellError as error:
                raise self.sheet.fault(int(np.argmax(codes == code)), name, str(error)) from error
        if (codes < 0).any():
            converted.append(convert(""))
        return pd.Series(converted).take(codes).reset_index(drop=True)


def kind_of(vocabulary: Vocabulary) -> str:
    levels = [level for level in vocabulary.levels or [""] if not pd.isna(level)]
    if all(isinstance(level, bool | np.bool_) for level in levels):
        return "truth"
    return "number" if all(isinstance(level, Real) for level in levels) else "text"


def _apparent_kind(column: Numerals) -> str:
    """Of a column of which the model tells nothing."""
    if column.are_parsed:
        return "number"
    if len(column.others):
        return "number" if any(isinstance(cell, Real) for cell in column.others) else "date"
    if not len(column.head):
        return "number"
    if _are_truths(column.head) and _are_truths(column.texts.drop_null()):
        return "truth"
    if column.has_codes():
        return "text"
    if column.has_numbers():
        return "number"
    return "units" if column.has_only_units() else "text"


def _are_truths(texts: pa.Array) -> bool:
    return pc.all(pc.is_in(pc.ascii_lower(texts), pa.array(list(_TRUTHS)))).as_py()


def _as_levels(numbers: pd.Series, vocabulary: Vocabulary | None) -> pd.Series:
    """An encoder of float32 knows 0.1 as 0.10000000149."""
    levels = [level for level in (vocabulary and vocabulary.levels) or () if isinstance(level, float) and level % 1]
    as_written = {float(str(np.float32(level))): level for level in levels if level == float(np.float32(level))}
    return numbers.replace(as_written) if as_written else numbers


def _truth(cell: Any) -> Any:
    if (text := str(cell).strip()) in GAPS:
        return np.nan
    if text.lower() not in (truths := _TRUTHS | {"1": True, "0": False}):
        raise CellError("but the model takes True or False there.")
    return truths[text.lower()]


def _date(cell: Any) -> Any:
    try:
        return pd.to_datetime(cell.strip() if isinstance(cell, str) else cell, format="ISO8601")
    except (ValueError, TypeError) as error:
        raise CellError("which is no date of the form 2024-12-31.") from error
