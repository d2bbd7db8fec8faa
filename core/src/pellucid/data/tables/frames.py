"""What differs between pandas and polars frames. No other part of the core, and no method, tells them apart.

narwhals does the work wherever it can. It refuses a frame that repeats a column's name, and wraps each column at a
cost that shows on a single row, so rows and columns are read through the libraries themselves.
"""

import datetime
import decimal
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import NoneType
from typing import Any

import numpy as np

from pellucid.errors import DataError
from pellucid.toolkit.lazy import is_a
from pellucid.toolkit.messages import describe_error, require

MAX_EXACT_INTEGER = 2**53  # In a float.
_POLARS_NUMBERS = {"Float32", "Float64", *(f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64))}
_STORABLE = (bool, float, str, bytes, datetime.date, datetime.time, datetime.timedelta, decimal.Decimal)


def is_pandas(X: Any) -> bool:
    return is_a(X, "pandas", "DataFrame")


def is_frame(X: Any) -> bool:
    """Whether `X` is a pandas or polars DataFrame."""
    return is_pandas(X) or is_a(X, "polars", "DataFrame")


def is_series(X: Any) -> bool:
    """Whether `X` is a pandas or polars Series."""
    return is_a(X, "pandas", "Series") or is_a(X, "polars", "Series")


def is_named_row(X: Any) -> bool:
    """Whether `X` holds values by name: a dict, or a pandas Series."""
    return isinstance(X, Mapping) or is_a(X, "pandas", "Series")


def column_names(frame: Any) -> tuple[Any, ...]:
    """The names of a frame's columns, in order."""
    return tuple(frame.columns.tolist() if is_pandas(frame) else frame.columns)


def by_position(X: Any) -> Any:
    """A frame, a series or an array, to be indexed by positions and never by labels."""
    return getattr(X, "iloc", X)


def set_index(X: Any, index: np.ndarray) -> None:
    """Label the rows of a pandas frame or series, in place. No other container has labels."""
    if is_pandas(X) or is_a(X, "pandas", "Series"):
        X.index = index


def row_ids(X: Any) -> dict[Any, np.ndarray] | None:
    """The index of a pandas frame or series, with an array for each of its levels. Other containers have none."""
    if not (is_pandas(X) or is_a(X, "pandas", "Series")):
        return None
    ids = {}
    for level, name in enumerate(X.index.names):
        labels = X.index.get_level_values(level)
        is_plain = isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "biuf"
        if name is None or name in ids:
            name = "index" if X.index.nlevels == 1 else f"level_{level}"  # As `reset_index` calls it.
        ids[name] = np.array(labels) if is_plain else np.fromiter(map(_plain_label, labels), object, len(labels))
    return ids


def _plain_label(label: Any) -> Any:
    """In a form that a file can hold. An interval becomes its text."""
    if is_a(label, "pandas.api.typing", "NAType") or is_a(label, "pandas.api.typing", "NaTType"):
        return None
    if is_a(label, "pandas", "Period"):
        return label
    label = label.item() if isinstance(label, np.generic) else label
    return label if label is None or isinstance(label, (*_STORABLE, int, tuple, uuid.UUID)) else str(label)


def of_one_row_in_polars(row: Any, like: Any) -> Any:
    """A dict or a pandas Series as a polars frame of one row, with the dtypes of `like`. No number is rounded."""
    frame = type(like)([dict(row)])
    kept = {name: dtype for name, dtype in like.schema.items() if name in frame.columns}
    try:
        return frame.cast(
            {name: dtype for name, dtype in kept.items() if not (dtype.is_integer() and frame[name].dtype.is_float())}
        )
    except require("polars", "A polars frame").exceptions.PolarsError as error:
        raise DataError(f"The row does not fit the columns of fit: {describe_error(error)}") from error


def of_one_row(row: Any) -> Any:
    """A dict or a pandas Series as a pandas frame of one row. A series' name becomes the row's label."""
    pandas = require("pandas", "A row given as a dict")
    cells = {name: [np.nan if value is None or value is pandas.NA else value] for name, value in row.items()}
    label = getattr(row, "name", None)
    return pandas.DataFrame(cells, index=None if label is None else [label])


