"""The rows of a call with their goals, and their split into batches for the workers."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pellucid import Adapter, Run
from pellucid.data import EncodedRows, batches
from pellucid_counterfactuals.constraints.column_limits import Limits
from pellucid_counterfactuals.search.goals import Goal, Predictions
from pellucid_counterfactuals.search.spaces import Pixels


class Task(NamedTuple):
    """Rows that are explained together."""

    source: EncodedRows | Pixels
    goal: Goal
    predicted: Predictions
    limits: Limits | None  # None for images.

    def map(self, run: Run, work: Callable[[Adapter, "Task"], Any], max_rows: int, max_cells: int) -> Iterator[Any]:
        """`work` on each batch of the rows."""

        def batch(part: slice) -> Task:
            rows = np.arange(part.start, part.stop)
            return Task(self.source.take(rows), self.goal.take(rows), self.predicted.take(rows), self.limits)

        size = min(max_rows, max_cells // row_size(self.source))
        return run.map(work, run.split_rows(len(self.predicted.scores), size), batch)


def predict_source(adapter: Adapter, source: EncodedRows | Pixels) -> Predictions:
    """What the model says of the rows as they are."""
    count = source.table.rows if isinstance(source, EncodedRows) else len(source.array)
    parts = []
    for part in batches.slices(count, adapter.rows_per_call(row_size(source))):
        batch = source.table.part(part).batch() if isinstance(source, EncodedRows) else source.array[part].copy()
        parts.append(Predictions.of(adapter, batch))
    return Predictions.concatenate(parts)


def row_size(source: EncodedRows | Pixels) -> int:
    return len(source.features) if isinstance(source, EncodedRows) else source.array[0].size
