"""A model of sequences as a model of a table, with a column for each step and variable."""

import contextlib
from typing import Any, NamedTuple

import attrs
import numpy as np

from pellucid.adapters import names
from pellucid.adapters.base import Adapter
from pellucid.data import batches
from pellucid.toolkit.formatting import lag_names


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
    steps_last = adapter.has_steps_last(sequences.shape)
    variables = names.of_variables(adapter.feature_names, sequences.shape, steps_last)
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
