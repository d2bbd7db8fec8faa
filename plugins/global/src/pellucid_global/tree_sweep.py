"""Partial dependence of a tree ensemble from its tree form: the same answers as `sweep`, without asking for each."""

import functools
import importlib.util
import math
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from pellucid import Adapter, ModelError, Run
from pellucid.adapters import Trees
from pellucid.data import Swap, Table, batches
from pellucid_global.overwrite import Overwrite

_MIN_PREDICTIONS = 200_000  # Fewer take less time than loading the compiled code.
_MAX_ENTRIES = 2**24  # In a plan: 256 MiB.
_CELLS = 2**21  # Of the curves of one chunk of rows.


def tree_sweep(run: Run, table: Table, probes: Sequence[Overwrite]) -> list[Any] | None:
    """Each probe's summary; or None where the shortcut does not apply, or does not match the model itself."""
    adapter = run.adapter
    worthwhile = table.rows * sum(probe.copies for probe in probes) >= _MIN_PREDICTIONS
    possible = "trees" in adapter.capabilities and adapter.returns != "labels"
    if not (worthwhile and possible and importlib.util.find_spec("numba")):
        return None
    try:
        trees = adapter.trees()
    except ModelError:
        return None
    plan = _Plan.of(adapter, trees, table, probes) if trees.offset is None and not trees.combined else None
    if plan is None:
        return None
    size = max(1, min(trees.rows_at_once, _CELLS // (64 * plan.strip_count * len(trees.base))))
    work = functools.partial(_summaries, plan=plan, table=table, probes=probes)
    totals = None
    for summaries in run.map(work, list(batches.slices(table.rows, size)), threads=True):
        if summaries is None:
            return None
        totals = summaries if totals is None else [a + b for a, b in zip(totals, summaries, strict=True)]
    return totals


def _decide(adapter: Adapter, trees: Trees, batch: Any) -> np.ndarray:
    with adapter.sending(0):
        return trees.decide(batches.aligned(batch, adapter.feature_names, adapter.width)).view(np.int64)


def _swaps(points: Mapping[int, np.ndarray]) -> list[Swap]:
    return [Swap(column, slice(None), donors) for column, donors in points.items()]


@attrs.frozen(eq=False)
class _Plan:
    """Each probe's points are cut into strips of 64, one bit each."""

    trees: Trees
    nodes: np.ndarray
    strips: np.ndarray
    masks: np.ndarray
    first_strips: np.ndarray
    strip_count: int

    @classmethod
    def of(cls, adapter: Adapter, trees: Trees, table: Table, probes: Sequence[Overwrite]) -> "_Plan | None":
        columns = table.model_positions[trees.sources[trees.splits.column]]
        counts = np.array([math.ceil(probe.copies / 64) for probe in probes])
        first_strips = counts.cumsum() - counts
        affected = [np.flatnonzero(np.isin(columns, list(probe.points))) for probe in probes]
        if counts @ [len(probe_splits) for probe_splits in affected] > _MAX_ENTRIES:
            return None
        splits = []
        strips = []
        masks = []
        for probe, probe_splits, first, count in zip(probes, affected, first_strips, counts, strict=True):
            points = table.mix(np.zeros(1, int), probe.copies, _swaps(probe.points))
            masks.append(_decide(adapter, trees, points)[probe_splits].ravel())
            splits.append(probe_splits.repeat(count))
            strips.append(np.tile(first + np.arange(count), len(probe_splits)))
        order = np.argsort(np.concatenate(splits), kind="stable")
        bounds = np.searchsorted(np.concatenate(splits)[order], np.arange(len(columns) + 1))
        nodes = np.column_stack([trees.split, trees.left, trees.right, bounds[trees.split], bounds[trees.split + 1]])
        return cls(
            trees=trees,
            nodes=nodes.astype(np.int32),
            strips=np.concatenate(strips)[order],
            masks=np.concatenate(masks)[order],
            first_strips=first_strips,
            strip_count=int(counts.sum()),
        )


def _summaries(adapter: Adapter, at: slice, plan: _Plan, table: Table, probes: Sequence[Overwrite]) -> list[Any] | None:
    from pellucid_global.tree_walk import walk

    trees = plan.trees
    rows = np.arange(at.start, at.stop)
    decisions = np.ascontiguousarray(_decide(adapter, trees, table.mix(rows, 1)).T)
    unchanged = np.tile(trees.base, (len(rows), 1))
    steps = np.zeros((len(rows), plan.strip_count, 64, len(trees.base)))
    walk(decisions, plan.nodes, trees.roots, trees.outputs, trees.values, unchanged, plan.strips, plan.masks, steps)
    raw = (steps.cumsum(axis=2) + unchanged[:, None, None]).reshape(len(rows), -1, len(trees.base))
    answers = [
        raw[:, 64 * first : 64 * first + probe.copies] for first, probe in zip(plan.first_strips, probes, strict=True)
    ]
    answers = [part if adapter.returns == "scores" else trees.linked(part) for part in answers]

    # The model itself confirms every curve of the chunk's first row.
    ends = np.cumsum([probe.copies for probe in probes])
    swaps = [
        Swap(column, slice(end - probe.copies, end), donors)
        for probe, end in zip(probes, ends, strict=True)
        for column, donors in probe.points.items()
    ]
    from_model = adapter.outputs(table.mix(rows[:1], int(ends[-1]), swaps))
    from_trees = np.concatenate([part[0] for part in answers])
    if from_model.shape != from_trees.shape or not np.allclose(
        from_trees, from_model, rtol=trees.tolerance, atol=trees.tolerance
    ):
        return None
    return [probe.summarise(at, part) for probe, part in zip(probes, answers, strict=True)]
