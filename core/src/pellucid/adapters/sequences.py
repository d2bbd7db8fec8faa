"""Tells sequences from images, and turns a model of them into one of a table."""

import contextlib
from typing import Any, NamedTuple

import attrs
import numpy as np

from pellucid.adapters.base import Adapter
from pellucid.adapters.protocols.layers import LayerModel
from pellucid.data import batches
from pellucid.errors import DataError
from pellucid.toolkit.formatting import lag_names

_MIN_IMAGE_WIDTH = 5  # With fewer columns, a matrix is no picture.


def variables_of(adapter: Adapter, X: Any) -> tuple[Any, ...] | None:
    """The names of the variables, if `X` holds sequences of (rows, steps, variables), and not grey images."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) != 3:
        return None
    if not (adapter.feature_names or LayerModel.behind(adapter).reads_sequences or shape[2] < _MIN_IMAGE_WIDTH):
        return None
    return _names(adapter.feature_names, shape, has_steps_last(adapter, shape))


def has_steps_last(adapter: Adapter, shape: tuple[int, ...]) -> bool:
    """Whether sequences of this shape are (rows, variables, steps), as torch's `Conv1d` takes them."""
    return LayerModel.behind(adapter).sequence_channels == shape[1] != shape[2]


def _names(feature_names: tuple[Any, ...] | None, shape: tuple[int, ...], steps_last: bool) -> tuple[Any, ...]:
    count = shape[1 if steps_last else 2]
    if feature_names is not None and len(feature_names) != count:
        raise DataError(
            f"Sequences have the shape (rows, steps, variables), or for a Conv1d the last two swapped. These have "
            f"{tuple(shape)}, but there are {len(feature_names)} feature_names."
        )
    return feature_names or tuple(f"x{position}" for position in range(count))


class Flattened(NamedTuple):
    adapter: Adapter
    table: np.ndarray  # (rows, steps x variables)
    variables: tuple[Any, ...]
    columns: np.ndarray  # (steps, variables): the table's column of each.

    @property
    def lags(self) -> tuple[str, ...]:
        """The names of the steps."""
        return lag_names(len(self.columns))


def flattened(adapter: Adapter, X: Any) -> Flattened:
    """Sequences as a table, and an adapter that takes its rows."""
    sequences = batches.as_numbers(X)
    steps_last = has_steps_last(adapter, sequences.shape)
    variables = _names(adapter.feature_names, sequences.shape, steps_last)
    table = sequences.reshape(batches.length(sequences), -1)
    outputs = {name: getattr(adapter, name) for name in ("returns", "classes", "output_names", "scale")}
    of_table = _OfTable(adapter.model, inner=adapter, shape=sequences.shape[1:], **outputs)
    columns = np.arange(table.shape[1]).reshape(sequences.shape[1:])
    return Flattened(of_table, table, variables, columns.T if steps_last else columns)


@attrs.frozen(eq=False, repr=False, kw_only=True)
class _OfTable(Adapter):
    inner: Adapter
    shape: tuple[int, ...]

    def call(self, batch: Any) -> Any:
        return self.inner.predict(batch.reshape(-1, *self.shape))

    @property
    def threaded(self) -> bool:
        return self.inner.threaded

    def in_use(self) -> contextlib.AbstractContextManager[None]:
        return self.inner.in_use()
