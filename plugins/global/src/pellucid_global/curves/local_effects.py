"""The mathematics of accumulated local effects (Apley and Zhu, 2020).

A feature's points are joined by steps: step s leads to point s + 1 from the point before it, except that the step to
a numeric feature's missing value leads from its median. Each row measures the steps next to its own value.

Standard errors come from a jackknife, so most arrays have a first axis of estimates: that from all rows, and then one
without each group of rows.
"""

import itertools
import math
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from pellucid.data import Column
from pellucid_global.curves.grids import Grid, locate

_BORROWED_ROWS = 8  # Enough for a mean, at little cost: a pair's grid can have many empty cells.
_TIED_SHARE = 0.5  # Of a bin's rows. With more of them on its edge, they measure the next bin too.

Corners = list[tuple[np.ndarray, np.ndarray]]  # Each row's place, and its weight there.


@attrs.frozen(eq=False)
class Axis:
    """A feature's steps, and where each row stands among them."""

    grid: Grid
    order: np.ndarray  # The grid's points in the order that the steps join them, by which all below are numbered.
    starts: np.ndarray  # (steps,): the point that each step leads from
    steps: np.ndarray  # (rows, 1 or 2): the steps that each row measures; -1 for none
    left: np.ndarray  # (rows,): the points around each row, -1 off the grid, and how far it is along
    right: np.ndarray
    along: np.ndarray

    @classmethod
    def of(cls, column: Column, grid: Grid, order: np.ndarray) -> "Axis":
        left, right, along = locate(column, grid)
        places = np.append(np.argsort(order), -1).astype(np.int16)
        left = places[left][column.codes]
        right = places[right][column.codes]
        starts = np.arange(grid.size - 1)
        if grid.kind != "category":
            steps = _numeric_steps(right, along[column.codes], len(grid.points))
            if grid.has_missing and len(grid.points):
                median = grid.deciles[4]
                starts[-1] = np.searchsorted(grid.points, median)
        elif grid.size == 2:
            steps = right.clip(max=0)[:, None]
        else:
            steps = np.stack([(right - 1).clip(min=-1), np.where(right < grid.size - 1, right, -1)], axis=1)
        return cls(grid, order, starts, steps, left, right, along[column.codes])

    def accumulate(self, changes: np.ndarray, axis: int) -> np.ndarray:
        """The height of each point over the first, from the change on each step."""
        changes = np.moveaxis(changes, axis, 0)
        heights = np.concatenate([np.zeros((1, *changes.shape[1:])), changes.cumsum(axis=0)])
        if len(changes):
            heights[-1] = heights[self.starts[-1]] + changes[-1]
        return np.moveaxis(heights, 0, axis)

    def corners(self) -> Corners:
        """The two points that interpolate each row's value, with their weights."""
        return [(self.left, 1 - self.along), (self.right, self.along)]

    def step_corners(self) -> Corners:
        """The steps that each row measures, in the form of `corners`."""
        return [(steps, np.ones(1)) for steps in self.steps.T]


def _numeric_steps(right: np.ndarray, along: np.ndarray, points: int) -> np.ndarray:
    """Each row measures its bin. Where most of a bin's rows sit on its upper edge, they measure the next bin too.

    Otherwise, on a column of few values, one kind of row would measure each step up to a value and another kind the
    step down from it. Their differences would pile up along the curve, though no row's prediction moves that far.
    """
    bins = (right - 1).clip(min=-1)
    in_inner_bin = (bins >= 0) & (right < points - 1)
    on_edge = in_inner_bin & (along == 1)
    rows, tied = (np.bincount(bins[chosen], minlength=points + 1) for chosen in (in_inner_bin, on_edge))
    shared = on_edge & ((tied > 1) & (tied > _TIED_SHARE * rows))[bins]
    return np.column_stack([bins, np.where(shared, right, -1)]) if shared.any() else bins[:, None]


@attrs.frozen(eq=False)
class Tally:
    """For each group of rows and each step (or pair of steps): the changes added up, and how many there were."""

    sums: np.ndarray  # (groups, steps..., outputs)
    counts: np.ndarray  # (groups, steps...)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.sums + other.sums, self.counts + other.counts)

    def means(self) -> np.ndarray:
        """(estimates, steps..., outputs): the mean change on each step."""
        sums = self.sums.sum(axis=0)
        counts = self.counts.sum(axis=0)[..., None]
        mean = sums / counts
        rest = counts - self.counts[..., None]
        deviations = np.where(rest > 0, (sums - self.sums) / rest.clip(min=1) - mean, 0)
        # A step that one group measures alone shows no scatter. It is given that of a row on the other steps.
        alone = (rest == 0).any(axis=0)[..., 0]
        if alone.any() and not alone.all():
            row_variance = (counts * np.square(deviations).sum(axis=0))[~alone].mean(axis=0)
            signs = np.random.default_rng(0).choice([-1, 1], counts.shape)
            deviations = np.where(rest == 0, signs * np.sqrt(row_variance / counts), deviations)
        return np.concatenate([mean[None], mean + deviations])


