"""Partial dependence (Friedman, 2001) and individual conditional expectation (Goldstein et al., 2015)."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from pellucid import OptionError, Run, TableExplainer, options
from pellucid.data import Column, Table
from pellucid_global.curves import grids
from pellucid_global.curves.overwrite import Overwrite
from pellucid_global.methods import curves
from pellucid_global.results.effects import Effects
from pellucid_global.sweeps.by_model import sweep
from pellucid_global.sweeps.by_trees import Shortcut, with_shortcut

# The rows' own curves are held in the result. By default they take at most 64 MiB, and never more than 1 GiB.
_DEFAULT_INDIVIDUAL_ROWS = 1000
_DEFAULT_INDIVIDUAL_VALUES = 2**23
_MAX_INDIVIDUAL_VALUES = 2**27


def _is_span(value: Any) -> bool:
    try:
        low, high = value
        return bool(0 <= low < high <= 1)
    except (TypeError, ValueError):
        return False


@attrs.frozen(eq=False, kw_only=True)
class GridMethod(TableExplainer):
    """The options and the computation that partial dependence shares with its variance.

    Args:
        grid_size: The most points for one numeric feature.
        pair_grid_size: The most points for each numeric feature of a pair.
        spacing: "quantile" takes values from the data; "even" takes equal steps.
        percentiles: The part of each feature's distribution that the grid covers, as two shares from 0 to 1.
    """

    grid_size: int = attrs.field(default=50, validator=options.whole(2, grids.MAX_POINTS))
    pair_grid_size: int = attrs.field(default=15, validator=options.whole(2, grids.MAX_PAIR_SIDE))
    spacing: str = attrs.field(default="quantile", validator=options.one_of("quantile", "even"))
    percentiles: tuple[float, float] = attrs.field(
        default=(0.0, 1.0), validator=options.Check(_is_span, "two rising shares from 0 to 1, such as (0.05, 0.95)")
    )

    def dependence(
        self, run: Run, table: Table, terms: Sequence[tuple[int, ...]], grid: Any, individual: int | bool | None
    ) -> Effects:
        """The partial dependence on each term, with the curves of `individual` rows."""
        run.know_classes(table)
        grids.check_known(grid, table, run.adapter)
        maker = grids.GridMaker(table, grid)
        axes = []
        supports = []
        for term in terms:
            size = self.grid_size if len(term) == 1 else self.pair_grid_size
            columns = [table.column(position) for position in term]
            axes.append([self.axis(maker, column, size) for column in columns])
            grids.check_pair(axes[-1])
            supports.append(_support(columns, axes[-1]))

        rows = self._individual_rows(run, table, sum(support.size for support in supports), individual)
        keep = np.zeros(table.rows, bool)
        keep[rows] = True
        source = maker.table()
        probes = [Overwrite.of(pair, keep) for pair in axes]

        def summaries(shortcut: Shortcut | None) -> list[Any]:
            return (shortcut.sweep if shortcut else sweep)(run, source, probes)

        predictions = table.rows * sum(probe.copies for probe in probes)
        totals, from_trees = with_shortcut(run, predictions, summaries, grids=len(probes))
        effects = []
        for pair, support, total in zip(axes, supports, totals, strict=True):
            shape = *support.shape, -1
            row_curves = np.concatenate(total.kept).reshape(len(rows), *shape) if len(rows) else None
            values = total.mean.reshape(shape)
            stderr = total.stderr().reshape(shape)
            effects.append(curves.effect(pair, values=values, stderr=stderr, support=support, individual=row_curves))
        named = curves.common_fields(run.adapter, table, effects)
        return Effects(info=run.info(from_trees=from_trees), individual_rows=rows if len(rows) else None, **named)

    def axis(self, maker: grids.GridMaker, column: Column, size: int) -> grids.Grid:
        """A column's grid, of at most `size` points unless the user gave one."""
        return maker.of(column, functools.partial(self.points, size=size))

    def points(self, column: Column, size: int) -> np.ndarray:
        place = grids.quantile_points if self.spacing == "quantile" else grids.even_points
        return place(column, size, self.percentiles)

    def _individual_rows(self, run: Run, table: Table, points: int, wanted: int | bool | None) -> np.ndarray:
        if wanted is not None and not wanted:
            return np.empty(0, int)
        classes = run.adapter.classes
        outputs = len(classes) if classes else run.adapter.outputs(table.mix(np.zeros(1, int), 1)).shape[1]
        if wanted is None:
            wanted = max(2, min(_DEFAULT_INDIVIDUAL_ROWS, _DEFAULT_INDIVIDUAL_VALUES // (points * outputs)))
        count = table.rows if wanted is True else min(wanted, table.rows)
        if (values := count * points * outputs) > _MAX_INDIVIDUAL_VALUES:
            raise OptionError(
                f"The curves of {count:,} rows would hold {values:,} numbers, past the limit of "
                f"{_MAX_INDIVIDUAL_VALUES:,}. Pass a smaller number as individual, or fewer features."
            )
        return np.sort(np.random.default_rng(self.seed).choice(table.rows, count, replace=False))


def _support(columns: Sequence[Any], axes: Sequence[grids.Grid]) -> np.ndarray:
    """How many rows have each point as their nearest."""
    nearest = list(map(grids.nearest, columns, axes))
    shape = [axis.size for axis in axes]
    inside = np.min(nearest, axis=0) >= 0
    flat = np.ravel_multi_index([points[inside] for points in nearest], shape)
    return np.bincount(flat, minlength=math.prod(shape)).reshape(shape).astype(float)


@attrs.frozen(eq=False, kw_only=True)
class PartialDependence(GridMethod):
    """The mean prediction over all rows, with a feature or a pair overwritten by each point of a grid.

    Args:
        individual: How many rows keep a curve of their own. By default up to 1,000 are drawn by the seed, and True
            keeps all, up to 1 GiB.

    Example:
        ```python
        from sklearn.datasets import load_iris
        from sklearn.ensemble import RandomForestClassifier

        from pellucid_global import PartialDependence

        X, y = load_iris(return_X_y=True, as_frame=True)
        model = RandomForestClassifier(20, random_state=0).fit(X, y)
        effects = PartialDependence(model).explain(X, features=["petal width (cm)"])
        print(effects)
        ```
    """

    individual: int | bool | None = attrs.field(default=None, validator=options.whole(0) | options.flag | options.none)

    def explain(self, X: Any, features: Any = None, *, grid: Any = None, categorical: Any = None) -> Effects:
        """Curves for `features` (by default all; a tuple is a pair), on `grid={feature: points}` where given.

        Args:
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        adapter, table = self.read(X, categorical)
        with self.running(adapter) as run:
            return self.dependence(run, table, curves.terms(table, features), grid, self.individual)
