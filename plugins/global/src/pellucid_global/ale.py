"""Accumulated local effects."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from pellucid import DataError, Effect, Effects, Run, TableExplainer, options
from pellucid.data import Column, Table
from pellucid.errors import listing
from pellucid_global import curves, grids, local_effects, ordering
from pellucid_global.local_effects import Axis, Differences, Tally
from pellucid_global.sweep import Unchanged, sweep

_GROUPS = 32  # The jackknife leaves out each of this many random groups of rows.


@attrs.frozen(eq=False, kw_only=True)
class AccumulatedLocalEffects(TableExplainer):
    """How the prediction changes with a feature, measured only by moving rows a short way from their own value.

    Args:
        bins: The most bins for one numeric feature.
        pair_bins: The most bins for each numeric feature of a pair.
        min_rows: The fewest rows in a bin.
    """

    bins: int = attrs.field(default=40, validator=options.whole(1, grids.MOST_POINTS - 1))
    pair_bins: int = attrs.field(default=10, validator=options.whole(1, 198))
    min_rows: int = attrs.field(default=4, validator=options.whole(1))

    def explain(self, X: Any, features: Any = None, *, grid: Any = None, categorical: Any = None) -> Effects:
        """Curves for `features` (by default all; a tuple is a pair), with `grid={feature: edges}` where given."""
        adapter, table = self.read(X, categorical)
        with self.running(adapter) as run:
            run.know_classes(table)
            maker, profiles = grids.Grids(table, grid), functools.cache(lambda: ordering.profiles(table))
            groups = np.random.default_rng(self.seed).permutation(table.rows) % _GROUPS
            probes = []
            for term in curves.terms(table, features):
                bins = self.bins if len(term) == 1 else self.pair_bins
                choose = functools.partial(grids.edges, bins=bins, least_rows=self.min_rows)
                axes = [_axis(column, maker.of(column, choose), profiles) for column in map(table.column, term)]
                grids.check_pair([axis.grid for axis in axes])
                probes.append(Differences(axes, [axis.steps for axis in axes], groups, min(_GROUPS, table.rows)))

            source = maker.table()
            total, *tallies = sweep(run, source, [Unchanged(), *probes])
            effects = [
                _effect(probe.axes, _completed(run, source, probe, tally, np.random.default_rng(self.seed)))
                for probe, tally in zip(probes, tallies, strict=True)
            ]
            return Effects(info=run.info(), offset=total / table.rows, **curves.naming(run.adapter, table, effects))


def _axis(column: Column, grid: grids.Grid, profiles: Callable[[], Any]) -> Axis:
    if grid.kind != "category" or column.ordered or grid.size <= 2:
        return Axis.of(column, grid, np.arange(grid.size))
    points = grids.locate(column, grid)[0][column.codes]
    return Axis.of(column, grid, ordering.similarity_order(column, points, grid.size, profiles()))


def _completed(run: Run, table: Table, probe: Differences, tally: Tally, rng: np.random.Generator) -> Tally:
    """The tally, with the steps that no row reached measured on borrowed rows."""
    counts = tally.counts.sum(axis=0)
    if counts.all():
        return tally
    if not counts.any():
        raise DataError(
            f"No row of the data lies on the grid of {listing(axis.grid.name for axis in probe.axes)}. "
            "Give a grid that covers some of the data."
        )
    rows, steps = local_effects.borrowed(probe.axes, counts, rng)
    (more,) = sweep(run, table, [attrs.evolve(probe, steps=steps, groups=probe.groups[rows])], rows)
    completed: Tally = tally + more
    return completed


def _effect(axes: Sequence[Axis], tally: Tally) -> Effect:
    support = local_effects.weights([axis.grid.size for axis in axes], [axis.corners() for axis in axes])
    estimates = local_effects.accumulated(axes, tally.means(), support if support.any() else np.ones_like(support))
    back = np.ix_(*(np.argsort(axis.order) for axis in axes))
    values, stderr = estimates[0][back], curves.jackknife(estimates[1:])[back]
    return curves.effect([axis.grid for axis in axes], values=values, stderr=stderr, support=support[back])
