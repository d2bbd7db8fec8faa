"""The most and the least that a tree ensemble can answer within boxes of points."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import attrs
import numpy as np

from pellucid import Adapter, ModelError
from pellucid.adapters import TreeModel, Trees
from pellucid.data import EncodedRows, batches
from pellucid_counterfactuals.proofs.agreement import rounding
from pellucid_counterfactuals.search.cells import Cells
from pellucid_counterfactuals.search.problem import Problem

_MAX_TABLE_CELLS = 2**24  # Splits times values of one column. The splits of a larger one count as open either way.


class Boxes(NamedTuple):
    """For each box and column: whether it may keep its start, and the range of its `values` that it may change to."""

    may_stay: np.ndarray
    first: np.ndarray
    stop: np.ndarray

    @property
    def may_change(self) -> np.ndarray:
        return self.stop > self.first

    def take(self, boxes: np.ndarray | slice | int) -> "Boxes":
        return Boxes(self.may_stay[boxes], self.first[boxes], self.stop[boxes])

    def joined(self, other: "Boxes") -> "Boxes":
        return Boxes(*map(np.vstack, zip(self, other, strict=True)))


class Reach(NamedTuple):
    lowest: np.ndarray  # (boxes, outputs), of the raw output
    highest: np.ndarray
    undecided: np.ndarray  # (boxes, columns): the training weight of the nodes at which a column leads both ways.


@attrs.frozen(eq=False)
class TreeBounds:
    """The trees' splits, in terms of the folded columns of a problem."""

    trees: Trees
    values: list[np.ndarray]  # For each column, in order: one at least between any two of its splits.
    owner: np.ndarray  # (splits,): the column that decides each.
    left_counts: np.ndarray  # For each split in turn: how many of its column's first 0, 1, 2, ... values go left.
    offsets: np.ndarray  # (splits,): where its counts begin.
    unsettles: np.ndarray  # (columns, columns): where a change of the first leaves the splits of the second unknown.

    @classmethod
    def of(cls, problem: Problem, trees: Trees, cells: Mapping[int, Cells]) -> Self:
        source, folding, space = problem.source, problem.folding, problem.space
        assert isinstance(source, EncodedRows)
        width = len(source.features)
        carrier = np.arange(width)
        for group in folding.groups:
            carrier[group.columns] = group.carrier
        owner = carrier[np.argsort(source.places)[source.table.model_positions][trees.sources[trees.splits.column]]]
        unsettles = np.zeros((width, width), bool)
        for derivation in folding.derivations:
            inputs = carrier[derivation.inputs]
            drivers = np.isin(np.arange(width), inputs) | unsettles[:, inputs].any(axis=1)
            unsettles[:, derivation.columns] = drivers[:, None]

        values = []
        offsets = np.zeros(len(owner), int)
        tables = [np.zeros(2, np.int32)]  # Stands for the splits that have no table.
        for column in range(width):
            splits = np.flatnonzero(owner == column)
            column_values = _values(problem, column, cells)
            if column_values is None or len(column_values) * len(splits) > _MAX_TABLE_CELLS:
                unsettles[column, column] = column not in folding.followers
                values.append(np.nan_to_num(space.start[0, [column]]))
                continue
            points = np.tile(space.start[0], (len(column_values), 1))
            points[:, column] = column_values
            goes_left = _decisions(trees, problem, points, np.zeros(len(points), int), splits)
            counts = np.pad(goes_left.cumsum(axis=1, dtype=np.int32), ((0, 0), (1, 0)))
            offsets[splits] = sum(map(len, tables)) + counts.shape[1] * np.arange(len(splits))
            tables.append(counts.ravel())
            values.append(column_values)
        return cls(trees, values, owner, np.concatenate(tables), offsets, unsettles)

    def start_goes_left(self, problem: Problem, row: int) -> np.ndarray:
        """(splits,)"""
        splits = np.arange(len(self.owner))
        return _decisions(self.trees, problem, problem.space.start[[row]], np.array([row]), splits)[:, 0]

    def reach(self, boxes: Boxes, start_goes_left: np.ndarray) -> Reach:
        """Send all boxes down all trees, a level at a time, into every branch that one of their points takes."""
        trees = self.trees
        count, width = boxes.first.shape
        is_unknown = boxes.may_change @ self.unsettles
        lowest = np.full((trees.values.shape[1], count * len(trees.roots)), np.inf)
        highest = -lowest
        undecided = np.zeros(count * width)
        walk = np.arange(lowest.shape[1])  # Numbers each pair of a box and a tree.
        node = np.tile(trees.roots, count)
        while len(node):
            is_leaf = trees.left[node] < 0
            for output, leaf_values in enumerate(trees.values[node[is_leaf]].T):
                np.minimum.at(lowest[output], walk[is_leaf], leaf_values)
                np.maximum.at(highest[output], walk[is_leaf], leaf_values)
            walk, node = walk[~is_leaf], node[~is_leaf]
            split = trees.split[node]
            cell = walk // len(trees.roots) * width + self.owner[split]
            may_stay, first, stop, unknown = (array.ravel()[cell] for array in (*boxes, is_unknown))
            going_left = self.left_counts[self.offsets[split] + stop] - self.left_counts[self.offsets[split] + first]
            left = unknown | (going_left > 0) | (may_stay & start_goes_left[split])
            right = unknown | (going_left < stop - first) | (may_stay & ~start_goes_left[split])
            both = left & right & ~unknown
            undecided += np.bincount(cell[both], trees.cover[node[both]] + 1e-9, len(undecided))
            walk = np.concatenate([walk[left], walk[right]])
            node = np.concatenate([trees.left[node[left]], trees.right[node[right]]])
        return Reach(
            trees.summed(lowest.reshape(len(lowest), count, -1)) - rounding(trees),
            trees.summed(highest.reshape(len(highest), count, -1)) + rounding(trees),
            undecided.reshape(count, width),
        )


def check_provable(adapter: Adapter) -> None:
    try:
        trees = TreeModel.behind(adapter).trees()
    except ModelError as error:
        raise ModelError("prove needs a tree ensemble whose trees can be read. Leave it out.") from error
    if trees.combined or trees.offset or trees.link is None:
        raise ModelError(
            "prove needs trees whose splits each look at one column and whose leaves give the model's answer. "
            "This model has combined categories, an offset or an unknown link."
        )


def _values(problem: Problem, column: int, cells: Mapping[int, Cells]) -> np.ndarray | None:
    """None for a column that does not move by itself, or whose splits cannot be traced back to its values."""
    if column in problem.space.allowed:
        return np.arange(max(1, problem.space.allowed[column].shape[1]), dtype=float)
    if column in problem.folding.followers or column not in cells:
        return None
    return np.union1d(*cells[column])


def _decisions(trees: Trees, problem: Problem, points: np.ndarray, rows: np.ndarray, splits: np.ndarray) -> np.ndarray:
    """(splits, points): whether each point goes left."""
    assert isinstance(problem.source, EncodedRows)
    batch = batches.select(problem.decode(points, rows), problem.source.table.model_positions.tolist())
    words = np.ascontiguousarray(trees.decide(batch)[splits])
    return np.unpackbits(words.view(np.uint8), axis=1, count=len(points), bitorder="little").astype(bool)
