"""Chooses the columns of a CSV file that Arrow may parse as numbers: those that can be read in only one way."""

import re
from collections.abc import Sequence
from typing import Self

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pellucid_report.readers.files import csv_parser
from pellucid_report.readers.values.numerals import GAPS

_TELLING_ROWS = 5  # The first rows, from which the columns of numbers are guessed. The guess is checked afterwards.
_PLAIN = re.compile(r"-?\d+(?:([.,])\d+)?(?:[eE][-+]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}(?:[eE].*)?")
_EXACT_INTEGERS = 2**53  # In a float.


@attrs.frozen
class Plan:
    """`numeric` are the positions of the columns that begin with plain numbers, and `decimal` their mark, if sure."""

    delimiter: str
    width: int
    numeric: frozenset[int]
    decimal: str | None

    @classmethod
    def of(
        cls, delimiter: str, width: int, free: Sequence[int], rows: Sequence[Sequence[str]], decimal: str | None
    ) -> Self:
        """From a file's first rows. Only the `free` columns may become numbers."""
        rows = [row for row in rows if len(row) == width][:_TELLING_ROWS]
        numeric = set()
        marks = set()
        for position in free:
            numbers = [_PLAIN.fullmatch(row[position]) for row in rows if row[position] not in GAPS]
            if all(numbers):
                numeric.add(position)
                marks |= {n[1] for n in numbers if n and n[1] and not _MAYBE_THOUSANDS.fullmatch(n[0])}
        return cls(delimiter, width, frozenset(numeric), decimal or (marks.pop() if len(marks) == 1 else None))

    def split(self, content: bytes) -> pa.Table | None:
        """None unless the file is regular."""
        table = csv_parser.split_regular(content, self.delimiter, self.width, self.numeric, self.decimal)
        if table is not None and (doubtful := self._doubtful(table, content)):
            return csv_parser.split_regular(content, self.delimiter, self.width, self.numeric - doubtful, self.decimal)
        return table

    def _doubtful(self, table: pa.Table, content: bytes) -> set[int]:
        """The columns that Arrow took for something that they may not be. Their text must decide."""
        types = table.schema.types
        integers = {position for position in self.numeric if types[position] == pa.int64()}
        floats = {position for position in self.numeric if types[position] == pa.float64() and self.decimal}
        if integers and _has_leading_zeros(content):
            integers = set()
        exact = {position for position in integers if not table.column(position).null_count}
        for position in (integers | floats) - exact:
            ends = pc.min_max(table.column(position)).as_py()
            if max(abs(ends["min"]), abs(ends["max"])) < _EXACT_INTEGERS:  # Infinity and NaN fail this too.
                exact.add(position)
        return {position for position in self.numeric - exact if types[position] != pa.string()}


def _has_leading_zeros(content: bytes) -> bool:
    """Whether any cell may be a code such as 007 or 0x1F, which Arrow takes for a number."""
    characters = np.frombuffer(b"\n" + content + b"\n", np.uint8)
    before = characters[:-2]
    zero = characters[1:-1] == ord("0")
    after = characters[2:]
    starts_with_zero = zero & ~_is_digit(before) & (before != ord("."))
    goes_on = _is_digit(after) | (after == ord("x")) | (after == ord("X"))
    return bool((starts_with_zero & goes_on).any())


def _is_digit(characters: np.ndarray) -> np.ndarray:
    return characters - ord("0") <= 9  # Bytes below "0" wrap around to large ones.
