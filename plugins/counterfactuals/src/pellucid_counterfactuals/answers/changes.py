"""From an answer's numbers to its changes, as people read them."""

import functools
from typing import Any

import attrs
import numpy as np

from pellucid import Change
from pellucid.data import EncodedRows, frames
from pellucid_counterfactuals.fitting.column_statistics import ColumnStatistics
from pellucid_counterfactuals.relations.table_relations import Relations
from pellucid_counterfactuals.search.spaces import differ


@attrs.frozen(eq=False)
class ChangeReader:
    source: EncodedRows
    relations: Relations
    statistics: ColumnStatistics | None

    @functools.cached_property
    def _cells(self) -> np.ndarray:
        return self.source.table.plain()

    def changes(self, row: int, sizes: np.ndarray, new: np.ndarray, far_end: np.ndarray | None) -> tuple[Change, ...]:
        """Those that are asked for, in the order of the columns, and then those that follow.

        `sizes` and `far_end` are folded, and `new` is not.
        """
        relations = self.relations
        changes: dict[Any, Change] = {}
        carriers = set()
        changed = np.flatnonzero(differ(new, self.source.matrix[row]))
        for column in sorted(changed.tolist(), key=self.source.places.__getitem__):
            group = relations.group_by_column.get(column)
            carrier = column if group is None else group.carrier
            follows = column in relations.folding.computed or carrier in carriers
            carriers.add(carrier)
            change = self._change(row, column, new, 0.0 if follows else float(sizes[carrier]))
            if group is not None and change.ordered and change.new < change.old:
                change = attrs.evolve(change, size=-change.size)
            is_free_number = group is None and not follows and self.source.features[column].kind != "category"
            if far_end is not None and is_free_number and change.new is not None:
                change = attrs.evolve(change, works=self._working_range(row, column, new[column], far_end[column]))
            changes.setdefault(change.feature, attrs.evolve(change, follows=True) if follows else change)
        return tuple(sorted(changes.values(), key=lambda change: change.follows))

    def _change(self, row: int, column: int, new: np.ndarray, size: float) -> Change:
        origin = self.source.matrix[row]
        if (one_hot := self.relations.one_hot_by_column.get(column)) is not None:
            return Change(one_hot.name, one_hot.label(origin), one_hot.label(new), size, False)
        feature = self.source.features[column]
        place = self.source.places[column]
        old = origin[column]
        unseen = feature.kind == "category" and old == len(feature.levels)
        ordered = feature.kind != "category" and not np.isnan([old, new[column]]).any()
        rounded = feature.kind == "number" and abs(old) > frames.MAX_EXACT_INTEGER
        before = self._cells[row].tolist()[place] if unseen or rounded else feature.value(old)
        return Change(self.source.table.names[place], before, feature.value(new[column]), size, ordered)

    def _working_range(self, row: int, column: int, value: float, far_end: float) -> tuple[Any, Any]:
        """A range that works to the end of the data is open there."""
        assert self.statistics is not None
        feature = self.source.features[column]
        low, high = sorted((value, far_end))
        falls = value < self.source.matrix[row, column]
        is_open_below = falls and far_end < self.statistics.low[column] + feature.step
        is_open_above = not falls and far_end > self.statistics.high[column] - feature.step
        return None if is_open_below else feature.value(low), None if is_open_above else feature.value(high)
