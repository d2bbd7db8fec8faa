"""The same summaries as `sweep`, computed from a model's trees without asking it about each copy of each row."""

import functools
import importlib.util
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

import attrs
import numpy as np

from pellucid import Adapter, ModelError, Run
from pellucid.adapters import TreeModel, Trees, answers
from pellucid.data import Swap, Table, batches
from pellucid_global.sweeps.by_model import Probe, add_summaries, answers_to
from pellucid_global.sweeps.large_trees import LargeTrees
from pellucid_global.sweeps.small_trees import MAX_LEAVES, SmallTrees

Outcome = TypeVar("Outcome")

_MIN_PREDICTIONS = 100_000  # Fewer take less time than loading the compiled code.
_ROWS_A_TASK = 2**12
# Of an average tree. Beyond these, a walk along grids and the model's own prediction are the faster.
_MAX_NODES_FOR_GRIDS = 256
_MAX_NODES = 4096
_MAX_SPLITS_A_COLUMN = 100
_MIN_GRIDS = 3  # In larger trees, fewer grids do not repay deciding every split for every row.
_SHARE_DIGITS = 12  # Votes that add up to a half, or to one, do so exactly in the model's own sums.


class MismatchError(Exception):
    """The trees, as they were read, do not give the model's own answers."""


def with_shortcut(
    run: Run, predictions: int, compute: Callable[["Shortcut | None"], Outcome], *, grids: int = 0
) -> tuple[Outcome, bool]:
    """`compute` with a shortcut if one is worth it and matches the model, or else without; and which it was."""
    if shortcut := Shortcut.of(run.adapter, predictions, grids):
        try:
            return compute(shortcut), True
        except MismatchError:
            pass
    return compute(None), False


@attrs.frozen(eq=False)
class Shortcut:
    trees: Trees
    walks: bool

    @classmethod
    def of(cls, adapter: Adapter, predictions: int, grids: int) -> Self | None:
        """`grids` is the number of probes, if each gives all rows the same points."""
        model = TreeModel.behind(adapter)
        possible = model.has_trees and adapter.returns != "labels" and not model.outruns_trees
        if not (predictions >= _MIN_PREDICTIONS and possible and importlib.util.find_spec("numba")):
            return None
        if model.may_predict_otherwise:  # No sample of the changed rows could show that it never does.
            return None
        try:
            trees = model.trees()
        except ModelError:
            return None
        if trees.offset is not None or trees.combined:
            return None
        sizes = np.diff(trees.roots, append=len(trees.left))
        is_small = (
            sizes.mean() <= (_MAX_NODES_FOR_GRIDS if grids else _MAX_NODES)
            and sizes.max() < 2 * MAX_LEAVES
            and len(trees.splits.column) <= _MAX_SPLITS_A_COLUMN * len(sizes) * len(trees.splits.used)
        )
        walk_pays = grids >= (1 if sizes.mean() <= _MAX_NODES else _MIN_GRIDS)
        return cls(trees, walks=not is_small) if is_small or walk_pays else None

    def sweep(self, run: Run, table: Table, probes: Sequence[Probe], kind: str = "outputs") -> list[Any]:
        """Each probe's summary of the model's "outputs", "values", "scores", "probabilities" or "labels"."""
        encode = functools.partial(self._encode, run.adapter)
        method = (LargeTrees if self.walks else SmallTrees).of(self.trees, table, probes, encode)
        if method is None:
            raise MismatchError
        work = functools.partial(self._summaries, method=method, table=table, probes=probes, kind=kind)
        tasks = list(batches.slices(table.rows, min(_ROWS_A_TASK, self.trees.rows_at_once)))
        totals: dict[int, Any] = {}
        for summaries in run.map(work, tasks, threads=True):
            add_summaries(totals, summaries)
        return [totals[number] for number in range(len(probes))]

    def confirm(self, from_trees: np.ndarray, from_model: np.ndarray) -> None:
        """Raise `MismatchError` unless these answers agree."""
        if from_trees.shape != from_model.shape:
            raise MismatchError
        tolerance = max(self.trees.tolerance, 10.0**-_SHARE_DIGITS)
        is_numeric = from_trees.dtype.kind == "f" and from_model.dtype.kind == "f"
        same = np.isclose(from_trees, from_model, tolerance, tolerance) if is_numeric else from_trees == from_model
        if not same.all():
            raise MismatchError

    def _encode(self, adapter: Adapter, batch: Any, columns: np.ndarray) -> np.ndarray:
        with adapter.sending(0):
            batch = batches.aligned(batch, adapter.feature_names, adapter.width)
            return self.trees.encode(self.trees.simplified(batch), columns)

    def _summaries(
        self,
        adapter: Adapter,
        rows: slice,
        method: SmallTrees | LargeTrees,
        table: Table,
        probes: Sequence[Probe],
        kind: str,
    ) -> dict[int, Any]:
        """The model itself confirms every copy of the first row, and one copy of every row."""
        batch = table.mix(np.arange(rows.start, rows.stop), 1)
        decisions = self.trees.splits.decide(self._encode(adapter, batch, self.trees.splits.used))
        totals: dict[int, Any] = {}
        of_first_row = []
        spot_check = _SpotCheck(rows, probes)
        for number, at, raw in method.raw_outputs(rows, decisions):
            outputs = raw if adapter.returns == "scores" else self.trees.linked(raw)
            if self.trees.link == "share":
                outputs = outputs.round(_SHARE_DIGITS)
            if at.start == rows.start:
                of_first_row.append(outputs[0].copy())
            spot_check.note(number, at, outputs)
            if kind == "labels":
                outputs = self._labels(adapter, outputs, table, probes[number], at)
            elif kind in ("scores", "probabilities"):
                outputs = _by_class(adapter, outputs)
            add_summaries(totals, {number: probes[number].summarise(at, outputs)})
        first_row = slice(rows.start, rows.start + 1)
        from_model = answers_to(adapter, table, probes, first_row, np.array([rows.start]))
        self.confirm(np.concatenate(of_first_row), np.concatenate(from_model, axis=1)[0])
        self.confirm(*spot_check.beside_model(adapter, table))
        return totals

    def _labels(self, adapter: Adapter, outputs: np.ndarray, table: Table, probe: Probe, at: slice) -> np.ndarray:
        """The likeliest classes. Where two are level but for rounding, the model decides."""
        by_class = np.moveaxis(_by_class(adapter, outputs), 2, 0)
        is_best = by_class >= functools.reduce(np.maximum, by_class) - 2 * self.trees.tolerance
        labels = answers.label_array(adapter.class_labels(len(by_class)))[is_best.argmax(axis=0)]
        rows, copies = np.nonzero(is_best.sum(axis=0) > 1)
        if len(rows):
            swaps = [
                Swap(column, slice(None), np.broadcast_to(donors, labels.shape)[rows, copies, None])
                for column, donors in probe.donors(at).items()
            ]
            labels[rows, copies] = adapter.labels(table.mix(at.start + rows, 1, swaps))
        return labels


