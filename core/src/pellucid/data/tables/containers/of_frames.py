"""Tables in pandas and polars frames."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np

from pellucid.data.batches import as_array, is_a, is_frame
from pellucid.data.tables import frames
from pellucid.data.tables.column import Cells, missing_value_of
from pellucid.data.tables.containers.base import Swap, cast_if_exact, sources
from pellucid.data.tables.containers.blocks import MAX_COPIED_CELLS, Block, Blocks


def _columns(rows: Any, order: list[int]) -> list[Any]:
    rows = rows if is_frame(rows) else as_array(rows)
    return [frames.by_position(rows)[:, column] for column in order]


def _needs_floats(values: np.ndarray, dtype: Any, missing: bool) -> bool:
    """Whether a column of whole numbers cannot hold these values."""
    if missing and isinstance(dtype, np.dtype):
        return True
    numpy_dtype = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))  # Of a nullable or sparse dtype.
    return cast_if_exact(values, numpy_dtype).dtype.kind == "f"


def _held(series: Any) -> Any:
    return series.to_numpy() if frames.is_plain_number(series.dtype) else series


def _taken(values: Any, rows: np.ndarray) -> Any:
    import pandas as pd

    if isinstance(values, np.ndarray):
        return values[rows]
    # Naming the dtype stops pandas from inferring another one for a column of objects.
    return pd.Series(values.array.take(rows), dtype=values.dtype, copy=False)


def _as_series(values: Any) -> Any:
    import pandas as pd

    return pd.Series(values, copy=False) if isinstance(values, np.ndarray) else values


def _as_polars(array: np.ndarray, names: list[str]) -> Any:
    """Slicing one long series is three times as fast as making one for each column."""
    import polars as pl

    cells = pl.Series(array.ravel(order="F"))
    rows = len(array)
    return pl.DataFrame([cells.slice(place * rows, rows).alias(name) for place, name in enumerate(names)])


@attrs.frozen(eq=False)
class Pandas:
    """A column of plain numbers is held as its array, since pandas takes microseconds for each step on a series."""

    header: Any
    frame: Any = None  # The user's own, unless some columns have been continued.
    continued: list[Any] | None = None

    @classmethod
    def of(cls, frame: Any) -> Self:
        import pandas as pd

        return cls(frame.columns, frame if type(frame) is pd.DataFrame else pd.DataFrame(frame))

    @functools.cached_property
    def columns(self) -> list[Any]:
        if self.continued is not None:
            return self.continued
        dtypes = set(self.frame.dtypes.tolist())
        if len(dtypes) == 1 and frames.is_plain_number(*dtypes) and self.frame.size <= MAX_COPIED_CELLS:
            return list(self.frame.to_numpy().T)
        return [_held(series) for _, series in self.frame.items()]

    @functools.cached_property
    def blocks(self) -> Blocks:
        import pandas as pd

        def frame_maker(columns: list[int]) -> Callable[[np.ndarray], Any]:
            return functools.partial(pd.DataFrame, columns=self.header.take(columns), copy=False)

        arrays = {column: values for column, values in enumerate(self.columns) if isinstance(values, np.ndarray)}
        return Blocks.of(arrays, len(self.header), frame_maker, "C")

    @property
    def uniform(self) -> Block | None:
        return self.blocks.whole

    @property
    def row_size(self) -> int:
        return len(self.header)

    def read(self, column: int) -> Cells:
        import pandas as pd

        series = self.columns[column]
        if isinstance(series, np.ndarray):
            missing = series != series
            return Cells(series[~missing], missing)
        missing = series.isna().to_numpy()
        present = series[~missing]
        if isinstance(series.dtype, pd.CategoricalDtype):
            declared = series.cat.categories.tolist()
            return Cells(present.astype(object).to_numpy(), missing, declared, bool(series.cat.ordered))
        if isinstance(series.dtype, pd.ArrowDtype) and str(series.dtype).startswith("dictionary"):
            declared = series.array.__arrow_array__().combine_chunks().dictionary.drop_null().to_pylist()
            return Cells(np.array(present.tolist(), object), missing, declared, series.dtype.pyarrow_dtype.ordered)
        if isinstance(series.dtype, pd.DatetimeTZDtype):
            return Cells(present.dt.tz_convert(None).to_numpy(), missing, zoned=True)
        return Cells(
            present.to_numpy(),
            missing,
            missing_value=missing_value_of(series[missing]) if series.dtype == object else None,
        )

    def extended(self, values: Mapping[int, np.ndarray]) -> Self:
        import pandas as pd

        columns = list(self.columns)
        for column, new in values.items():
            existing = columns[column]
            if isinstance(existing, np.ndarray) and new.dtype.kind == existing.dtype.kind:
                columns[column] = np.concatenate([existing, new], dtype=existing.dtype)
                continue
            existing = _as_series(existing)
            tail = pd.Series(new)
            if isinstance(existing.dtype, pd.DatetimeTZDtype):
                tail = tail.dt.tz_localize("UTC")
            elif existing.dtype == object:
                tail = pd.Series(new.tolist(), dtype=object)
            elif new.dtype.kind == "f" and existing.dtype.kind in "iu":
                existing = existing.astype("float64" if isinstance(existing.dtype, np.dtype) else "Float64")
            columns[column] = _held(pd.concat([existing, tail.astype(existing.dtype)], ignore_index=True))
        return type(self)(self.header, continued=columns)

    def stacked(self, rows: Any, order: list[int]) -> Self:
        import pandas as pd

        columns = []
        new_columns = self.of(rows).columns if frames.is_pandas(rows) else _columns(rows, list(range(len(order))))
        for existing, new in zip(self.columns, map(new_columns.__getitem__, order), strict=True):
            if isinstance(existing, np.ndarray) and isinstance(new, np.ndarray) and new.dtype == existing.dtype:
                columns.append(np.concatenate([existing, new]))
                continue
            existing = _as_series(existing)
            if is_a(new, "pandas", "Series") and new.dtype == existing.dtype:
                columns.append(pd.concat([existing, new], ignore_index=True))
                continue
            tail = pd.Series(new if is_a(new, "pandas", "Series") else np.asarray(new), dtype=new.dtype)
            tail = tail if existing.dtype == object else tail.infer_objects()
            if isinstance(existing.dtype, pd.DatetimeTZDtype):
                tail = pd.to_datetime(tail, utc=True)
            elif isinstance(existing.dtype, pd.CategoricalDtype):
                named = {
                    str(level): level for level in existing.cat.categories if not isinstance(level, str | int | float)
                }
                tail = pd.Series([named.get(value, value) for value in tail], dtype=object) if named else tail
                unseen = pd.Index(tail.dropna().unique().tolist()).difference(existing.cat.categories)
                existing = existing.cat.add_categories(unseen) if len(unseen) else existing
            elif existing.dtype.kind in "biu" and _needs_floats(tail.dropna().to_numpy(), existing.dtype, tail.hasnans):
                existing = existing.astype("float64" if isinstance(existing.dtype, np.dtype) else "Float64")
            columns.append(_held(pd.concat([existing, tail.astype(existing.dtype)], ignore_index=True)))
        return type(self)(self.header, continued=columns)

    def mix(self, rows: np.ndarray, copies: int, swaps: Sequence[Swap]) -> Any:
        import pandas as pd

        if self.frame is not None and not swaps:
            is_whole = copies == 1 and np.array_equal(rows, np.arange(len(self.frame)))  # `take` would share memory.
            frame = self.frame.copy() if is_whole else self.frame.take(rows.repeat(copies))
            frame.index = pd.RangeIndex(len(frame))
            return frame
        if self.blocks.whole:
            return self.blocks.whole.mix(rows, copies, swaps)
        blocks, loose, places = self.blocks
        plain, changed = sources(rows, copies, swaps)
        columns = {column: _taken(self.columns[column], changed.get(column, plain)) for column in loose}
        frame = pd.DataFrame(columns, copy=False)
        if blocks:
            parts = [block.mix(rows, copies, swaps) for block in blocks]
            frame = pd.concat([*parts, frame] if loose else parts, axis=1, ignore_index=True).take(places, axis=1)
        frame.columns = self.header
        return frame


@attrs.frozen(eq=False)
class Polars:
    series: list[Any]
    frame: Any = None  # The user's own, unless some columns have been continued.

    @functools.cached_property
    def blocks(self) -> Blocks:
        def frame_maker(columns: list[int]) -> Callable[[np.ndarray], Any]:
            names = [self.series[column].name for column in columns]
            return functools.partial(_as_polars, names=names)

        arrays = {
            column: series.to_numpy()
            for column, series in enumerate(self.series)
            if frames.is_plain_number(series.dtype) and not series.null_count()
        }
        return Blocks.of(arrays, len(self.series), frame_maker, "F")

    @property
    def uniform(self) -> Block | None:
        return self.blocks.whole

    @property
    def row_size(self) -> int:
        return len(self.series)

    def read(self, column: int) -> Cells:
        import polars as pl

        series = self.series[column]
        if frames.is_plain_number(series.dtype) and not series.null_count():
            values = series.to_numpy()
            return Cells(values[values == values], values != values)
        missing = (series.fill_nan(None) if series.dtype.is_float() else series).is_null()
        kept = series.filter(~missing)
        beyond_numpy = series.dtype.is_nested() or str(series.dtype) in ("Int128", "UInt128")
        present = np.fromiter(kept.to_list(), object) if beyond_numpy else kept.to_numpy()
        if isinstance(series.dtype, pl.Enum):
            return Cells(present, missing.to_numpy(), series.dtype.categories.to_list(), ordered=True)
        return Cells(present, missing.to_numpy(), zoned=bool(getattr(series.dtype, "time_zone", None)))

    def extended(self, values: Mapping[int, np.ndarray]) -> Self:
        import polars as pl

        series = list(self.series)
        for column, new in values.items():
            existing = series[column]
            if new.dtype.kind == "f" and not existing.dtype.is_float():
                existing = existing.cast(pl.Float64)
            tail = pl.Series(new.tolist() if new.dtype == object else new)
            series[column] = pl.concat([existing, tail.cast(existing.dtype)])
        return type(self)(series)

    def stacked(self, rows: Any, order: list[int]) -> Self:
        import polars as pl

        series = []
        for existing, new in zip(self.series, _columns(rows, order), strict=True):
            tail = new if isinstance(new, pl.Series) else pl.Series(np.asarray(new).tolist())
            if tail.dtype.is_float() and not existing.dtype.is_float():
                tail = tail.fill_nan(None)
            if (
                existing.dtype.is_integer()
                and tail.dtype != existing.dtype
                and _needs_floats(tail.drop_nulls().to_numpy(), existing[:0].to_numpy().dtype, False)
            ):
                existing = existing.cast(pl.Float64)
            series.append(pl.concat([existing, tail.cast(existing.dtype)]))
        return type(self)(series)

    def mix(self, rows: np.ndarray, copies: int, swaps: Sequence[Swap]) -> Any:
        import polars as pl

        if swaps and self.blocks.whole:
            return self.blocks.whole.mix(rows, copies, swaps)
        plain, changed = sources(rows, copies, swaps)
        usual = pl.Series(plain, dtype=pl.get_index_type())
        if self.frame is not None and not changed:
            return self.frame[usual]
        blocks, loose, places = self.blocks
        series = [column for block in blocks for column in block.mix(rows, copies, swaps).get_columns()]
        series += [self.series[column].gather(changed.get(column, usual)) for column in loose]
        return pl.DataFrame([series[place] for place in places])
