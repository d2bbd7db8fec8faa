"""What all results share: their record, files, frames and printed forms."""

import datetime
import decimal
import html
import os
from collections.abc import Iterator, KeysView, Sequence
from types import NoneType
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import attrs
import numpy as np

from pellucid import options
from pellucid.errors import require
from pellucid.storage import archive
from pellucid.storage.records import record
from pellucid.text import html_table, text_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row = TypeVar("Row")
Rows = int | Sequence[int]  # How many, or which.

_PRINTED_ROWS = 30
_EXACT_INTEGERS = 2**53  # In a float.
_STORABLE = (bool, float, str, bytes, datetime.date, datetime.time, datetime.timedelta, decimal.Decimal)


@record
@attrs.frozen(eq=False, kw_only=True)
class Info:
    """How a result was made. Fields and details can also be read as `info["rows"]`.

    Attributes:
        method: The method's name.
        options: The explainer's options. One that is code, or bulky, is given by the name of its type.
        seed: The seed among them.
        versions: Those of Pellucid and of the libraries that were used.
        rows: How many rows were sent to the model.
        seconds: How long the call took.
        details: The method's own notes.
    """

    method: str
    options: dict[str, Any]
    seed: int
    versions: dict[str, str]
    rows: int
    seconds: float
    details: dict[str, Any] = attrs.Factory(dict)

    def __getitem__(self, name: str) -> Any:
        return self._entries()[name]

    def __contains__(self, name: object) -> bool:
        return name in self._entries()

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries())

    def keys(self) -> KeysView[str]:
        """The names of the fields and details."""
        return self._entries().keys()

    def get(self, name: str, default: Any = None) -> Any:
        """A field or detail, or `default` if the method has none of that name."""
        return self._entries().get(name, default)

    def _entries(self) -> dict[str, Any]:
        return self.details | attrs.asdict(self, recurse=False)


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Result:
    """The answer to one question.

    A subclass is declared with `@attrs.frozen(eq=False, repr=False, kw_only=True)`, and holds plain values and arrays.
    It defines `headline`, `frame_columns` and `plot`. To be saved, it is named in its plugin's `pellucid_results` hook.

    Attributes:
        info: How the result was made. Pass `run.info()`.
        by_row: The names of the fields with an entry for each explained row. A result on the whole model has none.
    """

    by_row: ClassVar[tuple[str, ...]] = ()

    info: Info

    def plot(self) -> "Figure":
        """Draw the result, and return the matplotlib figure."""
        raise NotImplementedError(f"{type(self).__name__} must define plot")

    def to_frame(self, library: str = "pandas") -> Any:
        """The result as a "pandas" or "polars" DataFrame."""
        options.one_of("pandas", "polars").verify("library", library)
        frames, columns = require(library, f"to_frame({library!r})"), self.frame_columns()
        columns = {name: _one_type(values) for name, values in columns.items()}
        if library == "polars":
            return frames.DataFrame(columns, strict=False)
        # pandas would make floats of integers with a gap, and lose the digits of large ones.
        for name, values in columns.items():
            if _are_large_integers(values):
                columns[name] = frames.array(values, "Int64" if max(filter(None, values)) < 2**63 else "UInt64")
        return frames.DataFrame(columns)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.pellucid` file, which `pellucid.load` opens."""
        archive.write_file(path, "result", self)

    def to_json(self) -> str:
        """The whole result as JSON, which `pellucid.from_json` reads."""
        return archive.to_json("result", self)

    def headline(self) -> str:
        """One line that says what the result is. It is printed first."""
        raise NotImplementedError(f"{type(self).__name__} must define headline")

    def frame_columns(self) -> dict[str, list[Any]]:
        """The content of `to_frame`: for each column's name, a list of its plain values."""
        raise NotImplementedError(f"{type(self).__name__} must define frame_columns")

    def printed_columns(self) -> dict[str, list[Any]]:
        """The table that is printed, in the same form. By default it is that of `to_frame`."""
        return self.frame_columns()

    def _cost(self) -> str:
        return f"{self.info.method}: {self.info.rows:,} rows sent to the model, {self.info.seconds:.3g} s"

    def __repr__(self) -> str:
        return f"{self.headline()}\n{text_table(self.printed_columns(), _PRINTED_ROWS)}\n({self._cost()})"

    def _repr_html_(self) -> str:
        head, foot = html.escape(self.headline()), html.escape(self._cost())
        table = html_table(self.printed_columns(), _PRINTED_ROWS)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{head}</b></p>{table}<p><small>{foot}</small></p></div>'
        )


@attrs.frozen(eq=False, repr=False, kw_only=True)
class RowResults(Result, Generic[Row]):
    """A result that is a sequence, with a record for each explained row."""

    by_row: ClassVar[tuple[str, ...]] = ("rows",)

    rows: tuple[Row, ...]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __getitem__(self, row: int) -> Row:
        return self.rows[row]


def chosen_rows(rows: Rows, count: int) -> list[int]:
    """The rows to draw, given how many or which."""
    chosen = list(range(count)[:rows] if isinstance(rows, int | np.integer) else rows)
    for row in chosen:
        options.whole(-count, count - 1).verify("each row", row)
    return [int(row) for row in chosen]


def transposed(names: list[str], rows: list[tuple[Any, ...]]) -> dict[str, list[Any]]:
    """Rows as named columns."""
    return {name: [row[position] for row in rows] for position, name in enumerate(names)}


def _one_type(values: list[Any]) -> list[Any]:
    """Parquet and polars have no column of mixed types, so such a column becomes text. Integers and floats may mix."""
    types = set(map(type, values))
    if types <= {float, NoneType} or types <= {str, NoneType}:
        return values
    present = [value for value in values if value is not None and value == value]
    types = set(map(type, present))
    large = any(abs(value) > _EXACT_INTEGERS for value in present if type(value) is int)
    if types == {int}:
        storable = min(present) >= -(2**63) and max(present) < (2**63 if min(present) < 0 else 2**64)
    elif types == {int, float}:
        storable = not large
    else:
        storable = len(types) <= 1 and all(issubclass(kind, _STORABLE) for kind in types)
    convert = (lambda value: value) if storable else str
    return [None if value is None or value != value else convert(value) for value in values]


def _are_large_integers(values: list[Any]) -> bool:
    present = (value for value in values if value is not None)
    return type(next(present, None)) is int and any(abs(value or 0) > _EXACT_INTEGERS for value in values)