@attrs.define(eq=False)
class _SpotCheck:
    """Keeps what the trees say of one copy of each row. The rows take the probes, and then their copies, in turn."""

    rows: slice
    probes: Sequence[Probe]
    _outputs: list[tuple[np.ndarray, np.ndarray]] = attrs.field(init=False, factory=list)
    _donors: dict[int, np.ndarray] = attrs.field(init=False, factory=dict)

    def note(self, number: int, at: slice, outputs: np.ndarray) -> None:
        """`outputs` are those for all copies that one probe makes of some of the rows."""
        chosen = np.arange((number - at.start) % len(self.probes), at.stop - at.start, len(self.probes))
        copies = (at.start + chosen) // len(self.probes) % self.probes[number].copies
        places = at.start + chosen - self.rows.start
        self._outputs.append((places, outputs[chosen, copies]))
        for column, donors in self.probes[number].donors(at).items():
            of_column = self._donors.setdefault(column, np.arange(self.rows.start, self.rows.stop))
            of_column[places] = np.broadcast_to(donors, outputs.shape[:2])[chosen, copies]

    def beside_model(self, adapter: Adapter, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """The trees' outputs, and the model's own."""
        places, outputs = map(np.concatenate, zip(*self._outputs, strict=True))
        swaps = [Swap(column, slice(None), donors[:, None]) for column, donors in self._donors.items()]
        return outputs, adapter.outputs(table.mix(np.arange(self.rows.start, self.rows.stop), 1, swaps))[places]


def _by_class(adapter: Adapter, outputs: np.ndarray) -> np.ndarray:
    """(rows, copies, classes), with both of two classes."""
    kind = "scores" if adapter.returns == "scores" else "probabilities"
    return answers.by_class(outputs.reshape(-1, outputs.shape[2]), kind).reshape(*outputs.shape[:2], -1)