def set_category(frame: Any, position: int, value: Any, levels: Sequence[Any] | None, ordered: bool) -> None:
    """Give a pandas frame of one row this category. With `levels`, the column gets a categorical dtype."""
    import pandas as pd

    if levels is None:
        frame.isetitem(position, pd.Series([value], frame.index, object if pd.isna(value) else None))
    else:
        unseen = [] if pd.isna(value) or value in levels else [value]
        frame.isetitem(position, pd.Categorical([value], [*levels, *unseen], ordered))


def categorical_positions(frame: Any) -> list[int]:
    """The columns that have a categorical dtype."""
    return [position for position, dtype in enumerate(frame.dtypes) if _is_categorical(dtype)]


def levels_of(frame: Any, position: int) -> list[Any]:
    """The categories of a column's dtype. For polars, those that are present."""
    return _levels(_column(frame, position))


def with_levels(frame: Any, levels: Mapping[int, Sequence[Any]]) -> Any:
    """A frame whose categorical columns at these positions have these categories. Any other value becomes missing."""
    if not is_pandas(frame):
        polars = require("polars", "A polars frame")
        dtypes = {frame.columns[position]: polars.Enum(of_column) for position, of_column in levels.items()}
        return frame.cast(dict.fromkeys(dtypes, polars.String)).cast(dtypes, strict=False)
    frame = frame.copy(deep=False)
    for position, of_column in levels.items():
        frame.isetitem(position, _column(frame, position).cat.set_categories(of_column))
    return frame


def storage_types(frame: Any) -> list[Any]:
    """The NumPy type in which each column of a pandas frame is held. For a categorical one, that of its codes."""
    return [
        _column(frame, position).cat.codes.dtype if _is_categorical(dtype) else dtype.type
        for position, dtype in enumerate(frame.dtypes)
    ]


def as_floats(frame: Any) -> np.ndarray:
    """A pandas frame, or a series of either library, as float64 with NaN for each missing value."""
    if is_a(frame, "polars", "Series"):
        return np.asarray(frame.cast(float).to_numpy())
    return np.asarray(frame.to_numpy(np.float64, na_value=np.nan))


def as_plain_numbers(X: Any) -> Any:
    """A frame of nothing but plain numbers as an array of floats, which is quicker to read. All else stays as it is."""
    if is_pandas(X):
        dtypes = set(X.dtypes.tolist())
        if all(map(is_plain_number, dtypes)):
            return X.to_numpy(np.result_type(*dtypes, np.float32))
    elif is_frame(X) and all(map(is_plain_number, set(X.dtypes))):
        numbers = X.to_numpy()
        return numbers if numbers.dtype == np.float32 else numbers.astype(float, copy=False)
    return X


def exact_floats(frame: Any) -> np.ndarray | None:
    """A copy of a frame as float64, if it holds only numbers that keep their digits so."""
    if not all(is_plain_number(dtype) and getattr(dtype, "kind", "") != "b" for dtype in set(frame.dtypes)):
        return None
    floats = np.array(frame.to_numpy(), float, order="C")
    return None if (np.abs(floats) >= MAX_EXACT_INTEGER).any() else floats


def is_plain_number(dtype: Any) -> bool:
    """Whether a column of this dtype is what NumPy would hold as numbers, or in pandas as booleans too."""
    if isinstance(dtype, np.dtype):
        return dtype.kind in "biuf"
    return is_a(dtype, "polars", "DataType") and str(dtype) in _POLARS_NUMBERS


def numbers(frame: Any, positions: np.ndarray, dtype: type) -> np.ndarray:
    """These columns as (columns, rows) numbers."""
    columns = [as_floats(_column(frame, position)) for position in positions]
    return np.array(columns, dtype).reshape(len(positions), len(frame))


def numbers_with_codes(
    frame: Any, positions: np.ndarray, dtype: type, trained_levels: Callable[[int, list[Any]], Sequence[Any] | None]
) -> np.ndarray:
    """`numbers`, with each categorical column as codes. A category that has none is NaN.

    `trained_levels` gets a column's position and levels. It returns the levels of training, or None for the same.
    """
    columns = []
    for position in positions:
        series = _column(frame, position)
        if not _is_categorical(series.dtype):
            columns.append(as_floats(series))
            continue
        levels = _levels(series)
        trained = trained_levels(position, levels)
        codes = {level: code for code, level in enumerate(levels if trained is None else trained)}
        if is_pandas(frame):
            new_codes = np.array([*(codes.get(level, np.nan) for level in levels), np.nan])  # The last is for code -1.
            columns.append(new_codes[series.cat.codes.to_numpy()])
        else:
            columns.append(np.array([codes.get(level, np.nan) for level in series.to_list()]))
    return np.array(columns, dtype).reshape(len(positions), len(frame))


