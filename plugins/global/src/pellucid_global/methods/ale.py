"""Accumulated local effects."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from pellucid import DataError, Run, TableExplainer, options
from pellucid.data import Column, Table
from pellucid.toolkit import format_list
from pellucid_global.curves import grids, local_effects, ordering
from pellucid_global.curves.local_effects import Axis, Differences, Tally
from pellucid_global.methods import curves
from pellucid_global.results.effects import Effect, Effects
from pellucid_global.sweeps.by_model import Unchanged, sweep
from pellucid_global.sweeps.by_trees import Shortcut, with_shortcut

_GROUPS = 32  # The jackknife leaves out each of this many random groups of rows.
_SHARES = ("probability", "share predicted")
_OVERSHOOT = 0.1  # A strong feature passes the end of the scale by a little, as its steps are noisy.

Term = tuple[int, ...]  # The position of a feature, or those of a pair.


@attrs.frozen(eq=False, kw_only=True)
class AccumulatedLocalEffects(TableExplainer):
    """How the prediction changes with a feature, measured only by moving rows a short way from their own value.

    Args:
        bins: The most bins for one numeric feature.
        pair_bins: The most bins for each numeric feature of a pair.
        min_rows: The fewest rows in a bin. A column of at most 10 distinct values keeps them all.

    Example:
        ```python
        from sklearn.datasets import load_iris
        from sklearn.ensemble import RandomForestClassifier

        from pellucid_global import AccumulatedLocalEffects

        X, y = load_iris(return_X_y=True, as_frame=True)
        model = RandomForestClassifier(20, random_state=0).fit(X, y)
        effects = AccumulatedLocalEffects(model).explain(X, features=["petal width (cm)"])
        print(effects)
        ```
    """

    bins: int = attrs.field(default=40, validator=options.whole(1, grids.MAX_POINTS - 1))
    pair_bins: int = attrs.field(default=10, validator=options.whole(1, grids.MAX_PAIR_SIDE - 1))
    min_rows: int = attrs.field(default=4, validator=options.whole(1))

    def explain(self, X: Any, features: Any = None, *, grid: Any = None, categorical: Any = None) -> Effects:
        """Curves for `features` (by default all; a tuple is a pair), with `grid={feature: edges}` where given.

        Args:
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        adapter, table = self.read(X, categorical)
        with self.running(adapter) as run:
            run.know_classes(table)
            grids.check_known(grid, table, adapter)
            terms = curves.terms(table, features)
            bins = {term: self.bins if len(term) == 1 else self.pair_bins for term in terms}
            effects: dict[Term, Effect] = {}
            used_trees = False
            while bins:
                offset, measured, from_trees = self._measure(run, table, bins, grid)
                effects |= measured
                used_trees |= from_trees
                if run.adapter.output_space not in _SHARES:
                    break
                with_users_grid = set(map(table.position, grid or ()))
                adjustable = {term: effect for term, effect in measured.items() if term[0] not in with_users_grid}
                bins = _fewer_bins(adjustable, bins, offset)
            return Effects(
                info=run.info(from_trees=used_trees),
                offset=offset,
                **curves.common_fields(run.adapter, table, list(effects.values())),
            )

    def _measure(
        self, run: Run, table: Table, bins: dict[Term, int], grid: Any
    ) -> tuple[np.ndarray, dict[Term, Effect], bool]:
        """The mean prediction, the effect of each term with at most so many bins, and whether trees gave them."""
        maker = grids.GridMaker(table, grid)
        profiles = functools.cache(lambda: ordering.profiles(table))
        groups = np.random.default_rng(self.seed).permutation(table.rows) % _GROUPS
        probes = []
        for term, max_bins in bins.items():
            choose = functools.partial(grids.edges, bins=max_bins, min_rows=self.min_rows)
            axes = [_axis(column, maker.of(column, choose), profiles) for column in map(table.column, term)]
            grids.check_pair([axis.grid for axis in axes])
            probes.append(Differences(axes, [axis.steps for axis in axes], groups, min(_GROUPS, table.rows)))

        source = maker.table()

        def summaries(shortcut: Shortcut | None) -> list[Any]:
            return (shortcut.sweep if shortcut else sweep)(run, source, [Unchanged(), *probes])

        predictions = table.rows * sum(probe.copies for probe in probes)
        (total, *tallies), from_trees = with_shortcut(run, predictions, summaries)
        effects = {}
        for term, probe, tally in zip(bins, probes, tallies, strict=True):
            completed = _completed(run, source, probe, tally, np.random.default_rng(self.seed))
            effects[term] = _effect(probe.axes, completed, groups)
        return total / table.rows, effects, from_trees


def _fewer_bins(effects: dict[Term, Effect], bins: dict[Term, int], offset: np.ndarray) -> dict[Term, int]:
    """For the curves that lead from the mean prediction to far outside 0 to 1, which no row can do, half their bins.

    Different rows measure each bin, so their steps need not cancel. Wider bins pool more kinds of rows.
    """
    fewer = {}
    for term, effect in effects.items():
        leaves_scale = np.abs(offset + effect.values - 0.5).max() > 0.5 + _OVERSHOOT
        overshoots = leaves_scale or np.abs(effect.values).max() > 1
        if effect.kinds in (("number",), ("date",)) and overshoots and bins[term] > 1:
            fewer[term] = max(1, min(bins[term], len(effect.values) - 1) // 2)
    return fewer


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
            f"No row of the data lies on the grid of {format_list(axis.grid.name for axis in probe.axes)}. "
            "Give a grid that covers some of the data."
        )
    rows, steps = local_effects.borrowed(probe.axes, counts, rng)
    (more,) = sweep(run, table, [attrs.evolve(probe, steps=steps, groups=probe.groups[rows])], rows=rows)
    completed: Tally = tally + more
    return completed


def _effect(axes: Sequence[Axis], tally: Tally, groups: np.ndarray) -> Effect:
    support = local_effects.weights([axis.grid.size for axis in axes], [axis.corners() for axis in axes], groups)
    estimates = local_effects.accumulated(axes, tally.means(), support, groups)
    back = np.ix_(*(np.argsort(axis.order) for axis in axes))
    values = estimates[0][back]
    stderr = curves.jackknife(estimates[1:])[back]
    return curves.effect([axis.grid for axis in axes], values=values, stderr=stderr, support=support[0][back])
