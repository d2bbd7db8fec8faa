"""The raw outputs of large trees along grids. A row walks a tree once, and only the points that part from it go on."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Self

import attrs
import numpy as np

from pellucid.adapters import Trees
from pellucid.data import Swap, Table, batches
from pellucid_global.sweeps.by_model import Probe

_MAX_ENTRIES = 2**24  # Of strips and masks: 256 MiB.
_CELLS = 2**21  # Of the curves of the rows that walk at once.


@attrs.frozen(eq=False)
class LargeTrees:
    """Each probe's points are cut into strips of 64, one bit each."""

    trees: Trees
    nodes: np.ndarray
    strips: np.ndarray
    masks: np.ndarray
    strip_count: int
    points: list[slice]  # Each probe's, among those of all strips.

    @classmethod
    def of(cls, trees: Trees, table: Table, probes: Sequence[Probe], encode: Callable[..., np.ndarray]) -> Self | None:
        """For probes that give all rows the same points. None if they would take too much memory."""
        columns = table.model_positions[trees.sources[trees.splits.column]]
        counts = np.array([math.ceil(probe.copies / 64) for probe in probes])
        first_strips = counts.cumsum() - counts
        grids = [probe.donors(slice(0, 1)) for probe in probes]
        affected = [np.flatnonzero(np.isin(columns, list(grid))) for grid in grids]
        if counts @ [len(probe_splits) for probe_splits in affected] > _MAX_ENTRIES:
            return None
        splits = []
        strips = []
        masks = []
        points = []
        for probe, grid, probe_splits, first, count in zip(probes, grids, affected, first_strips, counts, strict=True):
            swaps = [Swap(column, slice(None), donors) for column, donors in grid.items()]
            changed = trees.splits.take(probe_splits)
            masks.append(changed.decide(encode(table.mix(np.zeros(1, int), probe.copies, swaps), changed.used)).ravel())
            splits.append(probe_splits.repeat(count))
            strips.append(np.tile(first + np.arange(count), len(probe_splits)))
            points.append(slice(64 * first, 64 * first + probe.copies))
        order = np.argsort(np.concatenate(splits), kind="stable")
        bounds = np.searchsorted(np.concatenate(splits)[order], np.arange(len(columns) + 1))
        nodes = np.column_stack([trees.split, trees.left, trees.right, bounds[trees.split], bounds[trees.split + 1]])
        return cls(
            trees=trees,
            nodes=nodes.astype(np.int32),
            strips=np.concatenate(strips)[order],
            masks=np.concatenate(masks)[order].view(np.int64),
            strip_count=int(counts.sum()),
            points=points,
        )

    def raw_outputs(self, rows: slice, decisions: np.ndarray) -> Iterator[tuple[int, slice, np.ndarray]]:
        """For each probe's number and some of the `rows` at a time, their (rows, copies, outputs) raw outputs."""
        from pellucid_global.sweeps.compiled.tree_walk import walk

        trees = self.trees
        by_word = np.ascontiguousarray(decisions.view(np.int64).T)
        step = max(1, _CELLS // (64 * self.strip_count * len(trees.base)))
        for part in batches.slices(rows.stop - rows.start, step):
            count = part.stop - part.start
            unchanged = np.tile(trees.base, (count, 1))
            steps = np.zeros((count, self.strip_count, 64, len(trees.base)))
            model = self.nodes, trees.roots, trees.outputs, trees.values
            walk(by_word, part.start, *model, unchanged, self.strips, self.masks, steps)
            raw = (steps.cumsum(axis=2) + unchanged[:, None, None]).reshape(count, -1, len(trees.base))
            for number, points in enumerate(self.points):
                yield number, slice(rows.start + part.start, rows.start + part.stop), raw[:, points]
