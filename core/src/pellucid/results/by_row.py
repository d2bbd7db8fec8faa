"""Results with an answer for each explained row. They keep the rows' IDs, and rows can be selected from them."""

import datetime
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar, overload

import attrs
import numpy as np

from pellucid.data import batches
from pellucid.data.tables import frames
from pellucid.errors import DataError, OptionError
from pellucid.results.base import Result
from pellucid.toolkit.messages import format_list

Row = TypeVar("Row")


@attrs.frozen(eq=False, repr=False, kw_only=True)
class ResultByRow(Result):
    """A result with an answer for each row. `result[mask]`, `result[2:5]` and `result[[0, 7]]` select rows by position.

    A subclass names in `by_row` its fields with an entry for each row, and has a column "row" in `frame_columns`.

    Attributes:
        ids: The index of the explained rows, with an array for each of its levels. None if they had no index.
    """

    # Further fields with an entry for each row, whose form may depend on the batch.
    also_by_row: ClassVar[tuple[str, ...]] = ()
    # Whether each row has one line in `frame_columns`.
    has_one_line_a_row: ClassVar[bool] = False

    ids: dict[Any, np.ndarray] | None = None

    def __len__(self) -> int:
        return len(getattr(self, self.by_row[0]))

    @property
    def index(self) -> np.ndarray:
        """(rows,): each row's ID, which is a tuple if the index had several levels, and without one its position."""
        levels = list(self._id_levels().values())
        if len(levels) == 1:
            return levels[0]
        return np.fromiter(zip(*(level.tolist() for level in levels), strict=True), object, len(self))

    def __getitem__(self, rows: Any) -> Any:
        return self.take(rows)

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def take(self, rows: Any) -> Self:
        """The result for some rows, given as a slice, a mask or positions. They keep their IDs."""
        chosen = self._positions(rows)
        fields = {name: getattr(self, name) for name in (*self.by_row, *self.also_by_row)}
        selected = {name: batches.rows_of(values, chosen) for name, values in fields.items() if values is not None}
        details = {
            name: value[chosen] if isinstance(value, np.ndarray) and value.shape[:1] == (len(self),) else value
            for name, value in self.info.details.items()
        }
        ids = {name: level[chosen] for name, level in self._id_levels().items()}
        return attrs.evolve(self, info=attrs.evolve(self.info, details=details), ids=ids, **selected)

    def with_gaps(self, reasons: Mapping[int, str], texts: Sequence[str]) -> Self:
        """The result with no answer for some of these texts, for these reasons. By default that is an error."""
        raise DataError(reasons[min(reasons)])

    def to_records(self) -> list[dict[str, Any]]:
        """A dict for each row, with its "id", of nothing but what `json.dumps` takes. A missing value is None."""
        records = zip(self.index.tolist(), self.row_records(), strict=True)
        return [as_json({"id": row_id, **record}) for row_id, record in records]

    def row_records(self) -> list[dict[str, Any]]:
        """The content of `to_records`. By default each row has its "lines" of `to_frame`."""
        columns = self.frame_columns()
        lines: list[list[dict[str, Any]]] = [[] for _ in range(len(self))]
        for number, row in enumerate(columns.pop("row")):
            lines[row].append({name: values[number] for name, values in columns.items()})
        return [of_row[0] if self.has_one_line_a_row else {"lines": of_row} for of_row in lines]

    def row_name(self, row: int) -> str:
        """What a plot calls the row at this position, such as "row 3" or "customer C17"."""
        levels = self._id_levels().items()
        return ", ".join(f"{'row' if name == 'index' else name} {level[row]}" for name, level in levels)

    def for_each_row(self, values: Any, name: str) -> np.ndarray:
        """An argument with a value for each row, as an array. A pandas Series is matched by its index."""
        array = batches.as_array(values)
        their_ids = frames.row_ids(values)
        if their_ids is not None and self.ids is not None:
            array = array[self._places_among(their_ids, name)]
        if array.shape != (len(self),):
            raise OptionError(f"{name} must have a value for each of the {len(self)} rows, not shape {array.shape}.")
        return array

    def _places_among(self, their_ids: dict[Any, np.ndarray], name: str) -> Any:
        theirs, ours = (
            list(zip(*(level.tolist() for level in ids.values()), strict=True))
            for ids in (their_ids, self._id_levels())
        )
        if theirs == ours:
            return slice(None)
        places = {row_id: place for place, row_id in enumerate(theirs)}
        if len(places) < len(theirs) or not places.keys() >= set(ours):
            raise OptionError(
                f"The index of {name} does not name each of the rows {format_list(self.index.tolist(), 3)} once. "
                "To go by position, pass its to_numpy()."
            )
        return [places[row_id] for row_id in ours]

    def _positions(self, rows: Any) -> np.ndarray:
        everything = np.arange(len(self))
        if isinstance(rows, slice):
            return everything[rows]
        given = np.atleast_1d(batches.as_array(rows))
        if given.dtype == bool or (given.dtype == object and set(map(type, given)) == {bool}):
            return np.flatnonzero(self.for_each_row(rows, "the mask"))
        if given.ndim > 1 or (given.size and given.dtype.kind not in "iu"):
            raise OptionError(
                "Rows are selected by a slice, a mask or their positions. For IDs, use result[result.index == ID]."
            )
        return everything[given.astype(int)]

    def _id_levels(self) -> dict[Any, np.ndarray]:
        return self.ids or {"index": np.arange(len(self))}

    def _with_ids(self, columns: dict[Any, list[Any]]) -> dict[Any, list[Any]]:
        """The IDs follow the column "row". One whose name is taken gets "_id" added."""
        if self.ids is None or "row" not in columns:
            return columns
        rows = np.array(columns["row"], int)
        ids = {f"{name}_id" if name in columns else name: level[rows].tolist() for name, level in self.ids.items()}
        return {"row": columns["row"]} | ids | columns

    def _frame(self, columns: dict[Any, list[Any]], library: str) -> Any:
        return super()._frame(self._with_ids(columns), library)

    def _printed(self) -> dict[str, list[Any]]:
        are_positions = list(self._id_levels()) == ["index"] and self.index.tolist() == list(range(len(self)))
        columns = self.printed_columns()
        return columns if are_positions else {str(name): values for name, values in self._with_ids(columns).items()}


@attrs.frozen(eq=False, repr=False, kw_only=True)
class RowResults(ResultByRow, Generic[Row]):
    """A result that is a sequence: `result[i]` is the record of one explained row."""

    by_row: ClassVar[tuple[str, ...]] = ("rows",)

    rows: tuple[Row, ...]

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    @overload
    def __getitem__(self, rows: int) -> Row: ...

    @overload
    def __getitem__(self, rows: Any) -> Self: ...

    def __getitem__(self, rows: Any) -> Any:
        return self.rows[rows] if isinstance(rows, int | np.integer) else self.take(rows)


def as_json(value: Any) -> Any:
    """Numbers that are not finite become None, dates ISO text, and any other value that JSON lacks its text."""
    if isinstance(value, dict):
        return {str(name): as_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [as_json(item) for item in value]
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    if value is None or value != value or (isinstance(value, float) and math.isinf(value)):
        return None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return value if isinstance(value, int | float | str) else str(value)
