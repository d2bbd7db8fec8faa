"""A number for each row that is added to a booster's raw output, such as the logarithm of an exposure.

XGBoost calls it `base_margin`, LightGBM `init_score` and CatBoost `baseline`.
"""

from collections.abc import Sequence
from typing import Any, Self

import attrs
import numpy as np

from pellucid.data import batches
from pellucid.data.tables import frames
from pellucid.errors import DataError, OptionError
from pellucid.toolkit.messages import format_list


@attrs.frozen
class OffsetColumns:
    """Where the offsets stand in a batch. The model's own `width` columns come first, and may include them."""

    names: tuple[Any, ...]
    positions: tuple[int, ...]
    width: int

    @classmethod
    def of(cls, given: Any, feature_names: Sequence[Any] | None, width: int) -> Self:
        names = tuple(given) if isinstance(given, list | tuple) else (given,)
        if not names or not all(isinstance(name, str) for name in names):
            raise OptionError(
                "offset must be the name of a column, or a list with a name for each class. "
                "Put the numbers into the data, so that each stays with its row."
            )
        columns = list(feature_names or range(width))
        columns += [name for name in names if name not in columns]
        return cls(names, tuple(map(columns.index, names)), width)

    @property
    def added(self) -> tuple[Any, ...]:
        """The names of those that are no features of the model."""
        return tuple(name for name, position in zip(self.names, self.positions, strict=True) if position >= self.width)

    def features(self, batch: Any) -> Any:
        """The batch as the model takes it."""
        if batches.is_frame(batch) and frames.column_names(batch)[self.width :] != self.added:
            raise DataError(
                f"The model knows no column names, so {format_list(self.added)} must come last in the data."
            )
        return _columns(batch, list(range(self.width)))

    def values(self, batch: Any) -> np.ndarray:
        """(rows, raw outputs)"""
        return checked(_columns(batch, list(self.positions)), batches.length(batch), len(self.positions))


def checked(offsets: Any, rows: int, outputs: int) -> np.ndarray:
    """Offsets as finite (rows, outputs) numbers."""
    try:
        values = batches.as_array(offsets).astype(float)
    except (TypeError, ValueError) as error:
        raise DataError("The offsets must be numbers.") from error
    if values.shape[:1] != (rows,) or values.size != rows * outputs:
        raise DataError(f"The model needs offsets of shape ({rows}, {outputs}), and these have {values.shape}.")
    if not np.isfinite(values).all():
        raise DataError("An offset is missing or infinite, as the logarithm of no exposure is. Leave out such rows.")
    return values.reshape(rows, outputs)


def unsupported() -> OptionError:
    """The error for a model that takes no offsets."""
    return OptionError(
        "offset is for XGBoost, LightGBM and CatBoost. For any other model, add it in a function of your own."
    )


def unpacked(X: Any) -> tuple[Any, Any]:
    """The rows and the offsets of a DMatrix, Dataset or Pool. Other data, and one without offsets, has None."""
    if batches.is_a(X, "xgboost", "DMatrix"):
        offsets = X.get_base_margin()
        return _matrix_rows(X), offsets.reshape(X.num_row(), -1) if offsets.size else None
    if batches.is_a(X, "lightgbm", "Dataset"):
        if X.data is None:
            raise DataError("This Dataset has freed its rows. Make it with free_raw_data=False, or pass the rows.")
        return X.data, X.init_score
    if batches.is_a(X, "catboost", "Pool"):
        if X.get_cat_feature_indices() or X.get_text_feature_indices():
            raise _codes_error(X)
        offsets = X.get_baseline()
        return _named(X.get_features(), X.get_feature_names()), offsets if offsets.size else None
    return X, None


def _matrix_rows(matrix: Any) -> Any:
    if "c" in (matrix.feature_types or ()) or type(matrix).__name__ != "DMatrix":
        raise _codes_error(matrix)
    stored = matrix.get_data().tocoo()
    rows = np.full(stored.shape, np.nan, np.float32)
    rows[stored.row, stored.col] = stored.data
    return _named(rows, matrix.feature_names)


def _named(rows: np.ndarray, names: Sequence[str] | None) -> Any:
    if not names or not all(names):
        return rows
    return frames.from_array(rows, names)


def _codes_error(container: Any) -> DataError:
    return DataError(
        f"This {type(container).__name__} keeps codes in place of its values. Pass the rows themselves, with offset=."
    )


def _columns(batch: Any, positions: list[int]) -> Any:
    if batches.is_sparse(batch):
        return batch.tocsr()[:, positions]
    return batches.select(batch if batches.is_frame(batch) else batches.as_array(batch), positions)