def polars_categories_as_text(X: Any) -> Any:
    """For CatBoost, which misreads the codes of polars' categories and can crash the interpreter."""
    if not is_a(X, "polars", "DataFrame"):
        return X
    import narwhals as nw

    frame = nw.from_native(X)
    names = [name for name, dtype in frame.schema.items() if dtype in (nw.Categorical, nw.Enum)]
    return frame.with_columns(nw.col(name).cast(nw.String) for name in names).to_native()


def texts_like(series: Any, texts: Sequence[str]) -> Any:
    """These texts as a series of the same library and name."""
    import narwhals as nw

    dtype = None if is_a(series, "pandas", "Series") else nw.String()  # pandas has its own default for texts.
    return nw.new_series(series.name, texts, dtype, backend=nw.get_native_namespace(series)).to_native()


def from_array(rows: np.ndarray, names: Sequence[str]) -> Any:
    """A pandas frame of these rows."""
    import narwhals as nw

    return nw.from_numpy(rows, list(names), backend="pandas").to_native()


def from_arrow(table: Any, categorical: Iterable[Any] = (), first_row: int = 0) -> Any:
    """An Arrow table as a pandas frame. A saved index with a name is a column too; without one, rows are numbered.

    Parquet keeps categories of text, but gives those of numbers back as plain numbers. `categorical` names them.
    """
    frame = table.to_pandas()
    has_named_index = any(name and name not in frame for name in frame.index.names)
    index = frame.index if has_named_index else range(first_row, first_row + len(frame))
    frame = frame.reset_index(drop=not has_named_index).set_axis(index)
    return frame.astype({name: "category" for name in categorical if name in frame})


def from_arrow_schema(schema: Any) -> Any:
    """A pandas frame without rows, with a column for each field."""
    return schema.empty_table().to_pandas(ignore_metadata=True)


def from_columns(columns: Mapping[str, list[Any]], library: str) -> Any:
    """A "pandas" or "polars" frame that loses no digit of these values, and can be written as Parquet."""
    module = require(library, f"to_frame({library!r})")
    typed = {name: _one_type(values) for name, values in columns.items()}
    if library == "polars":
        return module.DataFrame(typed, strict=False)
    # pandas would make floats of integers with a missing value, and lose the digits of large ones.
    for name, values in typed.items():
        if _are_large_integers(values):
            typed[name] = module.array(values, "Int64" if max(filter(None, values)) < 2**63 else "UInt64")
    return module.DataFrame(typed)


def _column(frame: Any, position: int) -> Any:
    return by_position(frame)[:, int(position)]


def _levels(series: Any) -> list[Any]:
    is_in_pandas = is_a(series, "pandas", "Series")
    return series.cat.categories.tolist() if is_in_pandas else series.drop_nulls().unique().to_list()


def _is_categorical(dtype: Any) -> bool:
    return str(dtype).lower().startswith(("categor", "enum"))


def _one_type(values: list[Any]) -> list[Any]:
    """Parquet and polars have no column of mixed types, so such a column becomes text. Integers and floats may mix."""
    types = set(map(type, values))
    if types <= {float, NoneType} or types <= {str, NoneType}:
        return values
    values = [value if value == value else None for value in values]
    if _share_a_dtype([value for value in values if value is not None]):
        return values
    return [None if value is None else str(value) for value in values]


def _share_a_dtype(values: list[Any]) -> bool:
    types = set(map(type, values))
    if types == {int}:
        limits = np.iinfo(np.int64 if min(values) < 0 else np.uint64)
        return limits.min <= min(values) and max(values) <= limits.max
    if types == {int, float}:
        return all(abs(value) <= MAX_EXACT_INTEGER for value in values if type(value) is int)
    return len(types) <= 1 and all(issubclass(kind, _STORABLE) or kind.__name__ == "Period" for kind in types)


def _are_large_integers(values: list[Any]) -> bool:
    first_present = next((value for value in values if value is not None), None)
    return type(first_present) is int and any(abs(value or 0) > MAX_EXACT_INTEGER for value in values)
