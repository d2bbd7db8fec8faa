"""A table in the user's own container, and new batches made of its values."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, Protocol, Self

import attrs
import numpy as np

from pellucid.data import batches
from pellucid.data.tables import frames
from pellucid.data.tables.column import Column
from pellucid.data.tables.containers.arrays import Dense, Sparse
from pellucid.data.tables.containers.base import Container, Swap
from pellucid.data.tables.containers.of_frames import Pandas, Polars
from pellucid.errors import DataError, OptionError
from pellucid.toolkit.messages import format_list, suggestion


class KnownColumns(Protocol):
    """What a model knows of its columns. Every adapter is one of these."""

    @property
    def feature_names(self) -> Sequence[Any] | None: ...

    @property
    def width(self) -> int | None: ...

    @property
    def categorical(self) -> Sequence[int]: ...


@attrs.frozen
class NamedColumns:
    """Stands in for a model, where only the names of the columns are known, or nothing."""

    feature_names: Sequence[Any] | None = None
    width: int | None = None
    categorical: Sequence[int] = ()


@attrs.frozen(eq=False)
class Table:
    """The columns that the model takes, in the input's order. The user's data is read, never written."""

    container: Container
    names: tuple[Any, ...]
    named: bool  # False where the names are made up: x0, x1, ...
    rows: int
    model_positions: np.ndarray  # Where each column that the model takes stands here.
    categorical: Mapping[int, Mapping[Any, Any]] = attrs.Factory(dict)

    @classmethod
    def of(cls, X: Any, adapter: KnownColumns, categorical: Any = None) -> Self:
        """Read a NumPy array, a pandas or polars frame, a sparse matrix, a tensor or a list of rows."""
        X = _two_dimensional(X)
        order = batches.column_order(X, adapter.feature_names)
        if order is None:
            X = batches.aligned(X, adapter.feature_names, adapter.width)
            places = np.arange(X.shape[1])
        else:
            X = batches.select(X, sorted(order))
            places = np.argsort(np.argsort(order))
        names = frames.column_names(X) if batches.is_frame(X) else adapter.feature_names
        if repeated := [name for name, count in collections.Counter(names).items() if count > 1]:
            raise DataError(f"The data has more than one column named {format_list(repeated)}. Give each its own name.")
        made_up = (f"x{position}" for position in range(X.shape[1]))
        table = cls(_container(X), tuple(names or made_up), names is not None, X.shape[0], places)
        known = [table.names[places[position]] for position in adapter.categorical]
        return table.with_categorical(categorical).with_categorical(known)

    def with_categorical(self, features: Any) -> Self:
        """Mark more columns as categories: a list, or a mapping from a column to names for its codes."""
        if features is None or (isinstance(features, Mapping | list) and not features):
            return self
        if not isinstance(features, Mapping):
            single = isinstance(features, str | Integral)
            features = dict.fromkeys([features] if single else features, ())
        more = {
            self.position(feature): dict(labels if isinstance(labels, Mapping) else enumerate(labels))
            for feature, labels in features.items()
        }
        return attrs.evolve(self, categorical={**more, **self.categorical})

    @property
    def categories(self) -> dict[Any, Any]:
        """The columns that are marked as categories, in the form that `with_categorical` takes."""
        return {self.names[position]: labels for position, labels in self.categorical.items()}

    def position(self, feature: Any) -> int:
        """Where a feature stands, given its name or its position."""
        return position_of(feature, self.names)

    def positions(self, features: Any) -> list[int]:
        """Where one feature stands, or each of a tuple or list of them."""
        several = isinstance(features, tuple | list) and features not in self.names
        return [self.position(feature) for feature in (features if several else [features])]

    def column(self, position: int) -> Column:
        """Read one column. Nothing is cached, so a large table is never held twice."""
        return Column.of(self.names[position], position, self.container.read(position), self.categorical.get(position))

    def identities(self, position: int) -> np.ndarray:
        """For each row and donor, a number that is the same only where the model could not tell the values apart."""
        codes = self.column(position).codes
        if isinstance(self.container, Sparse):  # XGBoost tells a stored zero from an absent entry.
            stored = self.container.by_column
            codes[stored.indices[stored.indptr[position] : stored.indptr[position + 1]]] += len(codes) + 1
        return codes

    def extended(self, values: Mapping[int, np.ndarray]) -> Self:
        """The same table, in which donor `rows + i` of each of these columns gives its i-th value."""
        return attrs.evolve(self, container=self.container.extended(values)) if values else self

    def take(self, rows: np.ndarray) -> Self:
        """A table of copies of these rows."""
        return self.with_rows(self.mix(rows, 1))

    def part(self, rows: slice) -> Self:
        """A table of copies of consecutive rows."""
        return self.take(np.arange(self.rows)[rows])

    def batch(self) -> Any:
        """A copy of all rows, in the user's form."""
        return self.mix(np.arange(self.rows), 1)

    def with_rows(self, batch: Any) -> Self:
        """A table of these columns, with the rows of a batch that was made from it."""
        return attrs.evolve(self, container=_container(batch), rows=batch.shape[0])

    def plain(self, positions: Sequence[int] | None = None) -> np.ndarray:
        """A copy of the values, or of some columns: floats if every column is numbers, and otherwise objects."""
        chosen = slice(None) if positions is None else positions
        if isinstance(self.container, Dense) and self.container.array.dtype.kind in "biuf":
            return self.container.array[: self.rows, chosen].copy()
        if isinstance(self.container, Sparse):
            stored = self.container.by_row[: self.rows, chosen]
            return np.asarray(stored.astype(np.result_type(stored.dtype, np.float32)).toarray())
        frame = self.container.frame if isinstance(self.container, Pandas | Polars) else None
        if frame is not None and (floats := frames.exact_floats(frame)) is not None:
            return floats[:, chosen]
        columns = [self.container.read(position) for position in np.arange(len(self.names))[chosen].tolist()]
        numeric = all(_fits_floats(cells.present) for cells in columns)
        values = np.full((len(columns[0].missing), len(columns)), np.nan if numeric else None)
        for position, cells in enumerate(columns):
            values[~cells.missing, position] = cells.present if numeric else cells.objects()
            values[cells.missing, position] = cells.missing_value
        return values[: self.rows]

    def stacked(self, other: "Table") -> Self:
        """The same table, in which donor `rows + i` is row i of `other`. That has these columns, in any order."""
        if len(other.names) != len(self.names) or (self.named and other.named and {*other.names} != {*self.names}):
            raise DataError(f"These rows have the columns {format_list(other.names)}, not {format_list(self.names)}.")
        order = list(range(len(self.names)))
        if self.named and other.named:
            order = [other.names.index(name) for name in self.names]
        return attrs.evolve(self, container=self.container.stacked(other.batch(), order))

    def blend(self, rows: np.ndarray, donor: int, columns: np.ndarray, masks: np.ndarray) -> Any:
        """For each row and each of the (copies, columns) masks, a copy with the donor's values where it is set."""
        if uniform := self.container.uniform:
            return uniform.as_batch(_blended(uniform.take(np.append(rows, donor)), columns, masks))
        swaps = [
            Swap(column, np.flatnonzero(mask), np.array([[donor]]))
            for column, mask in zip(columns, masks.T, strict=True)
        ]
        return self.mix(rows, len(masks), swaps)

    def cross(self, rows: np.ndarray, donors: np.ndarray, is_own: np.ndarray) -> Any:
        """A batch of the rows, with their donors' values wherever the (rows, columns) `is_own` is not set."""
        if uniform := self.container.uniform:
            return uniform.as_batch(np.where(is_own, uniform.take(rows), uniform.take(donors)))
        return self.gather(np.where(is_own, rows[:, None], donors[:, None]))

    def gather(self, donors: np.ndarray) -> Any:
        """A batch in the user's form, whose cells have the values of the rows that (rows, columns) `donors` name."""
        if uniform := self.container.uniform:
            return uniform.as_batch(uniform.gather(donors))
        rows = np.minimum(donors[:, 0], self.rows - 1)
        others = np.flatnonzero((donors != rows[:, None]).any(axis=0)).tolist()
        return self.mix(rows, 1, [Swap(column, slice(None), donors[:, [column]]) for column in others])

    def mix(self, rows: np.ndarray, copies: int, swaps: Sequence[Swap] = ()) -> Any:
        """A batch in the user's form, with `copies` adjacent copies of each row, changed by `swaps`."""
        return self.container.mix(rows, copies, swaps)

    @property
    def float_dtype(self) -> np.dtype[Any] | None:
        """The dtype of all columns, if it is one of floats."""
        uniform = self.container.uniform
        return uniform.dtype if uniform and uniform.dtype in (np.float32, np.float64) else None

    def from_floats(self, values: np.ndarray) -> Any:
        """These values as a batch in the user's form, for a table that has a `float_dtype`."""
        uniform = self.container.uniform
        assert uniform is not None
        return uniform.as_batch(values.astype(uniform.dtype))

    @property
    def row_size(self) -> int:
        """How many numbers a row holds in memory."""
        return self.container.row_size


