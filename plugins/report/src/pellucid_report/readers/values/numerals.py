"""Reads whole columns of numbers as people write them: with a decimal comma, thousands or a currency."""

import contextlib
import functools
from collections.abc import Iterable
from numbers import Real
from typing import Any

import attrs
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pellucid_report.readers.files.sheets import Sheet

GAPS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>")
MARKS = (".", ",")
_SPACES = " \u00a0\u202f'\u2019"  # Between thousands.
_SIGN = "[-+\u2212]"
_CURRENCY = r"\p{Sc}"
_HEAD = 64  # A column's first cells settle most questions, without a pattern being run over all.


def _unsigned(decimal: str) -> str:
    thousands = "," if decimal == "." else "."
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}{_SPACES}]\d{{3}})+)"
    return rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"


def _amount(decimal: str) -> str:
    """A number, perhaps with a currency's symbol on either side. Accountants put a negative one in brackets."""
    number = _unsigned(decimal)
    gap = f"[{_SPACES[:3]}]?"
    before = f"(?:{_SIGN}?{_CURRENCY}{gap}|{_CURRENCY}{gap}{_SIGN}){number}"
    in_brackets = rf"(?:{_CURRENCY}{gap})?\((?:{_CURRENCY}{gap})?{number}(?:{gap}{_CURRENCY})?\)"
    return f"{_SIGN}?{number}(?:{gap}{_CURRENCY})?|{before}|{in_brackets}"


_PLAIN = f"{_SIGN}?(?:{_unsigned('.')}|{_unsigned(',')})"
_PERCENTAGE = f"{_PLAIN}[{_SPACES[:3]}]?%"
_WITH_UNIT = rf"{_PLAIN}[{_SPACES[:3]}]?[^\d\s]{{1,8}}"


def _match(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, f"^(?:{pattern})$")


def _all(flags: pa.Array) -> bool:
    return pc.all(flags, min_count=0).as_py()


def _any(flags: pa.Array) -> bool:
    return pc.any(flags, min_count=0).as_py()