@attrs.frozen(eq=False)
class Differences:
    """A probe that moves each row to both ends of its steps. For a pair it takes the difference of differences."""

    axes: Sequence[Axis]
    steps: Sequence[np.ndarray]  # For each axis, (rows, 1 or 2).
    groups: np.ndarray
    group_count: int

    @property
    def _shape(self) -> list[int]:
        return [size for steps in self.steps for size in (steps.shape[1], 2)]

    @property
    def copies(self) -> int:
        return math.prod(self._shape)

    def donors(self, at: slice) -> Mapping[int, np.ndarray]:
        by_column = {}
        for number, (axis, steps) in enumerate(zip(self.axes, self.steps, strict=True)):
            step_starts = np.append(axis.starts, 0)[steps[at]]
            points = np.stack([step_starts, steps[at] + 1], axis=-1)
            ends = axis.grid.donors[axis.order[points]]
            # A row that measures no step keeps its own value.
            ends = np.where(steps[at, :, None] < 0, np.arange(at.start, at.stop)[:, None, None], ends)
            if len(self.axes) == 2:
                ends = ends[:, :, :, None, None] if number == 0 else ends[:, None, None]
            by_column[axis.grid.position] = np.broadcast_to(ends, (len(ends), *self._shape)).reshape(len(ends), -1)
        return by_column

    def summarise(self, at: slice, answers: np.ndarray) -> Tally:
        changes = answers.reshape(len(answers), *self._shape, -1)
        for number in range(len(self.axes)):
            changes = changes.take(1, axis=number + 2) - changes.take(0, axis=number + 2)
        steps = [along_axis[at] for along_axis in self.steps]
        where = [self.groups[at, None], steps[0]]
        if len(steps) == 2:
            where = [self.groups[at, None, None], steps[0][:, :, None], steps[1][:, None, :]]
        where = list(np.broadcast_arrays(*where))
        measured = np.min(where, axis=0) >= 0
        shape = self.group_count, *(len(axis.starts) for axis in self.axes)
        sums = np.zeros((*shape, changes.shape[-1]))
        counts = np.zeros(shape)
        cells = tuple(index[measured] for index in where)
        np.add.at(sums, cells, changes[measured])
        np.add.at(counts, cells, 1)
        return Tally(sums, counts)


def borrowed(axes: Sequence[Axis], counts: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray]]:
    """Rows to measure the steps that have none of their own: a few from the nearest step that has.

    Returns the rows, and for each axis the step that each is to measure.
    """
    order = rng.permutation(len(axes[0].steps))
    rows = []
    cells = []
    for steps in itertools.product(*(axis.steps[order].T for axis in axes)):
        measured = np.min(steps, axis=0) >= 0
        rows.append(order[measured])
        cells.append(np.ravel_multi_index([step[measured] for step in steps], counts.shape))
    by_cell = np.concatenate(rows)[np.argsort(np.concatenate(cells), kind="stable")]
    sizes = counts.ravel().astype(int)
    first = sizes.cumsum() - sizes

    empty = np.argwhere(counts == 0)
    full = np.argwhere(counts > 0)
    nearest = np.flatnonzero(sizes)[[np.square(full - cell).sum(axis=1).argmin() for cell in empty]]
    lent = sizes[nearest].clip(max=_BORROWED_ROWS)
    chosen = np.concatenate([by_cell[start : start + count] for start, count in zip(first[nearest], lent, strict=True)])
    return chosen, [np.repeat(steps, lent)[:, None] for steps in empty.T]


def weights(shape: Sequence[int], corners: Sequence[Corners], groups: np.ndarray) -> np.ndarray:
    """(estimates, shape...): the rows, spread over a grid of this shape by each axis's weights."""
    shape = [int(groups.max()) + 1, *shape]
    by_group = np.zeros(math.prod(shape))
    for corner in itertools.product(*corners):
        places = [groups, *(place for place, _ in corner)]
        inside = np.min(places, axis=0) >= 0
        share = np.broadcast_to(math.prod(weight for _, weight in corner), inside.shape)[inside]
        by_group += np.bincount(np.ravel_multi_index([place[inside] for place in places], shape), share, len(by_group))
    by_group = by_group.reshape(shape)
    total = by_group.sum(axis=0)
    return np.concatenate([total[None], total - by_group])


def accumulated(axes: Sequence[Axis], changes: np.ndarray, support: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(estimates, points..., outputs) from (estimates, steps..., outputs).

    The interpolated effect has mean zero over the data, and that of a pair has no main effect of either feature.
    """
    heights = changes
    for number, axis in enumerate(axes):
        heights = axis.accumulate(heights, number + 1)
    if len(axes) == 2 and changes.size:
        first = _main_effect(axes[0], axes[1], heights, groups)
        second = _main_effect(axes[1], axes[0], heights.swapaxes(1, 2), groups)
        heights = heights - first[:, :, None] - second[:, None]
    points = tuple(range(1, len(axes) + 1))
    shares = _shares(support, points, np.ones_like(support))[..., None]
    return np.asarray(heights - (heights * shares).sum(axis=points, keepdims=True))


def _main_effect(axis: Axis, other: Axis, surface: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The accumulated effect of the feature on axis 1, in the interpolated surface itself."""
    rows = weights((len(axis.starts), other.grid.size), [axis.step_corners(), other.corners()], groups)
    shares = _shares(rows, (2,), rows[:1].sum(axis=1, keepdims=True))
    changes = surface[:, 1:] - surface[:, axis.starts]
    return axis.accumulate(np.einsum("espo,esp->eso", changes, shares), 1)


def _shares(rows: np.ndarray, axes: tuple[int, ...], otherwise: np.ndarray) -> np.ndarray:
    """Weights that add up to 1 along these axes. Where there are no rows, those of `otherwise` are used."""
    rows = np.where(rows.sum(axis=axes, keepdims=True) > 0, rows, otherwise)
    return rows / rows.sum(axis=axes, keepdims=True)
