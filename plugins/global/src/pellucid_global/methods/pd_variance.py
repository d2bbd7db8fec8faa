"""Importance and interaction strength from the spread of partial dependence (Greenwell et al., 2018)."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from pellucid import Importance, OptionError, options
from pellucid.data import Column
from pellucid_global.curves import grids
from pellucid_global.methods import curves
from pellucid_global.methods.partial_dependence import GridMethod
from pellucid_global.results.effects import Effect

_MAX_PAIRED = 200  # Features. Their pairs take some four million predictions for each row.
_SAMPLE_ROWS = 200  # Rows whose own curves give the standard errors.


def spread(values: np.ndarray, axis: int, kind: str, weights: np.ndarray | None) -> np.ndarray:
    """How much `values` vary along one axis: the standard deviation, or for categories a quarter of the range.

    With `weights`, the weighted standard deviation for both kinds.
    """
    values = np.moveaxis(values, axis, -1)
    values = values - values[..., :1]  # A flat curve then gives exactly zero.
    if weights is not None and weights.any():
        deviations = values - np.average(values, axis=-1, weights=weights, keepdims=True)
        return np.asarray(np.sqrt(np.average(deviations**2, axis=-1, weights=weights)))
    if kind == "category" or values.shape[-1] == 1:
        return np.asarray(np.ptp(values, axis=-1) / 4)  # The paper's rule of thumb for a deviation.
    return np.asarray(values.std(axis=-1, ddof=1))


@attrs.frozen(eq=False, kw_only=True)
class PartialDependenceVariance(GridMethod):
    """A feature matters as much as its partial dependence varies.

    Args:
        interactions: Also measure every pair of the chosen features.
        weighted: Weigh each point by the rows around it, so that rare values count for little. False gives the
            statistic of Greenwell et al. (2018), in which all points count alike and categories take a quarter of their
            range.

    Example:
        ```python
        from sklearn.datasets import load_iris
        from sklearn.ensemble import RandomForestClassifier

        from pellucid_global import PartialDependenceVariance

        X, y = load_iris(return_X_y=True, as_frame=True)
        model = RandomForestClassifier(20, random_state=0).fit(X, y)
        print(PartialDependenceVariance(model).explain(X))
        ```
    """

    interactions: bool = attrs.field(default=False, validator=options.flag)
    weighted: bool = attrs.field(default=True, validator=options.flag)

    def explain(self, X: Any, features: Any = None, *, grid: Any = None, categorical: Any = None) -> Importance:
        """The importance of `features` (by default all), and the interaction of each pair (tuple) among them.

        Args:
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        adapter, table = self.read(X, categorical)
        terms = curves.terms(table, features)
        singles = list(dict.fromkeys(itertools.chain(*terms)))
        if self.interactions and len(singles) > _MAX_PAIRED:
            raise OptionError(
                f"interactions=True would try the {math.comb(len(singles), 2):,} pairs of {len(singles):,} features, "
                f"past the limit of {_MAX_PAIRED} features. Rank them without it, and pass the first as features=[...]."
            )
        pairs = list(itertools.combinations(singles, 2)) if self.interactions else [t for t in terms if len(t) == 2]
        with self.running(adapter) as run:
            effects = self.dependence(run, table, [(position,) for position in singles], grid, _SAMPLE_ROWS)
            surfaces = self.dependence(run, table, pairs, grid, False).effects if pairs else ()
            values = np.array([self._spread(effect.values, effect, 0, 0) for effect in effects])
            maker = grids.GridMaker(table, grid)
            stderr = []
            for column, effect in zip(map(table.column, singles), effects, strict=True):
                points = grids.nearest(column, self.axis(maker, column, self.grid_size))
                stderr.append(self._stderr(effect, points[effects.individual_rows], table.rows))
            conditional = self._conditional(singles, pairs, surfaces) if pairs else None
            kept = (*(attrs.evolve(effect, individual=None) for effect in effects), *surfaces)
            return Importance(
                info=run.info(**effects.info.details),
                values=values,
                stderr=np.array(stderr),
                feature_names=tuple(table.names[position] for position in singles),
                output_names=effects.output_names,
                measure=f"spread of the partial dependence ({effects.space})",
                interactions=None if conditional is None else (conditional + conditional.swapaxes(0, 1)) / 2,
                conditional=conditional,
                effects=attrs.evolve(effects, effects=kept, individual_rows=None),
            )

    def points(self, column: Column, size: int) -> np.ndarray:
        """A row counts as its nearest point. With quantiles alone, those of a long tail would be far from theirs."""
        if self.weighted and self.spacing == "quantile":
            return grids.mixed_points(column, size, self.percentiles)
        return super().points(column, size)

    def _conditional(
        self, features: list[int], pairs: Sequence[tuple[int, ...]], surfaces: Sequence[Effect]
    ) -> np.ndarray:
        """(features, features, outputs): at [i, j], how much the importance of i varies with j."""
        conditional = np.full((len(features), len(features), surfaces[0].values.shape[-1]), np.nan)
        for pair, surface in zip(pairs, surfaces, strict=True):
            for first, second in ((0, 1), (1, 0)):
                importance = self._spread(surface.values, surface, first, first)
                strength = self._spread(importance, surface, second, 0)
                conditional[features.index(pair[first]), features.index(pair[second])] = strength
        return conditional

    def _spread(self, values: np.ndarray, effect: Effect, feature: int, axis: int) -> np.ndarray:
        support = np.moveaxis(effect.support, feature, 0)
        weights = support.reshape(len(support), -1).sum(axis=1) if self.weighted else None
        return spread(values, axis, effect.kinds[feature], weights)

    def _stderr(self, effect: Effect, points: np.ndarray, rows: int) -> np.ndarray:
        """From how much one row moves the spread: through its own curve, and through the weight of its point.

        The curves are those of the sampled rows, whose nearest `points` are given.
        """
        assert effect.individual is not None
        sample = len(effect.individual)
        if sample < 2:
            return np.full(effect.values.shape[1], np.nan)
        without_one = effect.values - (effect.individual - effect.individual.mean(axis=0)) / (sample - 1)
        spreads = self._spread(without_one, effect, 0, 1)
        by_curve = (sample - 1) * (spreads.mean(axis=0) - spreads)
        variance = by_curve.var(axis=0, ddof=1)
        if self.weighted and effect.support.any():
            by_point = _influence_of_weights(effect.values, effect.support) * rows / effect.support.sum()
            by_weight = np.where(points[:, None] >= 0, by_point[points], 0)
            covariance = (by_curve * by_weight).mean(axis=0)
            variance = variance + effect.support @ by_point**2 / rows + 2 * covariance
        return np.sqrt(variance.clip(min=0) / rows)


def _influence_of_weights(values: np.ndarray, support: np.ndarray) -> np.ndarray:
    """(points, outputs): the derivative of the weighted standard deviation for the share of rows at each point."""
    values = values - values[:1]  # A flat curve then gives exactly zero.
    squares = (values - np.average(values, axis=0, weights=support)) ** 2
    variance = np.average(squares, axis=0, weights=support)
    return (squares - variance) / (2 * np.sqrt(np.where(variance > 0, variance, 1)))