@attrs.frozen(eq=False, slots=False)
class Numerals:
    """One column of a sheet, as far as it may hold numbers."""

    sheet: Sheet
    name: Any

    @property
    def are_parsed(self) -> bool:
        """Whether the whole column holds numbers already."""
        return self.sheet.cells[self.name].dtype.kind in "iuf"

    @functools.cached_property
    def texts(self) -> pa.Array:
        """Each cell's text without spaces at its ends; null for a gap, and for what a file holds as no text."""
        cells = self.sheet.cells[self.name]
        if cells.dtype == pd.ArrowDtype(pa.string()):
            texts = pa.array(cells)
        else:
            texts = pa.array([cell if isinstance(cell, str) else None for cell in cells], pa.string())
        texts = pc.utf8_trim_whitespace(texts)
        gaps = pc.is_in(texts, pa.array(GAPS))
        return pc.if_else(gaps, None, texts) if _any(gaps) else texts

    @functools.cached_property
    def others(self) -> pd.Series:
        """By row, the cells that are no text: a workbook's numbers and dates, or those of a Parquet file."""
        cells = self.sheet.cells[self.name]
        if cells.dtype == pd.ArrowDtype(pa.string()):
            return pd.Series([], dtype=object)
        cells = cells.dropna().astype(object)
        return cells.loc[[not isinstance(cell, str) for cell in cells]]

    @functools.cached_property
    def head(self) -> pa.Array:
        return self.texts.drop_null()[:_HEAD]

    @functools.cached_property
    def digits_only(self) -> pa.Array:
        """Which cells are whole numbers without a sign or a separator."""
        return pc.ascii_is_decimal(self.texts)

    def has_codes(self) -> bool:
        """Whether a number has a leading zero, as in 007."""
        whole = self.texts.filter(self.digits_only)
        return _any(pc.and_(pc.starts_with(whole, "0"), pc.greater(pc.binary_length(whole), 1)))

    def has_numbers(self) -> bool:
        return _any(_match(self.head, _PLAIN)) or _any(_match(self.texts, _PLAIN))

    def has_only_units(self) -> bool:
        """Whether every cell is an amount of money, a percentage, or a number with some other unit."""
        pattern = "|".join([*map(_amount, MARKS), _WITH_UNIT])
        return bool(len(self.head)) and _all(_match(self.head, pattern)) and _all(_match(self.texts, pattern))

    def evidence(self) -> tuple[dict[str, int], int | None]:
        """For each decimal mark, a row that only it can read; and a row that the two would read differently."""
        for texts in (self.texts[:_HEAD], self.texts):
            if texts is self.texts and not any(_any(pc.match_substring(texts, mark)) for mark in MARKS):
                break
            point, comma = (_match(texts, _amount(mark)) for mark in MARKS)
            alone = {".": pc.and_not(point, comma), ",": pc.and_not(comma, point)}
            if unambiguous := {mark: _first(flags) for mark, flags in alone.items() if _any(flags)}:
                return unambiguous, None
            doubtful = pc.and_(point, pc.match_substring_regex(texts, "[.,]"))
            if texts is self.texts and _any(doubtful):
                return {}, _first(doubtful)
        return {}, None

    def values(self, decimal: str) -> pd.Series:
        """The numbers: integers if all are written so and none is missing, and otherwise floats."""
        if self.are_parsed:
            return self.sheet.cells[self.name]
        if non_numbers := [row for row, cell in self.others.items() if not isinstance(cell, Real)]:
            raise self.sheet.fault(non_numbers[0], self.name, "which is no number.")
        numbers = self._plain(decimal)
        if numbers is None:
            numbers = _cast(self._simplified(decimal))
        large = pa.types.is_integer(numbers.type) and (pc.max(numbers).as_py() or 0) > 2**53
        if large and numbers.null_count:  # As floats, they would lose their last digits.
            values = pd.Series(numbers.to_pylist(), dtype="Int64" if numbers.type == pa.int64() else "UInt64")
        else:
            values = pd.Series(numbers.to_numpy(zero_copy_only=False))
        if self.others.empty:
            return values
        return pd.Series([self.others.get(row, value) for row, value in values.items()])

    def _plain(self, decimal: str) -> pa.Array | None:
        """The numbers, if Arrow's own parser can take them as they are."""
        if not _all(_match(self.head, rf"-?\d+(?:[{decimal}]\d+)?(?:[eE][-+]?\d+)?")):
            return None
        texts = self.texts
        if decimal == ",":
            if _any(pc.match_substring(texts, ".")):
                return None
            texts = pc.replace_substring(texts, ",", ".")
        with contextlib.suppress(pa.ArrowInvalid):
            numbers = _cast(texts)
            return numbers if _all(pc.is_finite(numbers)) else None  # It takes words such as "inf" too.
        return None

    def _simplified(self, decimal: str) -> pa.Array:
        """The texts with only a sign, digits and a decimal point, or an error for the first that is no number."""
        unreadable = pc.invert(_match(self.texts, _amount(decimal)))
        if _any(unreadable):
            row = _first(unreadable)
            raise self.sheet.fault(row, self.name, _why_unreadable(self.texts[row : row + 1], decimal))
        symbols = pc.replace_substring_regex(self.texts, r"\P{Sc}", "")
        currencies = [symbol for symbol in pc.unique(symbols).to_pylist() if symbol]
        if len(currencies) > 1:
            row = _first(pc.equal(symbols, currencies[1]))
            raise self.sheet.fault(row, self.name, f"but other amounts are in {currencies[0]}. Use one currency.")
        thousands = "," if decimal == "." else "."
        texts = pc.replace_substring_regex(self.texts, f"[{thousands}{_SPACES}+){_CURRENCY}]", "")
        return pc.replace_substring_regex(pc.replace_substring(texts, ",", "."), "[\u2212(]", "-")


def decimal_mark(columns: Iterable[Numerals]) -> str:
    """The file's decimal mark, as those of its numbers show that can only be read one way."""
    unambiguous: dict[str, tuple[Numerals, int]] = {}
    doubtful: tuple[Numerals, int] | None = None
    for column in (column for column in columns if not column.are_parsed):
        rows, unclear = column.evidence()
        unambiguous = {mark: (column, row) for mark, row in rows.items()} | unambiguous
        if doubtful is None and unclear is not None:
            doubtful = column, unclear
    if len(unambiguous) > 1:
        other, other_row = unambiguous["."]
        column, row = unambiguous[","]
        point = f"{other.texts[other_row].as_py()!r} in {other.name!r}"
        raise column.sheet.fault(row, column.name, f"so beside {point} the file mixes decimal points and commas.")
    if doubtful and not unambiguous:
        column, row = doubtful
        why = "whose mark may stand for decimals or for thousands. Say which is the decimal one with --decimal."
        raise column.sheet.fault(row, column.name, why)
    return next(iter(unambiguous), ".")


def _why_unreadable(text: pa.Array, decimal: str) -> str:
    if _all(_match(text, _PERCENTAGE)):
        return (
            "a percentage. The model may take 12% as 12 or as 0.12, so write it as the number that it was trained on."
        )
    if _all(_match(text, "|".join(map(_amount, MARKS)))):
        return f"but the decimal mark is {decimal!r}, so the file mixes decimal points and commas."
    return "which is no number. Correct it; or if the column is text, name it with --text."


def _cast(texts: pa.Array) -> pa.Array:
    if all(_all(pc.ascii_is_decimal(pc.ascii_ltrim(part, "-"))) for part in (texts[:_HEAD], texts)):
        for kind in (pa.int64(), pa.uint64()):
            with contextlib.suppress(pa.ArrowInvalid):
                return texts.cast(kind)
    return texts.cast(pa.float64())


def _first(flags: pa.Array) -> int:
    return pc.index(flags, True).as_py()
