"""What all results share: their record, files, frames and printed forms."""

import html
import os
from collections.abc import Iterator, KeysView, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import attrs

from pellucid import options
from pellucid.errors import require
from pellucid.storage import archive
from pellucid.storage.codec import record
from pellucid.text import html_table, text_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row = TypeVar("Row")
Rows = int | Sequence[int]  # How many, or which.

_PRINTED_ROWS = 30


@record
@attrs.frozen(eq=False, kw_only=True)
class Info:
    """How a result was made. `rows` counts those sent to the model; `details` are the method's own notes.

    Fields and details can also be read as `info["rows"]`.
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
    """The answer to one question."""

    # The fields with an entry for each explained row. A result on the model as a whole has none.
    by_row: ClassVar[tuple[str, ...]] = ()

    info: Info

    def plot(self) -> "Figure":
        """Draw the result, and return the matplotlib figure."""
        raise NotImplementedError

    def to_frame(self, library: str = "pandas") -> Any:
        """The result as a "pandas" or "polars" DataFrame."""
        options.one_of("pandas", "polars").verify("library", library)
        frames, columns = require(library, f"to_frame({library!r})"), self._columns()
        if library == "pandas":
            return frames.DataFrame(columns)
        return frames.DataFrame({name: _one_type(values) for name, values in columns.items()}, strict=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.pellucid` file, which `pellucid.load` opens."""
        archive.write(path, "result", self)

    def to_json(self) -> str:
        """The whole result as JSON, which `pellucid.from_json` reads."""
        return archive.to_json("result", self)

    def _headline(self) -> str:
        raise NotImplementedError

    def _columns(self) -> dict[str, list[Any]]:
        """The content of `to_frame`."""
        raise NotImplementedError

    def _summary(self) -> dict[str, list[Any]]:
        """The table that is printed."""
        return self._columns()

    def _cost(self) -> str:
        return f"{self.info.method}: {self.info.rows:,} rows sent to the model, {self.info.seconds:.3g} s"

    def __repr__(self) -> str:
        return f"{self._headline()}\n{text_table(self._summary(), _PRINTED_ROWS)}\n({self._cost()})"

    def _repr_html_(self) -> str:
        head, foot = html.escape(self._headline()), html.escape(self._cost())
        table = html_table(self._summary(), _PRINTED_ROWS)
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
    chosen = list(range(count)[:rows] if isinstance(rows, Integral) else rows)
    for row in chosen:
        options.whole(-count, count - 1).verify("each row", row)
    return [int(row) for row in chosen]


def transposed(names: list[str], rows: list[tuple[Any, ...]]) -> dict[str, list[Any]]:
    """Rows as named columns."""
    return {name: [row[position] for row in rows] for position, name in enumerate(names)}


def _one_type(values: list[Any]) -> list[Any]:
    """polars has no column of mixed types: such a column becomes text."""
    types = {type(value) for value in values if value is not None}
    if len(types) <= 1 or types == {int, float}:
        return values
    return [None if value is None else str(value) for value in values]
