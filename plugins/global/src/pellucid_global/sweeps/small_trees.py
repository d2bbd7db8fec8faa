"""The raw outputs of small trees for any probe. Only the splits on its columns are decided again for each copy."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from pellucid.adapters import Trees
from pellucid.data import Swap, Table, batches
from pellucid_global.sweeps.by_model import Probe

MAX_LEAVES = 2**16  # A row's leaf is a 16-bit number.
_CACHED_CELLS = 2**17  # Of the outputs for all copies of some rows, to which one tree after the other adds.
_MIN_ROWS = 512  # With fewer at once, the steps from node to node take longer than the rows.
_MAX_CELLS = 2**22

# The two lines that follow the splits' own, in the decisions that the compiled loop gets. A probe's come after them.
_ALL_RIGHT, _ALL_LEFT, _CHANGED = range(3)


class _Donors(NamedTuple):
    """The values that the probes give one column of the table, as the trees see it."""

    rows: np.ndarray  # The donors, sorted.
    values: dict[int, np.ndarray]  # For each of the trees' columns that is made of it, the donors' values.


class _Change(NamedTuple):
    """What one probe changes."""

    splits: Any
    slot_of_split: np.ndarray  # For each of the ensemble's splits, its place among those or -1. The last is a leaf's.
    fixed_lines: np.ndarray | None  # (copies, slots), where all rows get the same values.


@attrs.frozen(eq=False)
class SmallTrees:
    trees: Trees
    nodes: np.ndarray
    starts: np.ndarray
    source_of_split: np.ndarray  # The table's column that each split is on.
    donors: dict[int, _Donors]
    probes: Sequence[Probe]
    _changes: dict[int, _Change] = attrs.field(init=False, factory=dict)

    @classmethod
    def of(cls, trees: Trees, table: Table, probes: Sequence[Probe], encode: Callable[..., np.ndarray]) -> Self:
        """`encode` is the trees' own, for a batch that was made from the table."""
        source_of_column = table.model_positions[trees.sources]
        nodes = np.column_stack([trees.split, trees.left, trees.right]).astype(np.int32)
        starts = np.append(trees.roots, len(nodes))
        donors = _encoded_donors(trees, table, probes, source_of_column, encode)
        return cls(trees, nodes, starts, source_of_column[trees.splits.column], donors, probes)

    def raw_outputs(self, rows: slice, decisions: np.ndarray) -> Iterator[tuple[int, slice, np.ndarray]]:
        """For each probe's number and some of the `rows` at a time, their (rows, copies, outputs) raw outputs."""
        for number, probe in enumerate(self.probes):
            cells = probe.copies * len(self.trees.base)
            step = 64 * math.ceil(max(_CACHED_CELLS // cells, min(_MIN_ROWS, _MAX_CELLS // cells), 1) / 64)
            for part in batches.slices(rows.stop - rows.start, step):
                at = slice(rows.start + part.start, rows.start + part.stop)
                unchanged = decisions[:, part.start // 64 : math.ceil(part.stop / 64)]
                yield number, at, self._raw(number, at, unchanged)

    def _raw(self, number: int, at: slice, unchanged: np.ndarray) -> np.ndarray:
        probe = self.probes[number]
        change = self._change(number)
        words = unchanged.shape[1]
        decisions = [unchanged, np.zeros((1, words), np.uint64), ~np.zeros((1, words), np.uint64)]
        lines = change.fixed_lines
        if lines is None:
            changed = self._decide(change.splits, probe.donors(at), words)
            decisions.append(changed.reshape(-1, words))
            lines = _CHANGED + np.arange(len(changed) * probe.copies).reshape(-1, probe.copies).T
        lines = np.ascontiguousarray(len(unchanged) + lines, np.int32)
        raw = self._predict(np.vstack(decisions), change.slot_of_split, lines)[: at.stop - at.start]
        return np.broadcast_to(raw, (len(raw), probe.copies, raw.shape[2]))

    def _change(self, number: int) -> _Change:
        if number not in self._changes:
            donors = self.probes[number].donors(slice(0, 2))
            chosen = np.flatnonzero(np.isin(self.source_of_split, list(donors)))
            slot_of_split = np.full(len(self.source_of_split) + 1, -1, np.int32)
            slot_of_split[chosen] = np.arange(len(chosen))
            splits = self.trees.splits.take(chosen)
            fixed_lines = None
            if not len(chosen):
                fixed_lines = np.empty((1, 0), int)  # All copies are alike.
            elif all(len(rows) == 1 for rows in donors.values()):
                fixed_lines = np.where(self._decide(splits, donors, 1)[..., 0].T, _ALL_LEFT, _ALL_RIGHT)
            self._changes[number] = _Change(splits, slot_of_split, fixed_lines)
        return self._changes[number]

    def _decide(self, splits: Any, donors: Mapping[int, np.ndarray], words: int) -> np.ndarray:
        """(splits, copies, words) for the (rows, copies) donors of each column."""
        values: dict[int, np.ndarray] = {}
        for column in donors.keys() & self.donors.keys():
            known = self.donors[column]
            by_copy = np.pad(donors[column].T, [(0, 0), (0, 64 * words - len(donors[column]))], "edge").ravel()
            is_all = known.rows[-1] == len(known.rows) - 1
            places = by_copy if is_all else np.searchsorted(known.rows, by_copy)
            values |= {tree_column: encoded[places] for tree_column, encoded in known.values.items()}
        decisions = splits.decide(np.array([values[tree_column] for tree_column in splits.used.tolist()]))
        return np.reshape(decisions, (len(decisions), -1, words))

    def _predict(self, decisions: np.ndarray, slot_of_split: np.ndarray, lines: np.ndarray) -> np.ndarray:
        from pellucid_global.sweeps.compiled.tree_bits import predict

        trees = self.trees
        rows = 64 * decisions.shape[1]
        leaves = int(np.diff(self.starts).max()) // 2 + 1
        planes = np.empty((16, decisions.shape[1]), np.uint64)
        reach = np.empty((leaves + 1, decisions.shape[1]), np.uint64)
        reached = np.empty((trees.values.shape[1], rows))
        leaf_values = np.empty((trees.values.shape[1], leaves))
        pending = np.zeros((leaves, 2), np.int64)
        scratch = planes, planes.view(np.uint16).ravel(), reach, pending, leaf_values, reached
        totals = np.zeros((len(lines), len(trees.base), rows))
        predict(
            (self.nodes, self.starts, trees.values, trees.outputs), decisions, slot_of_split, lines, scratch, totals
        )
        by_row = totals.reshape(*totals.shape[:2], 16, -1).transpose(3, 2, 0, 1).reshape(rows, *totals.shape[:2])
        return np.asarray(by_row + trees.base)


def _encoded_donors(
    trees: Trees, table: Table, probes: Sequence[Probe], source_of_column: np.ndarray, encode: Callable[..., np.ndarray]
) -> dict[int, _Donors]:
    """Each of the trees' columns is made of one of the table's, so one batch serves the donors of all."""
    sources = source_of_column[trees.splits.used]
    needed: dict[int, np.ndarray] = {}
    for probe in probes:
        for column, donors in probe.donors(slice(0, table.rows)).items():
            if column in sources:
                rows = np.flatnonzero(np.bincount(donors.ravel()))
                needed[column] = np.union1d(needed[column], rows) if column in needed else rows
    if not needed:
        return {}
    is_changed = np.isin(sources, list(needed))
    tree_columns = trees.splits.used[is_changed]
    parts = []
    for part in batches.slices(max(map(len, needed.values())), trees.rows_at_once):
        places = np.arange(part.start, part.stop)
        swaps = [Swap(column, slice(None), rows.take(places, mode="clip")[None]) for column, rows in needed.items()]
        parts.append(encode(table.mix(np.zeros(1, int), len(places), swaps), tree_columns))
    donors_of = {column: _Donors(rows, {}) for column, rows in needed.items()}
    for tree_column, column, values in zip(tree_columns.tolist(), sources[is_changed], np.hstack(parts), strict=True):
        donors_of[column].values[tree_column] = values
    return donors_of
