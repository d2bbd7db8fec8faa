"""Frames and sparse matrices as plain values, and back."""

import importlib.util
from typing import Any

import numpy as np

from pellucid.data.batches import is_a, is_sparse


def described(table: Any) -> dict[str, Any]:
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
    if is_a(table, "pandas", "DataFrame"):
        return {"library": "pandas", "columns": [(name, *_from_pandas(series)) for name, series in table.items()]}
    return {"library": "polars", "columns": [(own.name, *_from_polars(own)) for own in table.get_columns()]}


def rebuilt(saved: dict[str, Any]) -> Any:
    """Undo `described`. Where the table's library is not installed, its values come as an array."""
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


def _from_pandas(series: Any) -> tuple[list[Any], str, Any]:
    import pandas as pd

    details = None
    if isinstance(series.dtype, pd.CategoricalDtype):
        if isinstance(series.cat.categories, pd.IntervalIndex):
            series = series.cat.rename_categories(str)
        details = series.cat.categories.tolist(), bool(series.cat.ordered)
    return (
        [None if value is pd.NA or value is pd.NaT else value for value in series.tolist()],
        str(series.dtype),
        details,
    )


def _pandas(saved: dict[str, Any]) -> Any:
    import pandas as pd

    return pd.DataFrame(
        {
            name: pd.Series(values, dtype=pd.CategoricalDtype(*details) if details else dtype)
            for name, values, dtype, details in saved["columns"]
        }
    )


def _from_polars(series: Any) -> tuple[list[Any], str, Any]:
    dtype, kind = series.dtype, series.dtype.base_type().__name__
    details = {
        name: getattr(dtype, name) for name in ("time_unit", "time_zone", "precision", "scale") if hasattr(dtype, name)
    }
    return series.to_list(), kind, {"categories": dtype.categories.to_list()} if kind == "Enum" else details


def _polars(saved: dict[str, Any]) -> Any:
    import polars as pl

    # Only a data type is ever called, whatever the file names.
    kinds = {name: kind for name, kind in vars(pl).items() if isinstance(kind, type) and issubclass(kind, pl.DataType)}
    return pl.DataFrame(
        [pl.Series(name, values, kinds[kind](**details)) for name, values, kind, details in saved["columns"]]
    )


def _sparse(saved: dict[str, Any]) -> Any:
    from scipy import sparse

    rows = (sparse.csr_matrix if saved["matrix"] else sparse.csr_array)(saved["parts"], saved["shape"])
    rows.check_format()
    return rows
