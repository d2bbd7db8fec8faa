"""Frames and sparse matrices as plain values, and back."""

import importlib.util
from typing import Any

import numpy as np

from pellucid.data.batches import is_a, is_sparse
from pellucid.data.tables import dtypes
from pellucid.data.tables.frames import is_pandas
from pellucid.errors import FileError

_ARRAY_ROWS = 100  # A shorter column of numbers is smaller as a list than as an entry of its own in the zip.


def to_plain(table: Any) -> dict[str, Any]:
    """All that it takes to make the table again, but for a pandas index."""
    if is_sparse(table):
        rows = table.tocsr()
        parts = rows.data, rows.indices, rows.indptr
        return {
            "library": "scipy",
            "parts": parts,
            "shape": rows.shape,
            "matrix": is_a(table, "scipy.sparse", "spmatrix"),
        }
    if is_pandas(table):
        return {"library": "pandas", "columns": [(name, *_from_pandas(series)) for name, series in table.items()]}
    return {"library": "polars", "columns": [(series.name, *_from_polars(series)) for series in table.get_columns()]}


def from_plain(saved: dict[str, Any]) -> Any:
    """Undo `to_plain`. Where the table's library is not installed, its values come as an array."""
    library = saved["library"]
    build = {"scipy": _sparse, "pandas": _pandas, "polars": _polars}[library]
    if importlib.util.find_spec(library):
        return build(saved)
    if library != "scipy":
        return np.array([values for _, values, _, _ in saved["columns"]], object).T
    data, columns, starts = saved["parts"]
    array = np.zeros(saved["shape"], data.dtype)
    array[np.arange(len(array)).repeat(np.diff(starts)), columns] = data
    return array


def _from_pandas(series: Any) -> tuple[Any, str, Any]:
    """The values, the dtype's name, and what that name leaves out."""
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        levels, name, details = _from_pandas(dtype.categories.to_series())
        levels = list(levels)
        values = [None if code < 0 else levels[code] for code in series.cat.codes.tolist()]
        return values, "category", (levels, bool(dtype.ordered), name, details)
    details = dtypes.pandas_details(dtype)
    if not _comes_back(dtype, details):
        raise FileError(
            f"The column {series.name!r} has the dtype {dtype}, which a file cannot hold. Convert it first."
        )
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf" and len(series) >= _ARRAY_ROWS:
        return series.to_numpy(), str(dtype), details
    values = [None if value is pd.NA or value is pd.NaT else value for value in series.tolist()]
    # These two as values that open without pandas. The dtype turns them back.
    if isinstance(dtype, pd.PeriodDtype):
        values = [value and value.start_time for value in values]
    elif isinstance(dtype, pd.IntervalDtype):
        values = [(value.left, value.right) if isinstance(value, pd.Interval) else None for value in values]
    return values, str(dtype), details


def _comes_back(dtype: Any, details: Any) -> bool:
    import pandas as pd

    try:
        return str(pd.api.types.pandas_dtype(dtypes.pandas_dtype(str(dtype), details))) == str(dtype)
    except (TypeError, ValueError, NotImplementedError):
        return False


def _pandas(saved: dict[str, Any]) -> Any:
    import pandas as pd

    return pd.DataFrame({name: _pandas_column(*column) for name, *column in saved["columns"]})


def _pandas_column(values: Any, name: str, details: Any) -> Any:
    import pandas as pd

    if name == "category":
        levels, ordered, *level_dtype = details
        categories = pd.Index(_pandas_column(levels, *level_dtype)) if level_dtype else levels
        codes = {level: code for code, level in enumerate(levels)}
        return pd.Series(pd.Categorical.from_codes([codes.get(value, -1) for value in values], categories, ordered))
    dtype = pd.api.types.pandas_dtype(dtypes.pandas_dtype(name, details))
    if isinstance(dtype, pd.IntervalDtype):
        pairs = [value or (None, None) for value in values]
        ends = (_pandas_column([pair[side] for pair in pairs], str(dtype.subtype), None) for side in (0, 1))
        return pd.Series(pd.arrays.IntervalArray.from_arrays(*ends, closed=dtype.closed))
    if isinstance(dtype, pd.PeriodDtype):
        return pd.Series(pd.to_datetime(values)).dt.to_period(dtype.freq)
    if ", tz=" in name or isinstance(dtype, pd.DatetimeTZDtype):
        return pd.Series(pd.to_datetime(values, utc=True)).astype(dtype)
    if isinstance(dtype, pd.ArrowDtype):
        import pyarrow as pa

        return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values, dtype.pyarrow_dtype)))
    return pd.Series(values, dtype=dtype)


def _from_polars(series: Any) -> tuple[Any, str, Any]:
    kind, details = dtypes.polars_described(series.dtype)
    if kind in ("Int32", "Int64", "Float32", "Float64") and len(series) >= _ARRAY_ROWS and not series.has_nulls():
        return series.to_numpy(), kind, details
    # Python's dates and times stop at microseconds, so finer ones are kept as their counts.
    in_nanoseconds = kind == "Time" or details.get("time_unit") == "ns"
    needs_counts = in_nanoseconds and (series.to_physical() % 1000 != 0).any()
    return (series.to_physical() if needs_counts else series).to_list(), kind, details


def _polars(saved: dict[str, Any]) -> Any:
    import polars as pl

    columns = [
        pl.Series(name, values, dtypes.polars_dtype(kind, details)) for name, values, kind, details in saved["columns"]
    ]
    return pl.DataFrame(columns)


def _sparse(saved: dict[str, Any]) -> Any:
    from scipy import sparse

    rows = (sparse.csr_matrix if saved["matrix"] else sparse.csr_array)(saved["parts"], saved["shape"])
    rows.check_format()
    return rows