def position_of(feature: Any, names: Sequence[Any]) -> int:
    """Where a feature stands among `names`. A number is a position unless the columns are named by numbers."""
    if not isinstance(feature, bool | np.ndarray) and feature in names:
        return names.index(feature)
    by_position = isinstance(feature, Integral) and not isinstance(feature, bool)
    if by_position and 0 <= feature < len(names) and not any(isinstance(name, Integral) for name in names):
        return int(feature)
    raise OptionError(f"The model has no feature {feature!r} in this data. {suggestion(feature, names)}")


def _blended(block: np.ndarray, columns: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """`Table.blend` for an array whose last row is the donor."""
    rows, width = block[:-1].shape
    places = np.tile(np.arange(width), (len(masks), 1))
    places[:, columns] += masks * width
    both = np.hstack([block[:-1], np.tile(block[-1], (rows, 1))])
    return both.take(places.ravel(), axis=1).reshape(-1, width)


def _fits_floats(values: np.ndarray) -> bool:
    if values.dtype.kind in "iu":
        return bool(np.abs(values).max(initial=0) < frames.MAX_EXACT_INTEGER)
    return values.dtype.kind == "f"


def _two_dimensional(X: Any) -> Any:
    if isinstance(X, list | tuple) and all(isinstance(row, Iterable) for row in X):
        # NumPy would turn the numbers in a row with text into text.
        cells = np.array(X, dtype=object)
        numeric = cells.ndim == 2 and all(isinstance(value, int | float | np.number) for value in cells.flat)
        X = np.array(X) if numeric else cells
    elif not (batches.is_frame(X) or batches.is_sparse(X)) and hasattr(X, "__array__"):
        X = batches.as_array(X)
    if not (isinstance(X, np.ndarray) or batches.is_frame(X) or batches.is_sparse(X)):
        raise DataError(
            f"This method takes an array, a pandas or polars DataFrame or a sparse matrix, not a {type(X).__name__}. "
            "Pass the rows themselves, in memory."
        )
    if 0 in X.shape:
        raise DataError(f"The data is empty: its shape is {X.shape}. Pass at least one row and one column.")
    if len(X.shape) != 2:
        raise DataError(
            f"This method takes a table of (rows, columns), not data of shape {X.shape}. "
            "Keep a single row as a table of one row, such as X[:1]."
        )
    return X


def _container(X: Any) -> Container:
    if frames.is_pandas(X):
        return Pandas.of(X)
    if batches.is_frame(X):
        return Polars(X.get_columns(), X)
    return Sparse.of(X) if batches.is_sparse(X) else Dense(X)
